"""Heuristic minimization of the number of violated hard pairs, by searches in which those pairs are penalties."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs, add_hard_pairs, soften_constraints
from clp.conflicts.relaxation.constraint_removal import remove_violated_constraints
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.graph.k_core import compute_k_core
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.definition import Problem
from clp.problem.group_pairs import select_group_sets
from clp.runtime.context import RunContext
from clp.solvers.dispatch import run_heuristic
from clp.solvers.feasibility.find_labels import filter_valid_labels

# Low weights let the geometry find the clusters; higher ones then give priority to the violation count.
_RELATIVE_WEIGHTS = (1.0, 4.0, 32.0)
_MIN_WEIGHT_FRACTION = 0.02  # of the total variance, since the weight unit can be near zero
_MAX_WEIGHT = 1e12
# Splitting a larger must-link set removes at least this many pairs, and is a local optimum for the search.
_MAX_SOFTENED_SET_SIZE = 500
_MAX_REPAIR_ROUNDS = 5


def compute_weight_schedule(problem: Problem) -> list[float]:
    """Return increasing penalty weights. The last exceeds the geometric cost plus all soft weights, up to a cap."""
    variance = float(problem.points.var(axis=0, dtype=np.float64).sum()) / (problem.unit or 1.0)
    weights = [weight * max(1.0, _MIN_WEIGHT_FRACTION * variance) for weight in _RELATIVE_WEIGHTS]
    total_soft_weight = sum(
        float(constraints.weights[~constraints.is_hard].sum())
        for constraints in (problem.links, problem.label_constraints)
    )
    for group in problem.group_constraints:
        if group.weights is not None:
            total_soft_weight += float((group.weights * np.repeat(group.sets.sizes, group.sets.sizes)).sum())
    return [*weights, min(variance * problem.n_rows + total_soft_weight + weights[-1], _MAX_WEIGHT)]


def find_conflict_nodes(contraction: Contraction, cores: list[Core]) -> BoolArray:
    """Return the mask of the nodes whose block is in one of `cores` or in the k-core of the cannot-link graph."""
    block_of_node = contraction.blocks.block_of_node
    if not cores or any(core.kind == "blocks" or core.bounds for core in cores):
        return np.ones(len(block_of_node), np.bool_)
    block_mask = compute_k_core(contraction) > 0
    block_mask[block_of_node[np.concatenate([core.hard_pairs.rows for core in cores])]] = True
    return block_mask[block_of_node]


def search_with_penalties(
    problem: Problem, conflict_node_mask: BoolArray, weights: list[float], context: RunContext
) -> Int32Array | None:
    """Return the labels with the fewest violations from one search per entry of `weights`, or None if all fail.

    At first only the constraints on the nodes in `conflict_node_mask` are softened; more follow if that is infeasible.
    """
    all_nodes = np.ones_like(conflict_node_mask)
    stages = (
        (conflict_node_mask, _MAX_SOFTENED_SET_SIZE),
        (all_nodes, _MAX_SOFTENED_SET_SIZE),
        (all_nodes, problem.n_rows),
    )
    best_labels = labels = None
    for node_mask, max_set_size in stages:
        for weight in weights:
            labels = _run_search(_soften_node_constraints(problem, node_mask, weight, max_set_size), labels, context)
            if labels is None:
                break
            if best_labels is None or count_violations(problem, labels) <= count_violations(problem, best_labels):
                best_labels = labels
            if context.is_expired:
                break
        if best_labels is not None or context.is_expired:
            break
    return best_labels


def repair_violations(
    problem: Problem, labels: Int32Array, weights: list[float], lower_bound: int, context: RunContext
) -> Int32Array:
    """Return labels that violate no more hard pairs than `labels`, stopping once the count reaches `lower_bound`.

    One search may exchange violations for fewer others. Later searches keep the satisfied pairs hard, which moves
    whole blocks.
    """
    if not context.is_expired and count_violations(problem, labels) > lower_bound:
        all_nodes = np.ones(problem.n_rows + len(problem.names), np.bool_)
        # The maximum weight would rearrange whole clusters to satisfy a few wrong links.
        softened = _soften_node_constraints(problem, all_nodes, weights[1], problem.n_rows)
        new_labels = _run_search(softened, labels, context)
        if new_labels is not None and count_violations(problem, new_labels) < count_violations(problem, labels):
            labels = new_labels
    for _ in range(_MAX_REPAIR_ROUNDS):
        if count_violations(problem, labels) <= lower_bound or context.is_expired:
            break
        relaxed, removed_pairs = remove_violated_constraints(problem, labels)
        new_labels = _run_search(add_hard_pairs(relaxed, removed_pairs, weights[-1]), labels, context)
        if new_labels is None or count_violations(problem, new_labels) >= len(removed_pairs):
            break
        labels = new_labels
    return labels


def count_violations(problem: Problem, labels: Int32Array) -> int:
    """Return the number of hard pairs that `labels` violate, including those with an outlier endpoint."""
    if problem.max_outliers:  # the evaluator does not count a cannot-link with an outlier endpoint
        return len(remove_violated_constraints(problem, labels)[1])
    return int(evaluate_labels(problem, labels).hard_violation_counts.sum())


def _run_search(problem: Problem, initial_labels: Int32Array | None, context: RunContext) -> Int32Array | None:
    """Return feasible labels from the heuristic, or None. With a fixed k, it runs on the dense projection."""
    if problem.distance_threshold is None:
        problem = replace(problem, sparse=None)
    solver_result = run_heuristic(problem, contract_must_links(problem), context, initial_labels)
    return filter_valid_labels(problem, solver_result.labels)


def soften_all_pairs(problem: Problem, weight: float) -> Problem:
    """Return `problem` with `weight` on each hard pair and label constraint that is not required."""
    node_mask = np.ones(problem.n_rows + len(problem.names), np.bool_)
    return _soften_node_constraints(problem, node_mask, weight, problem.n_rows)


def _soften_node_constraints(problem: Problem, node_mask: BoolArray, weight: float, max_set_size: int) -> Problem:
    """Return `problem` with `weight` on each hard constraint of a node in `node_mask`.

    Required statements, and must-link sets of more than `max_set_size` rows, stay hard.
    """
    groups = []
    required_statements = problem.find_required_statements()
    for group in problem.group_constraints:
        sets = group.sets
        should_soften = np.bincount(sets.set_indices, node_mask[sets.indices], len(sets)) > 0
        is_oversized = group.is_must_link & (sets.sizes > max_set_size)
        should_soften &= ~(is_oversized if group.has_only_positive_sets else is_oversized.any())
        if not group.is_hard or group.statement in required_statements or not should_soften.any():
            groups.append(group)
            continue
        should_soften |= not group.has_only_positive_sets  # signed sets cannot be separated from each other
        soft_group = select_group_sets(group, should_soften)
        groups.append(replace(soft_group, weights=np.full(len(soft_group.sets.indices), weight), spanning_pairs=None))
        if not should_soften.all():
            groups.append(select_group_sets(group, ~should_soften))
    hard_pairs = HardPairs.from_problem(problem)
    is_removable = ~np.isin(hard_pairs.statements, required_statements)
    source_indices = hard_pairs.source_indices[node_mask[hard_pairs.rows].any(axis=1) & is_removable]
    return replace(soften_constraints(problem, source_indices, weight), group_constraints=tuple(groups))
