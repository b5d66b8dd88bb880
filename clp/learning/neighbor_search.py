"""Nearest neighbors of all rows: exact for small inputs, and by a random projection forest for large ones."""

from typing import Any

import numpy as np

from clp.numerics.array_types import Float32Array, Int32Array
from clp.numerics.jit import jit_inline, jit_kernel
from clp.numerics.simd import SIMD_WIDTH, compare_less_equal, count_trailing_zeros, load_vector
from clp.runtime.context import RunContext

_MAX_EXACT_ROWS = 8192
_MAX_LEAF_ROWS = 384
_TREE_COUNT = 5
_SPARSE_LEAF_FACTOR = 5  # sparse rows have many dimensions and cheap products, so their leaves are larger
_BLOCK_CELLS = 1 << 18  # inner products computed at a time; they stay in the cache
_REFINEMENT_CHUNK_ROWS = 8192


def find_neighbors(
    points: Any, neighbor_count: int, context: RunContext, rng: np.random.Generator
) -> tuple[Float32Array, Int32Array]:
    """Return each row's squared distances to its nearest other rows, in increasing order, and those rows' indices.

    `points` is a dense or CSR array of shape (rows, dimensions) with more than `neighbor_count` rows. Both results have
    shape (rows, neighbor_count). The distances are in an arbitrary unit. Above `_MAX_EXACT_ROWS` rows the search is
    approximate and takes O(rows log rows) time. The result does not depend on the number of threads.
    """
    points = _normalize_points(points)
    row_count = points.shape[0]
    is_dense = isinstance(points, np.ndarray)
    norms = np.einsum("id,id->i", points, points) if is_dense else (points * points).sum(axis=1)
    squared_distances = np.full((row_count, neighbor_count), np.inf, np.float32)
    neighbors = np.full((row_count, neighbor_count), -1, np.int32)

    def search_leaf(rows: Int32Array) -> None:
        leaf, leaf_norms = _take_rows(points, rows), norms[rows]
        transposed = leaf.T if is_dense else leaf.T.tocsr()
        block_rows = max(_BLOCK_CELLS // len(rows), 64)
        for start in range(0, len(rows), block_rows):
            products = leaf[start : start + block_rows] @ transposed
            products = products if is_dense else products.toarray()
            _merge_block(products, start, rows, leaf_norms, squared_distances, neighbors)

    if row_count <= _MAX_EXACT_ROWS:
        search_leaf(np.arange(row_count, dtype=np.int32))
        return squared_distances, neighbors
    leaf_rows = _MAX_LEAF_ROWS * (1 if is_dense else _SPARSE_LEAF_FACTOR)
    forest = context.map_items(lambda tree_rng: _split_into_leaves(points, leaf_rows, tree_rng), rng.spawn(_TREE_COUNT))
    for leaves in forest:
        context.map_items(search_leaf, leaves)
        if context.is_expired:
            return squared_distances, neighbors
    if is_dense:
        candidates, order = neighbors.copy(), np.concatenate(forest[0])
        chunks = np.array_split(order, 1 + row_count // _REFINEMENT_CHUNK_ROWS)
        context.map_items(
            lambda rows: _merge_second_neighbors(points, rows, candidates, squared_distances, neighbors), chunks
        )
    return squared_distances, neighbors


def compute_locality_order(points: Any, rng: np.random.Generator) -> Int32Array:
    """Return an order of the rows in which nearby rows tend to be adjacent, so that graph traversals hit the cache."""
    if points.shape[0] <= _MAX_EXACT_ROWS or not isinstance(points, np.ndarray):
        return np.arange(points.shape[0], dtype=np.int32)
    return np.concatenate(_split_into_leaves(_normalize_points(points), _MAX_LEAF_ROWS, rng))


def _take_rows(points: Any, rows: Int32Array) -> Any:
    return points.take(rows, axis=0) if isinstance(points, np.ndarray) else points[rows]


def _normalize_points(points: Any) -> Any:
    """Return float32 points of magnitude at most 1, centered if dense, so that inner products keep their precision."""
    if not isinstance(points, np.ndarray):
        return (points / (abs(points).max() or 1.0)).astype(np.float32)
    origin = points.mean(axis=0, dtype=np.float64)
    scale = np.maximum(points.max(axis=0) - origin, origin - points.min(axis=0)).max() or 1.0
    normalized = np.empty(points.shape, np.float32)
    for start in range(0, len(points), _REFINEMENT_CHUNK_ROWS):
        chunk = slice(start, start + _REFINEMENT_CHUNK_ROWS)
        normalized[chunk] = (points[chunk] - origin) / scale
    return normalized


def _split_into_leaves(points: Any, max_leaf_rows: int, rng: np.random.Generator) -> list[Int32Array]:
    """Return the leaves of one tree. A node is split at its median along a random direction."""
    leaves, pending = [], [np.arange(points.shape[0], dtype=np.int32)]
    while pending:
        rows = pending.pop()
        if len(rows) <= max_leaf_rows:
            leaves.append(rows)
            continue
        # One power iteration on a sample turns a random direction toward those of high variance.
        sample = _take_rows(points, rows[rng.integers(len(rows), size=32)])
        mixture = rng.standard_normal(32, np.float32)
        mixture = sample @ (sample.T @ (mixture - mixture.sum() / 32))
        direction = sample.T @ (mixture - mixture.sum() / 32)
        if isinstance(points, np.ndarray):
            projections = np.empty(len(rows), np.float32)
            _project_rows(points, rows, direction, projections)
        else:
            projections = points[rows] @ direction
        is_left = np.zeros(len(rows), np.bool_)
        is_left[np.argpartition(projections, len(rows) // 2)[: len(rows) // 2]] = True
        pending += [rows.compress(is_left), rows.compress(~is_left)]  # in increasing order, for sequential reads
    return leaves


@jit_kernel
def _project_rows(points: Float32Array, rows: Int32Array, direction: Float32Array, projections: Float32Array) -> None:
    """Write the inner product of `direction` with each of the `rows` of `points` to `projections`."""
    for index in range(len(rows)):
        row, total = np.uint64(rows[index]), np.float32(0)
        for dimension in range(np.uint64(len(direction))):  # an unsigned index lets the loop be vectorized
            total += points[row, dimension] * direction[dimension]
        projections[index] = total


@jit_inline
def _insert_neighbor(
    row: int, other: int, value: np.float32, squared_distances: Float32Array, neighbors: Int32Array
) -> None:
    """Insert `other` into the sorted list of `row`, dropping its last entry, unless it is `row` or already listed."""
    index = neighbors.shape[1] - 1
    is_listed = other == row
    for slot in range(index + 1):
        is_listed |= neighbors[row, slot] == other
    if not is_listed:
        while index > 0 and value < squared_distances[row, index - 1]:
            squared_distances[row, index] = squared_distances[row, index - 1]
            neighbors[row, index] = neighbors[row, index - 1]
            index -= 1
        squared_distances[row, index], neighbors[row, index] = value, other


@jit_kernel
def _merge_block(
    products: Float32Array,
    start: int,
    rows: Int32Array,
    norms: Float32Array,
    squared_distances: Float32Array,
    neighbors: Int32Array,
) -> None:
    """Update the lists of `rows[start : start + len(products)]`, given their inner products with all of `rows`."""
    last, column_count = neighbors.shape[1] - 1, len(rows)
    for index in range(len(products)):
        row, norm = rows[start + index], norms[start + index]
        threshold = squared_distances[row, last]
        for first in range(0, column_count, SIMD_WIDTH):
            if first + SIMD_WIDTH <= column_count:
                values = load_vector(norms, first) - load_vector(products, index * column_count + first) * 2 + norm
                mask = np.int64(compare_less_equal(values, threshold))
            else:
                mask = np.int64((1 << (column_count - first)) - 1)
            while mask:
                column = first + count_trailing_zeros(mask)
                mask &= mask - 1
                value = max(norm + norms[column] - np.float32(2) * products[index, column], np.float32(0))
                if value < threshold:
                    _insert_neighbor(row, rows[column], value, squared_distances, neighbors)
                    threshold = squared_distances[row, last]


@jit_kernel
def _merge_second_neighbors(
    points: Float32Array,
    rows: Int32Array,
    candidates: Int32Array,
    squared_distances: Float32Array,
    neighbors: Int32Array,
) -> None:
    """Update the lists of `rows` with the `candidates` of their `candidates`: one step of nearest neighbor descent."""
    count = neighbors.shape[1]
    for index in range(len(rows)):
        row = rows[index]
        for first in range(count):
            for second in range(count):
                other, value = candidates[candidates[row, first], second], np.float32(0)
                for dimension in range(np.uint64(points.shape[1])):
                    difference = points[np.uint64(row), dimension] - points[np.uint64(other), dimension]
                    value += difference * difference
                if value < squared_distances[row, count - 1]:
                    _insert_neighbor(row, other, value, squared_distances, neighbors)
