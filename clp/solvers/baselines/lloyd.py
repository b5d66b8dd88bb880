"""Lloyd's algorithm on the local search's state, with the assignment step supplied by the caller."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from clp.graph.contraction import Contraction
from clp.numerics import group_means
from clp.numerics.array_types import Float64Array, PointArray
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.local_search.moves import rebuild_state
from clp.solvers.local_search.search_problem import Normalization, build_search_problem
from clp.solvers.local_search.worker import SearchContext, SearchWorker
lazy from clp.numerics.sparse_centers import compute_inner_products, compute_whitening_matrix
lazy from clp.runtime.blas_threads import limit_blas_threads

_MAX_ITERATIONS = 300
_GRACE_ITERATIONS = 10  # a run with fewer continues after expiry, within the grace budget
_WORK_PER_COORDINATE = 3  # of recomputing the means, in units of `SearchScratch.work`


def compute_group_means(problem: Problem, rows: Any, groups: Any, group_count: int) -> Float64Array:
    """Return the weighted mean of the `rows` in each group, shape (group_count, features).

    `groups` gives the group of each of `rows`. Sparse features are averaged in full, not as their projection.
    """
    weights = np.maximum(problem.effective_row_weights[rows], 1e-100)
    if problem.sparse is None:
        return group_means.compute_group_means(problem.points[rows], groups, group_count, weights)
    fractions = group_means.compute_weight_fractions(groups, weights)
    return (csr_array((fractions, (groups, rows)), (group_count, problem.n_rows)) @ problem.sparse).toarray()


class LloydRun:
    """One run from `centers`, shape (k, features). The caller's assignment step writes the labels of `worker`."""

    def __init__(self, problem: Problem, contraction: Contraction, centers: Float64Array, context: RunContext) -> None:
        self._problem = problem
        self._contraction = contraction
        self._context = context
        self._points, centers = self._project_onto_centers(centers)
        self._normalization = Normalization.from_points(self._points)
        dense_problem = replace(problem, points=self._points)
        search_problem = build_search_problem(dense_problem, contraction, self._normalization, context)
        normalized_centers = self._normalization.normalize_points(centers)
        search_context = SearchContext.from_problem(search_problem, normalized_centers)
        self.worker = SearchWorker(search_context, context, context.seed)
        self.worker.state.centers[:, : problem.k] = normalized_centers.T
        self.worker.state.residuals[:] = -1  # remains for a block that the assignment step never visits

    def get_normalized_points(self, rows: Any) -> PointArray:
        """Return the points of `rows` in the coordinates of `worker`."""
        return self._normalization.normalize_points(self._points[rows])

    def run_iterations(self, method: str, assign_blocks: Callable[[], bool], failure_message: str) -> SolverResult:
        """Alternate `assign_blocks`, which returns whether it succeeded, with the mean update until no label changes.

        The assignment to the initial centers is returned only if it is a fixed point or is followed by another.
        A result without labels has `failure_message` as its note.
        """
        failure = SolverResult(method, None, notes=(f"{failure_message}; `--method search` can revise assignments",))
        worker = self.worker
        feasible_labels = None
        for iteration in range(_MAX_ITERATIONS):
            self._context.report_progress("iterating", iteration / _MAX_ITERATIONS)
            previous_labels = worker.labels.copy()
            is_assigned = assign_blocks()
            if worker.is_aborted(_WORK_PER_COORDINATE * worker.search_problem.points.size):
                break
            if not is_assigned:
                return failure
            rebuild_state(worker.search_problem, worker.state)
            self._fill_empty_clusters()
            if worker.is_valid:
                feasible_labels = worker.labels.copy()
            has_converged = (worker.labels == previous_labels).all()
            worker.optimized = has_converged or iteration > 0
            if has_converged or (self._context.is_expired and iteration >= _GRACE_ITERATIONS):
                break
            if self._problem.sparse is not None:
                self._update_projection()
        if feasible_labels is None or not worker.optimized:
            return failure
        return SolverResult(method, self._contraction.blocks.expand_labels(feasible_labels, worker.search_problem.k))

    def _project_onto_centers(self, centers: Float64Array) -> tuple[PointArray, Float64Array]:
        """Return dense rows and `centers`. Sparse rows are projected onto the affine span of `centers`.

        The projection preserves the differences between a row's squared distances to the centers.
        """
        if self._problem.sparse is None:
            return self._problem.points, centers
        origin = centers.mean(axis=0)
        directions = centers - origin
        with limit_blas_threads():
            gram_matrix = directions @ directions.T
            whitening = compute_whitening_matrix(gram_matrix)
            inner_products = compute_inner_products(self._problem.sparse, directions) - directions @ origin
            return inner_products @ whitening, gram_matrix @ whitening

    def _update_projection(self) -> None:
        """Project the sparse rows onto the span of the current means, and rebuild the worker's state."""
        problem = self._problem
        worker = self.worker
        labels = worker.labels[self._contraction.blocks.block_of_row]
        centers = compute_group_means(problem, np.arange(problem.n_rows), labels, problem.k)
        self._points, _ = self._project_onto_centers(centers)
        dense_problem = replace(problem, points=self._points)
        search_problem = build_search_problem(dense_problem, self._contraction, self._normalization, self._context)
        worker.search_problem.points[:] = search_problem.points
        rebuild_state(worker.search_problem, worker.state)

    def _fill_empty_clusters(self) -> None:
        """Move the block with the largest residual into each empty cluster.

        The papers do not specify this case, but a result must have exactly k clusters.
        """
        search_problem = self.worker.search_problem
        state = self.worker.state
        work = _WORK_PER_COORDINATE * search_problem.points.size + 10 * len(search_problem.weights)
        for cluster in np.flatnonzero(state.block_counts == 0):
            if self.worker.is_aborted(work):
                return
            is_movable = (state.block_counts[state.labels] > 1) & (search_problem.weights > 0)
            residuals = np.where(is_movable, state.residuals, -1)
            if residuals.max() >= 0:
                state.labels[residuals.argmax()] = cluster
                rebuild_state(search_problem, state)
