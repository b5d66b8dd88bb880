"""The weight unit: the objective cost of violating a soft constraint of weight 1."""

import math
from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER, Problem
from clp.runtime.context import ContextExpiredError, RunContext
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND

_SEARCH_LIMITS = SearchLimits(
    max_restarts=1,
    max_stall_work=0.1 * WORK_PER_MILLISECOND,
    max_work=50 * WORK_PER_MILLISECOND,
    failure_factor=0.2,
    worker_count=1,
)
_VARIANCE_FACTOR = 8
_MIN_RELATIVE_UNIT = 1e-9  # of the rows' variance, for clusters with zero variance
_EMBEDDED_ROW_COUNT = 500
_CHUNK_WORK = 10 * WORK_PER_MILLISECOND


def ensure_weight_unit(problem: Problem, context: RunContext | None = None) -> Problem:
    """Return `problem` with its unit: 8 times the mean squared residual toward each row's second-nearest center.

    The centers come from unconstrained k-means with a fixed seed, on a sample if `problem` is large.
    Under `maximize variance`, the unit is what a random swap between two clusters with equal means costs on average.
    `context` supplies only the deadline; raises `ContextExpiredError` if that k-means is aborted.
    """
    if problem.unit is not None:
        return problem
    points = _sample_centered_points(problem)
    if problem.objective == "diversity":
        swap_cost = 4 * (points**2).sum(axis=1).mean() * problem.k / problem.n_rows
        return replace(problem, unit=float(swap_cost * problem.effective_row_weights.mean()) or 1.0)
    max_outliers = math.ceil(problem.max_outliers * len(points) / problem.n_rows)
    unconstrained = Problem(points, min(problem.k, len(points)), max_outliers=max_outliers)
    context = replace((context or RunContext()).disable_progress(), seed=0, thread_count=1)
    labels = run_search(unconstrained, contract_must_links(unconstrained), context, search_limits=_SEARCH_LIMITS).labels
    if labels is None:
        context.raise_if_expired()
    assert labels is not None, "an unconstrained search always returns labels"
    centers = evaluate_labels(unconstrained, labels).centers
    points = points[labels != OUTLIER]
    labels = labels[labels != OUTLIER]
    residuals = points - centers[labels]
    directions = centers[_find_second_nearest(points, labels, centers, context)] - centers[labels]
    squared_norms = (directions**2).sum(axis=1)
    projections = (residuals * directions).sum(axis=1)
    directional_variance = (projections**2 / np.where(squared_norms > 0, squared_norms, 1)).mean()
    min_unit = _MIN_RELATIVE_UNIT * (points**2).sum(axis=1).mean() or 1.0
    # Clusters that differ by a category have no variance across their boundary, which would make the unit zero.
    unit = max(_VARIANCE_FACTOR * max(directional_variance, (residuals**2).mean()), min_unit)
    if problem.objective == "medoids":
        # A distance changes by the change in its square divided by twice the distance.
        unit /= 2 * math.sqrt(max((residuals**2).sum(axis=1).mean(), min_unit))
    if problem.row_weights is not None:
        unit *= problem.row_weights.mean()
    return replace(problem, unit=float(unit))


def _find_second_nearest(
    points: Float64Array, labels: Int32Array, centers: Float64Array, context: RunContext
) -> Int64Array:
    """Return each point's nearest center other than that of its label, in chunks of bounded time and memory."""
    squared_norms = (centers**2).sum(axis=1)
    chunk_size = 1 + _CHUNK_WORK // max(centers.size, 8 * len(centers))
    nearest = np.empty(len(points), np.int64)
    for start in range(0, len(points), chunk_size):
        if is_grace_exhausted(context, len(points), min(len(points), chunk_size) * centers.size):
            raise ContextExpiredError
        chunk = slice(start, start + chunk_size)
        scores = squared_norms - 2 * np.einsum("id,cd->ic", points[chunk], centers)
        scores[np.arange(len(scores)), labels[chunk]] = np.inf
        nearest[chunk] = scores.argmin(axis=1)
    return nearest


def sample_unit_rows(problem: Problem) -> Int64Array:
    """Return the sorted indices of the fixed sample on which the unit is estimated."""
    size = max(1000, min(50 * problem.k, 5000 + 5 * problem.k)) if problem.distances is None else _EMBEDDED_ROW_COUNT
    if size >= problem.n_rows:
        return np.arange(problem.n_rows)
    return np.sort(np.random.default_rng(0).choice(problem.n_rows, size, replace=False))


def _sample_centered_points(problem: Problem) -> Float64Array:
    """Return centered points for the sampled rows; a distance matrix is embedded by classical scaling."""
    rows = sample_unit_rows(problem)
    if problem.distances is None:
        points = problem.points[rows].astype(np.float64)
        return points - points.mean(axis=0)
    squared_distances = problem.distances[np.ix_(rows, rows)] ** 2
    centered = squared_distances - squared_distances.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh((centered.mean(axis=1, keepdims=True) - centered) / 2)
    return np.ascontiguousarray((eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, -32:])
