"""A mutable clustering of items, in which an insertion or a removal takes time independent of the cluster's size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.solvers.dp_means.items import ItemArrays, Items
from clp.solvers.dp_means.merge_costs import compute_base_merge_cost

# Columns of `ClusterState.hash_table`, in which key 0 marks an empty slot.
_KEY, _SUM, _ITEM_COUNT = range(3)
# Indices into `ClusterState.counters`.
EMPTY_COUNT_INDEX, WORK_INDEX = range(2)


class ClusterState(NamedTuple):
    labels: Int32Array  # -1 while an item is unassigned
    totals: Float64Array  # per cluster, with the columns of `Items.totals`
    squared_norms: Float64Array
    sizes: Int32Array  # items per cluster
    heads: Int32Array  # each cluster is a doubly linked list of its items
    item_links: Int32Array  # (items, 2): the next and the previous item
    free_list: Int32Array  # all clusters, the empty ones first
    free_list_indices: Int32Array  # each cluster's index in `free_list`
    hash_table: Float64Array  # the sum for each pair of a cluster and a sparse column that its items use
    edge_cost_sums: Float64Array  # per cluster, the cost of one item's edges to it; last, to the unassigned items
    counters: Int64Array
    rng_state: NDArray[np.uint64]


def build_cluster_state(items: Items, labels: Int32Array, seed: int = 0) -> ClusterState:
    """Return the state for `labels`, shape (items,). Items with a negative label start unassigned."""
    item_count = len(items)
    slot_count = 1 << (3 * items.entries.nnz // 2 + 1).bit_length()
    state = ClusterState(
        labels=np.full(item_count, -1, np.int32),
        totals=np.zeros_like(items.totals),
        squared_norms=np.zeros(item_count),
        sizes=np.zeros(item_count, np.int32),
        heads=np.full(item_count, -1, np.int32),
        item_links=np.empty((item_count, 2), np.int32),
        free_list=np.arange(item_count, dtype=np.int32),
        free_list_indices=np.arange(item_count, dtype=np.int32),
        hash_table=np.zeros((slot_count, 3)),
        edge_cost_sums=np.zeros(item_count + 1),
        counters=np.array([item_count, 0], np.int64),
        rng_state=np.array([seed], np.uint64),
    )
    _insert_items(items.arrays, state, labels)
    return state


@jit_kernel
def _insert_items(arrays: ItemArrays, state: ClusterState, labels: Int32Array) -> None:
    for item in range(len(labels)):
        if labels[item] >= 0:
            insert_item(arrays, state, item, to_int64(labels[item]))


@jit_internal
def insert_item(arrays: ItemArrays, state: ClusterState, item: int, cluster: int) -> None:
    """Assign the unassigned `item` to `cluster`."""
    head = state.heads[cluster]
    if head < 0:
        state.counters[EMPTY_COUNT_INDEX] -= 1
        _move_to_free_list_boundary(state, cluster)
    else:
        state.item_links[head, 1] = item
    state.item_links[item, 0] = head
    state.item_links[item, 1] = -1
    state.heads[cluster] = item
    state.labels[item] = cluster
    _update_totals(arrays, state, item, cluster, to_int64(1))


@jit_internal
def remove_item(arrays: ItemArrays, state: ClusterState, item: int) -> None:
    """Remove `item` from its cluster, which leaves it unassigned."""
    cluster = to_int64(state.labels[item])
    next_item = state.item_links[item, 0]
    previous_item = state.item_links[item, 1]
    if next_item >= 0:
        state.item_links[next_item, 1] = previous_item
    if previous_item >= 0:
        state.item_links[previous_item, 0] = next_item
    else:
        state.heads[cluster] = next_item
    state.labels[item] = -1
    _update_totals(arrays, state, item, cluster, to_int64(-1))
    if state.sizes[cluster] == 0:
        _move_to_free_list_boundary(state, cluster)
        state.counters[EMPTY_COUNT_INDEX] += 1
        state.squared_norms[cluster] = 0
        for column in range(state.totals.shape[1]):
            state.totals[cluster, column] = 0


@jit_inline
def accumulate_edge_costs(arrays: ItemArrays, state: ClusterState, item: int, should_fill: bool) -> None:
    """Sum the edge costs of `item` by cluster into `state.edge_cost_sums`, or zero them if `should_fill` is false."""
    state.counters[WORK_INDEX] += arrays.edge_offsets[item + 1] - arrays.edge_offsets[item]
    for edge in range(arrays.edge_offsets[item], arrays.edge_offsets[item + 1]):
        cluster = state.labels[arrays.neighbors[edge]]
        state.edge_cost_sums[cluster] = state.edge_cost_sums[cluster] + arrays.edge_costs[edge] if should_fill else 0.0


@jit_inline
def compute_insertion_cost(arrays: ItemArrays, state: ClusterState, item: int, cluster: int) -> float:
    """Return the cost of the unassigned `item` in `cluster`, relative to a singleton cluster.

    `accumulate_edge_costs` must have been called for `item`.
    """
    if state.sizes[cluster] == 0:
        return 0.0
    parameters = arrays.cost_parameters
    inner_product = hard_violations = 0.0
    soft_cost = state.edge_cost_sums[cluster]
    state.counters[WORK_INDEX] += 4 + arrays.offsets[item + 1] - arrays.offsets[item] + arrays.totals.shape[1] // 8
    for entry in range(arrays.offsets[item], arrays.offsets[item + 1]):
        column = arrays.columns[entry]
        paired_column = column ^ (column >= parameters.first_soft_column)
        key = 1 + cluster * len(parameters.factors) + paired_column
        product = arrays.values[entry] * state.hash_table[_find_slot(state.hash_table, key), _SUM]
        if column < parameters.first_hard_column:
            inner_product += product
        elif column < parameters.first_soft_column:
            hard_violations += product * parameters.factors[column]
        else:
            soft_cost += product * parameters.factors[column]
    if hard_violations > 0.5:
        return np.inf
    squared_norm = state.squared_norms[cluster]
    return soft_cost + compute_base_merge_cost(arrays, item, state.totals, cluster, squared_norm, inner_product)


@jit_internal
def compute_single_insertion_cost(arrays: ItemArrays, state: ClusterState, item: int, cluster: int) -> float:
    """Like `compute_insertion_cost`, but accumulates and clears the edge costs itself."""
    accumulate_edge_costs(arrays, state, item, True)
    cost = compute_insertion_cost(arrays, state, item, cluster)
    accumulate_edge_costs(arrays, state, item, False)
    return cost


@jit_inline
def _move_to_free_list_boundary(state: ClusterState, cluster: int) -> None:
    """Swap `cluster` into the first position of `state.free_list` after the empty clusters."""
    boundary = state.counters[EMPTY_COUNT_INDEX]
    index = state.free_list_indices[cluster]
    other_cluster = state.free_list[boundary]
    state.free_list[boundary] = cluster
    state.free_list[index] = other_cluster
    state.free_list_indices[other_cluster] = index
    state.free_list_indices[cluster] = boundary


@jit_inline
def _update_totals(arrays: ItemArrays, state: ClusterState, item: int, cluster: int, sign: int) -> None:
    """Add `item` to the sums of `cluster` if `sign` is 1, or subtract it if `sign` is -1."""
    table = state.hash_table
    state.sizes[cluster] += sign
    state.counters[WORK_INDEX] += 4 + arrays.offsets[item + 1] - arrays.offsets[item] + arrays.totals.shape[1] // 8
    for column in range(arrays.totals.shape[1]):
        state.totals[cluster, column] += sign * arrays.totals[item, column]
    for entry in range(arrays.offsets[item], arrays.offsets[item + 1]):
        key = 1 + cluster * len(arrays.cost_parameters.factors) + arrays.columns[entry]
        change = sign * arrays.values[entry]
        slot = _find_slot(table, key)
        if arrays.columns[entry] < arrays.cost_parameters.first_hard_column:
            state.squared_norms[cluster] += change * (2 * table[slot, _SUM] + change)
        table[slot, _KEY] = key
        table[slot, _SUM] += change
        table[slot, _ITEM_COUNT] += sign
        if table[slot, _ITEM_COUNT] == 0:
            _delete_slot(table, slot)


@jit_inline
def _hash_key(table: Float64Array, key: int) -> int:
    return (key * 0x5851F42D4C957F2D >> 30) & (len(table) - 1)


@jit_inline
def _find_slot(table: Float64Array, key: int) -> int:
    """Return the slot that holds `key`, or else the empty slot where it belongs, by linear probing."""
    slot = _hash_key(table, key)
    while table[slot, _KEY] != key and table[slot, _KEY] != 0:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@jit_inline
def _delete_slot(table: Float64Array, empty_slot: int) -> None:
    """Backward-shift deletion: fill `empty_slot` with later keys that probing could no longer reach."""
    mask = len(table) - 1
    slot = (empty_slot + 1) & mask
    while table[slot, _KEY] != 0:
        probe_length = (slot - _hash_key(table, to_int64(table[slot, _KEY]))) & mask
        if probe_length >= (slot - empty_slot) & mask:
            for column in range(3):
                table[empty_slot, column] = table[slot, column]
            empty_slot = slot
        slot = (slot + 1) & mask
    table[empty_slot, _KEY] = table[empty_slot, _SUM] = table[empty_slot, _ITEM_COUNT] = 0
