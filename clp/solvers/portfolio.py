"""Selection of the solvers that methods `search`, `auto`, `exact` and `cpsat` run.

Every method starts with the local search, so the other solvers are imported lazily.
"""

import math
from dataclasses import replace

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem, has_exempting_links
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.local_search.solve import run_search
from clp.solvers.search_selection import (
    anneal_problem,
    convert_to_variance,
    requires_annealing,
    should_anneal,
    should_continue_by_annealing,
)
from clp.solvers.variance.set_partitioning import MAX_BLOCKS as MAX_SET_PARTITIONING_BLOCKS
lazy from clp.solvers.bottleneck.solve import optimize_bottleneck
lazy from clp.solvers.feasibility.find_labels import decide_problem_feasibility, repair_row_labels
lazy from clp.solvers.general.solve import solve_general_problem
lazy from clp.solvers.medoids import prove as medoids_prover
lazy from clp.solvers.medoids.swap_search import MedoidSearch, is_unconstrained_large
lazy from clp.solvers.sdp import prove as sdp_prover
lazy from clp.solvers.segmentation import solve_segmentation
lazy from clp.solvers.variance import prove as variance_prover

# The block counts up to which `auto` attempts an optimality proof and a feasibility decision.
AUTO_MAX_PROOF_BLOCKS = {"variance": 220, "medoids": 300, "diameter": 5_000, "split": 5_000}
AUTO_MAX_FEASIBILITY_BLOCKS = 2_000

_AUTO_WORK = 1.0
_SMALL_PROBLEM_THRESHOLD = 16  # blocks
_SMALL_PROBLEM_WORK = 30.0  # far more than such problems need; it only guarantees that `auto` terminates
_REPAIR_WORK = 5.0  # large, because the alternative is no result
_MEDOID_START_EFFORT = 0.02  # of the k-means search, where it only provides the start for swaps
_HEURISTIC_WORK = 0.25
_HEURISTIC_PASSES = 8


def run_portfolio(
    method: str, problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None = None
) -> SolverResult:
    """Run the local search, then a prover within the work limit of `method`.

    `start`, if provided, holds feasible row labels from which the search starts.
    """
    can_segment = method != "cpsat" and list_connectivity_constraints(problem)
    if can_segment and (segmentation := solve_segmentation(problem, contraction, context, method == "exact")):
        return segmentation
    if requires_annealing(problem):
        return solve_general_problem(method, problem, contraction, context, anneal_problem, start)
    block_count = len(contraction.blocks)
    auto_work = context.effort * (_SMALL_PROBLEM_WORK if block_count <= _SMALL_PROBLEM_THRESHOLD else _AUTO_WORK)
    work = {"search": 0.0, "auto": auto_work}.get(method, math.inf)
    feasibility_work = 0.0 if method == "auto" and block_count > AUTO_MAX_FEASIBILITY_BLOCKS else work
    proof_work = 0.0 if method == "auto" and block_count > AUTO_MAX_PROOF_BLOCKS[problem.objective] else work
    proof_work = 0.0 if has_exempting_links(problem) else proof_work  # these provers protect all linked rows
    proof_budget = WorkBudget(context, proof_work)

    result, initial_labels = _find_incumbent(problem, contraction, WorkBudget(context, feasibility_work), start)
    if context.is_expired:
        return result
    if result.labels is None:
        if initial_labels is None or not proof_work:
            return result
        return _run_prover_from_unoptimized(method, problem, contraction, initial_labels, proof_budget) or result
    is_optimized = problem.objective == "variance" or should_anneal(problem, contraction)
    if not is_optimized and not (proof_work and problem.objective == "split"):
        result = _run_objective_heuristic(problem, contraction, result.labels, context)
    if result.labels is None or not proof_work:
        return result
    proof = _run_prover(method, problem, contraction, result.labels, proof_budget)
    if isinstance(proof, SolverResult):
        return proof
    objective = evaluate_labels(problem, result.labels).objective
    if objective == 0 or (problem.k == 1 and not problem.max_outliers):
        return replace(result, bound=objective)
    note = f"heuristic result without a bound: {proof}"
    return result if method == "auto" else replace(result, notes=(note,))


def _find_incumbent(
    problem: Problem, contraction: Contraction, budget: WorkBudget, start: Int32Array | None
) -> tuple[SolverResult, Int32Array | None]:
    """Return a feasible clustering with a low SSE, and the feasible labels that the search started from, if any.

    If the search finds no feasible labels, CP-SAT decides feasibility within `budget`.
    """
    context = budget.context
    is_annealed = should_anneal(problem, contraction)
    if problem.objective == "medoids" and is_unconstrained_large(problem):
        context = replace(context, effort=_MEDOID_START_EFFORT * context.effort)
    if not is_annealed:
        problem = convert_to_variance(problem)
    search = anneal_problem if is_annealed else run_search
    result = search(problem, contraction, context, start)
    may_need_other_outliers = result.labels is None and has_exempting_links(problem)
    should_continue = may_need_other_outliers or should_continue_by_annealing(contraction, result)
    if not is_annealed and should_continue and not context.is_expired:
        result = anneal_problem(problem, contraction, context, result.infeasible_labels)
    if result.labels is not None or start is not None or context.is_expired:
        return result, start
    infeasible_labels, labels = result.infeasible_labels, None
    # Deciding a small problem is as fast as repairing it.
    should_skip_repair = len(contraction.blocks) <= MAX_SET_PARTITIONING_BLOCKS and not budget.is_exhausted
    has_hard_limits = any(limit.is_hard for limit in problem.limits)
    if has_hard_limits and infeasible_labels is not None and not should_skip_repair:
        repair_budget = WorkBudget(context, context.effort * _REPAIR_WORK)
        labels = repair_row_labels(problem, contraction, infeasible_labels, repair_budget)
    if labels is None:
        if budget.is_exhausted:
            return result, None
        context.report_progress("deciding feasibility of the hard constraints", None)
        feasibility = decide_problem_feasibility(problem, contraction, budget)
        if (labels := feasibility.labels) is None:
            is_infeasible = feasibility.is_infeasible
            return SolverResult("cpsat", None, is_infeasible=is_infeasible, infeasible_labels=infeasible_labels), None
    optimized_labels = search(problem, contraction, context, labels).labels
    return SolverResult("search", optimized_labels, notes=("warm start from feasible labels found by CP-SAT",)), labels


def _run_prover_from_unoptimized(
    method: str, problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget
) -> SolverResult | None:
    """Run a prover from feasible `labels` that ignore the data; return None unless it improves them or completes."""
    proof = _run_prover(method, problem, contraction, labels, budget)
    if isinstance(proof, str) or proof.labels is None:
        return None
    is_unchanged = evaluate_labels(problem, proof.labels).objective == evaluate_labels(problem, labels).objective
    return None if is_unchanged and budget.is_exhausted else proof


def _run_objective_heuristic(
    problem: Problem, contraction: Contraction, labels: Int32Array, context: RunContext
) -> SolverResult:
    """Improve `labels` for an objective other than `variance`, within the work of a few passes over the input."""
    distance_steps = problem.n_rows * (problem.k + 60) * (4 + problem.points.shape[1] // 2)
    steps_per_pass = distance_steps + 20 * len(contraction.edge_costs)
    budget = WorkBudget(
        context, context.effort * (_HEURISTIC_WORK + WORK_PER_STEP * _HEURISTIC_PASSES * steps_per_pass)
    )
    if problem.objective == "medoids":
        search = MedoidSearch(problem, contraction, labels, budget)
        search.improve_medoids()
        return SolverResult("search", search.labels)
    return optimize_bottleneck(problem, contraction, labels, budget, should_prove=False)


def _run_prover(
    method: str, problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget
) -> SolverResult | str:
    """Return the result of the strongest prover that `method` allows, or the reason why none is applicable."""
    if problem.objective in ("diameter", "split"):
        return optimize_bottleneck(problem, contraction, labels, budget, should_prove=True)
    if problem.objective == "medoids":
        reason = medoids_prover.check_applicability(problem, contraction)
        return reason or medoids_prover.prove_bound(problem, contraction, labels, budget)
    sdp_reason = None
    if method != "cpsat" and len(contraction.blocks) > MAX_SET_PARTITIONING_BLOCKS:
        sdp_reason = sdp_prover.check_applicability(problem, contraction)
        if sdp_reason is None:
            incumbent = SolverResult("search", labels)
            return sdp_prover.prove_bound(problem, contraction, budget.context, incumbent, budget.remaining_work)
        if method == "auto":
            return sdp_reason
    if (cpsat_reason := variance_prover.check_applicability(problem, contraction)) is not None:
        return cpsat_reason if problem.max_outliers else sdp_reason or cpsat_reason
    return variance_prover.prove_bound(problem, contraction, labels, budget)
