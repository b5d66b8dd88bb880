"""Validation of the optional columns of a links table, whose absence would make a link hard or reverse it."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from clp.dataset.table import Table
from clp.diagnostics.errors import InputError, raise_input_error
from clp.grounding.spelling import is_within_edit_distance
from clp.numerics.array_types import BoolArray, Float64Array

_STANDARD_COLUMNS = ("a", "b", "link", "weight", "confidence")
_MAX_EDIT_DISTANCE = {"weight": 1, "confidence": 2, "link": 1}
_ABBREVIATIONS = {"conf": "confidence", "wt": "weight", "wgt": "weight"}
_SYNONYMS = {"probability": "confidence", "prob": "confidence", "certainty": "confidence", "strength": "weight"}
_QUALIFIERS = re.compile(r"^(?:link|match|edge|pair)(?=.)|(?<=.)(?:score|level|value|percent|pct|type)$")


def validate_column_names(table: Table, is_hard: bool, link_values: Collection[str]) -> None:
    """Raise `InputError` for a column that appears to be a misnamed `weight`, `confidence` or `link` column.

    `is_hard` is whether a line without its own strength is hard. `link_values` are the valid cells of `link`.
    """
    standard_names = {table.find_column_name(name) for name in _STANDARD_COLUMNS}
    aliases = _ABBREVIATIONS | (_SYNONYMS if is_hard else {})
    for name in table.names:
        if name in standard_names or name in table.index_names:
            continue
        key = re.sub(r"[\W\d_]", "", name.casefold())
        stems = (key, _QUALIFIERS.sub("", key))
        for expected_name, max_distance in _MAX_EDIT_DISTANCE.items():
            if table.find_column_name(expected_name) is not None:
                continue
            is_similar = key != "height" and any(
                aliases.get(stem) == expected_name or is_within_edit_distance(stem, expected_name, max_distance)
                for stem in stems
            )
            if expected_name == "link":
                is_similar = _contains_link_values(table, name, link_values, is_similar)
            if is_similar and not table.get_column(name).missing_mask.all():
                message = f"column `{name}` would be ignored, but it looks like the column `{expected_name}`"
                alternative = "remove it" if expected_name == "link" else "to `note` if it does not apply to the links"
                raise_input_error(
                    "E214", message, table.get_span(), help=f"rename it to `{expected_name}`, or {alternative}"
                )


def _contains_link_values(table: Table, name: str, link_values: Collection[str], has_similar_name: bool) -> bool:
    """`same`, `different` and `unknown` can describe other attributes, so they count only under a similar name."""
    if table.get_numeric_dtype(name) is not None:
        return False
    column = table.get_column(name)
    if len(column.first_rows) > 3 * len(link_values):
        return False
    values = {level.lower() for level in column.levels}
    has_keyword = any(value.startswith(("must", "cannot")) for value in values)
    return values.issubset(link_values) and (has_similar_name or has_keyword)


def read_optional_numbers(table: Table, name: str, is_used: BoolArray) -> Float64Array | None:
    """Return column `name`, with NaN for empty cells and for lines outside `is_used`; None if it has no value.

    Raises `InputError` if a used line has a missing-value marker such as `NaN` or `NA` instead of an empty cell.
    """
    if table.find_column_name(name) is None:
        return None
    column = table.get_column(name).coerce_kind("number")
    if len(missing_rows := np.flatnonzero(column.missing_mask & is_used)):
        cells = table.to_frame()[column.name].gather(missing_rows).cast(str).str.strip_chars().fill_null("")
        if len(markers := np.flatnonzero((cells != "").to_numpy())):
            row, marker = int(missing_rows[markers[0]]), cells[int(markers[0])]
            message = f"`{column.name}` must be a number or empty, got `{marker}` in {table.origin.describe_row(row)}"
            notes = [f"{len(markers):,} lines have such a value"] if len(markers) > 1 else []
            help_text = "write a number, or empty the cell to use the statement's strength, which is hard by default"
            raise_input_error("E213", message, table.get_span(row), notes=notes, help=help_text)
    if column.missing_mask.all():
        return None
    try:
        return np.where(is_used, column.numbers, np.nan)
    except InputError as error:
        if error.diagnostic.code not in ("E430", "E433"):
            raise
        # The general help suggests `missing` and `category()`, which do not apply to a links table.
        raise InputError(replace(error.diagnostic, help="write a number in each of these cells")) from None
