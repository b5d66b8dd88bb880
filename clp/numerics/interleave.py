"""Cache-friendly copying of columns into a row-major matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import PointArray

_TILE_CELLS = 1 << 15
_COLUMN_BATCH_SIZE = 16  # columns that are transposed together


def interleave_columns(columns: Sequence[tuple[int, NDArray[Any]]], out: PointArray) -> None:
    """Copy each (column index, values) pair in `columns` into the row-major matrix `out`."""
    step = _TILE_CELLS // _COLUMN_BATCH_SIZE + 8  # a power of two would map a tile's rows to one cache set
    for first in range(0, len(columns), _COLUMN_BATCH_SIZE):
        indices, batch = zip(*columns[first : first + _COLUMN_BATCH_SIZE], strict=True)
        is_contiguous = indices == tuple(range(indices[0], indices[0] + len(batch)))
        selection = slice(indices[0], indices[-1] + 1) if is_contiguous else list(indices)
        for start in range(0, len(out), step):
            out[start : start + step, selection] = np.array([values[start : start + step] for values in batch]).T
