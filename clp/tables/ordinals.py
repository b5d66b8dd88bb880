"""Ranks of the cells of an ordinal column."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from clp.dataset.column import Column
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.numerics.array_types import Float64Array
from clp.tables.number_parsing import MISSING_MARKERS


def normalize_level(level: str) -> str:
    """Return the key under which two spellings of a level are equal: NFC, and `3` for `3.0`."""
    return unicodedata.normalize("NFC", level).replace("\u00a0", " ").removesuffix(".0")


def compute_ranks(column: Column, levels: Sequence[str]) -> Float64Array:
    """Return the index in `levels` of each cell, shape (rows,), with NaN for a missing cell.

    Raises `InputError` if a cell is not in `levels`.
    """
    rank_by_level = {normalize_level(level): rank for rank, level in enumerate(levels)}
    if any(level.lower() in MISSING_MARKERS for level in levels):  # a listed `None` is a level, not a missing value
        column = column.coerce_kind("text")
    ranks = np.array([*(rank_by_level.get(normalize_level(level), -1) for level in column.levels), np.nan])
    if len(unlisted := np.flatnonzero(ranks < 0)):
        values = [column.levels[code][:40] for code in unlisted]
        message = f"column `{column.name}` contains {format_name_list(values, 5)}, which its `order` does not list"
        escaped_value = column.levels[unlisted[0]].replace('"', '""')
        raise_input_error(
            "E236",
            message,
            column.origin.get_span(int(column.first_rows[unlisted[0]])),
            notes=[f"the order is {format_name_list(levels, 12)}"],
            help=f'correct the cell, add the value to the order, or add `missing "{escaped_value}"`',
        )
    return ranks[column.codes]
