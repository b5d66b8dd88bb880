"""The summed distance from each row to its cluster's medoid.

Every row keeps the summed distance from its cluster's rows to itself, so a move finds the new medoids in time linear
in the two clusters. An exchange is exact for a small cluster; for a large one it assumes that the medoid stays.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_bool, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work, get_member

_MAX_EXACT_MEMBERS = 6


class Medoids(NamedTuple):
    is_used: bool
    points: Float64Array  # (rows, dimensions); unused if there is a matrix
    distances: Float64Array  # (rows, rows), or empty
    row_weights: Float64Array
    block_of_row: Int32Array
    row_offsets: Int64Array  # per block, into `rows`
    rows: Int32Array
    distance_sums: Float64Array  # per row, the cost of its cluster if it were the medoid
    medoid_rows: Int64Array  # per cluster; -1 if it is empty
    costs: Float64Array  # per cluster
    is_fixed: BoolArray  # per cluster, whether it has a row of `fixed_centers` in place of a medoid
    fixed_centers: Float64Array


def build_medoids(problem: Problem, blocks: Blocks, k: int, is_used: bool) -> Medoids:
    row_count, empty = problem.n_rows if is_used else 0, np.zeros((0, 0))
    rows_of_block = RaggedArray.from_keys(blocks.block_of_row[:row_count], len(blocks) if is_used else 0)
    has_matrix = is_used and problem.distances is not None
    return Medoids(
        is_used,
        np.require(problem.points if is_used else empty, np.float64, ["C", "W"]),
        np.require(problem.distances if has_matrix else empty, np.float64, ["C", "W"]),
        np.array(problem.effective_row_weights[:row_count], np.float64),
        blocks.block_of_row,
        rows_of_block.offsets,
        rows_of_block.indices,
        np.zeros(row_count),
        np.full(k + 1, -1),
        np.zeros(k + 1),
        mark_fixed_clusters(problem.fixed_centers, k + 1),
        np.array(empty if problem.fixed_centers is None else problem.fixed_centers, np.float64, order="C"),
    )


@jit_inline
def _compute_distance(medoids: Medoids, row: int, other_row: int) -> float:
    if len(medoids.distances):
        return medoids.distances[row, other_row]
    if medoids.points.shape[1] == 2:  # the set-up of the vectorized loop would take longer than this
        first = medoids.points[row, 0] - medoids.points[other_row, 0]
        second = medoids.points[row, 1] - medoids.points[other_row, 1]
        return math.sqrt(first * first + second * second)
    square = 0.0
    for axis in range(medoids.points.shape[1]):
        difference = medoids.points[row, axis] - medoids.points[other_row, axis]
        square += difference * difference
    return math.sqrt(square)


@jit_inline
def _sum_block_distances(medoids: Medoids, block: int, site: int) -> float:
    """Return the weighted distance from the rows of `block` to the row `site`."""
    if block == NO_BLOCK:
        return 0.0
    total, entry = 0.0, medoids.row_offsets[block]
    while entry < medoids.row_offsets[block + 1]:
        row = medoids.rows[entry]
        total += medoids.row_weights[row] * _compute_distance(medoids, site, row)
        entry += 1
    return total


@jit_internal
def _sum_center_distances(medoids: Medoids, block: int, cluster: int) -> float:
    """Return the weighted distance from the rows of `block` to the fixed center of `cluster`."""
    total = 0.0
    if block != NO_BLOCK:
        for entry in range(medoids.row_offsets[block], medoids.row_offsets[block + 1]):
            row, square = medoids.rows[entry], 0.0
            for axis in range(medoids.points.shape[1]):
                square += (medoids.points[row, axis] - medoids.fixed_centers[cluster, axis]) ** 2
            total += medoids.row_weights[row] * math.sqrt(square)
    return total


@jit_internal
def _find_medoid(
    medoids: Medoids, partition: Partition, cluster: int, entering: int, leaving: int, should_store: bool
) -> float:
    """Return the cost of `cluster` after the exchange and, if `should_store`, record it with its sums and medoid."""
    if medoids.is_fixed[cluster]:
        change = _sum_center_distances(medoids, entering, cluster) - _sum_center_distances(medoids, leaving, cluster)
        fixed_cost = medoids.costs[cluster] + change
        add_work(partition, 25 + medoids.points.shape[1])
        if should_store:
            medoids.costs[cluster] = fixed_cost
        return fixed_cost
    best_cost, best_row, member_count = math.inf, -1, partition.member_counts[cluster]
    for index in range(member_count):
        member = get_member(partition, cluster, index)
        if member == leaving:
            continue
        for entry in range(medoids.row_offsets[member], medoids.row_offsets[member + 1]):
            site = to_int64(medoids.rows[entry])
            change = _sum_block_distances(medoids, entering, site) - _sum_block_distances(medoids, leaving, site)
            cost = medoids.distance_sums[site] + change
            if should_store:
                medoids.distance_sums[site] = cost
            if cost < best_cost:
                best_cost, best_row = cost, site
    if entering != NO_BLOCK:
        for entry in range(medoids.row_offsets[entering], medoids.row_offsets[entering + 1]):
            site = to_int64(medoids.rows[entry])
            cost = _sum_block_distances(medoids, entering, site)
            for index in range(member_count):
                member = get_member(partition, cluster, index)
                if member != leaving:
                    cost += _sum_block_distances(medoids, member, site)
            if should_store:
                medoids.distance_sums[site] = cost
            if cost < best_cost:
                best_cost, best_row = cost, site
    block_rows = partition.block_row_counts[entering] * 2 + partition.block_row_counts[leaving]
    add_work(partition, 15 + (partition.row_counts[cluster] + 1) * block_rows * (7 + medoids.points.shape[1] // 2))
    best_cost = best_cost if best_row >= 0 else 0.0
    if should_store:
        medoids.medoid_rows[cluster], medoids.costs[cluster] = best_row, best_cost
    return best_cost


@jit_internal
def estimate_medoid_cost(medoids: Medoids, partition: Partition, cluster: int, entering: int, leaving: int) -> float:
    site = medoids.medoid_rows[cluster]
    if site < 0 or partition.member_counts[cluster] <= _MAX_EXACT_MEMBERS or medoids.block_of_row[site] == leaving:
        return _find_medoid(medoids, partition, cluster, entering, leaving, to_bool(False)) - medoids.costs[cluster]
    block_rows = partition.block_row_counts[entering] + partition.block_row_counts[leaving]
    add_work(partition, 10 + block_rows * (7 + medoids.points.shape[1] // 2))
    return _sum_block_distances(medoids, entering, site) - _sum_block_distances(medoids, leaving, site)


@jit_internal
def apply_medoid_move(medoids: Medoids, partition: Partition, block: int, source: int, target: int) -> float:
    """Return the exact change in cost."""
    change, no_block = -medoids.costs[source] - medoids.costs[target], to_int64(NO_BLOCK)
    if source != OUTLIER:
        change += _find_medoid(medoids, partition, source, no_block, block, to_bool(True))
    if target != OUTLIER:
        change += _find_medoid(medoids, partition, target, block, no_block, to_bool(True))
    return change


@jit_internal
def measure_medoids(medoids: Medoids, partition: Partition) -> float:
    cost = 0.0
    for cluster in range(partition.k):
        cost += medoids.costs[cluster]
    return cost
