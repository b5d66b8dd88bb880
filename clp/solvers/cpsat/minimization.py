"""Minimization of a model's real-valued cost."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.budgeted_solve import solve_within_budget
from clp.solvers.cpsat.model_builder import CpSatModelBuilder, find_integer_scale

_MAX_OBJECTIVE = 2.0**60
_BOUND_TOLERANCE = 1e-12


class CostResult(NamedTuple):
    values: Int64Array | None  # the best solution found, by variable index
    bound: float  # proven: no solution costs less


def minimize_cost(
    builder: CpSatModelBuilder,
    variables: Int64Array,
    costs: Float64Array,
    budget: WorkBudget,
    max_cost: float,
    absolute_gap: float = 0.0,
    on_bound: Callable[[float], object] = lambda _: None,
    **parameters: Any,
) -> CostResult:
    """Minimize the non-negative `costs @ variables` over the solutions that cost at most the positive `max_cost`.

    Coefficients are rounded down, so the bound holds for the real cost. `parameters` are fields of `SatParameters`.
    """
    costs = np.minimum(costs, 2 * max_cost)  # so that no excluded solution determines the precision
    max_total = max(float(costs @ np.maximum(builder.get_upper_bounds(variables), 1)), max_cost)
    scale = find_integer_scale(np.append(costs, 0.0))
    if scale is not None and scale * max_total < _MAX_OBJECTIVE:
        coefficients = np.rint(costs * scale)
    else:
        scale = _MAX_OBJECTIVE / max_total
        coefficients = np.floor(costs * scale)
    builder.minimize_objective(variables, coefficients.astype(np.int64), int(max_cost * scale * (1 + 1e-9)))
    result = solve_within_budget(
        budget,
        builder,
        lambda bound: on_bound(bound / scale),
        absolute_gap_limit=absolute_gap * scale,
        **parameters,
    )
    bound = max_cost if result.status == "infeasible" else max(result.bound, 0.0) / scale * (1 - _BOUND_TOLERANCE)
    return CostResult(result.values, min(bound, max_cost))
