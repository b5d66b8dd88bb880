"""The state of `subset_exchange`: the pool of unassigned blocks, the clusters that lack them, and the tabu history."""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.descent import copy_members
from clp.solvers.annealing.kinds.limits import get_limit_margins
from clp.solvers.annealing.packing.narrow_limits import AXIS_COUNT, NarrowLimits
from clp.solvers.annealing.packing.subset_index import (
    MAX_INDEXED_MEMBERS,
    SubsetIndex,
    allocate_subset_index,
)
from clp.solvers.annealing.partition import add_work
from clp.solvers.annealing.state import SearchState
from clp.solvers.annealing.terms import apply_move

_MAX_SUBSET_COUNT = 2**19  # per step
MAX_SCANNED_BLOCKS, MAX_SUBSET_SIZE = 60, 19
_HISTORY_SIZE = 2**16
# Indices into `ExchangeSearch.counters`.
POOL_SIZE, POOL_HASH, PENDING_COUNT, VACANT_COUNT, STALL_COUNT, NEXT_CLUSTER, CANDIDATE_COUNT = range(7)
SCANNED_COUNT, BEST_CLUSTER, BEST_POOL_MASK, BEST_MEMBER_MASK = range(7, 11)


class ExchangeSearch(NamedTuple):
    """A cluster is *pending* if it is vacant or violates a limit. The pool's blocks are in the cluster `OUTLIER`."""

    narrow: NarrowLimits
    subset_index: SubsetIndex
    counters: Int64Array
    pool: Int64Array
    pending: Int64Array
    is_pending: BoolArray
    vacancies: Int64Array  # per cluster, the number of blocks that it lacks
    # (resources, 2): by how much the pool and the pending clusters together clear their lower and their upper bounds
    surpluses: Float64Array
    block_hashes: Int64Array  # equal for blocks that the limits cannot distinguish
    history: Int64Array  # (buckets, 2): the hash of a pool, and the number of visits
    scan_limits: Int64Array  # by subset size, the number of blocks whose subsets one step enumerates
    # Scratch: the depth-first enumeration, the box of sums that refill a cluster, and the blocks of an exchange.
    pool_coordinates: Float64Array
    stack_indices: Int64Array
    stack_sums: Float64Array
    box: Float64Array
    exchanged: Int64Array
    best_score: Float64Array
    mean_cost: Float64Array  # a moving average of the absolute cost of an exchange


def build_exchange_search(narrow: NarrowLimits) -> ExchangeSearch:
    block_count, k = len(narrow.coordinates), len(narrow.targets)
    block_types = np.unique(narrow.coordinates, axis=0, return_inverse=True)[1]
    subset_counts = np.cumsum(
        [[math.comb(count, size) for size in range(MAX_SUBSET_SIZE + 1)] for count in range(1, MAX_SCANNED_BLOCKS + 1)],
        1,
    )
    return ExchangeSearch(
        narrow=narrow,
        subset_index=allocate_subset_index(block_count, k),
        counters=np.zeros(BEST_MEMBER_MASK + 1, np.int64),
        pool=np.zeros(block_count, np.int64),
        pending=np.zeros(k, np.int64),
        is_pending=np.zeros(k, np.bool_),
        vacancies=np.zeros(k, np.int64),
        surpluses=np.zeros((len(narrow.resource_scales), 2)),
        block_hashes=np.random.default_rng(0).integers(1, 2**62 // block_count, block_count)[block_types],
        history=np.zeros((_HISTORY_SIZE, 2), np.int64),
        scan_limits=np.sum(subset_counts <= _MAX_SUBSET_COUNT, axis=0),
        pool_coordinates=np.zeros((MAX_SCANNED_BLOCKS, AXIS_COUNT)),
        stack_indices=np.zeros(MAX_SUBSET_SIZE + 1, np.int64),
        stack_sums=np.zeros((MAX_SUBSET_SIZE + 1, AXIS_COUNT)),
        box=np.zeros((AXIS_COUNT, 2)),
        exchanged=np.zeros(block_count + MAX_INDEXED_MEMBERS, np.int64),
        best_score=np.zeros(1),
        mean_cost=np.zeros(1),
    )


@jit_inline
def count_visits(search: ExchangeSearch, pool_hash: int) -> int:
    bucket = pool_hash % _HISTORY_SIZE
    return search.history[bucket, 1] if search.history[bucket, 0] == pool_hash else 0


@jit_internal
def record_visit(search: ExchangeSearch) -> None:
    pool_hash = search.counters[POOL_HASH]
    visit_count, bucket = count_visits(search, pool_hash), pool_hash % _HISTORY_SIZE
    search.history[bucket, 0], search.history[bucket, 1] = pool_hash, visit_count + 1
    has_violated = search.counters[PENDING_COUNT] > search.counters[VACANT_COUNT]
    search.counters[STALL_COUNT] = search.counters[STALL_COUNT] + 1 if visit_count or has_violated else 0


@jit_internal
def mark_pending(search: ExchangeSearch, cluster: int) -> None:
    if not search.is_pending[cluster]:
        search.is_pending[cluster] = True
        search.pending[search.counters[PENDING_COUNT]] = cluster
        search.counters[PENDING_COUNT] += 1


@jit_internal
def vacate_cluster(state: SearchState, search: ExchangeSearch, cluster: int) -> None:
    count = copy_members(state, cluster)
    for index in range(count):
        block = to_int64(state.member_buffer[index])
        apply_move(state.terms, state.partition, block, to_int64(OUTLIER))
        search.pool[search.counters[POOL_SIZE]] = block
        search.counters[POOL_SIZE] += 1
        search.counters[POOL_HASH] += search.block_hashes[block]
    if count:
        search.vacancies[cluster], search.subset_index.member_counts[cluster] = count, 0
        search.counters[VACANT_COUNT] += 1
        search.counters[STALL_COUNT] = 0
        mark_pending(search, cluster)
        record_visit(search)


@jit_internal
def measure_surpluses(state: SearchState, search: ExchangeSearch) -> None:
    limits, pool_size, pending_count = state.terms.limits, search.counters[POOL_SIZE], search.counters[PENDING_COUNT]
    for resource in range(len(search.surpluses)):
        pool_total = lower_total = upper_total = 0.0
        for index in range(pool_size):
            pool_total += limits.coefficients[search.pool[index], resource]
        for index in range(pending_count):
            low, high = get_limit_margins(limits, search.pending[index], resource)
            lower_total, upper_total = lower_total + low, upper_total + high
        search.surpluses[resource, 0], search.surpluses[resource, 1] = (
            pool_total - lower_total,
            upper_total - pool_total,
        )
    add_work(state.partition, 2 * len(search.surpluses) * (pool_size + pending_count))
