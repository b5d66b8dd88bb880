"""Compilation does not count against a time limit."""

import logging

from clp.numerics.jit import jit_kernel
from clp.runtime import clock


def test_clock_excludes_nested_pauses(monkeypatch):
    readings = iter([10.0, 11.0, 50.0, 52.0])
    monkeypatch.setattr(clock, "time", type("Time", (), {"monotonic": staticmethod(lambda: next(readings))}))
    deadline_clock = clock.PausableClock()
    assert deadline_clock.read_seconds() == 10
    deadline_clock.begin_pause()
    deadline_clock.begin_pause()
    deadline_clock.end_pause()
    assert deadline_clock.read_seconds() == 11
    deadline_clock.end_pause()
    assert deadline_clock.read_seconds() == 13


def test_kernel_compilation_is_logged_and_pauses_the_clock(monkeypatch, caplog, tmp_path):
    calls = []
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(clock.DEADLINE_CLOCK, "begin_pause", lambda: calls.append("begin"))
    monkeypatch.setattr(clock.DEADLINE_CLOCK, "end_pause", lambda: calls.append("end"))

    @jit_kernel
    def add_one(value):
        return value + 1

    with caplog.at_level(logging.INFO, "clp"):
        assert add_one(1) == 2
    assert calls == ["begin", "end"] and "add_one" in caplog.text
