"""Greedy covers and packings for `diameter` and `radius`: a first clustering, and a bound on the cluster count."""

import heapq
from dataclasses import replace

import numpy as np
lazy from scipy.spatial import KDTree

from clp.evaluation.extents import compute_mean_distances, evaluate_extent
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit, is_fixed_radius
from clp.runtime.context import RunContext
from clp.solvers.local_search.solve import run_search

_CENTER_CANDIDATE_COUNT = 24
_MAX_SCORED_ROWS = 256
_MAX_SHRINKING_ROUNDS = 12
_SHRINKING_RADIUS = 0.35  # times the largest allowed distance between two rows; rows beyond it gain weight
_BALL_SHRINKAGE = 1 - 1e-10  # keeps a ball within the bound despite rounding


def list_hard_extents(problem: Problem) -> list[ExtentLimit]:
    return [item for item in problem.global_constraints if isinstance(item, ExtentLimit) and item.is_hard]


def _sort_along_widest_axis(points: PointArray) -> Int64Array:
    return (
        np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable") if points.size else np.arange(len(points))
    )


def count_separated_rows(limit: ExtentLimit, max_count: int, context: RunContext) -> int:
    """Return the size of a set of rows of which no two can share a cluster. The search stops at `max_count`."""
    tree = KDTree(limit.points) if limit.distances is None else None
    is_excluded = np.zeros(len(limit.points), np.bool_)
    row_count = 0
    for row in _sort_along_widest_axis(limit.points).tolist():
        if is_excluded[row]:
            continue
        if row_count == max_count or context.is_expired:
            break
        row_count += 1
        if limit.distances is not None:
            is_excluded |= limit.distances[row] <= limit.max_pair_distance
        elif tree is not None:
            is_excluded[tree.query_ball_point(limit.points[row], limit.max_pair_distance)] = True
    return row_count


def list_uncovered_rows(limit: ExtentLimit, k: int) -> Int64Array:
    """Return the rows beyond the radius of all `k` centers; none if a center is free."""
    if not is_fixed_radius(limit, k):
        return np.empty(0, np.int64)
    return np.flatnonzero(KDTree(limit.fixed_centers).query(limit.points)[0] > limit.max_distance)


def find_cover(problem: Problem, context: RunContext) -> Int32Array | None:
    """Return labels for few clusters under the tightest hard extent on coordinates, ignoring all other constraints.

    Returns None if there is no such limit. Raises `ContextExpiredError`.
    """
    limits = [limit for limit in list_hard_extents(problem) if limit.distances is None and limit.fixed_centers is None]
    if not limits:
        return None
    limit = min(limits, key=lambda item: item.max_pair_distance / (float(np.ptp(item.points, axis=0).max()) or 1.0))
    points, weights, tree = limit.points, problem.effective_row_weights, KDTree(limit.points)
    labels = np.full(problem.n_rows, -1, np.int32)
    cluster_count = 0
    for seed in _sort_along_widest_axis(points).tolist():
        if labels[seed] >= 0:
            continue
        context.raise_if_expired()
        rows = np.array(tree.query_ball_point(points[seed], limit.max_pair_distance))
        rows = rows[labels[rows] < 0]
        if len(rows) > 1:
            rows = _select_ball_rows(rows, points[rows] - points[seed], limit.max_pair_distance / 2 * _BALL_SHRINKAGE)
        while limit.is_radius and len(rows) > 1 and _exceeds_radius(limit, rows, weights):
            rows = rows[: len(rows) * 9 // 10]
        labels[rows] = labels[seed] = cluster_count
        cluster_count += 1
    return labels


def _exceeds_radius(limit: ExtentLimit, rows: Int64Array, weights: Float64Array) -> bool:
    """Return whether the cluster of `rows` violates `limit` around its mean or medoid."""
    labels = np.zeros(len(rows), np.int32)
    if limit.medoid_points is None:
        return bool(compute_mean_distances(limit, limit.points[rows], weights[rows], labels).max() > limit.max_distance)
    cluster_limit = replace(limit, points=limit.points[rows], medoid_points=limit.medoid_points[rows])
    cluster = Problem(cluster_limit.points, 1, row_weights=weights[rows])
    return evaluate_extent(cluster_limit, cluster, labels).violation_count > 0


def _select_ball_rows(rows: Int64Array, offsets: Float64Array, radius: float) -> Int64Array:
    """Return the `rows` in a well-filled ball of `radius` that holds the origin of `offsets`, nearest to it first."""
    norms = np.linalg.norm(offsets, axis=1)
    stride = -(-len(rows) // _CENTER_CANDIDATE_COUNT)
    scales = np.minimum(1.0, radius * _BALL_SHRINKAGE / np.maximum(norms[::stride], 1e-100))
    centers = offsets[::stride] * scales[:, None]
    sample = offsets[:: -(-len(rows) // _MAX_SCORED_ROWS)]
    coverages = (((sample - centers[:, None]) ** 2).sum(axis=2) <= radius**2).sum(axis=1)
    is_inside = np.linalg.norm(offsets - centers[coverages.argmax()], axis=1) <= radius
    return rows[is_inside][np.argsort(norms[is_inside], kind="stable")]


def shrink_clusters(problem: Problem, contraction: Contraction, context: RunContext, labels: Int32Array) -> Int32Array:
    """Return labels that satisfy the hard extents, by reweighted k-means from `labels`, or else `labels`.

    As in Lawson's algorithm, growing weights on distant rows turn the sum of squares into the largest distance.
    """
    limits = [limit for limit in list_hard_extents(problem) if limit.distances is None]
    weights, shrunk_labels = problem.effective_row_weights, labels
    for _ in range(_MAX_SHRINKING_ROUNDS):
        violated_limits = [limit for limit in limits if evaluate_extent(limit, problem, shrunk_labels).violation_count]
        if not violated_limits:
            return shrunk_labels
        for limit in violated_limits:
            distances = compute_mean_distances(limit, limit.points, problem.effective_row_weights, shrunk_labels)
            weights = weights * np.clip(distances / (_SHRINKING_RADIUS * limit.max_pair_distance or 1.0), 1, 2) ** 4
        weighted_problem = replace(
            problem, global_constraints=(), row_weights=weights / weights.mean() * problem.effective_row_weights.mean()
        )
        new_labels = run_search(weighted_problem, contraction, context, shrunk_labels).labels
        if new_labels is None:
            break
        shrunk_labels = new_labels
    return labels


def split_largest_clusters(points: PointArray, labels: Int32Array, k: int) -> Int32Array:
    """Return `labels`, which use at most `k` clusters, with the largest halved until there are `k`."""
    labels, cluster_count = labels.copy(), int(labels.max()) + 1
    members = RaggedArray.from_keys(labels, cluster_count)
    heap = [
        (-len(rows), cluster, rows) for cluster, rows in enumerate(np.split(members.indices, members.offsets[1:-1]))
    ]
    heapq.heapify(heap)
    for new_cluster in range(cluster_count, k):
        _, cluster, rows = heapq.heappop(heap)
        retained_rows, moved_rows = np.array_split(rows[_sort_along_widest_axis(points[rows])], 2)
        labels[moved_rows] = new_cluster
        heapq.heappush(heap, (-len(retained_rows), cluster, retained_rows))
        heapq.heappush(heap, (-len(moved_rows), new_cluster, moved_rows))
    return labels
