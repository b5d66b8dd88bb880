"""A NumPy array of numbers as a table, without a copy and without polars."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from clp.dataset.column import Column
from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.numerics.array_types import PointArray
from clp.tables.typed_columns import TypedColumn


class ArrayTable(Table):
    """A table backed by a 2-D numeric array. The columns are named `x0`, `x1` and so on, as in scikit-learn."""

    has_positional_names = True

    def __init__(self, array: NDArray[Any], source: str) -> None:
        super().__init__(TableOrigin(source), [f"x{index}" for index in range(array.shape[1])], len(array))
        self._array = array

    @property
    def matrix(self) -> PointArray | None:
        return None if self.missing_markers else self._array

    def _load_column(self, index: int) -> Column:
        values = np.ascontiguousarray(self._array[:, index])
        return TypedColumn(self.names[index], self.origin, values, self.missing_markers)

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self._array, schema=self.names, orient="row", nan_to_null=True)
