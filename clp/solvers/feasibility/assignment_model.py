"""Feasibility of the hard constraints, decided by a CP-SAT assignment model."""

from dataclasses import dataclass, field, replace

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.dense_costs import list_hard_cannot_links
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.cluster_names import renumber_labels
from clp.problem.constraints import HARD
from clp.runtime.context import ContextExpiredError
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import AssignmentModel
from clp.solvers.cpsat.budgeted_solve import solve_within_budget
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder

_CLIQUE_START_COUNT = 16


@dataclass(frozen=True, slots=True, eq=False)
class ColoringResult:
    """Feasible labels (a cluster or `OUTLIER` per block), proven infeasibility, or neither if undecided."""

    labels: Int32Array | None = None
    is_infeasible: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class HardConstraints:
    """Hard constraints between blocks. A link applies only if neither block is an outlier."""

    limit_constraints: LimitConstraints
    cannot_links: Int64Array  # (pairs, 2)
    must_links: Int64Array = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @property
    def constraint_count(self) -> int:
        """The approximate number of constraints in the CP-SAT model."""
        limits = self.limit_constraints
        block_constraint_count = len(limits.row_counts) * (1 + limits.terms_per_variable // 8)
        return limits.k * (len(self.cannot_links) + 2 * len(self.must_links) + block_constraint_count)


def is_trivially_infeasible(contraction: Contraction) -> bool:
    """Return whether a block is inconsistent, or k is below the name count or above the nonempty block count."""
    blocks = contraction.blocks
    is_k_in_range = len(blocks.anchors) <= contraction.k <= np.count_nonzero(blocks.row_counts)
    return contraction.has_internal_conflict or not is_k_in_range


def decide_feasibility(
    contraction: Contraction, budget: WorkBudget, limit_constraints: LimitConstraints | None = None
) -> ColoringResult:
    """Find block labels that satisfy all hard constraints with no empty cluster, or prove that none exist.

    `contraction` does not identify outlier candidates, so a problem with outliers requires `limit_constraints`.
    """
    if is_trivially_infeasible(contraction):
        return ColoringResult(is_infeasible=True)
    limits = limit_constraints or LimitConstraints.from_contraction(contraction)
    cannot_links = list_hard_cannot_links(contraction)
    if cannot_links is None:
        return ColoringResult()
    if limits.has_hard_limits:
        return solve_assignment_model(HardConstraints(limits, cannot_links), budget)
    has_rows = limits.row_counts > 0
    is_modeled = np.bincount(cannot_links.ravel(), minlength=len(has_rows)) > 0
    is_modeled[np.flatnonzero(has_rows & ~is_modeled)[: contraction.k]] = True  # enough to fill every cluster
    reduced_limits = LimitConstraints(
        limits.linear_limits, limits.anchors[:0], limits.row_counts[is_modeled], np.zeros(is_modeled.sum(), np.bool_)
    )
    reduced_links = (np.cumsum(is_modeled) - 1)[cannot_links]
    coloring = solve_assignment_model(HardConstraints(reduced_limits, reduced_links), budget)
    if coloring.labels is None:
        return coloring
    labels = np.zeros(len(has_rows), np.int32)
    labels[is_modeled] = coloring.labels
    return ColoringResult(labels)


def solve_assignment_model(
    constraints: HardConstraints,
    budget: WorkBudget,
    hint: Int32Array | None = None,
    fixed_blocks: Int64Array | None = None,
) -> ColoringResult:
    """Find block labels that satisfy `constraints`. Block `fixed_blocks[c]`, if provided, is fixed to cluster c."""
    limits = constraints.limit_constraints
    cannot_links = constraints.cannot_links
    k = limits.k
    if fixed_blocks is None:  # clusters are interchangeable, so fixing a cannot-link clique only breaks symmetry
        is_candidate = limits.is_outlier_candidate
        fixed_blocks = _find_greedy_clique(cannot_links[~is_candidate[cannot_links].any(axis=1)], is_candidate)
        if len(fixed_blocks) > k:
            return ColoringResult(is_infeasible=True)
        hint = None if hint is None else _renumber_by_fixed_blocks(hint, fixed_blocks, k)
    if constraints.constraint_count > MAX_CONSTRAINTS or budget.is_exhausted:
        return ColoringResult()
    builder = CpSatModelBuilder(budget.context)
    try:
        outlier_variables = limits.add_outlier_variables(builder, hint)
        model = AssignmentModel(builder, np.ones((len(limits.row_counts), k), np.bool_), outlier_variables, hint)
        model.require_nonempty_clusters(limits.row_counts > 0)
        builder.add_bool_or(model.block_literals[fixed_blocks, np.arange(len(fixed_blocks))][:, None])
        model.add_links(cannot_links, is_must_link=False)
        model.add_links(constraints.must_links, is_must_link=True)
        if limits.has_hard_limits:
            membership_hint = None if hint is None else hint == np.c_[:k]
            limits.add_limit_constraints(builder, model.block_literals.T, model.used_literals, membership_hint)
    except ContextExpiredError:
        return ColoringResult()
    # Clause learning alone cannot prove cardinality constraints infeasible in reasonable time.
    should_linearize = limits.has_hard_limits or limits.max_outliers > 0
    result = solve_within_budget(
        budget, builder, linearization_level=2 * should_linearize, cp_model_presolve=False, cp_model_probing_level=0
    )
    if result.values is None:
        return ColoringResult(is_infeasible=result.status == "infeasible")
    labels = model.decode_block_labels(result.values)
    return ColoringResult(None if limits.has_hard_limits and limits.compute_penalties(labels).max() == HARD else labels)


def _renumber_by_fixed_blocks(labels: Int32Array, fixed_blocks: Int64Array, k: int) -> Int32Array:
    """Return `labels` renumbered so that the clusters of `fixed_blocks` come first."""
    return renumber_labels(labels, list(dict.fromkeys([*labels[fixed_blocks].tolist(), *range(k)])))


def _find_greedy_clique(edges: Int64Array, is_excluded: BoolArray) -> Int64Array:
    """Return the largest clique grown greedily from the highest-degree blocks that are not excluded."""
    endpoints = RaggedArray.from_keys(edges.ravel(), len(is_excluded))
    neighbors = replace(endpoints, indices=edges.ravel()[endpoints.indices ^ 1])
    degrees = endpoints.sizes
    best_clique: list[int] = []
    order = np.argsort(-degrees, kind="stable")
    for start in order[~is_excluded[order]][:_CLIQUE_START_COUNT]:
        clique = [int(start)]
        candidates = neighbors[start]
        while len(candidates):
            clique.append(int(candidates[degrees[candidates].argmax()]))
            candidates = np.intersect1d(candidates, neighbors[clique[-1]])
        best_clique = max(best_clique, clique, key=len)
    return np.array(best_clique, np.int64)
