"""MPCK-Means (Bilenko, Basu and Mooney, 2004) with one metric for all clusters, re-estimated in each iteration."""

from dataclasses import replace

import numpy as np

from clp.dataset.transforms import LinearTransform
from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import find_blocks
from clp.graph.contraction import contract_must_links
from clp.learning.linear_maps import (
    MAX_FULL_DIMENSIONS,
    compose_linear_transform,
    compute_principal_axes,
    compute_sparse_variances,
    rescale_transform,
)
from clp.learning.metric_learning import apply_learned_transforms
from clp.learning.mixture import compute_cholesky_whitening
from clp.numerics.array_types import Float64Array, Int32Array, PointArray
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.problem.solver_result import SolverResult
from clp.runtime.context import ContextExpiredError, RunContext
from clp.solvers.baselines.kmeans_variants import complete_centers, compute_neighborhood_centers
from clp.solvers.baselines.lloyd import LloydRun, compute_group_means
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.moves import rebuild_state
from clp.solvers.local_search.sequential_assignment import assign_sequentially, clear_assignments

_MAX_ITERATIONS = 100
_RIDGE = 1e-3  # as a fraction of each column's variance; the paper adds a fraction of the trace for the same reason
_IMPORTANCE_ROWS = 2000


def run_mpck_means(job: Job, context: RunContext, is_full_matrix: bool) -> tuple[Job, SolverResult]:
    """Return `job` in the metric that the run ended with, and the clustering."""
    input_points, rng = job.problem.points, context.create_rng()
    projection = LinearTransform(input_points.mean(axis=0, dtype=np.float64), np.ones(input_points.shape[1]))
    if is_full_matrix and input_points.shape[1] > MAX_FULL_DIMENSIONS:
        axes = compute_principal_axes(projection(input_points), min(MAX_FULL_DIMENSIONS, len(input_points)))
        projection = compose_linear_transform(projection, axes)
    problem = replace(job.problem, points=projection(input_points), sparse=None, unit=1.0)
    metric, points, all_rows = projection, problem.points, np.arange(problem.n_rows)
    centers = complete_centers(compute_neighborhood_centers(problem), problem, rng)
    block_of_row = find_blocks(problem).block_of_row
    sparse_variances = compute_sparse_variances(points)
    solver_result, block_labels = None, None
    for iteration in range(1, _MAX_ITERATIONS + 1):
        context.report_progress("iterating", iteration / _MAX_ITERATIONS)
        farthest_pair = _find_farthest_pair(points)
        previous_labels = block_labels
        weighted_problem = _scale_link_weights(problem, points, farthest_pair)
        # Costly cannot-links hold rows where the initial centers put them, so a pass from scratch competes.
        initial_centers = [None] if block_labels is None else [block_labels, None]
        passes = [_run_assignment_step(weighted_problem, centers, start, rng, context) for start in initial_centers]
        pass_result, block_labels = min(passes, key=lambda item: _compute_objective(weighted_problem, item[0]))
        if iteration <= 2 and is_grace_exhausted(context, len(block_labels)):
            raise ContextExpiredError  # the only complete assignment, if any, is that to the initial centers
        if solver_result is None or pass_result.labels is not None:
            solver_result = pass_result
        if previous_labels is not None and (context.is_expired or (block_labels == previous_labels).all()):
            break
        labels = block_labels[block_of_row]
        factors = _estimate_metric(problem, labels, farthest_pair, sparse_variances, is_full_matrix)
        points = np.ascontiguousarray(problem.points @ factors if is_full_matrix else problem.points * factors)
        metric = compose_linear_transform(projection, factors)
        centers = compute_group_means(replace(problem, points=points), all_rows, labels, problem.k)
    assert solver_result is not None
    description = "a full matrix" if is_full_matrix else "a weight per feature"
    note = f"distance mpck ({description}), learned in {format_count(iteration, 'iteration')}"
    rows = all_rows[:: 1 + len(all_rows) // _IMPORTANCE_ROWS]
    transforms = (rescale_transform(metric, input_points[rows]),)
    return apply_learned_transforms(job, "mpck", transforms, (note,), rows, None), solver_result


def _find_farthest_pair(points: PointArray) -> tuple[int, int]:
    """Return two rows that are approximately the farthest apart, in linear time."""
    rows = [0]
    for _ in range(3):
        rows.append(int(((points - points[rows[-1]]) ** 2).sum(axis=1).argmax()))
    return rows[-2], rows[-1]


def _scale_link_weights(problem: Problem, points: PointArray, farthest_pair: tuple[int, int]) -> Problem:
    """Return `problem` on `points` with the paper's costs for violated soft links.

    A must-link costs its squared length, and a cannot-link that of `farthest_pair` less its own. Seeds and group
    constraints have no length, and cost the mean squared distance between two rows.
    """
    links, is_soft = problem.links, ~problem.links.is_hard
    squared_lengths = ((points[links.rows[is_soft, 0]] - points[links.rows[is_soft, 1]]) ** 2).sum(axis=1)
    squared_diameter = ((points[farthest_pair[0]] - points[farthest_pair[1]]) ** 2).sum()
    costs = np.where(links.is_must_link[is_soft], squared_lengths, np.maximum(squared_diameter - squared_lengths, 0))
    unit = 2 * float(points.var(axis=0).sum()) or 1.0
    weights = links.weights.copy()
    weights[is_soft] *= costs / unit
    return replace(problem, points=points, links=replace(links, weights=weights), unit=unit)


def _run_assignment_step(
    problem: Problem, centers: Float64Array, labels: Int32Array | None, rng: np.random.Generator, context: RunContext
) -> tuple[SolverResult, Int32Array]:
    """Assign the blocks in random order, starting from their `labels` if any. Return the result and their labels."""
    contraction = contract_must_links(problem)
    run = LloydRun(problem, contraction, centers, context.disable_progress())
    worker = run.worker
    if labels is None:
        clear_assignments(worker.state)
    else:
        worker.labels[:] = labels
        rebuild_state(worker.search_problem, worker.state)
    rng.shuffle(worker.buffers.all_blocks[: np.count_nonzero(contraction.blocks.row_counts)])
    assign_sequentially(worker.search_problem, worker.state, worker.scratch, worker.buffers.all_blocks)
    solver_result = run.run_iterations("mpck", lambda: True, "MPCK-Means stopped with hard constraints violated")
    return solver_result, worker.labels.copy()


def _compute_objective(problem: Problem, solver_result: SolverResult) -> float:
    return np.inf if solver_result.labels is None else evaluate_labels(problem, solver_result.labels).objective


def _estimate_metric(
    problem: Problem,
    labels: Int32Array,
    farthest_pair: tuple[int, int],
    sparse_variances: Float64Array,
    is_full_matrix: bool,
) -> Float64Array:
    """Return the square root of the inverse of the scatter within clusters and across violated soft links."""
    points, links = problem.points, problem.links
    row_weights = np.ones(len(points)) if problem.row_weights is None else problem.row_weights
    residuals = points - compute_group_means(problem, np.arange(len(points)), labels, problem.k)[labels]
    is_same_cluster = labels[links.rows[:, 0]] == labels[links.rows[:, 1]]
    violated = links.select_constraints(~links.is_hard & (is_same_cluster != links.is_must_link))
    pairs = np.vstack([violated.rows, farthest_pair])
    differences = points[pairs[:, 0]] - points[pairs[:, 1]]
    signs = np.where(violated.is_must_link, 1, -1)
    pair_weights = np.append(signs * violated.weights, violated.weights[~violated.is_must_link].sum())
    variances = points.var(axis=0)
    floors = _RIDGE * (variances + (1e-6 * variances.mean() or 1.0)) + sparse_variances
    # Cannot-links can make the links' part of the scatter negative, so it is clipped at zero.
    if not is_full_matrix:
        scatter = row_weights @ residuals**2 + np.maximum(pair_weights @ differences**2, 0)
        return (scatter / row_weights.sum() + floors) ** -0.5
    eigenvalues, eigenvectors = np.linalg.eigh((differences.T * pair_weights) @ differences)
    scatter = (residuals.T * row_weights) @ residuals + (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T
    return compute_cholesky_whitening(scatter / row_weights.sum() + np.diag(floors))
