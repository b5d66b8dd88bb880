"""Reassignment of a whole clique as a linear assignment problem.

A clique's blocks need distinct clusters, so single moves are blocked when it has close to k blocks.
"""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.numerics.simd import SIMD_WIDTH, load_vector, store_vector
from clp.solvers.local_search.augmented_lagrangian import update_limit_violations
from clp.solvers.local_search.move_costs import GAIN_TOLERANCE, add_constraint_costs, compute_simd_squared_distances
from clp.solvers.local_search.moves import finish_move_batch, move_block, update_center
from clp.solvers.local_search.search_problem import SearchProblem, get_block_point
from clp.solvers.local_search.state import (
    COST_ROW,
    EMPTY_CLUSTER_COUNT,
    HARD_VIOLATIONS,
    LIMIT_COST,
    LIMIT_VIOLATION,
    NO_INDEX,
    SearchScratch,
    SearchState,
)

# Other hard constraints must outweigh the geometric costs, whose differences must stay visible in double precision.
_HARD_PENALTY = 1e7


class AssignmentBuffers(NamedTuple):
    costs: Float64Array  # (largest clique size, k)
    duals: Float64Array  # per cluster
    distances: Float64Array  # per cluster, the length of its shortest augmenting path
    member_of_cluster: Int64Array  # an index into the clique, or `NO_INDEX`
    parents: Int64Array  # per cluster, its predecessor on that path
    visit_stamps: Int64Array  # per cluster, the last member whose search reached it


def allocate_assignment_buffers(search_problem: SearchProblem) -> AssignmentBuffers:
    k = search_problem.k
    max_clique_size = int(np.diff(search_problem.constraints.clique_offsets).max())
    return AssignmentBuffers(
        costs=np.empty((min(max_clique_size, k), k)),
        duals=np.empty(k),
        distances=np.empty(k),
        member_of_cluster=np.empty(k, np.int64),
        parents=np.empty(k, np.int64),
        visit_stamps=np.empty(k, np.int64),
    )


@jit_internal
def _solve_assignment(buffers: AssignmentBuffers, member_count: int) -> None:
    """Assign the first `member_count` rows of `buffers.costs` at minimum cost, by shortest augmenting paths."""
    costs, duals, distances = buffers.costs, buffers.duals, buffers.distances
    member_of_cluster, parents, visit_stamps = buffers.member_of_cluster, buffers.parents, buffers.visit_stamps
    k = len(duals)
    for cluster in range(k):
        duals[cluster] = 0
        member_of_cluster[cluster] = NO_INDEX
        visit_stamps[cluster] = NO_INDEX
    for member in range(member_count):
        for cluster in range(k):
            distances[cluster] = np.inf
        # Dijkstra's algorithm on the reduced costs, until it reaches an unassigned cluster.
        displaced_member = member
        last_cluster = to_int64(NO_INDEX)
        path_length = 0.0
        while displaced_member != NO_INDEX:
            member_dual = costs[displaced_member, last_cluster] - duals[last_cluster] if last_cluster != NO_INDEX else 0
            base_length = path_length - member_dual
            nearest_cluster = 0
            path_length = np.inf
            for cluster in range(k):
                if visit_stamps[cluster] != member:
                    distance = base_length + costs[displaced_member, cluster] - duals[cluster]
                    if distance < distances[cluster]:
                        distances[cluster] = distance
                        parents[cluster] = last_cluster
                    if distances[cluster] < path_length:
                        nearest_cluster, path_length = cluster, distances[cluster]
            last_cluster = nearest_cluster
            displaced_member = member_of_cluster[nearest_cluster]
            visit_stamps[nearest_cluster] = member
        if parents[last_cluster] != NO_INDEX:
            for cluster in range(k):
                if visit_stamps[cluster] == member:
                    duals[cluster] += distances[cluster] - path_length
        while parents[last_cluster] != NO_INDEX:
            member_of_cluster[last_cluster] = member_of_cluster[parents[last_cluster]]
            last_cluster = parents[last_cluster]
        member_of_cluster[last_cluster] = member


@jit_kernel
def propose_clique_assignments(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    buffers: AssignmentBuffers,
    start: int,
    stop: int,
    proposals: Int64Array,
) -> None:
    """Compute the optimal assignment of each clique in [`start`, `stop`), with all other blocks fixed.

    `proposals` receives a cluster per entry of `clique_blocks`. `state` is only read, so threads may share it.
    """
    constraints = search_problem.constraints
    costs = scratch.costs
    hard_penalty = _HARD_PENALTY * search_problem.radius**2
    for clique in range(start, stop):
        first_entry = constraints.clique_offsets[clique]
        size = constraints.clique_offsets[clique + 1] - first_entry
        for entry in range(first_entry, first_entry + size):
            proposals[entry] = state.labels[constraints.clique_blocks[entry]]
        if size > search_problem.k:
            continue
        for member in range(size):
            block = to_int64(constraints.clique_blocks[first_entry + member])
            point = get_block_point(search_problem, block)
            for column in range(0, len(state.padded_weights), SIMD_WIDTH):
                squared_distances = compute_simd_squared_distances(point, state.centers, column)
                block_costs = squared_distances * search_problem.weights[block] + load_vector(state.padding, column)
                store_vector(costs, COST_ROW * costs.shape[1] + column, block_costs)
            costs[COST_ROW, state.labels[block]] *= 1 - GAIN_TOLERANCE
            add_constraint_costs(constraints, state, scratch, block, hard_penalty, np.inf, clique)
            for cluster in range(search_problem.k):
                buffers.costs[member, cluster] = costs[COST_ROW, cluster]
        _solve_assignment(buffers, size)
        for cluster in range(search_problem.k):
            if buffers.member_of_cluster[cluster] != NO_INDEX:
                proposals[first_entry + buffers.member_of_cluster[cluster]] = cluster


@jit_inline
def _sum_hard_violations(state: SearchState) -> float:
    return state.totals[HARD_VIOLATIONS] + state.totals[LIMIT_VIOLATION] + state.totals[EMPTY_CLUSTER_COUNT]


@jit_kernel
def apply_clique_assignments(search_problem: SearchProblem, state: SearchState, proposals: Int64Array) -> bool:
    """Apply `proposals` clique by clique, overwriting them, and return whether any block moved.

    Other cliques may have moved since a proposal was computed, so one that increases the violations is reverted.
    """
    constraints = search_problem.constraints
    has_moved = False
    for clique in range(len(constraints.clique_offsets) - 1):
        previous_violation = _sum_hard_violations(state)
        previous_limit_cost = state.totals[LIMIT_COST]
        # A pass swaps the labels with the proposals, so a second pass reverts the first.
        for is_reverting in range(2):
            has_changed = False
            for entry in range(constraints.clique_offsets[clique], constraints.clique_offsets[clique + 1]):
                block = to_int64(constraints.clique_blocks[entry])
                source = state.labels[block]
                if source != proposals[entry]:
                    move_block(search_problem, state, block, proposals[entry])
                    proposals[entry] = source
                    has_changed = not is_reverting
            update_limit_violations(search_problem.limits, state)
            violation = _sum_hard_violations(state)
            is_no_costlier = state.totals[LIMIT_COST] <= previous_limit_cost
            if violation < previous_violation or (violation == previous_violation and is_no_costlier):
                has_moved |= has_changed
                break
    for cluster in range(search_problem.k):
        update_center(state, cluster)
    finish_move_batch(search_problem.limits, state)
    return has_moved
