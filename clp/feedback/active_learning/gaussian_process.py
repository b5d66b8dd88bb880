"""Class probabilities for every row, predicted from the rows whose class is known.

No single kernel suits all data, so several Gaussian processes are averaged, weighted by marginal likelihood. Unlike
the error rate on the labeled rows, the marginal likelihood is not biased by querying the hardest rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import compute_softmax, normalize_rows

_PRIOR_WEIGHTS = np.array([0.0, 0.4, 0.8])  # of the clustering's probabilities in the prior mean
_NOISE_VARIANCES = np.array([0.05, 0.3, 1.0, 3.0])
_BIAS_VARIANCE = 0.1  # the prior variance of a class's overall frequency
_PROBIT_SCALE = 0.85  # makes the softmax approximate the normal distribution function
_NEIGHBOR_COUNT = 6
_LAPLACIAN_REGULARIZATION = 0.01
_MAX_ENSEMBLE_SIZE = 4
_MIN_MODEL_WEIGHT = 0.02


class _FittedProcess(NamedTuple):
    log_likelihood: float
    kernel_columns: Float64Array  # (n_rows, n_labeled)
    eigenvectors: Float64Array  # of the labeled rows' covariance
    eigenvalues: Float64Array  # including the noise variance
    prior_index: int  # into `_PRIOR_WEIGHTS`
    noise_variance: float
    scale: float


class GaussianProcessEnsemble:
    """Gaussian processes over a candidate pool, with RBF, graph and feature-weighted kernels."""

    def __init__(self, pool: CandidatePool) -> None:
        self._points = pool.points
        bandwidth = pool.squared_distances.mean() or 1.0
        self._kernels = [
            np.exp(pool.squared_distances * np.float32(-scale / bandwidth), dtype=np.float32) for scale in (0.3, 1.5, 6)
        ]
        self._kernels.append(_compute_graph_kernel(pool.squared_distances))

    def predict_probabilities(self, rows: Int32Array, classes: Int32Array, priors: Float64Array) -> Float64Array:
        """Return class probabilities, shape (n_rows, n_classes), given the `classes` of the labeled `rows`.

        `priors` has the same shape and holds the probabilities that the clustering alone implies.
        """
        class_count = priors.shape[1]
        targets = np.eye(class_count)[classes] - 1 / class_count
        centered_priors = priors - 1 / class_count
        residuals = targets - _PRIOR_WEIGHTS[:, None, None] * centered_priors[rows]
        models = [
            model
            for kernel_columns in self._iterate_kernel_columns(rows, targets)
            for model in _fit_processes(kernel_columns, rows, residuals)
        ]
        models.sort(key=lambda model: -model.log_likelihood)
        total = np.zeros_like(priors)
        for model in models[:_MAX_ENSEMBLE_SIZE]:
            weight = np.exp((model.log_likelihood - models[0].log_likelihood) / (class_count - 1))
            if weight < _MIN_MODEL_WEIGHT:
                break
            projected = (model.kernel_columns + np.float32(_BIAS_VARIANCE)) @ model.eigenvectors.astype(np.float32)
            coefficients = model.eigenvectors.T @ residuals[model.prior_index] / model.eigenvalues[:, None]
            means = _PRIOR_WEIGHTS[model.prior_index] * centered_priors + projected @ coefficients
            latent_variances = np.maximum(1 + _BIAS_VARIANCE - projected**2 @ (1 / model.eigenvalues), 0)
            variances = model.scale * (latent_variances + model.noise_variance)
            total += weight * compute_softmax(means * (_PROBIT_SCALE / np.sqrt(variances))[:, None])
        return normalize_rows(total)

    def _iterate_kernel_columns(self, rows: Int32Array, targets: Float64Array) -> Iterator[Float64Array]:
        """Yield each kernel between all rows and the labeled `rows`, shape (n_rows, n_labeled)."""
        for kernel in self._kernels:
            yield kernel[rows].T
        # Two more kernels weight each feature by the fraction of its variance that the classes explain.
        centered = self._points[rows] - self._points[rows].mean(axis=0)
        membership = targets > 0
        class_sizes = np.maximum(membership.sum(axis=0), 1)
        between_class_ss = ((membership.T @ centered) ** 2 / class_sizes[:, None]).sum(axis=0)
        explained_fractions = between_class_ss / ((centered**2).sum(axis=0) + 1e-12)
        points = self._points * np.sqrt(explained_fractions + 1 / len(rows))
        squared_distances = compute_squared_distances(points, points[rows]).astype(np.float32)
        bandwidth = 2 * (points**2).sum(axis=1).mean() or 1.0
        for scale in (0.5, 3):
            yield np.exp(squared_distances * np.float32(-scale / bandwidth))


def _fit_processes(kernel_columns: Float64Array, rows: Int32Array, residuals: Float64Array) -> Iterator[_FittedProcess]:
    """Yield the most likely process per prior weight; `residuals` has shape (n_priors, n_labeled, n_classes)."""
    class_count = residuals.shape[2]
    degrees_of_freedom = len(rows) * (class_count - 1)
    prior_scale = 0.5 / class_count
    eigenvalues, eigenvectors = np.linalg.eigh(kernel_columns[rows].astype(np.float64) + _BIAS_VARIANCE)
    spectra = np.maximum(eigenvalues, 0) + _NOISE_VARIANCES[:, None]
    # The common scale is integrated out, under a prior with 4 degrees of freedom.
    quadratic_forms = ((eigenvectors.T @ residuals) ** 2).sum(axis=2) @ (1 / spectra).T
    quadratic_forms += 4 * prior_scale / (1 + _NOISE_VARIANCES)
    log_likelihoods = -(degrees_of_freedom + 4) / 2 * np.log(quadratic_forms * (1 + _NOISE_VARIANCES))
    log_likelihoods -= (class_count - 1) / 2 * np.log(spectra / (1 + _NOISE_VARIANCES[:, None])).sum(axis=1)
    for prior_index, noise_index in enumerate(log_likelihoods.argmax(axis=1)):
        yield _FittedProcess(
            log_likelihoods[prior_index, noise_index],
            kernel_columns,
            eigenvectors,
            spectra[noise_index],
            prior_index,
            _NOISE_VARIANCES[noise_index],
            quadratic_forms[prior_index, noise_index] / (degrees_of_freedom + 4),
        )


def _compute_graph_kernel(squared_distances: Float64Array) -> Float64Array:
    """Return the normalized regularized Laplacian kernel of the nearest-neighbor graph, for non-convex clusters."""
    row_count = len(squared_distances)
    neighbor_count = min(_NEIGHBOR_COUNT, row_count - 1)
    neighbors = np.argpartition(squared_distances, neighbor_count, axis=1)[:, : neighbor_count + 1]
    adjacency = np.zeros((row_count, row_count))
    np.put_along_axis(adjacency, neighbors, 1, axis=1)
    adjacency = 0.1 * (adjacency + adjacency.T) + 0.8 * adjacency * adjacency.T
    kernel = np.linalg.inv(np.diag(adjacency.sum(axis=1) + _LAPLACIAN_REGULARIZATION) - adjacency)
    norms = np.sqrt(np.diag(kernel))
    return (kernel / norms / norms[:, None]).astype(np.float32)
