"""Deletion-based minimization of cores without limits, with model rotation."""

from dataclasses import replace

import numpy as np

from clp.conflicts.assumption_model import AssumptionModel, ColoringInstance
from clp.conflicts.counting_cores import find_block_count_core
from clp.conflicts.hard_constraints import Core, HardPairs
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.runtime.work_budget import WorkBudget

_UNDO = -1  # in place of a pair index, marks a stack entry that only restores a label


def minimize_core(problem: Problem, core: Core, budget: WorkBudget) -> Core:
    """Return an unsatisfiable subset of `core`, marked minimal only if that was proven within `budget`.

    A path, cycle or clique is minimal by construction, unless it covers so many rows that a subset of it already
    leaves a cluster empty.
    """
    if core.kind in ("names", "blocks", "group"):
        return core
    hard_pairs = core.hard_pairs
    if problem.n_rows - 2 * len(hard_pairs) < max(problem.k, core.feasible_k or 0):
        must_link_mask = hard_pairs.is_must_link
        if core.kind == "two_names":
            must_link_mask = must_link_mask & (hard_pairs.rows.max(axis=1) < problem.n_rows)
        must_link_graph = MustLinkGraph.from_hard_pairs(problem, hard_pairs.select_constraints(must_link_mask))
        if block_count_core := find_block_count_core(problem, must_link_graph):
            return block_count_core
        if _has_negative_label(problem, hard_pairs) and not _can_fill_clusters(problem, hard_pairs, problem.k):
            core = replace(core, is_minimal=False)
    if not core.is_minimal:
        core = _minimize_with_cpsat(problem, core, budget)
    if core.feasible_k is not None and not _can_fill_clusters(problem, core.hard_pairs, core.feasible_k):
        core = replace(core, feasible_k=None)
    return core


def _has_negative_label(problem: Problem, hard_pairs: HardPairs) -> bool:
    return bool((~hard_pairs.is_must_link & (hard_pairs.rows.max(axis=1) >= problem.n_rows)).any())


def _can_fill_clusters(problem: Problem, hard_pairs: HardPairs, k: int) -> bool:
    """Return True if counting proves that labels satisfying `hard_pairs` can leave none of `k` clusters empty."""
    if problem.n_rows - 2 * len(hard_pairs) >= k:
        return True
    if _has_negative_label(problem, hard_pairs):
        return ColoringInstance.from_hard_pairs(problem, hard_pairs).free_row_count >= k
    return problem.n_rows - int(hard_pairs.is_must_link.sum()) >= k


def _minimize_with_cpsat(problem: Problem, core: Core, budget: WorkBudget) -> Core:
    instance = ColoringInstance.from_hard_pairs(problem, core.hard_pairs)
    if budget.is_exhausted or not instance.is_tractable:
        return core
    assumption_model = AssumptionModel(instance)
    pair_mask, is_minimal = minimize_by_deletion(assumption_model, np.ones(len(core.hard_pairs), np.bool_), budget)
    if pair_mask.all() and core.kind != "general":
        return replace(core, is_minimal=is_minimal)
    hard_pairs = core.hard_pairs.select_constraints(pair_mask)
    if instance.free_row_count < instance.k:
        labels, _ = assumption_model.solve_with_assumptions(pair_mask, budget, require_nonempty=False)
        if labels is not None:
            return Core("blocks", hard_pairs, is_minimal)
    return Core("general", hard_pairs, is_minimal, feasible_k=problem.k + 1 if is_minimal else None)


def minimize_by_deletion(
    assumption_model: AssumptionModel, core_mask: BoolArray, budget: WorkBudget
) -> tuple[BoolArray, bool]:
    """Return an unsatisfiable subset of the pairs in `core_mask`, and whether it is proven minimal.

    Pairs with low indices are removed first.
    """
    is_necessary = np.zeros(len(core_mask), np.bool_)
    while (is_undecided := core_mask & ~is_necessary).any():
        pair = int(is_undecided.argmax())
        trial_mask = core_mask.copy()
        trial_mask[pair] = False
        labels, smaller_core_mask = assumption_model.solve_with_assumptions(trial_mask, budget)
        if smaller_core_mask is not None:
            core_mask = smaller_core_mask
        elif labels is not None:
            _rotate_model(assumption_model.instance, core_mask, labels, pair, is_necessary)
        else:
            return core_mask, False
    return core_mask, True


def _rotate_model(
    instance: ColoringInstance, core_mask: BoolArray, labels: Int32Array, violated_pair: int, is_necessary: BoolArray
) -> None:
    """Mark pairs in `is_necessary` by recursive model rotation.

    `labels` must violate only `violated_pair` among the pairs in `core_mask`, which proves it necessary. So is any
    pair that becomes the only violated one when a single node moves.
    """
    # Half-edge 2 * p + side is one endpoint of pair p; its opposite endpoint is `half_edge ^ 1`.
    endpoints = instance.pairs.ravel()
    half_edges_of_node = RaggedArray.from_keys(np.where(core_mask.repeat(2), endpoints, -1), len(instance.nodes))
    is_necessary[violated_pair] = True
    stack = [(0, int(labels[0]), violated_pair)]  # (node to move, its new cluster, the pair then violated)
    while stack:
        moved_node, cluster, pair = stack.pop()
        if pair != _UNDO:
            stack.append((moved_node, int(labels[moved_node]), _UNDO))
        labels[moved_node] = cluster
        if pair == _UNDO or not instance.can_fill_clusters(labels):
            continue
        is_necessary[pair] = True
        for node in instance.pairs[pair].tolist():
            if not instance.has_rows[node]:
                continue
            incident_pairs = half_edges_of_node[node] >> 1
            neighbors = endpoints[half_edges_of_node[node] ^ 1]
            is_violated = (labels[neighbors] == np.arange(instance.k)[:, None]) != instance.is_must_link[incident_pairs]
            target_clusters = np.flatnonzero(is_violated.sum(axis=1) == 1)
            next_pairs = incident_pairs[is_violated[target_clusters].argmax(axis=1)]
            for target_cluster, next_pair in zip(target_clusters.tolist(), next_pairs.tolist(), strict=True):
                if not is_necessary[next_pair] and node not in neighbors:
                    stack.append((node, target_cluster, next_pair))
