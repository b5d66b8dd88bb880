"""The instruction set that kernels are compiled for."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

from clp.diagnostics.errors import ClpError

CPU_LEVEL_VARIABLE = "CLP_CPU_LEVEL"
# The x86-64 psABI levels in ascending order, each with the LLVM features that it adds to the previous one.
_LEVEL_FEATURES = {
    "x86-64-v2": ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "x86-64-v4": ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
}


class CpuTarget(NamedTuple):
    """LLVM's names for a processor and its features."""

    triple: str
    name: str
    features: str


def list_supported_levels() -> list[str]:
    """Return the x86-64 levels that this processor supports, in ascending order; none on other architectures."""
    host_features = llvm.get_host_cpu_features()
    levels = []
    for level, features in _LEVEL_FEATURES.items():
        if not all(host_features.get(feature) for feature in features):
            break
        levels.append(level)
    return levels


@functools.cache
def get_cpu_target() -> CpuTarget:
    """Return the level in `CPU_LEVEL_VARIABLE`, or the highest supported one, or else the host's own processor.

    All processors of one level run the same machine code, so they share cached kernels and round alike.
    """
    levels = list_supported_levels()
    requested_level = os.environ.get(CPU_LEVEL_VARIABLE)
    if requested_level and requested_level not in levels:
        supported = ", ".join(levels) or "no x86-64 level"
        raise ClpError(f"{CPU_LEVEL_VARIABLE} is {requested_level!r}, but this processor supports {supported}")
    if levels:
        return CpuTarget(llvm.get_process_triple(), requested_level or levels[-1], "")
    return CpuTarget(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
