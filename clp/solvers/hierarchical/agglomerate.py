"""Agglomeration of blocks: on the feature vectors while that is cheaper, and then on a distance matrix."""

import math

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.edge_lists import contract_edges
from clp.numerics.array_types import Float32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.cluster_geometry import ClusterGeometry, compute_bound_terms
from clp.solvers.hierarchical.constraint_costs import MergeConstraints, MergeScratch, find_blocked_clusters
from clp.solvers.hierarchical.graph_linkage import merge_on_graph
from clp.solvers.hierarchical.linkage_matrix import build_matrix_from_distances, build_matrix_from_points, run_in_chunks
from clp.solvers.hierarchical.matrix_linkage import merge_on_matrix
from clp.solvers.hierarchical.memory_check import can_allocate_matrix, validate_matrix_memory
from clp.solvers.hierarchical.merge_state import AVERAGE, COMPLETE, SINGLE, MergeQueue, MergeState, build_tournament
from clp.solvers.hierarchical.must_link_paths import propagate_must_links
from clp.solvers.hierarchical.soft_link_pairs import (
    SoftLinkPairs,
    count_soft_link_pairs,
    initialize_pair_costs,
    list_soft_link_pairs,
)
from clp.solvers.hierarchical.spanning_linkage import can_merge_by_spanning_tree, merge_by_spanning_tree
from clp.solvers.hierarchical.spatial_index import EMPTY_SLOT, SLOTS_PER_LEAF, SpatialIndex
from clp.solvers.hierarchical.vector_linkage import merge_nearest
from clp.solvers.methods import LINKAGES

_MIN_ROW_WEIGHT = 1e-9  # relative to the mean; a row of weight 0 must still be a leaf of the tree
_SMALL_ROW_COUNT_THRESHOLD = 1500  # up to here the matrix takes negligible time, and its kernels compile faster
_MAX_SOFT_LINK_PAIRS = 5_000_000  # from rules; each takes about 100 bytes
_WORK_PER_CALL = 1_000_000
_BLOCKED_SIZE_THRESHOLD = 16  # larger clusters are tested for being blocked
_REINDEX_FRACTION = 0.6  # the spatial index is rebuilt when only this fraction of its slots is occupied
_MAX_SINGLE_LINKAGE_MATRIX_SIZE = 2048  # so that single linkage stays in linear memory
# The cost of a matrix per pair of rows and per cell, in the work units of `merge_nearest`.
_WORK_PER_ROW_PAIR, _WORK_PER_CELL = 0.1, 1.0


def agglomerate_blocks(
    method: str, problem: Problem, contraction: Contraction, context: RunContext
) -> MergeState | None:
    """Perform the cheapest merge until all remaining merges are blocked. Returns None if `context` expires."""
    blocks = contraction.blocks
    cluster_rows = RaggedArray.from_keys(blocks.block_of_row, int(np.count_nonzero(blocks.row_counts)))
    weights = problem.effective_row_weights
    weights = np.maximum(weights, _MIN_ROW_WEIGHT * (weights.mean() or 1.0))
    total_weights = np.bincount(blocks.block_of_row, weights).astype(np.float64)
    merge_state = MergeState.from_blocks(cluster_rows.sizes, total_weights)
    constraints = MergeConstraints.from_contraction(contraction, problem.unit or 1.0)
    linkage = COMPLETE if method == "ccl" else LINKAGES.index(method)
    linked_blocks = np.flatnonzero(cluster_rows.sizes > 1) if method == "ccl" else np.empty(0, np.int64)
    matrix_linkage = SINGLE if len(linked_blocks) else linkage  # a shortest path enters a block at its nearest row

    is_dense = problem.distances is None and problem.sparse is None
    graph = next(iter(list_connectivity_constraints(problem)), None)
    edges = None if graph is None else contract_edges(graph.edges, blocks.block_of_row)
    if edges is not None and is_dense and linkage > AVERAGE:
        centers = ClusterGeometry.from_points(linkage, problem.points, weights, cluster_rows).centers
        return merge_state if merge_on_graph(linkage, centers, True, edges, merge_state, constraints, context) else None
    should_use_points = is_dense and problem.n_rows > _SMALL_ROW_COUNT_THRESHOLD
    if should_use_points and linkage == SINGLE and can_merge_by_spanning_tree(problem):
        return merge_state if merge_by_spanning_tree(problem, contraction, merge_state, context) else None
    has_too_many_pairs = linkage == SINGLE and count_soft_link_pairs(constraints) > _MAX_SOFT_LINK_PAIRS
    if should_use_points and not len(linked_blocks) and not has_too_many_pairs and edges is None:
        geometry = ClusterGeometry.from_points(linkage, problem.points, weights, cluster_rows)
        if _merge_on_points(geometry, merge_state, constraints, context):
            return merge_state
        index_of_cluster = np.cumsum(merge_state.nodes >= 0) - 1
        cluster_of_row = merge_state.cluster_of_block[blocks.block_of_row]
        cluster_rows = RaggedArray.from_keys(index_of_cluster[cluster_of_row], merge_state.active_count)
    else:
        validate_matrix_memory(method, problem, len(cluster_rows), len(linked_blocks))
    if context.is_expired:
        return None
    if should_use_points:
        points = problem.points.astype(np.float64)
        matrix = build_matrix_from_points(matrix_linkage, points, weights, cluster_rows, context)
    else:
        matrix = build_matrix_from_distances(matrix_linkage, problem, weights, cluster_rows, context)
    if not context.is_expired:
        propagate_must_links(matrix, linked_blocks, context)
    if edges is not None:
        return merge_state if merge_on_graph(linkage, matrix, False, edges, merge_state, constraints, context) else None
    return merge_state if merge_on_matrix(linkage, matrix, merge_state, constraints, context) else None


def _merge_on_points(
    geometry: ClusterGeometry, merge_state: MergeState, constraints: MergeConstraints, context: RunContext
) -> bool:
    """Return whether all merges were made. If not, `context` has expired or a matrix has become cheaper."""
    is_single = geometry.linkage == SINGLE
    row_count, dimensions = geometry.points.shape
    block_count = len(merge_state.cluster_of_block)
    # Larger blocks get later timestamps, so that they compute their distances and the many singletons need not.
    queue = MergeQueue.from_timestamps(np.zeros(row_count, np.int64) if is_single else merge_state.sizes.copy())
    spatial_index = _build_spatial_index(geometry, merge_state, queue)
    indexed_count = len(queue.keys)
    scratch = MergeScratch.from_constraints(constraints)
    query = np.empty(dimensions, np.float32)
    pairs = None
    if is_single and constraints.has_negative_costs:
        pairs = _build_soft_link_pairs(geometry, spatial_index, merge_state, constraints, scratch, query, context)

    def find_initial_neighbors(start: int, stop: int) -> None:
        thread_buffers = (MergeScratch.from_constraints(constraints), np.empty_like(query))
        entries = spatial_index.entry_of_slot[start:stop]
        merge_nearest(geometry, spatial_index, merge_state, queue, constraints, *thread_buffers, pairs, entries, 0, 0)

    run_in_chunks(find_initial_neighbors, indexed_count, 32 * SLOTS_PER_LEAF, "finding neighbors", context)
    build_tournament(queue)
    no_entries = spatial_index.entry_of_slot[:0]
    work_per_call = max(_WORK_PER_CALL, 10 * row_count)
    work = 0
    while not context.is_expired:
        min_cost = min(queue.min_cost, pairs.queue.min_cost if pairs else math.inf)
        if merge_state.active_count == 1 or min_cost == math.inf:
            return True
        if _should_switch_to_matrix(geometry.linkage, row_count, merge_state.active_count, work):
            return False
        if not is_single and merge_state.active_count <= _REINDEX_FRACTION * indexed_count:
            spatial_index = _build_spatial_index(geometry, merge_state, queue)
            indexed_count = merge_state.active_count
        min_cluster_count = 1 if is_single else max(1, int(_REINDEX_FRACTION * indexed_count))
        arguments = (geometry, spatial_index, merge_state, queue, constraints, scratch)
        work += merge_nearest(*arguments, query, pairs, no_entries, block_count - min_cluster_count, work_per_call)
        if is_single and constraints.has_constraints:
            _remove_blocked_clusters(*arguments)
        context.report_progress("merging", merge_state.merge_count[0] / block_count)
    return False


def _build_soft_link_pairs(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    query: Float32Array,
    context: RunContext,
) -> SoftLinkPairs:
    """Return the pairs of blocks that soft must-links join, with their costs unless `context` expires."""
    block_count = len(merge_state.cluster_of_block)
    pairs = SoftLinkPairs.from_pairs(list_soft_link_pairs(constraints, block_count), block_count)
    build_tournament(pairs.queue)
    while pairs.queue.min_cost == -math.inf and not context.is_expired:
        initialize_pair_costs(pairs, geometry, spatial_index, merge_state, constraints, scratch, query, _WORK_PER_CALL)
    return pairs


def _remove_blocked_clusters(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
) -> None:
    """Remove large clusters that can no longer merge from the index, since each of their rows would scan all of it."""
    first_slots = spatial_index.slot_of_entry[geometry.first_rows]
    is_indexed = (merge_state.nodes >= 0) & (spatial_index.tags[first_slots] != EMPTY_SLOT)
    is_blocked = is_indexed & (merge_state.sizes > _BLOCKED_SIZE_THRESHOLD)
    find_blocked_clusters(constraints, scratch, merge_state, np.flatnonzero(is_indexed), is_blocked)
    if is_blocked.any():
        row_mask = is_blocked[merge_state.cluster_of_block[geometry.block_of_row]]
        spatial_index.tags[spatial_index.slot_of_entry[row_mask]] = EMPTY_SLOT
        queue.keys[row_mask] = math.inf
        build_tournament(queue)


def _build_spatial_index(geometry: ClusterGeometry, merge_state: MergeState, queue: MergeQueue) -> SpatialIndex:
    """Index the active entries of `queue`: rows under single linkage, and cluster centers otherwise."""
    is_single = geometry.linkage == SINGLE
    scale = 1 / (float(max(geometry.points.max(), -geometry.points.min())) or 1.0)
    bound_terms = np.empty(len(queue.keys))
    compute_bound_terms(geometry, merge_state, scale, bound_terms)
    entries = np.arange(len(queue.keys)) if is_single else np.flatnonzero(merge_state.nodes >= 0)
    tags = (geometry.block_of_row if is_single else queue.timestamps).astype(np.float64)
    return SpatialIndex.from_centers(geometry.centers, entries.astype(np.int32), bound_terms, tags, scale)


def _should_switch_to_matrix(linkage: int, row_count: int, cluster_count: int, work: int) -> bool:
    """Return whether the `work` so far exceeds the cost of a matrix on `cluster_count` clusters that fits in memory."""
    if linkage > AVERAGE or (linkage == SINGLE and cluster_count > _MAX_SINGLE_LINKAGE_MATRIX_SIZE):
        return False
    matrix_work = _WORK_PER_ROW_PAIR * row_count**2 / 2 + _WORK_PER_CELL * cluster_count**2
    return work > matrix_work and can_allocate_matrix(cluster_count)
