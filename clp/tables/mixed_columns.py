"""Detection of text columns that are numbers or dates mixed with placeholders, bounds or units."""

import re
from typing import NoReturn

import numpy as np

from clp.dataset.column import Column
from clp.diagnostics.errors import raise_input_error
from clp.tables.date_parsing import is_date_like
from clp.tables.number_parsing import MISSING_MARKERS, list_decimal_separators

_SAMPLE_SIZE = 200
_MAX_ORDINAL_LEVELS = 10  # a scale such as `0`, `1`, `2`, `3+` with up to this many numbers is a category
_CITED_CELL_COUNT = 5
_PLACEHOLDER = re.compile(
    r"[\W_]+|#.*[!?]|unknown|missing|refused|pending|tb[acd]|n\.?d\.?|bdl|<?\s*lo[dq]|not \w+|no data", re.IGNORECASE
)
_BOUND = re.compile(r"[<>≤≥~]=?\s*-?[\d.,]+|[\d.,]+\s*[+*]")
_QUANTITY = re.compile(r"-?\d[\d.,]*\s?(?:[kmcµ]?[gml]|lbs?|oz|mi|ft|mph|km/h|°[CF]?|m?s|min|h|[kM]Wh?|[KMGT]B|m[2²])")


def validate_text_column(column: Column) -> None:
    """Raise E435 if the text `column` is a measurement that would be dropped or one-hot encoded because of some cells.

    The check reads a sample of the rows and of the distinct values.
    """
    present_rows = np.flatnonzero(~column.missing_mask)
    rows = np.union1d(present_rows[:: max(1, len(present_rows) // _SAMPLE_SIZE)], column.first_rows[:_SAMPLE_SIZE])
    cells = dict(zip(rows.tolist(), column.texts.gather(rows).to_list(), strict=True))
    cells = {row: text for row, text in cells.items() if text.lower() not in MISSING_MARKERS}
    levels = set(cells.values())
    for kind, is_valid in (("numbers", list_decimal_separators), ("dates", is_date_like)):
        valid_levels = {text for text in levels if is_valid(text)}
        invalid_levels = levels - valid_levels
        invalid_rows = [row for row, text in cells.items() if text in invalid_levels]
        if not invalid_rows:
            return
        if len(valid_levels) > 1 and all(map(_PLACEHOLDER.fullmatch, invalid_levels)):
            _raise_mixed_column(column, kind, invalid_rows, is_placeholder=True)
        numeric_levels = {text for text in invalid_levels if _BOUND.fullmatch(text) or _QUANTITY.fullmatch(text)}
        measured_levels = valid_levels | numeric_levels if kind == "numbers" else valid_levels
        word_levels = {text for text in levels - measured_levels if not _PLACEHOLDER.fullmatch(text)}
        if len(measured_levels) > max(_MAX_ORDINAL_LEVELS, 2 * len(word_levels)) or (
            kind == "numbers" and len(valid_levels) > 1 and not word_levels and _has_fractions(measured_levels)
        ):
            _raise_mixed_column(column, kind, invalid_rows, is_placeholder=not numeric_levels)


def _has_fractions(levels: set[str]) -> bool:
    return any(re.search(r"\d[.,]\d", text) for text in levels)


def _raise_mixed_column(column: Column, kind: str, invalid_rows: list[int], is_placeholder: bool) -> NoReturn:
    name = column.name
    first_text = column.get_text(invalid_rows[0])[:60]
    fix = f'add `missing "{first_text}"`' if is_placeholder else f"rewrite these cells as plain {kind}"
    help_text = f"{fix}, use the column as a `category()`, or exclude it with `ignore`"
    message = f"column `{name}` holds {kind}, but cells such as `{first_text}` cannot be parsed"
    notes = column.format_cell_notes(invalid_rows[:_CITED_CELL_COUNT])
    raise_input_error("E435", message, column.origin.get_span(invalid_rows[0]), notes=notes, help=help_text)
