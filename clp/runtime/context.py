"""The context of a run: seed, thread count, deadline, interruption and progress reporting."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from clp.diagnostics.errors import Diagnostic, Span
from clp.runtime.cgroups import read_cpu_quota
from clp.runtime.clock import DEADLINE_CLOCK

EXPIRED_FLAG, OVERTIME_WORK = range(2)  # indices into `RunContext.overtime`


class RandomStream(IntEnum):
    """Stream numbers for `RunContext.create_rng`. Changing a number changes the results for a given seed.

    Names with equal numbers are aliases and draw the same sequence.
    """

    DEFAULT = 0
    OUTLIER_SEARCH = 1
    AUDIT_OBSERVATIONS = 1
    SAMPLE_CENTERS = 2
    AUDIT_POSTERIOR = 2
    DISTRIBUTED_SAMPLE = 3
    GROUP_PAIRS = 700
    TRAINING_PAIRS = 701
    VALIDATION_FOLDS = 702
    NEIGHBOR_SEARCH = 703
    XING_PAIRS = 704
    SILHOUETTE_SAMPLE = 705
    SPECTRAL_EMBEDDING = 706
    LANDMARKS = 707


class ContextExpiredError(Exception):
    """The `RunContext` expired during a step that has no partial result."""

    span: Span | None = None  # the statement that was being grounded, if any


def read_clock() -> float:
    """Return the seconds on the clock that all deadlines use."""
    return DEADLINE_CLOCK.read_seconds()


def compute_deadline(time_limit: float) -> float:
    """Return the `RunContext.deadline` that is `time_limit` seconds from now."""
    return read_clock() + time_limit


def create_overtime() -> NDArray[np.int64]:
    """Return a `RunContext.overtime` array in its initial state."""
    return np.zeros(2, np.int64)


def count_usable_cores() -> int:
    """Return the number of CPUs that this process may use, under its affinity and its cgroup quota."""
    return max(1, math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota())))


def _ignore_progress(activity: str, fraction_done: float | None) -> None:
    """Discard a progress report."""


@dataclass(frozen=True, slots=True, eq=False)
class RunContext:
    """The settings and signals of one run. Solvers count effort in work units and poll `is_expired` between steps."""

    seed: int = 0
    thread_count: int = field(default_factory=count_usable_cores)
    deadline: float = math.inf  # on the clock of `read_clock`
    stop_event: threading.Event = field(default_factory=threading.Event)
    report_progress: Callable[[str, float | None], None] = _ignore_progress  # (activity, fraction done)
    # Shared with kernels: whether `is_expired` has returned True, and the work done since.
    overtime: NDArray[np.int64] = field(default_factory=create_overtime)
    effort: float = 1.0  # multiplies the default work of searches and provers

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed or a stop was requested. Reading it also notifies running kernels."""
        if not (self.stop_event.is_set() or read_clock() >= self.deadline):
            return False
        self.overtime[EXPIRED_FLAG] = 1
        return True

    def notify_kernels(self) -> None:
        """Update `overtime` from the clock. A supervising thread calls this while the worker is inside a kernel."""
        _ = self.is_expired

    def raise_if_expired(self) -> None:
        if self.is_expired:
            raise ContextExpiredError

    @property
    def remaining_seconds(self) -> float:
        return 0.0 if self.is_expired else self.deadline - read_clock()

    @property
    def expiry_reason(self) -> str:
        return "the work was interrupted" if self.stop_event.is_set() else "the time limit was reached"

    def disable_progress(self) -> RunContext:
        """Return a copy that reports no progress, for subtasks whose reports would overwrite their caller's."""
        return replace(self, report_progress=_ignore_progress)

    def share_remaining_time(self, task_count: int) -> RunContext:
        """Return a copy for the first of `task_count` consecutive tasks, with an equal share of the remaining time."""
        if task_count == 1 or self.deadline == math.inf:
            return self
        deadline = compute_deadline(self.remaining_seconds / task_count)
        return replace(self, deadline=deadline, overtime=create_overtime())

    def create_rng(self, stream: int = RandomStream.DEFAULT) -> np.random.Generator:
        """Return the generator for `stream`, a `RandomStream`. It is independent of `default_rng(seed)`."""
        return np.random.default_rng([self.seed, int(stream), 0x636C70])

    def map_items[Item, Value](self, function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Apply `function` to `items` on up to `thread_count` threads, none of which outlives the call."""
        items = list(items)
        if self.thread_count == 1 or len(items) <= 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(min(self.thread_count, len(items))) as pool:
            return list(pool.map(function, items))


def describe_expiry(context: RunContext) -> Diagnostic:
    """Return the diagnostic for a method that was stopped before it had a valid, optimized clustering."""
    message = f"{context.expiry_reason} before a valid, optimized clustering was found"
    return Diagnostic("E513", message, help="raise `--time-limit`, or make doubtful constraints soft")
