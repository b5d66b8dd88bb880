"""A CP-SAT model of the SSE for dozens of blocks, based on the projection matrix Z of Peng and Wei (2007).

For two blocks of one cluster, Z is the integer `z_scale` divided by the cluster's weight and rounded down; for other
pairs it is 0. The objective is linear in Z. All rounding is downward, so CP-SAT's bound holds for the true objective.
"""

import math
from collections.abc import Callable

import numpy as np

from clp.graph.dense_costs import build_same_cluster_mask
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import AssignmentModel, decode_labels
from clp.solvers.cpsat.budgeted_solve import solve_within_budget
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder, find_integer_scale
from clp.solvers.variance.block_costs import BlockCosts

PRECISION = 10**5  # rounding Z and rounding its coefficients each cause a relative error of at most 1 / PRECISION
_MAX_OBJECTIVE = 2.0**61
_MAX_TOTAL_WEIGHT = 1e11  # of all rows, as an integer
_EXTRA_NEIGHBOR_COUNT = 8
_MAX_TRIANGLES = 150_000
_CPSAT_PARAMETERS = {
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "cut_level": 0,
    "root_lp_iterations": 100_000,
    "new_constraints_batch_size": 500,
}


def compute_max_blocks(k: int) -> int:
    """Return the largest block count at which the model for `k` clusters stays within `MAX_CONSTRAINTS`."""
    return math.isqrt(2 * (MAX_CONSTRAINTS - _MAX_TRIANGLES) // (3 * k + 6))


def solve_pairwise_model(
    block_costs: BlockCosts,
    labels: Int32Array,
    absolute_gap: float,
    budget: WorkBudget,
    on_bound: Callable[[float], None],
) -> tuple[Int32Array, float]:
    """Return block labels no worse than `labels`, and a lower bound on the cost. Stops at `absolute_gap`."""
    model = CpSatModelBuilder(budget.context)
    k, limits = block_costs.k, block_costs.limit_constraints
    initial_cost = block_costs.compute_cost(labels)
    first, second = np.triu_indices(len(labels), 1)
    pair_costs = block_costs.pair_costs[first, second]
    pair_hint = build_same_cluster_mask(labels)[first, second]
    pair_sse = _compute_pair_sse(block_costs)[first, second]
    # A pair that alone costs more than the incumbent is excluded, so that no coefficient dominates the objective.
    is_allowed = (pair_sse + np.maximum(pair_costs, 0) <= initial_cost) | pair_hint
    labels = _renumber_by_first_block(labels)
    outliers = limits.add_outlier_variables(model, labels)
    assignment, same_cluster = _add_partition_variables(model, block_costs, labels, is_allowed, outliers)

    weights, weight_scale = compute_integer_weights(block_costs)
    z_scale = PRECISION * int(weights.sum())
    used = np.full(k, model.true_literal)
    z, z_hint = add_z_variables(model, block_costs, weights, z_scale, labels, same_cluster, is_allowed, outliers, used)

    is_soft = is_allowed & (pair_costs > 0) | (pair_costs < 0)
    penalties = np.minimum(np.abs(pair_costs[is_soft]) / initial_cost, 2)
    is_must_link = pair_costs[is_soft] < 0
    violation_hint = pair_hint[is_soft] == (pair_costs[is_soft] > 0)
    violations = model.add_variables(np.ones(len(penalties)), hint=violation_hint)
    satisfied_literals = np.where(is_must_link, same_cluster[is_soft], ~same_cluster[is_soft])
    model.add_exactly_one(np.column_stack([violations, satisfied_literals]))

    max_cost = pair_sse[is_allowed].sum() / initial_cost + penalties.sum() + 4 * k * limits.terms_per_variable
    scale = min(PRECISION * z_scale * len(labels) / 2, _MAX_OBJECTIVE / (1 + max_cost))  # the scaled `initial_cost`
    distances = block_costs.weighted_squared_distances[first, second][is_allowed]
    z_costs = distances / initial_cost * (scale / z_scale * weight_scale)
    excess, excess_costs, excess_hint = limits.add_limit_constraints(
        model, assignment.T, used, labels == np.c_[:k], scale / initial_cost, scale
    )
    coefficients = np.concatenate([z_costs.astype(np.int64), (penalties * scale).astype(np.int64), excess_costs])
    hint = np.concatenate([z_hint[is_allowed], violation_hint, excess_hint])
    variables = np.concatenate([z[is_allowed], violations, excess])
    model.minimize_objective(variables, coefficients, int(coefficients @ hint))
    result = solve_within_budget(
        budget,
        model,
        lambda bound: on_bound(bound / scale * initial_cost),
        absolute_gap_limit=absolute_gap / initial_cost * scale,
        **_CPSAT_PARAMETERS,
    )
    new_labels = labels if result.values is None else decode_labels(result.values, assignment)
    return min(labels, new_labels, key=block_costs.compute_cost), max(result.bound, 0.0) / scale * initial_cost


def _compute_pair_sse(block_costs: BlockCosts) -> Float64Array:
    """Return the SSE of each two-block cluster, shape (blocks, blocks)."""
    total_weights = np.add.outer(block_costs.weights, block_costs.weights)
    return block_costs.weighted_squared_distances / np.where(total_weights > 0, total_weights, 1)


def compute_integer_weights(block_costs: BlockCosts) -> tuple[Int64Array, float]:
    """Return integer block weights and their scale. Weights are only divisors, so rounding up preserves the bound."""
    weights = block_costs.weights
    has_rows = block_costs.limit_constraints.row_counts > 0
    max_scale = min(PRECISION * len(weights) / weights[weights > 0].min(), _MAX_TOTAL_WEIGHT / weights.sum())
    scale = (find_integer_scale(weights) if weights[has_rows].all() else None) or max_scale
    return np.maximum(np.ceil(weights * scale * (1 - 4e-13)), has_rows).astype(np.int64), scale


def _renumber_by_first_block(labels: Int32Array) -> Int32Array:
    ranks = np.argsort(np.argsort(np.unique(labels[labels != OUTLIER], return_index=True)[1]))
    return np.append(ranks, OUTLIER).astype(np.int32)[labels]


def _add_partition_variables(
    model: CpSatModelBuilder, block_costs: BlockCosts, labels: Int32Array, is_allowed: BoolArray, outliers: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return the assignment variables, shape (blocks, k), and one same-cluster variable per pair.

    Clusters are numbered by their first block. This does not affect names, since an anchor is an ordinary block.
    """
    limits = block_costs.limit_constraints
    first, second = np.triu_indices(len(labels), 1)
    assignment_model = AssignmentModel(model, np.ones((len(labels), block_costs.k), np.bool_), outliers, labels)
    assignment_model.require_nonempty_clusters(limits.row_counts > 0)
    assignment = assignment_model.block_literals
    for block in range(len(labels)):
        model.add_bool_or(np.column_stack([~assignment[block, 1:], assignment[:block, :-1].T]))
    same_cluster = model.add_variables(is_allowed, hint=build_same_cluster_mask(labels)[first, second])
    model.add_bool_or(np.column_stack([~outliers[first], ~same_cluster])[limits.is_outlier_candidate[first]])
    for has_first, has_second in zip(assignment[first].T, assignment[second].T, strict=True):
        model.add_bool_or(np.column_stack([~has_first, ~has_second, same_cluster]))
        model.add_bool_or(np.column_stack([~has_first, has_second, ~same_cluster])[is_allowed])
        model.add_bool_or(np.column_stack([has_first, ~has_second, ~same_cluster])[is_allowed])
    return assignment, same_cluster


def add_z_variables(
    model: CpSatModelBuilder,
    block_costs: BlockCosts,
    weights: Int64Array,
    z_scale: int,
    labels: Int32Array,
    same_cluster: Int64Array,
    is_allowed: BoolArray,
    outliers: Int64Array,
    used_literals: Int64Array,
) -> tuple[Int64Array, Int64Array]:
    """Return the variables of Z's upper triangle and their values at `labels`. An outlier's entire row is 0."""
    total_weight = int(weights.sum())
    first, second = np.triu_indices(len(labels), 1)
    is_same_cluster = build_same_cluster_mask(labels)
    diagonal_hint = (labels != OUTLIER) * (z_scale // np.maximum(is_same_cluster @ weights, 1))
    z_hint = diagonal_hint[first] * is_same_cluster[first, second]
    min_z = z_scale // total_weight
    max_z = is_allowed * (z_scale // np.maximum(weights[first] + weights[second], 1))
    min_diagonal = min_z * ~block_costs.limit_constraints.is_outlier_candidate
    max_diagonal = z_scale // np.maximum(weights, 1)
    diagonal = model.add_variables(max_diagonal, min_diagonal, diagonal_hint)
    z = model.add_variables(max_z, hint=z_hint)
    matrix = np.diag(diagonal)
    matrix[first, second] = matrix[second, first] = z

    add_linear = model.add_linear_constraints
    add_linear(np.column_stack([matrix, outliers]), np.append(weights, z_scale), z_scale - total_weight + 1, z_scale)
    add_linear([*diagonal, *used_literals], [*weights, *[-z_scale] * len(used_literals)], -total_weight, 0)
    add_linear(z[is_allowed, None], 1, upper_bound=0, enforcement_literals=~same_cluster[is_allowed])
    add_linear(z[is_allowed, None], 1, lower_bound=min_z, enforcement_literals=same_cluster[is_allowed])
    # The LP relaxation omits enforced constraints, so pairs with a penalty also get big-M constraints.
    is_soft = is_allowed & (block_costs.pair_costs[first, second] != 0)
    ones = np.ones(np.count_nonzero(is_soft))
    add_linear(np.column_stack([z, same_cluster])[is_soft], np.column_stack([ones, -max_z[is_soft]]), upper_bound=0)
    for endpoint in (first, second):
        entries = np.column_stack([diagonal[endpoint], z])
        add_linear(entries[is_allowed], [1, -1], lower_bound=0)
        add_linear(entries[is_allowed], [1, -1], upper_bound=0, enforcement_literals=same_cluster[is_allowed])
        big_m = max_diagonal[endpoint[is_soft]]
        coefficients = np.column_stack([ones, -ones, big_m])
        add_linear(np.column_stack([entries, same_cluster])[is_soft], coefficients, upper_bound=big_m)
    i, j, h = _select_triangles(block_costs, labels).T
    add_linear(np.column_stack([matrix[i, j], matrix[i, h], diagonal[i], matrix[j, h]]), [1, 1, -1, -1], upper_bound=0)
    return z, z_hint


def _select_triangles(block_costs: BlockCosts, labels: Int32Array) -> Int64Array:
    """Return rows (i, j, h) for `Z[i, j] + Z[i, h] <= Z[i, i] + Z[j, h]`: nearest neighbors, then linked pairs."""
    block_count = len(labels)
    pair_sse = _compute_pair_sse(block_costs)
    np.fill_diagonal(pair_sse, np.inf)
    # The relaxation is tight only if the neighbors extend beyond the block's cluster.
    neighbor_counts = build_same_cluster_mask(labels).sum(axis=1) + _EXTRA_NEIGHBOR_COUNT
    neighbor_counts = neighbor_counts.clip(max=min(block_count - 1, math.isqrt(_MAX_TRIANGLES // block_count)))
    nearest = np.argsort(pair_sse, axis=1, kind="stable")[:, : neighbor_counts.max()]
    first, second = np.triu_indices(nearest.shape[1], 1)
    blocks, indices = np.nonzero(second < neighbor_counts[:, None])
    neighbor_triples = np.column_stack([blocks, nearest[blocks, first[indices]], nearest[blocks, second[indices]]])

    links = np.argwhere(np.triu(block_costs.pair_costs != 0))[: _MAX_TRIANGLES // (4 * block_count)]
    triples = np.column_stack([np.tile(np.arange(block_count), len(links)), links.repeat(block_count, axis=0)])
    triples = triples[(triples[:, :1] != triples[:, 1:]).all(axis=1)]
    is_must_link = block_costs.pair_costs[triples[:, 1], triples[:, 2]] < 0
    must_link_triples = triples[is_must_link]
    return np.concatenate(
        [neighbor_triples, triples[~is_must_link], must_link_triples[:, [1, 2, 0]], must_link_triples[:, [2, 1, 0]]]
    )
