"""Conversion between a problem's points and its pairwise distances."""

import math

import numpy as np

from clp.numerics.array_types import Float64Array, PointArray
from clp.numerics.pairwise_distances import PairwiseDistances
from clp.problem.definition import Problem

_MAX_DIMENSIONS = 32


def build_pairwise_distances(problem: Problem) -> PairwiseDistances:
    return PairwiseDistances(problem.points, np.empty((0, 0)) if problem.distances is None else problem.distances)


def embed_distance_matrix(problem: Problem) -> PointArray:
    """Return `problem.points`, or a FastMap embedding (Faloutsos and Lin, 1995) of its distance matrix."""
    if problem.distances is None:
        return problem.points
    distances = problem.distances
    points = np.zeros((problem.n_rows, _MAX_DIMENSIONS))
    pivot = 0

    def compute_residuals(row: int) -> Float64Array:
        """Return the part of each squared distance from `row` that the embedding does not yet represent."""
        return distances[row] ** 2 - np.square(points - points[row]).sum(axis=1)

    for axis in range(_MAX_DIMENSIONS):
        residuals = compute_residuals(int(compute_residuals(pivot).argmax()))
        pivot = int(residuals.argmax())
        if residuals[pivot] <= 1e-12 * distances[pivot].max() ** 2:
            return np.ascontiguousarray(points[:, : max(axis, 1)])
        points[:, axis] = (residuals - compute_residuals(pivot)) / (2 * math.sqrt(residuals[pivot]))
    return points


def embed_by_landmarks(distances: Float64Array, stride: int) -> Float64Array:
    """Return each row's `distances` to every `stride`-th row, scaled so that no distance of a metric is expanded."""
    points = distances[:, ::stride]
    return np.ascontiguousarray(points / np.sqrt(points.shape[1]))
