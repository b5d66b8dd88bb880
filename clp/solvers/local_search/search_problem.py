"""A contracted problem as the flat, normalized arrays that the search's kernels read."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.graph.constraint_index import index_entries_by_block, index_sets_by_block
from clp.graph.contraction import Contraction
from clp.graph.linear_limits import LinearLimits
from clp.numerics.array_types import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_inline_ir, jit_kernel, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.runtime.context import RunContext

UInt32Array = NDArray[np.uint32]  # with unsigned indices, numba omits the check for negative ones

# Soft costs are clipped to this, far above any geometric cost and far below the penalty for a hard constraint.
_MAX_SOFT_COST = 1e13
# A hard edge costs this times the weight of its lighter block, since it must outweigh that block's geometric cost.
HARD_EDGE_COST = 2.0**80
_ORIGIN_SAMPLE_SIZE = 64
_MIN_ROW_WEIGHT = 1e-7  # relative to the mean
_MIN_ZERO_COPY_CELLS = 20_000_000  # from this size on, avoiding a copy of the points pays
# For a radius in this range, the search's penalties outweigh the geometric costs without scaling.
_MIN_UNSCALED_RADIUS, _MAX_UNSCALED_RADIUS = 1e-4, 1e3


class ConstraintIndex(NamedTuple):
    """The edges, cliques and counted sets of a contraction, per block. Costs are in normalized squared distances."""

    edge_offsets: Int64Array
    neighbors: UInt32Array
    edge_costs: Float32Array
    membership_offsets: Int64Array  # per block, into `cliques`
    cliques: UInt32Array
    clique_offsets: Int64Array  # per clique, into `clique_blocks`
    clique_blocks: UInt32Array
    entry_offsets: Int64Array  # this and the next two are the fields of a `SetEntryIndex`
    entry_sets: UInt32Array
    entry_values: Float64Array
    signs: Float64Array  # per counted set
    is_hard: BoolArray

    @property
    def has_links(self) -> bool:
        """Whether there is an edge, a clique or a counted set."""
        return bool(len(self.neighbors) or len(self.cliques) or len(self.entry_sets))


class LimitArrays(NamedTuple):
    """The `LinearLimits` of a contraction, with the parameters of the augmented Lagrangian."""

    coefficients: Float64Array  # (blocks, limits)
    lower_bounds: Float64Array  # (limits, k)
    upper_bounds: Float64Array
    unit_penalties: Float64Array  # per limit, the cost of one unit of violation; infinite if hard
    typical_coefficients: Float64Array  # per limit, the median magnitude of the nonzero coefficients
    penalty_scales: Float64Array  # per unit of rho; small enough that a cluster's total can vary by many blocks
    anchors: Int32Array  # the blocks that must be in clusters 0, 1, ...; empty unless the bounds differ by cluster
    required_clusters: Int32Array  # per block, its index in `anchors` or -1; empty if `anchors` is


class SearchProblem(NamedTuple):
    points: PointArray  # the normalized block means; or, with `point_indices`, the problem's own rows
    weights: Float64Array  # per block
    k: int
    constraints: ConstraintIndex
    limits: LimitArrays
    point_indices: Int32Array  # empty; or per block, its row in `points` or the bitwise complement of that in `means`
    means: PointArray
    radius: float  # approximately the maximum distance from the origin

    @staticmethod
    def from_points(
        points: PointArray,
        weights: Float64Array,
        k: int,
        constraints: ConstraintIndex,
        limits: LimitArrays,
        radius: float = 1,
    ) -> SearchProblem:
        """Return a problem with one row of `points` per block."""
        point_indices = np.empty(0, np.int32)
        return SearchProblem(points, weights, int(k), constraints, limits, point_indices, points[:0], float(radius))

    def get_block_points(self, blocks: Int64Array) -> PointArray:
        """Return a copy of the points of `blocks`, shape (len(blocks), dimensions)."""
        if not len(self.point_indices):
            return self.points[blocks]
        indices = self.point_indices[blocks]
        points = self.points[np.maximum(indices, 0)]
        points[indices < 0] = self.means[~indices[indices < 0]]
        return points


@jit_inline_ir
def get_block_point(search_problem: SearchProblem, block: int) -> PointArray:
    index = search_problem.point_indices[block] if len(search_problem.point_indices) else block
    return search_problem.points[index] if index >= 0 else search_problem.means[~index]


@dataclass(frozen=True, slots=True, eq=False)
class Normalization:
    """An origin and a scale derived from the data, so that its offset and its units change no label."""

    origin: Float64Array
    scale: float
    dtype: Any
    is_identity: bool = False  # the points are used in place, untransformed
    radius: float = 1.0

    @staticmethod
    def from_points(points: PointArray, dtype: Any = np.float32, can_skip_copy: bool = False) -> Normalization:
        """Fit to `points`. With `can_skip_copy`, a large array that is already well scaled gets the identity."""
        sample = points[:: 1 + len(points) // _ORIGIN_SAMPLE_SIZE]
        # The median, since one extreme row would shift the mean until single precision cannot separate the others.
        origin = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        radius = _compute_radius(points, origin)
        has_native_layout = points.dtype == dtype and points.flags.carray
        if can_skip_copy and points.size >= _MIN_ZERO_COPY_CELLS and has_native_layout:
            is_well_scaled = _MIN_UNSCALED_RADIUS < radius < _MAX_UNSCALED_RADIUS and np.linalg.norm(origin) < radius
            if is_well_scaled:
                return Normalization(np.zeros_like(origin), 1.0, dtype, True, radius)
        return Normalization(origin, 1 / (radius or 1), dtype)

    def normalize_points(self, points: PointArray) -> PointArray:
        rounded_origin = self.origin.astype(points.dtype)
        centered = points - (rounded_origin if (rounded_origin == self.origin).all() else self.origin)
        return np.multiply(centered, self.scale, centered).astype(self.dtype, copy=False)


def build_search_problem(
    problem: Problem, contraction: Contraction, normalization: Normalization, context: RunContext
) -> SearchProblem:
    """Return the block means and constraints of `contraction`, in the coordinates of `normalization`."""
    blocks = contraction.blocks
    points = problem.points
    unit = (problem.unit or 0.0) * normalization.scale**2
    row_weights = np.empty(0)
    block_weights = blocks.row_counts
    if problem.row_weights is not None:
        # Weights are scaled to mean 1. A row of weight 0 still has a nearest cluster, and can make one nonempty.
        mean_weight = float(problem.row_weights.mean()) or 1.0  # all rows of positive weight may be outliers
        unit /= mean_weight
        row_weights = np.maximum(problem.row_weights / mean_weight, _MIN_ROW_WEIGHT)
        block_weights = np.bincount(blocks.block_of_row, row_weights, len(blocks)).astype(np.float64)

    point_indices = np.empty(0, np.int32)
    mean_of_row = blocks.block_of_row
    mean_count = len(blocks)
    if normalization.is_identity:
        # A block of one row reads that row in place, so only the others need a mean.
        merged_blocks = np.flatnonzero(blocks.row_counts != 1)
        mean_count = len(merged_blocks)
        point_indices = np.empty(len(blocks), np.int32)
        point_indices[blocks.block_of_row] = np.arange(len(blocks.block_of_row), dtype=np.int32)
        point_indices[merged_blocks] = ~np.arange(mean_count)
        mean_of_row = ~point_indices[blocks.block_of_row]
    rows = RaggedArray.from_keys(mean_of_row, mean_count)
    means = np.empty((mean_count, points.shape[1]), normalization.dtype)

    def compute_chunk_means(chunk: slice) -> None:
        offsets = rows.offsets[chunk.start :]
        origin, scale = normalization.origin, normalization.scale
        _compute_normalized_means(points, row_weights, offsets, rows.indices, origin, scale, means[chunk])

    context.map_items(compute_chunk_means, split_into_chunks(mean_count, points.shape[1]))
    constraints = build_constraint_index(contraction, block_weights, unit)
    limits = build_limit_arrays(contraction.linear_limits, blocks.anchors, unit)
    radius = normalization.radius
    search_problem = SearchProblem.from_points(means, block_weights, contraction.k, constraints, limits, radius)
    if normalization.is_identity:
        return search_problem._replace(points=points, point_indices=point_indices, means=means)
    return search_problem


def build_unconstrained_problem(
    points: PointArray, weights: Float64Array, k: int, limits: LimitArrays, radius: float = 1
) -> SearchProblem:
    """Return a problem on already normalized, weighted `points` with no pairwise constraints."""
    offsets = np.zeros(len(points) + 1, np.int64)
    no_indices = np.empty(0, np.uint32)
    constraints = ConstraintIndex(
        edge_offsets=offsets,
        neighbors=no_indices,
        edge_costs=np.empty(0, np.float32),
        membership_offsets=offsets,
        cliques=no_indices,
        clique_offsets=offsets[:1],
        clique_blocks=no_indices,
        entry_offsets=offsets,
        entry_sets=no_indices,
        entry_values=np.empty((0, 2)),
        signs=np.empty(0),
        is_hard=np.empty(0, np.bool_),
    )
    return SearchProblem.from_points(points, weights, k, constraints, limits, radius)


def build_empty_limits(k: int) -> LimitArrays:
    linear_limits = LinearLimits(np.empty((0, 0)), np.empty((0, k)), np.empty((0, k)), np.empty(0))
    return build_limit_arrays(linear_limits, np.empty(0, np.int32), 0.0)


def build_limit_arrays(linear_limits: LinearLimits, anchors: Int32Array, unit: float) -> LimitArrays:
    """Return `linear_limits` for kernels. `anchors` is the block of each name, and `unit` the cost of weight 1."""
    k = linear_limits.lower_bounds.shape[1]
    magnitudes = [np.abs(coefficients[coefficients != 0]) for coefficients in linear_limits.coefficients.T]
    typical_coefficients = np.array([np.median(values) if len(values) else 1.0 for values in magnitudes])
    nonzero_counts = np.array([max(1, len(values)) for values in magnitudes])
    weights = linear_limits.weights
    anchors = np.array(anchors if linear_limits.has_per_cluster_bounds else (), np.int32)
    required_clusters = np.full(len(linear_limits.coefficients) if len(anchors) else 0, -1, np.int32)
    required_clusters[anchors] = np.arange(len(anchors))
    return LimitArrays(
        coefficients=linear_limits.coefficients,
        lower_bounds=linear_limits.lower_bounds,
        upper_bounds=linear_limits.upper_bounds,
        unit_penalties=np.where(weights == HARD, np.inf, np.minimum(weights, _MAX_SOFT_COST) * unit),
        typical_coefficients=typical_coefficients,
        penalty_scales=np.minimum(4 * k / nonzero_counts, 0.5) / typical_coefficients**2,
        anchors=anchors,
        required_clusters=required_clusters,
    )


def build_constraint_index(contraction: Contraction, block_weights: Float64Array, unit: float) -> ConstraintIndex:
    """Index the pairwise constraints of `contraction` by block. `unit` is the cost of weight 1."""
    block_count = len(contraction.blocks)
    neighbors = contraction.neighbors
    edge_costs = np.empty(len(contraction.edge_costs), np.float32)
    _scale_edge_costs(neighbors.offsets, neighbors.indices, contraction.edge_costs, block_weights, unit, edge_costs)
    memberships = index_sets_by_block(contraction.cliques, block_count)
    counted_sets = contraction.counted_sets
    entries = index_entries_by_block(counted_sets, block_count)
    is_soft = ~counted_sets.is_hard[entries.sets]
    entries.values[is_soft, 1] = np.minimum(entries.values[is_soft, 1] * unit, _MAX_SOFT_COST)
    return ConstraintIndex(
        edge_offsets=neighbors.offsets,
        neighbors=neighbors.indices.view(np.uint32),
        edge_costs=edge_costs,
        membership_offsets=memberships.offsets,
        cliques=memberships.indices.view(np.uint32),
        clique_offsets=contraction.cliques.offsets,
        clique_blocks=contraction.cliques.indices.view(np.uint32),
        entry_offsets=entries.offsets,
        entry_sets=entries.sets.view(np.uint32),
        entry_values=entries.values,
        signs=counted_sets.signs,
        is_hard=counted_sets.is_hard,
    )


def split_into_chunks(item_count: int, work_per_item: int) -> list[slice]:
    """Split `range(item_count)` into slices large enough to dispatch to a thread, independently of the thread count."""
    chunk_count = min(16, 1 + item_count * work_per_item // 500_000)
    boundaries = [item_count * chunk // chunk_count for chunk in range(chunk_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


@jit_kernel
def compute_total_sum_of_squares(search_problem: SearchProblem) -> float:
    """Return the weighted sum of squares of the block points about the origin."""
    total = 0.0
    for block in range(len(search_problem.weights)):
        point = get_block_point(search_problem, to_int64(block))
        weight = search_problem.weights[block]
        for axis in range(len(point)):
            total += weight * point[axis] * point[axis]
    return total


@jit_kernel
def _compute_radius(points: PointArray, origin: Float64Array) -> float:
    """Return the maximum distance of `points` from `origin`."""
    max_squared_distance = 0.0
    for row in range(len(points)):
        squared_distance = 0.0
        for axis in range(len(origin)):
            squared_distance += (points[row, axis] - origin[axis]) ** 2
        max_squared_distance = max(max_squared_distance, squared_distance)
    return math.sqrt(max_squared_distance)


@jit_kernel
def _scale_edge_costs(
    offsets: Int64Array,
    neighbors: Int32Array,
    edge_weights: Float64Array,
    block_weights: Float64Array,
    unit: float,
    edge_costs: Float32Array,
) -> None:
    for block in range(len(block_weights)):
        for edge in range(offsets[block], offsets[block + 1]):
            if edge_weights[edge] < np.inf:
                edge_costs[edge] = min(max(edge_weights[edge] * unit, -_MAX_SOFT_COST), _MAX_SOFT_COST)
            elif block_weights[block] > 1:
                min_weight = min(block_weights[block], block_weights[neighbors[edge]])
                edge_costs[edge] = HARD_EDGE_COST * max(1, int(min_weight))
            else:
                edge_costs[edge] = HARD_EDGE_COST


@jit_kernel
def _compute_normalized_means(
    points: PointArray,
    row_weights: Float64Array,
    offsets: Int64Array,
    rows: Int32Array,
    origin: Float64Array,
    scale: float,
    means: PointArray,
) -> None:
    """Fill `means` with the normalized mean of each set of `rows`. `row_weights` is empty for unweighted rows."""
    for block in range(len(means)):
        start, stop = offsets[block], offsets[block + 1]
        if stop == start + 1:
            for axis in range(len(origin)):
                means[block, axis] = (points[rows[start], axis] - origin[axis]) * scale
            continue
        for axis in range(len(origin)):
            means[block, axis] = 0
        # A running mean stays accurate in single precision where a sum would not.
        total_weight = 0.0
        for entry in range(start, stop):
            weight = row_weights[rows[entry]] if len(row_weights) else 1.0
            total_weight += weight
            fraction = weight / total_weight
            for axis in range(len(origin)):
                coordinate = (points[rows[entry], axis] - origin[axis]) * scale
                means[block, axis] += (coordinate - means[block, axis]) * fraction
