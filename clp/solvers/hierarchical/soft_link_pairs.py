"""Soft must-links under single linkage.

A queue entry is a row, which cannot detect that a link elsewhere in its cluster has made its merge cheaper. So each
pair of clusters that soft must-links join has an entry in a second queue, updated whenever either cluster merges.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.simd import SIMD_WIDTH, count_trailing_zeros
from clp.numerics.squared_distance import compute_squared_distance
from clp.solvers.hierarchical.cluster_geometry import ClusterGeometry
from clp.solvers.hierarchical.constraint_costs import MergeConstraints, MergeScratch, compute_constraint_cost
from clp.solvers.hierarchical.merge_state import NO_INDEX, MergeQueue, MergeState, order_by_size, update_tournament
from clp.solvers.hierarchical.pruning_bounds import compute_pruning_bound, load_query_center
from clp.solvers.hierarchical.spatial_index import (
    SLOTS_PER_LEAF,
    SpatialIndex,
    find_near_leaves,
    find_near_slots,
    match_tag,
)

_MAX_BRUTE_FORCE_ROWS = 256  # a cluster of up to this size is scanned without the spatial index


class SoftLinkPairs(NamedTuple):
    """Pair p has the endpoints 2p and 2p + 1, and the endpoints of each cluster form a linked list."""

    cluster_of_endpoint: Int32Array  # `NO_INDEX` for a removed pair
    next_endpoints: Int64Array
    first_endpoints: Int64Array  # per cluster
    squared_distances: Float64Array  # per pair, the minimum between the rows of its clusters
    endpoint_scratch: Int64Array  # per cluster, an endpoint opposite to it; `NO_INDEX` outside `transfer_pairs`
    queue: MergeQueue

    @staticmethod
    def from_pairs(block_pairs: Int32Array, block_count: int) -> SoftLinkPairs:
        """Return `block_pairs`, shape (pairs, 2), with keys of minus infinity for `initialize_pair_costs` to replace.

        A removed pair is appended, so that the queue is never empty.
        """
        cluster_of_endpoint = np.append(block_pairs.ravel(), [NO_INDEX, NO_INDEX]).astype(np.int32)
        endpoints = RaggedArray.from_keys(cluster_of_endpoint, block_count)
        has_endpoints = endpoints.sizes > 0
        next_endpoints = np.full(len(cluster_of_endpoint), NO_INDEX)
        next_endpoints[endpoints.indices[:-1]] = endpoints.indices[1:]
        next_endpoints[endpoints.indices[endpoints.offsets[1:][has_endpoints] - 1]] = NO_INDEX
        first_endpoints = np.full(block_count, NO_INDEX)
        first_endpoints[has_endpoints] = endpoints.indices[endpoints.offsets[:-1][has_endpoints]]
        queue = MergeQueue.from_timestamps(np.zeros(len(block_pairs) + 1, np.int64))
        queue.keys[:-1] = -math.inf
        return SoftLinkPairs(
            cluster_of_endpoint=cluster_of_endpoint,
            next_endpoints=next_endpoints,
            first_endpoints=first_endpoints,
            squared_distances=np.full(len(block_pairs) + 1, math.inf),
            endpoint_scratch=np.full(block_count, NO_INDEX),
            queue=queue,
        )


def count_soft_link_pairs(constraints: MergeConstraints) -> int:
    """Return an upper bound on the number of pairs that `list_soft_link_pairs` lists for sets."""
    sizes = _select_soft_must_link_sets(constraints).sizes
    return int(sizes @ (sizes - 1)) // 2


def list_soft_link_pairs(constraints: MergeConstraints, block_count: int) -> Int32Array:
    """Return the distinct pairs of the first `block_count` blocks that a soft must-link edge or set joins."""
    sources = RaggedArray(constraints.edge_offsets, constraints.neighbors).set_indices
    edge_pairs = np.column_stack([sources, constraints.neighbors])[constraints.edge_costs < 0]
    sets = _select_soft_must_link_sets(constraints)
    pairs = np.sort(np.concatenate([edge_pairs, sets.indices[sets.list_entry_pairs()]]), axis=1).astype(np.int64)
    pair_keys = np.unique(pairs[pairs[:, 1] < block_count] @ [block_count, 1])
    return np.column_stack(np.divmod(pair_keys, block_count)).astype(np.int32)


def _select_soft_must_link_sets(constraints: MergeConstraints) -> RaggedArray:
    sets = RaggedArray(constraints.set_offsets, constraints.set_blocks)
    return sets.select_sets((constraints.signs < 0) & ~constraints.is_hard)


@jit_internal
def _compute_min_squared_distance(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    query: Float32Array,
    cluster: int,
    other_cluster: int,
    minimum: float,
) -> tuple[float, int]:
    """Return the smallest of `minimum` and the squared distances between the rows of two clusters, and the work."""
    larger, smaller = order_by_size(merge_state, cluster, other_cluster)
    is_small = merge_state.sizes[larger] <= _MAX_BRUTE_FORCE_ROWS
    work = 0
    row = geometry.first_rows[smaller]
    while row != NO_INDEX and minimum > 0:
        # For a large cluster, this loop only supplies a finite bound for the index.
        other_row = geometry.first_rows[larger]
        while other_row != NO_INDEX and (is_small or minimum == math.inf):
            minimum = min(minimum, compute_squared_distance(geometry.points, row, other_row))
            other_row = geometry.next_rows[other_row]
            work += 1
        rounding_error = load_query_center(spatial_index, row, query)
        for group in range(0 if is_small else len(spatial_index.boxes)):
            intercept, slope = compute_pruning_bound(geometry, spatial_index, row, minimum, rounding_error)
            leaf_mask = find_near_leaves(spatial_index, query, group, intercept, slope)
            work += 1
            while leaf_mask:
                leaf = group * SIMD_WIDTH + count_trailing_zeros(leaf_mask)
                if leaf >= len(spatial_index.coordinates):
                    break
                leaf_mask &= leaf_mask - 1
                slot_mask = match_tag(spatial_index, leaf, float(larger))
                work += 1
                if slot_mask:
                    slot_mask &= find_near_slots(spatial_index, query, leaf, intercept, slope)
                while slot_mask:
                    slot = leaf * SLOTS_PER_LEAF + count_trailing_zeros(slot_mask)
                    near_row = to_int64(spatial_index.entry_of_slot[slot])
                    minimum = min(minimum, compute_squared_distance(geometry.points, row, near_row))
                    slot_mask &= slot_mask - 1
                    work += 1
        row = geometry.next_rows[row]
    return minimum, work


@jit_inline
def _remove_pair(pairs: SoftLinkPairs, pair: int) -> None:
    pairs.cluster_of_endpoint[2 * pair] = pairs.cluster_of_endpoint[2 * pair + 1] = NO_INDEX
    pairs.queue.keys[pair] = math.inf
    update_tournament(pairs.queue, pair)


@jit_internal
def _update_pair_cost(
    pairs: SoftLinkPairs, merge_state: MergeState, constraints: MergeConstraints, scratch: MergeScratch, endpoint: int
) -> None:
    """Recompute the key of the pair of `endpoint`, and remove the pair if its merge is blocked."""
    pair = endpoint // 2
    cluster = to_int64(pairs.cluster_of_endpoint[endpoint])
    other_cluster = to_int64(pairs.cluster_of_endpoint[endpoint ^ 1])
    constraint_cost = compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
    pairs.queue.keys[pair] = pairs.squared_distances[pair] + constraint_cost
    if constraint_cost == math.inf:
        _remove_pair(pairs, pair)
    else:
        update_tournament(pairs.queue, pair)


@jit_kernel
def initialize_pair_costs(
    pairs: SoftLinkPairs,
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    query: Float32Array,
    max_work: int,
) -> None:
    """Compute the costs of new pairs until none remains or `max_work` is used."""
    while max_work > 0 and pairs.queue.keys[pairs.queue.winners[1]] == -math.inf:
        pair = to_int64(pairs.queue.winners[1])
        cluster = to_int64(pairs.cluster_of_endpoint[2 * pair])
        other_cluster = to_int64(pairs.cluster_of_endpoint[2 * pair + 1])
        pairs.squared_distances[pair], work = _compute_min_squared_distance(
            geometry, spatial_index, merge_state, query, cluster, other_cluster, pairs.squared_distances[pair]
        )
        _update_pair_cost(pairs, merge_state, constraints, scratch, 2 * pair)
        max_work -= work + 1


@jit_internal
def transfer_pairs(
    pairs: SoftLinkPairs,
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    query: Float32Array,
    surviving: int,
    absorbed: int,
) -> int:
    """Before a merge, give `surviving` one pair per cluster that is paired with it or `absorbed`. Returns the work."""
    squared_distances = pairs.squared_distances
    work = 0
    endpoint = pairs.first_endpoints[absorbed]
    while endpoint != NO_INDEX:
        if pairs.cluster_of_endpoint[endpoint] != NO_INDEX:
            pairs.endpoint_scratch[pairs.cluster_of_endpoint[endpoint ^ 1]] = endpoint
        endpoint = pairs.next_endpoints[endpoint]
    head = to_int64(NO_INDEX)
    for cluster, sibling in ((surviving, absorbed), (absorbed, surviving)):
        endpoint = pairs.first_endpoints[cluster]
        while endpoint != NO_INDEX:
            other_cluster = to_int64(pairs.cluster_of_endpoint[endpoint ^ 1])
            pair = endpoint // 2
            next_endpoint = pairs.next_endpoints[endpoint]
            if other_cluster != NO_INDEX:
                duplicate = pairs.endpoint_scratch[other_cluster]
                pairs.endpoint_scratch[other_cluster] = NO_INDEX
                if other_cluster == sibling:
                    pairs.endpoint_scratch[surviving] = NO_INDEX
                    _remove_pair(pairs, pair)
                else:
                    if duplicate in (NO_INDEX, endpoint):
                        squared_distances[pair], pair_work = _compute_min_squared_distance(
                            geometry, spatial_index, merge_state, query, sibling, other_cluster, squared_distances[pair]
                        )
                        work += pair_work
                    else:
                        squared_distances[pair] = min(squared_distances[pair], squared_distances[duplicate // 2])
                        _remove_pair(pairs, duplicate // 2)
                    pairs.cluster_of_endpoint[endpoint] = surviving
                    pairs.next_endpoints[endpoint] = head
                    head = endpoint
            endpoint = next_endpoint
    pairs.first_endpoints[surviving] = head
    return work


@jit_internal
def update_pair_costs(
    pairs: SoftLinkPairs, merge_state: MergeState, constraints: MergeConstraints, scratch: MergeScratch, cluster: int
) -> int:
    """Recompute the keys of all pairs of the newly merged `cluster`, and return the work."""
    work = 0
    endpoint = pairs.first_endpoints[cluster]
    while endpoint != NO_INDEX:
        _update_pair_cost(pairs, merge_state, constraints, scratch, endpoint)
        endpoint = pairs.next_endpoints[endpoint]
        work += 2
    return work
