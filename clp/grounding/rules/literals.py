"""Checks that a literal is written in the same form as the cells that it is compared with."""

from collections.abc import Sequence

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.grounding.rules.values import CellValue, ExpressionValue, LiteralValue, TextValue, to_text_value
from clp.syntax.tokens import quote_string


def validate_literal_case(value: CellValue | TextValue, literals: Sequence[LiteralValue]) -> None:
    """Raise `InputError` for a string that matches cells of `value` only if letter case and padding are ignored.

    A program that also contains the cells' spelling distinguishes the two on purpose, and is accepted.
    """
    strings = [literal.source_range for literal in literals if literal.kind == "text"]
    if not strings:
        return
    cells = to_text_value(value).texts.drop_nulls().unique(maintain_order=True)
    lowercase_cells = cells.str.to_lowercase()
    candidates = cells.filter(lowercase_cells.is_in([token.value.strip().lower() for token in strings])).to_list()
    exact_spellings = set(candidates)
    spelling_by_key = {cell.lower(): cell for cell in reversed(candidates)}
    for token in strings:
        spelling = spelling_by_key.get(token.value.strip().lower())
        if spelling is None or token.value in exact_spellings:
            continue
        quoted_spelling = quote_string(spelling)
        if quoted_spelling not in token.source.text and f"'{spelling}'" not in token.source.text:
            message = f"`{value.source_range.text}` is never {token.text}, but it is {quoted_spelling} in some rows"
            raise_input_error("E255", message, token.span, help=f"write {quoted_spelling}: text is compared exactly")


def validate_percent_scale(value: ExpressionValue, literal: ExpressionValue) -> None:
    """Raise `InputError` if only one of `value` and `literal` has a `%` sign and their scales do not match."""
    if not (isinstance(value, CellValue) and isinstance(literal, LiteralValue) and literal.kind == "number"):
        return
    token = literal.source_range
    number = float(token.value)
    is_percentage = token.text.endswith("%")
    if not (is_percentage or abs(number) > 1) or value.kind != "number":
        return
    max_value = max(float(np.fmax.reduce(np.abs(column.numbers), initial=0)) for column in value.columns)
    if not (max_value > 1 if is_percentage else abs(number) > max_value):
        return
    if is_percentage == bool(to_text_value(value).texts.str.contains("%", literal=True).any()):
        return
    value_text = value.source_range.text
    if is_percentage:
        message = f"{token.text} is {number:g}, but `{value_text}` has no `%` signs and reaches {max_value:g}"
        help_text = f"write {token.text[:-1].strip()} if the column is in percent, or {number:g} if it is a ratio"
    else:
        message = f"`{value_text}` is at most {100 * max_value:g}%, but {token.text} is {100 * number:g}%"
        help_text = f"write {token.text}%"
    raise_input_error("E256", message, token.span, help=help_text)
