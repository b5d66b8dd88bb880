"""Labels that satisfy the hard constraints, or a proof that there are none, by the cheapest sufficient means."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem, has_exempting_links
from clp.problem.limits import is_monotone_upper_limit
from clp.runtime.context import ContextExpiredError, RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import ModelTooLargeError
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS
from clp.solvers.local_search.coloring import find_coloring
lazy from clp.solvers.cpsat.budgeted_solve import solve_within_budget
lazy from clp.solvers.cpsat.clustering_model import ClusteringModel
lazy from clp.solvers.cpsat.limit_constraints import LimitConstraints
lazy from clp.solvers.feasibility.assignment_model import ColoringResult, decide_feasibility, is_trivially_infeasible
lazy from clp.solvers.feasibility.neighborhood_repair import repair_labels


@dataclass(frozen=True, slots=True, eq=False)
class FeasibilityResult:
    """Feasible row labels, proven infeasibility, or neither if undecided."""

    labels: Int32Array | None = None
    is_infeasible: bool = False


def requires_general_model(problem: Problem) -> bool:
    """Return whether `problem` has hard constraints that neither a coloring nor singleton clusters decide."""
    if any(constraint.is_hard for constraint in problem.global_constraints) or has_exempting_links(problem):
        return True
    hard_limits = [limit for limit in problem.limits if limit.is_hard]
    if problem.distance_threshold is None or not hard_limits:
        return False
    return problem.max_outliers > 0 or not all(map(is_monotone_upper_limit, hard_limits))


def filter_valid_labels(problem: Problem, labels: Int32Array | None) -> Int32Array | None:
    """Return the row labels `labels` if the evaluator finds them feasible, and otherwise None."""
    if labels is None:
        return None
    hard_constraints = tuple(constraint for constraint in problem.global_constraints if constraint.is_hard)
    problem = replace(problem, unit=1.0, global_constraints=hard_constraints)
    if not hard_constraints:  # only a global constraint can depend on the features
        points = np.empty((problem.n_rows, 0), problem.points.dtype)
        problem = replace(problem, points=points, sparse=None, distances=None, objective="variance")
    return labels if evaluate_labels(problem, labels).is_valid else None


def find_labels_by_coloring(
    problem: Problem, contraction: Contraction, context: RunContext, effort: float
) -> Int32Array | None:
    """Return feasible row labels from a heuristic coloring of the blocks, or None."""
    block_labels = find_coloring(contraction, context, effort)
    if block_labels is None:
        return None
    return filter_valid_labels(problem, contraction.blocks.expand_labels(block_labels, problem.k))


def find_block_labels(
    contraction: Contraction,
    budget: WorkBudget,
    coloring_effort: float,
) -> ColoringResult:
    """Try heuristic coloring with `coloring_effort`, and then `decide_feasibility` within `budget`."""
    if is_trivially_infeasible(contraction):
        return ColoringResult(is_infeasible=True)
    if (labels := find_coloring(contraction, budget.context, coloring_effort)) is not None:
        return ColoringResult(labels)
    return decide_feasibility(contraction, budget)


def repair_row_labels(
    problem: Problem, contraction: Contraction, infeasible_labels: Int32Array, budget: WorkBudget
) -> Int32Array | None:
    """Return feasible row labels close to `infeasible_labels`, or None if large-neighborhood search finds none."""
    limit_constraints = LimitConstraints.from_problem(problem, contraction)
    return _expand_valid_labels(
        problem, contraction, repair_labels(contraction, limit_constraints, infeasible_labels, budget)
    )


def decide_problem_feasibility(
    problem: Problem, contraction: Contraction, budget: WorkBudget, max_constraints: int = MAX_CONSTRAINTS
) -> FeasibilityResult:
    """Decide any problem by CP-SAT. One with global constraints or a free k may take `max_constraints` constraints."""
    if problem.distance_threshold is None and not requires_general_model(problem):
        coloring = decide_feasibility(contraction, budget, LimitConstraints.from_problem(problem, contraction))
        return FeasibilityResult(_expand_valid_labels(problem, contraction, coloring.labels), coloring.is_infeasible)
    if budget.is_exhausted:
        return FeasibilityResult()
    try:
        model = ClusteringModel(problem, contraction, budget.context, max_constraints=max_constraints)
    except ModelTooLargeError, ContextExpiredError:
        return FeasibilityResult()
    # Clause learning alone cannot prove cardinality constraints infeasible in reasonable time.
    result = solve_within_budget(
        budget, model.builder, linearization_level=2, max_presolve_iterations=1, cp_model_probing_level=0
    )
    if result.values is None:
        return FeasibilityResult(is_infeasible=result.status == "infeasible")
    return FeasibilityResult(filter_valid_labels(problem, model.decode_row_labels(result.values)))


def remove_unneeded_global_constraints(problem: Problem, contraction: Contraction, budget: WorkBudget) -> Problem:
    """Return the infeasible `problem` without the global constraints that one proof under assumptions does not use."""
    try:
        model = ClusteringModel(problem, contraction, budget.context, use_assumptions=True)
    except ModelTooLargeError, ContextExpiredError:
        return problem
    model.builder.proto.assumptions.extend(model.assumption_literals.tolist())
    result = solve_within_budget(budget, model.builder, cp_model_presolve=False, cp_model_probing_level=0)
    if result.status != "infeasible" or not len(result.core):
        return problem
    is_used = np.isin(model.assumption_literals, result.core)
    return replace(problem, global_constraints=tuple(compress(problem.global_constraints, is_used)))


def _expand_valid_labels(
    problem: Problem, contraction: Contraction, block_labels: Int32Array | None
) -> Int32Array | None:
    if block_labels is None:
        return None
    return filter_valid_labels(problem, expand_labels_with_outliers(contraction.blocks, block_labels, problem.k))
