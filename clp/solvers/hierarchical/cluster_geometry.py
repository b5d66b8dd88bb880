"""Cluster centers, variances and linkage distances, computed from the feature vectors in linear memory."""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.group_means import compute_weight_fractions
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.squared_distance import compute_squared_distance
from clp.solvers.hierarchical.merge_state import (
    COMPLETE,
    NO_INDEX,
    SINGLE,
    WARD,
    MergeQueue,
    MergeState,
    compute_weight_fraction,
    merge_clusters,
    update_queue_after_merge,
)
from clp.solvers.hierarchical.spatial_index import EMPTY_SLOT, SpatialIndex, update_slot

# Under single linkage the entries are rows, whose distances no merge changes, so later candidates stay usable.
_SINGLE_LINKAGE_CANDIDATE_COUNT = 4


class ClusterGeometry(NamedTuple):
    """Rows are sorted by block, and the rows of each cluster form a linked list."""

    linkage: int
    points: Float64Array
    weights: Float64Array
    block_of_row: Int32Array
    first_rows: Int64Array  # per cluster
    last_rows: Int64Array
    next_rows: Int32Array
    centers: Float64Array  # per entry of the queue
    variances: Float64Array  # per cluster, the mean squared distance to its center
    candidates: Int32Array  # per entry, its nearest entries by ascending merge cost
    candidate_costs: Float64Array

    @staticmethod
    def from_points(
        linkage: int, points: PointArray, weights: Float64Array, block_rows: RaggedArray
    ) -> ClusterGeometry:
        """Return the geometry of one cluster per set of `block_rows`. Copies `points`."""
        points = points[block_rows.indices].astype(np.float64)
        weights = weights[block_rows.indices]
        block_of_row = block_rows.set_indices
        points -= np.median(points[:: max(1, len(points) // 255)], axis=0)  # a distant origin would cost precision
        first_rows = block_rows.offsets[:-1].copy()
        last_rows = block_rows.offsets[1:] - 1
        next_rows = np.arange(1, len(points) + 1, dtype=np.int32)
        next_rows[last_rows] = NO_INDEX
        centers = points
        variances = np.zeros(len(block_rows))
        if linkage != SINGLE:
            centers = points[first_rows]
            fractions = compute_weight_fractions(block_of_row, weights)
            rows = np.flatnonzero(block_rows.sizes[block_of_row] > 1)
            blocks = block_of_row[rows]
            np.add.at(centers, blocks, fractions[rows, None] * (points[rows] - centers[blocks]))
            np.add.at(variances, blocks, fractions[rows] * ((points[rows] - centers[blocks]) ** 2).sum(axis=1))
        candidate_shape = (len(centers), _SINGLE_LINKAGE_CANDIDATE_COUNT if linkage == SINGLE else 1)
        return ClusterGeometry(
            linkage=linkage,
            points=points,
            weights=weights,
            block_of_row=block_of_row,
            first_rows=first_rows,
            last_rows=last_rows,
            next_rows=next_rows,
            centers=centers,
            variances=variances,
            candidates=np.zeros(candidate_shape, np.int32),
            candidate_costs=np.empty(candidate_shape),
        )


@jit_inline
def compute_linkage_distance(
    geometry: ClusterGeometry, merge_state: MergeState, cluster: int, other_cluster: int, upper_bound: float
) -> tuple[float, int]:
    """Return the squared complete or average linkage, or infinity if above `upper_bound`, and the pairs evaluated."""
    pair_weight = merge_state.total_weights[cluster] * merge_state.total_weights[other_cluster]
    max_total = upper_bound if geometry.linkage == COMPLETE else math.sqrt(upper_bound) * pair_weight
    total = 0.0
    pair_count = 0
    row = geometry.first_rows[cluster]
    while row != NO_INDEX:
        other_row = geometry.first_rows[other_cluster]
        while other_row != NO_INDEX:
            squared_distance = compute_squared_distance(geometry.points, row, other_row)
            if geometry.linkage == COMPLETE:
                total = max(total, squared_distance)
            else:
                total += geometry.weights[row] * geometry.weights[other_row] * math.sqrt(squared_distance)
            pair_count += 1
            if total > max_total:
                return math.inf, pair_count
            other_row = geometry.next_rows[other_row]
        row = geometry.next_rows[row]
    return (total if geometry.linkage == COMPLETE else (total / pair_weight) ** 2), pair_count


@jit_inline
def get_entry_cluster(geometry: ClusterGeometry, merge_state: MergeState, entry: int) -> int:
    """Return the cluster of a queue `entry`, which is a row under single linkage and a cluster otherwise."""
    return to_int64(merge_state.cluster_of_block[geometry.block_of_row[entry]] if geometry.linkage == SINGLE else entry)


@jit_inline
def merge_geometry(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    queue: MergeQueue,
    surviving: int,
    absorbed: int,
    cost: float,
) -> None:
    """Merge the cluster `absorbed` into `surviving` at the squared height `cost`, in all four structures."""
    fraction = compute_weight_fraction(merge_state, surviving, absorbed)
    merge_clusters(merge_state, surviving, absorbed, cost)
    geometry.next_rows[geometry.last_rows[surviving]] = geometry.first_rows[absorbed]
    geometry.last_rows[surviving] = geometry.last_rows[absorbed]
    if geometry.linkage == SINGLE:
        row = geometry.first_rows[absorbed]
        while row != NO_INDEX:
            spatial_index.tags[spatial_index.slot_of_entry[row]] = surviving
            row = geometry.next_rows[row]
        return
    centers = geometry.centers
    variances = geometry.variances
    between_term = fraction * compute_squared_distance(centers, surviving, absorbed)
    variances[surviving] = (1 - fraction) * (variances[surviving] + between_term) + fraction * variances[absorbed]
    for axis in range(centers.shape[1]):
        centers[surviving, axis] += fraction * (centers[absorbed, axis] - centers[surviving, axis])
    update_queue_after_merge(queue, merge_state, surviving, absorbed)
    spatial_index.tags[spatial_index.slot_of_entry[absorbed]] = EMPTY_SLOT
    bound_term = _compute_bound_term(geometry, merge_state, surviving, spatial_index.scale)
    update_slot(spatial_index, surviving, centers, bound_term, float(queue.timestamps[surviving]))


@jit_inline
def _compute_bound_term(geometry: ClusterGeometry, merge_state: MergeState, cluster: int, scale: float) -> float:
    """Return the term of `cluster` in the pruning bound of `SpatialIndex`.

    Average linkage is at least the distance between the centers, and complete linkage at least the root mean square
    distance between the rows.
    """
    if geometry.linkage == WARD:
        return 0.5 / merge_state.total_weights[cluster]
    return -geometry.variances[cluster] * scale * scale if geometry.linkage == COMPLETE else 0.0


@jit_kernel
def compute_bound_terms(
    geometry: ClusterGeometry, merge_state: MergeState, scale: float, bound_terms: Float64Array
) -> None:
    """Fill `bound_terms`, one per queue entry, for coordinates multiplied by `scale`."""
    for entry in range(len(bound_terms)):
        bound_terms[entry] = _compute_bound_term(geometry, merge_state, entry, scale)
