"""Evaluation of `diameter` and `radius`."""

import numpy as np
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import cdist

from clp.evaluation.extreme_pairs import compute_diameter
from clp.evaluation.medoids import find_medoids
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.extents import DISTANCE_TOLERANCE, ExtentLimit
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.global_constraints import GlobalViolation

_MAX_TIE_BREAKING_ROWS = 2_000  # a larger cluster is measured from the first of its medoids
_MAX_MEASURED_PAIRS = 2e7


def evaluate_extent(limit: ExtentLimit, problem: Problem, labels: Int32Array) -> GlobalViolation:
    """Count the clusters that violate `limit`, and their rows or pairs that are too far apart."""
    if limit.is_radius:
        is_distant = _compute_center_distances(limit, problem, labels) > limit.max_distance
        return GlobalViolation(len(np.unique(labels[is_distant])), float(np.count_nonzero(is_distant)))
    geometry = Problem(limit.points, problem.k, objective="diameter", distances=limit.distances)
    violating_clusters = labels[compute_diameter(geometry, labels, limit.max_distance).pairs[:, 0]]
    if limit.is_hard:  # the amount of a hard violation has no cost
        return GlobalViolation(len(violating_clusters), float(len(violating_clusters)))
    members = RaggedArray.from_keys(labels, problem.k)
    ordered_pair_count = 0
    for cluster in violating_clusters.tolist():
        rows = members.indices[members.offsets[cluster] : members.offsets[cluster + 1]]
        if limit.distances is None:
            tree = KDTree(limit.points[rows])
            ordered_pair_count += len(rows) ** 2 - int(tree.count_neighbors(tree, limit.max_distance))
        else:
            ordered_pair_count += int(np.count_nonzero(limit.distances[np.ix_(rows, rows)] > limit.max_distance))
    return GlobalViolation(len(violating_clusters), ordered_pair_count / 2)


def compute_cluster_extents(limit: ExtentLimit, problem: Problem, labels: Int32Array) -> Float64Array | None:
    """Return each cluster's radius or diameter, or None if there are too many pairs of rows for the diameters."""
    extents = np.zeros(problem.k + 1)
    if limit.is_radius:
        np.maximum.at(extents, labels, _compute_center_distances(limit, problem, labels))
        return extents[:-1]
    members = RaggedArray.from_keys(labels, problem.k)
    if members.sizes @ members.sizes > _MAX_MEASURED_PAIRS:
        return None
    for cluster in np.flatnonzero(members.sizes > 1).tolist():
        extents[cluster] = _compute_distances(limit, limit.points, members[cluster], members[cluster]).max()
    return extents[:-1]


def _compute_center_distances(limit: ExtentLimit, problem: Problem, labels: Int32Array) -> Float64Array:
    """Return each row's distance from the center of its cluster; 0 for an outlier."""
    k, weights = problem.k, problem.effective_row_weights
    is_fixed = mark_fixed_clusters(limit.fixed_centers, k)
    distances = np.zeros(len(labels))
    if limit.medoid_points is not None:
        free_labels = np.where(is_fixed[labels], np.int32(OUTLIER), labels)
        geometry = Problem(limit.medoid_points, k, distances=limit.distances, row_weights=problem.row_weights)
        members, medoids = RaggedArray.from_keys(free_labels, k), find_medoids(geometry, free_labels)[0]
        for cluster in np.flatnonzero(members.sizes).tolist():
            rows = members[cluster]
            distances[rows] = _compute_distances(limit, limit.points, medoids[[cluster]], rows)[0]
            if distances[rows].max() > limit.max_distance and len(rows) <= _MAX_TIE_BREAKING_ROWS:
                distances[rows] = compute_medoid_distances(limit, rows, weights)
    elif not is_fixed.all():
        distances = compute_mean_distances(limit, limit.points, weights, labels)
    if limit.fixed_centers is not None:
        rows = np.flatnonzero(is_fixed[labels] & (labels != OUTLIER)).astype(np.int32)
        distances[rows] = np.linalg.norm(limit.points[rows] - limit.fixed_centers[labels[rows]], axis=1)
    return distances


def compute_medoid_distances(limit: ExtentLimit, rows: Int32Array, weights: Float64Array) -> Float64Array:
    """Return the distances of `rows` from their medoid; of several, the one with the fewest beyond `limit`."""
    assert limit.medoid_points is not None
    sums = _compute_distances(limit, limit.medoid_points, rows, rows) @ weights[rows]
    distances = _compute_distances(limit, limit.points, rows[sums <= sums.min() * (1 + DISTANCE_TOLERANCE)], rows)
    return distances[np.count_nonzero(distances > limit.max_distance, axis=1).argmin()]


def _compute_distances(limit: ExtentLimit, points: Float64Array, sites: Int32Array, rows: Int32Array) -> Float64Array:
    """Return the distances, shape (sites, rows), in the matrix of `limit` or else between `points`."""
    return cdist(points[sites], points[rows]) if limit.distances is None else limit.distances[np.ix_(sites, rows)]


def compute_mean_distances(
    limit: ExtentLimit, points: Float64Array, weights: Float64Array, labels: Int32Array
) -> Float64Array:
    """Return the distance of `points` from their cluster's mean under `weights`; 0 for an outlier.

    A cluster whose weights are all 0 uses its unweighted mean.
    """
    bins = labels - OUTLIER
    weights = np.where(np.bincount(bins, weights)[bins] > 0, weights, 1.0)
    centers = np.column_stack([np.bincount(bins, weights * coordinates) for coordinates in points.T])[bins]
    centers /= np.bincount(bins, weights)[bins, None]
    if limit.sphere_radius:
        centers *= limit.sphere_radius / np.maximum(np.linalg.norm(centers, axis=1, keepdims=True), 1e-100)
    return (labels != OUTLIER) * np.linalg.norm(points - centers, axis=1)
