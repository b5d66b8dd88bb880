"""The cost that constraints add to a merge, which is infinite if they block it. Rules are never expanded to pairs."""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.constraint_index import build_sets_with_cliques, compute_set_cost, index_entries_by_block
from clp.graph.contraction import Contraction
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.solvers.hierarchical.merge_state import NO_INDEX, MergeState, order_by_size

_CACHE_SIZE = 1 << 14
_SMALL_CLUSTER_THRESHOLD = 8  # up to this many rows, scanning a cluster's edges is faster than a cache lookup
_COUNT_STAMP, _VISIT_STAMP = range(2)  # indices into `MergeScratch.current_stamps`


class MergeConstraints(NamedTuple):
    """A contraction, indexed by block. Blocks beyond those of `MergeState` are anchors without rows and never merge."""

    edge_offsets: Int64Array
    neighbors: Int32Array
    edge_costs: Float64Array  # in weights
    entry_offsets: Int64Array  # this and the next two are the fields of a `SetEntryIndex`
    entry_sets: Int32Array
    entry_values: Float64Array
    set_offsets: Int64Array
    set_blocks: Int32Array
    signs: Float64Array  # per set
    is_hard: BoolArray
    limit_totals: Float64Array  # (clusters, limits), updated by `merge_limit_totals`
    capacities: Float64Array  # same shape; a named cluster has the capacities of its name
    limit_weights: Float64Array
    scale: float  # the squared height that corresponds to weight 1
    has_constraints: bool
    has_negative_costs: bool  # soft must-links can make a merge cheaper

    @staticmethod
    def from_contraction(contraction: Contraction, unit: float) -> MergeConstraints:
        blocks = contraction.blocks
        counted_sets = build_sets_with_cliques(contraction)
        entries = index_entries_by_block(counted_sets, len(blocks))
        linear_limits = contraction.linear_limits.tighten_bounds()
        # Only an upper bound on a total that never decreases can be checked before the cluster is complete.
        is_monotone = (linear_limits.coefficients >= 0).all(axis=0) & np.isfinite(linear_limits.upper_bounds).any(
            axis=1
        )
        upper_bounds = linear_limits.upper_bounds[is_monotone]
        capacities = np.tile(upper_bounds.max(axis=1, initial=-math.inf), (len(blocks), 1))
        anchors = blocks.anchors[: contraction.k]
        capacities[anchors] = upper_bounds[:, : len(anchors)].T
        soft_signs = counted_sets.signs[~counted_sets.is_hard]
        return MergeConstraints(
            edge_offsets=contraction.neighbors.offsets,
            neighbors=contraction.neighbors.indices,
            edge_costs=contraction.edge_costs,
            entry_offsets=entries.offsets,
            entry_sets=entries.sets,
            entry_values=entries.values,
            set_offsets=counted_sets.sets.offsets,
            set_blocks=counted_sets.sets.indices,
            signs=counted_sets.signs,
            is_hard=counted_sets.is_hard,
            limit_totals=np.array(linear_limits.coefficients[:, is_monotone], order="C"),
            capacities=capacities,
            limit_weights=linear_limits.weights[is_monotone],
            scale=2 * float(unit),
            has_constraints=bool(len(contraction.edge_costs) or len(counted_sets.sets) or is_monotone.any()),
            has_negative_costs=bool((contraction.edge_costs < 0).any() or (soft_signs < 0).any()),
        )


class MergeScratch(NamedTuple):
    """One thread's buffers. Their contents are tagged with tree nodes or stamps, so they never need clearing."""

    cached_pairs: Int64Array  # a direct-mapped cache whose keys are pairs of nodes
    cached_weights: Float64Array  # the weight of the edges and sets between each cached pair
    aggregated_node: Int64Array  # shape (1,): the node that `set_totals` describes
    set_totals: Float64Array  # (sets, 2): row count and weight
    visit_stamps: Int64Array  # per set and then per cluster, for `list_soft_link_neighbors`
    count_stamps: Int64Array  # per set, the stamp at which its `set_totals` were computed
    current_stamps: Int64Array  # shape (2,)
    neighbor_clusters: Int32Array

    @staticmethod
    def from_constraints(constraints: MergeConstraints) -> MergeScratch:
        set_count = len(constraints.signs)
        block_count = len(constraints.limit_totals)
        return MergeScratch(
            cached_pairs=np.full(_CACHE_SIZE, NO_INDEX),
            cached_weights=np.empty(_CACHE_SIZE),
            aggregated_node=np.full(1, NO_INDEX),
            set_totals=np.empty((set_count, 2)),
            visit_stamps=np.zeros(set_count + block_count, np.int64),
            count_stamps=np.zeros(set_count, np.int64),
            current_stamps=np.zeros(2, np.int64),
            neighbor_clusters=np.empty(block_count, np.int32),
        )


@jit_inline
def merge_limit_totals(constraints: MergeConstraints, surviving: int, absorbed: int) -> None:
    capacities = constraints.capacities
    for limit in range(len(constraints.limit_weights)):
        constraints.limit_totals[surviving, limit] += constraints.limit_totals[absorbed, limit]
        capacities[surviving, limit] = min(capacities[surviving, limit], capacities[absorbed, limit])


@jit_inline
def compute_constraint_cost(
    constraints: MergeConstraints, scratch: MergeScratch, merge_state: MergeState, cluster: int, other_cluster: int
) -> float:
    """Return what the constraints add to the squared height of merging `cluster` and `other_cluster`."""
    if not constraints.has_constraints:
        return 0.0
    limit_weight = 0.0
    for limit in range(len(constraints.limit_weights)):
        total = constraints.limit_totals[cluster, limit]
        other_total = constraints.limit_totals[other_cluster, limit]
        capacity = constraints.capacities[cluster, limit]
        other_capacity = constraints.capacities[other_cluster, limit]
        added_excess = total + other_total - min(capacity, other_capacity)
        added_excess -= max(total - capacity, 0.0) + max(other_total - other_capacity, 0.0)
        if added_excess > 0:
            limit_weight += added_excess * constraints.limit_weights[limit]
    if limit_weight == math.inf:
        return limit_weight
    larger, smaller = order_by_size(merge_state, cluster, other_cluster)
    cache_key = merge_state.nodes[larger] << 32 | merge_state.nodes[smaller]
    cache_slot = (merge_state.nodes[larger] * 40503 + merge_state.nodes[smaller]) & (_CACHE_SIZE - 1)
    should_cache = merge_state.sizes[smaller] > _SMALL_CLUSTER_THRESHOLD or len(constraints.signs) > 0
    if should_cache and scratch.cached_pairs[cache_slot] == cache_key:
        return constraints.scale * (limit_weight + scratch.cached_weights[cache_slot])
    pair_weight = _sum_edge_weights(constraints, merge_state, smaller, larger)
    if len(constraints.signs) and pair_weight < math.inf:
        pair_weight += _sum_set_weights(constraints, scratch, merge_state, cluster, other_cluster)
    if should_cache:
        scratch.cached_pairs[cache_slot] = cache_key
        scratch.cached_weights[cache_slot] = pair_weight
    return constraints.scale * (limit_weight + pair_weight)


@jit_kernel
def find_blocked_clusters(
    constraints: MergeConstraints,
    scratch: MergeScratch,
    merge_state: MergeState,
    active_clusters: Int64Array,
    is_blocked: BoolArray,
) -> None:
    """Clear `is_blocked` for each cluster that can merge with one of `active_clusters`. The others never can again."""
    for cluster in range(len(is_blocked)):
        for other_cluster in active_clusters:
            if not is_blocked[cluster]:
                break
            if other_cluster != cluster:
                cost = compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
                is_blocked[cluster] = cost == math.inf


@jit_inline
def _sum_edge_weights(
    constraints: MergeConstraints, merge_state: MergeState, cluster: int, other_cluster: int
) -> float:
    """Return the total weight of the edges between two clusters, by scanning those of `cluster`."""
    cluster_of_block = merge_state.cluster_of_block
    weight = 0.0
    block = to_int64(cluster)
    while block != NO_INDEX and weight < math.inf:
        for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
            neighbor = constraints.neighbors[edge]
            if neighbor < len(cluster_of_block) and cluster_of_block[neighbor] == other_cluster:
                weight += constraints.edge_costs[edge]
        block = merge_state.next_blocks[block]
    return weight


@jit_inline
def _aggregate_set_totals(
    constraints: MergeConstraints, scratch: MergeScratch, merge_state: MergeState, cluster: int
) -> None:
    """Fill `scratch.set_totals` for the sets that `cluster` intersects."""
    scratch.aggregated_node[0] = merge_state.nodes[cluster]
    scratch.current_stamps[_COUNT_STAMP] += 1
    block = to_int64(cluster)
    while block != NO_INDEX:
        for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
            set_index = constraints.entry_sets[entry]
            if scratch.count_stamps[set_index] != scratch.current_stamps[_COUNT_STAMP]:
                scratch.count_stamps[set_index] = scratch.current_stamps[_COUNT_STAMP]
                scratch.set_totals[set_index, 0] = scratch.set_totals[set_index, 1] = 0.0
            scratch.set_totals[set_index, 0] += constraints.entry_values[entry, 0]
            scratch.set_totals[set_index, 1] += constraints.entry_values[entry, 1]
        block = merge_state.next_blocks[block]


@jit_inline
def _sum_set_weights(
    constraints: MergeConstraints, scratch: MergeScratch, merge_state: MergeState, cluster: int, other_cluster: int
) -> float:
    """Return the total weight of the pairs between two clusters that sets constrain; infinite if one is hard."""
    if scratch.aggregated_node[0] != merge_state.nodes[cluster]:
        _aggregate_set_totals(constraints, scratch, merge_state, cluster)
    soft_weight = hard_violations = 0.0
    block = to_int64(other_cluster)
    while block != NO_INDEX:
        for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
            set_index = constraints.entry_sets[entry]
            if scratch.count_stamps[set_index] == scratch.current_stamps[_COUNT_STAMP]:
                cost = compute_set_cost(
                    constraints.signs[set_index],
                    constraints.entry_values[entry, 0],
                    constraints.entry_values[entry, 1],
                    scratch.set_totals[set_index, 0],
                    scratch.set_totals[set_index, 1],
                )
                if constraints.is_hard[set_index]:
                    hard_violations += cost
                else:
                    soft_weight += cost
        if hard_violations > 0.5:  # a block's terms sum to its violated pairs, so no later block can cancel them
            return math.inf
        block = merge_state.next_blocks[block]
    return soft_weight


@jit_inline
def list_soft_link_neighbors(
    constraints: MergeConstraints, scratch: MergeScratch, merge_state: MergeState, cluster: int
) -> int:
    """Write the clusters with a soft must-link to `cluster` into `scratch.neighbor_clusters`, and return their count.

    Only a merge with one of these can cost less than its linkage distance.
    """
    if not constraints.has_negative_costs:
        return 0
    scratch.current_stamps[_VISIT_STAMP] += 1
    stamp = scratch.current_stamps[_VISIT_STAMP]
    scratch.visit_stamps[len(constraints.signs) + cluster] = stamp
    neighbor_count = to_int64(0)
    block = to_int64(cluster)
    while block != NO_INDEX:
        for edge in range(constraints.edge_offsets[block], constraints.edge_offsets[block + 1]):
            if constraints.edge_costs[edge] < 0:
                neighbor_count = _append_neighbor(scratch, merge_state, constraints.neighbors[edge], neighbor_count)
        for entry in range(constraints.entry_offsets[block], constraints.entry_offsets[block + 1]):
            set_index = constraints.entry_sets[entry]
            is_soft_must_link = constraints.signs[set_index] < 0 and not constraints.is_hard[set_index]
            if is_soft_must_link and scratch.visit_stamps[set_index] != stamp:
                scratch.visit_stamps[set_index] = stamp
                for set_entry in range(constraints.set_offsets[set_index], constraints.set_offsets[set_index + 1]):
                    neighbor = constraints.set_blocks[set_entry]
                    neighbor_count = _append_neighbor(scratch, merge_state, neighbor, neighbor_count)
        block = merge_state.next_blocks[block]
    return neighbor_count


@jit_inline
def _append_neighbor(scratch: MergeScratch, merge_state: MergeState, block: int, neighbor_count: int) -> int:
    """Append the cluster of `block` to `scratch.neighbor_clusters` unless it was visited; return the new count."""
    if block >= len(merge_state.cluster_of_block):
        return neighbor_count
    cluster = merge_state.cluster_of_block[block]
    stamp_index = len(scratch.count_stamps) + cluster
    if scratch.visit_stamps[stamp_index] == scratch.current_stamps[_VISIT_STAMP]:
        return neighbor_count
    scratch.visit_stamps[stamp_index] = scratch.current_stamps[_VISIT_STAMP]
    scratch.neighbor_clusters[neighbor_count] = cluster
    return neighbor_count + 1
