"""The choice between the k-means local search, where geometry decides, and annealing, where constraints do."""

from dataclasses import replace

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem, has_exempting_links
from clp.problem.extents import ExtentLimit, is_fixed_radius
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.limits import is_monotone_upper_limit
from clp.problem.moves import MoveLimit
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.local_search.solve import run_search
lazy from clp.solvers.annealing.regions.solve import anneal_regions
lazy from clp.solvers.annealing.solve import run_annealing
lazy from clp.solvers.center_assignment import assign_to_centers
lazy from clp.solvers.covering import find_cover, shrink_clusters, split_largest_clusters
lazy from clp.solvers.embedding import embed_distance_matrix
lazy from clp.solvers.feasibility.find_labels import filter_valid_labels

_MIN_ANNEALED_BLOCKS = 21  # the provers solve smaller problems at once
_MAX_ANNEALED_BLOCKS = 20_000  # for problems that another search also supports
_MAX_SMALL_CLUSTER_SIZE, _MIN_SMALL_CLUSTER_COUNT = 24, 8
_MAX_MEDOID_PAIRS = 2e7  # pairs of rows within clusters
_MIN_WARM_START_BLOCKS = 5_000
_MIN_COVER_SLACK = 1.2  # with fewer clusters than this times those of a cover, k-means rarely satisfies an extent
_LARGE_EXTENT_EFFORT = 0.2  # visiting a cluster's rows misses the CPU cache, which counted work ignores
_MAX_EXTENT_PAIRS = 2e9  # pairs of rows within clusters, all of which the annealer visits to load a solution
_MAX_POLISHED_EXTENT_PAIRS = 5e7  # beyond this many, annealing a feasible start gains too little for its time


def requires_annealing(problem: Problem) -> bool:
    """Return whether `problem` has an objective or a constraint that no other search supports."""
    if problem.global_constraints or problem.objective == "diversity" or problem.fixed_centers is not None:
        return True
    if problem.n_rows <= _MAX_ANNEALED_BLOCKS and has_exempting_links(problem):
        return True
    if problem.distance_threshold is None:
        return problem.objective == "penalty"
    if problem.max_outliers or not all(map(is_monotone_upper_limit, problem.limits)):
        return True
    return problem.objective == "penalty" and problem.n_rows <= _MAX_ANNEALED_BLOCKS


def should_anneal(problem: Problem, contraction: Contraction) -> bool:
    """Return whether annealing is required, or expected to beat the k-means search because limits decide."""
    if requires_annealing(problem):
        return True
    block_count, has_limits = len(contraction.blocks), len(contraction.linear_limits) > 0
    if not (has_limits and _MIN_ANNEALED_BLOCKS <= block_count <= _MAX_ANNEALED_BLOCKS):
        return False
    if problem.objective == "medoids":
        return _can_anneal_medoids(problem)
    has_small_clusters = problem.k >= max(block_count / _MAX_SMALL_CLUSTER_SIZE, _MIN_SMALL_CLUSTER_COUNT)
    has_sum_range = any(
        limit.kind in ("sum", "mean") and float("-inf") < limit.lower_bound <= limit.upper_bound < float("inf")
        for limit in problem.limits
    )
    return problem.objective == "variance" and (has_small_clusters or has_sum_range)


def should_continue_by_annealing(contraction: Contraction, result: SolverResult) -> bool:
    """Return whether the k-means search, which gave `result`, may have failed because of tight limits."""
    has_near_miss = result.labels is None and result.infeasible_labels is not None
    return has_near_miss and len(contraction.linear_limits) > 0 and len(contraction.blocks) >= _MIN_ANNEALED_BLOCKS


def anneal_problem(
    problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None = None
) -> SolverResult:
    """Anneal `problem` from the row labels `start`, or from those of the k-means search if it is large.

    The variance stands in for the diameter, for the split, and for medoids of very large clusters.
    """
    move_limit = next((item for item in problem.global_constraints if isinstance(item, MoveLimit)), None)
    if start is None and move_limit is not None:
        start = np.maximum(move_limit.previous_labels, 0)
    other_constraints = [item for item in problem.global_constraints if not is_fixed_radius(item, problem.k)]
    if problem.fixed_centers is not None and not contraction.has_internal_conflict:
        result = assign_to_centers(problem, contraction, context, start)
        is_final = len(contraction.blocks) > _MAX_ANNEALED_BLOCKS and not other_constraints
        if result.labels is not None and (result.bound is not None or is_final):
            return result
        start = next((item for item in (result.labels, start, result.infeasible_labels) if item is not None), None)
    is_large_medoids = problem.objective == "medoids" and not _can_anneal_medoids(problem)
    if problem.objective in ("diameter", "split") or is_large_medoids:
        problem = convert_to_variance(problem)
    if list_connectivity_constraints(problem):
        start = _solve_without_soft_connectivity(problem, contraction, context) if start is None else start
        return anneal_regions(problem, contraction, context, start)
    has_extents = any(isinstance(constraint, ExtentLimit) for constraint in other_constraints)
    if start is None and has_extents and len(contraction.blocks) >= _MIN_ANNEALED_BLOCKS:
        start = _find_extent_start(problem, contraction, context)
    elif start is None and len(contraction.blocks) >= _MIN_WARM_START_BLOCKS:
        start = _run_k_means(problem, contraction, context)
    pair_count = _count_cluster_pairs(start) if has_extents and start is not None else 0.0
    is_start_final = (
        pair_count > _MAX_POLISHED_EXTENT_PAIRS * max(context.effort, 1)
        and all(constraint.is_hard for constraint in other_constraints)
        and filter_valid_labels(problem, start) is not None
    )
    if is_start_final or pair_count > _MAX_EXTENT_PAIRS:
        note = (
            "the clusters are too large to anneal under `diameter` or `radius`, so the first solution was not improved"
        )
        return SolverResult("search", filter_valid_labels(problem, start), notes=(note,))
    if has_extents and len(contraction.blocks) > _MAX_ANNEALED_BLOCKS:
        context = replace(context, effort=context.effort * _LARGE_EXTENT_EFFORT)
    return run_annealing(problem, contraction, context, start)


def _run_k_means(problem: Problem, contraction: Contraction, context: RunContext) -> Int32Array | None:
    """Return labels that ignore the global constraints, or None unless the objective is that of k-means."""
    if problem.objective != "variance" or problem.distance_threshold is not None:
        return None
    return run_search(replace(problem, global_constraints=()), contraction, context).labels


def _find_extent_start(problem: Problem, contraction: Contraction, context: RunContext) -> Int32Array | None:
    """Return labels from k-means if they are feasible, and otherwise from a cover, if one has few enough clusters."""
    has_large_clusters = problem.n_rows**2 / problem.k > _MAX_POLISHED_EXTENT_PAIRS
    start = _run_k_means(problem, contraction, context) if has_large_clusters else None
    if start is not None:
        start = shrink_clusters(problem, contraction, context, start)
        if filter_valid_labels(problem, start) is not None:
            return start
    cover = find_cover(problem, context)
    if cover is not None and cover.max() >= min(problem.k, len(contraction.blocks)):
        cover = None
    if not has_large_clusters and (cover is None or problem.k >= _MIN_COVER_SLACK * (cover.max() + 1)):
        start = _run_k_means(problem, contraction, context)
    if cover is None or filter_valid_labels(problem, start) is not None:
        return start
    is_k_free = problem.distance_threshold is not None
    return cover if is_k_free else split_largest_clusters(problem.points, cover, min(problem.k, problem.n_rows))


def _count_cluster_pairs(labels: Int32Array) -> float:
    return float((np.bincount(labels + 1)[1:] ** 2.0).sum())


def _solve_without_soft_connectivity(
    problem: Problem, contraction: Contraction, context: RunContext
) -> Int32Array | None:
    """Return labels that ignore `connected by`, a good start if its weight is low. None if it is hard."""
    constraints = list_connectivity_constraints(problem)
    if any(constraint.is_hard for constraint in constraints):
        return None
    other_constraints = tuple(item for item in problem.global_constraints if item not in constraints)
    problem = replace(problem, global_constraints=other_constraints)
    is_k_means = problem.objective == "variance" and problem.distance_threshold is None
    search = run_search if is_k_means and not requires_annealing(problem) else anneal_problem
    return search(problem, contraction, context.share_remaining_time(2)).labels


def convert_to_variance(problem: Problem) -> Problem:
    """Return `problem` with the objective `variance`, on points that approximate its distance matrix if it has one."""
    if problem.objective == "variance":
        return problem
    return replace(problem, points=embed_distance_matrix(problem), distances=None, objective="variance")


def _can_anneal_medoids(problem: Problem) -> bool:
    """Return whether the clusters are small enough for moves that take time linear in their size."""
    has_no_medoids = bool(mark_fixed_clusters(problem.fixed_centers, problem.k).all())
    return has_no_medoids or problem.n_rows**2 / problem.k <= _MAX_MEDOID_PAIRS
