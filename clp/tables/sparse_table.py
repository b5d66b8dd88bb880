"""The `Table` backed by a SciPy sparse matrix."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
lazy import polars as pl

from clp.dataset.column import Column
from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.tables.typed_columns import TypedColumn


class SparseTable(Table):
    """A sparse table with columns `x0`, `x1` and so on. A column is made dense only if a statement names it."""

    has_positional_names = True

    def __init__(self, data: Any, source: str) -> None:
        if data.ndim != 2 or data.dtype.kind not in "biuf":
            raise_input_error(
                "E410", f"the sparse data has shape {data.shape} and holds {data.dtype}, not rows of real numbers"
            )
        super().__init__(TableOrigin(source), [f"x{index}" for index in range(data.shape[1])], data.shape[0])
        self.sparse_matrix = csr_array(data, dtype=np.float64, copy=True)
        self.sparse_matrix.sum_duplicates()
        self.sparse_matrix.eliminate_zeros()

    def _load_column(self, index: int) -> Column:
        values = self.sparse_matrix[:, [index]].toarray()[:, 0]
        return TypedColumn(self.names[index], self.origin, values, self.missing_markers)

    def to_frame(self) -> pl.DataFrame:
        raise_input_error(
            "E742", "the columns of a sparse matrix cannot be copied to the output", help="that would make it dense"
        )
