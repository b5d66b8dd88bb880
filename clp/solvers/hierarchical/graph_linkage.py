"""Agglomeration under `connected by`: only clusters that an edge joins can merge, at their usual linkage distance."""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.edge_lists import build_adjacency
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.squared_distance import compute_squared_distance
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.constraint_costs import (
    MergeConstraints,
    MergeScratch,
    compute_constraint_cost,
    merge_limit_totals,
)
from clp.solvers.hierarchical.matrix_linkage import ClusterMatrix, apply_lance_williams, compute_squared_height
from clp.solvers.hierarchical.merge_state import (
    NO_INDEX,
    WARD,
    MergeQueue,
    MergeState,
    build_tournament,
    compute_ward_factor,
    compute_weight_fraction,
    is_entry_current,
    merge_clusters,
    order_by_size,
    store_cheapest_merge,
    update_queue_after_merge,
    update_tournament,
)

_WORK_PER_CALL = 2_000_000


class _ClusterGraph(NamedTuple):
    """Each cluster's edges form a linked list that starts at a dummy entry, whose index is that of the cluster."""

    centers: Float64Array  # per cluster; no rows if the distances are in a matrix
    entry_blocks: Int32Array  # the far end of each entry's edge
    next_entries: Int64Array
    last_entries: Int64Array  # per cluster
    visit_stamps: Int64Array  # per cluster, and then the current stamp


def merge_on_graph(
    linkage: int,
    geometry: Float64Array,
    has_centers: bool,
    edges: Int32Array,
    merge_state: MergeState,
    constraints: MergeConstraints,
    context: RunContext,
) -> bool:
    """Perform all merges along `edges` between blocks, overwriting `geometry`. Return False if `context` expires.

    `geometry` is the blocks' centers if `has_centers`, for Ward's method and centroids, and otherwise their matrix.
    """
    block_count, unused = len(geometry), np.empty((0, 0))
    neighbors, blocks = build_adjacency(edges, block_count), np.arange(block_count, dtype=np.int32)
    has_edges = neighbors.sizes > 0
    last_entries = np.where(has_edges, block_count + neighbors.offsets[1:] - 1, blocks)
    next_entries = np.append(block_count + neighbors.offsets[:-1], block_count + 1 + np.arange(len(neighbors.indices)))
    next_entries[last_entries] = NO_INDEX
    entry_blocks, stamps = np.append(blocks, neighbors.indices), np.zeros(block_count + 1, np.int64)
    graph = _ClusterGraph(geometry if has_centers else unused, entry_blocks, next_entries, last_entries, stamps)
    matrix = ClusterMatrix(linkage, unused if has_centers else geometry, blocks, blocks, blocks.copy())
    scratch, queue = MergeScratch.from_constraints(constraints), MergeQueue.from_timestamps(blocks.astype(np.int64))
    queue.keys[:] = -math.inf
    build_tournament(queue)
    while queue.min_cost < math.inf:
        if context.is_expired:
            return False
        _merge_adjacent_clusters(graph, matrix, merge_state, queue, constraints, scratch)
        context.report_progress("merging", merge_state.merge_count[0] / block_count)
    return True


@jit_inline
def _find_adjacent_merge(
    graph: _ClusterGraph,
    matrix: ClusterMatrix,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    cluster: int,
) -> int:
    """Store in `queue` the cheapest merge of `cluster` with an older neighbor, and return the entries visited.

    Removes the entries that lead into `cluster`, or to a neighbor that an earlier entry leads to.
    """
    stamps, next_entries = graph.visit_stamps, graph.next_entries
    stamps[-1] += 1
    stamps[cluster] = stamps[-1]
    best_cost, best_cluster, previous, visit_count = math.inf, cluster, cluster, 1
    while next_entries[previous] != NO_INDEX:
        entry, visit_count = next_entries[previous], visit_count + 1
        other = to_int64(merge_state.cluster_of_block[graph.entry_blocks[entry]])
        if stamps[other] == stamps[-1]:
            next_entries[previous] = next_entries[entry]
            continue
        stamps[other], previous = stamps[-1], entry
        if queue.timestamps[other] > queue.timestamps[cluster]:
            continue
        if len(graph.centers):
            cost = compute_squared_distance(graph.centers, cluster, other)
            cost *= compute_ward_factor(merge_state, cluster, other) if matrix.linkage == WARD else 1.0
        else:
            cost = compute_squared_height(matrix, merge_state, cluster, cluster, other)
        if cost < best_cost or constraints.has_negative_costs:
            cost += compute_constraint_cost(constraints, scratch, merge_state, cluster, other)
            if cost < best_cost:
                best_cost, best_cluster = cost, other
    graph.last_entries[cluster] = previous
    store_cheapest_merge(queue, merge_state, cluster, best_cluster, best_cost)
    return visit_count


@jit_kernel
def _merge_adjacent_clusters(
    graph: _ClusterGraph,
    matrix: ClusterMatrix,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
) -> None:
    """Merge or recompute the minimum entry of `queue` repeatedly, for about `_WORK_PER_CALL` entries and cells."""
    centers, work = graph.centers, 0
    while work < _WORK_PER_CALL and queue.keys[queue.winners[1]] < math.inf:
        cluster = to_int64(queue.winners[1])
        other = to_int64(queue.neighbors[cluster])
        if not is_entry_current(queue, merge_state, cluster, cluster, other):
            work += _find_adjacent_merge(graph, matrix, merge_state, queue, constraints, scratch, cluster)
            update_tournament(queue, cluster)
            continue
        surviving, absorbed = order_by_size(merge_state, cluster, other)
        fraction = compute_weight_fraction(merge_state, surviving, absorbed)
        for axis in range(centers.shape[1]):
            centers[surviving, axis] += fraction * (centers[absorbed, axis] - centers[surviving, axis])
        if not len(centers):
            active_count = len(merge_state.cluster_of_block) - merge_state.merge_count[0]
            apply_lance_williams(matrix, surviving, absorbed, matrix.distances[cluster, other], fraction, active_count)
            work += active_count
        graph.next_entries[graph.last_entries[surviving]] = absorbed
        graph.last_entries[surviving] = graph.last_entries[absorbed]
        merge_limit_totals(constraints, surviving, absorbed)
        merge_clusters(merge_state, surviving, absorbed, queue.keys[cluster])
        update_queue_after_merge(queue, merge_state, surviving, absorbed)
