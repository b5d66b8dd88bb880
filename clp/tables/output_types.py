"""Conversion of the text columns of a CSV file or workbook to numbers and dates, for typed output formats."""

from typing import Any

import numpy as np
import polars as pl

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError
from clp.tables.date_parsing import MICROSECONDS_PER_DAY
from clp.tables.frame_table import FrameTable

_MAX_EXACT_DIGITS = 15  # of a decimal number that survives conversion to float64
# Spellings that a number would not preserve: a leading zero, a phone number's plus sign, a currency or a percentage.
_LOSSY_SPELLING = r"^-?0\d|^\+|[^\d\s.,'\u2019eE+\u2212-]"


def build_typed_columns(table: Table, id_name: str | None, allow_mixed_types: bool) -> list[pl.Series]:
    """Return the columns of `table.to_frame()`, with numbers and dates in place of their text.

    The column `id_name` is converted only if that preserves every spelling. With `allow_mixed_types`, a column may be
    an Object series: a workbook's cells keep their own types, and cells such as `NA` keep their text.
    """
    columns = table.to_frame().get_columns()
    if not isinstance(table, FrameTable) or not table.origin.has_lines:
        return columns
    typed = []
    for index, texts in enumerate(columns):
        cells = table.get_workbook_cells(index)
        if cells is not None and allow_mixed_types:
            typed.append(pl.Series(texts.name, cells, pl.Object))
        elif cells is not None and all(cell is None or isinstance(cell, str) for cell in cells):
            typed.append(texts)
        else:
            name = table.names[index]
            typed.append(_convert_texts(texts, table.get_column(name), name == id_name, allow_mixed_types))
    return typed


def _convert_texts(texts: pl.Series, column: Column, is_id: bool, allow_mixed_types: bool) -> pl.Series:
    values = _parse_values(column)
    if values is None or (is_id and not values.cast(pl.String).equals(column.texts)):
        return texts
    marker_mask = values.is_null() & (texts.str.strip_chars() != "").fill_null(False)
    if not (allow_mixed_types and marker_mask.any()):
        return values.alias(texts.name)
    cells: list[Any] = [
        text if is_marker else value for value, text, is_marker in zip(values, texts, marker_mask, strict=True)
    ]
    return pl.Series(texts.name, cells, pl.Object)


def _parse_values(column: Column) -> pl.Series | None:
    """Return the numbers or dates of `column`, null where missing; None if it must stay text."""
    try:
        if column.kind == "text" or column.missing_mask.all():
            return None
    except InputError:
        return None
    numbers = pl.Series(column.numbers, nan_to_null=True)
    if column.kind == "date":
        times = (numbers * MICROSECONDS_PER_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return times.cast(pl.Date) if (numbers == numbers.round()).all() else times
    if column.integers is not None:
        return pl.Series(column.integers)
    texts = column.texts
    is_long_integer = (numbers.abs() >= 10.0**_MAX_EXACT_DIGITS) & ~texts.str.contains("[eE]")
    if texts.str.contains(_LOSSY_SPELLING).any() or is_long_integer.any() or np.isinf(column.numbers).any():
        return None
    return numbers.cast(pl.Int64) if texts.str.contains(r"^-?\d+$").all() else numbers
