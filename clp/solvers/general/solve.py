"""A heuristic search, followed by the general CP-SAT model within the work limit of the method."""

import math
from dataclasses import replace

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import ModelTooLargeError
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS
from clp.solvers.general.bottleneck_search import Search, improve_bottleneck
lazy from clp.solvers.feasibility.find_labels import decide_problem_feasibility
lazy from clp.solvers.general.clique_partitioning import is_clique_partitioning, prove_clique_partitioning
lazy from clp.solvers.general.prove import prove_bound

# The block counts up to which `auto` attempts an optimality proof.
AUTO_MAX_PROOF_BLOCKS = {"variance": 20, "diversity": 16, "medoids": 30, "diameter": 60, "split": 60, "penalty": 60}
_AUTO_MAX_CLIQUE_PARTITIONING_BLOCKS = 20_000
_AUTO_MAX_LINEAR_BLOCKS = 1_000  # with every center fixed, the objective is linear in the assignment
_AUTO_MAX_CONSTRAINTS = 40_000
_AUTO_WORK = 0.5
_MAX_TINY_BLOCKS, _TINY_SEARCH_EFFORT = 8, 0.1  # CP-SAT solves such a problem at once, from any incumbent


def solve_general_problem(
    method: str,
    problem: Problem,
    contraction: Contraction,
    context: RunContext,
    search: Search,
    start: Int32Array | None = None,
) -> SolverResult:
    """Run `search` from the row labels `start`, then decide feasibility and optimality as far as `method` asks."""
    is_tiny_proof = method != "search" and len(contraction.blocks) <= _MAX_TINY_BLOCKS
    search_context = replace(context, effort=_TINY_SEARCH_EFFORT * context.effort) if is_tiny_proof else context
    result = search(problem, contraction, search_context, start)
    if result.labels is not None and problem.objective in ("diameter", "split"):
        result = replace(result, labels=improve_bottleneck(problem, result.labels, context, search))
    if method == "search" or context.is_expired or result.bound is not None:
        return result
    is_auto = method == "auto"
    budget = WorkBudget(context, _AUTO_WORK * context.effort if is_auto else math.inf)
    max_constraints = _AUTO_MAX_CONSTRAINTS if is_auto else MAX_CONSTRAINTS
    if result.labels is None:
        context.report_progress("deciding feasibility of the hard constraints", None)
        feasibility = decide_problem_feasibility(problem, contraction, replace(budget), max_constraints)
        if feasibility.labels is None:
            return replace(result, method="cpsat", is_infeasible=True) if feasibility.is_infeasible else result
        result = search(problem, contraction, context, feasibility.labels)
        if result.labels is None:
            if context.is_expired:  # labels that ignore the objective are not a result
                return result
            result = SolverResult("cpsat", feasibility.labels)
    labels = result.labels
    assert labels is not None
    if not problem.is_maximized and evaluate_labels(problem, labels).objective == 0:
        return replace(result, bound=0.0)
    block_count = len(contraction.blocks)
    if is_auto and block_count > _AUTO_MAX_CLIQUE_PARTITIONING_BLOCKS:
        return result
    try:
        if is_clique_partitioning(problem, contraction):
            result = prove_clique_partitioning(problem, contraction, labels, budget, max_constraints)
            if result.bound is None and not context.is_expired:
                raise ModelTooLargeError("a component of the soft must-link graph is too large for CP-SAT")
            return result
        is_linear = bool(mark_fixed_clusters(problem.fixed_centers, problem.k).all())
        if is_auto and block_count > (
            _AUTO_MAX_LINEAR_BLOCKS if is_linear else AUTO_MAX_PROOF_BLOCKS[problem.objective]
        ):
            return result
        return prove_bound(problem, contraction, labels, budget, max_constraints)
    except ModelTooLargeError as error:
        note = f"heuristic result without a bound: {error}"
        return result if is_auto else replace(result, notes=(*result.notes, note))
