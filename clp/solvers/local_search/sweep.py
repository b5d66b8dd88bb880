"""One pass of single-block moves, the basic step of the local search."""

import math

import numpy as np

from clp.numerics.jit import jit_kernel, to_int64
from clp.numerics.kernel_random import draw_uniform
from clp.numerics.simd import SIMD_WIDTH, load_vector, store_vector
from clp.solvers.local_search.augmented_lagrangian import add_limit_costs
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.move_costs import (
    GAIN_TOLERANCE,
    add_constraint_costs,
    compute_geometric_costs,
    find_cheapest_cluster,
    increase_breakout_weights,
    is_dirty,
)
from clp.solvers.local_search.moves import finish_move_batch, move_block, update_center
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array
from clp.solvers.local_search.state import (
    COST_ROW,
    DIRTY,
    EMPTY_CLUSTER_COUNT,
    NO_INDEX,
    NOISE_LENGTH,
    SQUARED_DISTANCE_ROW,
    SearchScratch,
    SearchState,
)


@jit_kernel
def sweep_blocks(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    blocks: UInt32Array,
    temperature: float,
    hard_penalty: float,
    max_soft_cost: float,
    use_breakout: bool,
    should_commit: bool,
) -> int:
    """Find the cheapest cluster for each of `blocks`, and return the number of blocks that would move.

    At a positive `temperature`, every block is visited and its cluster is sampled. At zero, only dirty blocks are
    visited; with `use_breakout`, one that still violates hard constraints increases their weights and stays dirty.
    Without `should_commit`, no block moves and only the visited blocks' entries are written, so threads may share
    `state`; blocks that would move stay dirty. The sweep ends early when the grace budget is exhausted.
    """
    constraints = search_problem.constraints
    costs = scratch.costs
    padded_k = len(state.padded_weights)
    dimensions = search_problem.points.shape[1]
    move_count = visit_count = pair_count = 0
    work_per_visit = 30 + padded_k // SIMD_WIDTH * (6 + dimensions // 2) + 2 * state.limit_totals.size
    for index in range(len(blocks)):
        block = to_int64(blocks[index])
        if temperature == 0 and not is_dirty(state, block):
            continue
        degree = constraints.edge_offsets[block + 1] - constraints.edge_offsets[block]
        degree += search_problem.k * (constraints.membership_offsets[block + 1] - constraints.membership_offsets[block])
        if charge_grace(search_problem, scratch, to_int64(work_per_visit + degree)):
            break
        source = to_int64(state.labels[block])
        weight = search_problem.weights[block]
        state.improving_cluster_mask[block] = compute_geometric_costs(search_problem, state, scratch, block, index)
        geometric_cost = costs[COST_ROW, source]
        add_constraint_costs(constraints, state, scratch, block, hard_penalty, max_soft_cost, to_int64(NO_INDEX))
        add_limit_costs(search_problem.limits, state, costs, block)
        visit_count += 1
        pair_count += degree
        if temperature > 0:
            noise_offset = int(draw_uniform(scratch.rng_state) * NOISE_LENGTH)
            for column in range(0, padded_k, SIMD_WIDTH):
                offset = COST_ROW * costs.shape[1] + column
                noise = load_vector(scratch.noise, noise_offset + column)
                store_vector(costs, offset, load_vector(costs, offset) - noise * temperature)
        current_cost = costs[COST_ROW, source]
        costs[COST_ROW, source] = np.inf
        target = find_cheapest_cluster(costs, padded_k)
        margin = costs[COST_ROW, target] - current_cost
        can_move = weight == 0 or state.block_counts[source] > 1
        should_move = can_move and margin < -GAIN_TOLERANCE * geometric_cost
        if state.totals[EMPTY_CLUSTER_COUNT] > 0 and can_move and weight > 0:
            should_move = True
            target = 0
            while state.block_counts[target] > 0:
                target += 1
        state.second_best_clusters[block] = source if should_move and should_commit else target
        constraint_cost = (
            0 if should_move or temperature > 0 else min(max(current_cost - geometric_cost, 0), 3 * geometric_cost)
        )
        squared_distance = costs[SQUARED_DISTANCE_ROW, target if should_move else source]
        state.residuals[block] = squared_distance + constraint_cost / max(weight, 1)
        state.margins[block] = abs(margin)
        if should_move:
            move_count += 1
            state.drift_thresholds[block] = DIRTY
            if should_commit:
                pair_count += degree
                move_block(search_problem, state, block, target)
                update_center(state, source)
                update_center(state, target)
        elif temperature > 0 or (
            use_breakout
            and current_cost != geometric_cost
            and increase_breakout_weights(constraints, state, scratch, block)
        ):
            state.drift_thresholds[block] = DIRTY
        else:
            # A center drift of t changes the cost by about 2 * t * weight * distance.
            distance = math.sqrt(max(costs[SQUARED_DISTANCE_ROW, source], costs[SQUARED_DISTANCE_ROW, target]))
            allowed_drift = min(margin / (weight * distance + 1e-30), 1e30)
            state.drift_thresholds[block] = state.center_drift[source] + state.center_drift[target] + allowed_drift
    if should_commit:
        finish_move_batch(search_problem.limits, state)
    scratch.work[0] += len(blocks) + visit_count * work_per_visit + pair_count
    scratch.work[0] += move_count * (20 + 2 * dimensions) + search_problem.k * dimensions
    return move_count
