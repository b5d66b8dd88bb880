"""The probability of each cluster for each row of a clustering, and for new rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from clp.dataset.classifiers import ModelAverage, recover_probabilities
from clp.diagnostics.errors import raise_input_error
from clp.graph.belief_propagation import BeliefPropagation
from clp.graph.supervision import build_supervision
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import Calibration, compute_softmax, match_columns, normalize_rows
from clp.problem.definition import Problem
lazy from clp.numerics.group_means import build_averaging_matrix
lazy from clp.numerics.sparse_centers import compute_sparse_squared_distances
lazy from clp.problem.job import Job

_SWEEP_COUNT = 8
_MAX_VARIANCE_ROWS = 5000
_MAX_CALIBRATION_LINKS = 5000
_LOG_EXPONENT_INTERCEPT, _LOG_EXPONENT_SLOPE = -3.6, 0.9  # fitted on the development sets of `benchmarks.learning`


@dataclass(frozen=True, slots=True, eq=False)
class ProbabilityModel:
    """Maps points of the space in which a clustering was solved to the probabilities of its clusters.

    If that space consists of learned probabilities, `columns` is each cluster's coordinate. Otherwise the clusters
    are Gaussians of one `variance` around `centers`.
    """

    centers: Any  # (k, dimensions), dense or CSR
    columns: Int64Array | None = None
    variance: float = 1.0
    calibration: Calibration | None = None

    def compute_probabilities(self, points: Any) -> Float64Array:
        """Return the probabilities, shape (rows, k), of the dense or CSR array `points`."""
        if self.columns is not None:
            return normalize_rows(recover_probabilities(points)[:, self.columns] + 1e-300)
        probabilities = compute_softmax(_compute_center_distances(points, self.centers) / (-2 * self.variance))
        return np.asarray(probabilities if self.calibration is None else self.calibration(probabilities), np.float64)


def has_probabilities(problem: Problem) -> bool:
    """Return whether the rows of `problem` are points that belong near one of a fixed number of centers."""
    is_geometric = problem.distances is None and problem.objective not in ("penalty", "diversity")
    return is_geometric and problem.distance_threshold is None


def validate_has_probabilities(problem: Problem) -> None:
    """Raise `InputError` unless `has_probabilities(problem)`."""
    if not has_probabilities(problem):
        raise_no_probabilities_error()


def raise_no_probabilities_error() -> NoReturn:
    notes = ["they are not defined under `distances from`, `features none`, `maximize variance` or `clusters any`"]
    raise_input_error("E703", "row probabilities need clusters that surround centers in the features", notes=notes)


def fit_probability_model(job: Job, labels: Int32Array, names: tuple[str, ...]) -> ProbabilityModel:
    """Return the model for the clusters `labels`, which index `names`, calibrated on the constraints of `job`."""
    problem, k = job.problem, len(names)
    validate_has_probabilities(problem)
    points = _get_points(problem)
    centers = build_averaging_matrix(labels, k, problem.row_weights) @ points
    if job.learned is not None and job.learned.transforms and isinstance(job.learned.transforms[-1], ModelAverage):
        return ProbabilityModel(centers, match_columns(centers))
    rows = np.flatnonzero(labels >= 0)[:: 1 + len(labels) // _MAX_VARIANCE_ROWS]
    model = ProbabilityModel(centers, variance=_estimate_variance(points[rows], centers))
    propagation = _build_propagation(problem, names, _MAX_CALIBRATION_LINKS)
    if not len(propagation.rows):
        return model
    # A center depends little on any one row, so the constrained rows can stand for held-out ones.
    probabilities = model.compute_probabilities(points[propagation.rows])
    propagation.condition_constrained_rows(probabilities, _SWEEP_COUNT)
    log_exponent = _estimate_log_exponent(model.compute_probabilities(points[rows]))
    calibration = Calibration.from_evidence(probabilities, propagation.compute_evidence(), log_exponent)
    return replace(model, calibration=calibration)


def compute_row_probabilities(model: ProbabilityModel, problem: Problem, names: tuple[str, ...]) -> Float64Array:
    """Return the probabilities of the rows of `problem`, shape (rows, k), given their features and constraints."""
    probabilities = model.compute_probabilities(_get_points(problem))
    if model.columns is None:  # learned probabilities already reflect the constraints
        propagation = _build_propagation(problem, names)
        probabilities[propagation.rows] = propagation.compute_marginals(probabilities, _SWEEP_COUNT)
    return probabilities


def _estimate_log_exponent(probabilities: Float64Array) -> float:
    """Return the prior mean of the log calibration exponent. The more clusters overlap, the less they match classes."""
    k = probabilities.shape[1]
    certainty = float(np.clip((probabilities.max(axis=1).mean() * k - 1) / max(k - 1, 1), 0.02, 0.98))
    return _LOG_EXPONENT_INTERCEPT + _LOG_EXPONENT_SLOPE * math.log(certainty / (1 - certainty))


def _get_points(problem: Problem) -> Any:
    return problem.points if problem.sparse is None else problem.sparse


def _compute_center_distances(points: Any, centers: Any) -> Float64Array:
    if isinstance(points, np.ndarray):
        return compute_squared_distances(points, centers)
    return compute_sparse_squared_distances(points, centers)


def _estimate_variance(points: Any, centers: Any) -> float:
    """Return the mean squared residual of `points` along the line from their nearest to their second nearest center."""
    if centers.shape[0] < 2:
        return 1.0
    squared_distances = _compute_center_distances(points, centers)
    nearest = np.argpartition(squared_distances, 1, axis=1)[:, :2]
    first, second = np.take_along_axis(squared_distances, nearest, axis=1).T
    separations = _compute_center_distances(centers, centers)[nearest[:, 0], nearest[:, 1]] + 1e-300
    squared_residuals = (first - second + separations) ** 2 / (4 * separations)
    variance = float(np.minimum(squared_residuals, first).mean())
    return max(variance, 1e-6 * float(separations.mean()), 1e-300)


def _build_propagation(problem: Problem, names: tuple[str, ...], max_links: int | None = None) -> BeliefPropagation:
    """Return belief propagation over the constraints of `problem`, with the clusters numbered as in `names`."""
    supervision = build_supervision(problem, np.random.default_rng(0), max_links)
    index_of_name = {name: index for index, name in enumerate(names)}
    clusters = np.array([index_of_name.get(name, -1) for name in problem.names], np.int32)[supervision.labels.clusters]
    labels = replace(supervision.labels, clusters=clusters).select_constraints(clusters >= 0)
    return BeliefPropagation(replace(supervision, labels=labels), len(names))
