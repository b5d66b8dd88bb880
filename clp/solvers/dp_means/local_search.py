"""Local search on a clustering of items, in shards that threads process in parallel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from clp.numerics.array_types import Int32Array
from clp.runtime.context import RunContext
from clp.solvers.dp_means.cluster_state import WORK_INDEX, build_cluster_state
from clp.solvers.dp_means.greedy_merge import build_cluster_graph, compact_labels
from clp.solvers.dp_means.items import Items, get_csr_arrays
from clp.solvers.dp_means.moves import MoveBuffers, bisect_clusters, move_items, rebuild_clusters

_SHARD_COUNT = 4  # fixed, because the result must not depend on the thread count
_MIN_CLUSTERS_FOR_SHARDING = 4_000
_CHUNK_SIZE = 8192
_MAX_DESCENT_SWEEPS = 30
_MAX_REBUILD_SWEEPS = 200
_MAX_STALL_SWEEPS = 30
_MIN_REBUILD_WORK = 5_000_000
_REBUILD_WORK_PER_ITEM = 400


def run_local_search(
    items: Items, graph: Any, labels: Int32Array, iteration: int, context: RunContext, rng: np.random.Generator
) -> Int32Array:
    """Return labels whose objective is at most that of `labels`, by moves along the neighbor `graph`.

    Items stay within their shard, so the shard boundaries shift by half a shard with each `iteration`.
    """
    cluster_count = int(labels.max()) + 1
    cluster_order = np.arange(cluster_count)
    shard_count = 1
    if cluster_count >= _MIN_CLUSTERS_FOR_SHARDING:
        # This order also keeps neighbors close in memory.
        cluster_order = reverse_cuthill_mckee(build_cluster_graph(graph, labels), symmetric_mode=True)
        shard_count = _SHARD_COUNT

    # Shards are balanced by degree, since that determines the work of moving an item.
    degrees = np.diff(graph.indptr)
    cluster_work = np.bincount(labels, degrees + 1.0)[cluster_order]
    shard_positions = np.cumsum(cluster_work) / (cluster_work.sum() + 1) * shard_count + iteration % 2 / 2
    shard_of_cluster = np.empty(cluster_count, np.int64)
    shard_of_cluster[cluster_order] = shard_positions.astype(np.int64) % shard_count

    cluster_ranks = np.argsort(cluster_order)
    item_order = np.argsort(cluster_ranks[labels], kind="stable")
    is_movable = (degrees > 0) | (np.bincount(labels)[labels] > 1)
    movable_items = item_order[is_movable[item_order]]
    seeds = rng.integers(2**62, size=shard_count).tolist()
    new_labels = labels.copy()

    def process_shard(shard: int) -> None:
        indices = movable_items[shard_of_cluster[labels[movable_items]] == shard]
        if not len(indices) or context.is_expired:
            return
        local_indices = np.full(len(items), -1, np.int32)
        local_indices[indices] = np.arange(len(indices))
        initial_labels = compact_labels(cluster_ranks[labels[indices]].astype(np.int32))
        shard_items = items.aggregate_items(local_indices)
        shard_labels = _search_shard(shard_items, graph[indices][:, indices], initial_labels, seeds[shard], context)
        new_labels[indices] = cluster_count + indices[shard_labels]

    context.map_items(process_shard, range(shard_count))
    return compact_labels(new_labels)


def _search_shard(items: Items, graph: Any, labels: Int32Array, seed: int, context: RunContext) -> Int32Array:
    """Improve `labels` by single moves, bisection, and then rebuilds until the work budget is exhausted."""
    item_count = len(items)
    arrays = items.arrays
    state = build_cluster_state(items, labels, seed)
    neighbor_offsets, neighbors, _ = get_csr_arrays(graph)
    buffers = MoveBuffers(
        neighbor_offsets=neighbor_offsets,
        neighbors=neighbors,
        is_dirty=np.ones(item_count, np.bool_),
        visit_stamps=np.zeros(item_count, np.int64),
        removed_items=np.empty((2, item_count), np.int32),
    )

    def run_sweep(kernel: Callable[..., int], *arguments: int) -> int:
        """Apply `kernel` to every chunk, and return the number of accepted moves."""
        context.report_progress("improving", None)
        return sum(
            kernel(arrays, state, buffers, start, min(start + _CHUNK_SIZE, item_count), *arguments)
            for start in range(0, item_count, _CHUNK_SIZE)
            if not context.is_expired
        )

    def descend_to_local_optimum() -> None:
        for _ in range(_MAX_DESCENT_SWEEPS):
            if not run_sweep(move_items):
                break

    descend_to_local_optimum()
    if run_sweep(bisect_clusters):
        descend_to_local_optimum()
    work_scale = 1 + (items.entries.nnz + items.totals.size // 8) / (4 * item_count)
    rebuild_work = work_scale * max(_MIN_REBUILD_WORK, _REBUILD_WORK_PER_ITEM * item_count)
    work_limit = int(state.counters[WORK_INDEX] + rebuild_work)
    stall_count = 0
    for _ in range(_MAX_REBUILD_SWEEPS):
        stall_count = 0 if run_sweep(rebuild_clusters, 4 * work_limit) else stall_count + 1
        if stall_count == _MAX_STALL_SWEEPS or state.counters[WORK_INDEX] > work_limit or context.is_expired:
            break
    descend_to_local_optimum()
    return state.labels
