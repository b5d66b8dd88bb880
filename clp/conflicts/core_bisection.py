"""Core minimization by bisection, with feasibility trials on subsets of the hard constraints and limits.

Each trial builds its own model: with an assumption literal on every limit, CP-SAT's linear relaxation could not prove
a counting argument.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, compress, pairwise

import numpy as np

from clp.conflicts.general_feasibility import search_feasible_labels
from clp.conflicts.global_cores import find_quick_global_cores
from clp.conflicts.hard_constraints import (
    Core,
    HardPairs,
    list_cannot_link_pairs,
    replace_constraints,
)
from clp.conflicts.limit_cores import compute_integer_bounds, find_limit_cores, list_hard_bounds
from clp.conflicts.must_link_graph import list_spanning_must_links
from clp.graph.blocks import Blocks
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem
from clp.runtime.work_budget import WorkBudget
from clp.solvers.feasibility.find_labels import (
    FeasibilityResult,
    decide_problem_feasibility,
    filter_valid_labels,
    find_labels_by_coloring,
    repair_row_labels,
    requires_general_model,
)
from clp.solvers.feasibility.singleton_labels import find_singleton_labels

SMALL_MODEL_THRESHOLD = 300  # blocks times clusters; above it, a local search is tried before CP-SAT
_MAX_EXPLICIT_PAIRS = 500_000  # per group constraint
_MAX_EXACTLY_MATCHED_NAMES = 2_000  # up to this many names, `find_singleton_labels` fails only if infeasible
_MAX_CONNECTIVITY_MODEL_SIZE = 5_000  # blocks times clusters
_COLORING_EFFORT = 0.02
_MAX_REPAIR_WORK = 3.0
_MAX_SINGLY_TESTED_BOUNDS = 8
_SEARCH_EFFORT, _SEARCH_WORK = 0.1, 0.3  # of one annealing run
_WORK_PER_TRIAL = 0.003
_WORK_PER_ROW = 5e-7
_TRIAL_WORK_FRACTION = 0.25  # of the remaining work, for one trial of many


def check_singleton_feasibility(problem: Problem, contraction: Contraction) -> FeasibilityResult:
    """Check a problem with a free cluster count, by giving each block its own cluster.

    All limits of such a problem are upper bounds, so merging blocks cannot restore feasibility.
    """
    if contraction.has_internal_conflict:
        return FeasibilityResult(is_infeasible=True)
    block_labels = find_singleton_labels(contraction)
    if block_labels is None:
        return FeasibilityResult(is_infeasible=len(problem.names) <= _MAX_EXACTLY_MATCHED_NAMES)
    labels = filter_valid_labels(problem, contraction.blocks.expand_labels(block_labels, int(block_labels.max()) + 1))
    return FeasibilityResult(labels, is_infeasible=labels is None and not problem.max_outliers)


def check_with_cpsat(
    problem: Problem, contraction: Contraction, budget: WorkBudget, infeasible_labels: Int32Array | None = None
) -> FeasibilityResult:
    """Decide feasibility with CP-SAT, and deduct its work from `budget`.

    On a large model, first try to repair `infeasible_labels`, the row labels of a failed search.
    """
    is_large = len(contraction.blocks) * problem.k > SMALL_MODEL_THRESHOLD
    if infeasible_labels is not None and is_large:
        repair_work = min(budget.remaining_work, _MAX_REPAIR_WORK)
        repair_budget = WorkBudget(budget.context, repair_work)
        labels = repair_row_labels(problem, contraction, infeasible_labels, repair_budget)
        budget.consume_work(repair_work - repair_budget.remaining_work)
        if labels is not None:
            return FeasibilityResult(labels)
    return decide_problem_feasibility(problem, contraction, budget)


def run_feasibility_trial(problem: Problem, k_range: range, budget: WorkBudget) -> FeasibilityResult:
    """Check whether the hard constraints of `problem` are satisfiable for some k in `k_range`."""
    is_infeasible = True
    for k in k_range:
        if budget.is_exhausted:
            return FeasibilityResult()
        budget.consume_work(_WORK_PER_TRIAL + _WORK_PER_ROW * (problem.n_rows + len(problem.links)))
        result = _run_fixed_k_trial(replace(problem, k=k), budget)
        if result.labels is not None:
            return result
        is_infeasible &= result.is_infeasible
    return FeasibilityResult(is_infeasible=is_infeasible)


def _run_fixed_k_trial(problem: Problem, budget: WorkBudget) -> FeasibilityResult:
    if len(problem.names) > problem.k:
        return FeasibilityResult(is_infeasible=True)
    contraction = contract_must_links(problem)
    blocks = contraction.blocks
    is_general, is_k_free = requires_general_model(problem), problem.distance_threshold is not None
    if is_k_free and not is_general:
        return check_singleton_feasibility(problem, contraction)
    if contraction.has_internal_conflict or (not is_k_free and np.count_nonzero(blocks.row_counts) < problem.k):
        return FeasibilityResult(is_infeasible=True)
    if find_limit_cores(problem, blocks, list_hard_bounds(problem)):
        return FeasibilityResult(is_infeasible=True)
    if find_quick_global_cores(problem, blocks, budget.context):
        return FeasibilityResult(is_infeasible=True)
    is_large = len(blocks) * problem.k > SMALL_MODEL_THRESHOLD
    if is_large and any(constraint.is_hard for constraint in list_connectivity_constraints(problem)):
        # The search finds connected clusters in less time than their model takes to build.
        result = _search_within_budget(problem, budget)
        if result.labels is not None or len(blocks) * problem.k > _MAX_CONNECTIVITY_MODEL_SIZE:
            return result
        is_large = False
    if is_large and not is_k_free:
        budget.consume_work(_WORK_PER_ROW * len(blocks) * problem.k)
        labels = find_labels_by_coloring(problem, contraction, budget.context, _COLORING_EFFORT)
        if labels is not None:
            return FeasibilityResult(labels)
    trial_work = _TRIAL_WORK_FRACTION * budget.remaining_work
    trial_budget = WorkBudget(budget.context, trial_work)
    result = decide_problem_feasibility(problem, contraction, trial_budget)
    budget.consume_work(trial_work - trial_budget.remaining_work)
    if is_general and is_large and result.labels is None and not result.is_infeasible:
        return _search_within_budget(problem, budget)
    return result


def _search_within_budget(problem: Problem, budget: WorkBudget) -> FeasibilityResult:
    budget.consume_work(_SEARCH_WORK)
    return FeasibilityResult(search_feasible_labels(problem, replace(budget.context, effort=_SEARCH_EFFORT)))


def build_full_core(problem: Problem, blocks: Blocks) -> Core:
    """Return all hard constraints of an infeasible `problem` as one core.

    If there are too many pairs to enumerate, the core has the kind `unlisted` and holds no pairs.
    """
    bounds = list_hard_bounds(problem)
    constraints = tuple(constraint for constraint in problem.global_constraints if constraint.is_hard)
    cannot_links = list_cannot_link_pairs(problem, _MAX_EXPLICIT_PAIRS)
    if cannot_links is None:
        return Core(
            "unlisted", HardPairs.create_empty_pairs(), is_minimal=False, bounds=bounds, global_constraints=constraints
        )
    hard_pairs = list_spanning_must_links(problem, blocks).concatenate_constraints(cannot_links)
    return Core("general", hard_pairs, is_minimal=False, bounds=bounds, global_constraints=constraints)


def minimize_by_bisection(
    problem: Problem,
    core: Core,
    k_range: range,
    budget: WorkBudget,
    run_trial: Callable[[Problem], FeasibilityResult] | None = None,
) -> Core:
    """Return a subset of `core` that is infeasible for every k in `k_range`, or according to `run_trial`.

    The result is marked minimal only if each of its facts was proven necessary within `budget`.
    """
    if core.kind == "unlisted":
        return core
    if _is_minimal_by_counting(problem, core, k_range):
        return replace(core, is_minimal=True)
    pair_count = len(core.hard_pairs)
    fact_offsets = _compute_fact_offsets(core)
    is_retained = np.ones(fact_offsets[-1], np.bool_)
    is_minimal = True

    # An interval of constraints is removed at once, and halved if that restores feasibility. A few necessary
    # constraints among many therefore take few trials.
    intervals = [(index, index + 1) for index in range(pair_count, fact_offsets[0])]
    if len(intervals) > _MAX_SINGLY_TESTED_BOUNDS:
        intervals = [(pair_count, fact_offsets[0])]
    if pair_count:
        intervals.append((0, pair_count))
    intervals += [(start, stop) for start, stop in pairwise(fact_offsets) if start < stop]
    while intervals and not budget.is_exhausted:
        start, stop = intervals.pop()
        is_retained[start:stop] = False
        subcore = _select_subcore(core, is_retained)
        subproblem = replace_constraints(problem, subcore.hard_pairs, subcore.bounds, subcore.global_constraints)
        result = run_trial(subproblem) if run_trial else run_feasibility_trial(subproblem, k_range, budget)
        if result.is_infeasible:
            continue
        is_retained[start:stop] = True
        if stop - start > 1:
            middle = (start + stop) // 2
            intervals += [(middle, stop), (start, middle)]
        else:
            is_minimal &= result.labels is not None

    is_minimal = is_minimal and not intervals
    if is_retained.all():
        return replace(core, is_minimal=is_minimal)
    return replace(_select_subcore(core, is_retained), is_minimal=is_minimal)


def _compute_fact_offsets(core: Core) -> list[int]:
    """Return the index of the first part of each global constraint of `core`, followed by the count of all facts."""
    fact_counts = (constraint.fact_count for constraint in core.global_constraints)
    return list(accumulate(fact_counts, initial=len(core.hard_pairs) + len(core.bounds)))


def _select_subcore(core: Core, mask: BoolArray) -> Core:
    """Return the facts of `core` that `mask` selects; it covers the pairs, the bounds, then the global constraints."""
    pair_count = len(core.hard_pairs)
    constraints = tuple(
        constraint.select_facts(np.flatnonzero(mask[start:stop]))
        for constraint, (start, stop) in zip(
            core.global_constraints, pairwise(_compute_fact_offsets(core)), strict=True
        )
        if mask[start:stop].any()
    )
    hard_pairs = core.hard_pairs.select_constraints(mask[:pair_count])
    bounds = tuple(compress(core.bounds, mask[pair_count:]))
    return Core("general", hard_pairs, is_minimal=False, bounds=bounds, global_constraints=constraints)


def _is_minimal_by_counting(problem: Problem, core: Core, k_range: range) -> bool:
    """Return True if counting proves that a core with one bound becomes feasible without any one of its constraints."""
    max_k = k_range[-1]
    min_block_count = problem.n_rows - len(core.hard_pairs)
    required_cluster_count = max(len(problem.names), 1 if problem.distance_threshold else max_k)
    if len(core.bounds) != 1 or core.global_constraints or min_block_count < required_cluster_count:
        return False
    if not len(core.hard_pairs):
        return len(problem.names) <= max_k
    (bound,) = core.bounds
    coefficients, _, capacity = compute_integer_bounds(problem, bound)
    if core.kind != "overload" or bound.kind == "balanced" or max_k < 2 or coefficients.max() > capacity:
        return False
    if problem.distance_threshold is not None:
        return True
    if bound.cluster is not None:
        return min_block_count > max_k
    # Greedy packing fails only if every cluster has less free capacity than the largest coefficient.
    max_coefficient = coefficients.max()
    return int(coefficients.sum() - max_coefficient) < max_k * (capacity + 1 - int(max_coefficient))
