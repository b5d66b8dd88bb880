"""The lower triangle of the distance matrix between clusters, in the form that `matrix_linkage.py` describes."""

import itertools
import math
from collections.abc import Callable

import numpy as np
lazy from scipy.spatial.distance import cdist

from clp.numerics.aligned_arrays import allocate_aligned_zeros, copy_aligned
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.group_means import compute_weight_fractions
from clp.numerics.jit import jit_inline, jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.simd import SIMD_WIDTH, broadcast_scalar, load_vector, store_vector
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.merge_state import AVERAGE, COMPLETE, SINGLE

_PANEL_WIDTH = 2 * SIMD_WIDTH  # points that are packed axis by axis
_PANELS_PER_TILE = 8  # these stay in the L1 cache while a batch of rows is compared with them
_CHUNK_ROWS = 256
_BATCH_ROWS = 4 * _CHUNK_ROWS  # between checks for expiry
_CHUNK_CELLS = 2_000_000
_CANCELLATION_TOLERANCE = 1e-14  # relative to the squared norms; a smaller squared distance is rounding error


def run_in_chunks(
    process_range: Callable[[int, int], None], item_count: int, chunk_size: int, activity: str, context: RunContext
) -> None:
    """Call `process_range(start, stop)` on chunks of `range(item_count)` in parallel, until `context` expires."""
    completed_counter = itertools.count(1)

    def process_chunk(start: int) -> None:
        if not context.is_expired:
            process_range(start, min(start + chunk_size, item_count))
            context.report_progress(activity, min(1, next(completed_counter) * chunk_size / item_count))

    context.map_items(process_chunk, range(0, item_count, chunk_size))


def build_matrix_from_points(
    linkage: int, points: Float64Array, weights: Float64Array, cluster_rows: RaggedArray, context: RunContext
) -> Float64Array:
    """Return the single, complete or average `linkage` between the sets of `cluster_rows`, shape (sets, sets)."""
    points = points[cluster_rows.indices]
    weights = weights[cluster_rows.indices]
    offsets = cluster_rows.offsets
    cluster_of_row = cluster_rows.set_indices
    fractions = compute_weight_fractions(cluster_of_row, weights)
    padded_points = np.pad(points, ((0, -len(points) % _PANEL_WIDTH), (0, 0)))
    panels = copy_aligned(padded_points.reshape(-1, _PANEL_WIDTH, points.shape[1]).transpose(0, 2, 1))
    matrix = np.empty((len(cluster_rows), len(cluster_rows)))

    def fill_chunk(start: int, stop: int) -> None:
        # A chunk handles the clusters whose first row is in it, so that no two threads write one matrix row.
        first_cluster, stop_cluster = np.searchsorted(offsets, [start, stop]).tolist()
        if first_cluster == stop_cluster:
            return
        scratch = allocate_aligned_zeros((2, _PANEL_WIDTH * _PANELS_PER_TILE), np.float64)
        for cluster in range(first_cluster, stop_cluster):
            matrix[cluster, :cluster] = math.inf if linkage == SINGLE else 0.0
        first_row, stop_row = int(offsets[first_cluster]), int(offsets[stop_cluster])
        for batch_start in range(start, stop_row, _BATCH_ROWS):
            if not context.is_expired:
                batch = (max(batch_start, first_row), min(batch_start + _BATCH_ROWS, stop_row))
                _accumulate_points(linkage, points, panels, fractions, offsets, cluster_of_row, *batch, scratch, matrix)

    run_in_chunks(fill_chunk, len(points), _CHUNK_ROWS, "computing distances", context)
    return matrix


def build_matrix_from_distances(
    linkage: int, problem: Problem, weights: Float64Array, cluster_rows: RaggedArray, context: RunContext
) -> Float64Array:
    """Return any `linkage` between the sets of `cluster_rows`, from given distances, sparse features or a few rows."""
    cluster_of_row = np.empty(problem.n_rows, np.int32)
    cluster_of_row[cluster_rows.indices] = cluster_rows.set_indices
    fractions = compute_weight_fractions(cluster_of_row, weights)
    matrix = np.empty((len(cluster_rows), len(cluster_rows)))
    compute_distances = _build_distance_function(problem)
    chunk_size = max(1, _CHUNK_CELLS // problem.n_rows)

    def fill_chunk(start: int, stop: int) -> None:
        first_cluster, stop_cluster = np.searchsorted(cluster_rows.offsets, [start, stop])
        matrix[first_cluster:stop_cluster] = math.inf if linkage == SINGLE else 0.0
        chunk_rows = cluster_rows.indices[cluster_rows.offsets[first_cluster] : cluster_rows.offsets[stop_cluster]]
        for batch_start in range(0, len(chunk_rows), chunk_size):
            rows = chunk_rows[batch_start : batch_start + chunk_size]
            _accumulate_distances(linkage, compute_distances(rows), rows, cluster_of_row, fractions, matrix)

    run_in_chunks(fill_chunk, problem.n_rows, chunk_size, "computing distances", context)
    if linkage > AVERAGE and not context.is_expired:
        # Convert mean squared distances to squared distances between means.
        variances = matrix.diagonal() / 2
        if variances.any():
            matrix -= variances
            matrix -= variances[:, None]
            np.maximum(matrix, 0, out=matrix)
    return matrix


def _build_distance_function(problem: Problem) -> Callable[[Int32Array], Float64Array]:
    """Return a function from row indices to their distances to all rows, shape (len(rows), n_rows)."""
    if (distances := problem.distances) is not None:
        return lambda rows: np.ascontiguousarray(distances[rows], np.float64)
    if problem.sparse is None:
        return lambda rows: cdist(problem.points[rows], problem.points)
    features = problem.sparse.astype(np.float64)
    squared_norms = np.asarray(features.multiply(features).sum(axis=1)).ravel()
    transposed = features.T.tocsr()

    def compute_sparse_distances(rows: Int32Array) -> Float64Array:
        norm_sums = squared_norms[rows, None] + squared_norms
        squared_distances = norm_sums - 2 * (features[rows] @ transposed).toarray()
        return np.sqrt(np.where(squared_distances > _CANCELLATION_TOLERANCE * norm_sums, squared_distances, 0))

    return compute_sparse_distances


@jit_inline
def _reduce_value(linkage: int, aggregate: float, value: float, weight: float) -> float:
    """Return `aggregate` updated with `value`: their minimum, maximum or weighted sum, depending on `linkage`."""
    if linkage == SINGLE:
        return value if value < aggregate else aggregate
    if linkage == COMPLETE:
        return value if value > aggregate else aggregate
    return aggregate + weight * value


@jit_kernel
def _accumulate_distances(
    linkage: int,
    distances: Float64Array,
    rows: Int32Array,
    cluster_of_row: Int32Array,
    fractions: Float64Array,
    matrix: Float64Array,
) -> None:
    """Reduce `distances`, shape (len(rows), n_rows), into `matrix`. `fractions` are row weights within a cluster."""
    for index in range(len(rows)):
        matrix_row = matrix[cluster_of_row[rows[index]]]
        fraction = fractions[rows[index]]
        for other_row in range(len(cluster_of_row)):
            value = distances[index, other_row] if linkage == AVERAGE else distances[index, other_row] ** 2
            other_cluster = cluster_of_row[other_row]
            pair_weight = fraction * fractions[other_row]
            matrix_row[other_cluster] = _reduce_value(linkage, matrix_row[other_cluster], value, pair_weight)


@jit_kernel
def _accumulate_points(
    linkage: int,
    points: Float64Array,
    panels: Float64Array,
    fractions: Float64Array,
    offsets: Int64Array,
    cluster_of_row: Int32Array,
    start: int,
    stop: int,
    scratch: Float64Array,
    matrix: Float64Array,
) -> None:
    """Reduce into `matrix` the distances from the rows in [`start`, `stop`) to the rows of earlier clusters.

    `points` are sorted by cluster, and `panels` holds them in shape (panels, dimensions, _PANEL_WIDTH).
    """
    squared_distances, aggregates = scratch[0], scratch[1]
    dimensions = points.shape[1]
    last_cluster = cluster_of_row[stop - 1]
    for tile_start in range(0, offsets[last_cluster], len(squared_distances)):
        for cluster in range(cluster_of_row[start], last_cluster + 1):
            width = min(len(squared_distances), offsets[cluster] - tile_start)
            for column in range(width):
                aggregates[column] = math.inf if linkage == SINGLE else 0.0
            for row in range(max(start, offsets[cluster]), min(stop, offsets[cluster + 1])):
                for column in range(0, width, _PANEL_WIDTH):
                    sum_0 = sum_1 = broadcast_scalar(panels, 0.0)
                    offset = (tile_start + column) * dimensions
                    for axis in range(dimensions):
                        difference_0 = load_vector(panels, offset) - points[row, axis]
                        difference_1 = load_vector(panels, offset + SIMD_WIDTH) - points[row, axis]
                        sum_0 = difference_0 * difference_0 + sum_0
                        sum_1 = difference_1 * difference_1 + sum_1
                        offset += _PANEL_WIDTH
                    store_vector(squared_distances, column, sum_0)
                    store_vector(squared_distances, column + SIMD_WIDTH, sum_1)
                # One loop per linkage, so that each is vectorized.
                fraction = fractions[row]
                if linkage == AVERAGE:
                    for column in range(width):
                        aggregates[column] += fraction * math.sqrt(squared_distances[column])
                elif linkage == SINGLE:
                    for column in range(width):
                        aggregates[column] = _reduce_value(SINGLE, aggregates[column], squared_distances[column], 1.0)
                else:
                    for column in range(width):
                        aggregates[column] = _reduce_value(COMPLETE, aggregates[column], squared_distances[column], 1.0)
            for column in range(width):
                other_row = tile_start + column
                other_cluster = cluster_of_row[other_row]
                matrix[cluster, other_cluster] = _reduce_value(
                    linkage, matrix[cluster, other_cluster], aggregates[column], fractions[other_row]
                )
