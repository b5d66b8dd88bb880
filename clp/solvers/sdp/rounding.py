"""Clusterings of a node: by rounding its relaxation, or exactly at a leaf."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from clp.numerics.array_types import Float64Array, Int64Array
from clp.solvers.sdp.node import Subproblem


def round_relaxation(node: Subproblem, z: Float64Array) -> Int64Array:
    """Return block labels rounded from `z` and improved by single moves. They may violate hard constraints."""
    nonempty_count = node.nonempty_count
    # Pivoted Cholesky: each pivot is the block with the largest residual, so it starts another cluster.
    vectors = z[:nonempty_count, :nonempty_count] * np.sqrt(node.weights[:nonempty_count])
    residuals = vectors / np.sqrt(np.abs(z.diagonal()[:nonempty_count, None]))
    pivots: list[int] = []
    for _ in range(node.k):
        squared_norms = np.einsum("ij,ij->i", residuals, residuals)
        squared_norms[pivots] = -1.0
        pivot = int(squared_norms.argmax())
        pivots.append(pivot)
        direction = residuals[pivot] / np.sqrt(squared_norms[pivot] or 1.0)
        residuals = residuals - np.outer(residuals @ direction, direction)
    labels = (z[:, pivots] / z.diagonal()[pivots]).argmax(axis=1)
    labels[pivots] = np.arange(node.k)
    # The local search ignores limits, so it can increase the cost.
    return min(_run_local_search(node, labels.copy()), labels, key=node.compute_cost)


def solve_leaf_node(node: Subproblem) -> Int64Array | None:
    """Return the optimal block labels of a node with at most k nonempty blocks, or None if it is infeasible.

    Each nonempty block is a cluster, so it remains only to assign the empty anchors to distinct clusters.
    """
    k = node.k
    if node.nonempty_count < k:
        return None
    if len(node) == k:
        return np.arange(k)
    limit_constraints = node.limit_constraints
    costs = node.pair_costs[k:, :k].copy()
    name_of_block = np.full(len(node), -1)
    name_of_block[limit_constraints.anchors] = np.arange(len(limit_constraints.anchors))
    for resource in range(len(limit_constraints.linear_limits)):
        totals = limit_constraints.get_coefficients(resource)[:k]
        base_penalties = limit_constraints.compute_resource_penalties(resource, totals, name_of_block[:k])
        if base_penalties.max() == np.inf:  # naming a cluster can only add limits
            return None
        named_penalties = limit_constraints.compute_resource_penalties(resource, totals, name_of_block[k:, None])
        costs += named_penalties - base_penalties
    try:
        _, anchor_clusters = linear_sum_assignment(costs)
    except ValueError:  # every assignment has an infinite cost
        return None
    return np.concatenate([np.arange(k), anchor_clusters])


def _run_local_search(node: Subproblem, labels: Int64Array) -> Int64Array:
    """Apply the best single-block move to `labels` in place while it improves. Hard links have a big-M penalty."""
    distances = node.weighted_squared_distances
    weights = node.weights[:, None]
    diagonal = distances.diagonal()[:, None]
    blocks = np.arange(len(node))
    is_finite = np.isfinite(node.pair_costs)
    big_m = distances.sum() + np.abs(node.pair_costs[is_finite]).sum()
    pair_costs = np.where(is_finite, node.pair_costs, big_m)

    # All three have shape (n_blocks, k).
    membership = np.eye(node.k)[labels]
    distance_sums = distances @ membership
    penalties = pair_costs @ membership
    for _ in blocks:
        cluster_weights = node.weights @ membership
        cluster_totals = (distance_sums * membership).sum(axis=0)
        signs = 1 - 2 * membership  # -1 to leave the current cluster, 1 to join another
        new_weights = cluster_weights + signs * weights
        new_sse = (cluster_totals + 2 * signs * distance_sums + diagonal) / np.maximum(new_weights, 1)
        cluster_deltas = new_sse - cluster_totals / cluster_weights + signs * penalties
        cluster_deltas[new_weights < 1] = np.inf
        move_deltas = cluster_deltas + cluster_deltas[blocks, labels][:, None]
        move_deltas[blocks, labels] = 0.0
        block, cluster = divmod(int(move_deltas.argmin()), node.k)
        if move_deltas[block, cluster] >= 0:
            break
        membership_change = np.eye(node.k)[cluster] - membership[block]
        membership[block] += membership_change
        distance_sums += np.outer(distances[block], membership_change)
        penalties += np.outer(pair_costs[block], membership_change)
        labels[block] = cluster
    return labels
