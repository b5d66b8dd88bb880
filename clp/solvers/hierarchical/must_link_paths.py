"""Must-link propagation (Klein, Kamvar and Manning): shortest paths that cross a must-linked block at no cost."""

import math

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.linkage_matrix import run_in_chunks

_CHUNK_ROWS = 64
_TILE_COLUMNS = 512
_CELLS_PER_CALL = 50_000_000


def propagate_must_links(matrix: Float64Array, linked_blocks: Int64Array, context: RunContext) -> None:
    """Replace the squared distances in the lower triangle of `matrix` with squared shortest paths via `linked_blocks`.

    Takes O(linked blocks**3) steps, plus O(blocks**2) for each linked block at which a typical block's paths start.
    """
    if not len(linked_blocks):
        return
    linked_count = len(linked_blocks)
    block_count = len(matrix)
    blocks = np.arange(block_count)
    direct_distances = np.empty((block_count, linked_count))
    for index, linked_block in enumerate(linked_blocks):
        squared_distances = matrix[np.maximum(blocks, linked_block), np.minimum(blocks, linked_block)]
        direct_distances[:, index] = np.where(blocks == linked_block, 0, squared_distances)
    np.sqrt(direct_distances, out=direct_distances)

    linked_paths = direct_distances[linked_blocks]
    pivots_per_call = max(1, _CELLS_PER_CALL // linked_count**2)
    for pivot in range(0, linked_count, pivots_per_call):
        if not context.is_expired:
            _run_floyd_warshall(linked_paths, pivot, min(pivot + pivots_per_call, linked_count))
    path_lengths = np.empty((linked_count, block_count))
    is_first_hop = np.zeros(direct_distances.shape, np.bool_)

    def compute_chunk_paths(start: int, stop: int) -> None:
        distances = direct_distances[start:stop]
        chunk_lengths = np.full((stop - start, linked_count), math.inf)
        _compute_path_lengths(
            distances, distances.argsort(axis=1), linked_paths, chunk_lengths, is_first_hop[start:stop]
        )
        path_lengths[:, start:stop] = chunk_lengths.T

    def update_chunk(start: int, stop: int) -> None:
        _update_matrix_rows(matrix, direct_distances, is_first_hop, path_lengths, start, stop, np.empty(_TILE_COLUMNS))

    run_in_chunks(compute_chunk_paths, block_count, _CHUNK_ROWS, "propagating must-links", context)
    run_in_chunks(update_chunk, block_count, _CHUNK_ROWS, "propagating must-links", context)


@jit_inline
def _relax_paths(lengths: Float64Array, prefix_length: float, suffix_lengths: Float64Array) -> None:
    for index in range(len(suffix_lengths)):
        length = prefix_length + suffix_lengths[index]
        lengths[index] = length if length < lengths[index] else lengths[index]


@jit_kernel
def _run_floyd_warshall(lengths: Float64Array, start: int, stop: int) -> None:
    """Relax the square matrix `lengths` through the pivots in [`start`, `stop`)."""
    for pivot in range(start, stop):
        for source in range(len(lengths)):
            if source != pivot:
                _relax_paths(lengths[source], lengths[source, pivot], lengths[pivot])


@jit_kernel
def _compute_path_lengths(
    direct_distances: Float64Array,
    nearest_first: Int64Array,
    linked_paths: Float64Array,
    path_lengths: Float64Array,
    is_first_hop: BoolArray,
) -> None:
    """Compute each block's shortest paths to the linked blocks, and mark the linked blocks at which they start.

    `linked_paths` holds the shortest paths between linked blocks. The other arrays have shape (blocks, linked blocks).
    """
    for block in range(len(direct_distances)):
        for hop in nearest_first[block]:
            if direct_distances[block, hop] < path_lengths[block, hop]:
                is_first_hop[block, hop] = True
                _relax_paths(path_lengths[block], direct_distances[block, hop], linked_paths[hop])


@jit_kernel
def _update_matrix_rows(
    matrix: Float64Array,
    direct_distances: Float64Array,
    is_first_hop: BoolArray,
    path_lengths: Float64Array,
    start: int,
    stop: int,
    tile: Float64Array,
) -> None:
    """Lower the rows of `matrix` in [`start`, `stop`). `path_lengths` has shape (linked blocks, blocks)."""
    for tile_start in range(0, stop, len(tile)):
        for block in range(max(start, tile_start + 1), stop):
            tile_stop = min(tile_start + len(tile), block)
            for column in range(len(tile)):
                tile[column] = math.inf
            for hop in range(len(path_lengths)):
                if is_first_hop[block, hop]:
                    _relax_paths(tile, direct_distances[block, hop], path_lengths[hop, tile_start:tile_stop])
            for column in range(tile_start, tile_stop):
                matrix[block, column] = min(matrix[block, column], tile[column - tile_start] ** 2)
