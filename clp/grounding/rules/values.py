"""Typed values of expressions, and their conversion to numbers, text and join keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from clp.dataset.column import Column
from clp.diagnostics.errors import InputError, raise_input_error
from clp.features.column_values import MAX_MAGNITUDE, get_finite_numbers
from clp.grounding.rules.terms import Term, Variable, VectorTerm, build_constant_term
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.syntax.tokens import Token, quote_string
from clp.tables.column_equality import factorize_columns
from clp.tables.date_parsing import parse_date
from clp.tables.typed_columns import MAX_EXACT_INTEGER

_DESCRIPTION_BY_KIND = {"number": "a number", "date": "a date", "text": "text", "row": "a row", "blank": "blank"}


@dataclass(frozen=True, slots=True, eq=False)
class CellValue:
    """A column of a row, or a variable over a relation's cells. Parsing is deferred, because keys need no type."""

    source_range: Token
    variable: Variable | None
    columns: Sequence[Column]
    cell_indices: Int64Array | None = None  # the cell of each value of `variable`; None for the identity

    @property
    def kind(self) -> str:
        """The common kind of the non-empty columns: `blank` if there are none, and `text` if they differ."""
        kinds = {column.kind for column in self.columns if not column.missing_mask.all()}
        if not kinds:
            return "blank"
        return kinds.pop() if len(kinds) == 1 else "text"

    @property
    def missing_mask(self) -> BoolArray:
        return self.gather_cells([column.missing_mask for column in self.columns])

    def gather_cells(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Return the entry for each value of the variable, given one per-cell array for each of `columns`."""
        return arrays[0] if self.cell_indices is None else np.concatenate(arrays)[self.cell_indices]


@dataclass(frozen=True, slots=True, eq=False)
class TextValue:
    """A string for each value of `variable`, or a single string if `variable` is None."""

    source_range: Token
    variable: Variable | None
    texts: pl.Series
    columns: Sequence[Column] = ()  # those that `texts` is derived from
    kind: str = "text"


@dataclass(frozen=True, slots=True, eq=False)
class NumericValue:
    """A numeric term. `kind` is `number`, `date` (in days) or `blank` (missing everywhere)."""

    source_range: Token
    term: Term
    kind: str = "number"


@dataclass(frozen=True, slots=True, eq=False)
class RowValue:
    """A variable that ranges over rows."""

    source_range: Token
    variable: Variable
    kind: str = "row"


@dataclass(frozen=True, slots=True, eq=False)
class LiteralValue:
    """The number or quoted string `source_range`."""

    source_range: Token
    variable: None = None

    @property
    def kind(self) -> str:
        return "number" if self.source_range.type == "NUMBER" else "text"


ExpressionValue = CellValue | TextValue | NumericValue | RowValue | LiteralValue


def describe_value(value: ExpressionValue) -> str:
    """Return a clause for a message that states the type of `value`."""
    return f"`{value.source_range.text}` is {_DESCRIPTION_BY_KIND[value.kind]}"


def to_numeric_value(value: ExpressionValue, other_operand: ExpressionValue | None = None) -> NumericValue:
    """Convert `value` to numbers, or raise `InputError`. A string is parsed as a date if `other_operand` is a date."""
    if isinstance(value, NumericValue):
        return value
    source_range = value.source_range
    if isinstance(value, CellValue) and value.kind != "text":
        numbers = value.gather_cells([get_finite_numbers(column) for column in value.columns])
        return NumericValue(source_range, VectorTerm(numbers, value.variable), value.kind)
    if isinstance(value, LiteralValue) and value.kind == "number":
        number = float(source_range.value)
        if not abs(number) <= MAX_MAGNITUDE:
            message = f"a number in a rule must be between {-MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}"
            raise_input_error("E201", message, source_range.span)
        return NumericValue(source_range, build_constant_term(number))
    if not isinstance(value, LiteralValue) or other_operand is None or other_operand.kind not in ("date", "blank"):
        message = f"expected a number, but {describe_value(value)}"
        raise_input_error("E250", message, source_range.span, notes=_list_text_cell_notes(value))
    if (days := parse_date(source_range.value)) is None:
        message = f"{source_range.text} is not a date, or is ambiguous"
        raise_input_error("E251", message, source_range.span, help='write the year first, as in "2024-01-31"')
    return NumericValue(source_range, build_constant_term(days), "date")


def to_text_value(value: ExpressionValue) -> TextValue:
    """Convert a cell or a literal to its original text. Raises `InputError` for a row or a computed number."""
    if isinstance(value, TextValue):
        return value
    if isinstance(value, CellValue):
        texts = pl.concat([column.texts for column in value.columns])
        if value.cell_indices is not None:
            texts = texts.gather(value.cell_indices)
        return TextValue(value.source_range, value.variable, texts, value.columns)
    if not isinstance(value, LiteralValue):
        raise_input_error("E250", f"expected text, but {describe_value(value)}", value.source_range.span)
    return TextValue(value.source_range, None, pl.Series([value.source_range.value]))


def build_cell_keys(left: CellValue, right: CellValue) -> tuple[Int32Array, Int32Array]:
    """Return keys for `left` and `right` that are equal for equal cells, and -1 for missing cells.

    Raises `InputError` if the two have different kinds and no value in common.
    """
    if left.cell_indices is None and right.cell_indices is None and left.columns == right.columns:
        return left.columns[0].codes, left.columns[0].codes
    codes = factorize_columns([*left.columns, *right.columns])
    left_codes = codes[: len(left.columns)]
    right_codes = codes[len(left.columns) :]
    all_left_codes = np.concatenate(left_codes)
    has_common_value = np.isin(np.concatenate(right_codes), all_left_codes[all_left_codes >= 0]).any()
    if not has_common_value and not is_comparable(left, right):
        raise_comparison_error(left, right)
    return left.gather_cells(left_codes), right.gather_cells(right_codes)


def is_comparable(left: ExpressionValue, right: ExpressionValue) -> bool:
    """Return whether `left` and `right` have the same kind, or one of them is missing everywhere."""
    return left.kind == right.kind or "blank" in (left.kind, right.kind)


def raise_comparison_error(left: ExpressionValue, right: ExpressionValue) -> NoReturn:
    """Raise `InputError` for comparing the incompatible types of `left` and `right`."""
    help_text = None
    for literal, other in ((right, left), (left, right)):
        if not isinstance(literal, LiteralValue):
            continue
        if other.kind == "date":
            help_text = 'write a date in quotes, as in "2024-01-31"'
        elif literal.kind == "number":
            help_text = f"to compare with text, write {quote_string(literal.source_range.value)}"
        elif is_decimal_text(literal.source_range.value):
            help_text = f"to compare numbers, write {literal.source_range.value} without quotes"
    message = f"{describe_value(left)} and {describe_value(right)}, so they cannot be compared"
    source_range = left.source_range
    if source_range.source is right.source_range.source:
        source_range = source_range.extend_to(right.source_range)
    notes = _list_text_cell_notes(left) + _list_text_cell_notes(right)
    raise_input_error("E250", message, source_range.span, notes=notes, help=help_text)


def evaluate_membership(value: CellValue | TextValue, literals: Sequence[LiteralValue]) -> tuple[BoolArray, BoolArray]:
    """Return the mask where `value` equals one of `literals`, and the mask where it is not missing."""
    texts: list[str] = []
    numbers: list[Float64Array] = []
    for literal in literals:
        if _should_match_as_text(value, literal):
            texts.append(literal.source_range.value)
        elif is_comparable(value, literal) or (value.kind == "date" and literal.kind == "text"):
            numbers.append(_get_vector(to_numeric_value(literal, value)))
        else:
            raise_comparison_error(value, literal)
    present_mask = ~value.missing_mask if isinstance(value, CellValue) else value.texts.is_not_null().to_numpy()
    match_mask = np.zeros(len(present_mask), np.bool_)
    if texts:
        match_mask |= to_text_value(value).texts.is_in(texts).fill_null(False).to_numpy()
    if numbers:
        match_mask |= np.isin(_get_vector(to_numeric_value(value)), np.concatenate(numbers))
    return match_mask, present_mask


def is_decimal_text(text: str) -> bool:
    """Return whether `text` is digits with an optional minus sign and decimal point."""
    return text.removeprefix("-").replace(".", "", 1).isdigit()


def _get_vector(value: NumericValue) -> Float64Array:
    assert isinstance(value.term, VectorTerm)
    return value.term.numbers


def _should_match_as_text(value: CellValue | TextValue, literal: LiteralValue) -> bool:
    """Return whether to compare `literal` with the original text of `value`.

    This includes quoted codes such as "02134", and integers too large for float64, even in numeric columns.
    """
    text = literal.source_range.value
    if literal.kind == "number":
        return text.lstrip("-").isdigit() and abs(float(text)) >= MAX_EXACT_INTEGER
    try:
        return value.kind in ("text", "blank") or (value.kind == "number" and is_decimal_text(text))
    except InputError:  # a mostly numeric column with some text, such as postal codes
        if parse_date(text) is None:
            return True
        raise


def _list_text_cell_notes(value: ExpressionValue) -> list[str]:
    """Return a note that locates the first non-numeric cell of `value`, if it is a text column."""
    if not isinstance(value, CellValue) or value.kind != "text":
        return []
    column = value.columns[0]
    text_rows = np.flatnonzero(column.texts.is_not_null() & column.texts.cast(float, strict=False).is_null())
    return [f"column `{column.name}`, {note}" for note in column.format_cell_notes(text_rows[:1])]
