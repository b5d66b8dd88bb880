"""Columns whose values are already numbers or dates."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from clp.dataset.column import Column, ColumnKind
from clp.dataset.column_format import ColumnFormat
from clp.dataset.origin import TableOrigin
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.tables.column_codes import factorize_values, parse_numeric_markers
from clp.tables.date_parsing import MICROSECONDS_PER_DAY
lazy from clp.tables.text_columns import TextColumn

MAX_EXACT_INTEGER = 2**53  # float64 holds every integer below this


class TypedColumn(Column):
    """Numbers or `datetime64` values from an array, a frame or a Parquet file."""

    def __init__(
        self,
        name: str,
        origin: TableOrigin,
        values: NDArray[Any],
        missing_markers: Sequence[str],
        null_mask: BoolArray | None = None,
    ) -> None:
        self.name = name
        self.origin = origin
        self._values = values
        self._missing_markers = missing_markers
        self._null_mask = null_mask

    @property
    def kind(self) -> ColumnKind:
        return "date" if self._values.dtype.kind == "M" else "number"

    @cached_property
    def missing_mask(self) -> BoolArray:
        missing = np.isnan(self._values) if self._null_mask is None else np.isnan(self._values) | self._null_mask
        if self._missing_markers and self.kind == "date":
            missing |= np.isin(_format_dates(self._values), self._missing_markers)
        elif self._missing_markers:
            for number in parse_numeric_markers(self._missing_markers):
                missing |= self._values == number
        return missing

    @cached_property
    def numbers(self) -> Float64Array:
        if self.kind == "date":
            numbers = self._values.astype("datetime64[us]").view(np.int64) / MICROSECONDS_PER_DAY
        else:
            numbers = self._values.astype(np.float64, copy=False)
        return np.where(self.missing_mask, np.nan, numbers) if self.missing_mask.any() else numbers

    @cached_property
    def integers(self) -> Int64Array | None:
        values = self._values
        if self.kind == "date" or self.missing_mask.any():
            return None
        if values.dtype.kind == "f":
            is_exact = bool(_compute_exact_integer_mask(values).all())
        else:
            is_exact = values.dtype != np.uint64 or values.max(initial=0) < 2**63
        return values.astype(np.int64, copy=False) if is_exact else None

    @cached_property
    def codes(self) -> Int32Array:
        return factorize_values(self._values, self.missing_mask)

    @cached_property
    def texts(self) -> pl.Series:
        values = self._values
        texts = pl.Series(self.name, _format_dates(values) if self.kind == "date" else values).cast(pl.String)
        if values.dtype.kind == "f":
            texts = texts.str.strip_suffix(".0")
        return texts.scatter(np.flatnonzero(self.missing_mask), None)

    def get_text(self, row: int) -> str:
        return self.texts[row] or ""

    def coerce_kind(self, kind: ColumnKind) -> Column:
        return TextColumn(self.name, self.origin, self.texts, (), ".").coerce_kind(kind) if kind == "text" else self


class ParsedColumn(Column):
    """Numbers that the CSV reader parsed directly. Their source text is read only on demand."""

    def __init__(self, parsed: TypedColumn, read_text_column: Callable[[], Column]) -> None:
        self.name = parsed.name
        self.origin = parsed.origin
        self._parsed = parsed
        self._read_text_column = read_text_column

    @cached_property
    def _text_column(self) -> Column:
        return self._read_text_column()

    @property
    def kind(self) -> ColumnKind:
        return "number"

    @property
    def numbers(self) -> Float64Array:
        return self._parsed.numbers

    @property
    def missing_mask(self) -> BoolArray:
        return self._parsed.missing_mask

    @property
    def texts(self) -> pl.Series:
        return self._text_column.texts

    @property
    def integers(self) -> Int64Array | None:
        return self._text_column.integers

    @property
    def codes(self) -> Int32Array:
        return self._text_column.codes

    def get_text(self, row: int) -> str:
        return self._text_column.get_text(row)

    def coerce_kind(self, kind: ColumnKind) -> Column:
        return self._text_column.coerce_kind(kind) if kind == "text" else self

    @property
    def format(self) -> ColumnFormat:
        return ColumnFormat(".") if (self.numbers > np.floor(self.numbers)).any() else ColumnFormat()

    def apply_format(self, column_format: ColumnFormat) -> Column:
        return self._text_column.apply_format(column_format) if column_format.decimal_separator == "," else self

    def detect_format(self) -> ColumnFormat:
        return self._text_column.detect_format()


def _compute_exact_integer_mask(values: Float64Array) -> BoolArray:
    return (np.abs(values, dtype=np.float64) < MAX_EXACT_INTEGER) & (values == np.rint(values))


def _format_dates(values: NDArray[np.datetime64]) -> NDArray[np.str_]:
    return np.datetime_as_string(values, unit="auto")
