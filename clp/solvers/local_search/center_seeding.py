"""Center placement by greedy k-means++: the initial centers, and the relocation of a center of low utility."""

import numpy as np

from clp.numerics.array_types import Float64Array, PointArray
from clp.numerics.jit import jit_internal, to_int64
from clp.numerics.kernel_random import draw_uniform
from clp.numerics.simd import SIMD_WIDTH, broadcast_scalar, compute_elementwise_minimum, store_vector
from clp.numerics.squared_distance import compute_native_squared_distance
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.move_costs import compute_simd_squared_distances, find_cheapest_cluster
from clp.solvers.local_search.moves import finish_move_batch, move_block, update_center
from clp.solvers.local_search.search_problem import SearchProblem, get_block_point
from clp.solvers.local_search.state import COST_ROW, SearchScratch, SearchState


@jit_internal
def _sample_center_block(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    candidate_centers: PointArray,
    draw_count: int,
) -> int:
    """Draw `draw_count` blocks in proportion to their cost, and return the one where a center reduces the cost most.

    `candidate_centers` is a buffer of shape (dimensions, SIMD_WIDTH), so `draw_count` is at most `SIMD_WIDTH`.
    """
    weights = search_problem.weights
    block_count = len(weights)
    dimensions = len(candidate_centers)
    total_cost = 0.0
    for block in range(block_count):
        total_cost += weights[block] * state.residuals[block]

    # Stratified sampling, so that one pass over the blocks serves all draws.
    block = 0
    cumulative_cost = weights[0] * state.residuals[0]
    drawn_blocks = scratch.set_costs[0]
    for draw in range(draw_count):
        threshold = total_cost * (draw + draw_uniform(scratch.rng_state)) / draw_count
        while cumulative_cost <= threshold and block < block_count - 1:
            block += 1
            cumulative_cost += weights[block] * state.residuals[block]
        drawn_blocks[draw] = block
        point = get_block_point(search_problem, to_int64(block))
        for axis in range(dimensions):
            candidate_centers[axis, draw] = point[axis]
    scratch.work[0] += block_count * (8 + dimensions)
    if draw_count == 1:
        return block

    cost_changes = broadcast_scalar(candidate_centers, 0)
    for block in range(block_count):
        point = get_block_point(search_problem, block)
        squared_distances = compute_simd_squared_distances(point, candidate_centers, to_int64(0))
        row_changes = compute_elementwise_minimum(squared_distances - state.residuals[block], 0)
        cost_changes = cost_changes + row_changes * weights[block]
    store_vector(scratch.costs, COST_ROW * scratch.costs.shape[1], cost_changes)
    for draw in range(draw_count, SIMD_WIDTH):
        scratch.costs[COST_ROW, draw] = np.inf
    return int(drawn_blocks[find_cheapest_cluster(scratch.costs, to_int64(SIMD_WIDTH))])


@jit_internal
def seed_kmeans_plus_plus(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    candidate_centers: PointArray,
    initial_centers: PointArray,
    draw_count: int,
) -> None:
    """Label each block by its nearest center: the `initial_centers`, extended to k by greedy k-means++.

    Each new center is the best of `draw_count` candidates. Only `state.labels` and `state.residuals` are written.
    """
    block_count = len(search_problem.weights)
    for block in range(block_count):
        state.residuals[block] = 1
    for cluster in range(search_problem.k):
        if charge_grace(search_problem, scratch, to_int64(block_count * (8 + 2 * len(candidate_centers)))):
            break
        if cluster < len(initial_centers):
            center = initial_centers[cluster]
        else:
            candidate_count = draw_count if cluster else 1
            center_block = _sample_center_block(search_problem, state, scratch, candidate_centers, candidate_count)
            center = get_block_point(search_problem, center_block)
        for block in range(block_count):
            squared_distance = compute_native_squared_distance(get_block_point(search_problem, block), center)
            if squared_distance < state.residuals[block] or cluster == 0:
                state.residuals[block] = squared_distance
                state.labels[block] = cluster


@jit_internal
def relocate_center(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    candidate_centers: PointArray,
    removal_costs: Float64Array,
) -> tuple[int, int]:
    """Move the center of a cluster that is cheap to remove to a region of high cost. May violate hard pairs.

    `removal_costs` is a buffer of shape (k,). Returns the relocated cluster and one that received some of its blocks.
    """
    k = search_problem.k
    block_count = len(search_problem.weights)
    for cluster in range(k):
        removal_costs[cluster] = 0
    for block in range(block_count):
        removal_costs[state.labels[block]] += min(state.margins[block], 1e10)
    # Tournament selection, with a log-uniform tournament size.
    removed_cluster = int(draw_uniform(scratch.rng_state) * k)
    for _ in range(int(k ** draw_uniform(scratch.rng_state) * 2) - 2):
        other_cluster = int(draw_uniform(scratch.rng_state) * k)
        if removal_costs[other_cluster] < removal_costs[removed_cluster]:
            removed_cluster = other_cluster

    draw_count = int((SIMD_WIDTH + 1) ** draw_uniform(scratch.rng_state))
    center_block = _sample_center_block(search_problem, state, scratch, candidate_centers, draw_count)
    center = get_block_point(search_problem, center_block)
    receiving_cluster = removed_cluster
    for block in range(block_count):
        source = to_int64(state.labels[block])
        target = to_int64(state.second_best_clusters[block]) if source == removed_cluster else source
        squared_distance = compute_native_squared_distance(get_block_point(search_problem, block), center)
        if squared_distance < state.residuals[block] and search_problem.weights[block] > 0:
            target = removed_cluster
        if target != source:
            if source == removed_cluster:
                receiving_cluster = target
            move_block(search_problem, state, block, target)
            state.second_best_clusters[block] = source
    for cluster in range(k):
        update_center(state, cluster)
    finish_move_batch(search_problem.limits, state)
    return removed_cluster, receiving_cluster
