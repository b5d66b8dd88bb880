"""The entry point of the local search: from a problem to row labels."""

from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.group_means import compute_group_means
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.local_search.coloring import find_coloring
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.outliers import search_with_outliers
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.search_problem import Normalization, build_search_problem
from clp.solvers.local_search.state import LIMIT_VIOLATION
from clp.solvers.local_search.strategy import find_best_clustering, resume_from_labels
from clp.solvers.local_search.worker import SearchContext, SearchWorker

# Below this mean squared residual (normalized), single precision cannot resolve the clusters' shape.
_MIN_FLOAT32_RESIDUAL = 1e-10
_LIMIT_MARGIN = 1e-7  # fraction of a mean limit total; a smaller violation's penalty may not outweigh the geometry
_UNIMPROVED_NOTE = (
    "a limit is tighter than floating point resolves, so the search could not improve its valid start;"
    " use `--method exact`"
)
_SETUP_WORK_PER_VALUE = 10  # per coordinate and per link, in units of `SearchScratch.work`


def run_search(
    problem: Problem,
    contraction: Contraction,
    context: RunContext,
    initial_labels: Int32Array | None = None,
    search_limits: SearchLimits | None = None,
) -> SolverResult:
    """Minimize the sum of squares plus the soft penalty, subject to all hard constraints.

    `initial_labels`, one per row, is a warm start. A result without labels does not prove infeasibility. The result
    also has no labels if `context` expires before the first labels are optimized.
    """
    search_limits = search_limits or SearchLimits().scale_work(context.effort)
    if contraction.has_internal_conflict:
        return SolverResult("search", None)
    if problem.max_outliers:

        def search_inliers(subproblem: Problem, labels: Int32Array | None) -> Int32Array | None:
            return run_search(subproblem, contract_must_links(subproblem), context, labels, search_limits).labels

        return search_with_outliers(problem, context, initial_labels, search_inliers)
    blocks = contraction.blocks
    nonempty_count = np.count_nonzero(blocks.row_counts)
    if nonempty_count < problem.k or len(blocks.anchors) > problem.k:
        return SolverResult("search", None)
    setup_work = _SETUP_WORK_PER_VALUE * (problem.points.size + len(contraction.edge_costs))
    if is_grace_exhausted(context, len(blocks), setup_work):
        return SolverResult("search", None)

    normalization = Normalization.from_points(problem.points, can_skip_copy=True)
    worker = _search_normalized(normalization, problem, contraction, context, initial_labels, search_limits)
    mean_residual = worker.state.residuals[:nonempty_count].mean()
    lacks_precision = mean_residual < _MIN_FLOAT32_RESIDUAL * worker.search_problem.radius**2
    if (
        worker.is_valid
        and lacks_precision
        and nonempty_count > problem.k > 1
        and not context.is_expired
        and _has_cluster_variance(blocks.compute_means(problem.points)[:nonempty_count], worker)
    ):
        float64_normalization = Normalization.from_points(problem.points, np.float64)
        retry = _search_normalized(float64_normalization, problem, contraction, context, initial_labels, search_limits)
        if retry.is_valid and not context.is_expired:
            worker = retry

    linear_limits = contraction.linear_limits

    def is_feasible(candidate: SearchWorker) -> bool:
        return candidate.is_valid and not (
            linear_limits.rounded and linear_limits.mark_rounded_violations(candidate.labels, blocks.anchors).any()
        )

    is_marginal = worker.is_valid or 0 < worker.state.totals[LIMIT_VIOLATION] < _LIMIT_MARGIN
    if is_marginal and not is_feasible(worker) and not context.is_expired:
        tightened = replace(contraction, linear_limits=linear_limits.tighten_bounds(_LIMIT_MARGIN))
        retry = _search_normalized(normalization, problem, tightened, context, initial_labels, search_limits)
        if is_feasible(retry):
            worker = retry
        elif (
            initial_labels is not None and not context.is_expired and evaluate_labels(problem, initial_labels).is_valid
        ):
            return SolverResult("search", initial_labels, notes=(_UNIMPROVED_NOTE,))
    if not (is_feasible(worker) and worker.optimized):
        return SolverResult("search", None, infeasible_labels=worker.labels[blocks.block_of_row])
    return SolverResult("search", blocks.expand_labels(worker.labels, problem.k))


def compute_seed_centers(problem: Problem) -> Float64Array:
    """Return the mean of each named cluster's hard and soft seeds, shape (names, dimensions); zero without seeds."""
    label_constraints = problem.label_constraints
    rows = label_constraints.rows[label_constraints.is_positive]
    clusters = label_constraints.clusters[label_constraints.is_positive]
    return compute_group_means(problem.points[rows], clusters, len(problem.names))


def _search_normalized(
    normalization: Normalization,
    problem: Problem,
    contraction: Contraction,
    context: RunContext,
    initial_labels: Int32Array | None,
    search_limits: SearchLimits,
) -> SearchWorker:
    """Search in the coordinates of `normalization`; if the result is infeasible, resume from a graph coloring."""
    search_problem = build_search_problem(problem, contraction, normalization, context)
    seed_clusters = problem.label_constraints.clusters[problem.label_constraints.is_positive]
    has_seeds = np.bincount(seed_clusters, minlength=len(problem.names)) > 0
    initial_centers = normalization.normalize_points(compute_seed_centers(problem)[has_seeds])
    search_context = SearchContext.from_problem(search_problem, initial_centers)
    block_labels = None if initial_labels is None else contraction.blocks.contract_labels(initial_labels)
    worker = find_best_clustering(search_context, search_limits, context, block_labels)
    if worker.is_valid or context.is_expired:
        return worker
    coloring = find_coloring(contraction, context)
    return worker if coloring is None else resume_from_labels(search_context, search_limits, context, coloring)


def _has_cluster_variance(block_means: Float64Array, worker: SearchWorker) -> bool:
    """Return whether some cluster of `worker` contains blocks with different `block_means`."""
    labels = worker.labels[: len(block_means)]
    representatives = np.empty((worker.search_problem.k, block_means.shape[1]))
    representatives[labels] = block_means
    return not np.allclose(representatives[labels], block_means, rtol=1e-14, atol=0)
