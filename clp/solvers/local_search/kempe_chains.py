"""Kempe chain moves: exchange two clusters on a connected component of the constraint graph."""

import numpy as np

from clp.numerics.jit import jit_internal, jit_kernel, to_int64
from clp.solvers.local_search.augmented_lagrangian import update_limit_violations
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.move_costs import compute_geometric_costs, find_cheapest_cluster
from clp.solvers.local_search.moves import compute_explained_sum_of_squares, move_block, update_center
from clp.solvers.local_search.search_problem import HARD_EDGE_COST, ConstraintIndex, SearchProblem, UInt32Array
from clp.solvers.local_search.state import (
    COST_ROW,
    EMPTY_CLUSTER_COUNT,
    HARD_VIOLATIONS,
    LIMIT_COST,
    LIMIT_VIOLATION,
    SOFT_COST,
    SearchScratch,
    SearchState,
)

# For k > 2 a long chain rarely improves, and rebuilding it from each of its blocks takes quadratic time.
_MAX_CHAIN_LENGTH = 40
_MAX_TARGET_COUNT = 3
# Rows of the `chain` buffer.
QUEUE_ROW, _VISITED_ROW, _ATTEMPTED_PAIR_ROW = range(3)


@jit_internal
def _build_chain(
    constraints: ConstraintIndex,
    labels: UInt32Array,
    chain: UInt32Array,
    start: int,
    target: int,
    follow_soft_edges: bool,
    max_length: int,
) -> int:
    """Queue in `chain` the blocks that must change cluster if block `start` moves to `target`.

    `follow_soft_edges` treats soft edges as hard. Returns the chain length, negated if the chain was abandoned.
    """
    label_sum = labels[start] + target
    length = 1
    head = 0
    chain[QUEUE_ROW, 0] = start
    chain[_VISITED_ROW, start] = 1
    max_degree = max_length + 3 * (constraints.edge_offsets[start + 1] - constraints.edge_offsets[start])
    while head < length <= max_length:
        block = to_int64(chain[QUEUE_ROW, head])
        # A block of much higher degree starts its own chain, so it is expanded once instead of once per neighbor.
        if constraints.edge_offsets[block + 1] - constraints.edge_offsets[block] > max_degree:
            break
        head += 1
        other_cluster = label_sum - labels[block]
        for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
            neighbor = constraints.neighbors[edge]
            cost = constraints.edge_costs[edge]
            is_affected = labels[neighbor] == (other_cluster if cost > 0 else labels[block])
            if is_affected and (follow_soft_edges or cost >= HARD_EDGE_COST) and not chain[_VISITED_ROW, neighbor]:
                chain[QUEUE_ROW, length] = neighbor
                chain[_VISITED_ROW, neighbor] = 1
                length += 1
        for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
            clique = constraints.cliques[membership]
            for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
                neighbor = constraints.clique_blocks[entry]
                if labels[neighbor] == other_cluster and not chain[_VISITED_ROW, neighbor]:
                    chain[QUEUE_ROW, length] = neighbor
                    chain[_VISITED_ROW, neighbor] = 1
                    length += 1
    for index in range(length):
        chain[_VISITED_ROW, chain[QUEUE_ROW, index]] = 0
    return length if head == length else -length


@jit_internal
def try_chain_swap(
    search_problem: SearchProblem, state: SearchState, chain: UInt32Array, length: int, source: int, target: int
) -> bool:
    """Exchange `source` and `target` for the first `length` queued blocks; return whether the swap was accepted.

    It is rolled back unless it worsens no hard constraint and reduces the objective or the limit violation.
    """
    totals = state.totals
    previous_explained = compute_explained_sum_of_squares(state, source) + compute_explained_sum_of_squares(
        state, target
    )
    soft_cost = totals[SOFT_COST] + totals[LIMIT_COST]
    hard_violations = totals[HARD_VIOLATIONS]
    limit_violation = totals[LIMIT_VIOLATION]
    empty_count = totals[EMPTY_CLUSTER_COUNT]
    for is_rollback in range(2):
        for index in range(length):
            block = to_int64(chain[QUEUE_ROW, index])
            move_block(search_problem, state, block, source + target - state.labels[block])
        update_limit_violations(search_problem.limits, state)
        if (
            is_rollback
            or totals[HARD_VIOLATIONS] > hard_violations
            or totals[LIMIT_VIOLATION] > limit_violation
            or totals[EMPTY_CLUSTER_COUNT] > empty_count
        ):
            continue
        explained = compute_explained_sum_of_squares(state, source) + compute_explained_sum_of_squares(state, target)
        gain = explained - previous_explained
        gain += soft_cost - totals[SOFT_COST] - totals[LIMIT_COST]
        if gain > 1e-11 * (previous_explained + abs(soft_cost)) or totals[LIMIT_VIOLATION] < 0.999 * limit_violation:
            update_center(state, source)
            update_center(state, target)
            return True
    return False


@jit_kernel
def swap_kempe_chains(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    blocks: UInt32Array,
    chain: UInt32Array,
    follow_soft_edges: bool,
) -> int:
    """Try chains from each of `blocks` to its geometrically better clusters; return the number of accepted swaps.

    `chain` is a zero-initialized buffer of shape (3, all blocks).
    """
    constraints = search_problem.constraints
    costs = scratch.costs
    k = search_problem.k
    dimensions = search_problem.points.shape[1]
    swap_count = 0
    charged_work = scratch.work[0]
    max_length = len(search_problem.weights) if k == 2 else _MAX_CHAIN_LENGTH
    for index in range(len(blocks)):
        chain[_ATTEMPTED_PAIR_ROW, blocks[index]] = 0
    for index in range(len(blocks)):
        start = to_int64(blocks[index])
        if not state.improving_cluster_mask[start]:
            continue
        if charge_grace(search_problem, scratch, to_int64(scratch.work[0] - charged_work + k * (1 + dimensions // 16))):
            break
        charged_work = scratch.work[0]
        source = to_int64(state.labels[start])
        compute_geometric_costs(search_problem, state, scratch, start, index)
        for _ in range(_MAX_TARGET_COUNT):
            target = find_cheapest_cluster(costs, len(state.padded_weights))
            if target == source:
                break
            costs[COST_ROW, target] = np.inf
            pair_key = (1 + min(source, target) * k + max(source, target)) & 0xFFFFFFFF
            if chain[_ATTEMPTED_PAIR_ROW, start] == pair_key:
                continue
            length = _build_chain(constraints, state.labels, chain, start, target, follow_soft_edges, max_length)
            for queue_index in range(abs(length)):
                block = to_int64(chain[QUEUE_ROW, queue_index])
                chain[_ATTEMPTED_PAIR_ROW, block] = pair_key
                degree = constraints.edge_offsets[block + 1] - constraints.edge_offsets[block]
                scratch.work[0] += 60 + 4 * (degree + dimensions) if length > 1 else 10 + min(degree, 100)
            if length > 1 and try_chain_swap(search_problem, state, chain, length, source, target):
                swap_count += 1
                break
    return swap_count
