"""CP-SAT runs that consume a work budget."""

from collections.abc import Callable
from typing import Any

from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder
from clp.solvers.cpsat.runner import CpSatResult, run_cpsat

_WORK_PER_MODEL_ELEMENT = 5e-6  # building and loading one variable or constraint, which CP-SAT does not count


def solve_within_budget(
    budget: WorkBudget, model: CpSatModelBuilder, on_bound: Callable[[float], object] | None = None, **parameters: Any
) -> CpSatResult:
    """Call `run_cpsat` on `model`, and deduct the work of building and solving it from `budget`."""
    budget.consume_work(_WORK_PER_MODEL_ELEMENT * (len(model.proto.variables) + len(model.proto.constraints)))
    result = run_cpsat(model.cp_model, budget.context, budget.remaining_work, on_bound, **parameters)
    budget.consume_work(result.work)
    return result


def format_model_size_note(constraint_count: int) -> str:
    """Return the note for a proof that stopped because its model of `constraint_count` constraints is too large."""
    return f"gap not closed: a CP-SAT model supports at most {MAX_CONSTRAINTS:,} constraints, got {constraint_count:,}"
