"""The abstract interface of a table column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
lazy import polars as pl

from clp.dataset.column_format import ColumnFormat
from clp.dataset.origin import TableOrigin
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array

ColumnKind = Literal["number", "date", "text"]


class Column(ABC):
    """One column. Properties are computed lazily and cached; their arrays are shared and must not be modified.

    Only `kind` and `numbers` can raise, so any column can serve as ids, keys or categories.
    """

    name: str
    origin: TableOrigin

    @property
    @abstractmethod
    def kind(self) -> ColumnKind:
        """Raises for numbers or dates with a few unparsable cells, or with an ambiguous format."""

    @property
    @abstractmethod
    def numbers(self) -> Float64Array:
        """NaN where missing; a date is its days since 1970. Raises for text."""

    @property
    @abstractmethod
    def missing_mask(self) -> BoolArray: ...

    @property
    @abstractmethod
    def texts(self) -> pl.Series:
        """The cells as written, without padding; null where missing."""

    @property
    @abstractmethod
    def integers(self) -> Int64Array | None:
        """The cells, if none is missing and all are canonical integers: `7` and `-7`, but not `007`."""

    @property
    @abstractmethod
    def codes(self) -> Int32Array:
        """Equal for equal cells, from 0 by first appearance; -1 where missing.

        Numbers and dates compare by value, except that `007` is not `7` and long integers are never rounded.
        """

    @abstractmethod
    def get_text(self, row: int) -> str:
        """Return the source text of the cell in `row`, or an empty string if it is missing."""

    def coerce_kind(self, kind: ColumnKind) -> Column:
        """Return the column parsed as `kind` if possible. A few new rows may be too few to infer the kind from."""
        return self

    @property
    def format(self) -> ColumnFormat:
        """The decimal separator or date order under which the cells were parsed; empty if none was needed."""
        return ColumnFormat()

    def apply_format(self, column_format: ColumnFormat) -> Column:
        """Return the column with `column_format` resolving any ambiguity that its own cells leave."""
        return self

    def detect_format(self) -> ColumnFormat:
        """Return the format that this column's own cells prove, ignoring defaults and other columns."""
        return ColumnFormat()

    @cached_property
    def first_rows(self) -> Int64Array:
        """The first row with each code."""
        return find_first_rows(self.codes)

    @cached_property
    def levels(self) -> list[str]:
        """The text of each code."""
        return self.texts.gather(self.first_rows).to_list()

    def format_cell_notes(self, rows: Sequence[int] | Int64Array, max_count: int = 5) -> list[str]:
        """Return diagnostic notes with the location and text of the first `max_count` of `rows`."""
        notes = [f"{self.origin.describe_row(int(row))}: `{self.get_text(int(row))[:60]}`" for row in rows[:max_count]]
        return notes + ([f"and {len(rows) - max_count:,} more"] if len(rows) > max_count else [])


def find_first_rows(codes: Int32Array) -> Int64Array:
    """Return the first row of each code, for `codes` numbered from 0 by first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=np.int32(-1)))
