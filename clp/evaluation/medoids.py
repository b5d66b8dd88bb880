"""Sums of distances within clusters. A medoid is the row with the minimum weighted sum of distances."""

import contextlib
import math

import numpy as np

from clp.evaluation.distance_budget import compute_max_distance_count, raise_distance_budget_error
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.runtime.blas_threads import limit_blas_threads

_MOMENT_TOLERANCE = 1e-9
_SMALL_CLUSTER_THRESHOLD = 64  # rows
_SMALL_MATRIX_THRESHOLD = 20_000  # cells; below this, limiting BLAS to one thread takes longer than the sums


def find_medoids(problem: Problem, labels: Int32Array) -> tuple[Int32Array, Float64Array]:
    """Return each cluster's medoid row (-1 if it is empty) and its weighted sum of distances to that row.

    A cluster with a fixed center has no medoid, and its distances are to that center.
    """
    clusters = RaggedArray.from_keys(labels, problem.k)
    medoids = np.full(problem.k, -1, np.int32)
    costs = np.zeros(problem.k)
    row_weights = problem.effective_row_weights
    if problem.distances is not None:
        _find_matrix_medoids(problem.distances, row_weights, clusters.offsets, clusters.indices, medoids, costs)
        return medoids, costs
    gradient = np.empty(problem.points.shape[1])
    remaining_budget = np.array([compute_max_distance_count(problem)])
    is_fixed = mark_fixed_clusters(problem.fixed_centers, problem.k)
    with limit_blas_threads() if problem.points.size > _SMALL_MATRIX_THRESHOLD else contextlib.nullcontext():
        for cluster in np.flatnonzero(clusters.sizes).tolist():
            rows = clusters[cluster]
            points = problem.points[rows].astype(np.float64, copy=False)
            weights = row_weights[rows]
            if problem.fixed_centers is not None and is_fixed[cluster]:
                costs[cluster] = weights @ np.linalg.norm(points - problem.fixed_centers[cluster], axis=1)
                continue
            should_bound = len(rows) > max(_SMALL_CLUSTER_THRESHOLD, 2 * points.shape[1]) and weights.any()
            lower_bounds = _compute_moment_bounds(points, weights) if should_bound else np.zeros(len(rows))
            index, costs[cluster] = _find_medoid_by_elimination(
                points, weights, lower_bounds, np.arange(len(rows)), gradient, remaining_budget
            )
            if remaining_budget[0] < 0:
                raise_distance_budget_error(problem)
            medoids[cluster] = rows[index]
    return medoids, costs


def compute_matrix_sse(problem: Problem, labels: Int32Array) -> Float64Array:
    """Return each cluster's SSE from `problem.distances`; it equals that of any points with those distances."""
    assert problem.distances is not None
    clusters = RaggedArray.from_keys(labels, problem.k)
    cluster_sse = np.zeros(problem.k)
    weights = problem.effective_row_weights
    for cluster in np.flatnonzero(clusters.sizes > 1).tolist():
        rows = clusters[cluster]
        pair_sum = sum(weights[row] * (problem.distances[row, rows] ** 2 @ weights[rows]) for row in rows)
        cluster_sse[cluster] = pair_sum / (2 * weights[rows].sum() or 1.0)
    return cluster_sse


def _compute_moment_bounds(points: Float64Array, row_weights: Float64Array) -> Float64Array:
    """Return a lower bound on each row's sum of distances, in O(n d^2). It is tight in high dimensions.

    By Hölder's inequality, sum(t) >= sum(a t^2)^1.5 / sum(a^3 t^4)^0.5 for any weights a, with equality at a = 1/t.
    Even powers of the distances t are summed through moments, and a estimates 1/t for a central row.
    """
    centered = points - np.median(points[:: 1 + len(points) // 256], axis=0)
    scale = float(np.abs(centered).max())
    if scale == 0:
        return np.zeros(len(points))
    centered /= scale
    squared_norms = np.einsum("ij,ij->i", centered, centered)
    inverse = 1 / np.sqrt(squared_norms + max(squared_norms.min(), 1e-4 * np.median(squared_norms), 1e-40))
    max_weight = row_weights.max()
    weights = row_weights / max_weight * inverse
    cubes = weights * inverse * inverse
    second = weights @ squared_norms + weights.sum() * squared_norms
    fourth = cubes @ squared_norms**2 + 2 * (cubes @ squared_norms) * squared_norms + cubes.sum() * squared_norms**2
    second = second * (1 - _MOMENT_TOLERANCE) - 2 * (centered @ (weights @ centered))
    fourth = fourth * (1 + _MOMENT_TOLERANCE) - 4 * (centered @ (cubes * squared_norms @ centered))
    fourth -= 4 * squared_norms * (centered @ (cubes @ centered))
    fourth += 4 * np.einsum("ij,ij->i", centered @ ((centered.T * cubes) @ centered), centered)
    # If all the weight is at one point, both moments are zero there.
    second = np.maximum(second, 0)
    is_positive = fourth > 0
    return max_weight * scale * second * np.sqrt(second * is_positive / np.where(is_positive, fourth, 1))


@jit_kernel
def _find_medoid_by_elimination(
    points: Float64Array,
    weights: Float64Array,
    lower_bounds: Float64Array,
    candidates: Int64Array,
    gradient: Float64Array,
    remaining_budget: Int64Array,
) -> tuple[int, float]:
    """Return the medoid of `points` and its cost, which are valid unless `remaining_budget[0]` ends below 0.

    Evaluates the candidate with the smallest lower bound until no bound is below the best cost. The cost is convex,
    so the tangent at each evaluated row raises `lower_bounds`; this is tight in low dimensions.
    """
    candidate_count = len(candidates)
    best_row, best_cost = 0, math.inf
    current = 0
    for row in range(candidate_count):
        if lower_bounds[row] < lower_bounds[current]:
            current = row
    while candidate_count and remaining_budget[0] >= 0:
        remaining_budget[0] -= len(points)
        cost = 0.0
        for axis in range(len(gradient)):
            gradient[axis] = 0
        for row in range(len(points)):
            squared_distance = 0.0
            for axis in range(len(gradient)):
                squared_distance += (points[current, axis] - points[row, axis]) ** 2
            if squared_distance > 0:
                distance = math.sqrt(squared_distance)
                cost += weights[row] * distance
                for axis in range(len(gradient)):
                    gradient[axis] += (points[current, axis] - points[row, axis]) * (weights[row] / distance)
        if cost < best_cost:
            best_row, best_cost = current, cost
        remaining_count = 0
        next_row = -1
        for index in range(candidate_count):
            row = candidates[index]
            increase = 0.0
            for axis in range(len(gradient)):
                increase += gradient[axis] * (points[row, axis] - points[current, axis])
            lower_bounds[row] = max(lower_bounds[row], cost + increase)
            if lower_bounds[row] < best_cost:
                candidates[remaining_count] = row
                remaining_count += 1
                if next_row < 0 or lower_bounds[row] < lower_bounds[next_row]:
                    next_row = row
        candidate_count = remaining_count
        current = next_row
    return best_row, best_cost


@jit_kernel
def _find_matrix_medoids(
    distances: Float64Array,
    weights: Float64Array,
    offsets: Int64Array,
    rows: Int32Array,
    medoids: Int32Array,
    costs: Float64Array,
) -> None:
    for cluster in range(len(medoids)):
        for candidate in range(offsets[cluster], offsets[cluster + 1]):
            cost = 0.0
            for entry in range(offsets[cluster], offsets[cluster + 1]):
                cost += weights[rows[entry]] * distances[rows[candidate], rows[entry]]
            if medoids[cluster] < 0 or cost < costs[cluster]:
                medoids[cluster], costs[cluster] = rows[candidate], cost
