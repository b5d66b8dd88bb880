"""Dispatch from each kind of global constraint to its evaluator."""

from clp.evaluation.composition import evaluate_disjunction, evaluate_spread
from clp.evaluation.literal_counts import evaluate_literal_counts
from clp.evaluation.moves import evaluate_move_limit
from clp.numerics.array_types import Int32Array
from clp.problem.composition import LimitDisjunction, SpreadLimit
from clp.problem.connectivity import Connectivity
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit
from clp.problem.global_constraints import GlobalConstraint, GlobalViolation
from clp.problem.literal_counts import LiteralCounts
from clp.problem.moves import MoveLimit
lazy from clp.evaluation.connectivity import evaluate_connectivity
lazy from clp.evaluation.extents import evaluate_extent


def evaluate_global_constraint(constraint: GlobalConstraint, problem: Problem, labels: Int32Array) -> GlobalViolation:
    """Evaluate `constraint` on `labels`, shape (n_rows,), each in 0..`problem.k` - 1 or `OUTLIER`."""
    match constraint:
        case LimitDisjunction():
            return evaluate_disjunction(constraint, labels, problem.k)
        case SpreadLimit():
            return evaluate_spread(constraint, labels, problem.k)
        case MoveLimit():
            return evaluate_move_limit(constraint, labels)
        case LiteralCounts():
            return evaluate_literal_counts(constraint, labels, len(problem.names))
        case ExtentLimit():
            return evaluate_extent(constraint, problem, labels)
        case Connectivity():
            return evaluate_connectivity(constraint, labels)
        case _:
            raise TypeError(f"no evaluator for {type(constraint).__name__}")
