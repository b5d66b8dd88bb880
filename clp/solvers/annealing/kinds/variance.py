"""The within-cluster sum of squares, minimized or maximized."""

from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array
from clp.numerics.group_means import compute_group_means
from clp.numerics.jit import jit_inline, jit_internal
from clp.numerics.squared_distance import compute_native_squared_distance
from clp.problem.definition import OUTLIER, Problem
from clp.problem.fixed_centers import mark_fixed_clusters, overlay_fixed_centers
from clp.solvers.annealing.partition import Partition, add_work, append_zero_row

_WEIGHT_TOLERANCE = 1e-12  # a smaller fraction of a cluster's weight is the rounding error of an emptied cluster


class Variance(NamedTuple):
    is_used: bool
    sign: float  # 1 to minimize, -1 to maximize
    means: Float64Array  # (blocks + 1, dimensions), centered
    weights: Float64Array  # (blocks + 1,)
    centers: Float64Array  # (k + 1, dimensions)
    sums: Float64Array
    total_weights: Float64Array
    is_fixed: BoolArray  # (k + 1,): whether the center is given, and not the mean


def _compute_origin(problem: Problem) -> Float64Array:
    return np.array([column.mean(dtype=float) for column in problem.points.T])


def compute_block_means(problem: Problem, blocks: Blocks) -> tuple[Float64Array, Float64Array]:
    """Return each block's total row weight, and the mean of its rows relative to the mean of all rows."""
    row_weights = problem.effective_row_weights
    weights = np.bincount(blocks.block_of_row, row_weights, len(blocks))
    # A block of weight 0 still needs a location, for the neighbor graph.
    mean_weights = np.where(weights[blocks.block_of_row] > 0, row_weights, 1.0)
    centered_points = problem.points - _compute_origin(problem)
    return weights, compute_group_means(centered_points, blocks.block_of_row, len(blocks), mean_weights)


def build_variance(problem: Problem, blocks: Blocks, k: int, sign: float) -> Variance:
    """Return the term `sign` times the sum of squares; a `sign` of 0 disables it."""
    weights, means = compute_block_means(problem, blocks) if sign else (np.zeros(0), np.zeros((0, 0)))
    sums = np.zeros((k + 1, means.shape[1]))
    fixed_centers = (
        problem.fixed_centers - _compute_origin(problem) if sign and problem.fixed_centers is not None else None
    )
    centers, is_fixed = overlay_fixed_centers(sums, fixed_centers), mark_fixed_clusters(fixed_centers, k + 1)
    padded = append_zero_row(means), append_zero_row(weights)
    return Variance(bool(means.size), float(sign), *padded, centers, sums, np.zeros(k + 1), is_fixed)


@jit_inline
def compute_variance_cost(variance: Variance, partition: Partition, cluster: int, entering: int, leaving: int) -> float:
    entering_weight, leaving_weight = variance.weights[entering], variance.weights[leaving]
    entering_square = leaving_square = shift_square = 0.0
    for axis in range(variance.means.shape[1]):
        entering_offset = variance.means[entering, axis] - variance.centers[cluster, axis]
        leaving_offset = variance.means[leaving, axis] - variance.centers[cluster, axis]
        shift = entering_weight * entering_offset - leaving_weight * leaving_offset
        entering_square += entering_offset * entering_offset
        leaving_square += leaving_offset * leaving_offset
        shift_square += shift * shift
    add_work(partition, 12 + variance.means.shape[1])
    cost = entering_weight * entering_square - leaving_weight * leaving_square
    total_weight = variance.total_weights[cluster] + entering_weight - leaving_weight
    if total_weight > _WEIGHT_TOLERANCE * leaving_weight and not variance.is_fixed[cluster]:
        cost -= shift_square / total_weight
    return variance.sign * cost


@jit_internal
def apply_variance_move(variance: Variance, partition: Partition, block: int, source: int, target: int) -> None:
    for cluster, weight in ((source, -variance.weights[block]), (target, variance.weights[block])):
        if cluster == OUTLIER or variance.is_fixed[cluster]:
            continue
        total_weight = variance.total_weights[cluster] + weight
        is_empty = total_weight <= _WEIGHT_TOLERANCE * abs(weight)
        variance.total_weights[cluster] = 0.0 if is_empty else total_weight
        inverse_weight = 0.0 if is_empty else 1 / total_weight
        for axis in range(variance.means.shape[1]):
            total = 0.0 if is_empty else variance.sums[cluster, axis] + weight * variance.means[block, axis]
            variance.sums[cluster, axis], variance.centers[cluster, axis] = total, total * inverse_weight
    add_work(partition, 20 + 2 * variance.means.shape[1])


@jit_internal
def measure_variance(variance: Variance, partition: Partition) -> float:
    cost = 0.0
    for block in range(len(partition.labels)):
        cluster = partition.labels[block]
        if cluster != OUTLIER:
            square = compute_native_squared_distance(variance.means[block], variance.centers[cluster])
            cost += variance.weights[block] * square
    add_work(partition, len(partition.labels) * (4 + variance.means.shape[1] // 2))
    return variance.sign * cost
