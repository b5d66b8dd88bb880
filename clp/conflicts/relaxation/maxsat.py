"""Minimization of the number of violated hard pairs by MaxSAT, one connected component at a time."""

from collections.abc import Sequence

import numpy as np

from clp.conflicts.assumption_model import AssumptionModel, ColoringInstance
from clp.conflicts.hard_constraints import Core, HardPairs
from clp.conflicts.limit_cores import list_hard_bounds
from clp.conflicts.relaxation.constraint_removal import append_anchor_labels, compute_violation_mask
from clp.conflicts.relaxation.hitting_set import minimize_violations_by_hitting_sets
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import find_blocks
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.problem.group_pairs import is_disjoint, list_group_pairs
from clp.runtime.work_budget import WorkBudget

_MAX_EXPLICIT_PAIRS = 2_000_000  # per group constraint
_MAX_COMPONENT_PAIRS = 1_000
_SINGLE_COMPONENT_THRESHOLD = 100  # with so few rows, the requirement of nonempty clusters couples all of them
_MAX_INTEGER_COST = 10_000


def compute_removal_lower_bounds(problem: Problem, cores: Sequence[Core]) -> Int64Array:
    """Return the minimum number of pairs to remove for each core. The cores are disjoint, so these bounds add up."""
    disjoint_statements = {
        group.statement for group in problem.group_constraints if group.is_hard and is_disjoint(group)
    }
    lower_bounds = np.array([len(core.hard_pairs) > 0 for core in cores], np.int64)
    for index, core in enumerate(cores):
        if core.kind == "group" and core.feasible_k and core.hard_pairs.statements[0] in disjoint_statements:
            # An even distribution of the set over the clusters leaves the fewest pairs in one cluster.
            quotient, remainder = divmod(core.feasible_k, problem.k)
            lower_bounds[index] = problem.k * quotient * (quotient - 1) // 2 + remainder * quotient
    return lower_bounds


def minimize_violations(
    problem: Problem, labels: Int32Array, cores: Sequence[Core], budget: WorkBudget
) -> tuple[Int32Array, bool]:
    """Return labels that violate no more hard pairs than `labels` do, and whether their count is proven minimum.

    CP-SAT solves each small connected component whose violation count exceeds the lower bound from `cores`.
    """
    hard_pairs = _list_all_hard_pairs(problem)
    if hard_pairs is None:
        return labels, False
    if problem.distance_threshold is not None or list_hard_bounds(problem):
        return minimize_violations_by_hitting_sets(problem, hard_pairs, labels, budget)

    component_of_row = _find_components(problem, hard_pairs)
    component_of_pair = component_of_row[hard_pairs.rows.min(axis=1)]
    component_count = int(component_of_row.max()) + 1
    node_labels = append_anchor_labels(problem, labels)
    is_violated = compute_violation_mask(problem, hard_pairs, node_labels)
    violation_counts = np.bincount(component_of_pair[is_violated], minlength=component_count)
    lower_bounds = np.zeros(component_count, np.int64)
    for core, core_bound in zip(cores, compute_removal_lower_bounds(problem, cores).tolist(), strict=True):
        components = component_of_row[core.hard_pairs.rows[core.hard_pairs.rows < problem.n_rows]]
        if (components == components[0]).all():
            lower_bounds[components[0]] += core_bound

    pairs_of_component = RaggedArray.from_keys(component_of_pair, component_count)
    rows_of_component = RaggedArray.from_keys(component_of_row, component_count)
    pair_counts = pairs_of_component.sizes
    open_components = np.flatnonzero(violation_counts > lower_bounds)
    evaluation = evaluate_labels(problem, labels)
    centers, cluster_sizes = evaluation.centers, evaluation.sizes
    is_proven_minimum = True
    for component in open_components[np.argsort(pair_counts[open_components], kind="stable")].tolist():
        if pair_counts[component] > _MAX_COMPONENT_PAIRS or budget.is_exhausted:
            return node_labels[: problem.n_rows], False
        rows = rows_of_component[component]
        instance = _build_instance(problem, hard_pairs.select_constraints(pairs_of_component[component]), rows)
        # Squared distances to the centers, up to a constant per row.
        row_costs = (centers**2).sum(axis=1) - 2 * np.einsum("id,cd->ic", problem.points[rows], centers)
        new_labels, is_optimal = _solve_component(instance, int(violation_counts[component]), row_costs, budget)
        if new_labels is not None:
            new_sizes = cluster_sizes + np.bincount(new_labels, minlength=problem.k)
            new_sizes -= np.bincount(node_labels[rows], minlength=problem.k)
            if new_sizes.all():
                node_labels[rows] = new_labels
                cluster_sizes = new_sizes
            else:
                is_optimal = False
        is_proven_minimum &= is_optimal
    return node_labels[: problem.n_rows], is_proven_minimum


def _list_all_hard_pairs(problem: Problem) -> HardPairs | None:
    """Return every hard pair of `problem`, or None if a group constraint has too many to enumerate."""
    hard_pairs = HardPairs.from_problem(problem)
    for group in problem.group_constraints:
        if group.is_hard:
            pairs = list_group_pairs(group, _MAX_EXPLICIT_PAIRS)
            if pairs is None:
                return None
            hard_pairs = hard_pairs.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
    return hard_pairs


def _find_components(problem: Problem, hard_pairs: HardPairs) -> Int32Array:
    """Return each row's connected component under the `hard_pairs` between rows."""
    if problem.n_rows <= _SINGLE_COMPONENT_THRESHOLD:
        return np.zeros(problem.n_rows, np.int32)
    row_links = Links.from_arrays(hard_pairs.rows[hard_pairs.rows.max(axis=1) < problem.n_rows])
    return find_blocks(Problem(problem.points, problem.k, links=row_links)).block_of_row


def _build_instance(problem: Problem, hard_pairs: HardPairs, rows: Int32Array) -> ColoringInstance:
    """Return the instance on the ascending `rows` and all anchors, whose clusters are numbered as in `problem`."""
    nodes = np.append(rows, problem.n_rows + np.arange(len(problem.names))).astype(np.int32)
    return ColoringInstance(
        problem.k,
        nodes,
        pairs=np.searchsorted(nodes, hard_pairs.rows).astype(np.int32),
        is_must_link=hard_pairs.is_must_link,
        anchors=np.arange(len(rows), len(nodes)),
        has_rows=nodes < problem.n_rows,
        free_row_count=problem.n_rows - len(rows),
    )


def _solve_component(
    instance: ColoringInstance, violation_count: int, row_costs: Float64Array, budget: WorkBudget
) -> tuple[Int32Array | None, bool]:
    """Return row labels with fewer than `violation_count` violations or None, and whether no better labels exist.

    `row_costs`, shape (n_component_rows, k), breaks ties between labels with equally many violations.
    """
    if not instance.is_tractable:
        return None, False
    pair_count = len(instance.pairs)
    count_model = AssumptionModel(instance)
    count_model.model.add_bool_or([count_model.nonempty_literal])
    count_model.model.minimize_objective(
        count_model.assumption_literals, np.full(pair_count, -1), upper_bound=violation_count - pair_count - 1
    )
    result = count_model.solve_model(budget, optimize_with_core=True, linearization_level=0)
    labels = count_model.decode_labels(result)
    if labels is None:
        return None, result.status == "infeasible"

    satisfied_count = pair_count - np.count_nonzero(instance.compute_violation_mask(labels))
    cost_model = AssumptionModel(instance, break_symmetry=False)
    cost_model.model.add_bool_or([cost_model.nonempty_literal])
    cost_model.model.add_linear_constraints(cost_model.assumption_literals, 1, lower_bound=satisfied_count)
    row_count = len(row_costs)
    costs = row_costs - row_costs.min(axis=1, keepdims=True)
    integer_costs = np.rint(costs * (_MAX_INTEGER_COST / (costs.max() or 1))).astype(np.int64)
    cost_model.model.minimize_objective(cost_model.assignment_literals[:row_count].ravel(), integer_costs.ravel())
    min_cost_labels = cost_model.decode_labels(cost_model.solve_model(budget))
    if min_cost_labels is not None:
        labels = min_cost_labels
    return labels[:row_count], result.status == "optimal"
