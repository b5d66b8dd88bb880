"""Large-neighborhood repair of infeasible labels by CP-SAT, for limits that single moves cannot satisfy.

Some blocks are free, and the others are merged into one fixed block per cluster, so the model size is independent of
the problem size. A failure does not prove infeasibility.
"""

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.dense_costs import list_hard_cannot_links
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS
from clp.solvers.feasibility.assignment_model import HardConstraints, solve_assignment_model

_INITIAL_FREE_BLOCKS = 3  # per cluster
_VIOLATION_MULTIPLIER = 4  # on the free block count of a cluster that violates a limit
_NEIGHBORHOOD_WORK_FRACTION = 0.35  # so that one difficult neighborhood does not exhaust the budget


def repair_labels(
    contraction: Contraction, limit_constraints: LimitConstraints, infeasible_labels: Int32Array, budget: WorkBudget
) -> Int32Array | None:
    """Return feasible block labels close to the row labels `infeasible_labels`, or None if none are found."""
    blocks = contraction.blocks
    cannot_links = list_hard_cannot_links(contraction)
    if cannot_links is None:
        return None
    rng = budget.context.create_rng()
    labels = blocks.contract_labels(infeasible_labels)
    labels[blocks.block_of_row] = infeasible_labels  # these clusters need not be numbered by name
    is_always_free = np.zeros(len(blocks), np.bool_)
    is_always_free[cannot_links[labels[cannot_links[:, 0]] == labels[cannot_links[:, 1]]]] = True
    is_always_free[blocks.anchors] = True
    is_violated = np.append(limit_constraints.compute_penalties(labels) == HARD, True)  # the last entry is `OUTLIER`
    sizes = np.bincount(labels % (contraction.k + 1), minlength=contraction.k + 1)
    free_counts = _INITIAL_FREE_BLOCKS * np.where(is_violated, _VIOLATION_MULTIPLIER, 1)
    free_probabilities = (free_counts / np.maximum(sizes, 1))[labels]
    clusters = np.arange(contraction.k)
    while not budget.is_exhausted:
        budget.context.report_progress("repairing the limits", None)
        is_free = is_always_free | (rng.random(len(blocks)) < free_probabilities)
        constraints, group_of_block = _build_neighborhood(limit_constraints, cannot_links, labels, is_free)
        if constraints.constraint_count > MAX_CONSTRAINTS:
            break
        max_work = _NEIGHBORHOOD_WORK_FRACTION * budget.remaining_work
        neighborhood_budget = WorkBudget(budget.context, max_work)
        hint = np.concatenate([clusters, labels[is_free]]).astype(np.int32)
        group_labels = solve_assignment_model(constraints, neighborhood_budget, hint, clusters).labels
        if group_labels is not None:
            return np.append(group_labels, OUTLIER).astype(np.int32)[group_of_block]
        setup_work = WORK_PER_STEP * 100 * (len(blocks) + len(cannot_links))
        budget.consume_work(max_work - neighborhood_budget.remaining_work + setup_work)
        if is_free.all():
            break
        free_probabilities *= 3
    return None


def _build_neighborhood(
    limits: LimitConstraints, cannot_links: Int64Array, labels: Int32Array, is_free: BoolArray
) -> tuple[HardConstraints, Int64Array]:
    """Return the constraints on k merged blocks followed by the free blocks, and each block's index or `OUTLIER`."""
    group_of_block = np.where(is_free, limits.k + np.cumsum(is_free) - 1, labels)
    merged_limits = limits.merge_blocks(group_of_block, limits.k + int(is_free.sum()))
    merged_links = np.unique(group_of_block[cannot_links[is_free[cannot_links].any(axis=1)]], axis=0)
    return HardConstraints(merged_limits, merged_links), group_of_block
