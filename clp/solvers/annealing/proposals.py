"""Drawing the blocks and the clusters of a move."""

from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.kinds.limits import find_repairing_partner
from clp.solvers.annealing.kinds.links import find_cheapest_cluster
from clp.solvers.annealing.partition import NO_BLOCK, get_member
from clp.solvers.annealing.state import (
    CHEAPEST_MOVE,
    NEAR_MOVE,
    NEAR_SWAP,
    RANDOM_MOVE,
    REPAIRING_SWAP,
    SearchState,
    draw_index,
)

_SPECIAL_TARGET_PERIOD = 8  # one random target in so many is an empty cluster, one is `OUTLIER`, two are violated


@jit_inline
def draw_member(state: SearchState, cluster: int) -> int:
    """Return a random block of `cluster`, or `NO_BLOCK` if it has none."""
    count = state.partition.member_counts[cluster]
    return get_member(state.partition, cluster, draw_index(state, count)) if count else NO_BLOCK


@jit_inline
def draw_block(state: SearchState) -> int:
    """Return the next block in cyclic order or, half of the time, a block of a violated cluster."""
    if state.violated_count[0]:
        index = draw_index(state, 2 * state.violated_count[0])
        if index < state.violated_count[0]:
            block = draw_member(state, to_int64(state.violated_clusters[index]))
            if block != NO_BLOCK:
                return block
    state.cursor[0] = state.cursor[0] + 1 if state.cursor[0] + 1 < len(state.partition.labels) else 0
    return state.cursor[0]


@jit_inline
def draw_neighbor(state: SearchState, block: int) -> int:
    """Return a random neighbor of `block` in the proposal graph, or any block if it has none."""
    offset = state.neighbor_offsets[block]
    degree = state.neighbor_offsets[block + 1] - offset
    if degree == 0:
        return draw_index(state, len(state.partition.labels))
    return to_int64(state.neighbors[offset + draw_index(state, degree)])


@jit_internal
def draw_distant_neighbor(state: SearchState, block: int, step_count: int) -> int:
    """Return the end of a random walk of `step_count` edges."""
    for _ in range(step_count):
        block = draw_neighbor(state, block)
    return block


@jit_inline
def draw_empty_cluster(state: SearchState) -> int:
    """Return an empty cluster, of which there must be one. Alternates between the last one emptied and any."""
    partition = state.partition
    index = draw_index(state, 2 * (partition.k - partition.open_count[0])) + partition.open_count[0]
    return to_int64(partition.cluster_order[index if index < partition.k else partition.open_count[0]])


@jit_inline
def _draw_cluster(state: SearchState) -> int:
    partition = state.partition
    choice = draw_index(state, to_int64(_SPECIAL_TARGET_PERIOD))
    if partition.open_count[0] == 0 or (choice == 0 and partition.open_count[0] < partition.k):
        return draw_empty_cluster(state)
    if choice == 1 and state.terms.outliers.max_count:
        return OUTLIER
    if choice >= _SPECIAL_TARGET_PERIOD - 2 and state.violated_count[0]:
        return to_int64(state.violated_clusters[draw_index(state, state.violated_count[0])])
    return to_int64(partition.cluster_order[draw_index(state, partition.open_count[0])])


@jit_inline
def propose_cheapest_move(state: SearchState, block: int) -> tuple[int, float]:
    """Return the other cluster, possibly empty, where the links of `block` cost least, and their change in cost."""
    partition, source = state.partition, state.partition.labels[block]
    target, cost = find_cheapest_cluster(state.terms.soft_links, partition, block)
    if cost > 0 and partition.open_count[0] < partition.k and partition.member_counts[source] > 1:
        target, cost = to_int64(partition.cluster_order[partition.open_count[0]]), 0.0
    return target, cost - (state.terms.soft_links.table[source, block] if source != OUTLIER else 0.0)


@jit_internal
def propose_exchange(state: SearchState, operator: int, block: int) -> tuple[int, int]:
    """Return a target cluster for `block`, and the block that leaves it in return or `NO_BLOCK`."""
    partition = state.partition
    if operator == CHEAPEST_MOVE:
        return propose_cheapest_move(state, block)[0], NO_BLOCK
    if operator == REPAIRING_SWAP:
        swap_block = find_repairing_partner(
            state.terms.limits, partition, block, draw_index(state, len(partition.labels))
        )
        return to_int64(partition.labels[block if swap_block == NO_BLOCK else swap_block]), swap_block
    if operator == NEAR_MOVE or operator == NEAR_SWAP:  # noqa: SIM109
        neighbor, choice = draw_neighbor(state, block), draw_index(state, to_int64(16))
        if choice < 4:
            neighbor = draw_distant_neighbor(state, neighbor, 1 + (choice == 0) * 3)
        target = to_int64(partition.labels[neighbor])
        if operator == NEAR_MOVE or target == partition.labels[block]:
            return target, NO_BLOCK
        return target, neighbor if choice % 4 == 1 else draw_member(state, target)
    target = _draw_cluster(state)
    return target, NO_BLOCK if operator == RANDOM_MOVE else draw_member(state, target)
