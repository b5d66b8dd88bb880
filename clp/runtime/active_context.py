"""The time limit during grounding. Joins are deeply nested, so they get the `RunContext` from a context variable."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from clp.runtime.context import ContextExpiredError, RunContext

# Candidates that may still be tested after expiry, so that inexpensive rules always ground.
_GRACE_CANDIDATES = 100_000
_CALL_COST = 1_000  # the overhead of one batch, in candidates


@dataclass(slots=True)
class _GroundingBudget:
    context: RunContext
    remaining_candidates: int = _GRACE_CANDIDATES


_active_budget: ContextVar[_GroundingBudget | None] = ContextVar("grounding_budget", default=None)


@contextmanager
def observe_context(context: RunContext) -> Iterator[None]:
    """Make `check_deadline` observe `context` in the body."""
    token = _active_budget.set(_GroundingBudget(context))
    try:
        yield
    finally:
        _active_budget.reset(token)


def check_deadline(candidate_count: int) -> None:
    """Call before testing `candidate_count` candidates. Raises `ContextExpiredError` past the grace budget."""
    budget = _active_budget.get()
    if budget is not None and budget.context.is_expired:
        budget.remaining_candidates -= candidate_count + _CALL_COST
        if budget.remaining_candidates < 0:
            raise ContextExpiredError
