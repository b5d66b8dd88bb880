"""The result of `clp.predict`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from clp.dataset.label_frame import build_label_frame, build_pandas_frame
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array, Int32Array
lazy from clp.report.notebook import render_notebook_html
lazy from clp.report.prediction_text import format_prediction


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The labels of new rows. Row i is in the cluster named `names[labels[i]]`, as in a `Result`."""

    table: Table
    row_ids: RowIds
    labels: Int32Array
    names: tuple[str, ...]
    distances: Float64Array  # from each row to its cluster
    reassigned_count: int = 0  # rows that `label` rules assign to a cluster other than the nearest
    warnings: tuple[Diagnostic, ...] = ()
    notes: tuple[str, ...] = ()  # summary lines

    @property
    def sizes(self) -> Any:
        """The row count of each cluster, shape (k,)."""
        return np.bincount(self.labels, minlength=len(self.names))

    def to_frame(self, keep_columns: bool = False, distances: bool = False) -> pl.DataFrame:
        """Return the id and cluster of each row, in input order.

        `keep_columns` adds the input columns, and `distances` adds a `distance` column.
        """
        extra_columns = {"distance": self.distances} if distances else {}
        return build_label_frame(self.table, self.row_ids, self.names, self.labels, keep_columns, **extra_columns)

    def to_pandas(self, keep_columns: bool = False, distances: bool = False) -> pd.DataFrame:
        """Return `to_frame` as a pandas frame, which has the data's index if the data was a pandas frame."""
        extra_columns = {"distance": self.distances} if distances else {}
        return build_pandas_frame(self.table, self.row_ids, self.names, self.labels, keep_columns, **extra_columns)

    def _repr_html_(self) -> str:
        return render_notebook_html(format_prediction(self), self.warnings)

    def __repr__(self) -> str:
        return f"<Prediction: {format_count(len(self.labels), 'row')}, k={len(self.names)}>"
