"""Optimization and bounds by the general CP-SAT model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.solver_result import SolverResult
from clp.runtime.context import ContextExpiredError
from clp.runtime.work_budget import TARGET_GAP, WorkBudget
from clp.solvers.cpsat.clustering_model import ClusteringModel
from clp.solvers.cpsat.minimization import minimize_cost
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS
from clp.solvers.general.objectives import add_geometric_cost

_SSE_PARAMETERS: dict[str, Any] = {
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "cut_level": 0,
}
_LINEAR_PARAMETERS: dict[str, Any] = {
    "linearization_level": 2,
    "max_presolve_iterations": 1,
    "cp_model_probing_level": 0,
}
_CONSTANT_TOLERANCE = 1e-13  # the relative rounding error of the constant part of a loss


def prove_bound(
    problem: Problem,
    contraction: Contraction,
    labels: Int32Array,
    budget: WorkBudget,
    max_constraints: int = MAX_CONSTRAINTS,
    add_objective: Callable[[ClusteringModel], float] = add_geometric_cost,
) -> SolverResult:
    """Improve the feasible row labels `labels` and bound the objective, within `budget`.

    `add_objective` works like `add_geometric_cost`, and may also add constraints that `labels` satisfy. Raises
    `ModelTooLargeError` if the model would exceed `max_constraints`.
    """
    evaluation = evaluate_labels(problem, labels)
    sign = -1 if problem.is_maximized else 1
    loss_bound = -np.inf
    has_means = not mark_fixed_clusters(problem.fixed_centers, problem.k).all()
    parameters = _SSE_PARAMETERS if has_means and problem.objective in ("variance", "diversity") else _LINEAR_PARAMETERS
    # Soft limits are scaled to the incumbent's cost, so a much better incumbent requires a finer model.
    while evaluation.loss - loss_bound > 1.8 * TARGET_GAP * abs(evaluation.loss) and not budget.is_exhausted:
        try:
            max_penalty = _compute_max_penalty(problem, evaluation)
            model = ClusteringModel(problem, contraction, budget.context, labels, max_penalty, max_constraints)
            constant = model.constant_cost + add_objective(model)
        except ContextExpiredError:
            break
        if evaluation.loss <= constant:
            loss_bound = evaluation.loss
            break

        def report_bound(bound: float, offset: float = constant, objective: float = evaluation.objective) -> None:
            budget.report_gap(objective, sign * (offset + bound))

        max_cost, absolute_gap = evaluation.loss - constant, TARGET_GAP * abs(evaluation.loss)
        values, cost_bound = minimize_cost(
            model.builder, *model.collect_costs(), budget, max_cost, absolute_gap, report_bound, **parameters
        )
        loss_bound = max(loss_bound, constant + cost_bound - _CONSTANT_TOLERANCE * abs(constant))
        if values is None:
            break
        new_labels = model.decode_row_labels(values)
        new_evaluation = evaluate_labels(problem, new_labels)
        if not new_evaluation.is_valid or new_evaluation.loss >= evaluation.loss:
            break
        labels, evaluation = new_labels, new_evaluation
    return SolverResult("cpsat", labels, float(sign * loss_bound) if loss_bound > -np.inf else None)


def _compute_max_penalty(problem: Problem, evaluation: Evaluation) -> float:
    """Return a positive upper bound on the penalty of every clustering that is no worse than `evaluation`."""
    max_gain = 0.0
    if problem.objective == "diversity":
        single_cluster = Problem(problem.points, 1, row_weights=problem.row_weights, sparse=problem.sparse)
        max_gain = evaluate_labels(single_cluster, np.zeros(problem.n_rows, np.int32)).sse
    elif problem.objective == "split":
        distances = problem.distances
        max_gain = float(np.linalg.norm(np.ptp(problem.points, axis=0)) if distances is None else distances.max())
    return max(max_gain + evaluation.loss, 0.0) or problem.unit or 1.0
