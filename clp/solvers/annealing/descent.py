"""Descent to a local optimum around the clusters that have changed, along the edges of the proposal graph."""

import math

from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.chains import try_ejection_chain
from clp.solvers.annealing.moves import estimate_delta, try_compound_move
from clp.solvers.annealing.partition import NO_BLOCK, add_work, get_member
from clp.solvers.annealing.state import SearchState, create_stamp

MAX_SCANNED_NEIGHBORS = 10


@jit_inline
def _enqueue_cluster(state: SearchState, cluster: int) -> None:
    if cluster != OUTLIER and not state.is_queued[cluster]:
        state.is_queued[cluster] = True
        state.queue[state.queue_range[1] % len(state.queue)] = cluster
        state.queue_range[1] += 1


@jit_internal
def copy_members(state: SearchState, cluster: int) -> int:
    """Copy the blocks of `cluster` that may move to `member_buffer`, and return their number."""
    count = 0
    for index in range(state.partition.member_counts[cluster]):
        member = get_member(state.partition, cluster, index)
        if not state.partition.is_pinned[member]:
            state.member_buffer[count] = member
            count += 1
    return count


@jit_internal
def _try_improving_move(state: SearchState, block: int, target: int) -> float:
    """Move `block` to `target` if that gains, or try a chain if only a penalty prevents it. Return the delta, or 0."""
    source_delta, source_cost = estimate_delta(state, state.partition.labels[block], NO_BLOCK, block)
    target_delta, target_cost = estimate_delta(state, target, block, NO_BLOCK)
    threshold, delta = -state.tolerance[0], math.inf
    if source_delta + target_delta < threshold:
        state.move_blocks[0], state.move_targets[0] = block, target
        delta = try_compound_move(state, to_int64(1), threshold)
    elif min(source_cost, source_delta) + target_cost < threshold and target_delta > target_cost:
        delta = try_ejection_chain(state, block, threshold)
    return delta if delta < math.inf else 0.0


@jit_internal
def _improve_boundary(state: SearchState, cluster: int) -> float:
    """Try to move blocks across each edge that leaves `cluster`, in both directions. Return the delta."""
    partition, delta, scan_stamp = state.partition, 0.0, create_stamp(state)
    for index in range(copy_members(state, cluster)):
        block, block_stamp = to_int64(state.member_buffer[index]), create_stamp(state)
        offset = state.neighbor_offsets[block]
        add_work(partition, 4 * MAX_SCANNED_NEIGHBORS)
        for entry in range(offset, min(state.neighbor_offsets[block + 1], offset + MAX_SCANNED_NEIGHBORS)):
            neighbor = to_int64(state.neighbors[entry])
            other = to_int64(partition.labels[neighbor])
            if partition.labels[block] != cluster:
                break
            if other == cluster:
                continue
            if state.block_stamps[neighbor] != scan_stamp and not partition.is_pinned[neighbor]:
                state.block_stamps[neighbor] = scan_stamp
                delta += _try_improving_move(state, neighbor, cluster)
            if state.cluster_stamps[other] != block_stamp and partition.labels[block] == cluster:
                state.cluster_stamps[other] = block_stamp
                delta += _try_improving_move(state, block, other)
    return delta


@jit_internal
def descend_from_journal(state: SearchState, first_entry: int, work_limit: int) -> float:
    """Improve the clusters that the journal changed from `first_entry` on, and those that this changes in turn.

    Stops at a local optimum or at `work_limit`, with an empty queue. Returns the delta.
    """
    delta = 0.0
    while True:
        for entry in range(first_entry, state.journal_length[0]):
            # The target comes first, so that a new cluster can grow before its source takes the block back.
            _enqueue_cluster(state, to_int64(state.partition.labels[state.journal_blocks[entry]]))
            _enqueue_cluster(state, to_int64(state.journal_sources[entry]))
        first_entry = state.journal_length[0]
        if state.queue_range[0] == state.queue_range[1]:
            return delta
        cluster = to_int64(state.queue[state.queue_range[0] % len(state.queue)])
        state.queue_range[0] += 1
        state.is_queued[cluster] = False
        if state.partition.work[0] < work_limit:
            delta += _improve_boundary(state, cluster)
