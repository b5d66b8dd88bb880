"""The moves of a few blocks. Each tests its estimated delta first, and connectivity, which costs more, second."""

import math

from clp.numerics.jit import jit_inline, jit_internal, jit_shared, to_bool, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.moves import estimate_delta
from clp.solvers.annealing.partition import NO_BLOCK, add_work, get_member
from clp.solvers.annealing.proposals import draw_block, draw_empty_cluster, draw_member
from clp.solvers.annealing.regions.components import bound_component_gain
from clp.solvers.annealing.regions.transactions import RegionState, end_move, is_move_acceptable, move_block
from clp.solvers.annealing.state import SearchState, draw_index

_VIOLATED_CLUSTER_PERIOD = 4  # one block in so many is drawn from a violated cluster
_MAX_JOINED_COMPONENTS = 2  # that the estimate of a move allows for
_MAX_SCANNED_MEMBERS = 48
_MAX_WALK_LENGTH = 12


@jit_internal
def draw_matching_neighbor(state: SearchState, block: int, cluster: int, is_inside: bool) -> int:
    """Return a random neighbor of `block` in `cluster` or, unless `is_inside`, in another one; or else `NO_BLOCK`."""
    start, end = state.neighbor_offsets[block], state.neighbor_offsets[block + 1]
    entry = start + draw_index(state, end - start)
    for _ in range(end - start):
        entry = entry + 1 if entry + 1 < end else start
        label = state.partition.labels[state.neighbors[entry]]
        add_work(state.partition, 5)
        if (label == cluster) == is_inside and label != OUTLIER:
            return to_int64(state.neighbors[entry])
    return to_int64(NO_BLOCK)


@jit_internal
def draw_boundary_move(state: SearchState, regions: RegionState) -> tuple[int, int]:
    """Return a block and another cluster that it is adjacent to. The block is `NO_BLOCK` if the draw fails."""
    block, index = to_int64(NO_BLOCK), to_int64(-1)
    if state.violated_count[0] and draw_index(state, to_int64(_VIOLATED_CLUSTER_PERIOD)) == 0:
        block = draw_member(state, to_int64(state.violated_clusters[draw_index(state, state.violated_count[0])]))
    elif regions.boundary_size[0]:
        index = draw_index(state, regions.boundary_size[0])
        block = to_int64(regions.boundary[index])
    if block == NO_BLOCK:
        return block, block
    neighbor = draw_matching_neighbor(state, block, to_int64(state.partition.labels[block]), to_bool(False))
    if neighbor != NO_BLOCK:
        return block, to_int64(state.partition.labels[neighbor])
    if index >= 0:
        regions.boundary_size[0] -= 1
        regions.boundary[index], regions.is_in_boundary[block] = regions.boundary[regions.boundary_size[0]], False
    return neighbor, neighbor


@jit_inline
def _bound_gain(regions: RegionState, source: int, target: int) -> float:
    components, max_count = regions.components, to_int64(_MAX_JOINED_COMPONENTS)
    return bound_component_gain(components, source, max_count) + bound_component_gain(components, target, max_count)


@jit_inline
def _draw_carried_delta(state: SearchState, regions: RegionState, max_delta: float) -> float:
    """Return `max_delta` or, half of the time under a soft constraint, what leaves all separated blocks behind."""
    return max_delta if regions.components.is_hard[0] or draw_index(state, to_int64(2)) else -math.inf


@jit_shared
def try_exchange(
    state: SearchState, regions: RegionState, block: int, target: int, swap_block: int, threshold: float
) -> None:
    """Move `block` to `target`, and `swap_block`, unless it is `NO_BLOCK`, from there to the cluster of `block`."""
    source = to_int64(state.partition.labels[block])
    delta = estimate_delta(state, source, swap_block, block)[0] + estimate_delta(state, target, block, swap_block)[0]
    max_gain = _bound_gain(regions, source, target)
    if delta - max_gain > threshold:
        return
    max_carried_delta = _draw_carried_delta(state, regions, threshold + max_gain - delta)
    delta = move_block(state, regions, block, target, max_carried_delta)
    if swap_block != NO_BLOCK and delta < math.inf:
        delta += move_block(state, regions, swap_block, source, max_carried_delta)
    end_move(state, regions, is_move_acceptable(state, regions, delta, max_gain, threshold))


@jit_internal
def find_swap_block(state: SearchState, source: int, target: int) -> int:
    """Return a random block of `target` that is adjacent to `source`, or `NO_BLOCK` if a short scan finds none."""
    count = state.partition.member_counts[target]
    index = draw_index(state, count)
    for _ in range(min(count, _MAX_SCANNED_MEMBERS)):
        index = index + 1 if index + 1 < count else 0
        block = get_member(state.partition, target, index)
        if draw_matching_neighbor(state, block, source, to_bool(True)) != NO_BLOCK:
            return block
    return to_int64(NO_BLOCK)


@jit_shared
def try_walk(state: SearchState, regions: RegionState, block: int, target: int, threshold: float) -> None:
    """Move `block` and then a random path behind it to `target`, up to the first step that is acceptable."""
    source = to_int64(state.partition.labels[block])
    delta, is_accepted, max_gain = 0.0, False, _bound_gain(regions, source, target)
    for _ in range(1 + draw_index(state, 2 + draw_index(state, to_int64(_MAX_WALK_LENGTH - 1)))):
        delta += move_block(state, regions, block, target, _draw_carried_delta(state, regions, abs(threshold - delta)))
        is_accepted = is_move_acceptable(state, regions, delta, max_gain, threshold)
        block = draw_matching_neighbor(state, block, source, to_bool(True))
        if is_accepted or delta == math.inf or block == NO_BLOCK:
            break
    end_move(state, regions, is_accepted)


@jit_shared
def try_jump(state: SearchState, regions: RegionState, threshold: float) -> None:
    """Move any block to the outliers, to an empty cluster, or to a cluster that it need not be adjacent to."""
    partition, block, choice = state.partition, draw_block(state), draw_index(state, to_int64(3))
    source = to_int64(partition.labels[block])
    if choice == 0 and state.terms.outliers.max_count:
        target = to_int64(OUTLIER)
    elif partition.open_count[0] == 0 or (choice == 1 and partition.open_count[0] < partition.k):
        target = draw_empty_cluster(state)
    else:
        target = to_int64(partition.cluster_order[draw_index(state, partition.open_count[0])])
    if target == source:
        return
    if target != OUTLIER or partition.row_counts[OUTLIER] < state.terms.outliers.max_count:
        try_exchange(state, regions, block, target, to_int64(NO_BLOCK), threshold)
        return
    # No further outlier is allowed, so one of them first returns to an adjacent cluster.
    outlier = draw_member(state, target)
    neighbor = draw_matching_neighbor(state, outlier, target, to_bool(False))
    cluster = source if neighbor == NO_BLOCK else to_int64(partition.labels[neighbor])
    max_gain = _bound_gain(regions, source, cluster)
    delta = estimate_delta(state, cluster, outlier, NO_BLOCK)[0] + estimate_delta(state, source, NO_BLOCK, block)[0]
    if cluster == source or delta - max_gain <= threshold:
        delta = move_block(state, regions, outlier, cluster, math.inf)
        if delta < math.inf:
            delta += move_block(state, regions, block, target, _draw_carried_delta(state, regions, math.inf))
        end_move(state, regions, is_move_acceptable(state, regions, delta, max_gain, threshold))
