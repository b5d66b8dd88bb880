"""Minimum removal of hard pairs by implicit hitting sets, for problems with limits, outliers or a free cluster count.

These problems can only be tested as a whole. Every core must lose a pair, so a minimum hitting set of the known cores
is removed. If the remainder is feasible, that removal is minimum; otherwise the remainder yields another core.
"""

import numpy as np

from clp.conflicts.core_bisection import build_full_core, minimize_by_bisection, run_feasibility_trial
from clp.conflicts.core_search import find_quick_cores
from clp.conflicts.hard_constraints import HardPairs, replace_constraints, soften_constraints
from clp.conflicts.relaxation.constraint_removal import append_anchor_labels, compute_violation_mask
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.definition import Problem
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.model_builder import CpSatModelBuilder
from clp.solvers.cpsat.runner import run_cpsat

_MAX_HARD_PAIRS = 2_000
_WORK_PER_ROUND = 0.005


def minimize_violations_by_hitting_sets(
    problem: Problem, hard_pairs: HardPairs, labels: Int32Array, budget: WorkBudget
) -> tuple[Int32Array, bool]:
    """Return labels that violate no more `hard_pairs` than `labels` do, and whether their count is proven minimum.

    `hard_pairs` must be all the hard pairs of `problem`.
    """
    if len(hard_pairs) > _MAX_HARD_PAIRS:
        return labels, False
    # With links before label constraints, a pair's index equals its source index in `explicit_problem`.
    has_anchor = hard_pairs.rows.max(axis=1) >= problem.n_rows
    hard_pairs = hard_pairs.select_constraints(np.argsort(has_anchor, kind="stable"))
    explicit_problem = replace_constraints(problem, hard_pairs, problem.limits)
    k_range = range(problem.k, problem.k + 1)
    is_violated = compute_violation_mask(problem, hard_pairs, append_anchor_labels(problem, labels))
    # The count dominates. Ties prefer the pairs that `labels` violate, since the search that chose those saw the data.
    costs = len(hard_pairs) + 1 - is_violated.astype(np.int64)

    core_sets = []
    removed_indices = np.empty(0, np.int32)
    while len(removed_indices) < is_violated.sum():
        remainder = soften_constraints(explicit_problem, removed_indices)
        contraction = contract_must_links(remainder)
        cores = find_quick_cores(remainder, contraction, budget.context)
        if not cores:
            result = run_feasibility_trial(remainder, k_range, budget)
            if not result.is_infeasible:
                return (labels, False) if result.labels is None else (result.labels, True)
            cores = [minimize_by_bisection(remainder, build_full_core(remainder, contraction.blocks), k_range, budget)]
        core_sets += [core.hard_pairs.source_indices for core in cores]
        hitting_set = _find_minimum_hitting_set(core_sets, costs, budget)
        if hitting_set is None:
            return labels, False
        removed_indices = hitting_set
    return labels, True


def _find_minimum_hitting_set(sets: list[Int32Array], costs: Int64Array, budget: WorkBudget) -> Int32Array | None:
    """Return the elements of a minimum-cost hitting set of `sets`, or None if none is proven optimal in `budget`."""
    model = CpSatModelBuilder()
    selection_literals = model.add_variables(np.ones(len(costs)))
    for elements in sets:
        model.add_bool_or(selection_literals[elements])
    model.minimize_objective(selection_literals, costs)
    result = run_cpsat(model.cp_model, budget.context, budget.remaining_work)
    budget.consume_work(result.work + _WORK_PER_ROUND)
    if result.status != "optimal" or result.values is None:
        return None
    return np.flatnonzero(result.values).astype(np.int32)
