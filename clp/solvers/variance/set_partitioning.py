"""A set-partitioning model of the SSE for few blocks: select k subsets that contain each block exactly once.

The cost of every subset is precomputed, including its constraints, so the model has no products to linearize. Its LP
relaxation is nearly tight, and reduced-cost fixing eliminates all but a few hundred subsets before CP-SAT runs.
An outlier is a singleton subset that does not count toward k.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.subset_sums import compute_subset_sums
from clp.problem.definition import OUTLIER
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.cpsat.budgeted_solve import solve_within_budget
from clp.solvers.cpsat.master_lp import MasterLp
from clp.solvers.cpsat.model_builder import CpSatModelBuilder
from clp.solvers.cpsat.subset_limits import compute_subset_limit_penalties
from clp.solvers.variance.block_costs import BlockCosts

MAX_BLOCKS = 20

_OBJECTIVE_SCALE = 2.0**36  # the incumbent's cost, as an integer
_INITIAL_SUBSET_COUNT = 256
_MAX_ENTERING_COLUMNS = 48
_BOUND_TOLERANCE = 1e-12


class _SubsetCosts(NamedTuple):
    """Column costs, relative to the incumbent's cost."""

    cluster_costs: Float64Array  # per subset, indexed by bit mask
    outlier_costs: Float64Array  # per block; infinite if it cannot be an outlier
    max_outliers: int

    def find_outliers(self, partition: Int64Array) -> Int64Array:
        return np.flatnonzero(_unpack_masks(partition, len(self.outlier_costs)).sum(axis=0) == 0)

    def compute_cost(self, partition: Int64Array) -> float:
        return float(self.cluster_costs[partition].sum() + self.outlier_costs[self.find_outliers(partition)].sum())


def solve_set_partitioning(
    block_costs: BlockCosts,
    labels: Int32Array,
    absolute_gap: float,
    budget: WorkBudget,
    on_bound: Callable[[float], None],
) -> tuple[Int32Array, float]:
    """Return block labels no worse than `labels`, and a lower bound on the cost. Stops at `absolute_gap`."""
    block_count = len(labels)
    initial_cost = block_costs.compute_cost(labels)
    limit_constraints = block_costs.limit_constraints
    outlier_costs = np.maximum(-block_costs.pair_costs, 0).sum(axis=1) / 2 / initial_cost
    costs = _SubsetCosts(
        _compute_cluster_costs(block_costs) / initial_cost,
        np.where(limit_constraints.is_outlier_candidate & (outlier_costs < 2), outlier_costs, np.inf),
        limit_constraints.max_outliers,
    )
    partition = np.bincount(labels - OUTLIER, 2.0 ** np.arange(block_count))[1:].astype(np.int64)
    subsets = np.flatnonzero(costs.cluster_costs <= max(1.0, costs.cluster_costs[partition].max()))
    lp_bound, reduced_costs = _solve_lp_relaxation(costs, subsets, partition, budget)
    bound = lp_bound
    subset_count = _INITIAL_SUBSET_COUNT
    while not budget.is_exhausted:
        on_bound(bound * initial_cost)
        upper_bound = costs.compute_cost(partition)
        can_improve = reduced_costs < upper_bound - lp_bound
        subsets, reduced_costs = subsets[can_improve], reduced_costs[can_improve]
        order = np.argsort(reduced_costs, kind="stable")
        is_complete = subset_count >= len(order)
        # A lower bound on any partition that uses a subset outside the restricted model.
        excluded_bound = upper_bound if is_complete else lp_bound + reduced_costs[order[subset_count]]
        columns = np.union1d(subsets[order[:subset_count]], partition)
        partition, restricted_bound = _solve_restricted_model(costs, columns, partition, budget)
        bound = max(bound, min(restricted_bound, excluded_bound))
        if is_complete or costs.compute_cost(partition) - bound <= absolute_gap / initial_cost:
            break
        subset_count *= 4
    labels = _unpack_masks(partition, block_count).argmax(axis=0).astype(np.int32)
    labels[costs.find_outliers(partition)] = OUTLIER
    return labels, bound * initial_cost


def _unpack_masks(subsets: Int64Array, block_count: int) -> Int64Array:
    return subsets[:, None] >> np.arange(block_count) & 1


def _compute_cluster_costs(block_costs: BlockCosts) -> Float64Array:
    """Return each subset's cost as a cluster; infinite if infeasible. Each side of a separated pair bears half."""
    distance_sums = np.zeros(1)
    penalties = np.zeros(1)
    for block in range(len(block_costs.weights)):
        pair_costs = block_costs.pair_costs[block, :block]
        separation_costs = compute_subset_sums(np.maximum(-pair_costs, 0) / 2)
        join_costs = compute_subset_sums(np.maximum(pair_costs, 0))
        added_distances = compute_subset_sums(block_costs.weighted_squared_distances[block, :block])
        distance_sums = np.concatenate([distance_sums, distance_sums + added_distances])
        penalties = np.concatenate([penalties + separation_costs, penalties + separation_costs[::-1] + join_costs])
    total_weights = compute_subset_sums(block_costs.weights)
    limit_constraints = block_costs.limit_constraints
    if len(limit_constraints.linear_limits):
        penalties += compute_subset_limit_penalties(limit_constraints)
    penalties[compute_subset_sums(limit_constraints.row_counts) == 0] = np.inf
    return distance_sums / np.where(total_weights > 0, total_weights, 1) + penalties


def _solve_lp_relaxation(
    costs: _SubsetCosts, subsets: Int64Array, partition: Int64Array, budget: WorkBudget
) -> tuple[float, Float64Array]:
    """Return a lower bound, and its increase if each of `subsets` is selected.

    Both are valid for any duals; column generation from `partition` finds good ones.
    """
    k = len(partition)
    master = MasterLp(k, costs.outlier_costs, costs.max_outliers)
    subset_costs = costs.cluster_costs[subsets]
    is_in_master = np.zeros(len(costs.cluster_costs), np.bool_)
    entering = partition
    best_bound, bound_increases = 0.0, subset_costs
    while len(entering) and not budget.is_exhausted:
        is_in_master[entering] = True
        for subset, membership in zip(entering, _unpack_masks(entering, len(costs.outlier_costs)), strict=True):
            master.add_subset(costs.cluster_costs[subset], np.flatnonzero(membership))
        if (duals := master.compute_duals()) is None:
            break
        block_duals, cluster_count_dual = duals
        reduced_costs = subset_costs - compute_subset_sums(block_duals)[subsets]
        min_reduced_cost = reduced_costs.min()
        outlier_term = np.sort(np.minimum(costs.outlier_costs - block_duals, 0))[: costs.max_outliers].sum()
        rounding_error = _BOUND_TOLERANCE * k * np.abs(block_duals).sum()
        bound = block_duals.sum() + k * min_reduced_cost + outlier_term - rounding_error
        if bound > best_bound:
            best_bound, bound_increases = bound, reduced_costs - min_reduced_cost
        improving = np.flatnonzero((reduced_costs < cluster_count_dual - 1e-9) & ~is_in_master[subsets])
        if len(improving) > _MAX_ENTERING_COLUMNS:
            threshold = np.partition(reduced_costs[improving], _MAX_ENTERING_COLUMNS)[_MAX_ENTERING_COLUMNS]
            improving = improving[reduced_costs[improving] <= threshold]
        entering = subsets[improving[:_MAX_ENTERING_COLUMNS]]
        budget.consume_work(WORK_PER_STEP * (2e6 + 10 * len(costs.cluster_costs)))
    return best_bound, bound_increases


def _solve_restricted_model(
    costs: _SubsetCosts, subsets: Int64Array, partition: Int64Array, budget: WorkBudget
) -> tuple[Int64Array, float]:
    """Return the best partition into `subsets`, which include those of `partition`, and a lower bound on its cost."""
    model = CpSatModelBuilder()
    outlier_candidates = np.flatnonzero(costs.outlier_costs < np.inf)
    column_costs = np.concatenate([costs.cluster_costs[subsets], costs.outlier_costs[outlier_candidates]])
    coefficients = (column_costs * _OBJECTIVE_SCALE).astype(np.int64)
    hint = np.concatenate([np.isin(subsets, partition), np.isin(outlier_candidates, costs.find_outliers(partition))])
    variables = model.add_variables(np.ones(len(hint)), hint=hint)
    column_masks = np.concatenate([subsets, 1 << outlier_candidates])
    for incidence in _unpack_masks(column_masks, len(costs.outlier_costs)).T:
        model.add_exactly_one(variables[incidence == 1])
    subset_variables = variables[: len(subsets)]
    model.add_linear_constraints(subset_variables, 1, len(partition), len(partition))
    model.add_linear_constraints(variables[len(subsets) :], 1, upper_bound=costs.max_outliers)
    model.minimize_objective(variables, coefficients, int(coefficients[hint].sum()))
    result = solve_within_budget(
        budget, model, cp_model_presolve=False, cp_model_probing_level=0, symmetry_level=0, cut_level=0
    )
    if result.values is not None:
        partition = subsets[result.values[subset_variables] == 1]
    return partition, result.bound / _OBJECTIVE_SCALE
