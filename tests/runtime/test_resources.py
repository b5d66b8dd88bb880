"""CPU and memory limits, read from mock cgroup files."""

import os
from types import SimpleNamespace

import psutil
import pytest

from clp.runtime import cgroups
from clp.runtime.context import count_usable_cores
from clp.runtime.memory import get_available_memory

V1 = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:cpuset:/\n0::/\n"
V2 = "0::/jobs/42\n"
HOST_BYTES = 64_000


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST_BYTES))

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    cgroups.read_cpu_quota.cache_clear()
    yield write_files
    cgroups.read_cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"membership": "0::/", "cpu.max": "max 100000"}, 16),
        ({"membership": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"membership": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"membership": "0::/", "cpu.max": "6400000 100000"}, 16),
        ({"membership": V2, "jobs/cpu.max": "200000 100000", "jobs/42/cpu.max": "400000 100000"}, 2),
        ({"membership": V1, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
        ({"membership": V1, "cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 50000}, 4),
    ],
)
def test_cpu_count_respects_cgroup_quota(write_cgroups, files, expected):
    write_cgroups(files)
    assert count_usable_cores() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, HOST_BYTES),
        ({"membership": "0::/", "memory.max": "max", "memory.current": 500}, HOST_BYTES),
        ({"membership": "0::/", "memory.max": 400, "memory.current": 500}, 0),
        (
            {
                "membership": V2,
                "jobs/42/memory.max": 8000,
                "jobs/memory.max": 4000,
                "jobs/memory.current": 3000,
                "jobs/memory.stat": "anon 1000\ninactive_file 1500\nactive_file 500",
            },
            3000,
        ),
        ({"membership": V1, "memory/memory.limit_in_bytes": 9223372036854771712}, HOST_BYTES),
        (
            {
                "membership": V1,
                "memory/docker/abc/memory.limit_in_bytes": 4000,
                "memory/docker/abc/memory.usage_in_bytes": 3000,
                "memory/docker/abc/memory.stat": "inactive_file 100\ntotal_inactive_file 700",
            },
            1700,
        ),
    ],
)
def test_available_memory_respects_cgroup_limit(write_cgroups, files, expected):
    write_cgroups(files)
    assert get_available_memory() == expected


def test_available_memory_without_resource_limits(write_cgroups, monkeypatch):
    """psutil has no `RLIMIT_AS` on Windows and macOS."""
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)
    assert get_available_memory() == HOST_BYTES


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs RLIMIT_AS")
def test_available_memory_respects_address_space_limit(write_cgroups, monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda process, resource: (5000, psutil.RLIM_INFINITY))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda process: SimpleNamespace(vms=2000))
    assert get_available_memory() == 3000
