"""The candidate pairs for merging: a bounded number per item, whatever the density of the data."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.runtime.context import RunContext
from clp.solvers.dp_means.approximate_neighbors import (
    NEIGHBOR_COUNT,
    find_neighbors_in_inverted_lists,
    find_neighbors_in_orderings,
)
from clp.solvers.dp_means.items import Items, remove_self_loops

_MAX_COMPLETE_GRAPH_ITEMS = 40
_MAX_KD_TREE_DIMENSIONS = 12  # above this, a query visits most of the points
_PROJECTED_DIMENSIONS = 8
_DENSE_PROJECTION_COUNT = 12
_SPARSE_PROJECTION_COUNT = 3
_CHUNK_SIZE = 4096


def build_neighbor_graph(
    items: Items, context: RunContext, rng: np.random.Generator, is_exact: bool = True
) -> tuple[Any, BoolArray]:
    """Return a symmetric CSR graph on `items`, and a mask of the saturated items, whose neighbor lists are full.

    Soft constraints aside, splitting a cluster lowers the objective unless pairs with a negative merge cost connect
    it. If `is_exact` and the features are few and dense, a k-d tree finds the nearest such pairs; otherwise the search
    is approximate.
    """
    item_count = len(items)
    parameters = items.cost_parameters
    if item_count <= _MAX_COMPLETE_GRAPH_ITEMS:
        return sparse.csr_array(1 - np.eye(item_count)), np.zeros(item_count, np.bool_)
    dense_means = items.dense_means
    has_sparse_features = parameters.first_hard_column > 0
    is_exact_and_dense = is_exact and not has_sparse_features
    if not has_sparse_features and not dense_means.size and not parameters.cluster_cost:
        neighbor_tables = [np.full((item_count, 1), -1, np.int32)]  # only a must-link can make a merge pay
        order = np.arange(item_count, dtype=np.int32)
    elif is_exact_and_dense and 0 < dense_means.shape[1] <= _MAX_KD_TREE_DIMENSIONS:
        radii = np.sqrt(2 * parameters.cluster_cost * items.inverse_weights)
        neighbor_tables = [_query_kd_tree(dense_means, radii, context, rng)]
        order = np.argsort(dense_means[:, 0], kind="stable").astype(np.int32)
    else:
        sparse_means = items.sparse_means
        projection_count = _DENSE_PROJECTION_COUNT if is_exact_and_dense else _SPARSE_PROJECTION_COUNT
        orderings = _build_orderings(dense_means, sparse_means, projection_count, context, rng)
        neighbor_tables = [find_neighbors_in_orderings(items, orderings, context)]
        order = orderings[0]
        if has_sparse_features:
            neighbor_tables.append(find_neighbors_in_inverted_lists(items, sparse_means, order, context))
    must_link_sets = np.flatnonzero(parameters.factors[parameters.first_soft_column :: 2] < 0)
    if len(must_link_sets):
        memberships = items.entries[:, parameters.first_soft_column + 2 * must_link_sets]
        neighbor_tables.append(find_neighbors_in_inverted_lists(items, memberships, order, context))

    neighbors = np.hstack(neighbor_tables)
    sources = np.nonzero(neighbors >= 0)[0]
    targets = neighbors[neighbors >= 0]
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (item_count, item_count)) + (items.edges < 0)
    is_saturated = np.any([table[:, -1] >= 0 for table in neighbor_tables], axis=0)
    return remove_self_loops(graph + graph.T), is_saturated


def _query_kd_tree(
    means: Float64Array, radii: Float64Array, context: RunContext, rng: np.random.Generator
) -> Int32Array:
    """Return each item and its nearest neighbors within its radius, shape (items, NEIGHBOR_COUNT + 1), padded with -1.

    If merging two items lowers the objective, the heavier lies within the radius of the lighter.
    """
    points = _add_jitter(means, float(radii.min()), rng)
    tree = KDTree(points, leafsize=32, balanced_tree=False)
    # A chunk is queried with its largest radius, so items with similar radii go together.
    radius_buckets = np.round(2 * np.log2(radii[tree.indices] + 1e-300))
    order = tree.indices[np.argsort(radius_buckets, kind="stable")]
    neighbors = np.full((len(points), NEIGHBOR_COUNT + 1), -1, np.int32)

    def query_chunk(start: int) -> None:
        if context.is_expired:
            return
        chunk = order[start : start + _CHUNK_SIZE]
        max_distance = radii[chunk].max() * 1.001
        _, neighbors[chunk] = tree.query(points[chunk], NEIGHBOR_COUNT + 1, distance_upper_bound=max_distance)
        context.report_progress("finding neighbors", start / len(points))

    context.map_items(query_chunk, range(0, len(points), _CHUNK_SIZE))
    neighbors[neighbors == len(points)] = -1
    return neighbors


def _add_jitter(points: Float64Array, radius: float, rng: np.random.Generator) -> Float64Array:
    """Add noise far below `radius`. A k-d tree cannot split equal points, and gives them all the same neighbors."""
    length_scale = min(radius, float(points.std()) or radius)
    amplitude = max(1e-6 * length_scale, 1e-13 * float(np.abs(points).max()), 1e-150)
    return points + amplitude * rng.random(points.shape)


def _build_orderings(
    dense_means: Float64Array, sparse_means: Any, projection_count: int, context: RunContext, rng: np.random.Generator
) -> Int32Array:
    """Return locality-preserving permutations of the items, shape (projection_count + 1, items).

    Each is the leaf order of a k-d tree on a random projection, except the last. That one is random, for items that
    are cannot-linked to all their nearest neighbors.
    """

    def build_ordering(projection_rng: np.random.Generator) -> Any:
        if context.is_expired:
            return np.arange(len(dense_means))
        dense_projection = projection_rng.normal(size=(dense_means.shape[1], _PROJECTED_DIMENSIONS))
        sparse_projection = projection_rng.normal(size=(sparse_means.shape[1], _PROJECTED_DIMENSIONS))
        projected = dense_means @ dense_projection + sparse_means @ sparse_projection
        return KDTree(_add_jitter(projected, 1.0, projection_rng), compact_nodes=False).indices

    orderings = context.map_items(build_ordering, rng.spawn(projection_count))
    return np.array([*orderings, rng.permutation(len(dense_means))], np.int32)
