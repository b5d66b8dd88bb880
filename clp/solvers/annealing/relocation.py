"""Iterated local search over whole clusters: close one, open one elsewhere, descend, and accept or roll back.

Single moves cannot carry a cluster from a region that has too many to one that has too few.
"""

import math

from clp.numerics.jit import jit_internal, jit_kernel, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.descent import MAX_SCANNED_NEIGHBORS, copy_members, descend_from_journal
from clp.solvers.annealing.metropolis import Schedule, compute_temperature, end_epoch_if_due
from clp.solvers.annealing.moves import estimate_delta, execute_move, roll_back
from clp.solvers.annealing.partition import NO_BLOCK, add_work
from clp.solvers.annealing.proposals import draw_distant_neighbor, draw_empty_cluster, draw_member, draw_neighbor
from clp.solvers.annealing.state import MAX_CHAIN_LENGTH, SearchState, create_stamp, draw_index, draw_threshold

_MAX_TRIAL_WORK = 20_000_000
_TOURNAMENT_SIZE = 8


@jit_internal
def _draw_open_cluster(state: SearchState) -> int:
    return to_int64(state.partition.cluster_order[draw_index(state, state.partition.open_count[0])])


@jit_internal
def _close_cluster(state: SearchState, cluster: int) -> float:
    """Move each block of `cluster` to the best adjacent cluster, and return the delta."""
    partition, member_count, stamp = state.partition, copy_members(state, cluster), create_stamp(state)
    state.cluster_stamps[cluster] = state.cluster_stamps[OUTLIER] = stamp
    target_count, delta = 0, 0.0
    for index in range(member_count * MAX_SCANNED_NEIGHBORS + 1):
        if index < member_count * MAX_SCANNED_NEIGHBORS:
            other = to_int64(
                partition.labels[draw_neighbor(state, to_int64(state.member_buffer[index % member_count]))]
            )
        else:
            other = _draw_open_cluster(state)
        if state.cluster_stamps[other] != stamp and target_count < MAX_CHAIN_LENGTH:
            state.cluster_stamps[other], state.move_targets[target_count] = stamp, other
            target_count += 1
    add_work(partition, 10 * member_count * MAX_SCANNED_NEIGHBORS)
    for index in range(member_count):
        block, best_target, best_delta = to_int64(state.member_buffer[index]), cluster, math.inf
        for candidate in range(target_count):
            estimate = estimate_delta(state, state.move_targets[candidate], block, NO_BLOCK)[0]
            if estimate < best_delta:
                best_target, best_delta = state.move_targets[candidate], estimate
        delta += execute_move(state, block, best_target) if best_target != cluster else math.inf
    return delta


@jit_internal
def _exchange_clusters(state: SearchState, first: int, second: int) -> float:
    """Exchange the blocks of two clusters, except their anchors, and return the delta."""
    delta, stamp = 0.0, create_stamp(state)
    for source, target in ((first, second), (second, first)):
        for index in range(copy_members(state, source)):
            block = to_int64(state.member_buffer[index])
            if state.block_stamps[block] != stamp:
                state.block_stamps[block] = stamp
                delta += execute_move(state, block, target)
    return delta


@jit_internal
def _select_relocation(state: SearchState, is_local: bool) -> tuple[int, int]:
    """Return the cluster to close and the block to open one at: near each other, or each the best of a tournament."""
    cluster, block_count = _draw_open_cluster(state), len(state.partition.labels)
    if is_local:
        step_count = draw_index(state, 4 + min(state.partition.member_counts[cluster], 40))
        return cluster, draw_distant_neighbor(state, draw_member(state, cluster), step_count)
    block = draw_index(state, block_count)
    for _ in range(draw_index(state, to_int64(2 * _TOURNAMENT_SIZE))):
        other_cluster, other_block = _draw_open_cluster(state), draw_index(state, block_count)
        if state.closing_costs[other_cluster] < state.closing_costs[cluster]:
            cluster = other_cluster
        if state.opening_costs[other_block] < state.opening_costs[block]:
            block = other_block
    return cluster, block


@jit_internal
def _perturb_and_descend(state: SearchState, has_names: bool) -> float:
    """Run one trial, leaving its moves in the journal. Return its delta, which is infinite if a move was vetoed."""
    partition, choice = state.partition, draw_index(state, to_int64(12))
    work_limit, is_local = partition.work[0] + _MAX_TRIAL_WORK, choice % 3 > 0
    cluster, block = _select_relocation(state, is_local)
    if has_names and choice >= 9:
        other = draw_index(state, partition.k)
        delta = _exchange_clusters(state, cluster, other) if other != cluster else math.inf
        return delta + descend_from_journal(state, to_int64(0), work_limit) if delta < math.inf else delta
    should_close = choice >= 3 or partition.open_count[0] == partition.k
    should_open = choice < 6 or partition.is_required[cluster]
    delta = _close_cluster(state, cluster) if should_close else 0.0
    if delta == math.inf:
        return delta
    if not (is_local and should_open):
        delta += descend_from_journal(state, to_int64(0), work_limit)
        if should_close:
            state.closing_costs[cluster] = delta
    if not should_open:
        return delta
    target, first_entry = cluster if should_close else draw_empty_cluster(state), state.journal_length[0]
    if partition.labels[block] == target:
        return math.inf
    opening_delta = execute_move(state, block, target)
    opening_delta += descend_from_journal(state, to_int64(0) if is_local else first_entry, work_limit)
    if not is_local:
        state.opening_costs[block] = opening_delta
    return delta + opening_delta


@jit_kernel
def run_relocations(state: SearchState, schedule: Schedule, work_limit: int) -> bool:
    """Run trials until the work counter reaches `work_limit`. Return whether the target cost was reached."""
    has_names = False
    for block in range(len(state.partition.labels)):
        has_names |= state.partition.is_pinned[block]
    while state.partition.work[0] < work_limit:
        if end_epoch_if_due(state, schedule):
            return True
        temperature = compute_temperature(state, schedule)
        state.journal_length[0] = 0
        add_work(state.partition, 300)
        if state.partition.open_count[0] and _perturb_and_descend(state, has_names) > draw_threshold(
            state, temperature
        ):
            roll_back(state, to_int64(0))
    return False
