"""Classifiers that start from the seeds of every cluster, and so cannot move a cluster away from them."""

import numpy as np

from clp.dataset.classifiers import SoftmaxClassifier
from clp.numerics.array_types import Float64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import compute_softmax
from clp.problem.constraints import LabelConstraints

_MAX_LLOYD_ITERATIONS = 15
_LOGISTIC_ITERATIONS = 30
_INTERCEPT_COLUMN_VALUE = 3.0  # a larger value penalizes the intercepts less


def run_seeded_kmeans(points: Float64Array, seeds: LabelConstraints, k: int) -> Float64Array:
    """Return the one-hot labels, shape (rows, k), of Lloyd's algorithm from the means of the positive `seeds`."""
    one_hot, labels = np.eye(k), np.zeros(0, np.int64)
    indicators, fitted_points = one_hot[seeds.clusters], points[seeds.rows]
    for _ in range(_MAX_LLOYD_ITERATIONS):
        centers = indicators.T @ fitted_points / np.maximum(indicators.sum(axis=0), 1)[:, None]
        previous_labels, labels = labels, compute_squared_distances(points, centers).argmin(axis=1)
        labels[seeds.rows] = seeds.clusters
        indicators, fitted_points = one_hot[labels], points
        if np.array_equal(labels, previous_labels):
            break
    return indicators


def fit_logistic_regression(
    points: Float64Array, seeds: LabelConstraints, k: int
) -> tuple[Float64Array, SoftmaxClassifier]:
    """Return the coefficients, shape (dimensions, k), and the classifier of the scores, from the positive `seeds`.

    `points` must be centered. The coefficients have a standard normal prior once its columns have a mean variance of 1.
    """
    scale = np.sqrt(points.var(axis=0).mean()) or 1.0
    design = np.column_stack([points[seeds.rows] / scale, np.full(len(seeds), _INTERCEPT_COLUMN_VALUE)])
    indicators = np.eye(k)[seeds.clusters]
    # Accelerated descent, preconditioned by Böhning's bound on the Hessian.
    preconditioner = np.linalg.inv(design.T @ design / 2 + np.eye(design.shape[1]))
    coefficients = lookahead = np.zeros((design.shape[1], k))
    for iteration in range(_LOGISTIC_ITERATIONS):
        gradient = design.T @ (compute_softmax(design @ lookahead) - indicators) + lookahead
        previous, coefficients = coefficients, lookahead - preconditioner @ gradient
        lookahead = coefficients + iteration / (iteration + 3) * (coefficients - previous)
    intercepts = _INTERCEPT_COLUMN_VALUE * coefficients[-1]
    return coefficients[:-1] / scale, SoftmaxClassifier(intercepts)
