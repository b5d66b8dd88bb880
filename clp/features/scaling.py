"""Cache-sized, single-threaded passes over a matrix. They accumulate in float64 and are deterministic."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import Float64Array, PointArray

_CHUNK_CELLS = 1 << 15
_MIN_INNER_LOOP_CELLS = 512  # NumPy is slow along short rows, so several rows are treated as one


def _iterate_chunks(n_rows: int, width: int) -> Iterator[tuple[slice, int]]:
    """Yield row slices, each with the number of consecutive rows to reshape into one."""
    rows_per_group = max(1, _MIN_INNER_LOOP_CELLS // width)
    chunk_size = rows_per_group * max(1, _CHUNK_CELLS // (rows_per_group * width))
    full_chunks_end = n_rows - n_rows % chunk_size
    for start in range(0, full_chunks_end, chunk_size):
        yield slice(start, start + chunk_size), rows_per_group
    if full_chunks_end < n_rows:
        yield slice(full_chunks_end, n_rows), 1


def compute_column_moments(matrix: NDArray[Any]) -> tuple[Float64Array, Float64Array]:
    """Return each column's mean and population variance, exactly 0 for a constant. NaN and infinity propagate."""
    n_rows, width = matrix.shape
    origin = matrix[0].astype(np.float64)  # shifting by a row avoids cancellation under a large offset
    origins = np.tile(origin, max(1, _MIN_INNER_LOOP_CELLS // width))
    sums, squared_sums = np.zeros(width), np.zeros(width)
    with np.errstate(all="ignore"):
        for rows, rows_per_group in _iterate_chunks(n_rows, width):
            chunk = np.subtract(
                matrix[rows].reshape(-1, rows_per_group * width), origins[: rows_per_group * width], order="C"
            )
            sums += chunk.sum(axis=0).reshape(rows_per_group, width).sum(axis=0)
            squared_sums += np.einsum("ij,ij->j", chunk, chunk).reshape(rows_per_group, width).sum(axis=0)
        shift = sums / n_rows
        return origin + shift, np.maximum(squared_sums / n_rows - shift * shift, 0.0)


def rescale_matrix(
    matrix: NDArray[Any], columns: Sequence[int] | None, offset: Float64Array, factor: Float64Array, out: PointArray
) -> None:
    """Compute `out = (matrix[:, columns] - offset) * factor` in float64. `out` may be `matrix`."""
    n_rows, width = out.shape
    offsets, factors = (np.tile(vector, max(1, _MIN_INNER_LOOP_CELLS // width)) for vector in (offset, factor))
    for rows, rows_per_group in _iterate_chunks(n_rows, width):
        chunk = matrix[rows] if columns is None else matrix[rows].take(columns, axis=1)
        group_width = rows_per_group * width
        centered = chunk.reshape(-1, group_width) - offsets[:group_width]
        np.multiply(centered, factors[:group_width], out=out[rows].reshape(-1, group_width), casting="same_kind")


def normalize_rows(points: PointArray) -> int:
    """L2-normalize the rows of `points` in place. Return the number of zero rows, which are unchanged."""
    zero_row_count = 0
    for rows, _ in _iterate_chunks(*points.shape):
        chunk = points[rows]
        norms = np.sqrt(np.einsum("ij,ij->i", chunk, chunk, dtype=np.float64))
        zero_row_count += int(np.count_nonzero(norms == 0))
        np.divide(chunk, np.where(norms == 0, 1.0, norms)[:, None], out=chunk, casting="same_kind")
    return zero_row_count


def normalize_sparse_rows(matrix: Any) -> int:
    """L2-normalize the rows of the CSR array `matrix` in place. Return the number of zero rows."""
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return int(np.count_nonzero(norms == 0))
