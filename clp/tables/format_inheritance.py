"""Formats for a secondary table, such as a relation, whose own cells leave its numbers or dates ambiguous."""

from collections.abc import Iterable

from clp.dataset.column_format import ColumnFormat
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError


def inherit_formats(table: Table, data: Table) -> Table:
    """Return `table` with the decimal separator and date order of `data` wherever no cell of `table` proves one.

    Both must be text files or workbooks; otherwise `table` is returned unchanged.
    """
    if not (table.origin.has_lines and data.origin.has_lines):
        return table
    ambiguous_names = [name for name in table.names if _is_ambiguous(table, name)]
    if not ambiguous_names:
        return table
    table_format = _detect_common_format(table)
    data_format = _detect_common_format(data.apply_formats({}))  # a copy, since `data` records the columns in use
    column_format = ColumnFormat(
        table_format.decimal_separator or data_format.decimal_separator,
        table_format.date_order or data_format.date_order,
    )
    return table.apply_formats(dict.fromkeys(ambiguous_names, column_format))


def _is_ambiguous(table: Table, name: str) -> bool:
    column = table.get_column(name)
    try:
        if column.integers is not None or column.kind == "text":
            return False
    except InputError as error:
        return error.diagnostic.code in ("E431", "E432")
    return bool(table.get_format(name)) and not column.detect_format()


def _detect_common_format(table: Table) -> ColumnFormat:
    """Return the separator and order that the user's text in `table` proves; None where columns disagree."""
    names = (name for index, name in enumerate(table.names) if index not in table.formatted_column_indices)
    formats = [table.get_column(name).detect_format() for name in names]
    return ColumnFormat(
        _get_only_value(column_format.decimal_separator for column_format in formats),
        _get_only_value(column_format.date_order for column_format in formats),
    )


def _get_only_value[T](values: Iterable[T | None]) -> T | None:
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None
