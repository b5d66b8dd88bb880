"""Limits on the number of distances computed to evaluate a diameter, split or medoid objective.

Pruning makes the evaluation nearly linear for most data, but the worst case is quadratic.
"""

from typing import NoReturn

from clp.diagnostics.errors import raise_input_error
from clp.problem.definition import Problem

_MAX_DISTANCE_COUNT = 1_000_000_000
_REFERENCE_FEATURE_COUNT = 16  # a distance over more features counts as proportionally more than one
_BASE_DISTANCE_BUDGET = 20_000_000
_DISTANCE_BUDGET_PER_ROW = 200


def compute_max_distance_count(problem: Problem) -> int:
    """Return the maximum number of distances that one evaluation of `problem` may compute."""
    return _MAX_DISTANCE_COUNT * _REFERENCE_FEATURE_COUNT // max(problem.points.shape[1], _REFERENCE_FEATURE_COUNT)


def compute_linear_distance_budget(problem: Problem) -> int:
    """Return a distance budget that is linear in the row count, for evaluations that a heuristic can skip."""
    return min(_BASE_DISTANCE_BUDGET + _DISTANCE_BUDGET_PER_ROW * problem.n_rows, compute_max_distance_count(problem))


def raise_distance_budget_error(problem: Problem) -> NoReturn:
    """Raise E554, suggesting a row count whose pairs all fit in the budget."""
    row_count, feature_count = problem.points.shape
    safe_row_count = int(compute_max_distance_count(problem) ** 0.5)
    raise_input_error(
        "E554",
        f"measuring the {problem.objective} of {row_count:,} rows with {feature_count:,} features would take too long",
        notes=["the clusters overlap, so most pairs of rows would have to be compared"],
        help=f"use a sample of at most {safe_row_count:,} rows, fewer features, or `minimize variance`",
    )
