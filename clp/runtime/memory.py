"""Measurement of the memory that this process can still allocate."""

lazy import psutil

from clp.runtime.cgroups import read_remaining_memory


def get_available_memory() -> float:
    """Return the minimum of the machine's available memory and what the cgroup and address-space limits leave."""
    remaining = [psutil.virtual_memory().available, read_remaining_memory()]
    if hasattr(psutil, "RLIMIT_AS"):  # Linux and FreeBSD
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            remaining.append(limit - process.memory_info().vms)
    return float(max(0, min(remaining)))
