"""Missing-value markers, such as `NA` and `NULL`, in text columns that identify rows or groups."""

from collections.abc import Collection, Sequence

from clp.dataset.column import Column
from clp.dataset.row_ids import RowIds
from clp.diagnostics.errors import raise_input_error
from clp.tables.text_columns import TextColumn

# What R, pandas, Excel and databases write. The match is case-sensitive: `Nan`, `Nat` and `Null` are names.
_MARKERS = ("NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
_AMBIGUOUS_WORDS = ("None", "none", "NONE")
_CODE_PATTERNS = {"NA": r"^[A-Z]{2,5}$", "na": r"^[a-z]{2}$"}  # among such codes, the marker may be a code too
_CANDIDATES = (*_MARKERS, *_AMBIGUOUS_WORDS, "na")


def mask_key_markers(column: Column, declared_markers: Sequence[str], known_values: Collection[str] = ()) -> Column:
    """Return `column` with its missing-value markers as missing cells, for use as keys or group names.

    `declared_markers` come from the `missing` statements; the empty string disables detection. A marker in
    `known_values` stays a value. Raises `InputError` for a marker that may be a value, such as `NA` among countries.
    """
    markers = [marker for marker in _find_markers(column, declared_markers) if marker not in known_values]
    for marker in markers:
        if marker not in declared_markers and _is_ambiguous(column, marker):
            row = int((column.texts == marker).arg_max() or 0)
            message = f"`{marker}` in column `{column.name}` could be a value or a missing cell"
            help_text = f'if it is a missing cell, add `missing "{marker}"`; if it is a value, add `missing ""`'
            raise_input_error("E451", message, column.origin.get_span(row), help=help_text)
    return _mask_markers(column, markers)


def mask_id_markers(column: Column, declared_markers: Sequence[str]) -> Column:
    """Return an id column with its unambiguous markers as missing cells. No id may be missing, so others are ids."""
    markers = _find_markers(column, declared_markers)
    return _mask_markers(column, [marker for marker in markers if not _is_ambiguous(column, marker)])


def mask_reference_markers(column: Column, row_ids: RowIds) -> Column:
    """Return a column that refers to `row_ids`, in which each marker that is not a row's id is a missing cell."""
    markers = [marker for marker in _find_markers(column, ()) if row_ids.find_row(marker) is None]
    return _mask_markers(column, markers)


def mask_relation_markers(column: Column, declared_markers: Sequence[str], row_ids: RowIds) -> Column:
    """Like `mask_key_markers`, for a column that may refer to `row_ids`: a marker that is an id stays a value."""
    ids = [marker for marker in _find_markers(column, declared_markers) if row_ids.find_row(marker) is not None]
    return mask_key_markers(column, declared_markers, ids)


def _find_markers(column: Column, declared_markers: Sequence[str]) -> list[str]:
    if not isinstance(column, TextColumn) or "" in declared_markers or column.integers is not None:
        return []
    texts = column.texts
    return texts.filter(texts.is_in(_CANDIDATES)).unique(maintain_order=True).to_list()


def _is_ambiguous(column: Column, marker: str) -> bool:
    if marker not in _CODE_PATTERNS:
        return marker in _AMBIGUOUS_WORDS
    values = column.texts.drop_nulls().unique()
    values = values.filter(~values.is_in(_CANDIDATES))
    code_count = int(values.str.contains(_CODE_PATTERNS[marker]).sum())
    return 2 * code_count >= max(len(values), 1)


def _mask_markers(column: Column, markers: Sequence[str]) -> Column:
    return column.add_missing_markers(tuple(markers)) if markers and isinstance(column, TextColumn) else column
