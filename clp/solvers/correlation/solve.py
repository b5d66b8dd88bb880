"""Correlation clustering, one component of the must-link graph at a time.

Separating two components violates no must-link and no upper limit, so some optimum has no cluster that spans two.
A component that violates nothing is a cluster. The smallest of the others are solved exactly, and the rest by search.
"""

from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.graph.must_link_components import find_must_link_components
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.definition import Problem
from clp.problem.limits import is_monotone_upper_limit
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.correlation.decomposition import mark_violated_components, select_components
from clp.solvers.dp_means.greedy_merge import compact_labels
from clp.solvers.dp_means.items import build_items
from clp.solvers.dp_means.solve import solve_dp_means
from clp.solvers.dp_means.subset_dp import MAX_EXACT_ITEMS, estimate_partition_work, find_optimal_partitions
from clp.solvers.general.solve import solve_general_problem
lazy from clp.solvers.annealing.solve import run_annealing

_EXACT_WORK = 4e8  # steps of dynamic programming, over all components
_MIN_ANNEALED_COMPONENT_BLOCKS = 41  # ruin and recreate covers most of a smaller component in one move
_SMALL_PROBLEM_THRESHOLD = 500  # blocks; up to this many, every component is annealed
_MAX_ANNEALED_BLOCKS = 20_000
_OBJECTIVE_TOLERANCE = 1e-12  # relative to the objective


def is_decomposable(problem: Problem, contraction: Contraction) -> bool:
    """Return whether splitting a cluster between two components can never raise the objective or be infeasible."""
    return (
        problem.is_correlation_clustering
        and not (problem.names or problem.global_constraints or problem.max_outliers)
        and all(map(is_monotone_upper_limit, problem.limits))
        and not contraction.linear_limits.rounded
    )


def solve_by_components(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Minimize the penalty of a decomposable `problem`. Unless `method` is `search`, also try to prove the result."""
    if contraction.has_internal_conflict:
        return SolverResult("search", None)
    components = find_must_link_components(problem)
    is_violated = mark_violated_components(problem, components)
    block_counts = _count_blocks(contraction, components)
    is_exact = _select_exact_components(block_counts, is_violated, context.effort)
    labels = components.copy()
    if (row_mask := is_exact[components]).any():
        subproblem = select_components(problem, components, row_mask)
        exact_labels = _solve_exactly(subproblem, compact_labels(components[row_mask]), context)
        if exact_labels is None:
            return SolverResult("search", None)
        labels[row_mask] = labels.max() + 1 + exact_labels
    result = SolverResult("exact", None)
    gap: float | None = 0.0
    if (row_mask := (is_violated & ~is_exact)[components]).any():
        subproblem = select_components(problem, components, row_mask)
        result = solve_general_problem(method, subproblem, contract_must_links(subproblem), context, _search_components)
        if result.labels is None:
            return replace(result, infeasible_labels=None)
        labels[row_mask] = labels.max() + 1 + result.labels
        gap = None if result.bound is None else evaluate_labels(subproblem, result.labels).objective - result.bound
    labels = compact_labels(labels)
    if method == "search" or gap is None:
        return SolverResult("search", labels, notes=result.notes)
    bound = evaluate_labels(problem, labels).objective * (1 - _OBJECTIVE_TOLERANCE) - gap
    return SolverResult(result.method, labels, bound, notes=result.notes)


def find_relaxed_labels(problem: Problem, context: RunContext) -> Int32Array | None:
    """Return a start for annealing a large `problem`: labels that ignore the constraints which prevent decomposition.

    Returns None for a small problem, which anneals better from a random start.
    """
    if problem.n_rows <= _SMALL_PROBLEM_THRESHOLD:
        return None
    limits = tuple(filter(is_monotone_upper_limit, problem.limits))
    problem = replace(problem, limits=limits, global_constraints=(), max_outliers=0)
    contraction = contract_must_links(problem)
    solver = solve_by_components if is_decomposable(problem, contraction) else solve_dp_means
    return solver("search", problem, contraction, context).labels


def _count_blocks(contraction: Contraction, component_of_row: Int32Array) -> Int32Array:
    """Return the number of blocks in each component."""
    return np.bincount(contraction.blocks.contract_labels(component_of_row)).astype(np.int32)


def _select_exact_components(block_counts: Int32Array, is_violated: BoolArray, effort: float) -> BoolArray:
    """Return a mask of the violated components up to the largest size for which the work budget suffices."""
    sizes = np.arange(MAX_EXACT_ITEMS + 1)
    histogram = np.bincount(block_counts[is_violated], minlength=len(sizes))[: len(sizes)]
    is_affordable = np.cumsum(histogram * estimate_partition_work(sizes)) <= effort * _EXACT_WORK
    return is_violated & (block_counts < np.count_nonzero(is_affordable))


def _solve_exactly(problem: Problem, component_of_row: Int32Array, context: RunContext) -> Int32Array | None:
    """Return optimal row labels, or None if `context` expires."""
    contraction = contract_must_links(problem)
    component_of_block = contraction.blocks.contract_labels(component_of_row)
    labels = find_optimal_partitions(build_items(problem, contraction), component_of_block, context)
    return None if labels is None else labels[contraction.blocks.block_of_row]


def _search_components(
    problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None
) -> SolverResult:
    """Anneal the large components if they have few blocks in total, and run the DP-means search on the others."""
    if start is not None or len(contraction.blocks) <= _SMALL_PROBLEM_THRESHOLD:
        return run_annealing(problem, contraction, context, start)
    components = find_must_link_components(problem)
    block_counts = _count_blocks(contraction, components)
    is_large = block_counts >= _MIN_ANNEALED_COMPONENT_BLOCKS
    if is_large.all() and len(contraction.blocks) <= _MAX_ANNEALED_BLOCKS:
        annealed_result = run_annealing(problem, contraction, context)
        if annealed_result.labels is not None:
            return annealed_result
    result = solve_dp_means("search", problem, contraction, context, iteration_count=2 if is_large.any() else 1)
    if result.labels is None or not 0 < block_counts[is_large].sum() <= _MAX_ANNEALED_BLOCKS * context.effort:
        return result
    row_mask = is_large[components]
    subproblem = select_components(problem, components, row_mask)
    labels = result.labels.copy()
    start = compact_labels(labels[row_mask])
    annealed_labels = run_annealing(subproblem, contract_must_links(subproblem), context, start).labels
    if annealed_labels is not None:
        labels[row_mask] = labels.max() + 1 + annealed_labels
    return SolverResult("search", compact_labels(labels))
