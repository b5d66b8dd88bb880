"""Agglomeration on a matrix of distances between clusters.

A matrix row holds only the distances to older clusters, so a merge writes one row and no column. Distances are
squared, except under average linkage; for Ward's method they are between centers.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.constraint_costs import (
    MergeConstraints,
    MergeScratch,
    compute_constraint_cost,
    list_soft_link_neighbors,
    merge_limit_totals,
)
from clp.solvers.hierarchical.merge_state import (
    AVERAGE,
    COMPLETE,
    SINGLE,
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

_CELLS_PER_CALL = 20_000_000


class ClusterMatrix(NamedTuple):
    linkage: int
    distances: Float64Array
    cluster_of_index: Int32Array
    index_of_cluster: Int32Array
    active_indices: Int32Array  # oldest first


def merge_on_matrix(
    linkage: int, distances: Float64Array, merge_state: MergeState, constraints: MergeConstraints, context: RunContext
) -> bool:
    """Perform all remaining merges, overwriting `distances`, which has a row per active cluster.

    Returns False if `context` expires first.
    """
    active_clusters = np.flatnonzero(merge_state.nodes >= 0).astype(np.int32)
    index_of_cluster = np.zeros(len(merge_state.nodes), np.int32)
    index_of_cluster[active_clusters] = np.arange(len(active_clusters))
    matrix = ClusterMatrix(linkage, distances, active_clusters, index_of_cluster, index_of_cluster[active_clusters])
    scratch = MergeScratch.from_constraints(constraints)
    queue = MergeQueue.from_timestamps(index_of_cluster.astype(np.int64))
    queue.keys[active_clusters] = -math.inf
    build_tournament(queue)
    while queue.min_cost < math.inf:
        if context.is_expired:
            return False
        _process_queue(matrix, merge_state, queue, constraints, scratch)
        context.report_progress("merging", merge_state.merge_count[0] / len(merge_state.cluster_of_block))
    return True


@jit_inline
def compute_squared_height(
    matrix: ClusterMatrix, merge_state: MergeState, cluster: int, index: int, other_index: int
) -> float:
    """Return the squared linkage between `cluster`, at the matrix `index`, and the older one at `other_index`."""
    distance = matrix.distances[index, other_index]
    if matrix.linkage == WARD:
        return distance * compute_ward_factor(merge_state, cluster, matrix.cluster_of_index[other_index])
    return distance * distance if matrix.linkage == AVERAGE else distance


@jit_inline
def _update_nearest_neighbor(
    matrix: ClusterMatrix,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    cluster: int,
) -> int:
    """Store in `queue` the cheapest merge of `cluster` with an older cluster, and return the number of cells read."""
    best_cost = math.inf
    best_cluster = cluster
    index = matrix.index_of_cluster[cluster]
    for position in range(list_soft_link_neighbors(constraints, scratch, merge_state, cluster)):
        other_cluster = to_int64(scratch.neighbor_clusters[position])
        if queue.timestamps[other_cluster] < queue.timestamps[cluster]:
            cost = compute_squared_height(matrix, merge_state, cluster, index, matrix.index_of_cluster[other_cluster])
            cost += compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
            if cost < best_cost:
                best_cost, best_cluster = cost, other_cluster
    # For all other clusters the constraint cost is non-negative, so the distance alone can exclude them.
    scanned_count = 0
    while matrix.active_indices[scanned_count] != index:
        other_index = matrix.active_indices[scanned_count]
        cost = compute_squared_height(matrix, merge_state, cluster, index, other_index)
        if cost < best_cost:
            other_cluster = to_int64(matrix.cluster_of_index[other_index])
            cost += compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
            if cost < best_cost:
                best_cost, best_cluster = cost, other_cluster
        scanned_count += 1
    store_cheapest_merge(queue, merge_state, cluster, best_cluster, best_cost)
    return scanned_count


@jit_inline
def apply_lance_williams(
    matrix: ClusterMatrix, surviving: int, absorbed: int, merge_distance: float, fraction: float, active_count: int
) -> None:
    """Write the merged cluster's distances into the matrix row `surviving`, which becomes the newest.

    `merge_distance` is the cell between the matrix indices `surviving` and `absorbed`, and `fraction` is the share of
    their total weight that is in `absorbed`.
    """
    distances = matrix.distances
    is_after_surviving = is_after_absorbed = False
    write_position = 0
    for position in range(active_count):
        index = matrix.active_indices[position]
        if index == surviving:
            is_after_surviving = True
        elif index == absorbed:
            is_after_absorbed = True
        else:
            to_surviving = distances[index, surviving] if is_after_surviving else distances[surviving, index]
            to_absorbed = distances[index, absorbed] if is_after_absorbed else distances[absorbed, index]
            if matrix.linkage == SINGLE:
                distance = min(to_surviving, to_absorbed)
            elif matrix.linkage == COMPLETE:
                distance = max(to_surviving, to_absorbed)
            else:
                distance = to_surviving + fraction * (to_absorbed - to_surviving)
                if matrix.linkage != AVERAGE:
                    distance = max(distance - fraction * (1 - fraction) * merge_distance, 0.0)
            distances[surviving, index] = distance
            matrix.active_indices[write_position] = index
            write_position += 1
    matrix.active_indices[write_position] = surviving


@jit_kernel
def _process_queue(
    matrix: ClusterMatrix,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
) -> None:
    """Merge or recompute the minimum entry of `queue` repeatedly, for about `_CELLS_PER_CALL` matrix cells."""
    indices = matrix.index_of_cluster
    work = 0
    while work < _CELLS_PER_CALL and queue.keys[queue.winners[1]] < math.inf:
        cluster = to_int64(queue.winners[1])
        other_cluster = to_int64(queue.neighbors[cluster])
        if is_entry_current(queue, merge_state, cluster, cluster, other_cluster):
            surviving, absorbed = order_by_size(merge_state, cluster, other_cluster)
            active_count = len(merge_state.cluster_of_block) - merge_state.merge_count[0]
            fraction = compute_weight_fraction(merge_state, surviving, absorbed)
            merge_distance = matrix.distances[indices[cluster], indices[other_cluster]]
            apply_lance_williams(matrix, indices[surviving], indices[absorbed], merge_distance, fraction, active_count)
            merge_limit_totals(constraints, surviving, absorbed)
            merge_clusters(merge_state, surviving, absorbed, queue.keys[cluster])
            update_queue_after_merge(queue, merge_state, surviving, absorbed)
            work += active_count
        else:
            work += _update_nearest_neighbor(matrix, merge_state, queue, constraints, scratch, cluster)
            update_tournament(queue, cluster)
