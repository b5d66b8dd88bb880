"""Validation of run options, and execution of tasks that Ctrl-C can interrupt."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from clp.diagnostics.errors import Diagnostic, NoSolution, raise_input_error
from clp.runtime.active_context import observe_context
from clp.runtime.context import ContextExpiredError, RunContext, compute_deadline, count_usable_cores, describe_expiry

ProgressCallback = Callable[[str, float | None], None]

READING_ACTIVITY = "reading"  # the first activity; until the next one, an interruption has nothing to keep

_POLL_SECONDS = 0.05
_MIN_EFFORT, _MAX_EFFORT = 0.001, 10_000


def validate_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int. Raises E503, naming the option `name`, unless it is an integer >= `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise_input_error("E503", f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


@dataclass(frozen=True)
class RunOptions:
    """Validated options, from which a `RunContext` is built once the input is read."""

    seed: int
    thread_count: int
    time_limit: float
    report_progress: ProgressCallback
    stop_event: threading.Event = field(default_factory=threading.Event)
    effort: float = 1.0

    @staticmethod
    def from_arguments(
        seed: int,
        threads: int | None,
        time_limit: float | None,
        progress: ProgressCallback | None,
        stop: threading.Event | None,
        effort: float = 1.0,
    ) -> RunOptions:
        """Validate the API arguments and apply their defaults. Raises E503 for an invalid value."""
        if isinstance(effort, bool) or not (isinstance(effort, Real) and _MIN_EFFORT <= effort <= _MAX_EFFORT):
            raise_input_error("E503", f"`effort` must be a number from {_MIN_EFFORT} to {_MAX_EFFORT}, got {effort!r}")
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise_input_error("E503", f"the time limit must be a positive number of seconds, not {time_limit!r}")
        return RunOptions(
            validate_integer("the seed", seed, 0),
            count_usable_cores() if threads is None else validate_integer("the number of threads", threads, 1),
            math.inf if time_limit is None else float(time_limit),
            progress or (lambda activity, fraction_done: None),
            stop or threading.Event(),
            float(effort),
        )

    @cached_property
    def context(self) -> RunContext:
        """The context for all stages of one command. The time limit starts at the first access."""
        return RunContext(
            self.seed,
            self.thread_count,
            compute_deadline(self.time_limit),
            self.stop_event,
            self.report_progress,
            effort=self.effort,
        )

    @contextmanager
    def limit_grounding(self) -> Iterator[None]:
        """Start the time limit and apply it to grounding in the body. Raises `NoSolution` if grounding is aborted."""
        try:
            with observe_context(self.context):
                yield
        except ContextExpiredError as expiry:
            message = f"{self.context.expiry_reason} while this rule was being grounded"
            help_text = "raise `--time-limit`, or narrow the rule with an equality between its rows"
            raise NoSolution(Diagnostic("E512", message, expiry.span, help=help_text)) from None

    def run_task[Value](self, activity: str, task: Callable[[RunContext], Value]) -> Value:
        """Run `task` on a worker thread. On KeyboardInterrupt, request a stop, wait for the task, and re-raise."""
        context = self.context
        self.report_progress(activity, None)
        # Raised inside a solver, KeyboardInterrupt would wait for threads that have had no stop request.
        pool = ThreadPoolExecutor(1, "clp")
        should_wait = True
        try:
            future = pool.submit(task, context)
            while not future.done():
                context.notify_kernels()
                wait([future], _POLL_SECONDS)
        except BaseException:
            should_wait = not self.stop_event.is_set()  # a second stop request does not wait
            self.stop_event.set()
            context.notify_kernels()
            raise
        finally:
            pool.shutdown(wait=should_wait)
        try:
            return future.result()
        except ContextExpiredError:
            raise NoSolution(describe_expiry(context)) from None
