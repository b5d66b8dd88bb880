"""Notification of the first kernel compilation. Importing this module does not import numba."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

lazy from numba.core import event


def watch_first_compilation(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Return a context manager that calls `callback` once, when the first compilation in its body starts."""

    class FirstCompilationListener(event.Listener):
        has_fired = False

        def on_start(self, _: Any) -> None:
            if not self.has_fired:
                self.has_fired = True
                callback()

        def on_end(self, _: Any) -> None:
            """Ignore the end of a compilation."""

    return event.install_listener("numba:compile", FirstCompilationListener())
