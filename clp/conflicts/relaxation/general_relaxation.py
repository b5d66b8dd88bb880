"""The choice of hard pairs to remove when global constraints or required statements, which are never removed, apply."""

import math
from dataclasses import replace

from clp.conflicts.feasibility_check import check_feasibility
from clp.conflicts.general_feasibility import remove_soft_constraints
from clp.conflicts.relaxation.constraint_removal import remove_violated_constraints
from clp.conflicts.relaxation.penalty_search import soften_all_pairs
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.group_pairs import is_disjoint
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import ModelTooLargeError
from clp.solvers.cpsat.clustering_model import ClusteringModel
from clp.solvers.cpsat.minimization import minimize_cost
from clp.solvers.dispatch import run_heuristic
from clp.solvers.feasibility.find_labels import filter_valid_labels
from clp.solvers.weight_unit import ensure_weight_unit

_PROOF_WORK = 2.0
_MAX_WEIGHT = 1e9


def minimize_general_violations(problem: Problem, context: RunContext) -> tuple[Int32Array | None, bool]:
    """Return labels that satisfy the limits, global constraints and required statements, and violate few hard pairs.

    The flag tells whether the number of violated pairs is proven minimum or, without labels, whether it is proven that
    no removal suffices.
    """
    counting_problem = replace(soften_all_pairs(remove_soft_constraints(problem), 1.0), unit=1.0)
    if problem.distance_threshold is not None:
        counting_problem = replace(counting_problem, distance_threshold=0.0)
    contraction = contract_must_links(counting_problem)
    labels, cores = check_feasibility(counting_problem, contraction, context)
    if labels is None:
        return None, bool(cores)

    def count_violations(labels: Int32Array) -> int:
        return len(remove_violated_constraints(problem, labels)[1])

    # One violated pair outweighs the rest of the objective, which therefore only breaks ties.
    weighted_problem = ensure_weight_unit(soften_all_pairs(problem, 0.0), context)
    evaluation = evaluate_labels(weighted_problem, labels)
    total_cost = evaluation.geometric_cost + evaluation.cluster_count_cost + evaluation.penalty
    weight = min(1 + total_cost / (weighted_problem.unit or 1.0), _MAX_WEIGHT)
    weighted_problem = replace(soften_all_pairs(problem, weight), unit=weighted_problem.unit)

    def improve_labels(start: Int32Array) -> Int32Array:
        result = run_heuristic(weighted_problem, contract_must_links(weighted_problem), context, start)
        context.raise_if_expired()  # labels that ignore the data must not decide what is removed
        new_labels = filter_valid_labels(weighted_problem, result.labels)
        return start if new_labels is None else min(new_labels, start, key=count_violations)

    labels = improve_labels(labels)
    violation_count = count_violations(labels)
    if not violation_count:
        return labels, True
    if any(groups.has_only_positive_sets and not is_disjoint(groups) for groups in counting_problem.group_constraints):
        return labels, False  # the model would count a pair once for each set that holds it
    try:
        model = ClusteringModel(counting_problem, contraction, context, labels, violation_count)
    except ModelTooLargeError:
        return labels, False
    budget, max_cost = WorkBudget(context, _PROOF_WORK * context.effort), violation_count - model.constant_cost
    values, bound = minimize_cost(model.builder, *model.collect_costs(), budget, max(max_cost, 1.0))
    new_labels = None if values is None else filter_valid_labels(counting_problem, model.decode_row_labels(values))
    if new_labels is not None and count_violations(new_labels) < violation_count:
        labels = improve_labels(new_labels)
    return labels, count_violations(labels) <= math.ceil(model.constant_cost + bound - 1e-6)
