"""Work accounting and progress reporting for exact solvers."""

import math
from dataclasses import dataclass

from clp.runtime.context import RunContext

WORK_PER_STEP = 1e-9  # the work of one pass through an inner loop
TARGET_GAP = 5e-5  # half of what `optimal` allows; rounding may use the rest


@dataclass(slots=True, eq=False)
class WorkBudget:
    """The remaining work, in units of roughly one CPU-second, so that no result depends on the clock."""

    context: RunContext
    remaining_work: float = math.inf

    @property
    def is_exhausted(self) -> bool:
        return self.remaining_work <= 0 or self.context.is_expired

    def consume_work(self, work: float) -> None:
        self.remaining_work -= work

    def report_gap(self, best: float, bound: float) -> None:
        """Report the incumbent objective `best`, the proven `bound` and their relative gap."""
        low, high = sorted((best, bound))
        gap = 1 - low / high if high > 0 else 0.0
        self.context.report_progress(f"proving: best {best:.6g}, bound {bound:.6g}, gap {gap:.3%}", None)
