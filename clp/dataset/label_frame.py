"""Construction of the output table of cluster labels."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

lazy import pandas as pd
lazy import polars as pl

from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.numerics.array_types import Float64Array, Int32Array
from clp.runtime.fork_proxy import make_fork_safe


@make_fork_safe
def build_label_frame(
    table: Table,
    row_ids: RowIds,
    names: Sequence[str],
    labels: Int32Array,
    keep_columns: bool,
    **extra_columns: Float64Array,
) -> pl.DataFrame:
    """Return the id (all columns with `keep_columns`), the cluster and `extra_columns`.

    An input column whose name collides with an output column gets the suffix `_input`.
    """
    are_names_numeric = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", name) for name in names)
    clusters = pl.Series("cluster", [*map(int, names)] if are_names_numeric else names)
    clusters = clusters.extend_constant(None, 1).gather(labels)  # an outlier indexes the final null
    frame = table.to_frame() if keep_columns else pl.DataFrame()
    if row_ids.ids is not None and not keep_columns:
        frame = pl.DataFrame({row_ids.column_name: row_ids.to_array()})
    leading = [pl.Series(row_ids.column_name, row_ids.to_array())] if row_ids.ids is None else []
    trailing = [clusters, *(pl.Series(name, values) for name, values in extra_columns.items())]
    for name in {column.name for column in (*leading, *trailing)}.intersection(frame.columns):
        candidates = (name + "_input" * count for count in itertools.count(1))
        frame = frame.rename({name: next(other for other in candidates if other not in frame.columns)})
    return pl.DataFrame([*leading, *frame, *trailing])


@make_fork_safe
def build_pandas_frame(
    table: Table,
    row_ids: RowIds,
    names: Sequence[str],
    labels: Int32Array,
    keep_columns: bool,
    **extra_columns: Float64Array,
) -> pd.DataFrame:
    """Return the result of `build_label_frame` as a pandas frame, with the pandas index of `table` if any.

    The index then replaces the column of row numbers, and the columns that were made from its levels.
    """
    frame = build_label_frame(table, row_ids, names, labels, keep_columns, **extra_columns)
    if table.pandas_index is not None:
        levels = table.index_names.intersection(map(str, table.pandas_index.names)) - {"cluster", *extra_columns}
        frame = frame.drop([*levels, *([row_ids.column_name] if row_ids.ids is None else [])], strict=False)
    return pd.DataFrame({column.name: _convert_to_array(column) for column in frame}, index=table.pandas_index)


def _convert_to_array(column: pl.Series) -> Any:
    """Convert `column` for pandas without pyarrow, which polars' own conversion needs. Null integers stay integers."""
    if column.dtype.is_integer() and column.has_nulls():
        return pd.arrays.IntegerArray(
            column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy(writable=True)
        )
    return column.to_list() if column.dtype.is_nested() else column.to_numpy()
