"""Lloyd's assignment step under constraints: each block in turn takes its cheapest cluster, with the centers fixed."""

import numpy as np

from clp.numerics.jit import jit_kernel, to_int64
from clp.numerics.simd import SIMD_WIDTH, load_vector, store_vector
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.move_costs import (
    add_constraint_costs,
    compute_simd_squared_distances,
    find_cheapest_cluster,
)
from clp.solvers.local_search.moves import update_set_counts
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array, get_block_point
from clp.solvers.local_search.state import BIG_M, COST_ROW, NO_INDEX, SQUARED_DISTANCE_ROW, SearchScratch, SearchState


def clear_assignments(state: SearchState) -> None:
    """Unassign every block, by giving it the label of a padding column, where it affects no cost."""
    state.labels[:] = len(state.padded_weights)
    state.set_totals[:] = 0


@jit_kernel
def assign_sequentially(
    search_problem: SearchProblem, state: SearchState, scratch: SearchScratch, order: UInt32Array
) -> int:
    """Assign the blocks in `order`, and return the first that has no feasible cluster, or `NO_INDEX`.

    The sums in `state` are stale afterwards. If the grace budget is exhausted, the remaining blocks keep their labels,
    which may be those of `clear_assignments`.
    """
    constraints = search_problem.constraints
    costs = scratch.costs
    padded_k = len(state.padded_weights)
    work_per_block = to_int64(30 + padded_k // SIMD_WIDTH * (6 + len(state.centers) // 2))
    infeasible_block = to_int64(NO_INDEX)
    for index in range(len(order)):
        if charge_grace(search_problem, scratch, work_per_block):
            break
        block = to_int64(order[index])
        point = get_block_point(search_problem, block)
        for column in range(0, padded_k, SIMD_WIDTH):
            squared_distances = compute_simd_squared_distances(point, state.centers, column)
            store_vector(costs, SQUARED_DISTANCE_ROW * costs.shape[1] + column, squared_distances)
            block_costs = squared_distances * search_problem.weights[block] + load_vector(state.padding, column)
            store_vector(costs, COST_ROW * costs.shape[1] + column, block_costs)
        add_constraint_costs(constraints, state, scratch, block, BIG_M, np.inf, to_int64(NO_INDEX))
        current_cluster = to_int64(state.labels[block])
        best_cluster = find_cheapest_cluster(costs, padded_k)
        if current_cluster < search_problem.k:
            if costs[COST_ROW, current_cluster] <= costs[COST_ROW, best_cluster]:
                best_cluster = current_cluster
            update_set_counts(constraints, state, block, current_cluster, to_int64(-1))
        update_set_counts(constraints, state, block, best_cluster, to_int64(1))
        state.labels[block] = best_cluster
        state.residuals[block] = costs[SQUARED_DISTANCE_ROW, best_cluster]
        if infeasible_block == NO_INDEX and costs[COST_ROW, best_cluster] > BIG_M / 2:
            infeasible_block = block
    return infeasible_block
