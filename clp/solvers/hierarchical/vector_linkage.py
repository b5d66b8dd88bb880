"""Agglomeration directly on the feature vectors, in linear memory."""

import math

from clp.numerics.array_types import Float32Array, Int32Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_bool, to_int64
from clp.numerics.simd import SIMD_WIDTH, count_trailing_zeros
from clp.numerics.squared_distance import compute_squared_distance
from clp.numerics.top_k import insert_top_k
from clp.solvers.hierarchical.cluster_geometry import (
    ClusterGeometry,
    compute_linkage_distance,
    get_entry_cluster,
    merge_geometry,
)
from clp.solvers.hierarchical.constraint_costs import (
    MergeConstraints,
    MergeScratch,
    compute_constraint_cost,
    list_soft_link_neighbors,
    merge_limit_totals,
)
from clp.solvers.hierarchical.merge_state import (
    AVERAGE,
    COMPLETE,
    NO_INDEX,
    SINGLE,
    WARD,
    MergeQueue,
    MergeState,
    compute_ward_factor,
    is_entry_current,
    order_by_size,
    update_tournament,
)
from clp.solvers.hierarchical.pruning_bounds import compute_pruning_bound, load_query_center
from clp.solvers.hierarchical.soft_link_pairs import SoftLinkPairs, transfer_pairs, update_pair_costs
from clp.solvers.hierarchical.spatial_index import (
    MAX_TAG,
    SLOTS_PER_LEAF,
    SpatialIndex,
    find_near_leaves,
    find_near_slots,
    match_tag,
    match_tags_up_to,
)

_SMALL_PAIR_COUNT_THRESHOLD = 32  # up to this many row pairs, their distances are cheaper than the constraint cost
_WORK_PER_CANDIDATE = 6  # the unit of work is one distance between two rows


@jit_inline
def _evaluate_merge(
    geometry: ClusterGeometry,
    merge_state: MergeState,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    entry: int,
    other_entry: int,
    best_cost: float,
    has_soft_link: bool,
) -> tuple[float, bool, int]:
    """Return the cost of merging two entries, whether the merge is blocked, and the work.

    The cost is exact if it is below `best_cost`. A negative constraint cost counts only if `has_soft_link`.
    """
    cluster = get_entry_cluster(geometry, merge_state, entry)
    other_cluster = get_entry_cluster(geometry, merge_state, other_entry)
    is_pairwise = geometry.linkage == COMPLETE or geometry.linkage == AVERAGE
    should_check_constraints_first = has_soft_link or (
        is_pairwise and merge_state.sizes[cluster] * merge_state.sizes[other_cluster] > _SMALL_PAIR_COUNT_THRESHOLD
    )
    constraint_cost = 0.0
    if should_check_constraints_first:
        constraint_cost = compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
        if constraint_cost == math.inf:
            return constraint_cost, True, _WORK_PER_CANDIDATE
    # For a pairwise linkage, the distance between the centers is only a lower bound.
    cost = compute_squared_distance(geometry.centers, entry, other_entry) if has_soft_link or not is_pairwise else 0.0
    pair_count = 0
    if geometry.linkage == WARD:
        cost *= compute_ward_factor(merge_state, cluster, other_cluster)
    elif is_pairwise and cost + constraint_cost < best_cost:
        upper_bound = best_cost - constraint_cost
        cost, pair_count = compute_linkage_distance(geometry, merge_state, cluster, other_cluster, upper_bound)
    if not should_check_constraints_first and cost < best_cost:
        constraint_cost = compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
    total_cost = cost + (constraint_cost if has_soft_link else max(constraint_cost, 0.0))
    return total_cost, constraint_cost == math.inf, _WORK_PER_CANDIDATE + pair_count


@jit_inline
def _insert_candidate(geometry: ClusterGeometry, entry: int, other_entry: int, cost: float) -> float:
    """Add `other_entry` to the candidates of `entry`, and return the cost that a further candidate must be below."""
    costs = geometry.candidate_costs[entry]
    insert_top_k(costs, geometry.candidates[entry], cost, other_entry)
    return costs[len(costs) - 1]


@jit_inline
def _pop_candidate(geometry: ClusterGeometry, queue: MergeQueue, entry: int) -> None:
    """Discard the first candidate of `entry` and queue the next. The entry itself marks the end of its list."""
    last_rank = geometry.candidates.shape[1] - 1
    for rank in range(last_rank):
        geometry.candidates[entry, rank] = geometry.candidates[entry, rank + 1]
        geometry.candidate_costs[entry, rank] = geometry.candidate_costs[entry, rank + 1]
    geometry.candidates[entry, last_rank] = entry
    queue.node_snapshots[entry, 0] = NO_INDEX
    queue.keys[entry] = geometry.candidate_costs[entry, 0]
    queue.neighbors[entry] = geometry.candidates[entry, 0]


@jit_internal
def _update_nearest_neighbors(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    query: Float32Array,
    entries: Int32Array,
) -> int:
    """Store in `queue` the cheapest merge of each of `entries`, and return the work. `query` is a buffer."""
    work = 0
    is_single = geometry.linkage == SINGLE
    for index in range(len(entries)):
        entry = to_int64(entries[index])
        cluster = get_entry_cluster(geometry, merge_state, entry)
        entry_slot = spatial_index.slot_of_entry[entry]
        entry_leaf = entry_slot // SLOTS_PER_LEAF
        rounding_error = load_query_center(spatial_index, entry, query)
        best_cost = math.inf
        for rank in range(geometry.candidates.shape[1]):
            geometry.candidates[entry, rank] = entry
            geometry.candidate_costs[entry, rank] = best_cost

        for position in range(0 if is_single else list_soft_link_neighbors(constraints, scratch, merge_state, cluster)):
            other_entry = to_int64(scratch.neighbor_clusters[position])
            if queue.timestamps[other_entry] <= queue.timestamps[entry]:
                cost, _, merge_work = _evaluate_merge(
                    geometry, merge_state, constraints, scratch, entry, other_entry, best_cost, to_bool(True)
                )
                work += merge_work
                if cost < best_cost:
                    best_cost = _insert_candidate(geometry, entry, other_entry, cost)

        intercept, slope = compute_pruning_bound(geometry, spatial_index, entry, best_cost, rounding_error)
        # Rows have no timestamps, so under single linkage each covers the rows in earlier slots.
        leaf_count = entry_leaf + 1 if is_single else len(spatial_index.coordinates)
        group_count = (leaf_count - 1) // SIMD_WIDTH + 1
        # XOR with a counter visits the k-d tree outward from the entry's group. Step -1 visits only the entry's leaf.
        step = -1
        remaining_groups = group_count
        while remaining_groups and best_cost > 0:
            group = (entry_leaf // SIMD_WIDTH) ^ max(step, 0)
            leaf_mask = 1 << entry_leaf % SIMD_WIDTH
            step += 1
            if group >= group_count:
                continue
            if step:
                visited_mask = leaf_mask if step == 1 else 0
                leaf_mask = find_near_leaves(spatial_index, query, group, intercept, slope) & ~visited_mask
                remaining_groups -= 1
                work += 1
            while leaf_mask and best_cost > 0:
                leaf = group * SIMD_WIDTH + count_trailing_zeros(leaf_mask)
                leaf_mask &= leaf_mask - 1
                if leaf >= leaf_count:
                    break
                max_tag = MAX_TAG if is_single else float(spatial_index.tags[entry_slot])
                slot_mask = match_tags_up_to(spatial_index, leaf, max_tag)
                if is_single:
                    earlier_slots = (1 << entry_slot % SLOTS_PER_LEAF) - 1 if leaf == entry_leaf else -1
                    slot_mask &= earlier_slots & ~match_tag(spatial_index, leaf, float(cluster))
                if slot_mask:
                    slot_mask &= find_near_slots(spatial_index, query, leaf, intercept, slope)
                    work += 3
                while slot_mask and best_cost > 0:
                    slot = leaf * SLOTS_PER_LEAF + count_trailing_zeros(slot_mask)
                    other_entry = to_int64(spatial_index.entry_of_slot[slot])
                    slot_mask &= slot_mask - 1
                    if other_entry == entry:
                        continue
                    cost, is_blocked, merge_work = _evaluate_merge(
                        geometry, merge_state, constraints, scratch, entry, other_entry, best_cost, to_bool(False)
                    )
                    work += merge_work
                    if cost < best_cost:
                        best_cost = _insert_candidate(geometry, entry, other_entry, cost)
                        intercept, slope = compute_pruning_bound(
                            geometry, spatial_index, entry, best_cost, rounding_error
                        )
                        slot_mask &= find_near_slots(spatial_index, query, leaf, intercept, slope)
                    elif is_blocked and is_single:
                        blocked_cluster = get_entry_cluster(geometry, merge_state, other_entry)
                        slot_mask &= ~match_tag(spatial_index, leaf, float(blocked_cluster))

        neighbor = to_int64(geometry.candidates[entry, 0])
        queue.keys[entry] = geometry.candidate_costs[entry, 0]
        queue.neighbors[entry] = neighbor
        queue.node_snapshots[entry, 0] = merge_state.nodes[cluster]
        queue.node_snapshots[entry, 1] = merge_state.nodes[get_entry_cluster(geometry, merge_state, neighbor)]
    return work


@jit_kernel
def merge_nearest(
    geometry: ClusterGeometry,
    spatial_index: SpatialIndex,
    merge_state: MergeState,
    queue: MergeQueue,
    constraints: MergeConstraints,
    scratch: MergeScratch,
    query: Float32Array,
    pairs: SoftLinkPairs | None,
    entries: Int32Array,
    max_merge_count: int,
    max_work: int,
) -> int:
    """Find the neighbors of `entries`, then merge until `max_merge_count` or `max_work` is reached or all are blocked.

    Returns the work. One kernel does both steps, since each kernel that Python calls is compiled separately.
    """
    work = _update_nearest_neighbors(geometry, spatial_index, merge_state, queue, constraints, scratch, query, entries)
    while merge_state.merge_count[0] < max_merge_count and work < max_work:
        entry = to_int64(queue.winners[1])
        cluster = get_entry_cluster(geometry, merge_state, entry)
        other_cluster = get_entry_cluster(geometry, merge_state, to_int64(queue.neighbors[entry]))
        cost = queue.keys[entry]
        is_current = is_entry_current(queue, merge_state, entry, cluster, other_cluster)
        if pairs is not None:  # numba prunes these branches at compile time if `pairs` is None
            pair = pairs.queue.winners[1]
            if pairs.queue.keys[pair] <= cost:
                cluster = to_int64(pairs.cluster_of_endpoint[2 * pair])
                other_cluster = to_int64(pairs.cluster_of_endpoint[2 * pair + 1])
                cost = pairs.queue.keys[pair]
                is_current = True
        if cost == math.inf:
            break

        # Zero means that `cost` is still exact, infinity that the merge is impossible, and anything else is unknown.
        added_cost = 0.0 if is_current else math.nan
        # No merge changes the distance between two rows, so under single linkage only the constraints need a check.
        if not is_current and geometry.linkage == SINGLE and queue.neighbors[entry] != entry:
            if cluster == other_cluster:
                added_cost = math.inf
            else:
                added_cost = compute_constraint_cost(constraints, scratch, merge_state, cluster, other_cluster)
        if added_cost == math.inf:
            _pop_candidate(geometry, queue, entry)
            update_tournament(queue, entry)
        elif added_cost == 0:
            surviving, absorbed = order_by_size(merge_state, cluster, other_cluster)
            if pairs is not None:
                work += transfer_pairs(pairs, geometry, spatial_index, merge_state, query, surviving, absorbed)
            merge_limit_totals(constraints, surviving, absorbed)
            merge_geometry(geometry, spatial_index, merge_state, queue, surviving, absorbed, cost)
            if pairs is not None:
                work += update_pair_costs(pairs, merge_state, constraints, scratch, surviving)
        else:
            work += _update_nearest_neighbors(
                geometry, spatial_index, merge_state, queue, constraints, scratch, query, queue.winners[1:2]
            )
            update_tournament(queue, entry)
    return work
