"""Standard streams, progress bar and Ctrl-C handling of the command line."""

import contextlib
import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from clp.diagnostics import raise_input_error, replace_control_characters
from clp.numerics.compile_listener import watch_first_compilation

_BAR_DELAY_SECONDS = 1.0  # seconds of work before a bar appears
_BAR_REFRESH_SECONDS = 0.1
_COMPILATION_NOTICE = "note: compiling for this machine, which makes a first run slow"


class StdoutWriter:
    """Standard output as a binary file. After a broken pipe, output is discarded and the command continues."""

    def __init__(self, before_writing: Callable[[], None]) -> None:
        self._before_writing = before_writing

    def write(self, content: bytes) -> None:
        self._before_writing()
        with self._handle_write_errors():
            sys.stdout.buffer.write(content)

    def flush(self) -> None:
        with self._handle_write_errors():
            sys.stdout.flush()

    @contextlib.contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            _redirect_to_null_device(sys.stdout)
            if not isinstance(error, BrokenPipeError):
                reason = "it is closed" if error.errno == errno.EBADF else (error.strerror or str(error)).lower()
                raise_input_error("E461", f"cannot write to standard output: {reason}")


def open_closed_streams() -> None:
    """Attach the null device to each closed standard stream, so that no file that is opened later gets its descriptor.

    Standard output is attached read-only: writing to it must fail, not discard a result.
    """
    for name, flags, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, flags)  # the lowest free descriptor, which is this stream's
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, encoding="utf-8", errors="replace"))


def _redirect_to_null_device(stream: TextIO) -> None:
    """Redirect `stream` to the null device, so that the flush at interpreter exit does not fail again."""
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


class Terminal:
    """The output streams, progress state and stop event of one command."""

    def __init__(self) -> None:
        self.is_quiet = False
        self.stop_event = threading.Event()
        self.stdout = StdoutWriter(self.clear_progress)
        self._progress: tuple[str, float | None] = ("starting", None)
        self._can_stop_gracefully = False
        self._progress_cleared = threading.Event()
        self._progress_thread: threading.Thread | None = None
        self._console: Console | None = None

    def print_stderr(self, text: str) -> None:
        """Write lines to standard error, above the bar if there is one."""
        if self._console is not None:
            self._console.out(text, highlight=False)
            return
        try:
            print(text, file=sys.stderr, flush=True)
        except OSError:
            _redirect_to_null_device(sys.stderr)

    def print_stdout(self, text: str) -> None:
        """Write lines to standard output."""
        self.stdout.write(f"{text}\n".encode(sys.stdout.encoding, "replace"))
        self.stdout.flush()

    def report_progress(self, activity: str, fraction_done: float | None) -> None:
        """Set the displayed `activity` and its `fraction_done`, from 0 to 1, or None if unknown."""
        self._progress = activity, fraction_done
        self._can_stop_gracefully |= activity != "reading"

    def clear_progress(self) -> None:
        """Remove the progress bar permanently."""
        self._progress_cleared.set()
        if self._progress_thread is not None:
            self._progress_thread.join()

    @contextlib.contextmanager
    def monitor_command(self, announce_compiling: bool) -> Iterator[None]:
        """Handle Ctrl-C and show progress in the body; with `announce_compiling`, also note the first compilation."""
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGINT)):
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._handle_interrupt))
            if announce_compiling and not self.is_quiet:
                stack.enter_context(watch_first_compilation(lambda: self.print_stderr(_COMPILATION_NOTICE)))
            if sys.stderr.isatty() and not self.is_quiet:
                self._progress_thread = threading.Thread(target=self._draw_progress_bar, daemon=True)
                self._progress_thread.start()
                stack.callback(self.clear_progress)
            yield

    def _handle_interrupt(self, *_: Any) -> None:
        """Request a graceful stop. Raise `KeyboardInterrupt` on the second Ctrl-C, or while input is being read."""
        if self.stop_event.is_set() or not self._can_stop_gracefully:
            raise KeyboardInterrupt
        self.stop_event.set()

    def _draw_progress_bar(self) -> None:
        """After `_BAR_DELAY_SECONDS`, redraw the bar until `clear_progress` is called. Runs on its own thread."""
        if self._progress_cleared.wait(_BAR_DELAY_SECONDS):
            return
        console = Console(stderr=True)
        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        bar_options: dict[str, Any] = dict.fromkeys(("auto_refresh", "redirect_stdout", "redirect_stderr"), False)
        with Progress(*columns, console=console, transient=True, **bar_options) as bar:
            console.show_cursor()  # otherwise a killed process leaves the cursor hidden
            bar.add_task("", total=None)
            (task,) = bar.tasks
            self._console = console
            task.start_time = bar.get_time() - _BAR_DELAY_SECONDS
            while not self._progress_cleared.is_set():
                activity, fraction_done = self._progress
                task.description = (
                    "stopping; Ctrl-C again quits at once"
                    if self.stop_event.is_set()
                    else replace_control_characters(activity)
                )
                task.total, task.completed = (None, 0) if fraction_done is None else (1, fraction_done)
                bar.refresh()
                self._progress_cleared.wait(_BAR_REFRESH_SECONDS)
            self._console = None
