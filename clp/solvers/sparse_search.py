"""The local search on sparse features, through a sequence of low-dimensional dense projections.

A row's nearest center depends only on its projection onto the span of the centers. So the search starts on the fixed
projection, and continues in the span of its own centers while the objective on the full features decreases.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clp.dataset.feature_encoding import MAX_LOSSLESS_ROWS, is_projection_lossless
from clp.diagnostics.errors import raise_input_error
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.group_means import build_averaging_matrix
from clp.numerics.sparse_centers import (
    compute_inner_products,
    compute_sparse_squared_distances,
    compute_whitening_matrix,
)
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.problem.solver_result import SolverResult
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND
from clp.solvers.portfolio import run_portfolio

_REFINEMENT_LIMITS = SearchLimits(
    max_restarts=1,
    max_stall_work=0.05 * WORK_PER_MILLISECOND,
    max_work=8 * WORK_PER_MILLISECOND,
    failure_factor=0.1,
    worker_count=1,
)
_INITIAL_LIMITS = SearchLimits(
    max_restart_work=20 * WORK_PER_MILLISECOND,
    max_stall_work=0.3 * WORK_PER_MILLISECOND,
    max_work=100 * WORK_PER_MILLISECOND,
)
_MAX_REFINEMENT_STEPS = 40
_MIN_RELATIVE_GAIN = 1e-6  # a refinement step that gains less is the last
_MAX_MULTISTART_ENTRIES = 2_000_000
# In high dimensions, a clustering can gain this fraction of the objective by fitting noise. So the clustering that was
# propagated from the seeds is preferred unless another is better by more.
_NOISE_GAIN = 5e-4
_PROPAGATION_STEPS = 40
_MAX_PROPAGATION_CELLS = 40_000_000  # (entries + rows + columns) * k; with more rows, fitting noise gains less
_INVERSE_TEMPERATURE = 2.5  # the log odds of a typical row's best cluster over the others
_MIN_SIGNAL_FRACTION = 0.2  # of the variance along a direction between centers, the least that is not taken for noise


def solve_sparse(
    method: str,
    problem: Problem,
    contraction: Contraction,
    context: RunContext,
    initial_labels: Int32Array | None = None,
) -> SolverResult:
    """Solve `problem` by `search`, `auto`, `exact` or `cpsat`. A bound is claimed only if the projection is lossless.

    If `initial_labels`, shape (n_rows,), is given, it is the only starting point; it may violate constraints.
    """
    projected_problem = replace(problem, sparse=None)
    if problem.distances is not None or is_projection_lossless(problem.sparse):
        if initial_labels is None:
            return run_portfolio(method, projected_problem, contraction, context)
        return run_search(projected_problem, contraction, context, initial_labels)
    if problem.objective != "variance":
        message = (
            f"the objective `{problem.objective}` supports text or sparse features for at most {MAX_LOSSLESS_ROWS} rows"
        )
        raise_input_error("E741", message, help="use `minimize variance`, or give the distances with `distances from`")

    # Feasibility does not depend on the features, so the projection suffices to decide it.
    if initial_labels is not None and evaluate_labels(problem, initial_labels).is_valid:
        if context.is_expired:
            return SolverResult("search", None)
        initial_result = SolverResult("search", initial_labels)
    else:
        initial_result = run_search(
            projected_problem, contraction, context, initial_labels, _INITIAL_LIMITS.scale_work(context.effort)
        )
    if initial_result.labels is None and method != "search":
        initial_result = run_portfolio(method, projected_problem, contraction, context)
    if initial_result.labels is None:
        return replace(initial_result, bound=None)

    with limit_blas_threads():
        candidates = [_refine_labels(problem, contraction, context, initial_result.labels)]
        if initial_labels is None:
            candidates += _iterate_restarts(problem, contraction, context, initial_result.labels)
    _, labels = min(candidates, key=lambda candidate: candidate[0])
    note = f"heuristic result without a bound: sparse features support proofs up to {MAX_LOSSLESS_ROWS} rows"
    return SolverResult("search", labels, notes=(note,) if method in ("exact", "cpsat") else ())


def _iterate_restarts(
    problem: Problem, contraction: Contraction, context: RunContext, initial_labels: Int32Array
) -> Iterator[tuple[float, Int32Array]]:
    """Yield (objective, labels) refined from truncated projections, and then from the propagated seeds."""
    for dimensions in _list_truncated_dimensions(problem)[: round(3 * context.effort)]:
        if context.is_expired:
            break
        truncated_problem = replace(problem, points=np.ascontiguousarray(problem.points[:, :dimensions]), sparse=None)
        labels = run_search(
            truncated_problem, contraction, context, search_limits=_INITIAL_LIMITS.scale_work(context.effort)
        ).labels
        if labels is not None:
            yield _refine_labels(problem, contraction, context, labels)
    propagated_labels = _propagate_seeds(problem, initial_labels, context)
    if propagated_labels is not None:
        objective, refined_labels = _refine_labels(problem, contraction, context, propagated_labels)
        yield objective * (1 - _NOISE_GAIN), refined_labels


def _list_truncated_dimensions(problem: Problem) -> list[int]:
    """List numbers of leading components to restart on. They contain less noise, and lead to other local optima."""
    if problem.k == 1 or problem.sparse.nnz > _MAX_MULTISTART_ENTRIES:
        return []
    candidates = [factor * (problem.k + 1) for factor in (1, 2, 4)]
    return [dimensions for dimensions in candidates if dimensions < problem.points.shape[1]]


def _propagate_seeds(problem: Problem, labels: Int32Array, context: RunContext) -> Int32Array | None:
    """Return labels from soft memberships propagated from the seeds. Clusters without seeds start as in `labels`.

    Hard assignments based on a few seeds reinforce their own errors, which soft ones avoid. Returns None if there are
    no seeds, the problem is too large, a cluster ends empty or `context` expires.
    """
    matrix = problem.sparse
    k = problem.k
    seeds = problem.label_constraints.select_constraints(problem.label_constraints.is_positive)
    if not len(seeds) or k == 1 or (matrix.nnz + sum(matrix.shape)) * k > _MAX_PROPAGATION_CELLS:
        return None
    is_unseeded = np.bincount(seeds.clusters, minlength=k) == 0
    memberships = np.where(is_unseeded, np.maximum(labels[:, None] == np.arange(k), 1 / k), 1 / k)
    row_weights = problem.effective_row_weights
    squared_norms = matrix.power(2).sum(axis=1)
    for _ in range(_PROPAGATION_STEPS):
        if context.is_expired:
            return None
        memberships[seeds.rows] = seeds.clusters[:, None] == np.arange(k)
        center_weights = memberships * row_weights[:, None]
        center_weights /= np.maximum(center_weights.sum(axis=0), 1e-300)
        # Each row's inner products with the centers, without its own contribution to them.
        similarities = matrix @ (matrix.T @ center_weights) - squared_norms[:, None] * center_weights
        similarities -= similarities.mean(axis=0)
        similarities -= similarities.mean(axis=1, keepdims=True)
        similarities *= _INVERSE_TEMPERATURE / (np.sqrt(k * np.mean(similarities**2)) or 1.0)
        odds = np.exp(similarities - similarities.max(axis=1, keepdims=True))
        memberships = (memberships + odds / odds.sum(axis=1, keepdims=True)) / 2
    propagated_labels = memberships.argmax(axis=1).astype(np.int32)
    propagated_labels[seeds.rows] = seeds.clusters
    return propagated_labels if np.bincount(propagated_labels, minlength=k).all() else None


def _refine_labels(
    problem: Problem, contraction: Contraction, context: RunContext, labels: Int32Array
) -> tuple[float, Int32Array]:
    """Search repeatedly in the span of the centers, from `labels`.

    Returns the best objective on the full features, which is infinite for infeasible labels, and those labels.
    """
    objective, labels = _evaluate_with_outlier_update(problem, labels)
    search_limits = _REFINEMENT_LIMITS.scale_work(context.effort)
    for step in range(_MAX_REFINEMENT_STEPS):
        if context.is_expired:
            break
        context.report_progress("refining on all terms", step / _MAX_REFINEMENT_STEPS)
        projected_problem = replace(problem, points=_project_onto_centers(problem, labels), sparse=None)
        new_labels = run_search(projected_problem, contraction, context, labels, search_limits).labels
        if new_labels is None or np.array_equal(new_labels, labels):
            break
        new_objective, new_labels = _evaluate_with_outlier_update(problem, new_labels)
        gain = objective - new_objective if new_objective < np.inf else 0.0
        if gain > 0:
            objective, labels = new_objective, new_labels
        if gain <= _MIN_RELATIVE_GAIN / context.effort**2 * objective:
            break
    return objective, labels


def _project_onto_centers(problem: Problem, labels: Int32Array) -> Float64Array:
    """Return the rows in the span of the centers of `labels`, each without its own contribution to its center.

    In high dimensions that contribution exceeds a row's similarity to any cluster, and would prevent it from moving.
    """
    matrix = problem.sparse
    averaging = build_averaging_matrix(labels, problem.k, problem.row_weights)
    inner_products = compute_inner_products(matrix, averaging @ matrix)
    # The origin is the mean of the centers, so that an offset in the data does not count as a row's contribution.
    origin_products = inner_products.mean(axis=1)
    squared_norms = matrix.power(2).sum(axis=1) - 2 * origin_products + (averaging @ origin_products).mean()
    inner_products -= origin_products[:, None]
    inner_products -= (averaging @ inner_products).mean(axis=0)
    whitening = compute_whitening_matrix(averaging @ inner_products)
    points = (inner_products - (averaging.T.toarray() * squared_norms[:, None])) @ whitening
    # Removing the contributions shrinks the distances between centers. Undo that, so that weights keep their scale.
    signal_fractions, axes = np.linalg.eigh(whitening.T @ (averaging @ points))
    return np.ascontiguousarray(points @ (axes / np.sqrt(np.maximum(signal_fractions, _MIN_SIGNAL_FRACTION))))


def _evaluate_with_outlier_update(problem: Problem, labels: Int32Array) -> tuple[float, Int32Array]:
    """Return the objective on the full features and the labels, with the outliers reselected if that is better.

    A projection hides most of an outlier's distance, so the search selects them poorly.
    """
    candidates = [labels, _reselect_outliers(problem, labels)] if problem.max_outliers else [labels]
    evaluations = [evaluate_labels(problem, candidate) for candidate in candidates]
    objectives = [evaluation.objective if evaluation.is_valid else np.inf for evaluation in evaluations]
    return min(objectives), candidates[int(np.argmin(objectives))]


def _reselect_outliers(problem: Problem, labels: Int32Array) -> Int32Array:
    """Return `labels` with the `max_outliers` unprotected rows of highest cost on the full features as outliers."""
    matrix = problem.sparse
    centers = build_averaging_matrix(labels, problem.k, problem.row_weights) @ matrix
    squared_distances = compute_sparse_squared_distances(matrix, centers)
    labels = np.where(labels == OUTLIER, squared_distances.argmin(axis=1), labels).astype(np.int32)
    row_costs = squared_distances[np.arange(len(labels)), labels]
    row_costs *= problem.effective_row_weights
    candidates = np.flatnonzero(~find_protected_rows(problem))
    labels[candidates[np.argsort(-row_costs[candidates], kind="stable")[: problem.max_outliers]]] = OUTLIER
    return labels
