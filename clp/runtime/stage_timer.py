"""Wall-clock timing of the stages of a command."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class StageTimer:
    """The seconds spent in each stage of one command."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()
        self._stages = {"read": 0.0, "compile": 0.0, "solve": 0.0}

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._stages[name] += time.perf_counter() - start_time

    @property
    def seconds(self) -> dict[str, float]:
        return self._stages | {"total": time.perf_counter() - self._start_time}
