"""The CPU quota and memory limit of this process's Linux control groups, v1 and v2.

A limit on any ancestor applies too. systemd and Slurm set limits on nested groups, which `joblib.cpu_count` and
`distributed.system.memory_limit` do not read.
"""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")

# The limit file, the usage file, and the prefix of the hierarchical keys in memory.stat, for v2 and v1.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


@functools.cache
def read_cpu_quota() -> float:
    """Return the smallest quota in CPUs, which may be fractional, or infinity if there is none."""
    cpu_quotas = [math.inf]
    for directory in _list_group_directories("cpu"):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            text = " ".join(_read_text(directory / name) for name in names)
            if match := re.fullmatch(r"(\d+) (\d+)", text):  # an unlimited quota is `max` in v2 and -1 in v1
                cpu_quotas.append(int(match[1]) / int(match[2]))
    return min(cpu_quotas)


def read_remaining_memory() -> float:
    """Return the bytes left under the tightest limit, or infinity. Page cache is reclaimable, so it counts as free."""
    remaining = [math.inf]
    for directory in _list_group_directories("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            if (limit := _read_text(directory / limit_file)).isdecimal():
                statistics = _read_text(directory / "memory.stat")
                cache = sum(map(int, re.findall(rf"^{prefix}(?:in)?active_file (\d+)$", statistics, re.MULTILINE)))
                remaining.append(int(limit) - max(0, int(_read_text(directory / usage_file) or 0) - cache))
    return min(remaining)


def _list_group_directories(controller: str) -> Iterator[Path]:
    """Yield the process's group and its ancestors. In a container, only the last, the mount point, may exist."""
    for line in _read_text(MEMBERSHIP_FILE).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount_point = MOUNT_DIRECTORY / controller if controllers else MOUNT_DIRECTORY
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount_point / ancestor for ancestor in (group, *group.parents))


def _read_text(path: Path) -> str:
    """Return the file's stripped text, or an empty string if it is absent or unreadable."""
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape").strip()
    except OSError:
        return ""
