"""The assignment of blocks to clusters, with the member lists that proposals draw from."""

from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal
from clp.problem.definition import OUTLIER

# In an exchange, the absence of an entering or a leaving block. As an index it selects the last entry, so per-block
# arrays that end with an extra row of zeros need no test for it. Per-cluster arrays do the same for `OUTLIER`.
NO_BLOCK = -1


class Partition(NamedTuple):
    """What every constraint kind may read. An array of one entry is a mutable scalar.

    A cluster is *open* if it holds a row. A new partition has every block in the cluster `OUTLIER`.
    """

    k: int  # the number of clusters, open or not
    labels: Int32Array  # per block
    block_row_counts: Int64Array  # (blocks + 1,)
    is_pinned: BoolArray  # per block; the anchor of name c stays in cluster c
    is_required: BoolArray  # (k + 1,): whether the cluster must be open
    row_counts: Int64Array  # (k + 1,)
    member_counts: Int64Array  # (k + 1,), in blocks
    member_offsets: Int64Array  # (k + 1,): where the cluster's segment of `member_pool` starts
    member_capacities: Int64Array
    member_pool: Int32Array
    member_indices: Int32Array  # per block, its index in its cluster's segment
    pool_end: Int64Array
    cluster_order: Int32Array  # a permutation of the clusters, with the `open_count` open ones first
    order_indices: Int32Array  # its inverse
    open_count: Int64Array
    is_violated: BoolArray  # (k + 1,): whether the last measurement found a hard violation in the cluster
    penalty_factors: Float64Array  # what multiplies the weight of a satisfied and of a violated constraint
    work: Int64Array  # about one per nanosecond


def build_partition(blocks: Blocks, is_required: BoolArray) -> Partition:
    """Return a partition into `len(is_required)` empty clusters."""
    block_count, k = len(blocks), len(is_required)
    is_pinned = np.zeros(block_count, np.bool_)
    is_pinned[blocks.anchors] = True
    member_counts = np.append(np.zeros(k, np.int64), block_count)
    member_pool = np.zeros(4 * (block_count + k + 1), np.int32)
    member_pool[:block_count] = np.arange(block_count)
    block_row_counts = append_zero_row(blocks.row_counts).astype(np.int64)
    return Partition(
        k=k,
        labels=np.full(block_count, OUTLIER, np.int32),
        block_row_counts=block_row_counts,
        is_pinned=is_pinned,
        is_required=np.append(is_required, False),
        row_counts=np.append(np.zeros(k, np.int64), block_row_counts.sum()),
        member_counts=member_counts,
        member_offsets=np.zeros(k + 1, np.int64),
        member_capacities=member_counts.copy(),
        member_pool=member_pool,
        member_indices=np.arange(block_count, dtype=np.int32),
        pool_end=np.array([block_count]),
        cluster_order=np.arange(k, dtype=np.int32),
        order_indices=np.arange(k, dtype=np.int32),
        open_count=np.zeros(1, np.int64),
        is_violated=np.zeros(k + 1, np.bool_),
        penalty_factors=np.ones(2),
        work=np.zeros(1, np.int64),
    )


def append_zero_row(values: Float64Array) -> Float64Array:
    """Return a C-contiguous copy of the per-block `values` with the row that `NO_BLOCK` selects."""
    padded = np.zeros((len(values) + 1, *values.shape[1:]))
    padded[:-1] = values
    return padded


@jit_inline
def add_work(partition: Partition, work: int) -> None:
    partition.work[0] += work


@jit_inline
def get_member(partition: Partition, cluster: int, index: int) -> int:
    """Return the block at `index`, which is below `member_counts[cluster]`. A move reorders the members."""
    return np.int64(partition.member_pool[partition.member_offsets[cluster] + index])  # type: ignore[return-value]


@jit_inline
def count_rows_after(partition: Partition, cluster: int, entering: int, leaving: int) -> int:
    """Return the number of rows in `cluster` after the exchange."""
    change = partition.block_row_counts[entering] - partition.block_row_counts[leaving]
    return partition.row_counts[cluster] + change


@jit_internal
def reassign_block(partition: Partition, block: int, source: int, target: int) -> None:
    """Move `block` from the cluster `source` to another, `target`, in amortized constant time."""
    if partition.member_counts[target] == partition.member_capacities[target]:
        _grow_segment(partition, target)
    last_member = get_member(partition, source, partition.member_counts[source] - 1)
    partition.member_pool[partition.member_offsets[source] + partition.member_indices[block]] = last_member
    partition.member_indices[last_member] = partition.member_indices[block]
    partition.member_counts[source] -= 1
    partition.member_pool[partition.member_offsets[target] + partition.member_counts[target]] = block
    partition.member_indices[block] = partition.member_counts[target]
    partition.member_counts[target] += 1
    partition.labels[block] = target

    row_count = partition.block_row_counts[block]
    partition.row_counts[source] -= row_count
    partition.row_counts[target] += row_count
    if row_count and source != OUTLIER and partition.row_counts[source] == 0:
        partition.open_count[0] -= 1
        _reorder_cluster(partition, source, partition.open_count[0])
    if row_count and target != OUTLIER and partition.row_counts[target] == row_count:
        _reorder_cluster(partition, target, partition.open_count[0])
        partition.open_count[0] += 1


@jit_inline
def _reorder_cluster(partition: Partition, cluster: int, index: int) -> None:
    displaced, previous_index = partition.cluster_order[index], partition.order_indices[cluster]
    partition.cluster_order[previous_index], partition.order_indices[displaced] = displaced, previous_index
    partition.cluster_order[index], partition.order_indices[cluster] = cluster, index


@jit_internal
def _grow_segment(partition: Partition, cluster: int) -> None:
    """Double the segment of `cluster` at the end of the pool or, if that is full, lay out all segments again."""
    end, capacity = partition.pool_end[0], 2 * partition.member_counts[cluster] + 2
    if end + capacity <= len(partition.member_pool):
        for index in range(partition.member_counts[cluster]):
            partition.member_pool[end + index] = get_member(partition, cluster, index)
        partition.member_offsets[cluster], partition.member_capacities[cluster] = end, capacity
        partition.pool_end[0] = end + capacity
        return
    partition.pool_end[0] = 0
    for other in range(partition.k + 1):
        partition.member_offsets[other] = partition.pool_end[0]
        partition.member_capacities[other] = 2 * partition.member_counts[other] + 2
        partition.pool_end[0] += partition.member_capacities[other]
    for block in range(len(partition.labels)):
        partition.member_pool[partition.member_offsets[partition.labels[block]] + partition.member_indices[block]] = (
            block
        )
