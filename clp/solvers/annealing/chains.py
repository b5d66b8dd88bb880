"""Ejection chains: a block replaces a member of a second cluster, which replaces a member of a third, and so on.

The clusters of a chain are distinct, so its delta is the sum of one exchange per cluster, and nothing is applied
until the chain is accepted. As in the Lin-Kernighan heuristic, a chain is extended greedily while it has a gain.
"""

import math

from clp.numerics.jit import jit_internal, to_int64
from clp.solvers.annealing.moves import estimate_delta, try_compound_move
from clp.solvers.annealing.partition import NO_BLOCK, add_work, get_member
from clp.solvers.annealing.proposals import draw_neighbor
from clp.solvers.annealing.state import MAX_CHAIN_LENGTH, SearchState, create_stamp, draw_index

_NEIGHBOR_DRAWS = 8  # per step
_MAX_EJECTION_CANDIDATES = 8  # per cluster


@jit_internal
def try_ejection_chain(state: SearchState, first_block: int, threshold: float) -> float:
    """Execute the best chain found from `first_block` and return its delta, or infinity if that exceeds `threshold`."""
    partition, origin = state.partition, to_int64(state.partition.labels[first_block])
    removal_delta, removal_cost = estimate_delta(state, origin, NO_BLOCK, first_block)
    # A cycle refills `origin`, so a penalty for the removal does not count against the gain.
    optimistic_removal = min(removal_delta, removal_cost)
    chain_stamp = create_stamp(state)
    state.cluster_stamps[origin] = chain_stamp
    block, partial_delta = first_block, 0.0
    best_delta, best_length, best_last_target = threshold, 0, origin
    for length in range(1, MAX_CHAIN_LENGTH):
        state.move_blocks[length - 1] = block
        step_delta, ejected, step_stamp = math.inf, to_int64(NO_BLOCK), create_stamp(state)
        add_work(partition, 10 * _NEIGHBOR_DRAWS)
        for _ in range(_NEIGHBOR_DRAWS):
            cluster = to_int64(partition.labels[draw_neighbor(state, block)])
            if state.cluster_stamps[cluster] == chain_stamp or state.cluster_stamps[cluster] == step_stamp:
                continue
            state.cluster_stamps[cluster] = step_stamp
            path_delta = removal_delta + partial_delta + estimate_delta(state, cluster, block, NO_BLOCK)[0]
            if path_delta < best_delta:
                best_delta, best_length, best_last_target = path_delta, length, cluster
            count = partition.member_counts[cluster]
            index = draw_index(state, count)
            for _ in range(min(count, _MAX_EJECTION_CANDIDATES)):
                index = index + 1 if index + 1 < count else 0
                member = get_member(partition, cluster, index)
                if not partition.is_pinned[member]:
                    delta = estimate_delta(state, cluster, block, member)[0]
                    if delta < step_delta:
                        step_delta, ejected = delta, member
        partial_delta += step_delta
        if optimistic_removal + partial_delta >= best_delta:
            break
        block = ejected
        state.move_blocks[length], state.move_targets[length - 1] = block, partition.labels[block]
        state.cluster_stamps[partition.labels[block]] = chain_stamp
        cycle_delta = partial_delta + estimate_delta(state, origin, block, first_block)[0]
        if cycle_delta < best_delta:
            best_delta, best_length, best_last_target = cycle_delta, length + 1, origin
    if best_length == 0:
        return math.inf
    state.move_targets[best_length - 1] = best_last_target
    return try_compound_move(state, best_length, threshold)
