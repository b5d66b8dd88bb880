"""The two metric learners of Xing, Ng, Jordan and Russell (2003).

Both minimize the summed squared distance of must-linked pairs, subject to a summed distance between the other pairs.
"""

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from clp.dataset.transforms import LinearTransform
from clp.learning.linear_maps import (
    MAX_FULL_DIMENSIONS,
    compose_linear_transform,
    compute_principal_axes,
    compute_sparse_variances,
    rescale_transform,
)
from clp.learning.mixture import compute_cholesky_whitening
from clp.learning.training_sample import TrainingSample
from clp.numerics.array_types import Float64Array
from clp.problem.constraints import Links
from clp.runtime.context import RandomStream, RunContext

# The fraction of each column's variance that is added to its variance over must-links. Without it the problem has no
# optimum if must-linked rows agree exactly in some direction, as they do when there are more columns than links.
_RIDGE = 1e-3
_RANDOM_PAIR_COUNT = 5000
_MAX_DIFFERENCE_CELLS = 20_000_000
_MAX_NEWTON_STEPS = 100
_MAX_GRADIENT_STEPS = 300
_MAX_STEP_HALVINGS = 30
_TOLERANCE = 1e-8
_EPSILON = 1e-12


def fit_xing_metric(sample: TrainingSample, links: Links, is_full_matrix: bool) -> LinearTransform:
    """Return the metric for `links`, which include a must-link. As in the paper, random pairs replace cannot-links."""
    projection, points = sample.standardization, sample.standardized_points
    ridges = _RIDGE + compute_sparse_variances(points)
    axes = None
    if is_full_matrix and points.shape[1] > MAX_FULL_DIMENSIONS:
        axes = compute_principal_axes(points, min(MAX_FULL_DIMENSIONS, len(points)))
        projection, points = compose_linear_transform(projection, axes), points @ axes
    cannot_links = links.select_constraints(~links.is_must_link)
    if not len(cannot_links):
        pairs = sample.context.create_rng(RandomStream.XING_PAIRS).integers(len(points), size=(_RANDOM_PAIR_COUNT, 2))
        cannot_links = Links.from_arrays(pairs, False, 1.0)
    must_differences, must_weights = _compute_differences(points, links.select_constraints(links.is_must_link))
    cannot_differences, cannot_weights = _compute_differences(points, cannot_links)
    if not cannot_differences.any():
        return rescale_transform(projection, sample.points)
    if is_full_matrix:
        ridge_matrix = np.diag(ridges) if axes is None else (axes.T * ridges) @ axes
        scatter = (must_differences.T * must_weights) @ must_differences + ridge_matrix
        factors = fit_full_metric(scatter, cannot_differences, cannot_weights, sample.context)
    else:
        variances = must_weights @ must_differences**2 + ridges
        factors = np.sqrt(fit_diagonal_metric(variances, cannot_differences**2, cannot_weights, sample.context))
    return rescale_transform(compose_linear_transform(projection, factors), sample.points)


def fit_diagonal_metric(
    variances: Float64Array, squared_differences: Float64Array, link_weights: Float64Array, context: RunContext
) -> Float64Array:
    """Return the a >= 0 that minimizes `variances @ a - log(link_weights @ sqrt(squared_differences @ a))`.

    Takes projected Newton steps on the coefficients that are not at their bound.
    """
    scaled_differences = squared_differences / variances  # every column then has cost 1

    def compute_loss(coefficients: Float64Array) -> float:
        return float(coefficients.sum() - np.log(link_weights @ np.sqrt(scaled_differences @ coefficients + _EPSILON)))

    coefficients = np.full(len(variances), 0.5 / len(variances))
    for _ in range(_MAX_NEWTON_STEPS):
        distances = np.sqrt(scaled_differences @ coefficients + _EPSILON)
        mean_distance = link_weights @ distances
        log_gradient = (link_weights / distances) @ scaled_differences / (2 * mean_distance)
        gradient = 1 - log_gradient
        # By convexity, and since the optimal coefficients sum to 1/2, this bounds the gap to the minimum.
        if gradient @ coefficients - gradient.min() / 2 < _TOLERANCE or context.is_expired:
            break
        is_free = (coefficients > 1e-6 * coefficients.max()) | (gradient < 0)
        row_scales = np.sqrt(link_weights / (4 * mean_distance * distances**3))
        hessian_factor = np.vstack([scaled_differences[:, is_free] * row_scales[:, None], log_gradient[is_free]])
        damping = 0.1 * float(np.abs(gradient[is_free]).max()) + 1e-10
        step = np.where(is_free, 0, -coefficients)
        step[is_free] = -_solve_damped_system(hessian_factor, gradient[is_free], damping)
        trials = (np.maximum(coefficients + step * 0.5**halving, 0) for halving in range(_MAX_STEP_HALVINGS))
        loss = compute_loss(coefficients)
        improved = next((trial for trial in trials if compute_loss(trial) < loss), None)
        if improved is None:
            break
        coefficients = improved
    return coefficients / variances


def fit_full_metric(
    scatter: Float64Array, differences: Float64Array, link_weights: Float64Array, context: RunContext
) -> Float64Array:
    """Return L for the A = L L' that maximizes the mean norm of `differences` under A, with trace(A `scatter`) <= 1.

    Once `scatter` is whitened the constraint is on the eigenvalues alone, so one step projects onto both it and the
    positive semidefinite matrices, where the paper alternates between the two.
    """
    whitening = compute_cholesky_whitening(scatter)
    differences = differences @ whitening

    def compute_distances(factor: Float64Array) -> Float64Array:
        return np.sqrt(((differences @ factor) ** 2).sum(axis=1) + _EPSILON)

    factor = np.eye(len(scatter)) / np.sqrt(len(scatter))
    distances = compute_distances(factor)
    step_size = 0.1
    for _ in range(_MAX_GRADIENT_STEPS):
        gradient = (differences.T * (link_weights / distances)) @ differences / (link_weights @ distances)
        while step_size > _TOLERANCE:
            eigenvalues, eigenvectors = np.linalg.eigh(factor @ factor.T + step_size * gradient)
            eigenvalues = _project_onto_simplex(eigenvalues)
            trial_factor = (eigenvectors * np.sqrt(eigenvalues))[:, eigenvalues > 0][:, ::-1]
            trial_distances = compute_distances(trial_factor)
            if link_weights @ trial_distances > link_weights @ distances:
                break
            step_size /= 2
        else:
            break
        gain = link_weights @ (trial_distances - distances)
        factor, distances = trial_factor, trial_distances
        step_size *= 1.5
        if gain < _TOLERANCE * (link_weights @ distances) or context.is_expired:
            break
    return whitening @ factor


def _compute_differences(points: Float64Array, links: Links) -> tuple[Float64Array, Float64Array]:
    """Return the differences across `links`, or across a subset of many, and their weights normalized to sum 1."""
    links = links.select_constraints(slice(None, None, 1 + len(links) * points.shape[1] // _MAX_DIFFERENCE_CELLS))
    return points[links.rows[:, 0]] - points[links.rows[:, 1]], links.weights / links.weights.sum()


def _solve_damped_system(factor: Float64Array, right_side: Float64Array, damping: float) -> Float64Array:
    """Solve (R'R + `damping` I) x = `right_side` for R = `factor` by conjugate gradients, without forming R'R."""
    shape = (len(right_side), len(right_side))
    operator = LinearOperator(shape, lambda vector: factor.T @ (factor @ vector) + damping * vector, dtype=np.float64)
    return cg(operator, right_side, rtol=1e-6, maxiter=50)[0]


def _project_onto_simplex(values: Float64Array) -> Float64Array:
    """Return the nearest nonnegative vector with sum 1 to `values`, which are in increasing order."""
    shifts = (np.cumsum(values[::-1]) - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - shifts.max(), 0)
