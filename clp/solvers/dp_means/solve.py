"""The solver for `clusters any within`."""

from dataclasses import replace

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.dp_means.greedy_merge import merge_greedily
from clp.solvers.dp_means.items import Items, build_items
from clp.solvers.dp_means.local_search import run_local_search
from clp.solvers.dp_means.neighbor_graph import build_neighbor_graph
from clp.solvers.dp_means.subset_dp import MAX_EXACT_ITEMS, find_optimal_partition
from clp.solvers.feasibility.singleton_labels import find_singleton_labels
lazy from clp.solvers.cpsat.limit_constraints import LimitConstraints
lazy from clp.solvers.cpsat.subset_limits import compute_subset_limit_penalties

_ITERATION_COUNT = 2


def solve_dp_means(
    method: str,
    problem: Problem,
    contraction: Contraction,
    context: RunContext,
    iteration_count: int = _ITERATION_COUNT,
) -> SolverResult:
    """Minimize the sum of squares, plus `problem.cluster_cost` per cluster, plus the penalty.

    Up to `MAX_EXACT_ITEMS` blocks are solved exactly unless `method` is `search`. Otherwise time and memory are
    near-linear in the input. Raises `InputError` if `method` is `exact` and there are more blocks.
    The search alternates merging and local moves `iteration_count` times.
    """
    blocks = contraction.blocks
    if method == "exact" and len(blocks) > MAX_EXACT_ITEMS:
        raise_input_error(
            "E663",
            f"method `exact` supports at most {MAX_EXACT_ITEMS} rows under `clusters any within`, got {len(blocks):,}",
            notes=["rows joined by hard must-links count as one"],
            help="use method `auto` or `search`",
        )
    singleton_labels = None if contraction.has_internal_conflict else find_singleton_labels(contraction)
    if singleton_labels is None:
        return SolverResult("search", None)
    items = build_items(problem, contraction)
    if method != "search" and len(blocks) <= MAX_EXACT_ITEMS:
        return _solve_exactly(problem, contraction, items)
    labels = _search_labels(items, singleton_labels, context, iteration_count)
    if labels is None:
        return SolverResult("search", None)
    if contraction.linear_limits.rounded:
        labels = _split_rounded_violations(contraction, labels, singleton_labels)
    return SolverResult("search", blocks.expand_labels(labels, int(labels.max()) + 1))


def _solve_exactly(problem: Problem, contraction: Contraction, items: Items) -> SolverResult:
    is_forbidden = None
    if contraction.linear_limits.rounded:
        limit_constraints = replace(LimitConstraints.from_contraction(contraction), unit=1.0)
        is_forbidden = np.isinf(compute_subset_limit_penalties(limit_constraints))
    block_labels, rounding_error = find_optimal_partition(items, is_forbidden)
    labels = contraction.blocks.expand_labels(block_labels, int(block_labels.max()) + 1)
    evaluation = evaluate_labels(replace(problem, unit=problem.unit or problem.cluster_cost), labels)
    return SolverResult("exact", labels, evaluation.objective - rounding_error)


def _search_labels(items: Items, labels: Int32Array, context: RunContext, iteration_count: int) -> Int32Array | None:
    """Alternate greedy merging and local search from the singleton `labels`.

    Returns None if `context` expires before any merge.
    """
    initial_max_label = labels.max()
    rng = context.create_rng()
    graph, is_saturated = build_neighbor_graph(items, context, rng)
    for iteration in range(iteration_count):
        if not context.is_expired:
            labels = merge_greedily(items, graph, is_saturated, labels, context, rng)
        if not context.is_expired:
            labels = run_local_search(items, graph, labels, iteration, context, rng)
        if context.is_expired and iteration == 0 and labels.max() == initial_max_label:
            return None
    return labels


def _split_rounded_violations(contraction: Contraction, labels: Int32Array, singleton_labels: Int32Array) -> Int32Array:
    """Return block `labels` with each cluster that satisfies a limit only by rounding reset to `singleton_labels`."""
    is_violated = contraction.linear_limits.mark_rounded_violations(labels, contraction.blocks.anchors)[labels]
    should_reset = np.isin(labels, labels[np.isin(singleton_labels, singleton_labels[is_violated])])
    split_labels = np.where(should_reset, len(labels) + singleton_labels, labels)
    return np.unique(split_labels, return_inverse=True)[1].astype(np.int32)
