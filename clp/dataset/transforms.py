"""Learned transforms of the feature space, and the record of metric and k selection."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clp.dataset.classifiers import MixtureClassifier, ModelAverage, PointTransform, compute_log_odds
from clp.numerics.array_types import Float64Array, PointArray
from clp.numerics.nearest_neighbors import MAX_KD_TREE_DIMENSIONS, compute_squared_distances, find_nearest_neighbors

_CHUNK_CELLS = 1 << 20  # rows are mapped in chunks, so memory does not grow with rows times landmarks
_INTERPOLATION_NEIGHBOR_COUNT = 4
_LOG_ODDS_SCALE = 2.5  # the log odds against a cluster at which a row's affinity to it has fallen to a quarter


@dataclass(frozen=True, slots=True, eq=False)
class LinearTransform:
    """A shift, then a factor per dimension or a matrix."""

    origin: Float64Array
    factors: Float64Array  # (dimensions,) or (dimensions, learned dimensions)

    @property
    def cells_per_row(self) -> int:
        return len(self.origin)

    def __call__(self, points: PointArray) -> Float64Array:
        centered = points - self.origin
        return centered * self.factors if self.factors.ndim == 1 else centered @ self.factors


@dataclass(frozen=True, slots=True, eq=False)
class MixtureTransform:
    """Clusters with a covariance each. A row is mapped to its affinities to the clusters, which sum to 1.

    Only stored models hold this transform.
    """

    centers: Float64Array  # (k, dimensions)
    whitening_matrices: Float64Array  # (k, dimensions, dimensions); each takes its cluster's covariance to the identity
    log_normalizers: Float64Array  # per cluster, the logarithm of its mixture weight over its volume

    @property
    def cells_per_row(self) -> int:
        return self.centers.size

    def __call__(self, points: PointArray) -> Float64Array:
        mixture = MixtureClassifier(self.centers, self.whitening_matrices, self.log_normalizers)
        odds = compute_log_odds(
            mixture.compute_squared_mahalanobis(points), self.log_normalizers, self.centers.shape[1]
        )
        affinity = 1 / (1 - odds / _LOG_ODDS_SCALE) ** 2
        return affinity / affinity.sum(axis=1, keepdims=True)


@dataclass(frozen=True, slots=True, eq=False)
class LandmarkEmbedding:
    """An embedding of some rows. Any other row is interpolated from the nearest of them."""

    landmarks: Float64Array
    coordinates: Float64Array  # (landmarks, learned dimensions)

    @property
    def cells_per_row(self) -> int:
        return len(self.landmarks) if self.landmarks.shape[1] > MAX_KD_TREE_DIMENSIONS else self.coordinates.shape[1]

    def __call__(self, points: PointArray) -> Float64Array:
        squared_distances, neighbors = find_nearest_neighbors(
            points, self.landmarks, min(_INTERPOLATION_NEIGHBOR_COUNT, len(self.landmarks))
        )
        weights = 1 / (squared_distances / np.maximum(squared_distances[:, -1:], np.finfo(float).tiny) + 1e-9)
        return np.einsum("in,ind->id", weights / weights.sum(axis=1, keepdims=True), self.coordinates[neighbors])


Transform = LinearTransform | MixtureTransform | LandmarkEmbedding | ModelAverage


def apply_transforms(points: PointArray, steps: tuple[PointTransform, ...]) -> PointArray:
    """Return `points` after applying each of `steps` in order."""
    if not steps:
        return points
    chunk_size = max(1, _CHUNK_CELLS // max(1, *(step.cells_per_row for step in steps)))
    chunks = []
    for start in range(0, max(len(points), 1), chunk_size):
        chunk = points[start : start + chunk_size]
        for step in steps:
            chunk = step(chunk)
        chunks.append(chunk)
    return np.ascontiguousarray(np.concatenate(chunks))


@dataclass(frozen=True, slots=True, eq=False)
class LearningResult:
    """The metric and k that `fit_metric_and_k` selected, with their scores."""

    distance: str = "euclidean"
    transforms: tuple[Transform, ...] = ()  # from the features to the learned space
    notes: tuple[str, ...] = ()  # sentences for the summary
    importances: dict[str, float] = field(default_factory=dict)  # shares by feature name, if a distance was learned
    distance_scores: dict[str, float] = field(default_factory=dict)  # on held-out constraints, by candidate
    k_criterion: str | None = None  # `held_out`, `silhouette`, `penalty` or `feasibility`; None if k was given
    k_scores: tuple[dict[str, Any], ...] = ()  # per k tried: `k`, `status`, `held_out`, `silhouette`, `score`
    distance_weights: dict[str, float] = field(default_factory=dict)  # of the models in the average
    # If set, `transforms` take the points followed by the product of the sparse features with this matrix.
    sparse_coefficients: Float64Array | None = None

    def transform_points(self, points: PointArray) -> PointArray:
        """Map feature `points`, which may be new rows, into the space of `problem.points`."""
        return apply_transforms(points, self.transforms)

    def compute_center_distances(self, points: PointArray, centers: Float64Array) -> Float64Array:
        """Return the squared distances from feature `points` to `centers` in the learned space, shape (rows, k)."""
        return compute_squared_distances(self.transform_points(points), np.asarray(centers, np.float64))

    def to_summary_dict(self) -> dict[str, Any]:
        """Return the selection and its scores as a JSON-serializable dict."""
        return {
            "distance": self.distance,
            "importances": dict(self.importances),
            "distance_scores": dict(self.distance_scores),
            "distance_weights": dict(self.distance_weights),
            "k_chosen_by": self.k_criterion,
            "k_scores": [dict(scores) for scores in self.k_scores],
            "notes": list(self.notes),
        }
