"""Initial centers for many blocks, from samples of increasing size. Links and rules are ignored."""

import math
from dataclasses import replace

import numpy as np

from clp.numerics.array_types import Float32Array, Float64Array, PointArray
from clp.runtime.context import RandomStream, RunContext
from clp.solvers.local_search.iterated_search import initialize_state
from clp.solvers.local_search.parallel_descent import ParallelDescent
from clp.solvers.local_search.restarts import SearchLimits, search_with_restarts
from clp.solvers.local_search.search_problem import SearchProblem, build_empty_limits, build_unconstrained_problem
from clp.solvers.local_search.split_merge import compute_split_merge_ratio
from clp.solvers.local_search.state import WORK_PER_MILLISECOND, pad_to_simd_width
from clp.solvers.local_search.stochastic_descent import assign_by_dot_products, refine_centers
from clp.solvers.local_search.worker import SearchContext, SearchWorker

_SAMPLE_SEARCH_LIMITS = SearchLimits(
    max_restart_work=10 * WORK_PER_MILLISECOND,
    max_stall_work=0.3 * WORK_PER_MILLISECOND,
    max_work=300 * WORK_PER_MILLISECOND,
)
_SAMPLE_WORK_PER_ROW = 800  # per row of the full data, so that the sample never dominates the run time
_MAX_PRELIMINARY_WORK = 50 * WORK_PER_MILLISECOND  # unless there are limits
_MIN_RESTART_WORK = 4 * WORK_PER_MILLISECOND  # less would not improve on split-and-merge
_LEVEL_RATIO = 8
_MAX_RESAMPLINGS = 4
_DISTANT_COST_FACTOR = 10  # times the mean cost
_MIN_DISTANT_COST = 0.2  # relative to the mean cost of a cluster; a lower effort raises it
_MAX_IGNORED_COST = 0.25  # as a fraction of the total, at any effort
_MAX_SAMPLE_COST_ERROR = 0.02
_MIN_DOT_PRODUCT_COST = 1e-4  # relative to the centers' squared norms; single precision cannot resolve a smaller cost
_SPLIT_MERGE_RATIOS = (0.11, 0.17)  # the range in which the passes grow to their maximum
_MAX_PASS_COUNT = 12
_SPLIT_MERGE_ITERATIONS = 10
_EXPENSIVE_SPLIT_MERGE_ITERATIONS = 30
_GREEDY_DRAW_COUNT = 8
_EXPENSIVE_SWEEP_THRESHOLD = 6e7  # multiplications


def compute_sample_size(k: int) -> int:
    return max(4000, min(150 * k, 15_000 + 20 * k))


def is_sweep_expensive(search_problem: SearchProblem) -> bool:
    """Return whether a sweep is too slow for iterated local search, which relocates one center at a time."""
    work_per_block = pad_to_simd_width(search_problem.k) * (search_problem.points.shape[1] + 8)
    return len(search_problem.weights) * work_per_block > _EXPENSIVE_SWEEP_THRESHOLD


def initialize_from_samples(search_context: SearchContext, context: RunContext) -> ParallelDescent:
    """Return a descent whose blocks are assigned to the centers found on samples."""
    search_problem = search_context.search_problem
    weights = search_problem.weights
    rng = context.create_rng()
    sample_size = compute_sample_size(search_problem.k)
    descent = ParallelDescent(search_context, context)
    sample = _draw_sample(search_problem, weights, sample_size, rng)
    solution = _solve_sample(sample, search_context.initial_centers, context, is_preliminary=True)
    # Heavy tails need another sample, which would discard the refined centers.
    is_refined = not _has_distant_blocks(solution, context.effort)
    _assign_blocks(descent, solution, _count_passes(solution, context) if is_refined else 0)

    if (resampled := _resample_by_cost(descent, solution, rng)) is not solution:
        solution, is_refined = resampled, False
    if context.is_expired:
        return descent

    total_cost = _compute_total_cost(descent.worker)
    if not solution.state.limit_totals.size:
        if not is_refined and (pass_count := _count_passes(solution, context)):
            _assign_blocks(descent, solution, pass_count)
            if _compute_total_cost(descent.worker) > total_cost and not context.is_expired:
                _assign_blocks(descent, solution)
    elif len(weights) > 2 * _LEVEL_RATIO * sample_size and total_cost > 0:
        costs = (descent.worker.state.residuals + total_cost / weights.sum()) * weights
        sample = _draw_sample(search_problem, costs, len(weights) // _LEVEL_RATIO, rng)
        coarse = ParallelDescent(SearchContext.from_problem(sample, search_context.initial_centers), context)
        coarse.initialize_from_sample(solution)
        coarse.run_descent(tolerance_factor=100)
        if not context.is_expired:
            descent.initialize_from_sample(coarse.worker)
    return descent


def _resample_by_cost(descent: ParallelDescent, solution: SearchWorker, rng: np.random.Generator) -> SearchWorker:
    """Solve samples drawn by cost, since a uniform one can miss a small, distant cluster.

    The blocks of `descent` are assigned to the best solution, which is returned, and at first to `solution`.
    """
    worker, context = descent.worker, descent.context
    search_problem, weights, k = worker.search_problem, worker.search_problem.weights, worker.search_problem.k
    importance = np.zeros(len(weights), np.float32)
    best_solution, best_cost = solution, _compute_total_cost(worker)
    for resampling in range(_MAX_RESAMPLINGS):
        if context.is_expired or not _has_distant_blocks(worker, context.effort):
            break
        total_cost = _compute_total_cost(worker)
        if resampling and total_cost < (1 + _MAX_SAMPLE_COST_ERROR) * _compute_total_cost(solution):
            break
        # The second term keeps the blocks of a small cluster, which cost little only while it has a center.
        cluster_weights = np.bincount(worker.labels, weights, k).clip(1e-30)
        sensitivities = weights * (worker.state.residuals / total_cost + 1 / (k * cluster_weights)[worker.labels])
        np.maximum(importance, sensitivities, out=importance, casting="same_kind")
        sample = _draw_sample(search_problem, importance, 2 * compute_sample_size(k), rng)
        has_mild_tails = _compute_distant_fraction(worker) < _MAX_IGNORED_COST
        solution = _solve_sample(sample, worker.centers, context, is_preliminary=has_mild_tails)
        if context.is_expired:
            return best_solution
        _assign_blocks(descent, solution)
        if (cost := _compute_total_cost(worker)) < best_cost or solution.state.limit_totals.size:
            best_solution, best_cost = solution, cost
    if best_solution is not solution and not context.is_expired:
        _assign_blocks(descent, best_solution)
    return best_solution


def _assign_blocks(descent: ParallelDescent, solution: SearchWorker, pass_count: float = 0) -> None:
    """Assign the blocks of `descent` to the centers of `solution`, after `pass_count` stochastic passes."""
    if not _can_use_dot_products(solution):
        descent.initialize_from_sample(solution)
        return
    worker, context, centers = descent.worker, descent.context, solution.centers
    if pass_count:
        centers = refine_centers(worker.search_problem, centers, pass_count, context)
    assign_by_dot_products(worker, centers, context)
    worker.optimized = solution.optimized and not worker.is_aborted()


def _compute_total_cost(worker: SearchWorker) -> float:
    return float(np.einsum("i,i", worker.search_problem.weights, worker.state.residuals))


def _compute_distant_fraction(worker: SearchWorker) -> float:
    """Return the fraction of the cost that is due to blocks far from their centers."""
    weights, residuals = worker.search_problem.weights, worker.state.residuals
    total_cost = _compute_total_cost(worker)
    blocks = np.flatnonzero(residuals > np.float32(_DISTANT_COST_FACTOR * total_cost / weights.sum()))
    return float((weights[blocks] * residuals[blocks]).sum()) / (total_cost or 1.0)


def _has_distant_blocks(worker: SearchWorker, effort: float) -> bool:
    """Return whether the blocks far from their centers cost enough to deserve a center of their own."""
    min_fraction = _MIN_DISTANT_COST / (worker.search_problem.k * min(effort, 1))
    return _compute_distant_fraction(worker) > min(min_fraction, _MAX_IGNORED_COST)


def _can_use_dot_products(solution: SearchWorker) -> bool:
    """Return whether `solution` has no limits, and clusters so wide that single precision resolves their costs."""
    state = solution.state
    if state.limit_totals.size or state.centers.dtype != np.float32:
        return False
    squared_norms = (solution.centers.astype(np.float64) ** 2).sum(axis=1)
    return bool(_compute_total_cost(solution) > _MIN_DOT_PRODUCT_COST * (squared_norms * state.total_weights).sum())


def _count_passes(solution: SearchWorker, context: RunContext) -> float:
    """Return the number of stochastic passes: none for distinct clusters, on which descent converges in a few steps."""
    ratio = compute_split_merge_ratio(solution, context) if _can_use_dot_products(solution) else 0.0
    return context.effort * float(np.interp(ratio, _SPLIT_MERGE_RATIOS, (0, _MAX_PASS_COUNT)))


def _solve_sample(
    sample: SearchProblem, initial_centers: PointArray, context: RunContext, is_preliminary: bool
) -> SearchWorker:
    """Cluster `sample` by split-and-merge, then by the slower restarts unless the clusters are well separated.

    A solution that `is_preliminary` gets less work, because stochastic descent improves on it.
    """
    block_count = len(sample.weights)
    limit_count = len(sample.limits.unit_penalties)
    is_expensive = is_sweep_expensive(sample)
    max_work = min(_SAMPLE_SEARCH_LIMITS.max_work, _SAMPLE_WORK_PER_ROW * sample.weights.sum() * (1 + 4 * limit_count))
    if is_preliminary and not limit_count:
        max_work = min(max_work, _MAX_PRELIMINARY_WORK)
    should_restart = not is_expensive and context.effort * max_work >= _MIN_RESTART_WORK
    if block_count > sample.k and (is_expensive or not limit_count):
        unconstrained = sample._replace(limits=build_empty_limits(sample.k))
        descent = ParallelDescent(SearchContext.from_problem(unconstrained, initial_centers), context)
        worker = descent.worker
        if is_expensive:
            rng = context.create_rng(RandomStream.SAMPLE_CENTERS)
            blocks = rng.choice(block_count, sample.k - len(initial_centers), replace=False)
            descent.assign_to_centers(np.vstack([initial_centers, sample.points[blocks]]))
        else:
            initialize_state(
                unconstrained, worker.state, worker.scratch, worker.buffers, initial_centers, _GREEDY_DRAW_COUNT
            )
        iteration_count = _EXPENSIVE_SPLIT_MERGE_ITERATIONS if is_expensive else _SPLIT_MERGE_ITERATIONS
        iteration_count = math.ceil(iteration_count * min(context.effort, 1) ** 0.6)
        if descent.relocate_centers(iteration_count) or not should_restart or context.is_expired:
            return worker
    search_limits = replace(_SAMPLE_SEARCH_LIMITS, max_work=max_work).scale_work(context.effort)
    return search_with_restarts(SearchContext.from_problem(sample, initial_centers), search_limits, context)


def _draw_sample(
    search_problem: SearchProblem, importance: Float64Array | Float32Array, size: int, rng: np.random.Generator
) -> SearchProblem:
    """Draw about `size` blocks by `importance`, reweighted so that sums over them are unbiased."""
    limits = search_problem.limits
    # The uniform half keeps the sample large when a few heavy blocks hold nearly all the importance.
    has_weight = search_problem.weights > 0
    probabilities = np.divide(importance, 2 * importance.sum(dtype=np.float64) / size, dtype=np.float32)
    np.add(probabilities, np.float32(size / 2 / np.count_nonzero(has_weight)), probabilities, where=has_weight)
    probabilities[limits.anchors] = 1
    blocks = np.flatnonzero(rng.random(len(probabilities), np.float32) < probabilities)
    inverse_probabilities = 1 / np.minimum(probabilities[blocks], 1, dtype=np.float64)
    coefficients = limits.coefficients[blocks] * inverse_probabilities[:, None]
    reduction_factor = len(probabilities) / len(blocks)
    # The bounds are relaxed by the sampling error of the totals and by the granularity of the sample's blocks.
    sampling_error = np.abs(coefficients.sum(axis=0) - limits.coefficients.sum(axis=0)) / search_problem.k
    slack = (sampling_error + 2 * reduction_factor * limits.typical_coefficients)[:, None]
    required_clusters = limits.required_clusters
    sample_limits = limits._replace(
        coefficients=coefficients,
        lower_bounds=limits.lower_bounds - slack,
        upper_bounds=limits.upper_bounds + slack,
        typical_coefficients=limits.typical_coefficients * reduction_factor,
        penalty_scales=limits.penalty_scales / reduction_factor,
        anchors=np.searchsorted(blocks, limits.anchors).astype(np.int32),
        required_clusters=required_clusters[blocks] if len(required_clusters) else required_clusters,
    )
    points = search_problem.get_block_points(blocks)
    weights = search_problem.weights[blocks] * inverse_probabilities
    return build_unconstrained_problem(points, weights, search_problem.k, sample_limits, search_problem.radius)
