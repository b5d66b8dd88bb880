"""The `Table` backed by a polars frame, used for every input except numeric arrays and sparse matrices."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clp.dataset.column import Column
from clp.dataset.origin import TableOrigin
from clp.dataset.table import NumericMatrix, Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.numerics.interleave import interleave_columns
from clp.tables.arrow import as_categorical, convert_arrow_table, decode_extension, format_uuids
from clp.tables.number_parsing import DecimalSeparator
from clp.tables.text_columns import TextColumn
from clp.tables.typed_columns import ParsedColumn, TypedColumn

_MIN_MATRIX_CELLS = 1 << 18
_CHUNK_CELLS = 1 << 22
_MIN_CHUNK_ROWS = 1 << 14

# What pandas, R and Arrow call a column that had no name.
_UNNAMED_PATTERN = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__|__null_dask_index__")


class FrameTable(Table):
    """A table backed by a polars frame. A column of equal-length numeric lists becomes one column per component.

    `read_texts` maps series names in `frame` to the source text that those series were parsed from.
    `formatted_series` names the series whose text was formatted from Python numbers.
    """

    workbook_rows: dict[int, list[Any]] | None = None  # the typed cells of each line, if read from a workbook

    def __init__(
        self,
        frame: pl.DataFrame,
        header_cells: Sequence[str],
        origin: TableOrigin,
        *,
        decimal_separator: DecimalSeparator | None = ".",
        read_texts: Callable[[list[str]], pl.DataFrame] | None = None,
        index_names: Iterable[str] = (),
        warnings: Iterable[Diagnostic] = (),
        formatted_series: Collection[str] = (),
    ) -> None:
        header_cells = [" ".join(header_cell.split()) for header_cell in header_cells]
        names = [header_cell or f"column_{column_index + 1}" for column_index, header_cell in enumerate(header_cells)]
        _validate_unique_names(names, origin.get_span())
        unnamed = [
            names[index]
            for index, header_cell in enumerate(header_cells)
            if _UNNAMED_PATTERN.fullmatch(header_cell) and (header_cell or not index)
        ]
        self._series = [decode_extension(series) for series in frame.get_columns()]
        self._decimal_separator = decimal_separator
        self._read_texts = read_texts
        self._frame_names = names
        self._sources: list[pl.Series | tuple[VectorColumn, int]] = []
        existing_names = set(names)
        components_by_name = {}
        for name, series in zip(names, self._series, strict=True):
            vectors = VectorColumn.from_series(series)
            component_names = tuple(f"{name}_{index}" for index in range(vectors.width if vectors else 0))
            if vectors is not None and existing_names.isdisjoint(component_names):
                components_by_name[name] = component_names
                self._sources += [(vectors, index) for index in range(vectors.width)]
            else:
                self._sources.append(series)
        names = [component for name in names for component in components_by_name.get(name, (name,))]
        index_names = {" ".join(name.split()) for name in index_names}.intersection(names)
        super().__init__(origin, names, frame.height, index_names=[*index_names, *unnamed], warnings=warnings)
        self._components_by_name = components_by_name
        self.formatted_column_indices = frozenset(
            column_index
            for column_index, source in enumerate(self._sources)
            if isinstance(source, pl.Series)
            and (source.name in formatted_series or source.dtype in (pl.Decimal, pl.Object))
        )
        self._uncalculated_cells: dict[int, str] = {}

    def get_numeric_dtype(self, name: str) -> np.dtype[Any] | None:
        source = self._sources[self.index_of_column[self.resolve_column_name(name)]]
        if isinstance(source, tuple):
            return source[0].dtype
        if source.dtype.is_float() or source.dtype.is_integer():
            return np.dtype(np.float32 if source.dtype in (pl.Float32, pl.Float16) else np.float64)
        return None

    def get_numeric_matrix(self, names: Sequence[str], may_copy: bool = True) -> NumericMatrix | None:
        dtypes = [self.get_numeric_dtype(name) for name in names]
        # A small table is processed column by column, as its CSV is, so that both give bit-identical statistics.
        if (
            self.missing_markers
            or any(dtype is None for dtype in dtypes)
            or len(names) * self.n_rows < _MIN_MATRIX_CELLS
        ):
            return None
        if self._read_texts is not None and any(
            column_format.decimal_separator == "," for column_format in self._formats.values()
        ):
            return None  # the CSV reader parsed these numbers with a decimal point
        sources: list[Any] = [self._sources[self.index_of_column[self.resolve_column_name(name)]] for name in names]
        vector_columns = {source[0] if isinstance(source, tuple) else None for source in sources}
        if len(vector_columns) == 1 and None not in vector_columns:
            return NumericMatrix(sources[0][0].array, [index for _, index in sources])
        if not may_copy:
            return None
        array = np.empty((self.n_rows, len(names)), np.result_type(*set(filter(None, dtypes))))
        columns = [source[0].array[:, source[1]] if isinstance(source, tuple) else source for source in sources]
        chunk_size = max(_MIN_CHUNK_ROWS, _CHUNK_CELLS // len(names))  # avoids rechunking the polars columns
        for start in range(0, self.n_rows, chunk_size):
            chunks = [np.asarray(column[start : start + chunk_size]) for column in columns]
            interleave_columns(list(enumerate(chunks)), array[start : start + chunk_size])
        return NumericMatrix(array, list(range(len(names))), True)

    def _load_column(self, column_index: int) -> Column:
        name = self.names[column_index]
        series = self._sources[column_index]
        if (cell := self._uncalculated_cells.get(column_index)) is not None:
            message = f"the formula in cell {cell} of column `{name}` has no saved value"
            help_text = "recalculate the workbook in a spreadsheet program and save it, or `ignore` the column"
            raise_input_error("E424", message, self.get_span(), help=help_text)
        if isinstance(series, tuple):
            return TypedColumn(name, self.origin, series[0].array[:, series[1]], self.missing_markers)
        series = to_series(series.to_list()) if series.dtype == pl.Object else format_uuids(series)
        if series.dtype == pl.String:
            return TextColumn(name, self.origin, series, self.missing_markers, self._decimal_separator)
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            message = f"column `{name}` holds {series.dtype.base_type()} values"
            help_text = "only numeric lists of equal length are supported; exclude the column with `ignore`"
            raise_input_error("E434", message, self.get_span(), help=help_text)
        if self._read_texts is not None:
            parsed = TypedColumn(name, self.origin, series.to_numpy(), self.missing_markers)
            return ParsedColumn(parsed, partial(self._read_text_column, column_index))
        return self._convert_typed_series(name, series)

    def _convert_typed_series(self, name: str, series: pl.Series) -> Column:
        dtype = series.dtype
        if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
            null_mask = series.is_null().to_numpy() if series.has_nulls() else None
            return TypedColumn(name, self.origin, series.fill_null(0).to_numpy(), self.missing_markers, null_mask)
        if dtype in (pl.Duration, pl.Time):
            seconds = series.cast(pl.Duration("us")).cast(pl.Int64) / 1e6
            return TypedColumn(name, self.origin, seconds.to_numpy(), self.missing_markers)
        if dtype.is_float() or dtype.is_temporal():
            return TypedColumn(name, self.origin, series.to_numpy(), self.missing_markers)
        column = TextColumn(name, self.origin, series.cast(pl.String), self.missing_markers, self._decimal_separator)
        return column.coerce_kind("text") if dtype in (pl.Categorical, pl.Enum) else column

    def _read_text_column(self, column_index: int) -> Column:
        assert self._read_texts is not None
        texts = self._read_texts([self._series[column_index].name]).to_series()
        return TextColumn(self.names[column_index], self.origin, texts, self.missing_markers, self._decimal_separator)

    def set_uncalculated_cells(self, cells: dict[int, str]) -> None:
        """Make it an error to use the columns of `cells`, which maps a sheet's column index to a cell such as `C2`."""
        sheet_columns = enumerate(int(series.name) for series in self._series)
        self._uncalculated_cells = {
            column_index: cells[index] for column_index, index in sheet_columns if index in cells
        }
        self._columns = {}

    def get_workbook_cells(self, column_index: int) -> list[Any] | None:
        """Return the typed cells of a column, None where empty; or None if the table is not from a workbook."""
        if self.workbook_rows is None:
            return None
        sheet_column = int(self._series[column_index].name)  # `collect_records` names each series by its cell index
        cells = (self.workbook_rows[line][sheet_column] for line in self.lines.tolist())
        return [None if cell == "" else cell for cell in cells]

    def to_frame(self) -> pl.DataFrame:
        frame = pl.DataFrame(self._series)
        parsed = [series.name for series in self._series if series.dtype != pl.String]
        if self._read_texts is not None and parsed:
            frame = frame.with_columns(self._read_texts(parsed))
        frame.columns = self._frame_names
        if (name := self.shape_column_name) is not None:
            frame = frame.with_columns(self.get_column(name).texts.alias(name))
        return frame


def build_table_from_columns(
    columns: Sequence[tuple[Any, Any]],
    source: str,
    index_names: Iterable[str] = (),
    convert: Callable[[Any], pl.Series] | None = None,
) -> Table:
    """Build a table from `columns`, pairs of a column name and an array, list or series.

    `convert` turns one column's values into a series; the default is `to_series`.
    """
    series = [
        (convert or to_series)(values).alias(str(column_index)) for column_index, (_, values) in enumerate(columns)
    ]
    if len({len(column) for column in series}) > 1:
        raise_input_error("E410", "the columns differ in length", Span(source))
    header_cells = [str(header_cell) for header_cell, _ in columns]
    formatted = {
        column.name
        for column, (_, values) in zip(series, columns, strict=True)
        if column.dtype == pl.String and _has_fractional_numbers(values)
    }
    return FrameTable(
        pl.DataFrame(series), header_cells, TableOrigin(source), index_names=index_names, formatted_series=formatted
    )


def _has_fractional_numbers(values: Any) -> bool:
    """Return whether `values` holds Python objects, among them a Decimal or a float other than NaN."""
    if str(getattr(values, "dtype", "object")) != "object" and not str(values.dtype).startswith("decimal"):
        return False
    return any(isinstance(cell, Decimal) or (isinstance(cell, float) and not math.isnan(cell)) for cell in values)


def build_table_from_pandas(frame: Any, source: str) -> Table:
    """Convert a pandas frame. A named index becomes a column that rules can use, but not a default feature."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name).to_series()) for name in levels] + list(frame.items())
    table = build_table_from_columns(columns, source, map(str, levels), _convert_pandas_series)
    table.pandas_index = frame.index
    return table


def build_table_from_arrow(data: Any, source: str) -> Table:
    """Convert a pyarrow Table or RecordBatch, restoring the index if it was made from a pandas frame."""
    _validate_unique_names(data.column_names, Span(source))
    frame, index_names = convert_arrow_table(data, source)
    return FrameTable(frame, frame.columns, TableOrigin(source), index_names=index_names)


def to_series(values: Any) -> pl.Series:
    """Convert `values` to a series. Numeric and date arrays keep their dtype; Python objects become strings."""
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufU":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    cells = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if (vectors := _stack_vectors(cells)) is not None:
        return pl.Series(vectors)
    try:
        return pl.Series(cells, dtype=pl.String)
    except TypeError, ValueError:
        return pl.Series([_format_cell(cell) for cell in cells], dtype=pl.String)


def _stack_vectors(cells: list[Any]) -> Any:
    """Return `cells` as a 2-D array if they are numeric lists of equal length, otherwise None."""
    first = next((cell for cell in cells if cell is not None), None)
    if not isinstance(first, list | tuple | np.ndarray):
        return None
    try:
        missing_vector = np.full(np.shape(first), np.nan, np.float32)
        array = np.array([missing_vector if cell is None else cell for cell in cells])
    except ValueError:
        return None
    return array if array.ndim == 2 and array.dtype.kind in "iuf" else None


def _format_cell(cell: Any) -> str | None:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _convert_pandas_series(values: Any) -> pl.Series:
    """Convert a pandas series to polars, preserving nulls. Times with a zone become UTC."""
    # Through NumPy, because polars' own conversion needs pyarrow for text and nullable columns.
    if values.dtype.name == "category":
        categories = pl.Series([_format_cell(category) for category in values.cat.categories] + [None], dtype=pl.String)
        return as_categorical(categories).gather(values.cat.codes.to_numpy().astype(np.int64))
    if values.dtype.name.startswith("period["):
        values = values.dt.start_time
    if values.dtype.kind == "M" and getattr(values.dtype, "tz", None) is not None:
        values = values.dt.tz_convert(None)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return to_series(values.to_numpy())
    null_mask = values.isna().to_numpy()
    if values.dtype.kind in "iuf" and hasattr(values.dtype, "numpy_dtype"):
        filled = values.to_numpy(dtype=values.dtype.numpy_dtype, na_value=0)
        return pl.Series(filled).scatter(np.flatnonzero(null_mask), None)
    return to_series(np.where(null_mask, None, values.astype(object).to_numpy()))


def _validate_unique_names(names: Sequence[str], span: Span) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise_input_error("E411", f"{count} columns are called `{name}`", span, help="make the column names unique")


class VectorColumn:
    """A column whose cells are numeric lists of length `width`."""

    def __init__(self, series: pl.Series, width: int) -> None:
        self._series, self.width = series, width
        inner = series.dtype.inner  # type: ignore[attr-defined]
        self.dtype = np.dtype(np.float32 if inner in (pl.Float32, pl.Float16) else np.float64)

    @staticmethod
    def from_series(series: pl.Series) -> VectorColumn | None:
        """Return None unless the cells of `series` are nonempty numeric lists of equal length."""
        dtype = series.dtype
        if not isinstance(dtype, pl.List | pl.Array) or not dtype.inner.is_numeric():
            return None
        widths = [dtype.size] if isinstance(dtype, pl.Array) else series.list.len().drop_nulls().unique().to_list()
        return VectorColumn(series, widths[0]) if len(widths) == 1 and widths[0] else None

    @cached_property
    def array(self) -> NDArray[Any]:
        """Shape (rows, width), with NaN where missing. A contiguous float column is not copied."""
        present = self._series.drop_nulls() if self._series.has_nulls() else self._series
        flat = present.explode().cast(pl.Float32 if self.dtype == np.float32 else pl.Float64)
        vectors = flat.to_numpy()[: len(present) * self.width].reshape(-1, self.width)
        if present is self._series:
            return vectors
        array = np.full((len(self._series), self.width), np.nan, self.dtype)
        array[self._series.is_not_null().to_numpy()] = vectors
        return array
