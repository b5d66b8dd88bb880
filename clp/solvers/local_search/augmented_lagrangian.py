"""Cluster limits in the local search, enforced by an augmented Lagrangian.

Each limit has a multiplier per cluster and a quadratic penalty outside its bounds. While rho is small, blocks move
freely and the multipliers converge. Increasing rho enforces the limits; at `MAX_RHO` the penalty equals the
evaluator's.
"""

import numpy as np

from clp.numerics.array_types import PointArray
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel
from clp.solvers.local_search.search_problem import LimitArrays
from clp.solvers.local_search.state import (
    BIG_M,
    COST_ROW,
    DIRTY,
    INITIAL_RHO,
    LIMIT_COST,
    LIMIT_VIOLATION,
    MAX_RHO,
    RHO,
    SearchState,
)

_MAX_COST = 1e30
_MAX_DRIFT = 1e4  # exceeds any distance between points
_CONVERGED_RHO_RATIO = 16  # the multipliers count as converged at this multiple of the initial rho


@jit_inline
def compute_huber_penalty(total: float, lower_bound: float, upper_bound: float, rho: float, max_slope: float) -> float:
    """Return the Huber penalty of `total`: quadratic outside the bounds until its slope reaches `max_slope`."""
    excess = total - min(max(total, lower_bound), upper_bound)
    slope = min(max(rho * excess, -max_slope), max_slope)
    return slope * (excess - slope * (0.5 / rho))


@jit_inline
def add_limit_costs(limits: LimitArrays, state: SearchState, costs: PointArray, block: int) -> None:
    """Add to `costs[COST_ROW]` the change in each cluster's limit penalties from receiving `block`."""
    current_cluster = state.labels[block]
    for limit in range(len(limits.unit_penalties)):
        coefficient = limits.coefficients[block, limit]
        max_slope = limits.unit_penalties[limit]
        if coefficient == 0:
            continue
        rho = state.totals[RHO] * limits.penalty_scales[limit]
        for cluster in range(len(state.total_weights)):
            lower_bound = limits.lower_bounds[limit, cluster]
            upper_bound = limits.upper_bounds[limit, cluster]
            total = state.limit_totals[limit, cluster] + state.multipliers[0, limit, cluster] * (1 / rho)
            total -= coefficient * (cluster == current_cluster)
            change = compute_huber_penalty(total + coefficient, lower_bound, upper_bound, rho, max_slope)
            change -= compute_huber_penalty(total, lower_bound, upper_bound, rho, max_slope)
            costs[COST_ROW, cluster] += min(max(change, -_MAX_COST), _MAX_COST)
    if len(limits.required_clusters) and limits.required_clusters[block] >= 0:
        for cluster in range(len(state.total_weights)):
            costs[COST_ROW, cluster] = 0 if cluster == limits.required_clusters[block] else _MAX_COST


@jit_inline
def update_limit_totals(limits: LimitArrays, state: SearchState, block: int, cluster: int, change: int) -> None:
    """Add `block` to the limit totals of `cluster` (`change` 1) or remove it (-1)."""
    for limit in range(len(limits.unit_penalties)):
        state.limit_totals[limit, cluster] += change * limits.coefficients[block, limit]


@jit_inline
def update_limit_violations(limits: LimitArrays, state: SearchState) -> None:
    """Recompute `LIMIT_VIOLATION` and `LIMIT_COST` in `state.totals`."""
    hard_violation = soft_cost = 0.0
    for limit in range(len(limits.unit_penalties)):
        violation = 0.0
        for cluster in range(len(state.total_weights)):
            total = state.limit_totals[limit, cluster]
            deficit = max(limits.lower_bounds[limit, cluster] - total, 0)
            excess = max(total - limits.upper_bounds[limit, cluster], 0)
            violation += deficit + excess
        if limits.unit_penalties[limit] == np.inf:
            hard_violation += violation
        else:
            soft_cost += violation * limits.unit_penalties[limit]
    for cluster in range(len(limits.anchors)):
        hard_violation += state.labels[limits.anchors[cluster]] != cluster
    state.totals[LIMIT_VIOLATION] = hard_violation
    state.totals[LIMIT_COST] = soft_cost


@jit_kernel
def reset_rho(state: SearchState, rho: float) -> None:
    """Restart from `rho` and from the multipliers last saved while rho was small."""
    state.totals[RHO] = state.totals[INITIAL_RHO] = rho
    for limit in range(state.multipliers.shape[1]):
        for cluster in range(state.multipliers.shape[2]):
            state.multipliers[0, limit, cluster] = state.multipliers[1, limit, cluster]
    _mark_all_dirty(state)


@jit_kernel
def update_multipliers(limits: LimitArrays, state: SearchState, growth: float, drift_sensitivity: float) -> bool:
    """Take a dual ascent step and multiply rho by `growth`; return False once rho is `MAX_RHO`.

    `drift_sensitivity` is the change in a typical block's cost per unit of center drift.
    """
    if state.totals[RHO] == MAX_RHO:
        return False
    is_rho_small = state.totals[RHO] < _CONVERGED_RHO_RATIO * state.totals[INITIAL_RHO]
    max_change = 0.0
    for limit in range(len(limits.unit_penalties)):
        rho = state.totals[RHO] * limits.penalty_scales[limit]
        max_slope = limits.unit_penalties[limit]
        for cluster in range(len(state.total_weights)):
            previous = state.multipliers[0, limit, cluster]
            total = state.limit_totals[limit, cluster] + previous / rho
            excess = total - min(max(total, limits.lower_bounds[limit, cluster]), limits.upper_bounds[limit, cluster])
            multiplier = min(max(rho * excess, -max_slope), max_slope)
            state.multipliers[0, limit, cluster] = multiplier
            if is_rho_small:
                state.multipliers[1, limit, cluster] = multiplier
            change = abs(multiplier - previous) + abs(multiplier) * 1e-3
            max_change = max(max_change, change * limits.typical_coefficients[limit])
    # A decreasing multiplier can attract blocks from any cluster, so it counts as drift for all of them.
    for cluster in range(len(state.total_weights)):
        state.center_drift[cluster] += min(max_change / drift_sensitivity, _MAX_DRIFT)
    state.totals[RHO] = min(state.totals[RHO] * growth, BIG_M)
    has_converged = max_change == 0 or not is_rho_small
    if growth > 1 and state.totals[LIMIT_VIOLATION] == 0 and has_converged and _have_soft_limits_converged(state):
        state.totals[RHO] = MAX_RHO
        _mark_all_dirty(state)
    return state.totals[RHO] != MAX_RHO


@jit_inline
def _have_soft_limits_converged(state: SearchState) -> bool:
    return state.totals[LIMIT_COST] == 0 or state.totals[RHO] > _CONVERGED_RHO_RATIO**2 * state.totals[INITIAL_RHO]


@jit_internal
def _mark_all_dirty(state: SearchState) -> None:
    for block in range(len(state.drift_thresholds)):
        state.drift_thresholds[block] = DIRTY
