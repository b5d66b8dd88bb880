"""Repairing narrow limits by a tabu search over exchanges of whole subsets.

With several limits that are nearly equalities, no swap of two blocks fits. Instead, a few clusters are *vacated*, and
their blocks form a *pool*. Each step enumerates the subsets of the pool. One of them refills a vacant cluster, or
replaces a subset of another cluster, found by its sum in a `SubsetIndex`, so that this cluster is feasible afterwards.
A larger pool has exponentially more moves, so the search vacates another cluster whenever it has no new move.
"""

import math

from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_bool, to_int64
from clp.solvers.annealing.kinds.limits import get_limit_margins
from clp.solvers.annealing.packing.exchanges import apply_best_exchange, consider_exchange
from clp.solvers.annealing.packing.narrow_limits import AXIS_COUNT
from clp.solvers.annealing.packing.pool import (
    CANDIDATE_COUNT,
    MAX_SUBSET_SIZE,
    NEXT_CLUSTER,
    PENDING_COUNT,
    POOL_SIZE,
    SCANNED_COUNT,
    STALL_COUNT,
    VACANT_COUNT,
    ExchangeSearch,
    mark_pending,
    measure_surpluses,
    vacate_cluster,
)
from clp.solvers.annealing.packing.subset_index import (
    MAX_INDEXED_MEMBERS,
    NO_ENTRY,
    find_entry,
    hash_subset,
    index_cluster,
)
from clp.solvers.annealing.partition import add_work
from clp.solvers.annealing.state import SearchState, draw_index

_MAX_CANDIDATES = 32  # per step
_MAX_STALL_STEPS = 10  # that revisit a pool, or that repair no violated cluster
_MAX_POOLED_SIZE = 12  # a larger cluster can be refilled only with the whole pool, so only one is vacated
_LOOKUP_WORK = 20


@jit_internal
def _set_box(state: SearchState, search: ExchangeSearch, cluster: int) -> None:
    """Set the sums, in cells, that make the vacant `cluster` feasible and leave the others no deficit."""
    for axis in range(AXIS_COUNT):
        resource, scale = search.narrow.resources[axis], search.narrow.axis_scales[axis]
        low, high = get_limit_margins(state.terms.limits, cluster, resource)
        lower_surplus, upper_surplus = search.surpluses[resource, 0], search.surpluses[resource, 1]
        box_low = max(low, high - max(upper_surplus, 0.0)) if upper_surplus < math.inf else low
        box_high = min(high, low + max(lower_surplus, 0.0)) if lower_surplus < math.inf else high
        search.box[axis, 0], search.box[axis, 1] = (scale * box_low, scale * box_high) if scale else (0.0, 0.0)


@jit_inline
def _scan_refills(state: SearchState, search: ExchangeSearch, cluster: int, depth: int, start: int, mask: int) -> None:
    """Consider refilling `cluster` with the subset `mask`, of `depth` blocks, and one more block from `start` on."""
    coordinates, sums, box = search.pool_coordinates, search.stack_sums, search.box
    low, high = box[0, 0] - sums[depth, 0], box[0, 1] - sums[depth, 0]
    for index in range(start, search.counters[SCANNED_COUNT]):
        if (low <= coordinates[index, 0]) & (coordinates[index, 0] <= high):
            is_inside = True
            for axis in range(1, AXIS_COUNT):
                total = sums[depth, axis] + coordinates[index, axis]
                is_inside &= (box[axis, 0] <= total) & (total <= box[axis, 1])
            if is_inside:
                consider_exchange(state, search, cluster, mask | 1 << index, to_int64(0))


@jit_internal
def _scan_pool(state: SearchState, search: ExchangeSearch, vacant_cluster: int, refill_size: int) -> None:
    """Enumerate the front of the pool: try subsets of `refill_size` as refills, and look up the smaller ones."""
    coordinates, sums, indices = search.pool_coordinates, search.stack_sums, search.stack_indices
    block_count = search.counters[SCANNED_COUNT] = min(search.counters[POOL_SIZE], search.scan_limits[refill_size])
    for index in range(block_count):
        for axis in range(AXIS_COUNT):
            coordinates[index, axis] = search.narrow.coordinates[search.pool[index], axis]
    depth = index = parent_mask = work = to_int64(0)
    if refill_size == 2:
        _scan_refills(state, search, vacant_cluster, depth, index, parent_mask)
    while search.counters[CANDIDATE_COUNT] < _MAX_CANDIDATES and (depth or index < block_count):
        if index == block_count:
            depth -= 1
            index = indices[depth] + 1
            parent_mask ^= 1 << indices[depth]
            continue
        size, mask = depth + 1, parent_mask | 1 << index
        for axis in range(AXIS_COUNT):
            sums[size, axis] = sums[depth, axis] + coordinates[index, axis]
        entry = find_entry(
            search.subset_index, hash_subset(size, sums[size, 0], sums[size, 1], sums[size, 2], sums[size, 3])
        )
        if entry != NO_ENTRY:
            consider_exchange(state, search, entry >> MAX_INDEXED_MEMBERS, mask, entry % (1 << MAX_INDEXED_MEMBERS))
        work += _LOOKUP_WORK
        if size + 1 == refill_size:
            _scan_refills(state, search, vacant_cluster, size, index + 1, mask)
            work += block_count - index
        else:
            indices[depth], parent_mask, depth = index, mask, size
        index += 1
    add_work(state.partition, work)


@jit_inline
def _draw_pending_cluster(state: SearchState, search: ExchangeSearch, is_vacant: bool) -> int:
    """Return a random pending cluster that is vacant, or is not; if there is none, any open cluster."""
    count = search.counters[PENDING_COUNT]
    offset = draw_index(state, count)
    for index in range(count):
        cluster = search.pending[(offset + index) % count]
        if (search.vacancies[cluster] > 0) == is_vacant:
            return cluster
    return to_int64(state.partition.cluster_order[draw_index(state, state.partition.open_count[0])])


@jit_inline
def _draw_refill_size(state: SearchState, search: ExchangeSearch, cluster: int) -> int:
    """Return the size that the vacant `cluster` had or, since that may violate a limit, the mean over the vacant."""
    vacant_count, size = search.counters[VACANT_COUNT], search.vacancies[cluster]
    choice = draw_index(state, to_int64(3))
    if choice == 1:
        size = (search.counters[POOL_SIZE] + draw_index(state, vacant_count)) // vacant_count
    elif choice == 2:
        size = state.partition.member_counts[
            state.partition.cluster_order[draw_index(state, state.partition.open_count[0])]
        ]
    return max(min(size, MAX_SUBSET_SIZE if vacant_count > 1 else MAX_INDEXED_MEMBERS), 2)


@jit_internal
def _take_step(state: SearchState, search: ExchangeSearch) -> None:
    counters, pool = search.counters, search.pool
    add_work(state.partition, 200 + 2 * counters[PENDING_COUNT] + 5 * counters[POOL_SIZE])
    other_cluster = _draw_pending_cluster(state, search, to_bool(False))
    if counters[VACANT_COUNT] == 0:
        vacate_cluster(state, search, other_cluster)
        return
    index_cluster(state, search.narrow, search.subset_index, other_cluster)  # restores overwritten entries
    for index in range(1, counters[POOL_SIZE]):
        other_index = draw_index(state, index + 1)
        pool[index], pool[other_index] = pool[other_index], pool[index]
    vacant_cluster = _draw_pending_cluster(state, search, to_bool(True))
    refill_size = _draw_refill_size(state, search, vacant_cluster)
    measure_surpluses(state, search)
    _set_box(state, search, vacant_cluster)
    search.best_score[0], counters[CANDIDATE_COUNT] = math.inf, 0
    if counters[PENDING_COUNT] == 1:
        consider_exchange(state, search, vacant_cluster, to_int64(-1), to_int64(0))
    if counters[CANDIDATE_COUNT] == 0:
        _scan_pool(state, search, vacant_cluster, refill_size)
    if counters[CANDIDATE_COUNT]:
        apply_best_exchange(state, search)
    is_stuck = counters[CANDIDATE_COUNT] == 0 or counters[STALL_COUNT] > _MAX_STALL_STEPS
    # A cluster of the wrong size is repaired only by vacating it, even if the pool then exceeds what a step scans.
    max_pool_size = search.scan_limits[refill_size] * (1 + (counters[PENDING_COUNT] > counters[VACANT_COUNT]))
    if is_stuck and counters[POOL_SIZE] < max_pool_size and search.vacancies[vacant_cluster] <= _MAX_POOLED_SIZE:
        vacate_cluster(state, search, _draw_pending_cluster(state, search, to_bool(False)))


@jit_kernel
def run_subset_exchanges(state: SearchState, search: ExchangeSearch, work_limit: int) -> bool:
    """Continue until all limits hold, and return True; or until the work counter reaches `work_limit`.

    The penalty weights must be equal and outweigh every cost. Unless this returns True, some blocks are unassigned.
    """
    limits, partition, counters = state.terms.limits, state.partition, search.counters
    while partition.work[0] < work_limit:
        cluster = counters[NEXT_CLUSTER]
        if cluster < partition.k:
            counters[NEXT_CLUSTER] += 1
            index_cluster(state, search.narrow, search.subset_index, cluster)
            for resource in range(len(search.surpluses)):
                low, high = get_limit_margins(limits, cluster, resource)
                if limits.is_hard[resource] and partition.row_counts[cluster] and not low <= 0 <= high:
                    mark_pending(search, cluster)
        elif counters[PENDING_COUNT]:
            _take_step(state, search)
        else:
            return True
    return False
