"""Block moves, with incremental updates of the sums in `SearchState`."""

import math

from clp.graph.constraint_index import compute_set_cost
from clp.numerics.array_types import Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.solvers.local_search.augmented_lagrangian import update_limit_totals, update_limit_violations
from clp.solvers.local_search.search_problem import (
    HARD_EDGE_COST,
    ConstraintIndex,
    LimitArrays,
    SearchProblem,
    get_block_point,
)
from clp.solvers.local_search.state import DIRTY, EMPTY_CLUSTER_COUNT, HARD_VIOLATIONS, NO_INDEX, SOFT_COST, SearchState


@jit_inline
def _update_neighbors(
    constraints: ConstraintIndex, state: SearchState, block: int, source: int, target: int
) -> tuple[float, float]:
    """Mark dirty the neighbors that moving `block` from `source` to `target` affects.

    Returns the move's change to the soft cost and to the hard violations of edges and cliques.
    """
    soft_change = violation_change = 0.0
    for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
        neighbor = constraints.neighbors[edge]
        cost = constraints.edge_costs[edge]
        label = state.labels[neighbor]
        change = (label == target) - (label == source)
        if change:
            if cost >= HARD_EDGE_COST:
                violation_change += change * cost / HARD_EDGE_COST
            else:
                soft_change += change * cost
            state.drift_thresholds[neighbor] = DIRTY
        elif cost < 0 or state.improving_cluster_mask[neighbor] >> (source & 63) & 1:
            state.drift_thresholds[neighbor] = DIRTY
    for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
        clique = constraints.cliques[membership]
        for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
            neighbor = constraints.clique_blocks[entry]
            if neighbor != block:
                violation_change += (state.labels[neighbor] == target) - (state.labels[neighbor] == source)
                state.drift_thresholds[neighbor] = DIRTY
    return soft_change, violation_change


@jit_inline
def update_set_counts(constraints: ConstraintIndex, state: SearchState, block: int, cluster: int, sign: int) -> None:
    """Add `block` to the counted-set totals of `cluster` if `sign` is 1, or subtract it if `sign` is -1."""
    for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
        set_index = constraints.entry_sets[entry]
        row_count = constraints.entry_values[entry, 0]
        weight = constraints.entry_values[entry, 1]
        other_count = state.set_totals[set_index, 0, cluster] - (sign < 0) * row_count
        other_weight = state.set_totals[set_index, 1, cluster] - (sign < 0) * weight
        cost = compute_set_cost(constraints.signs[set_index], row_count, weight, other_count, other_weight)
        state.totals[HARD_VIOLATIONS if constraints.is_hard[set_index] else SOFT_COST] += sign * cost
        state.set_totals[set_index, 0, cluster] += sign * row_count
        state.set_totals[set_index, 1, cluster] += sign * weight


@jit_inline
def _update_cluster_sums(
    search_problem: SearchProblem, state: SearchState, block: int, cluster: int, sign: int
) -> None:
    """Add `block` to every sum of `cluster` if `sign` is 1, or subtract it if `sign` is -1."""
    weight = sign * search_problem.weights[block]
    if weight != 0:
        state.totals[EMPTY_CLUSTER_COUNT] -= state.block_counts[cluster] == 0
        state.block_counts[cluster] += sign
        state.totals[EMPTY_CLUSTER_COUNT] += state.block_counts[cluster] == 0
        state.total_weights[cluster] += weight
        point = get_block_point(search_problem, block)
        for axis in range(len(point)):
            state.sums[cluster, axis] += weight * point[axis]
    update_set_counts(search_problem.constraints, state, block, cluster, sign)
    update_limit_totals(search_problem.limits, state, block, cluster, sign)


@jit_inline
def move_block(search_problem: SearchProblem, state: SearchState, block: int, target: int) -> None:
    """Move `block` to the cluster `target`. The centers of both clusters are stale until `update_center`."""
    source = to_int64(state.labels[block])
    soft_change, violation_change = _update_neighbors(search_problem.constraints, state, block, source, target)
    state.totals[SOFT_COST] += soft_change
    state.totals[HARD_VIOLATIONS] += violation_change
    for sign in range(-1, 2, 2):
        _update_cluster_sums(search_problem, state, block, source if sign < 0 else target, sign)
    state.labels[block] = target
    state.drift_thresholds[block] = DIRTY


@jit_inline
def update_center(state: SearchState, cluster: int) -> None:
    """Recompute the center of `cluster` from its sums. An empty cluster keeps its previous center."""
    total_weight = state.total_weights[cluster] if state.block_counts[cluster] else 0.0
    state.padded_weights[cluster] = total_weight
    if total_weight > 0:
        inverse_weight = 1 / total_weight
        for axis in range(state.sums.shape[1]):
            state.centers[axis, cluster] = state.sums[cluster, axis] * inverse_weight


@jit_inline
def compute_explained_sum_of_squares(state: SearchState, cluster: int) -> float:
    """Return the sum of squares of `cluster` about the origin, minus that about its mean."""
    squared_norm = 0.0
    for axis in range(state.sums.shape[1]):
        squared_norm += state.sums[cluster, axis] ** 2
    return squared_norm / state.total_weights[cluster] if state.block_counts[cluster] else 0.0


@jit_internal
def finish_move_batch(limits: LimitArrays, state: SearchState) -> None:
    """Update the limit violations, and add each center's displacement since the last call to `center_drift`."""
    update_limit_violations(limits, state)
    for cluster in range(len(state.center_drift)):
        squared_distance = 0.0
        for axis in range(len(state.centers)):
            squared_distance += (state.centers[axis, cluster] - state.previous_centers[axis, cluster]) ** 2
            state.previous_centers[axis, cluster] = state.centers[axis, cluster]
        state.center_drift[cluster] += math.sqrt(squared_distance)


@jit_kernel
def rebuild_state(search_problem: SearchProblem, state: SearchState) -> None:
    """Recompute all sums and centers from `state.labels`, and mark every block dirty."""
    for cluster in range(search_problem.k):
        state.total_weights[cluster] = state.block_counts[cluster] = state.center_drift[cluster] = 0
        for axis in range(state.sums.shape[1]):
            state.sums[cluster, axis] = 0
        for set_index in range(len(state.set_totals)):
            state.set_totals[set_index, 0, cluster] = state.set_totals[set_index, 1, cluster] = 0
        for limit in range(len(state.limit_totals)):
            state.limit_totals[limit, cluster] = 0
    state.totals[SOFT_COST] = state.totals[HARD_VIOLATIONS] = 0
    state.totals[EMPTY_CLUSTER_COUNT] = search_problem.k
    constraints = search_problem.constraints
    for block in range(len(search_problem.weights)):
        cluster = to_int64(state.labels[block])
        soft_cost, violations = _update_neighbors(constraints, state, block, to_int64(NO_INDEX), cluster)
        # Each pair is counted at both of its blocks.
        state.totals[SOFT_COST] += soft_cost / 2
        state.totals[HARD_VIOLATIONS] += violations / 2
        _update_cluster_sums(search_problem, state, block, cluster, to_int64(1))
        state.drift_thresholds[block] = DIRTY
    for cluster in range(search_problem.k):
        update_center(state, cluster)
    finish_move_batch(search_problem.limits, state)


@jit_internal
def copy_buffer(source: Int64Array, target: Int64Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
