"""`<`, `<=`, `>` and `>=` on ordinal and text columns."""

from collections.abc import Sequence

from clp.dataset.column import Column
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.grounding.orders import ColumnOrder, find_order
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.terms import VectorTerm, build_constant_term
from clp.grounding.rules.values import CellValue, ExpressionValue, LiteralValue, NumericValue, TextValue, to_text_value
from clp.syntax.tokens import format_code, format_identifier, quote_string
from clp.tables.ordinals import compute_ranks, normalize_level

_MAX_SUGGESTED_LEVELS = 12
# Fixed-width times and periods, for which code point order is chronological.
_CHRONOLOGICAL_PATTERNS = (r"^\d\d:\d\d(:\d\d)?$", r"^\d{4}-\d\d$", r"^\d{4}-?Q\d$", r"^\d{4}-?W\d\d$")


def find_listed_order(builder: ProblemBuilder, values: Sequence[ExpressionValue]) -> ColumnOrder | None:
    """Return the first order with listed levels among the columns of `values`."""
    return next((order for order in _find_orders(builder, values) if order.levels is not None), None)


def convert_to_ranks(builder: ProblemBuilder, value: ExpressionValue, order: ColumnOrder) -> NumericValue:
    """Return the rank of `value` in `order`. Raises `InputError` if it has another order or an unlisted value."""
    assert order.levels is not None
    if isinstance(value, LiteralValue):
        return NumericValue(value.source_range, build_constant_term(find_rank(value, order)))
    span = value.source_range.span
    notes = [f"{order.statement.span} says `{order.statement.single_line_text}`"]
    if not isinstance(value, CellValue):
        message = f"`{value.source_range.text}` has no rank in the order of `{order.column.value}`"
        raise_input_error("E254", message, span, notes=notes, help="compare the column itself with a listed value")
    for other in _find_orders(builder, [value]):
        if other.levels != order.levels:
            message = f"columns `{order.column.value}` and `{other.column.value}` have different orders"
            raise_input_error("E254", message, span, notes=notes, help="give both columns the same order")
    ranks = value.gather_cells([compute_ranks(column, order.levels) for column in value.columns])
    return NumericValue(value.source_range, VectorTerm(ranks, value.variable))


def find_rank(literal: LiteralValue, order: ColumnOrder) -> float:
    """Return the index of `literal` in `order.levels`. Raises `InputError` if it is not listed."""
    assert order.levels is not None
    keys = [normalize_level(level) for level in order.levels]
    key = normalize_level(literal.source_range.value.strip())
    if key not in keys:
        message = f"{literal.source_range.text} is not in the order of `{order.column.value}`"
        help_text = (
            suggest_close_match(key, order.levels)
            or f"its values are {format_name_list(order.levels, _MAX_SUGGESTED_LEVELS)}"
        )
        raise_input_error("E254", message, literal.source_range.span, help=help_text)
    return float(keys.index(key))


def validate_text_order(builder: ProblemBuilder, left: ExpressionValue, right: ExpressionValue) -> None:
    """Raise `InputError` if a text column without an `order` is ordered against one of its own values."""
    columns = _get_columns([left, right])
    if not columns or _find_orders(builder, [left, right]):
        return
    if builder.row_ids.ids is not None and all(column is builder.row_ids.ids for column in columns):
        return  # `id(x) < id(y)` only selects one direction of each pair
    left_texts, right_texts = (to_text_value(value).texts.drop_nulls().unique() for value in (left, right))
    if not left_texts.str.to_lowercase().is_in(right_texts.str.to_lowercase().implode()).any():
        return
    if any(
        all(texts.str.contains(pattern).all() for texts in (left_texts, right_texts))
        for pattern in _CHRONOLOGICAL_PATTERNS
    ):
        return
    column = columns[0]
    name = format_identifier(column.name)
    levels = [quote_string(column.get_text(int(row))) for row in column.first_rows[:_MAX_SUGGESTED_LEVELS]]
    if len(column.first_rows) > _MAX_SUGGESTED_LEVELS:
        levels.append("...")
    explicit_order = format_code(f"order {name}: {', '.join(levels)}")
    alphabetical_order = format_code(f"order {name} alphabetical")
    raise_input_error(
        "E253",
        f"column `{column.name}` is text, and the order of its values is not stated",
        (left if _get_columns([left]) else right).source_range.span,
        help=f"add {explicit_order} with the values from lowest to highest, or add {alphabetical_order}",
    )


def _get_columns(values: Sequence[ExpressionValue]) -> list[Column]:
    return [column for value in values if isinstance(value, CellValue | TextValue) for column in value.columns]


def _find_orders(builder: ProblemBuilder, values: Sequence[ExpressionValue]) -> list[ColumnOrder]:
    return [order for column in _get_columns(values) if (order := find_order(builder.orders, column))]
