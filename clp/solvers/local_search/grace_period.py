"""The work that search kernels may still do after their `RunContext` has expired.

Kernels cannot read the clock, so they read `RunContext.overtime`. Once it is marked as expired they add their work to
it, and return early when the total exceeds the grace budget. The budget lets a search finish its current descent or
repair. All searches of one context share it, so their number does not extend it.
"""

from clp.numerics.array_types import Int64Array
from clp.numerics.jit import jit_inline
from clp.runtime.context import EXPIRED_FLAG, OVERTIME_WORK, RunContext
from clp.solvers.local_search.search_problem import SearchProblem
from clp.solvers.local_search.state import WORK_PER_MILLISECOND, SearchScratch

_BASE_WORK = 50 * WORK_PER_MILLISECOND
# Proportional to the input, like evaluation and output. A search on a sample therefore leaves some for the full data.
_WORK_PER_BLOCK = 800


def _charge_overtime(overtime: Int64Array, block_count: int, work: int) -> bool:
    overtime[OVERTIME_WORK] += work
    return bool(overtime[OVERTIME_WORK] > _BASE_WORK + _WORK_PER_BLOCK * block_count)


_charge_overtime_compiled = jit_inline(_charge_overtime)


@jit_inline
def charge_grace(search_problem: SearchProblem, scratch: SearchScratch, work: int) -> bool:
    """Add `work`, in units of `SearchScratch.work`, after expiry; return whether the grace budget is exhausted."""
    if not scratch.overtime[EXPIRED_FLAG]:
        return False
    return _charge_overtime_compiled(scratch.overtime, len(search_problem.weights), work)


def is_grace_exhausted(context: RunContext, block_count: int, work: int = 0) -> bool:
    """The counterpart of `charge_grace` for Python code. If False, no kernel on `block_count` blocks returned early."""
    return context.is_expired and _charge_overtime(context.overtime, block_count, work)
