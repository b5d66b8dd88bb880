"""The abstract interface of a table. `clp.tables` has the implementations."""

import contextlib
import copy
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from clp.dataset.column import Column, ColumnKind
from clp.dataset.column_format import ColumnFormat
from clp.dataset.origin import TableOrigin
from clp.diagnostics.errors import Diagnostic, InputError, Span, raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.numerics.array_types import Int32Array, PointArray


class NumericMatrix(NamedTuple):
    """Columns of numbers as one array, in which NaN is the only missing value."""

    array: NDArray[Any]
    column_indices: list[int]  # of the requested columns in `array`
    is_copy: bool = False  # if set, the caller may modify `array`


class Table(ABC):
    """A table with named columns. Each column is parsed on first access, so errors in unused ones are never raised."""

    sparse_matrix: Any = None  # the whole table as a CSR array, if the input was a sparse matrix
    has_positional_names = False  # the input had no column names
    pandas_index: Any = None  # the index of the pandas frame that the table came from
    shape_column_name: str | None = None  # the column that holds the shapes of a geographic file or frame
    formatted_column_indices: frozenset[int] = frozenset()  # text columns that the reader formatted from typed numbers

    def __init__(
        self,
        origin: TableOrigin,
        names: Sequence[str],
        n_rows: int,
        *,
        index_names: Iterable[str] = (),
        warnings: Iterable[Diagnostic] = (),
    ) -> None:
        self.origin = origin
        self.names = tuple(names)  # unique
        self.n_rows = n_rows
        self.index_names = frozenset(index_names)  # columns that only number or label the rows
        self.warnings = tuple(warnings)  # about how the file was read
        self.missing_markers: tuple[str, ...] = ()  # cell texts that are treated as missing
        self._columns: dict[str, Column] = {}
        self._attached_columns: dict[str, Column] = {}
        self._components_by_name: dict[str, tuple[str, ...]] = {}  # the component columns of each vector column
        self._expected_kinds: Mapping[str, ColumnKind] = {}
        self._formats: Mapping[str, ColumnFormat] = {}

    @abstractmethod
    def _load_column(self, index: int) -> Column:
        """Build the column at `index` of `names`."""

    @abstractmethod
    def to_frame(self) -> pl.DataFrame:
        """Return all columns with their original values, for copying to an output."""

    @property
    def matrix(self) -> PointArray | None:
        """The whole table, if the input was a numeric array; NaN is its only missing value."""
        return None

    def get_numeric_dtype(self, name: str) -> np.dtype[Any] | None:
        """Return the dtype of column `name` without loading it, or None if it is not stored as numbers."""
        return None if self.matrix is None else self.matrix.dtype

    def get_numeric_matrix(self, names: Sequence[str], may_copy: bool = True) -> NumericMatrix | None:
        """Return the columns `names` as one array, or None if loading them one by one is at least as fast."""
        if self.matrix is None:
            return None
        return NumericMatrix(self.matrix, [self.index_of_column[self.resolve_column_name(name)] for name in names])

    def get_vector_columns(self, name: str) -> tuple[str, ...]:
        """Return the component columns of the vector column `name`, or `()` if there is no such column."""
        return next(
            (
                components
                for column_name, components in self._components_by_name.items()
                if _normalize_name(column_name) == _normalize_name(name)
            ),
            (),
        )

    @property
    def source(self) -> str:
        return self.origin.name

    @cached_property
    def lines(self) -> Int32Array:
        """The line that an editor shows for each row. Where there are no lines, the first row counts as line 2."""
        return self.origin.get_lines(np.arange(self.n_rows, dtype=np.int32))

    def get_span(self, row: int | None = None) -> Span:
        """Return the location of `row`, or of the header if it is None."""
        return self.origin.get_span(row)

    def add_missing_markers(self, markers: Iterable[str]) -> Self:
        """Return a copy in which cells equal to one of `markers` are also missing."""
        added = tuple(marker.strip() for marker in markers)
        if not added:
            return self
        table = copy.copy(self)
        table.missing_markers = self.missing_markers + added
        table._columns = {}
        return table

    def rename_columns(self, names: Sequence[str]) -> Self:
        """Return a copy whose columns are named `names`."""
        table = copy.copy(self)
        table.names = tuple(names)
        table._columns = {}
        table.__dict__.pop("index_of_column", None)
        return table

    def coerce_kinds(self, kinds: Mapping[str, ColumnKind]) -> Self:
        """Return a copy whose columns are parsed as `kinds`, by column name, where possible."""
        table = copy.copy(self)
        table._columns = {}
        table._expected_kinds = {_normalize_name(name): kind for name, kind in kinds.items()}
        return table

    def apply_formats(self, formats: Mapping[str, ColumnFormat]) -> Self:
        """Return a copy in which `formats`, by column name, resolve ambiguous numbers and dates."""
        table = copy.copy(self)
        table._columns = {}
        table._formats = {_normalize_name(name): value for name, value in formats.items()}
        return table

    def get_format(self, name: str) -> ColumnFormat:
        """Return the format under which the user's text in column `name` was parsed."""
        return self._restrict_format(self.resolve_column_name(name), self.get_column(name).format)

    def collect_formats(self) -> dict[str, ColumnFormat]:
        """Return the non-empty format of each column that was loaded so far or that was given a format."""
        formats = {name: self._formats.get(_normalize_name(name)) for name in self.names} if self._formats else {}
        formats |= {name: self.get_format(name) or formats.get(name) for name in self._columns}
        return {name: value for name, value in sorted(formats.items()) if value}

    def _restrict_format(self, name: str, column_format: ColumnFormat) -> ColumnFormat:
        """Drop the decimal separator for a column of typed numbers, whose text is not the user's."""
        is_typed = self.index_of_column.get(name) in self.formatted_column_indices
        return replace(column_format, decimal_separator=None) if is_typed else column_format

    def get_loaded_kinds(self) -> dict[str, ColumnKind]:
        """Return the kind of each column that has been loaded and parses without error."""
        kinds = {}
        for name, column in self._columns.items():
            with contextlib.suppress(InputError):
                kinds[name] = column.kind
        return dict(sorted(kinds.items()))

    def attach_columns(self, columns: Iterable[Column]) -> Self:
        """Return a copy with extra `columns`, such as an estimator's `y`. They shadow those listed in `names`."""
        table = copy.copy(self)
        table._attached_columns = self._attached_columns | {column.name: column for column in columns}
        return table

    @cached_property
    def index_of_column(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def find_column_name(self, name: str, span: Span | None = None) -> str | None:
        """Return the column name that matches `name` case-insensitively, or None. An exact match has priority."""
        if name in self.index_of_column or name in self._attached_columns:
            return name
        key = _normalize_name(name)
        candidates = (candidate for candidate in self.names if len(candidate) == len(key) or not candidate.isascii())
        matches = [candidate for candidate in candidates if _normalize_name(candidate) == key]
        if len(matches) > 1:
            message = f"`{name}` could be any of the columns {format_name_list(matches)}"
            raise_input_error(
                "E421", message, span or self.get_span(), help="write the name in the letter case of the one you mean"
            )
        return matches[0] if matches else None

    def resolve_column_name(self, name: str, span: Span | None = None) -> str:
        """Like `find_column_name`, but raise E420 at `span` for an unknown `name`."""
        column_name = self.find_column_name(name, span)
        if column_name is None:
            hint = suggest_close_match(name, self.names) or f"its columns are {format_name_list(self.names, 12)}"
            raise_input_error("E420", f"{self.source} has no column `{name}`", span or self.get_span(), help=hint)
        return column_name

    def get_column(self, name: str, span: Span | None = None) -> Column:
        """Return the column `name`, loading it on first access. Raises E420 at `span` if there is none."""
        column_name = self.resolve_column_name(name, span)
        if column_name in self._attached_columns:
            return self._attached_columns[column_name]
        if column_name not in self._columns:
            column = self._load_column(self.index_of_column[column_name])
            kind = self._expected_kinds.get(_normalize_name(column_name))
            if self._formats and (column_format := self._formats.get(_normalize_name(column_name))):
                column = column.apply_format(self._restrict_format(column_name, column_format))
            self._columns[column_name] = column if kind is None else column.coerce_kind(kind)
        return self._columns[column_name]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
