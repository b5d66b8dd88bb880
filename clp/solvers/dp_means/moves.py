"""Local search moves: relocating an item, rebuilding a few small clusters, and bisecting a large one."""

from typing import NamedTuple

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.numerics.kernel_random import draw_integer
from clp.solvers.dp_means.cluster_state import (
    EMPTY_COUNT_INDEX,
    WORK_INDEX,
    ClusterState,
    accumulate_edge_costs,
    compute_insertion_cost,
    compute_single_insertion_cost,
    insert_item,
    remove_item,
)
from clp.solvers.dp_means.items import ROW_COUNT_COLUMN, ItemArrays

_MAX_REBUILT_ITEMS = 20
_BISECTION_SWEEPS = 4
_GAIN_TOLERANCE = 1e-9  # relative to the cluster cost; a smaller gain may be rounding error
_ITEM_ROW, _SOURCE_ROW = range(2)  # rows of `MoveBuffers.removed_items`


class MoveBuffers(NamedTuple):
    neighbor_offsets: Int64Array  # the neighbor graph, in CSR form
    neighbors: Int32Array
    is_dirty: BoolArray  # per item: it or a neighbor has moved since its last visit
    visit_stamps: Int64Array  # per cluster
    removed_items: Int32Array  # (2, items): the items of the current move, and their original clusters


@jit_kernel
def move_items(arrays: ItemArrays, state: ClusterState, buffers: MoveBuffers, start: int, stop: int) -> int:
    """Move each dirty item in [`start`, `stop`) to its cheapest cluster, and return the number of moves."""
    move_count = 0
    for item in range(start, stop):
        cluster = to_int64(state.labels[item])
        if not buffers.is_dirty[item]:
            continue
        row_count = arrays.totals[item, ROW_COUNT_COLUMN]
        if state.sizes[cluster] > 1 and state.totals[cluster, ROW_COUNT_COLUMN] == row_count:
            continue  # the move would leave a named cluster without rows
        buffers.is_dirty[item] = False
        remove_item(arrays, state, item)
        current_cost = compute_single_insertion_cost(arrays, state, item, cluster)
        best_cluster, best_cost = _find_cheapest_cluster(arrays, state, buffers, item, cluster)
        is_improving = best_cost < current_cost - _GAIN_TOLERANCE * arrays.cost_parameters.cluster_cost
        if is_improving and row_count + state.totals[best_cluster, ROW_COUNT_COLUMN] > 0:
            cluster = best_cluster
            move_count += 1
            _mark_neighborhood_dirty(buffers, item)
        insert_item(arrays, state, item, cluster)
    return move_count


@jit_kernel
def rebuild_clusters(
    arrays: ItemArrays, state: ClusterState, buffers: MoveBuffers, start: int, stop: int, max_work: int
) -> int:
    """Ruin and recreate around each item in [`start`, `stop`), and return the number of accepted rebuilds.

    The item's cluster and up to two adjacent ones are emptied, and their items are reinserted greedily in random
    order. This covers merges, splits and swaps. Nothing is done once the work counter exceeds `max_work`.
    """
    accepted_count = 0
    for item in range(start, stop):
        cluster = to_int64(state.labels[item])
        first_edge = buffers.neighbor_offsets[item]
        degree = buffers.neighbor_offsets[item + 1] - first_edge
        if state.counters[WORK_INDEX] > max_work or degree == 0 or state.sizes[cluster] > _MAX_REBUILT_ITEMS:
            continue
        item_count = _append_cluster_items(state, buffers, cluster, to_int64(0))
        rotation = draw_integer(state.rng_state, degree)
        remaining_clusters = 1 + draw_integer(state.rng_state, to_int64(2))
        for step in range(min(degree, 32)):
            other_cluster = to_int64(state.labels[buffers.neighbors[first_edge + (rotation + step) % degree]])
            can_add = remaining_clusters > 0 and item_count + state.sizes[other_cluster] <= _MAX_REBUILT_ITEMS
            for index in range(item_count):
                can_add &= buffers.removed_items[_SOURCE_ROW, index] != other_cluster
            if can_add:
                item_count = _append_cluster_items(state, buffers, other_cluster, item_count)
                remaining_clusters -= 1
        # Single moves cover the smallest cases, and an isolated cluster is rebuilt once per sweep.
        is_isolated = item_count == state.sizes[cluster]
        if item_count < 3 or (is_isolated and (item_count < 4 or state.heads[cluster] != item)):
            continue

        cost_change = 0.0
        for index in range(item_count):
            removed_item = to_int64(buffers.removed_items[_ITEM_ROW, index])
            remove_item(arrays, state, removed_item)
            source = to_int64(buffers.removed_items[_SOURCE_ROW, index])
            cost_change -= compute_single_insertion_cost(arrays, state, removed_item, source)
        # Starting from several singletons reaches partitions that greedy insertion alone does not.
        singleton_count = 1 + draw_integer(state.rng_state, to_int64(3))
        for index in range(item_count):
            _swap_columns(buffers.removed_items, index, index + draw_integer(state.rng_state, item_count - index))
            removed_item = to_int64(buffers.removed_items[_ITEM_ROW, index])
            target = _get_empty_cluster(state)
            cost = 0.0
            if index >= singleton_count or singleton_count == 1:
                target, cost = _find_cheapest_cluster(arrays, state, buffers, removed_item, to_int64(-1))
            insert_item(arrays, state, removed_item, target)
            cost_change += cost
        accepted_count += _accept_or_revert_move(arrays, state, buffers, item_count, cost_change)
    return accepted_count


@jit_kernel
def bisect_clusters(arrays: ItemArrays, state: ClusterState, buffers: MoveBuffers, start: int, stop: int) -> int:
    """Run 2-means on each cluster in [`start`, `stop`) that is too large to rebuild. Returns the number of splits."""
    accepted_count = 0
    for cluster in range(start, stop):
        if state.sizes[cluster] <= _MAX_REBUILT_ITEMS:
            continue
        item_count = _append_cluster_items(state, buffers, cluster, to_int64(0))
        new_cluster = _get_empty_cluster(state)
        cost_change = 0.0
        _swap_columns(buffers.removed_items, to_int64(0), draw_integer(state.rng_state, item_count))
        for step in range(_BISECTION_SWEEPS * item_count):
            item = to_int64(buffers.removed_items[_ITEM_ROW, step % item_count])
            item_cluster = to_int64(state.labels[item])
            if state.sizes[item_cluster] > 1:
                other_cluster = cluster + new_cluster - item_cluster
                remove_item(arrays, state, item)
                other_cost = compute_single_insertion_cost(arrays, state, item, other_cluster)
                move_cost = other_cost - compute_single_insertion_cost(arrays, state, item, item_cluster)
                if move_cost < 0 or step == 0:
                    item_cluster = other_cluster
                    cost_change += move_cost
                insert_item(arrays, state, item, item_cluster)
        accepted_count += _accept_or_revert_move(arrays, state, buffers, item_count, cost_change)
    return accepted_count


@jit_internal
def _find_cheapest_cluster(
    arrays: ItemArrays, state: ClusterState, buffers: MoveBuffers, item: int, excluded_cluster: int
) -> tuple[int, float]:
    """Return the cheapest cluster for the unassigned `item`, a neighbor's or an empty one, and the insertion cost."""
    best_cluster = _get_empty_cluster(state)
    best_cost = 0.0
    state.counters[WORK_INDEX] += 1 + buffers.neighbor_offsets[item + 1] - buffers.neighbor_offsets[item]
    stamp = state.counters[WORK_INDEX]
    accumulate_edge_costs(arrays, state, item, True)
    for edge in range(buffers.neighbor_offsets[item], buffers.neighbor_offsets[item + 1]):
        cluster = to_int64(state.labels[buffers.neighbors[edge]])
        if cluster >= 0 and cluster != excluded_cluster and buffers.visit_stamps[cluster] != stamp:
            buffers.visit_stamps[cluster] = stamp
            cost = compute_insertion_cost(arrays, state, item, cluster)
            if cost < best_cost:
                best_cluster, best_cost = cluster, cost
    accumulate_edge_costs(arrays, state, item, False)
    return best_cluster, best_cost


@jit_internal
def _accept_or_revert_move(
    arrays: ItemArrays, state: ClusterState, buffers: MoveBuffers, item_count: int, cost_change: float
) -> bool:
    """Accept the move of the first `item_count` removed items if it improves and each of their clusters has rows."""
    is_accepted = cost_change < -_GAIN_TOLERANCE * arrays.cost_parameters.cluster_cost
    for index in range(item_count):
        is_accepted &= state.totals[state.labels[buffers.removed_items[_ITEM_ROW, index]], ROW_COUNT_COLUMN] > 0
    for index in range(item_count):
        item = to_int64(buffers.removed_items[_ITEM_ROW, index])
        if is_accepted:
            _mark_neighborhood_dirty(buffers, item)
        elif state.labels[item] != buffers.removed_items[_SOURCE_ROW, index]:
            remove_item(arrays, state, item)
            insert_item(arrays, state, item, to_int64(buffers.removed_items[_SOURCE_ROW, index]))
    return is_accepted


@jit_inline
def _append_cluster_items(state: ClusterState, buffers: MoveBuffers, cluster: int, item_count: int) -> int:
    """Append the items of `cluster` to the first `item_count` of `buffers.removed_items`, and return the new count."""
    item = state.heads[cluster]
    while item >= 0:
        buffers.removed_items[_ITEM_ROW, item_count] = item
        buffers.removed_items[_SOURCE_ROW, item_count] = cluster
        item = state.item_links[item, 0]
        item_count += 1
    return item_count


@jit_inline
def _mark_neighborhood_dirty(buffers: MoveBuffers, item: int) -> None:
    buffers.is_dirty[item] = True
    for edge in range(buffers.neighbor_offsets[item], buffers.neighbor_offsets[item + 1]):
        buffers.is_dirty[buffers.neighbors[edge]] = True


@jit_inline
def _get_empty_cluster(state: ClusterState) -> int:
    return to_int64(state.free_list[state.counters[EMPTY_COUNT_INDEX] - 1])


@jit_inline
def _swap_columns(array: Int32Array, first: int, second: int) -> None:
    for row in range(2):
        array[row, first], array[row, second] = array[row, second], array[row, first]
