"""Learned transforms that map points to cluster probabilities, and the space that those probabilities span."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clp.numerics.array_types import Float64Array, PointArray
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import Calibration, compute_softmax

STUDENT_T_DEGREES_OF_FREEDOM = 30.0
_LIKELIHOOD_EXPONENT = 0.8  # no real cluster has exactly the model's shape, so the likelihood is tempered


class PointTransform(Protocol):
    """A function of points, shape (rows, dimensions), that maps each row independently."""

    @property
    def cells_per_row(self) -> int:
        """The size of the largest temporary array, per row."""

    def __call__(self, points: PointArray) -> Float64Array: ...


def compute_log_odds(squared_distances: Float64Array, log_normalizers: Float64Array, dimensions: int) -> Float64Array:
    """Return each cluster's log odds against a row's most likely one, from squared Mahalanobis distances (rows, k)."""
    tails = np.log1p(squared_distances / STUDENT_T_DEGREES_OF_FREEDOM)
    log_densities = log_normalizers - (STUDENT_T_DEGREES_OF_FREEDOM + dimensions) / 2 * tails
    return log_densities - log_densities.max(axis=1, keepdims=True)


@dataclass(frozen=True, slots=True, eq=False)
class MixtureClassifier:
    """The posterior probabilities of a mixture of Student t clusters."""

    centers: Float64Array  # (k, dimensions)
    # Maps the covariance to the identity: a factor per dimension, one matrix, or a matrix per cluster.
    whitening: Float64Array
    log_normalizers: Float64Array  # per cluster, the logarithm of its mass over its volume

    @property
    def cells_per_row(self) -> int:
        return self.centers.size if self.whitening.ndim == 3 else sum(self.centers.shape)

    def compute_squared_mahalanobis(self, points: PointArray) -> Float64Array:
        """Return the squared Mahalanobis distances from `points` to the centers, shape (rows, k)."""
        if self.whitening.ndim == 3:
            # The points are standardized, so single precision suffices. Clipping keeps the squares finite.
            whitened = points.clip(-1e12, 1e12).astype(np.float32) @ self.whitening.astype(np.float32)
            whitened -= (self.centers[:, None, :] @ self.whitening).astype(np.float32)
            return np.einsum("cid,cid->ic", whitened, whitened).astype(np.float64, order="C")
        whiten: Callable[..., Float64Array] = np.multiply if self.whitening.ndim == 1 else np.matmul
        return compute_squared_distances(whiten(points, self.whitening), whiten(self.centers, self.whitening))

    def compute_probabilities(self, squared_distances: Float64Array) -> Float64Array:
        """Return the probabilities for the result of `compute_squared_mahalanobis`."""
        log_odds = compute_log_odds(squared_distances, self.log_normalizers, self.centers.shape[1])
        return compute_softmax(_LIKELIHOOD_EXPONENT * log_odds)

    def __call__(self, points: PointArray) -> Float64Array:
        return self.compute_probabilities(self.compute_squared_mahalanobis(points))


@dataclass(frozen=True, slots=True, eq=False)
class SoftmaxClassifier:
    """Probabilities from one linear score per cluster."""

    intercepts: Float64Array  # (k,)

    @property
    def cells_per_row(self) -> int:
        return len(self.intercepts)

    def __call__(self, points: PointArray) -> Float64Array:
        return compute_softmax(points + self.intercepts)


@dataclass(frozen=True, slots=True, eq=False)
class ModelAverage:
    """Maps points to probability space through the calibrated, weighted mean of several models' probabilities."""

    weights: Float64Array  # per model; they sum to 1
    models: tuple[tuple[PointTransform, ...], ...]  # each model is a chain of transforms that ends in probabilities
    calibration: Calibration

    @property
    def cells_per_row(self) -> int:
        return max(transform.cells_per_row for model in self.models for transform in model)

    def __call__(self, points: PointArray) -> Float64Array:
        terms = []
        for weight, model in zip(self.weights, self.models, strict=True):
            values = points
            for transform in model:
                values = transform(values)
            terms.append(weight * values)
        return np.asarray(embed_probabilities(self.calibration(np.sum(terms, axis=0))), np.float64)


def embed_probabilities(probabilities: PointArray) -> PointArray:
    """Move each row of `probabilities`, in place, halfway to the simplex vertex of its most likely cluster.

    Whatever the calibration, k-means then recovers the most likely clusters, and uncertain rows cost least to move.
    """
    best_clusters = probabilities.argmax(axis=1)
    probabilities *= 0.5
    probabilities[np.arange(len(probabilities)), best_clusters] += 0.5
    return probabilities


def recover_probabilities(points: PointArray) -> Float64Array:
    """Return the probabilities that `embed_probabilities` mapped to `points`."""
    probabilities = 2 * points.astype(np.float64)
    probabilities[np.arange(len(points)), points.argmax(axis=1)] -= 1
    return np.maximum(probabilities, 0, out=probabilities)
