"""Bounds on the diameter or radius of clusters. An exchange is exact, in time linear in the cluster's size.

The radius of a fixed center takes constant time, and that of a medoid is left to `medoid_radii`.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.extents import ExtentLimit
from clp.problem.fixed_centers import mark_fixed_clusters, overlay_fixed_centers
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work, get_member
from clp.solvers.annealing.penalties import adapt_weight

_MIN_ROW_WEIGHT = 1e-100  # so that a cluster of zero weight has its unweighted mean


class Extents(NamedTuple):
    is_used: bool
    points: Float64Array  # (rows, the dimensions of all limits)
    axis_offsets: Int64Array  # per limit, into the columns of `points`
    distances: Float64Array  # (rows, rows), or empty
    row_weights: Float64Array
    row_offsets: Int64Array  # per block, into `rows`
    rows: Int32Array
    max_distances: Float64Array  # per limit
    sphere_radii: Float64Array
    is_radius: BoolArray
    is_hard: BoolArray
    weights: Float64Array  # (limits, k): the cost per unit if soft, else the adaptive penalty weight
    amounts: Float64Array  # (limits, k): the pairs or rows that are too far apart
    center: Float64Array  # a buffer with one entry per column of `points`
    is_medoid: BoolArray  # per limit
    is_fixed: BoolArray  # (k + 1,): whether the cluster has a row of `fixed_centers`
    fixed_centers: Float64Array  # (k + 1, the columns of `points`)


def build_extents(problem: Problem, blocks: Blocks, k: int, unit: float) -> Extents:
    limits = [constraint for constraint in problem.global_constraints if isinstance(constraint, ExtentLimit)]
    row_count = problem.n_rows if limits else 0
    rows_of_block = RaggedArray.from_keys(blocks.block_of_row[:row_count], len(blocks) if limits else 0)
    points = np.hstack([np.zeros((row_count, 0)), *(limit.points for limit in limits)])
    distances = next((limit.distances for limit in limits if limit.distances is not None), np.zeros((0, 0)))
    weights = np.array([1.0 if limit.is_hard else unit * limit.weight for limit in limits], np.float64)
    centers = [overlay_fixed_centers(np.zeros((k + 1, limit.points.shape[1])), limit.fixed_centers) for limit in limits]
    radius_centers = next((limit.fixed_centers for limit in limits if limit.is_radius), None)
    return Extents(
        is_used=bool(limits),
        points=np.require(points, np.float64, ["C", "W"]),
        axis_offsets=np.cumsum([0, *(limit.points.shape[1] for limit in limits)], dtype=np.int64),
        distances=np.require(distances, np.float64, ["C", "W"]),
        row_weights=np.maximum(problem.effective_row_weights[:row_count], _MIN_ROW_WEIGHT, dtype=np.float64),
        row_offsets=rows_of_block.offsets,
        rows=rows_of_block.indices,
        max_distances=np.array([limit.max_distance for limit in limits], np.float64),
        sphere_radii=np.array([limit.sphere_radius for limit in limits], np.float64),
        is_radius=np.array([limit.is_radius for limit in limits], np.bool_),
        is_hard=np.array([limit.is_hard for limit in limits], np.bool_),
        weights=np.repeat(weights[:, None], k, axis=1),
        amounts=np.zeros((len(limits), k)),
        center=np.zeros(points.shape[1]),
        is_medoid=np.array([limit.medoid_points is not None for limit in limits], np.bool_),
        is_fixed=mark_fixed_clusters(radius_centers, k + 1),
        fixed_centers=np.require(np.hstack([np.zeros((k + 1, 0)), *centers]), np.float64, ["C", "W"]),
    )


@jit_inline
def _get_block_after(partition: Partition, cluster: int, index: int, entering: int, leaving: int) -> int:
    """Return member `index` of `cluster` after the exchange, or `NO_BLOCK`. The index past the last is `entering`."""
    block = get_member(partition, cluster, index) if index < partition.member_counts[cluster] else entering
    return to_int64(NO_BLOCK) if block == leaving else block


@jit_inline
def is_pair_distant(extents: Extents, limit: int, row: int, other_row: int) -> bool:
    squared_distance = extents.distances[row, other_row] ** 2 if len(extents.distances) else 0.0
    for axis in range(extents.axis_offsets[limit], extents.axis_offsets[limit + 1]):
        squared_distance += (extents.points[row, axis] - extents.points[other_row, axis]) ** 2
    return squared_distance > extents.max_distances[limit] ** 2


@jit_internal
def _count_rows_beyond_fixed_center(extents: Extents, limit: int, cluster: int, block: int) -> float:
    row_count = 0.0
    if block != NO_BLOCK:
        for entry in range(extents.row_offsets[block], extents.row_offsets[block + 1]):
            row, squared_distance = extents.rows[entry], 0.0
            for axis in range(extents.axis_offsets[limit], extents.axis_offsets[limit + 1]):
                squared_distance += (extents.points[row, axis] - extents.fixed_centers[cluster, axis]) ** 2
            row_count += squared_distance > extents.max_distances[limit] ** 2
    return row_count


@jit_internal
def _count_distant_pairs(
    extents: Extents, limit: int, partition: Partition, cluster: int, block: int, entering: int, leaving: int
) -> float:
    """Count the distant pairs of a row of `block` and a row of `cluster` after the exchange, each pair once."""
    pair_count = 0.0
    for index in range(partition.member_counts[cluster] + 1):
        member = _get_block_after(partition, cluster, index, entering, leaving)
        if member == NO_BLOCK:
            continue
        for entry in range(extents.row_offsets[block], extents.row_offsets[block + 1]):
            for other_entry in range(
                extents.row_offsets[member], entry if member == block else extents.row_offsets[member + 1]
            ):
                row, other_row = to_int64(extents.rows[entry]), to_int64(extents.rows[other_entry])
                pair_count += is_pair_distant(extents, limit, row, other_row)
    return pair_count


@jit_internal
def _count_distant_rows(
    extents: Extents, limit: int, partition: Partition, cluster: int, entering: int, leaving: int
) -> float:
    """Count the rows of `cluster` beyond the radius after the exchange."""
    first_axis, end_axis, center = extents.axis_offsets[limit], extents.axis_offsets[limit + 1], extents.center
    for axis in range(first_axis, end_axis):
        center[axis] = 0.0
    total_weight = squared_norm = row_count = 0.0
    for index in range(partition.member_counts[cluster] + 1):
        member = _get_block_after(partition, cluster, index, entering, leaving)
        if member != NO_BLOCK:
            for entry in range(extents.row_offsets[member], extents.row_offsets[member + 1]):
                row = extents.rows[entry]
                total_weight += extents.row_weights[row]
                for axis in range(first_axis, end_axis):
                    center[axis] += extents.row_weights[row] * extents.points[row, axis]
    if total_weight == 0:
        return 0.0
    for axis in range(first_axis, end_axis):
        center[axis] /= total_weight
        squared_norm += center[axis] ** 2
    scale = extents.sphere_radii[limit] / max(math.sqrt(squared_norm), 1e-100) if extents.sphere_radii[limit] else 1.0
    for index in range(partition.member_counts[cluster] + 1):
        member = _get_block_after(partition, cluster, index, entering, leaving)
        if member != NO_BLOCK:
            for entry in range(extents.row_offsets[member], extents.row_offsets[member + 1]):
                squared_distance = 0.0
                for axis in range(first_axis, end_axis):
                    squared_distance += (extents.points[extents.rows[entry], axis] - scale * center[axis]) ** 2
                row_count += squared_distance > extents.max_distances[limit] ** 2
    return row_count


@jit_internal
def _compute_amount_change(
    extents: Extents, limit: int, partition: Partition, cluster: int, entering: int, leaving: int
) -> float:
    block_row_count = partition.block_row_counts[entering] + partition.block_row_counts[leaving]
    if extents.is_radius[limit] and extents.is_fixed[cluster]:
        add_work(partition, 10 + block_row_count * (6 + extents.points.shape[1]))
        entering_count = _count_rows_beyond_fixed_center(extents, limit, cluster, entering)
        return entering_count - _count_rows_beyond_fixed_center(extents, limit, cluster, leaving)
    if extents.is_medoid[limit]:
        return 0.0
    pass_count = 2 if extents.is_radius[limit] else block_row_count
    add_work(partition, 20 + (partition.row_counts[cluster] + 1) * pass_count * (6 + extents.points.shape[1]))
    change, no_block = 0.0, to_int64(NO_BLOCK)
    if extents.is_radius[limit]:
        change += _count_distant_rows(extents, limit, partition, cluster, entering, leaving)
        change -= extents.amounts[limit, cluster]
        return change
    if entering != NO_BLOCK:
        change += _count_distant_pairs(extents, limit, partition, cluster, entering, entering, leaving)
    if leaving != NO_BLOCK and extents.amounts[limit, cluster]:
        change -= _count_distant_pairs(extents, limit, partition, cluster, leaving, no_block, no_block)
    return change


@jit_internal
def compute_extent_cost(
    extents: Extents, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    cost = penalty = 0.0
    for limit in range(len(extents.is_hard)):
        change = _compute_amount_change(extents, to_int64(limit), partition, cluster, entering, leaving)
        if extents.is_hard[limit]:
            penalty += extents.weights[limit, cluster] * change
        else:
            cost += extents.weights[limit, cluster] * change
    return cost, penalty


@jit_internal
def apply_extent_move(extents: Extents, partition: Partition, block: int, source: int, target: int) -> None:
    no_block = to_int64(NO_BLOCK)
    for limit in range(len(extents.is_hard)):
        for cluster, entering, leaving in ((source, no_block, block), (target, block, no_block)):
            if cluster != OUTLIER:
                change = _compute_amount_change(extents, to_int64(limit), partition, cluster, entering, leaving)
                extents.amounts[limit, cluster] += change


@jit_internal
def measure_extents(extents: Extents, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for limit in range(len(extents.is_hard)):
        for cluster in range(partition.k):
            amount, weight = extents.amounts[limit, cluster], extents.weights[limit, cluster]
            if extents.is_hard[limit]:
                violation += amount
                extents.weights[limit, cluster] = adapt_weight(partition, weight, cluster, amount > 0)
            else:
                cost += weight * amount
    return cost, violation
