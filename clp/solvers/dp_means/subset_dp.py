"""The optimal partition of a few items, by dynamic programming over subsets. A subset is a bit mask."""

import itertools

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.context import RunContext
from clp.solvers.dp_means.cluster_state import (
    ClusterState,
    build_cluster_state,
    compute_single_insertion_cost,
    insert_item,
    remove_item,
)
from clp.solvers.dp_means.items import ROW_COUNT_COLUMN, ItemArrays, Items

MAX_EXACT_ITEMS = 16  # the work is O(3**items)
_RELATIVE_COST_TOLERANCE = 1e-12
_WORK_PER_SUBSET = 50
_SHARD_COUNT = 4
_CHUNK_WORK = 2e7  # between two checks of the deadline


def find_optimal_partition(items: Items, is_forbidden: BoolArray | None = None) -> tuple[Int32Array, float]:
    """Return optimal labels for `items`, which must have a feasible partition, and a bound on the rounding error.

    `is_forbidden`, shape (2**items,), marks additional subsets that cannot be a cluster.
    """
    item_count = len(items)
    subset_count = 1 << item_count
    cluster_costs = np.zeros(subset_count)
    empty_state = build_cluster_state(items, np.full(item_count, -1, np.int32))
    _compute_subset_costs(items.arrays, empty_state, np.arange(item_count, dtype=np.int32), cluster_costs)
    items_with_rows = int((1 << np.flatnonzero(items.totals[:, ROW_COUNT_COLUMN])).sum())
    cluster_costs[np.arange(subset_count) & items_with_rows == 0] = np.inf
    if is_forbidden is not None:
        cluster_costs[is_forbidden] = np.inf

    partition_costs = np.zeros(subset_count)
    first_clusters = np.zeros(subset_count, np.int64)
    _compute_partition_costs(cluster_costs, partition_costs, first_clusters)
    labels = np.empty(item_count, np.int32)
    _extract_labels(first_clusters, np.arange(item_count, dtype=np.int32), labels)
    cost_scale = abs(float(partition_costs[-1])) + item_count * items.cost_parameters.cluster_cost
    return np.unique(labels, return_inverse=True)[1].astype(np.int32), _RELATIVE_COST_TOLERANCE * cost_scale


def estimate_partition_work(item_counts: Int64Array) -> Float64Array:
    """Return the inner-loop steps that partitioning each of `item_counts` items takes."""
    return 3.0**item_counts / 2 + _WORK_PER_SUBSET * 2.0**item_counts


def find_optimal_partitions(items: Items, component_of_item: Int32Array, context: RunContext) -> Int32Array | None:
    """Return labels that partition each component optimally, or None if `context` expires. A label is an item index.

    Components are numbered from 0 and have at most `MAX_EXACT_ITEMS` items, all with rows.
    """
    components = RaggedArray.from_keys(component_of_item, int(component_of_item.max()) + 1)
    cumulative_work = np.cumsum(estimate_partition_work(components.sizes))
    boundaries = np.flatnonzero(np.diff(cumulative_work // _CHUNK_WORK, prepend=-1, append=-1))
    chunks = list(itertools.pairwise(boundaries.tolist()))
    subset_count = 1 << int(components.sizes.max())
    labels = np.full(len(items), -1, np.int32)
    arrays = items.arrays

    def process_shard(shard: int) -> None:
        state = build_cluster_state(items, np.full(len(items), -1, np.int32))
        buffers = np.zeros(subset_count), np.zeros(subset_count), np.zeros(subset_count, np.int64)
        for start, stop in chunks[shard::_SHARD_COUNT]:
            if not context.is_expired:
                offsets = components.offsets[start : stop + 1]
                _partition_components(arrays, state, offsets, components.indices, *buffers, labels)

    context.map_items(process_shard, range(min(_SHARD_COUNT, len(chunks))))
    return labels if labels.min() >= 0 else None


@jit_kernel
def _partition_components(
    arrays: ItemArrays,
    state: ClusterState,
    offsets: Int64Array,
    indices: Int32Array,
    cluster_costs: Float64Array,
    partition_costs: Float64Array,
    first_clusters: Int64Array,
    labels: Int32Array,
) -> None:
    for component in range(len(offsets) - 1):
        member_indices = indices[offsets[component] : offsets[component + 1]]
        subset_costs = cluster_costs[: 1 << len(member_indices)]
        _compute_subset_costs(arrays, state, member_indices, subset_costs)
        _compute_partition_costs(subset_costs, partition_costs, first_clusters)
        _extract_labels(first_clusters, member_indices, labels)


@jit_kernel
def _extract_labels(first_clusters: Int64Array, member_indices: Int32Array, labels: Int32Array) -> None:
    """Label each of `member_indices` with the first member of its cluster in the optimal partition."""
    remaining = (1 << len(member_indices)) - 1
    for first in range(len(member_indices)):
        if remaining >> first & 1:
            cluster = first_clusters[remaining]
            for index in range(first, len(member_indices)):
                if cluster >> index & 1:
                    labels[member_indices[index]] = member_indices[first]
            remaining ^= cluster


@jit_kernel
def _compute_subset_costs(
    arrays: ItemArrays, state: ClusterState, member_indices: Int32Array, costs: Float64Array
) -> None:
    """Fill `costs` with the cost of each subset of the items `member_indices` as one cluster, relative to singletons.

    Cluster 0 of `state` is empty before and after. In between it holds the current subset, unless that is infeasible.
    Incrementing the mask changes two items on average.
    """
    cluster = to_int64(0)
    for subset in range(1, len(costs) + 1):
        index = 0
        while not subset >> index & 1:
            if state.labels[member_indices[index]] >= 0:
                remove_item(arrays, state, to_int64(member_indices[index]))
            index += 1
        if subset == len(costs):
            break
        item = to_int64(member_indices[index])
        costs[subset] = costs[subset ^ 1 << index]
        if costs[subset] < np.inf:
            costs[subset] += compute_single_insertion_cost(arrays, state, item, cluster)
        if costs[subset] < np.inf:
            insert_item(arrays, state, item, cluster)


@jit_kernel
def _compute_partition_costs(
    cluster_costs: Float64Array, partition_costs: Float64Array, first_clusters: Int64Array
) -> None:
    """Fill in the cost of each subset's optimal partition, and that partition's cluster of the lowest item."""
    for subset in range(1, len(cluster_costs)):
        lowest_bit = subset & -subset
        submask = other_bits = subset ^ lowest_bit
        partition_costs[subset] = cluster_costs[subset]
        first_clusters[subset] = subset
        while submask:
            submask = (submask - 1) & other_bits
            cost = cluster_costs[submask | lowest_bit] + partition_costs[other_bits ^ submask]
            if cost < partition_costs[subset]:
                partition_costs[subset] = cost
                first_clusters[subset] = submask | lowest_bit
