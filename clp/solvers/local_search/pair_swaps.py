"""Swaps of two blocks, for clusters whose limits prevent either block from moving alone."""

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.numerics.jit import jit_internal, to_int64
from clp.numerics.top_k import insert_top_k
from clp.solvers.local_search.kempe_chains import QUEUE_ROW, try_chain_swap
from clp.solvers.local_search.move_costs import add_constraint_costs, compute_geometric_costs
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array
from clp.solvers.local_search.state import BIG_M, COST_ROW, LIMIT_VIOLATION, NO_INDEX, SearchScratch, SearchState

SWAP_CANDIDATE_COUNT = 4
MAX_SWAP_CLUSTERS = 300  # the candidate table is quadratic in k
_COST, _BLOCK = range(2)  # axis 2 of the candidate table


@jit_internal
def swap_pairs(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    blocks: UInt32Array,
    chain: UInt32Array,
    candidates: Float64Array,
) -> int:
    """For each pair of clusters, try combinations of their cheapest opposite moves; return the accepted swap count.

    `candidates` is a buffer of shape (k, k, 2, SWAP_CANDIDATE_COUNT) for the cheapest moves between each two clusters.
    """
    costs = scratch.costs
    k = len(candidates)
    swap_count = 0
    if k == 0:
        return 0
    for source in range(k):
        for target in range(k):
            for rank in range(SWAP_CANDIDATE_COUNT):
                candidates[source, target, _COST, rank] = np.inf
    for index in range(len(blocks)):
        block = to_int64(blocks[index])
        compute_geometric_costs(search_problem, state, scratch, block, index)
        add_constraint_costs(search_problem.constraints, state, scratch, block, BIG_M, np.inf, to_int64(NO_INDEX))
        source = to_int64(state.labels[block])
        for target in range(k):
            move_cost = costs[COST_ROW, target] - costs[COST_ROW, source]
            insert_top_k(candidates[source, target, _COST], candidates[source, target, _BLOCK], move_cost, block)
    for source in range(k):
        for target in range(source):
            for pair in range(SWAP_CANDIDATE_COUNT**2):
                forward = candidates[source, target, :, pair // SWAP_CANDIDATE_COUNT]
                backward = candidates[target, source, :, pair % SWAP_CANDIDATE_COUNT]
                if forward[_COST] + backward[_COST] >= (BIG_M / 4 if state.totals[LIMIT_VIOLATION] else 0):
                    continue
                chain[QUEUE_ROW, 0] = forward[_BLOCK]
                chain[QUEUE_ROW, 1] = backward[_BLOCK]
                if state.labels[chain[QUEUE_ROW, 0]] == source and state.labels[chain[QUEUE_ROW, 1]] == target:
                    swap_count += try_chain_swap(search_problem, state, chain, to_int64(2), source, target)
                    scratch.work[0] += 200 + 8 * search_problem.points.shape[1] + k * len(state.limit_totals)
    scratch.work[0] += len(blocks) * (40 + 2 * k + search_problem.points.shape[1]) + k * k * SWAP_CANDIDATE_COUNT**2
    return swap_count
