"""The geometric part of each objective as a non-negative cost in a `ClusteringModel`.

Each function returns a constant. The loss of a clustering, less its penalty and cluster costs, is at least that
constant plus the minimum of the added cost, and equal to it up to a relative error of a few 1e-5.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.spatial.distance import cdist

from clp.graph.dense_costs import build_dense_costs, compute_block_weights_and_means
from clp.numerics.array_types import Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.solvers.center_assignment import compute_row_costs
from clp.solvers.cpsat.clustering_model import ClusteringModel
from clp.solvers.embedding import build_pairwise_distances
from clp.solvers.variance.block_costs import BlockCosts
from clp.solvers.variance.pairwise_model import PRECISION, add_z_variables, compute_integer_weights

_MAX_DISTANCE_ROWS = 3_000
_CONSTRAINTS_PER_Z_VARIABLE = 8


def add_geometric_cost(model: ClusteringModel) -> float:
    """Add the cost of the objective of `model.problem`, and return its constant. `model` must have a hint."""
    if model.problem.fixed_centers is not None and _add_fixed_center_cost(model):
        return 0.0
    match model.problem.objective:
        case "penalty":
            return 0.0
        case "variance" | "diversity":
            return _add_sse(model)
        case "medoids":
            return _add_medoid_cost(model)
        case "diameter" | "split":
            return _add_bottleneck_cost(model)


def _count_nonempty_blocks(model: ClusteringModel) -> int:
    """Return the number of blocks with rows, which precede the others."""
    return int(np.count_nonzero(model.contraction.blocks.row_counts))


def _add_fixed_center_cost(model: ClusteringModel) -> bool:
    """Add the cost of the clusters with a fixed center, and return whether all clusters have one."""
    problem = model.problem
    assert problem.fixed_centers is not None
    clusters = np.flatnonzero(mark_fixed_clusters(problem.fixed_centers, model.k))
    costs = compute_row_costs(problem, np.arange(problem.n_rows, dtype=np.int32), problem.fixed_centers[clusters])
    if problem.objective == "variance" and len(clusters) < model.k:  # `_add_sse` counts the SSE within blocks
        weights, means = compute_block_weights_and_means(problem, model.contraction.blocks)
        costs = weights[:, None] * cdist(means, problem.fixed_centers[clusters], "sqeuclidean")
        model.add_costs(model.block_literals[:, clusters], costs)
    else:
        model.add_costs(model.row_literals[:, clusters], costs)
    return len(clusters) == model.k


def _get_free_cluster_literals(model: ClusteringModel, block_count: int) -> tuple[Int64Array, Int64Array]:
    """Return whether each block is outside the clusters with a free center, and whether each of those is used."""
    is_fixed = mark_fixed_clusters(model.problem.fixed_centers, model.k)
    is_outside = model.outlier_literals[:block_count]
    if is_fixed.any():
        is_outside = model.add_or_literals(np.column_stack([is_outside, model.block_literals[:block_count, is_fixed]]))
    return is_outside, model.used_literals[~is_fixed]


def _add_sse(model: ClusteringModel) -> float:
    """Add the SSE of the clusters with a free center, or its negation if it is maximized."""
    problem, block_count = _densify_features(model.problem), _count_nonempty_blocks(model)
    first, second = np.triu_indices(block_count, 1)
    model.reserve_constraints(_CONSTRAINTS_PER_Z_VARIABLE * len(first))
    same_literals = model.get_same_literals(first, second)
    block_costs = BlockCosts.from_problem(problem, model.contraction).select_first_blocks(block_count)
    distances = block_costs.weighted_squared_distances[first, second]
    is_outside, used_literals = _get_free_cluster_literals(model, block_count)
    if problem.fixed_centers is not None:
        is_free_pair = model.add_and_literals(np.column_stack([same_literals, ~is_outside[first]]))
        same_literals = model.builder.resolve_negations(is_free_pair)
        limits = replace(block_costs.limit_constraints, is_outlier_candidate=np.ones(block_count, np.bool_))
        block_costs = replace(block_costs, limit_constraints=limits)
    if (size := _find_common_size(model)) is not None:
        # Stating each block's degree lets the LP relaxation see the size of its cluster.
        row_counts = block_costs.limit_constraints.row_counts.astype(np.int64)
        matrix = model.builder.resolve_negations(model.get_same_literals(*np.indices((block_count, block_count))))
        model.builder.add_linear_constraints(matrix, row_counts, size, size)
        variables, costs = same_literals, distances / size
    elif distances.any():
        assert model.block_hint is not None
        weights, weight_scale = compute_integer_weights(block_costs)
        z_scale = PRECISION * int(weights.sum())
        is_allowed = np.ones(len(first), np.bool_)
        hint = model.block_hint[:block_count]
        hint = np.where(mark_fixed_clusters(problem.fixed_centers, model.k)[hint], np.int32(OUTLIER), hint)
        variables, _ = add_z_variables(
            model.builder, block_costs, weights, z_scale, hint, same_literals, is_allowed, is_outside, used_literals
        )
        costs = distances * (weight_scale / z_scale)
        if problem.is_maximized:  # Z is rounded down and the weights up, which an upper bound must undo
            scaled_weights = block_costs.weights * weight_scale
            weight_error = np.abs(weights - scaled_weights).sum() / scaled_weights[scaled_weights > 0].min()
            costs *= (1 + 1 / PRECISION) * (1 + weight_error)
    else:
        variables, costs = same_literals, distances
    within_block_sse = build_dense_costs(problem, model.contraction).within_block_sse
    if not problem.is_maximized:
        model.add_costs(variables, costs)
        return within_block_sse
    max_values = model.builder.get_upper_bounds(variables)
    complements = model.builder.add_variables(max_values)
    model.builder.add_linear_constraints(np.column_stack([variables, complements]), 1, max_values, max_values)
    model.add_costs(complements, costs)
    return -within_block_sse - float(costs @ max_values)


def _densify_features(problem: Problem) -> Problem:
    """Return `problem` with its sparse features, if it has any, as `points`, which are otherwise a projection."""
    if problem.sparse is None:
        return problem
    points = problem.sparse[:, np.unique(problem.sparse.indices)].toarray()
    return replace(problem, points=np.ascontiguousarray(points, np.float64), sparse=None)


def _find_common_size(model: ClusteringModel) -> int | None:
    """Return the total weight that a hard balance limit gives every cluster, if there is one."""
    problem = model.problem
    is_balanced = any(limit.kind == "balanced" and limit.is_hard and limit.cluster is None for limit in problem.limits)
    is_k_fixed = bool((model.used_literals == model.true_literal).all())
    is_uniform = problem.row_weights is None and not problem.max_outliers and problem.n_rows % problem.k == 0
    is_uniform &= problem.fixed_centers is None
    return problem.n_rows // problem.k if is_balanced and is_k_fixed and is_uniform else None


def _add_medoid_cost(model: ClusteringModel) -> float:
    """Serve each block from one site, a row of its own cluster, with one open site per free center."""
    problem, builder, block_count = model.problem, model.builder, _count_nonempty_blocks(model)
    block_of_row = model.contraction.blocks.block_of_row
    model.reserve_constraints(2 * block_count * problem.n_rows)
    same_literals = model.get_same_literals(np.arange(block_count)[:, None], block_of_row)
    rows_of_block = RaggedArray.from_keys(block_of_row, block_count)
    sites = np.arange(problem.n_rows, dtype=np.int32)
    costs = build_pairwise_distances(problem).sum_distances(sites, rows_of_block, problem.row_weights).T
    is_open = builder.add_variables(np.ones(problem.n_rows))
    is_served = builder.add_variables(np.ones(costs.shape))
    is_outside, used_literals = _get_free_cluster_literals(model, block_count)
    builder.add_exactly_one(np.column_stack([is_served, is_outside]))
    builder.add_bool_or(np.column_stack([~is_served.ravel(), same_literals.ravel()]))
    builder.add_bool_or(np.column_stack([~is_served.ravel(), np.tile(is_open, block_count)]))
    builder.add_linear_constraints([*is_open, *used_literals], [1] * problem.n_rows + [-1] * len(used_literals), 0, 0)
    model.add_costs(is_served, costs)
    return 0.0


def _add_bottleneck_cost(model: ClusteringModel) -> float:
    """Add the diameter or the negated split, with one literal per distance that is true if the loss reaches it."""
    problem, builder, block_count = model.problem, model.builder, _count_nonempty_blocks(model)
    block_of_row = model.contraction.blocks.block_of_row
    model.reserve_constraints(np.inf if problem.n_rows > _MAX_DISTANCE_ROWS else block_count**2)
    sign = -1 if problem.is_maximized else 1
    first, second = np.triu_indices(block_count, int(problem.is_maximized))
    same_literals = model.get_same_literals(first, second)
    rows = np.arange(problem.n_rows, dtype=np.int32)
    distances = np.full((block_count, block_count), -np.inf)
    row_distances = sign * build_pairwise_distances(problem).compute_distances(rows, rows)
    np.maximum.at(distances, np.ix_(block_of_row, block_of_row), row_distances)
    thresholds, ranks = np.unique(distances[first, second], return_inverse=True)
    is_reached = builder.add_variables(np.ones(len(thresholds)))
    builder.add_bool_or(np.column_stack([is_reached[:-1], ~is_reached[1:]]))
    exemptions: list[Int64Array] = [~same_literals]
    if problem.is_maximized:
        exemptions = [same_literals, model.outlier_literals[first], model.outlier_literals[second]]
    builder.add_bool_or(np.column_stack([*exemptions, is_reached[ranks]]))
    model.add_costs(is_reached[1:], np.diff(thresholds))
    return float(thresholds[0])
