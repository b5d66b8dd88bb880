"""The likelihood of a row's cluster given its position, as a mixture of two components.

In the geometric component, the probability decays exponentially in the squared distance. In the noise component, it
is proportional to the cluster size. The inverse temperature and the noise fraction are both fitted.
"""

from dataclasses import dataclass

import numpy as np

from clp.evaluation.evaluator import Evaluation
from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.nearest_neighbors import find_nearest_neighbors
from clp.problem.definition import OUTLIER, Problem

_MAX_CANDIDATES = 12  # a row reaches more distant clusters only through the noise component
_PROJECTION_THRESHOLD = 500
_PRINCIPAL_AXIS_COUNT = 10
_MAX_EXCESS = 1e6  # in units, where the probability is negligible at any temperature
_CHUNK_ELEMENTS = 1 << 20
_MAX_FITTED_ROWS = 4000
_DEFAULT_INVERSE_TEMPERATURE = 4.0  # per unit, that of spherical Gaussian clusters
_MAX_INVERSE_TEMPERATURE = 32.0
_SEPARATION_RANGE = (2.5, 6.0)  # in units; spherical clusters 4.5 and 7 standard deviations apart
_OCTAVES = np.arange(-6.0, 2.5, 0.5)
_NOISE_FRACTIONS = np.array([0.0003, 0.001, 0.003, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.45, 0.65, 0.9])


@dataclass(frozen=True, slots=True, eq=False)
class NearestClusters:
    """The candidate clusters of each constrained row."""

    clusters: Int32Array  # (rows, candidates)
    excess_squared_distances: Float32Array  # squared distances in units, minus the row's minimum

    @staticmethod
    def from_labels(problem: Problem, labels: Int32Array, evaluation: Evaluation, rows: Int32Array) -> NearestClusters:
        """Find the nearest clusters of `rows`, with leave-one-out centers so that no row supports its own label.

        If the cluster count is free, the row at index i may also form the singleton cluster k + i.
        """
        current_clusters = labels[rows]
        origin = evaluation.centers.mean(axis=0)
        centers = evaluation.centers - origin
        clusters = _find_candidate_clusters(problem.points, rows, evaluation.centers)
        lacks_current = (current_clusters != OUTLIER) & (clusters != current_clusters[:, None]).all(axis=1)
        clusters[lacks_current, -1] = current_clusters[lacks_current]
        squared_distances = np.empty(clusters.shape)
        chunk_size = max(1, _CHUNK_ELEMENTS // (clusters.shape[1] * len(origin)))
        for start in range(0, len(rows), chunk_size):
            chunk = slice(start, start + chunk_size)
            differences = centers[clusters[chunk]] - (problem.points[rows[chunk]] - origin)[:, None]
            squared_distances[chunk] = np.einsum("icd,icd->ic", differences, differences)

        total_weights = np.bincount(labels - OUTLIER, problem.row_weights, problem.k + 1)[1:]
        row_weights = problem.effective_row_weights[rows]
        is_current = clusters == current_clusters[:, None]
        remaining_weights = total_weights[current_clusters] - row_weights
        is_singleton = remaining_weights <= 1e-9 * total_weights[current_clusters]
        leave_one_out_factors = total_weights[current_clusters] / np.where(is_singleton, np.inf, remaining_weights)
        squared_distances[is_current] *= (leave_one_out_factors**2)[current_clusters != OUTLIER]
        if problem.distance_threshold is not None:  # use the increase in the objective from joining
            weights = row_weights[:, None]
            target_weights = total_weights[clusters] - is_current * weights
            squared_distances *= weights * target_weights / np.maximum(target_weights + weights, 1e-300)
            squared_distances[is_current & is_singleton[:, None]] = problem.unit
            new_cluster_costs = np.where(is_singleton, np.inf, problem.unit or 0.0)
            squared_distances = np.column_stack([squared_distances, new_cluster_costs])
            clusters = np.column_stack([clusters, problem.k + np.arange(len(rows), dtype=np.int32)])
        elif problem.row_weights is not None:  # the unit scales with the weights, but a weight is not evidence
            squared_distances *= problem.row_weights.mean()
        squared_distances -= squared_distances.min(axis=1, keepdims=True)
        excess = np.minimum(squared_distances / (problem.unit or 1.0), _MAX_EXCESS)
        return NearestClusters(clusters, excess.astype(np.float32))

    def compute_probabilities(
        self, inverse_temperature: float, sizes: Int64Array, rows: slice = slice(None)
    ) -> Float32Array:
        """Return the probability of each of `clusters` under the geometric component, for `rows`."""
        logits = np.float32(-inverse_temperature) * self.excess_squared_distances[rows]
        probabilities = np.exp(np.maximum(logits, np.float32(-60)))
        probabilities *= sizes.astype(np.float32)[self.clusters[rows]]
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    @property
    def nearest_labels(self) -> Int32Array:
        nearest_indices = self.excess_squared_distances.argmin(axis=1)
        return self.clusters[np.arange(len(nearest_indices)), nearest_indices]

    def compute_agreement(self, labels: Int32Array) -> float:
        """Return the fraction of rows whose label is their nearest cluster."""
        return float(((self.clusters == labels[:, None]) & (self.excess_squared_distances == 0)).any(axis=1).mean())


def _find_candidate_clusters(points: PointArray, rows: Int32Array, centers: Float64Array) -> Int32Array:
    """Return the nearest `centers` of each of `rows`, measured on the principal axes if there are many centers."""
    if len(centers) <= _MAX_CANDIDATES:
        return np.tile(np.arange(len(centers), dtype=np.int32), (len(rows), 1))
    if len(centers) > _PROJECTION_THRESHOLD:
        centered = centers - centers.mean(axis=0)
        axes = np.linalg.eigh(centered.T @ centered)[1][:, -_PRINCIPAL_AXIS_COUNT:]
        return find_nearest_neighbors(points[rows] @ axes, centers @ axes, _MAX_CANDIDATES)[1].astype(np.int32)
    return find_nearest_neighbors(points[rows], centers, _MAX_CANDIDATES)[1].astype(np.int32)


def estimate_inverse_temperature(problem: Problem, evaluation: Evaluation) -> tuple[float, float]:
    """Return the inverse temperature of spherical Gaussian clusters, and its uncertainty in octaves.

    Under `within` the unit does not reflect the cluster variance, so that is estimated from all rows.
    """
    if problem.distance_threshold is None:
        return _DEFAULT_INVERSE_TEMPERATURE, 2.0
    mean_weight = float(problem.effective_row_weights.mean())
    degrees_of_freedom = max(problem.points.shape[1] * (problem.n_rows - len(evaluation.sizes)), 1)
    variance = evaluation.sse / mean_weight / degrees_of_freedom
    inverse_temperature = problem.cluster_cost / (2 * variance) if variance else _MAX_INVERSE_TEMPERATURE
    return float(np.clip(inverse_temperature, _DEFAULT_INVERSE_TEMPERATURE, _MAX_INVERSE_TEMPERATURE)), 0.5


class GeometryPosterior:
    """The posterior of the inverse temperature and the noise fraction on a grid, given the labels."""

    def __init__(self, nearest: NearestClusters, sizes: Int64Array, prior_mode: float, octaves: float) -> None:
        self._rows = slice(None, None, 1 + len(nearest.excess_squared_distances) // _MAX_FITTED_ROWS)
        self._clusters = nearest.clusters[self._rows]
        self._size_fractions = sizes / sizes.sum()
        # Well-separated clusters are more likely to be the ones that the constraints describe.
        median_margin = np.median(np.sort(nearest.excess_squared_distances[self._rows], axis=1)[:, :2].max(axis=1))
        separation = np.interp(median_margin, _SEPARATION_RANGE, (0, 1))
        self._log_prior = (
            -((_OCTAVES[:, None] / octaves) ** 2) / 2 - 3 * _NOISE_FRACTIONS - separation * np.log(_NOISE_FRACTIONS)
        )
        self._inverse_temperatures = prior_mode * 2**_OCTAVES
        self._probabilities = np.stack(
            [nearest.compute_probabilities(value, sizes, self._rows) for value in self._inverse_temperatures]
        )

    def sample_parameters(self, labels: Int32Array, rng: np.random.Generator) -> tuple[float, float]:
        """Sample the inverse temperature and the noise fraction, by the Gumbel-max trick."""
        labels = labels[self._rows]
        matches = self._clusters == labels[:, None]
        label_indices = matches.argmax(axis=1)
        geometric_likelihood = self._probabilities[:, np.arange(len(labels)), label_indices] * matches.any(axis=1)
        noise_fractions = _NOISE_FRACTIONS.astype(np.float32)[:, None]
        noise_likelihood = self._size_fractions[labels].astype(np.float32)
        likelihoods = (1 - noise_fractions) * geometric_likelihood[:, None, :] + noise_fractions * noise_likelihood
        log_posterior: Float64Array = np.log(likelihoods).sum(axis=2, dtype=np.float64) + self._log_prior
        temperature_index, noise_index = np.unravel_index(
            (log_posterior + rng.gumbel(size=log_posterior.shape)).argmax(), log_posterior.shape
        )
        return float(self._inverse_temperatures[temperature_index]), float(_NOISE_FRACTIONS[noise_index])
