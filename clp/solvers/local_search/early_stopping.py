"""Detection of clusters so well separated that further search is unlikely to improve them."""

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array, PointArray
from clp.runtime.context import RunContext
from clp.solvers.local_search.state import LIMIT_COST, SOFT_COST
from clp.solvers.local_search.worker import SearchWorker

MAX_SPLIT_MERGE_RATIO = 0.3  # the largest gain from splitting a cluster, relative to the cost of the cheapest merge
_MIN_MARGIN_FACTOR = 2  # times the variance per dimension
_CHUNK_CELLS = 1 << 20
_MAX_EIGENVALUE_DIMENSIONS = 100


def find_cheapest_merges(
    centers: PointArray, weights: Float64Array, context: RunContext
) -> tuple[Int64Array, Float64Array] | None:
    """Return, per cluster, the cluster whose merge with it increases the SSE least, and that increase.

    Takes time quadratic in the number of `centers`, so it returns None if `context` expires.
    """
    k = len(weights)
    centered = centers - centers.mean(axis=0, dtype=np.float64)
    squared_norms = np.einsum("cd,cd->c", centered, centered)
    neighbors = np.empty(k, np.int64)
    costs = np.empty(k)
    for rows in np.array_split(np.arange(k), 1 + k * k // _CHUNK_CELLS):
        if context.is_expired:
            return None
        dot_products = np.einsum("cd,od->co", centered[rows], centered)
        squared_distances = np.maximum(squared_norms[rows, None] + squared_norms - 2 * dot_products, 0)
        ward_factors = weights[rows, None] * weights / np.maximum(weights[rows, None] + weights, 1e-30)
        merge_costs = squared_distances * ward_factors
        merge_costs[np.arange(len(rows)), rows] = np.inf
        neighbors[rows] = merge_costs.argmin(axis=1)
        costs[rows] = merge_costs.min(axis=1)
    return neighbors, costs


def can_stop_early(worker: SearchWorker, context: RunContext) -> bool:
    """Return whether every block is at its nearest center, all constraints hold, and the clusters are separated."""
    search_problem = worker.search_problem
    state = worker.state
    constraints = search_problem.constraints
    if (
        not worker.is_valid
        or state.improving_cluster_mask.any()
        or state.totals[LIMIT_COST]
        or not constraints.is_hard.all()
    ):
        return False
    min_soft_cost = np.minimum(constraints.edge_costs, 0).sum(dtype=np.float64) / 2
    if (
        search_problem.k < 2
        or len(search_problem.point_indices)
        or state.totals[SOFT_COST] > min_soft_cost * (1 - 1e-9)
    ):
        return False
    centers = worker.centers
    dimensions = search_problem.points.shape[1]
    if (merges := find_cheapest_merges(centers, state.total_weights, context)) is None:
        return False
    max_split_gain = MAX_SPLIT_MERGE_RATIO * merges[1].min()
    residuals = (search_problem.points - centers[worker.labels]) * np.sqrt(search_problem.weights)[:, None]
    cluster_sse = np.bincount(worker.labels, np.einsum("id,id->i", residuals, residuals), search_problem.k)
    if cluster_sse.max() > max_split_gain * (dimensions if dimensions <= _MAX_EIGENVALUE_DIMENSIONS else 1):
        return False
    if state.margins.min() < _MIN_MARGIN_FACTOR * cluster_sse.sum() / (state.total_weights.sum() * dimensions):
        return False  # several blocks near a boundary may gain by crossing it together
    # The largest eigenvalue of a cluster's scatter matrix bounds the gain of any split.
    candidates = (residuals[worker.labels == cluster] for cluster in np.flatnonzero(cluster_sse > max_split_gain))
    return all(np.linalg.eigvalsh(np.einsum("id,ie->de", rows, rows))[-1] <= max_split_gain for rows in candidates)
