"""Mapping from the rows of a table to source locations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clp.diagnostics.errors import Span
from clp.numerics.array_types import Int32Array


@dataclass(frozen=True, slots=True, eq=False)
class TableOrigin:
    """The source of a table, and the line number of each row in it."""

    name: str  # the path as the user gave it, or a placeholder such as `<array>`
    has_lines: bool = False  # text and spreadsheets have lines to point at; Parquet files and frames do not
    header_line: int = 1
    row_lines: Int32Array | None = None  # None where each row takes one line, straight after the header

    def get_lines(self, rows: ArrayLike) -> Int32Array:
        indices = np.asarray(rows, dtype=np.int32)
        return indices + np.int32(self.header_line + 1) if self.row_lines is None else self.row_lines[indices]

    def get_span(self, row: int | None = None) -> Span:
        """Return the location of `row`, or of the header if it is None."""
        if not self.has_lines:
            return Span(self.name)
        return Span(self.name, self.header_line if row is None else int(self.get_lines(row)))

    def describe_row(self, row: int) -> str:
        """Return `line 5`, or `row 3` if the source has no lines."""
        return f"line {int(self.get_lines(row))}" if self.has_lines else f"row {row}"
