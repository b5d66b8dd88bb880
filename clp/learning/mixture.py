"""Mixtures of Student t clusters, fitted by EM with belief propagation over the constraints in every E step.

Covariances come from the fitted clusters and not from the links, so a wrong link does little harm. The points must be
standardized: no column has a variance far from 1, unless it is constant.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clp.dataset.classifiers import STUDENT_T_DEGREES_OF_FREEDOM, MixtureClassifier
from clp.graph.belief_propagation import BeliefPropagation
from clp.learning.linear_maps import compute_sparse_variances
from clp.learning.training_pairs import TrainingPairs
from clp.numerics.array_types import Float64Array
from clp.runtime.context import RunContext

CovarianceType = Literal["spherical", "diagonal", "pooled", "per_cluster"]

_MAX_ITERATIONS = 15
_LARGE_K, _MAX_LARGE_K_ITERATIONS = 20, 8
_SPHERICAL_ITERATIONS = 2  # the search has already fitted spherical clusters; they only need probabilities
_TOLERANCE = 3e-3  # the mean absolute change in a row's marginals that ends the iteration
# At full weight, unconstrained rows would pull the model to the strongest structure, whatever the constraints say.
_MIN_UNCONSTRAINED_WEIGHT = 0.1
_MASS_SMOOTHING = 0.15  # added to each cluster's mass, in units of the mean mass, so that none absorbs the rest
_VARIANCE_FLOOR = 0.05  # as a fraction of a column's variance; a column with few values would otherwise dominate
_PER_CLUSTER_FLOOR_FRACTION = 0.2
_PRIOR_ROWS = 5


@dataclass(frozen=True, slots=True, eq=False)
class MixtureFit:
    """A fitted mixture and its probabilities for the training rows, each of shape (rows, k)."""

    classifier: MixtureClassifier
    probabilities: Float64Array  # from the features alone
    marginals: Float64Array  # conditioned on the constraints


def compute_variance_floors(points: Float64Array) -> Float64Array:
    """Return the variance that is added to each column of `points` within clusters."""
    return _VARIANCE_FLOOR * _compute_positive_variances(points) + compute_sparse_variances(points)


def fit_mixture(
    covariance_type: CovarianceType,
    points: Float64Array,
    variance_floors: Float64Array | None,
    training_pairs: TrainingPairs,
    marginals: Float64Array,
    context: RunContext,
) -> MixtureFit:
    """Fit a mixture to `points`, starting from `marginals`, shape (rows, k).

    `variance_floors` is `compute_variance_floors(points)`, or None for a spherical mixture, whose clusters have equal
    masses, as in k-means.
    """
    (row_count, dimensions), k = points.shape, marginals.shape[1]
    is_spherical = covariance_type == "spherical"
    propagation = BeliefPropagation(training_pairs.supervision, k)
    # With one constrained row per cluster, the unconstrained rows are the only estimate of the clusters.
    unconstrained_weight = min(max(k / max(len(propagation.rows), 1), _MIN_UNCONSTRAINED_WEIGHT), 1.0)
    weights = np.full(row_count, 1.0 if is_spherical else unconstrained_weight)
    weights[propagation.rows] = 1
    weights *= training_pairs.row_weights * (row_count / (weights @ training_pairs.row_weights))
    variances = _compute_positive_variances(points)
    floors = np.zeros(dimensions) if variance_floors is None else variance_floors
    precision_scales = np.ones((row_count, k))
    max_iterations = _MAX_ITERATIONS if k < _LARGE_K else _MAX_LARGE_K_ITERATIONS
    for _ in range(_SPHERICAL_ITERATIONS if is_spherical else max_iterations):
        responsibilities = marginals * weights[:, None]
        sizes = responsibilities.sum(axis=0)
        responsibilities *= precision_scales
        totals = responsibilities.sum(axis=0) + 1e-9
        centers = responsibilities.T @ points / totals[:, None]
        log_normalizers = np.zeros(k) if is_spherical else np.log(sizes + _MASS_SMOOTHING * row_count / k)
        if covariance_type == "pooled":
            whitening = compute_cholesky_whitening(compute_pooled_covariance(points, responsibilities, floors))
        elif covariance_type == "per_cluster":
            covariances = _compute_cluster_covariances(points, responsibilities, centers, floors, sizes)
            whitening = compute_cholesky_whitening(covariances)
            log_normalizers += np.log(np.diagonal(whitening, axis1=1, axis2=2)).sum(axis=1)
        else:
            within = np.maximum(responsibilities.sum(axis=1) @ points**2 - totals @ centers**2, 0) / row_count
            if is_spherical:
                whitening = np.full(dimensions, within.mean() + 1e-9 * variances.mean()) ** -0.5
            else:
                prior = 2 * _PRIOR_ROWS * variances * (within / variances).mean()
                whitening = ((row_count * within + prior) / (row_count + 2 * _PRIOR_ROWS) + floors) ** -0.5
        classifier = MixtureClassifier(centers, whitening, log_normalizers)
        squared_distances = classifier.compute_squared_mahalanobis(points)
        probabilities = classifier.compute_probabilities(squared_distances)
        previous_marginals, marginals = marginals, propagation.condition_probabilities(probabilities)
        precision_scales = (STUDENT_T_DEGREES_OF_FREEDOM + dimensions) / (
            STUDENT_T_DEGREES_OF_FREEDOM + squared_distances
        )
        if np.abs(marginals - previous_marginals).sum() < _TOLERANCE * row_count or context.is_expired:
            break
    return MixtureFit(classifier, probabilities, marginals)


def compute_cholesky_whitening(covariances: Float64Array) -> Float64Array:
    """Return, for each covariance matrix C in `covariances`, a triangular W with W' C W = I."""
    return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(-1, -2))


def compute_pooled_covariance(
    points: Float64Array, responsibilities: Float64Array, variance_floors: Float64Array
) -> Float64Array:
    """Return the covariance within clusters, shrunk toward its diagonal; `responsibilities` sum to the row count."""
    row_count, dimensions = points.shape
    scaled = points * np.sqrt(responsibilities.sum(axis=1))[:, None]
    sums = responsibilities.T @ points
    scatter = scaled.T @ scaled - (sums.T / (responsibilities.sum(axis=0) + 1e-9)) @ sums
    prior_rows = dimensions / 2 + _PRIOR_ROWS
    shrunk = (scatter + np.diag(prior_rows / row_count * np.diag(scatter))) / (row_count + prior_rows)
    return shrunk + np.diag(variance_floors)


def _compute_positive_variances(points: Float64Array) -> Float64Array:
    variances = points.var(axis=0)
    return variances + (1e-6 * variances.mean() or 1.0)


def _compute_cluster_covariances(
    points: Float64Array,
    responsibilities: Float64Array,
    centers: Float64Array,
    variance_floors: Float64Array,
    sizes: Float64Array,
) -> Float64Array:
    """Return each cluster's covariance, shrunk toward the pooled one, shape (k, dimensions, dimensions)."""
    dimensions = points.shape[1]
    scatter_matrices = np.empty((len(centers), dimensions, dimensions))
    for cluster, weights in enumerate(responsibilities.T):
        rows = np.flatnonzero(weights > 1e-4)
        scaled = (points.take(rows, axis=0) - centers[cluster]) * np.sqrt(weights[rows])[:, None]
        scatter_matrices[cluster] = scaled.T @ scaled
    prior_rows = dimensions + _PRIOR_ROWS
    scatter_matrices += prior_rows * compute_pooled_covariance(points, responsibilities, variance_floors)
    return scatter_matrices / (sizes + prior_rows)[:, None, None] + np.diag(
        _PER_CLUSTER_FLOOR_FRACTION * variance_floors
    )
