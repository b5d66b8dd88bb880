"""The clock of all deadlines. It stops during compilation, so a result does not depend on the kernel cache."""

import threading
import time


class PausableClock:
    """A monotonic clock in seconds. Pauses may nest, and may come from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pause_depth = 0
        self._state: tuple[float, float | None] = (0.0, None)  # total paused seconds, and the current pause's start

    def read_seconds(self) -> float:
        paused_seconds, pause_start = self._state
        return (time.monotonic() if pause_start is None else pause_start) - paused_seconds

    def begin_pause(self) -> None:
        with self._lock:
            self._pause_depth += 1
            if self._pause_depth == 1:
                self._state = (self._state[0], time.monotonic())

    def end_pause(self) -> None:
        with self._lock:
            self._pause_depth -= 1
            paused_seconds, pause_start = self._state
            if self._pause_depth == 0 and pause_start is not None:
                self._state = (paused_seconds + time.monotonic() - pause_start, None)


DEADLINE_CLOCK = PausableClock()
