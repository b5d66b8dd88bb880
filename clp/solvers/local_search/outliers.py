"""Search with outliers: alternate clustering the inliers with reselecting the outliers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.problem.row_subset import select_problem_rows
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RandomStream, RunContext
from clp.solvers.local_search.nearest_center import find_nearest_centers

# Maps a problem without outliers and optional initial labels to feasible labels, or None.
type InlierSearch = Callable[[Problem, Int32Array | None], Int32Array | None]

_MAX_ITERATIONS = 20
_MIN_RELATIVE_GAIN = 1e-4  # of the objective, per iteration
_SMALL_ROW_THRESHOLD = 5_000
_SAMPLE_COUNT = 3


class _Solution(NamedTuple):
    objective: float
    labels: Int32Array


def search_with_outliers(
    problem: Problem, context: RunContext, initial_labels: Int32Array | None, search_inliers: InlierSearch
) -> SolverResult:
    """Select up to `problem.max_outliers` outliers, and cluster the other rows with `search_inliers`.

    Without `initial_labels`, the most isolated rows start as outliers, since they would otherwise attract centers.
    """
    search = _OutlierSearch(problem, context, search_inliers)
    if initial_labels is None:
        outlier_mask = search.select_outliers(_compute_isolation_scores(problem, context))
    else:
        outlier_mask = (initial_labels == OUTLIER) & search.candidate_mask
    solutions = [search.optimize_outliers(outlier_mask, initial_labels)]
    is_small_cold_start = initial_labels is None and problem.n_rows <= _SMALL_ROW_THRESHOLD
    if not context.is_expired and (solutions[0] is None or is_small_cold_start):
        solutions.append(search.optimize_outliers(np.zeros(problem.n_rows, np.bool_), None))
    # A hard limit may be feasible only without the rows that contribute most to it.
    for limit in problem.limits:
        if limit.is_hard and limit.denominators is None and not any(solutions) and not context.is_expired:
            solutions.append(search.optimize_outliers(search.select_outliers(limit.values), None))
    best = min(filter(None, solutions), key=lambda solution: solution.objective, default=None)
    return SolverResult("search", None if best is None else best.labels)


class _OutlierSearch:
    def __init__(self, problem: Problem, context: RunContext, search_inliers: InlierSearch) -> None:
        self.problem = problem
        self.context = context
        self.search_inliers = search_inliers
        self.candidate_mask = ~find_protected_rows(problem)

    def select_outliers(self, gains: Float64Array) -> BoolArray:
        """Mark the candidates with the largest `gains`, leaving enough rows for k clusters and their lower bounds."""
        problem = self.problem
        rows = np.flatnonzero(self.candidate_mask & (gains > 0))
        if len(rows) > problem.max_outliers:
            rows = rows[np.argpartition(-gains[rows], problem.max_outliers)[: problem.max_outliers]]
        rows = rows[np.argsort(-gains[rows], kind="stable")][: max(problem.n_rows - problem.k, 0)]
        for limit in problem.limits:
            if limit.is_hard and limit.denominators is None and limit.lower_bound > 0:
                slack = limit.values.sum() - limit.lower_bound * (problem.k if limit.cluster is None else 1)
                rows = rows[(np.cumsum(limit.values[rows]) <= slack) | (limit.values[rows] <= 0)]
        outlier_mask = np.zeros(problem.n_rows, np.bool_)
        outlier_mask[rows] = True
        return outlier_mask

    def optimize_outliers(self, outlier_mask: BoolArray, initial_labels: Int32Array | None) -> _Solution | None:
        """Start from `outlier_mask` and iterate while the objective improves; return None if no labels are found."""
        best = self._cluster_inliers(outlier_mask, initial_labels)
        for _ in range(_MAX_ITERATIONS):
            if best is None or self.context.is_expired:
                break
            labels, gains = _compute_removal_gains(self.problem, best.labels)
            outlier_mask = self.select_outliers(gains)
            if (outlier_mask == (best.labels == OUTLIER)).all():
                break
            candidate = self._cluster_inliers(outlier_mask, labels)
            if candidate is None or candidate.objective >= best.objective:
                break
            gain = best.objective - candidate.objective
            best = candidate
            if gain < _MIN_RELATIVE_GAIN * best.objective:
                break
        return best

    def _cluster_inliers(self, outlier_mask: BoolArray, initial_labels: Int32Array | None) -> _Solution | None:
        subproblem = select_problem_rows(self.problem, ~outlier_mask)
        warm_start = None if initial_labels is None else np.maximum(initial_labels[~outlier_mask], 0)
        inlier_labels = self.search_inliers(subproblem, warm_start)
        if inlier_labels is None:
            return None
        labels = np.full(self.problem.n_rows, OUTLIER, np.int32)
        labels[~outlier_mask] = inlier_labels
        return _Solution(evaluate_labels(self.problem, labels).objective, labels)


def _compute_isolation_scores(problem: Problem, context: RunContext) -> Float64Array:
    """Return each row's weighted squared distance to the nearest row of a random sample.

    The median over several samples is robust to an outlier in one of them.
    """
    rng = context.create_rng(RandomStream.OUTLIER_SEARCH)
    sample_size = max(1, min(8 * problem.k + 24, problem.n_rows // _SAMPLE_COUNT))
    samples = np.resize(rng.permutation(problem.n_rows), (_SAMPLE_COUNT, sample_size))
    squared_distances = [find_nearest_centers(problem.points, problem.points[rows], context)[1] for rows in samples]
    return np.median(squared_distances, axis=0) * problem.effective_row_weights


def _compute_removal_gains(problem: Problem, labels: Int32Array) -> tuple[Int32Array, Float64Array]:
    """Return `labels` with each outlier in its nearest cluster, and the objective gain from removing each row."""
    is_outlier = labels == OUTLIER
    centers = evaluate_labels(problem, labels).centers
    weights = problem.effective_row_weights
    total_weights = np.bincount(labels[~is_outlier], weights[~is_outlier], problem.k)
    labels = labels.copy()
    labels[is_outlier] = find_nearest_centers(problem.points[is_outlier], centers, RunContext(thread_count=1))[0]
    squared_distances = np.empty(len(labels))
    chunk_size = 1 + 2**18 // max(centers.shape[1], 1)
    for start in range(0, len(labels), chunk_size):
        chunk = slice(start, start + chunk_size)
        differences = problem.points[chunk] - centers[labels[chunk]]
        squared_distances[chunk] = np.einsum("id,id->i", differences, differences)
    updated_weights = total_weights[labels] + np.where(is_outlier, weights, -weights)
    gains = squared_distances * weights * total_weights[labels] / np.where(updated_weights > 0, updated_weights, np.inf)
    if problem.has_soft_constraints:
        gains += (problem.unit or 0.0) * _compute_penalty_gains(problem, labels)
    return labels, gains


def _compute_penalty_gains(problem: Problem, labels: Int32Array) -> Float64Array:
    """Return the soft penalty saved by removing each row. An outlier satisfies cannot-links and violates must-links."""
    row_count = len(labels)
    gains = np.zeros(row_count)

    links = problem.links.select_constraints(~problem.links.is_hard)
    is_same_cluster = labels[links.rows[:, 0]] == labels[links.rows[:, 1]]
    link_gains = is_same_cluster * np.where(links.is_must_link, -links.weights, links.weights)
    for endpoints in links.rows.T:
        gains += np.bincount(endpoints, link_gains, row_count)

    label_constraints = problem.label_constraints
    is_in_cluster = labels[label_constraints.rows] == label_constraints.clusters
    active = label_constraints.select_constraints(~label_constraints.is_hard & is_in_cluster)
    gains += np.bincount(active.rows, np.where(active.is_positive, -active.weights, active.weights), row_count)

    for groups in problem.group_constraints:
        if groups.weights is not None:
            sets = groups.sets
            keys = sets.set_indices.astype(np.int64) * problem.k + labels[sets.indices]
            cells = np.unique(keys, return_inverse=True)[1]
            cell_sizes = np.bincount(cells)[cells]
            cell_weights = np.bincount(cells, groups.weights)[cells]
            penalties = groups.signs[sets.set_indices] * ((cell_sizes - 2) * groups.weights + cell_weights) / 2
            gains += np.bincount(sets.indices, -penalties if groups.is_must_link else penalties, row_count)
    return gains
