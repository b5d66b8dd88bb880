"""Assignment of blocks to clusters at fixed costs under the constraints, for medoids and the diameter at any size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction
from clp.graph.linear_limits import LinearLimits
from clp.numerics.array_types import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.local_search.fixed_cost_limits import LimitMultipliers, compute_limit_penalty, update_fixed_cost_totals

# From block indices to the cost of each in each cluster, shape (blocks, k).
CostFunction = Callable[[Int32Array], Float64Array]

FORBIDDEN_COST = 1e30  # of a cluster that a block must not join; small multiples fit single precision

_CELLS_PER_CHUNK = 2**18  # costs are requested in chunks, so that unconstrained blocks need no table
_PENALTY_GROWTH = 1.3  # per sweep
_INITIAL_PENALTY_FRACTION = 0.03  # of the mean assignment cost
_BIG_M = 1e100
_SOFT_COST, _WEIGHTED_EDGE_VIOLATIONS, _SET_VIOLATIONS = range(3)  # the rows of `_SweepState.cluster_costs`


class _BlockConstraints(NamedTuple):
    """The constraints of a contraction, indexed by block."""

    edge_offsets: Int64Array
    neighbors: Int32Array
    edge_costs: Float64Array
    membership_offsets: Int64Array  # into `cliques`
    cliques: Int32Array
    clique_offsets: Int64Array
    clique_blocks: Int32Array
    entry_offsets: Int64Array  # into `entry_sets` and `entry_totals`
    entry_sets: Int32Array
    entry_totals: Float64Array  # (entries, 2): the block's row count in the counted set, and their weight
    set_signs: Float64Array  # in the objective's units if the set is soft
    is_set_hard: BoolArray


class _SweepState(NamedTuple):
    labels: Int32Array
    is_dirty: BoolArray
    is_violated: BoolArray
    breakout_weights: Float32Array  # per edge, the multiplier of its hard penalty
    set_totals: Float64Array  # (sets, 2, k + 1): row count and weight per cluster; outliers have the last column
    cluster_costs: Float64Array  # (3, k + 1), for the current block


class FixedCostAssigner:
    """Moves single blocks under a hard penalty that grows with each sweep, fastest on edges that stay violated."""

    def __init__(
        self, contraction: Contraction, unit: float, budget: WorkBudget, linear_limits: LinearLimits | None = None
    ) -> None:
        """`linear_limits`, if provided, replaces those of `contraction`."""
        block_count, cliques, counted_sets = len(contraction.blocks), contraction.cliques, contraction.counted_sets
        memberships = RaggedArray.from_keys(cliques.indices, block_count)
        entries = RaggedArray.from_keys(counted_sets.sets.indices, block_count)
        self._constraints = _BlockConstraints(
            edge_offsets=contraction.neighbors.offsets,
            neighbors=contraction.neighbors.indices,
            edge_costs=contraction.edge_costs * (unit or 1.0),
            membership_offsets=memberships.offsets,
            cliques=cliques.set_indices[memberships.indices],
            clique_offsets=cliques.offsets,
            clique_blocks=cliques.indices,
            entry_offsets=entries.offsets,
            entry_sets=counted_sets.sets.set_indices[entries.indices],
            entry_totals=np.column_stack([counted_sets.counts, counted_sets.weights])[entries.indices],
            set_signs=np.where(counted_sets.is_hard, counted_sets.signs, counted_sets.signs * unit),
            is_set_hard=counted_sets.is_hard,
        )
        self._linear_limits = contraction.linear_limits if linear_limits is None else linear_limits
        constraint_counts = contraction.neighbors.sizes + memberships.sizes + entries.sizes + len(self._linear_limits)
        self._is_constrained = constraint_counts > 0
        self._contraction, self._unit, self._budget = contraction, unit, budget

    def assign_blocks(
        self,
        compute_costs: CostFunction,
        labels: Int32Array,
        is_movable: BoolArray,
        max_sweeps: int,
        is_cold_start: bool = True,
    ) -> BoolArray:
        """Relabel the movable blocks in place, and return a mask of those that violate a hard pair constraint.

        With `is_cold_start` they start in their cheapest clusters; without it, feasible `labels` stay feasible.
        The mask ignores limits, which the caller must check. Outliers must not be movable.
        """
        k, context = self._contraction.k, self._budget.context
        is_violated = np.zeros(len(labels), np.bool_)
        if self._linear_limits.has_per_cluster_bounds:  # the anchor of name c must be in cluster c
            anchors, is_movable = self._contraction.blocks.anchors, is_movable.copy()
            labels[anchors] = np.arange(len(anchors))
            is_movable[anchors] = False
        free_blocks = np.flatnonzero(is_movable & ~self._is_constrained).astype(np.int32)
        constrained_blocks = np.flatnonzero(is_movable & self._is_constrained).astype(np.int32)
        chunk_size = 1 + _CELLS_PER_CHUNK // k
        for start in range(0, len(free_blocks), chunk_size):
            if not context.is_expired:
                chunk = free_blocks[start : start + chunk_size]
                labels[chunk] = compute_costs(chunk).argmin(axis=1)
        cost_table = np.empty((len(constrained_blocks), k), np.float32)
        for start in range(0, len(constrained_blocks), chunk_size):
            if context.is_expired:
                return self._is_constrained & is_movable
            costs = compute_costs(constrained_blocks[start : start + chunk_size])
            cost_table[start : start + chunk_size] = costs - costs.min(axis=1, keepdims=True)
        if not len(constrained_blocks):
            return is_violated
        hard_penalty = _BIG_M
        if is_cold_start:
            labels[constrained_blocks] = cost_table.argmin(axis=1)
            mean_cost = float(cost_table.mean(where=cost_table < FORBIDDEN_COST / 2))
            hard_penalty = _INITIAL_PENALTY_FRACTION * mean_cost or 1.0
        self._run_sweeps(cost_table, constrained_blocks, labels, is_violated, hard_penalty, max_sweeps)
        return is_violated

    def repair_coloring(self, labels: Int32Array, max_sweeps: int) -> bool:
        """Repair `labels` in place at zero assignment costs, and return whether they satisfy the hard pairs."""
        blocks = np.flatnonzero(self._is_constrained).astype(np.int32)
        is_violated = np.zeros(len(labels), np.bool_)
        cost_table = np.zeros((len(blocks), self._contraction.k), np.float32)
        self._run_sweeps(cost_table, blocks, labels, is_violated, 1.0, max_sweeps)
        return not is_violated.any()

    def _run_sweeps(
        self,
        cost_table: Float32Array,
        blocks: Int32Array,
        labels: Int32Array,
        is_violated: BoolArray,
        hard_penalty: float,
        max_sweeps: int,
    ) -> None:
        """Sweep over `blocks`, the rows of `cost_table`, until nothing changes; updates `labels` and `is_violated`."""
        constraints, k, counted_sets = self._constraints, self._contraction.k, self._contraction.counted_sets
        cells = counted_sets.sets.set_indices * np.int64(k + 1) + labels[counted_sets.sets.indices] % (k + 1)
        cell_count = len(counted_sets.signs) * (k + 1)
        totals = [
            np.bincount(cells, values, cell_count).reshape(-1, k + 1)
            for values in (counted_sets.counts, counted_sets.weights)
        ]
        limits = LimitMultipliers.from_limits(self._linear_limits, labels, self._unit)
        # An excess of a whole cluster's total weighs as much as one pair, so that the multipliers rise gradually.
        rho_factor = k / len(blocks) if len(blocks) else 1.0
        state = _SweepState(
            labels=labels,
            is_dirty=np.ones(len(labels), np.bool_),
            is_violated=is_violated,
            breakout_weights=np.ones(len(constraints.neighbors), np.float32),
            set_totals=np.stack(totals, axis=1, dtype=np.float64),
            cluster_costs=np.empty((3, k + 1)),
        )
        is_violated[blocks] = True
        for _ in range(max_sweeps):
            if self._budget.context.is_expired:
                return
            rho = hard_penalty * rho_factor
            active_count, step_count = _sweep_blocks(constraints, state, limits, cost_table, blocks, hard_penalty, rho)
            self._budget.consume_work(WORK_PER_STEP * (step_count + 5_000))
            if limits.update_multipliers(rho, _PENALTY_GROWTH) and not active_count:
                return
            hard_penalty = min(hard_penalty * _PENALTY_GROWTH, _BIG_M)


@jit_kernel
def _sweep_blocks(
    constraints: _BlockConstraints,
    state: _SweepState,
    limits: LimitMultipliers,
    cost_table: Float32Array,
    blocks: Int32Array,
    hard_penalty: float,
    rho: float,
) -> tuple[int, int]:
    """Move each dirty block to its cheapest cluster. Return how many moved or are violated, and the step count."""
    labels, costs, k = state.labels, state.cluster_costs, cost_table.shape[1]
    active_count, step_count = 0, len(blocks)
    for index in range(len(blocks)):
        block = blocks[index]
        if not state.is_dirty[block]:
            continue
        current_cluster = best_cluster = labels[block]
        _update_set_totals(constraints, state, block, -1.0)
        update_fixed_cost_totals(limits, block, current_cluster, -1.0)
        step_count += 30 + 3 * _compute_constraint_costs(constraints, state, block) + 8 * k * len(limits.weights)
        for cluster in range(k):
            violations = costs[_WEIGHTED_EDGE_VIOLATIONS, cluster] + costs[_SET_VIOLATIONS, cluster]
            costs[_SOFT_COST, cluster] += cost_table[index, cluster] + hard_penalty * violations
            costs[_SOFT_COST, cluster] += compute_limit_penalty(limits, block, cluster, rho)
        for cluster in range(k):
            if costs[_SOFT_COST, cluster] < costs[_SOFT_COST, best_cluster]:
                best_cluster = cluster
        labels[block] = best_cluster
        _update_set_totals(constraints, state, block, 1.0)
        update_fixed_cost_totals(limits, block, best_cluster, 1.0)
        is_violated = costs[_WEIGHTED_EDGE_VIOLATIONS, best_cluster] + costs[_SET_VIOLATIONS, best_cluster] > 0.5
        is_in_set = constraints.entry_offsets[block] < constraints.entry_offsets[block + 1]
        state.is_violated[block] = is_violated
        state.is_dirty[block] = is_violated or is_in_set or len(limits.weights) > 0
        if costs[_SET_VIOLATIONS, best_cluster] > 0.5:  # sets have no breakout weights, so the cluster's cost rises
            cost_table[index, best_cluster] += min(hard_penalty, 1e30)
        if is_violated or best_cluster != current_cluster:
            active_count += 1
            _update_neighbors(constraints, state, block, current_cluster)
    return active_count, step_count


@jit_inline
def _update_set_totals(constraints: _BlockConstraints, state: _SweepState, block: int, sign: float) -> None:
    for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
        for column in range(2):
            change = sign * constraints.entry_totals[entry, column]
            state.set_totals[constraints.entry_sets[entry], column, state.labels[block]] += change


@jit_inline
def _compute_constraint_costs(constraints: _BlockConstraints, state: _SweepState, block: int) -> int:
    """Fill `state.cluster_costs` for `block`, which must be absent from `set_totals`, and return the step count."""
    labels, costs, k = state.labels, state.cluster_costs, state.cluster_costs.shape[1] - 1
    step_count = k + constraints.edge_offsets[block + 1] - constraints.edge_offsets[block]
    for cluster in range(k):
        costs[_SOFT_COST, cluster] = costs[_WEIGHTED_EDGE_VIOLATIONS, cluster] = costs[_SET_VIOLATIONS, cluster] = 0
    for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
        if constraints.edge_costs[edge] == HARD:
            costs[_WEIGHTED_EDGE_VIOLATIONS, labels[constraints.neighbors[edge]]] += state.breakout_weights[edge]
        else:
            costs[_SOFT_COST, labels[constraints.neighbors[edge]]] += constraints.edge_costs[edge]
    for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
        clique = constraints.cliques[membership]
        for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
            other_block = constraints.clique_blocks[entry]
            costs[_SET_VIOLATIONS, labels[other_block]] += other_block != block
            step_count += 1
    for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
        set_index = constraints.entry_sets[entry]
        row_count, weight = constraints.entry_totals[entry, 0], constraints.entry_totals[entry, 1]
        cost_row = _SET_VIOLATIONS if constraints.is_set_hard[set_index] else _SOFT_COST
        step_count += k
        for cluster in range(k):
            pairs = (
                row_count * state.set_totals[set_index, 1, cluster] + weight * state.set_totals[set_index, 0, cluster]
            )
            costs[cost_row, cluster] += constraints.set_signs[set_index] * pairs / 2
    return step_count


@jit_inline
def _update_neighbors(constraints: _BlockConstraints, state: _SweepState, block: int, previous_cluster: int) -> None:
    """Raise the weights of the hard edges that `block` violates and, if it has moved, mark its neighbors dirty."""
    cluster = state.labels[block]
    for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
        state.is_dirty[constraints.neighbors[edge]] |= cluster != previous_cluster
        if state.labels[constraints.neighbors[edge]] == cluster and constraints.edge_costs[edge] == HARD:
            state.breakout_weights[edge] += 1
    for membership in range(constraints.membership_offsets[block], constraints.membership_offsets[block + 1]):
        clique = constraints.cliques[membership]
        for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
            state.is_dirty[constraints.clique_blocks[entry]] |= cluster != previous_cluster


def select_representatives(contraction: Contraction, feasible_labels: Int32Array) -> Int32Array:
    """Return one block with rows per cluster of the block labels `feasible_labels`; its anchor, if that has rows."""
    blocks, representatives = contraction.blocks, np.empty(contraction.k, np.int32)
    clustered_blocks = np.flatnonzero((blocks.row_counts > 0) & (feasible_labels != OUTLIER))
    for candidates in (clustered_blocks, blocks.anchors[blocks.row_counts[blocks.anchors] > 0]):
        representatives[feasible_labels[candidates]] = candidates
    return representatives


def fill_empty_clusters(contraction: Contraction, labels: Int32Array, representatives: Int32Array) -> Int32Array:
    """Return row labels with no empty cluster, from block `labels` that satisfy the hard pair constraints.

    `representatives` come from labels that are numbered by name. Each moves at most once, into its own cluster when
    that is empty, so no pair constraint becomes violated. A limit may.
    """
    blocks, k = contraction.blocks, contraction.k
    labels = blocks.contract_labels(expand_labels_with_outliers(blocks, labels, k))
    while (is_empty := np.bincount(labels - OUTLIER, blocks.row_counts, k + 1)[1:] == 0).any():
        labels[representatives[is_empty]] = np.flatnonzero(is_empty)
    return labels[blocks.block_of_row]
