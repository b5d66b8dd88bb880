"""Grounding of the `rows weighted by` and `outliers` settings."""

import math

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.features.column_values import get_finite_numbers
from clp.grounding.limits import parse_fraction
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import parse_integer
from clp.numerics.array_types import Float64Array
from clp.syntax.tokens import Token


def read_row_weights(builder: ProblemBuilder, name: Token) -> Float64Array:
    """Return column `name` as row weights, shape (rows,). Raises `InputError` if any is invalid or all are 0."""
    column = builder.table.get_column(name.value, name.span)
    if column.kind != "number" and not column.missing_mask.all():
        content = "dates" if column.kind == "date" else "text"
        message = f"row weights must be numbers, but column `{column.name}` contains {content}"
        raise_input_error("E280", message, name.span, help="use a numeric column")
    weights = get_finite_numbers(column)
    for is_invalid, reason in ((np.isnan(weights), "missing"), (weights < 0, "negative")):
        if len(rows := np.flatnonzero(is_invalid)):
            message = f"the weight in column `{column.name}` is {reason} for {format_count(len(rows), 'row')}"
            help_text = "give each row a weight; a row of weight 0 is clustered but does not affect its center"
            notes = column.format_cell_notes(rows) if reason == "negative" else []
            raise_input_error("E280", message, column.origin.get_span(int(rows[0])), notes=notes, help=help_text)
    if not weights.any():
        raise_input_error("E280", f"every weight in column `{column.name}` is 0", name.span)
    return np.array(weights, np.float64)


def compute_max_outliers(builder: ProblemBuilder, token: Token, min_inliers: int) -> int:
    """Return the outlier count for `token`, a count or a percentage, capped to leave `min_inliers` rows."""
    n_rows = builder.table.n_rows
    if token.type == "PERCENTAGE":
        if not 0 <= (percent := float(token.value)) < 100:
            message = f"`outliers` must be at least 0% and less than 100%, got {token.text}"
            raise_input_error("E281", message, token.span)
        max_outliers = math.floor(parse_fraction(token) * n_rows / 100)
        if percent and not max_outliers:
            builder.add_warning(
                "W280", f"{token.text} of {format_count(n_rows, 'row')} is less than one row", token.span
            )
    else:
        if 0 < (number := float(token.value)) < 1:
            message = f"`outliers` must be a row count or a percentage, got {token.text}"
            raise_input_error("E281", message, token.span, help=f"write `outliers {100 * number:g}%`")
        max_outliers = parse_integer(token, "the number of outliers", 0)
    return min(max_outliers, n_rows - min_inliers)
