"""Forwarding of API calls from a forked process to a fresh interpreter.

polars' threads do not survive a fork, and work submitted to them blocks forever. A process that was forked after
polars was loaded therefore runs its calls in a subprocess, which it starts once and which exits with it.
"""

import functools
import importlib
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
lazy import subprocess

from clp.diagnostics.errors import ClpError, raise_input_error

# Undecorated functions by module and qualified name. pickle cannot find one by name once another decorator, such as
# the one that scikit-learn puts on `transform`, has replaced it.
_FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {}
_POLARS_POOL_THREAD = re.compile(r"polars-\d|tokio-|async-executor")


class _SubprocessProxy:
    """Forwards calls to a subprocess that runs `serve_requests`, started on the first call."""

    def __init__(self) -> None:
        self._reset_state(is_forked=False)

    def reset_after_fork(self) -> None:
        self._reset_state(is_forked=True)

    @property
    def is_required(self) -> bool:
        """Whether this process may have inherited a polars thread pool whose threads are gone."""
        if not self._had_polars:
            return False
        # This module may be imported only after the fork, by a worker of `multiprocessing`.
        multiprocessing = sys.modules.get("multiprocessing")
        start_method = (
            multiprocessing.get_start_method(True) if multiprocessing and multiprocessing.parent_process() else None
        )
        if start_method == "forkserver":
            # The server imports the main module. That starts the pool only if its top level runs a query.
            return _has_polars_pool(os.getppid())
        return self._is_forked or start_method == "fork"

    def _reset_state(self, is_forked: bool) -> None:
        self._is_forked = is_forked
        self._had_polars = "polars" in sys.modules
        self._lock = threading.Lock()
        self._process: Any = None

    def call_function(self, key: tuple[str, str], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Call `_FUNCTIONS[key]` in the subprocess, and return its result or raise its exception."""
        try:
            request = pickle.dumps((os.getcwd(), key, arguments, keywords), pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            help_text = "pass paths and data only, or start workers with `spawn` or `forkserver`"
            raise_input_error(
                "E503", f"in a process forked after polars was loaded, arguments must pickle: {error}", help=help_text
            )
        with self._lock:
            response_kind, value = self._send_request(request)
        if response_kind == "raised":
            raise value
        if response_kind == "fitted":
            vars(arguments[0]).update(value)
            return arguments[0]
        return value

    def _send_request(self, request: bytes) -> Any:
        """Send the pickled `request` to the subprocess, starting it if necessary, and return its response."""
        if self._process is None:
            code = f"import sys; sys.path[:] = {[*map(str, sys.path)]!r}; "
            code += f"from {__name__} import serve_requests; serve_requests()"
            self._process = subprocess.Popen(
                [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except BaseException as error:
            self._process.kill()  # a late response would be read as that of the next request
            self._process = None
            if isinstance(error, EOFError | BrokenPipeError):
                raise ClpError("the subprocess that runs calls for this forked process has exited") from error
            raise


@functools.cache
def _has_polars_pool(pid: int) -> bool:
    """Return whether process `pid` runs polars' worker threads. False where /proc does not list threads."""
    for path in Path(f"/proc/{pid}/task").glob("*/comm"):
        with suppress(OSError):  # the thread has exited
            if _POLARS_POOL_THREAD.match(path.read_text(encoding="utf-8", errors="replace")):
                return True
    return False


_PROXY = _SubprocessProxy()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_PROXY.reset_after_fork)


def make_fork_safe[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a public function that may use polars. For a method that returns `self`, its state is copied back."""
    key = (function.__module__, function.__qualname__)
    _FUNCTIONS[key] = function

    @functools.wraps(function)
    def call_fork_safely(*arguments: Any, **keywords: Any) -> Any:
        if _PROXY.is_required:
            return _PROXY.call_function(key, arguments, keywords)
        return function(*arguments, **keywords)

    return cast(Function, call_fork_safely)


def serve_requests() -> None:
    """Execute pickled requests from standard input until the parent process closes it."""
    with os.fdopen(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # printed output must not corrupt the response stream
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            working_directory, key, arguments, keywords = pickle.load(sys.stdin.buffer)
            try:
                os.chdir(working_directory)
                importlib.import_module(key[0])
                value = _FUNCTIONS[key](*arguments, **keywords)
                response = ("fitted", vars(value)) if arguments and value is arguments[0] else ("returned", value)
                responses.write(pickle.dumps(response, pickle.HIGHEST_PROTOCOL))
            except Exception as error:
                responses.write(pickle.dumps(("raised", error)))
            responses.flush()
