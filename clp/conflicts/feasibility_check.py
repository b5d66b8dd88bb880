"""Deciding feasibility of the hard constraints, by trying methods in order of increasing cost."""

import math
from dataclasses import replace

import numpy as np

from clp.conflicts.core_bisection import (
    SMALL_MODEL_THRESHOLD,
    build_full_core,
    check_singleton_feasibility,
    check_with_cpsat,
    minimize_by_bisection,
)
from clp.conflicts.core_search import find_coloring_cores, find_labels_or_core, find_quick_cores
from clp.conflicts.general_feasibility import search_feasible_labels
from clp.conflicts.hard_constraints import Core
from clp.conflicts.k_range_cores import merge_cores
from clp.conflicts.limit_cores import list_hard_bounds
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.embedding import embed_by_landmarks
from clp.solvers.feasibility.find_labels import (
    FeasibilityResult,
    decide_problem_feasibility,
    filter_valid_labels,
    find_labels_by_coloring,
    remove_unneeded_global_constraints,
    requires_general_model,
)
from clp.solvers.local_search.solve import run_search
from clp.solvers.search_selection import should_anneal
from clp.solvers.weight_unit import ensure_weight_unit

_PROOF_WORK = 5.0
_ASSUMPTION_WORK = 1.0
_MAX_SINGLY_TESTED_CONSTRAINTS = 3
_COLORING_EFFORT = 0.1
_LANDMARK_COUNT = 32


def check_k_range_feasibility(
    problem: Problem, contraction: Contraction, k_range: range, context: RunContext, has_unlimited_work: bool = False
) -> tuple[Int32Array | None, list[Core]]:
    """Return feasible labels for some k in `k_range`, or cores that hold for every such k; `(None, [])` if undecided.

    `has_unlimited_work` lifts the work limit for the last k that is tried.
    """
    if len(k_range) == 1:
        return check_feasibility(problem, contraction, context, has_unlimited_work)
    max_k_problem, max_k_contraction = replace_cluster_count(problem, contraction, k_range[-1])
    if cores := find_quick_cores(max_k_problem, max_k_contraction, context, min_k=k_range[0]):
        return None, cores

    cores_by_k = []
    candidate_ks = sorted((k for k in k_range if k >= len(problem.names)), key=lambda k: (k != problem.k, -k))
    for k in candidate_ks:
        is_unlimited = has_unlimited_work and k == candidate_ks[-1]
        labels, cores = check_feasibility(*replace_cluster_count(problem, contraction, k), context, is_unlimited)
        if labels is not None or context.is_expired:
            return labels, []
        cores_by_k += cores[:1]
    if len(cores_by_k) < len(candidate_ks):
        return None, []
    return None, [
        minimize_by_bisection(
            problem, merge_cores(cores_by_k), k_range, WorkBudget(context, context.effort * _PROOF_WORK)
        )
    ]


def check_feasibility(
    problem: Problem, contraction: Contraction, context: RunContext, has_unlimited_work: bool = False
) -> tuple[Int32Array | None, list[Core]]:
    """Return feasible row labels for `problem.k`, or cores that share no hard pair; `(None, [])` if undecided."""
    if cores := find_quick_cores(problem, contraction, context):
        return None, cores
    budget = WorkBudget(context, math.inf if has_unlimited_work else context.effort * _PROOF_WORK)
    if requires_general_model(problem):
        return _check_general_feasibility(problem, contraction, budget)
    if problem.distance_threshold is not None:
        singleton_result = check_singleton_feasibility(problem, contraction)
        return _extract_labels_or_core(problem, contraction, singleton_result, context)

    search_result = _search_feasible_labels(problem, contraction, context)
    if search_result.labels is not None:
        return search_result.labels, []
    if context.is_expired:
        return None, []

    context.report_progress("searching for a conflict", None)
    if list_hard_bounds(problem):
        without_limits = replace(problem, limits=())
        _, cores = check_feasibility(without_limits, contract_must_links(without_limits), context)
        if cores:
            return None, cores
        cpsat_result = check_with_cpsat(problem, contraction, budget, search_result.infeasible_labels)
        return _extract_labels_or_core(problem, contraction, cpsat_result, context)
    if cores := find_coloring_cores(problem, contraction, context):
        return None, cores
    labels_or_core = find_labels_or_core(problem, contraction, budget)
    if isinstance(labels_or_core, Core):
        return None, [labels_or_core]
    return filter_valid_labels(problem, labels_or_core), []


def build_search_geometry(problem: Problem, context: RunContext | None = None) -> Problem:
    """Return `problem` in the form that the local search needs: points, a weight unit and the variance objective.

    A distance matrix is replaced by each row's distances to a few landmark rows.
    Raises `ContextExpiredError` if `context` expires while the unit is computed.
    """
    if problem.distances is not None:
        landmark_stride = max(1, problem.n_rows // _LANDMARK_COUNT)
        points = embed_by_landmarks(problem.distances, landmark_stride)
        problem = replace(problem, points=points, distances=None, unit=None)
    if problem.distance_threshold is not None:
        problem = replace(problem, unit=problem.unit or problem.cluster_cost)
    return ensure_weight_unit(replace(problem, objective="variance"), context)


def replace_cluster_count(problem: Problem, contraction: Contraction, k: int) -> tuple[Problem, Contraction]:
    """Return `problem` with `k` clusters, and its contraction."""
    if k == problem.k:
        return problem, contraction
    problem = replace(problem, k=k)
    return problem, contract_must_links(problem)


def _check_general_feasibility(
    problem: Problem, contraction: Contraction, budget: WorkBudget
) -> tuple[Int32Array | None, list[Core]]:
    """Search for feasible labels unless the model is small, and then ask CP-SAT."""
    context = budget.context
    is_large = len(contraction.blocks) * problem.k > SMALL_MODEL_THRESHOLD
    if is_large and (labels := search_feasible_labels(problem, context)) is not None:
        return labels, []
    context.report_progress("searching for a conflict", None)
    result = decide_problem_feasibility(problem, contraction, budget)
    if result.labels is None and problem.global_constraints and not context.is_expired:
        # The other constraints have cheaper proofs and more specific messages.
        _, cores = check_feasibility(replace(problem, global_constraints=()), contraction, context)
        if cores:
            return None, cores
    if result.is_infeasible and len(problem.global_constraints) > _MAX_SINGLY_TESTED_CONSTRAINTS:
        problem = remove_unneeded_global_constraints(problem, contraction, WorkBudget(context, _ASSUMPTION_WORK))
    return _extract_labels_or_core(problem, contraction, result, context)


def _extract_labels_or_core(
    problem: Problem, contraction: Contraction, result: FeasibilityResult, context: RunContext
) -> tuple[Int32Array | None, list[Core]]:
    """Return the labels of `result`, or a minimized core if it proves infeasibility."""
    if not result.is_infeasible:
        return result.labels, []
    core = build_full_core(problem, contraction.blocks)
    k_range = range(problem.k, problem.k + 1)
    return None, [minimize_by_bisection(problem, core, k_range, WorkBudget(context, context.effort * _PROOF_WORK))]


def _search_feasible_labels(problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Run a short graph coloring and, if it fails, the local search, whose distances help on dense constraints."""
    labels = find_labels_by_coloring(problem, contraction, context, _COLORING_EFFORT)
    is_small_model = len(contraction.blocks) * problem.k <= SMALL_MODEL_THRESHOLD
    if labels is not None or is_small_model or context.is_expired:
        return SolverResult("search", labels)
    if list_hard_bounds(problem) and should_anneal(problem, contraction):
        without_features = replace(problem, points=np.empty((problem.n_rows, 0)), distances=None, sparse=None)
        return SolverResult("search", search_feasible_labels(replace(without_features, objective="penalty"), context))
    solver_result = run_search(build_search_geometry(problem, context), contraction, context)
    return replace(solver_result, labels=filter_valid_labels(problem, solver_result.labels))
