"""The selection of the instruction set for kernels."""

import pytest

from clp.diagnostics.errors import ClpError
from clp.numerics import cpu_level


@pytest.fixture
def get_target(monkeypatch):
    monkeypatch.setattr(cpu_level, "list_supported_levels", lambda: ["x86-64-v2", "x86-64-v3"])
    monkeypatch.delenv(cpu_level.CPU_LEVEL_VARIABLE, raising=False)
    return cpu_level.get_cpu_target.__wrapped__


def test_default_is_the_highest_supported_level(get_target):
    assert get_target()[1:] == ("x86-64-v3", "")


def test_variable_selects_only_a_supported_level(get_target, monkeypatch):
    monkeypatch.setenv(cpu_level.CPU_LEVEL_VARIABLE, "x86-64-v2")
    assert get_target().name == "x86-64-v2"
    monkeypatch.setenv(cpu_level.CPU_LEVEL_VARIABLE, "x86-64-v4")
    with pytest.raises(ClpError, match="supports x86-64-v2, x86-64-v3"):
        get_target()
