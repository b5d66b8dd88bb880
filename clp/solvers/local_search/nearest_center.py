"""Nearest-center queries for many points, using the search's assignment kernel."""

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, PointArray
from clp.runtime.context import ContextExpiredError, RunContext
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.search_problem import (
    Normalization,
    build_empty_limits,
    build_unconstrained_problem,
    split_into_chunks,
)
from clp.solvers.local_search.state import TILE_SIZE, allocate_scratch, allocate_state, pad_to_simd_width
from clp.solvers.local_search.tiled_distances import assign_nearest_centers


def find_nearest_centers(
    points: PointArray, centers: PointArray, context: RunContext
) -> tuple[Int32Array, Float64Array]:
    """Return each point's nearest center and the squared distance to it, computed in single precision.

    Raises `ContextExpiredError` if the grace budget of `context` is exhausted first.
    """
    cost_offsets = np.zeros((1, len(centers)))
    return _assign_points(points, centers, cost_offsets, np.empty(0, np.int32), context, can_abort=True)[:2]


def find_cheapest_centers(
    points: PointArray, centers: PointArray, cost_offsets: Float64Array, classes: Int32Array | None, context: RunContext
) -> tuple[Int32Array, Float64Array, Float64Array]:
    """Return each point's cheapest center, the squared distance to it, and the margin to the second cheapest.

    Center c costs point i its squared distance plus `cost_offsets[classes[i], c]`; `classes` defaults to zeros.
    """
    classes = np.zeros(len(points), np.int32) if classes is None else classes.astype(np.int32)
    return _assign_points(points, centers, cost_offsets, classes, context)


def _assign_points(
    points: PointArray,
    centers: PointArray,
    cost_offsets: Float64Array,
    classes: Int32Array,
    context: RunContext,
    can_abort: bool = False,
) -> tuple[Int32Array, Float64Array, Float64Array]:
    k = len(centers)
    normalization = Normalization.from_points(centers.astype(points.dtype))
    limits = build_empty_limits(k)
    center_columns = normalization.normalize_points(centers).T
    padded_offsets = np.full((len(cost_offsets), pad_to_simd_width(k)), np.inf, np.float32)
    padded_offsets[:, :k] = cost_offsets * normalization.scale**2
    labels = np.empty(len(points), np.int32)
    squared_distances, margins = np.empty((2, len(points)))

    def assign_chunk(chunk: slice) -> None:
        chunk_points = normalization.normalize_points(points[chunk])
        search_problem = build_unconstrained_problem(chunk_points, np.empty(len(chunk_points)), k, limits)
        state = allocate_state(search_problem)
        state.centers[:, :k] = center_columns
        blocks = np.arange(len(chunk_points), dtype=np.uint32)
        overtime = context.overtime if can_abort else None
        scratch = allocate_scratch(search_problem, 0, tile_rows=TILE_SIZE, overtime=overtime)
        assign_nearest_centers(search_problem, state, scratch, blocks, padded_offsets, classes[chunk])
        if can_abort and is_grace_exhausted(context, len(blocks)):
            raise ContextExpiredError
        labels[chunk] = state.labels
        squared_distances[chunk] = state.residuals
        margins[chunk] = state.margins

    context.map_items(assign_chunk, split_into_chunks(len(points), points.shape[1] * (1 + k // 16)))
    return labels, squared_distances / normalization.scale**2, margins / normalization.scale**2
