"""The cost of assigning a block to each cluster."""

import numpy as np

from clp.numerics.array_types import PointArray
from clp.numerics.jit import jit_inline
from clp.numerics.simd import (
    SIMD_WIDTH,
    SimdVector,
    broadcast_scalar,
    compare_less_equal,
    compute_elementwise_minimum,
    count_trailing_zeros,
    load_vector,
    reduce_minimum,
    store_vector,
)
from clp.solvers.local_search.search_problem import HARD_EDGE_COST, ConstraintIndex, SearchProblem, get_block_point
from clp.solvers.local_search.state import COST_ROW, SQUARED_DISTANCE_ROW, SearchScratch, SearchState

GAIN_TOLERANCE = 1e-5  # a smaller relative gain may be single-precision rounding error
_EPSILON = 1e-30


@jit_inline
def compute_simd_squared_distances(point: PointArray, centers: PointArray, column: int) -> SimdVector:
    """Return the squared distances from `point` to `SIMD_WIDTH` columns of `centers`, starting at `column`."""
    dimensions, stride = centers.shape
    even_sum = odd_sum = broadcast_scalar(centers, 0)
    axis = 0
    while axis + 1 < dimensions:
        difference = load_vector(centers, axis * stride + column) - point[np.uint64(axis)]
        even_sum = even_sum + difference * difference
        difference = load_vector(centers, (axis + 1) * stride + column) - point[np.uint64(axis + 1)]
        odd_sum = odd_sum + difference * difference
        axis += 2
    if axis < dimensions:
        difference = load_vector(centers, axis * stride + column) - point[np.uint64(axis)]
        even_sum = even_sum + difference * difference
    return even_sum + odd_sum


@jit_inline
def is_dirty(state: SearchState, block: int) -> bool:
    """Return whether the best cluster of `block` may have changed since its last visit."""
    drift = state.center_drift[state.labels[block]] + state.center_drift[state.second_best_clusters[block]]
    return drift >= state.drift_thresholds[block]


@jit_inline
def find_cheapest_cluster(costs: PointArray, padded_k: int) -> int:
    """Return the first index of the minimum of `costs[COST_ROW, :padded_k]`."""
    offset = COST_ROW * costs.shape[1]
    minima = load_vector(costs, offset)
    for column in range(SIMD_WIDTH, padded_k, SIMD_WIDTH):
        minima = compute_elementwise_minimum(minima, load_vector(costs, offset + column))
    minimum = reduce_minimum(minima)
    for column in range(0, padded_k, SIMD_WIDTH):
        mask = compare_less_equal(load_vector(costs, offset + column), minimum)
        if mask:
            return column + count_trailing_zeros(mask)
    return 0


@jit_inline
def compute_geometric_costs(
    search_problem: SearchProblem, state: SearchState, scratch: SearchScratch, block: int, tile_row: int
) -> int:
    """Fill `scratch.costs` with each cluster's squared distance and SSE increase; return the improving cluster mask.

    The cost accounts for the shift of the mean (Hartigan), so differences between clusters are exact. If
    `scratch.tile` is not empty, the distances are read from its row `tile_row`.
    """
    weight = search_problem.weights[block]
    source = state.labels[block]
    costs = scratch.costs
    point = get_block_point(search_problem, block)
    for column in range(0, len(state.padded_weights), SIMD_WIDTH):
        if len(scratch.tile):
            squared_distances = load_vector(scratch.tile, tile_row * len(state.padded_weights) + column)
        else:
            squared_distances = compute_simd_squared_distances(point, state.centers, column)
        total_weights = load_vector(state.padded_weights, column)
        factors = total_weights * weight / (total_weights + (weight + _EPSILON))
        sse_increases = squared_distances * factors + load_vector(state.padding, column)
        store_vector(costs, SQUARED_DISTANCE_ROW * costs.shape[1] + column, squared_distances)
        store_vector(costs, COST_ROW * costs.shape[1] + column, sse_increases)
    remaining_weight = state.total_weights[source] - weight
    costs[COST_ROW, source] = (
        costs[SQUARED_DISTANCE_ROW, source] * weight * state.total_weights[source] / remaining_weight
        if state.block_counts[source] > 1
        else 0
    )
    mask = 0
    threshold = costs[COST_ROW, source] * (1 - GAIN_TOLERANCE) - _EPSILON
    for column in range(0, len(state.padded_weights), SIMD_WIDTH):
        mask |= compare_less_equal(load_vector(costs, COST_ROW * costs.shape[1] + column), threshold) << (column & 63)
    return mask


@jit_inline
def add_constraint_costs(
    constraints: ConstraintIndex,
    state: SearchState,
    scratch: SearchScratch,
    block: int,
    hard_penalty: float,
    max_soft_cost: float,
    excluded_clique: int,
) -> None:
    """Add the constraint penalties of `block`, except those of `excluded_clique`, to `scratch.costs[COST_ROW]`.

    A hard pair costs `hard_penalty` times its breakout weight. A soft edge's cost is clamped to `max_soft_cost`.
    """
    costs = scratch.costs
    breakout_weights = scratch.breakout_weights
    hard_cost = np.float32(hard_penalty)
    soft_bound = np.float32(max_soft_cost)
    for edge in range(np.uint64(constraints.edge_offsets[block]), np.uint64(constraints.edge_offsets[block + 1])):
        cost = constraints.edge_costs[edge]
        penalty = (
            hard_cost * (cost * np.float32(1 / HARD_EDGE_COST)) * breakout_weights[edge]
            if cost >= HARD_EDGE_COST
            else max(min(cost, soft_bound), -soft_bound)
        )
        costs[COST_ROW, state.labels[constraints.neighbors[edge]]] += penalty
    for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
        clique = constraints.cliques[membership]
        penalty = hard_cost * breakout_weights[len(constraints.neighbors) + membership]
        for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
            if constraints.clique_blocks[entry] != block and clique != excluded_clique:
                costs[COST_ROW, state.labels[constraints.clique_blocks[entry]]] += penalty
    if constraints.entry_offsets[block] < constraints.entry_offsets[block + 1]:
        _add_counted_set_costs(constraints, state, scratch, block, hard_penalty)


@jit_inline
def _add_counted_set_costs(
    constraints: ConstraintIndex, state: SearchState, scratch: SearchScratch, block: int, hard_penalty: float
) -> None:
    """Add the penalties of counted sets. Signed terms cancel, so soft and hard ones are summed apart in float64."""
    source = state.labels[block]
    k = len(state.total_weights)
    set_costs = scratch.set_costs
    for cluster in range(k):
        set_costs[0, cluster] = set_costs[1, cluster] = 0
    for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
        index = constraints.entry_sets[entry]
        cost_row = np.uint64(constraints.is_hard[index])
        factor = constraints.signs[index] / 2
        row_count = factor * constraints.entry_values[entry, 0]
        weight = factor * constraints.entry_values[entry, 1]
        for cluster in range(k):
            set_costs[cost_row, cluster] += (
                row_count * state.set_totals[index, 1, cluster] + weight * state.set_totals[index, 0, cluster]
            )
        if source < k:
            set_costs[cost_row, source] -= 2 * row_count * constraints.entry_values[entry, 1]
    penalty = hard_penalty * scratch.breakout_weights[len(constraints.neighbors) + len(constraints.cliques) + block]
    for cluster in range(k):
        scratch.costs[COST_ROW, cluster] += set_costs[0, cluster] + penalty * set_costs[1, cluster]


@jit_inline
def increase_breakout_weights(
    constraints: ConstraintIndex, state: SearchState, scratch: SearchScratch, block: int
) -> bool:
    """Increment the breakout weight of each hard pair that `block` violates, and return whether there is one."""
    cluster = state.labels[block]
    breakout_weights = scratch.breakout_weights
    has_violation = False
    for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
        if state.labels[constraints.neighbors[edge]] == cluster and constraints.edge_costs[edge] >= HARD_EDGE_COST:
            breakout_weights[edge] += 1
            has_violation = True
    for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
        clique = constraints.cliques[membership]
        for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
            if state.labels[constraints.clique_blocks[entry]] == cluster and constraints.clique_blocks[entry] != block:
                breakout_weights[len(constraints.neighbors) + membership] += 1
                has_violation = True
    if constraints.entry_offsets[block] < constraints.entry_offsets[block + 1] and scratch.set_costs[1, cluster] > 0.5:
        breakout_weights[len(constraints.neighbors) + len(constraints.cliques) + block] += 1
        has_violation = True
    return has_violation
