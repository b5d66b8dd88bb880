"""The clusters during agglomeration, and the priority queue of merges.

A cluster is identified by one of its blocks. Costs are squared heights. Each queue entry stores its cheapest merge
with an entry whose timestamp is *no later than its own*. Every pair is thus covered by its newer side, and a merge
updates no other entry: a stale key is a lower bound, and is recomputed when it becomes the minimum. This does not need
a reducible linkage, so it also holds for centroids and under constraints, where nearest-neighbor chains fail.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel

SINGLE, COMPLETE, AVERAGE, CENTROID, WARD = range(5)  # the order of `clp.solvers.methods.LINKAGES`
NO_INDEX = -1
_FIRST_MERGE_TIMESTAMP = 1 << 23  # above every initial timestamp, given `MAX_LINKAGE_ROWS`


class MergeState(NamedTuple):
    cluster_of_block: Int32Array
    next_blocks: Int32Array  # each cluster is a linked list of blocks, which starts at the block that identifies it
    last_blocks: Int32Array
    sizes: Int64Array  # rows per cluster
    total_weights: Float64Array
    nodes: Int64Array  # per cluster, its node in the tree over blocks, or `NO_INDEX` once it is absorbed
    children: Int64Array  # per merge, its two nodes
    costs: Float64Array  # per merge
    merge_count: Int64Array  # shape (1,)

    @staticmethod
    def from_blocks(sizes: Int64Array, total_weights: Float64Array) -> MergeState:
        """Return one cluster per block, given each block's row count and total row weight."""
        block_count = len(sizes)
        return MergeState(
            cluster_of_block=np.arange(block_count, dtype=np.int32),
            next_blocks=np.full(block_count, NO_INDEX, np.int32),
            last_blocks=np.arange(block_count, dtype=np.int32),
            sizes=sizes.copy(),
            total_weights=total_weights.copy(),
            nodes=np.arange(block_count, dtype=np.int64),
            children=np.empty((block_count - 1, 2), np.int64),
            costs=np.empty(block_count - 1),
            merge_count=np.zeros(1, np.int64),
        )

    @property
    def active_count(self) -> int:
        return len(self.cluster_of_block) - int(self.merge_count[0])


class MergeQueue(NamedTuple):
    """A tournament tree over entries, which are clusters, or rows under single linkage."""

    keys: Float64Array  # per entry, the cost of its merge
    timestamps: Int64Array  # the latest wins a tie, so that one cluster absorbs a run of duplicates consecutively
    neighbors: Int32Array  # per entry, the other side of its merge
    node_snapshots: Int64Array  # (entries, 2): the nodes of both sides when the key was computed
    winners: Int32Array  # the tree in heap layout, with the root at index 1

    @staticmethod
    def from_timestamps(timestamps: Int64Array) -> MergeQueue:
        entry_count = len(timestamps)
        return MergeQueue(
            keys=np.full(entry_count, math.inf),
            timestamps=timestamps,
            neighbors=np.zeros(entry_count, np.int32),
            node_snapshots=np.full((entry_count, 2), NO_INDEX - 1),
            winners=np.zeros(2 * entry_count, np.int32),
        )

    @property
    def min_cost(self) -> float:
        return float(self.keys[self.winners[1]])


@jit_inline
def _update_winner(queue: MergeQueue, parent: int) -> None:
    left = queue.winners[2 * parent]
    right = queue.winners[2 * parent + 1]
    right_wins_tie = queue.keys[right] == queue.keys[left] and queue.timestamps[right] > queue.timestamps[left]
    queue.winners[parent] = right if right_wins_tie or queue.keys[right] < queue.keys[left] else left


@jit_kernel
def build_tournament(queue: MergeQueue) -> None:
    """Rebuild the tree in linear time, so that `queue.winners[1]` is the entry with the minimum key."""
    entry_count = len(queue.keys)
    for entry in range(entry_count):
        queue.winners[entry_count + entry] = entry
    for parent in range(entry_count - 1, 0, -1):
        _update_winner(queue, parent)


@jit_inline
def update_tournament(queue: MergeQueue, entry: int) -> None:
    """Restore the tree after the key of `entry` has changed."""
    parent = (len(queue.keys) + entry) // 2
    while parent:
        _update_winner(queue, parent)
        parent //= 2


@jit_inline
def is_entry_current(queue: MergeQueue, merge_state: MergeState, entry: int, cluster: int, other_cluster: int) -> bool:
    """Return whether neither of the two clusters of `entry` has merged since its key was computed."""
    snapshots = queue.node_snapshots
    return snapshots[entry, 0] == merge_state.nodes[cluster] and snapshots[entry, 1] == merge_state.nodes[other_cluster]


@jit_inline
def store_cheapest_merge(queue: MergeQueue, merge_state: MergeState, cluster: int, other: int, cost: float) -> None:
    """Make the merge of `cluster` with `other` the entry of `cluster`. The tournament then needs an update."""
    queue.keys[cluster], queue.neighbors[cluster] = cost, other
    queue.node_snapshots[cluster, 0] = merge_state.nodes[cluster]
    queue.node_snapshots[cluster, 1] = merge_state.nodes[other]


@jit_inline
def update_queue_after_merge(queue: MergeQueue, merge_state: MergeState, surviving: int, absorbed: int) -> None:
    """Remove the entry `absorbed`, and give `surviving` the latest timestamp and a key that forces recomputation."""
    queue.keys[absorbed] = math.inf
    update_tournament(queue, absorbed)
    queue.keys[surviving] = -math.inf
    queue.timestamps[surviving] = merge_state.merge_count[0] + _FIRST_MERGE_TIMESTAMP
    update_tournament(queue, surviving)


@jit_inline
def order_by_size(merge_state: MergeState, first: int, second: int) -> tuple[int, int]:
    """Return the larger cluster, then the smaller. Union by size relabels a block at most log2(rows) times."""
    return (first, second) if merge_state.sizes[first] >= merge_state.sizes[second] else (second, first)


@jit_inline
def merge_clusters(merge_state: MergeState, surviving: int, absorbed: int, cost: float) -> None:
    """Record the merge of the cluster `absorbed` into `surviving` at the squared height `cost`."""
    merge = merge_state.merge_count[0]
    merge_state.children[merge, 0] = merge_state.nodes[surviving]
    merge_state.children[merge, 1] = merge_state.nodes[absorbed]
    merge_state.costs[merge] = cost
    merge_state.merge_count[0] = merge + 1
    merge_state.nodes[surviving] = len(merge_state.cluster_of_block) + merge
    merge_state.nodes[absorbed] = NO_INDEX
    merge_state.sizes[surviving] += merge_state.sizes[absorbed]
    merge_state.total_weights[surviving] += merge_state.total_weights[absorbed]
    merge_state.next_blocks[merge_state.last_blocks[surviving]] = absorbed
    merge_state.last_blocks[surviving] = merge_state.last_blocks[absorbed]
    block = absorbed
    while block != NO_INDEX:
        merge_state.cluster_of_block[block] = surviving
        block = merge_state.next_blocks[block]


@jit_inline
def compute_weight_fraction(merge_state: MergeState, surviving: int, absorbed: int) -> float:
    """Return the fraction of the two clusters' total weight that is in `absorbed`."""
    weights = merge_state.total_weights
    return weights[absorbed] / (weights[surviving] + weights[absorbed])


@jit_inline
def compute_ward_factor(merge_state: MergeState, first: int, second: int) -> float:
    """Return the factor that turns the squared distance between two centers into twice the merge's increase in SSE."""
    weights = merge_state.total_weights
    return 2 * weights[first] * weights[second] / (weights[first] + weights[second])
