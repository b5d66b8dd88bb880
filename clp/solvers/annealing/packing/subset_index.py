"""A hash table of the subsets of every cluster, keyed by the sum that a subset of equal size needs to replace one.

The table is lossy: a bucket keeps its last entry, and an outdated entry stays. The caller verifies every match.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.solvers.annealing.kinds.limits import get_limit_total
from clp.solvers.annealing.packing.narrow_limits import AXIS_COUNT, NarrowLimits
from clp.solvers.annealing.partition import add_work, get_member
from clp.solvers.annealing.state import SearchState, draw_index

MAX_INDEXED_MEMBERS = 10  # a larger cluster is sampled
NO_ENTRY = -1
_ENTRY_BITS = 36  # a cluster and a bit mask of its members; the other bits of a bucket hold a part of the hash
_BUCKETS_PER_ENTRY, _MAX_BUCKET_BITS = 8, 20
_GRID_OFFSET = 0.4375  # so that integers are not on the boundary of a cell


class SubsetIndex(NamedTuple):
    buckets: Int64Array
    members: Int64Array  # (k, MAX_INDEXED_MEMBERS): the blocks to which the masks refer
    member_counts: Int64Array
    sums: Float64Array  # (masks, axes + 1), scratch; the last column is the size


def allocate_subset_index(block_count: int, k: int) -> SubsetIndex:
    entry_count = k << min(math.ceil(block_count / k), MAX_INDEXED_MEMBERS)
    return SubsetIndex(
        buckets=np.zeros(1 << min((_BUCKETS_PER_ENTRY * entry_count).bit_length(), _MAX_BUCKET_BITS), np.int64),
        members=np.zeros((k, MAX_INDEXED_MEMBERS), np.int64),
        member_counts=np.zeros(k, np.int64),
        sums=np.zeros((1 << MAX_INDEXED_MEMBERS, AXIS_COUNT + 1)),
    )


@jit_inline
def hash_subset(size: int, first: float, second: float, third: float, fourth: float) -> int:
    """Return a 62-bit hash of `size` and of the grid cell of a sum with these four coordinates."""
    bits = np.uint64(size) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(to_int64(np.floor(first + _GRID_OFFSET))) * np.uint64(0xBF58476D1CE4E5B9)
    bits += np.uint64(to_int64(np.floor(second + _GRID_OFFSET))) * np.uint64(0x94D049BB133111EB)
    bits += np.uint64(to_int64(np.floor(third + _GRID_OFFSET))) * np.uint64(0xD6E8FEB86659FD93)
    bits += np.uint64(to_int64(np.floor(fourth + _GRID_OFFSET))) * np.uint64(0xA0761D6478BD642F)
    return to_int64(((bits ^ (bits >> np.uint64(32))) * np.uint64(0xE7037ED1A0B428DB)) >> np.uint64(2))


@jit_inline
def _locate_bucket(index: SubsetIndex, subset_hash: int) -> int:
    return (subset_hash >> 16) & (len(index.buckets) - 1)


@jit_inline
def find_entry(index: SubsetIndex, subset_hash: int) -> int:
    """Return `cluster << MAX_INDEXED_MEMBERS | mask` for a subset with `subset_hash`, or `NO_ENTRY`."""
    bucket = index.buckets[_locate_bucket(index, subset_hash)]
    return bucket & ((1 << _ENTRY_BITS) - 1) if bucket >> _ENTRY_BITS == subset_hash >> _ENTRY_BITS else NO_ENTRY


@jit_internal
def index_cluster(state: SearchState, narrow: NarrowLimits, index: SubsetIndex, cluster: int) -> None:
    """Insert the subsets of the movable members of `cluster`. A replacement brings its totals to their targets."""
    partition, sums, count, movable_count = state.partition, index.sums, 0, 0
    for member_index in range(partition.member_counts[cluster]):
        block = get_member(partition, cluster, member_index)
        if not partition.is_pinned[block]:
            movable_count += 1
            slot = count if count < MAX_INDEXED_MEMBERS else draw_index(state, movable_count)
            if slot < MAX_INDEXED_MEMBERS:
                index.members[cluster, slot], count = block, max(count, slot + 1)
    index.member_counts[cluster] = count
    for axis in range(AXIS_COUNT):
        total = get_limit_total(state.terms.limits, cluster, narrow.resources[axis])
        sums[0, axis] = narrow.targets[cluster, axis] - total * narrow.axis_scales[axis]
    for slot in range(count):
        block = index.members[cluster, slot]
        for parent in range(1 << slot):
            mask = parent | 1 << slot
            for axis in range(AXIS_COUNT):
                sums[mask, axis] = sums[parent, axis] + narrow.coordinates[block, axis]
            sums[mask, AXIS_COUNT] = sums[parent, AXIS_COUNT] + 1
            size = to_int64(sums[mask, AXIS_COUNT])
            subset_hash = hash_subset(size, sums[mask, 0], sums[mask, 1], sums[mask, 2], sums[mask, 3])
            entry = cluster << MAX_INDEXED_MEMBERS | mask
            index.buckets[_locate_bucket(index, subset_hash)] = subset_hash >> _ENTRY_BITS << _ENTRY_BITS | entry
    add_work(partition, 30 + 4 * movable_count + (10 << count))
