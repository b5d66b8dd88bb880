"""Validation and lookup of `order` statements."""

from collections.abc import Sequence
from dataclasses import dataclass

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.syntax import nodes
from clp.syntax.tokens import Token
from clp.tables.ordinals import compute_ranks, normalize_level


@dataclass(frozen=True, slots=True)
class ColumnOrder:
    """The order of one column: `levels` from lowest to highest, or None for Unicode code point order."""

    column: Token
    levels: tuple[str, ...] | None
    statement: Token


def read_orders(statements: Sequence[nodes.StatementNode]) -> dict[str, ColumnOrder]:
    """Return the orders by column name as written. Raises `InputError` for an invalid or conflicting order."""
    orders: dict[str, ColumnOrder] = {}
    for statement in statements:
        if isinstance(statement, nodes.OrderNode):
            levels = None if statement.levels is None else _read_levels(statement.levels)
            order = ColumnOrder(statement.column, levels, statement.source_range)
            _validate_same_order(orders.setdefault(statement.column.value, order), order)
    return orders


def find_order(orders: dict[str, ColumnOrder], column: Column) -> ColumnOrder | None:
    """Return the order of a data or relation column. An exact name takes precedence over a case-insensitive one."""
    key = column.name.casefold()
    return orders.get(column.name) or next((order for order in orders.values() if order.column.key == key), None)


def resolve_orders(
    orders: dict[str, ColumnOrder], table: Table, relations: Sequence[Table]
) -> dict[str, tuple[str, ...]]:
    """Return the levels of each ordinal column of `table`, by column name.

    Raises `InputError` if an order names a column of neither `table` nor `relations`, or omits a value of `table`.
    """
    resolved: dict[str, ColumnOrder] = {}
    for name, order in orders.items():
        span = order.column.span
        if table.find_column_name(name, span) is not None or not any(
            relation.find_column_name(name, span) for relation in relations
        ):
            column = table.get_column(name, span)
            _validate_same_order(resolved.setdefault(column.name, order), order)
            if order.levels is not None:
                compute_ranks(column, order.levels)
    return {name: order.levels for name, order in resolved.items() if order.levels is not None}


def _read_levels(tokens: Sequence[Token]) -> tuple[str, ...]:
    levels: dict[str, str] = {}
    for token in tokens:
        level = token.value.strip()
        if not level:
            raise_input_error(
                "E235", "an order cannot contain a blank value", token.span, help="remove it: a blank cell has no rank"
            )
        if normalize_level(level) in levels:
            raise_input_error(
                "E235", f"{token.text} appears twice in this order", token.span, help="list each value once"
            )
        levels[normalize_level(level)] = level
    return tuple(levels.values())


def _validate_same_order(first: ColumnOrder, second: ColumnOrder) -> None:
    if first.levels != second.levels:
        notes = [f"{first.statement.span} says `{first.statement.single_line_text}`"]
        message = f"column `{second.column.value}` already has a different order"
        raise_input_error("E200", message, second.statement.span, notes=notes, help="remove one of the two statements")
