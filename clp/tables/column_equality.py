"""Equality of cells across columns of different types."""

from collections.abc import Sequence

import numpy as np
lazy import polars as pl

from clp.dataset.column import Column
from clp.dataset.row_ids import normalize_unicode
from clp.numerics.array_types import Int32Array
from clp.tables.column_codes import build_numeric_keys, factorize_texts
from clp.tables.text_columns import TextColumn


def build_equality_keys(column: Column) -> pl.Series:
    """Return one string per level of `column`, identical for equal cells of any column."""
    texts = column.texts.gather(column.first_rows)
    numbers = column.numbers_or_none if isinstance(column, TextColumn) else column.numbers
    if numbers is None:
        return normalize_unicode(texts)
    return build_numeric_keys(texts, pl.Series(numbers[column.first_rows]))


def factorize_columns(columns: Sequence[Column]) -> list[Int32Array]:
    """Return the codes of each of `columns` in one shared numbering; a missing cell is -1."""
    keys = [build_equality_keys(column) for column in columns]
    parts = np.split(factorize_texts(pl.concat(keys)), np.cumsum([len(part) for part in keys])[:-1])
    return [np.append(part, np.int32(-1))[column.codes] for part, column in zip(parts, columns, strict=True)]
