"""Construction of one linear limit: its values per row and its bounds."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, NoReturn, cast

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.grounding.problem_builder import ProblemBuilder
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.rationals import ExactFloat, Rational, RationalArray, pack_integers
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.problem.limits import Balance, Limit, LimitKind
from clp.syntax import nodes
from clp.syntax.tokens import Token, format_code

_INTEGER_KINDS = ("size", "count", "distinct", "clusters")
_QUOTE_OR_IF = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\b(if)\b""", re.IGNORECASE)


class RowValues(NamedTuple):
    """The value of the expression of a `sum` or `mean` for each row."""

    numbers: Float64Array  # NaN where missing
    rationals: RationalArray | None  # the same without rounding, if that is known
    presence_conditions: list[str]  # source text that excludes the rows where the value is missing


def add_default_size_balance(builder: ProblemBuilder, source_range: Token) -> None:
    """Add `size balanced`, attributed to the statement `source_range`, unless the program has a `size` limit."""
    if not any(limit.subject.lower() == "size" and limit.cluster is None for limit in builder.limits):
        statement = builder.add_statement("limit", source_range, HARD)
        builder.limits.append(Limit(statement, "balanced", "size", np.ones(builder.table.n_rows)))


def validate_balance(problem: Problem) -> None:
    """Raise `InputError` if a limit is relative to the average per cluster while the number of clusters is free."""
    for limit in problem.limits:
        if limit.balance is not None and problem.distance_threshold is not None:
            message = "`balanced` needs a number of clusters to compute the average per cluster"
            help_text = "set a number or a range of clusters, or state the bounds"
            raise_input_error("E275", message, problem.get_span(limit.statement), help=help_text)


def validate_limit_rows(
    builder: ProblemBuilder, node: nodes.LimitNode, values: RowValues | None, row_mask: BoolArray
) -> None:
    """Warn if `row_mask` is empty, and raise `InputError` if one of its `values` is missing."""
    if not row_mask.any():
        builder.add_warning("W260", "this condition matches nothing", node.subject.span)
    if values is not None and len(missing_rows := np.flatnonzero(row_mask & np.isnan(values.numbers))):
        _raise_missing_value_error(builder, node, values.presence_conditions, missing_rows)


def build_limit(
    node: nodes.LimitNode,
    values: RowValues | None,
    row_mask: BoolArray,
    stratum_mask: BoolArray | None,
    statement: int,
    weight: float,
) -> Limit:
    """Return the limit on every cluster's total of `values` (default: 1 per row) over `row_mask`.

    With `stratum_mask`, all other rows are treated as absent. Raises `InputError` if a bound is invalid.
    """
    kind = node.keyword.key
    if stratum_mask is not None:
        row_mask = row_mask & stratum_mask
    coefficients = np.where(row_mask, 1.0 if values is None else values.numbers, 0.0)
    rationals = None
    if values is not None and values.rationals is not None:
        numerators = pack_integers(np.where(row_mask, values.rationals.numerators, 0))
        rationals = RationalArray(numerators, values.rationals.denominator)
    elif values is not None:
        rationals = RationalArray.from_floats(coefficients)
    total = rationals.sum() if rationals else Fraction(int(row_mask.sum()))
    step = 1.0
    if values is not None and coefficients.any():
        step = float(np.abs(coefficients).sum() / np.count_nonzero(row_mask))
    denominators = None
    if kind == "mean":
        denominators = row_mask.astype(np.float64)
    elif kind == "share":
        denominators = np.ones(len(row_mask)) if stratum_mask is None else stratum_mask.astype(np.float64)
    limit = Limit(
        statement,
        cast(LimitKind, "count" if kind == "size" and stratum_mask is not None else kind),
        node.subject.single_line_text,
        coefficients,
        denominators=denominators,
        weight=weight,
        step=step,
        rationals=rationals,
    )
    if node.lower_bound or node.upper_bound:
        lower_bound, upper_bound = parse_bounds(node, total)
        return replace(limit, lower_bound=lower_bound, upper_bound=upper_bound)
    return _apply_balance(limit, node, total)


def _apply_balance(limit: Limit, node: nodes.LimitNode, total: Fraction) -> Limit:
    """Return `limit` with the bounds of `balanced`, given the `total` of its values over all rows."""
    token = node.tolerance
    if limit.kind == "size" and token is None:
        return replace(limit, kind="balanced")
    tolerance = Fraction(0)
    is_relative = token is not None and token.type == "PERCENTAGE" and limit.denominators is None
    if token is not None:
        if not 0 <= float(token.value) < math.inf:
            raise_input_error("E201", f"the tolerance must be finite and at least 0, got {token.text}", token.span)
        if limit.denominators is not None:
            tolerance = _parse_bound(limit.kind, token, total, token.type == "PERCENTAGE")
        else:
            tolerance = parse_fraction(token) / (100 if is_relative else 1)
    if limit.denominators is not None:
        overall = total / max(int(limit.denominators.sum()), 1)
        return replace(limit, lower_bound=ExactFloat(overall - tolerance), upper_bound=ExactFloat(overall + tolerance))
    return replace(limit, balance=Balance(total, None if token is None else tolerance, is_relative)).recompute_balance(
        1
    )


def parse_fraction(token: Token) -> Fraction:
    """Return the exact value of a finite number token, or of a percentage without its sign."""
    return Fraction(Decimal(token.value)) if float(token.value) else Fraction(0)  # 1e-999 underflows, as in a cell


def _raise_missing_value_error(
    builder: ProblemBuilder, node: nodes.LimitNode, conditions: list[str], rows: Int64Array
) -> NoReturn:
    """Report the `rows` whose value is missing, with the statement rewritten to exclude them by `conditions`."""
    subject = node.subject
    aggregate = node.aggregate
    assert aggregate is not None
    message = f"the value in `{subject.single_line_text}` is missing for {format_count(len(rows), 'row')}"
    notes = [f"the first is `{builder.row_ids.get_id(int(rows[0]))}`"]
    if not conditions:
        raise_input_error("E274", message, subject.span, notes=notes, help="keep each product and quotient below 1e300")
    expression = subject.single_line_text[:-1].partition("(")[2]
    existing_condition = ""
    if aggregate.row.source is not subject.source:  # `sum(column)` names no variable
        expression = f"{expression.strip()}({aggregate.row.text})"
    elif if_match := next((match for match in _QUOTE_OR_IF.finditer(expression) if match[1]), None):
        existing_condition = f" and ({expression[if_match.end() :].strip()})"
        expression = expression[: if_match.start()]
    remainder = node.source_range._replace(start=subject.end).single_line_text
    line = f"{node.keyword.text}({expression.strip()} if {' and '.join(conditions)}{existing_condition}){remainder}"
    effect = "count them as 0" if node.keyword.key == "sum" else "exclude them from the mean"
    help_text = f"fill in the values or, to {effect}, write {format_code(line)}"
    raise_input_error("E274", message, subject.span, notes=notes, help=help_text)


def parse_bounds(node: nodes.LimitNode, total: Fraction | int) -> tuple[float, float]:
    """Return the inclusive lower and upper bound, infinite where absent. Percentages are relative to `total`."""
    kind = node.keyword.key
    lower_token, upper_token = node.lower_bound, node.upper_bound
    if node.is_strict and kind not in _INTEGER_KINDS:
        operator = "<" if lower_token is None else ">"
        message = f"a limit on a {kind} is inclusive, so it takes `{operator}=`, not `{operator}`"
        raise_input_error("E270", message, node.source_range.span, help=f"write `{operator}=`")
    lower: Rational = -math.inf
    upper: Rational = math.inf
    if lower_token is not None:
        lower = _parse_bound(kind, lower_token, total, _is_lower_bound_percentage(lower_token, upper_token))
    if upper_token is not None:
        upper = _parse_bound(kind, upper_token, total, upper_token.type == "PERCENTAGE")
    if lower_token and upper_token and lower > upper:
        message = f"the range from {lower_token.text} to {upper_token.text} is empty"
        raise_input_error("E271", message, lower_token.extend_to(upper_token).span, help="write the lower bound first")
    if kind not in _INTEGER_KINDS:
        return (ExactFloat(lower) if lower_token else -math.inf), (ExactFloat(upper) if upper_token else math.inf)
    if lower_token:
        lower = math.floor(lower) + 1 if node.is_strict else math.ceil(lower)
    if upper_token:
        upper = math.ceil(upper) - 1 if node.is_strict else math.floor(upper)
    if lower_token and upper_token and lower > upper:
        bounds = lower_token.extend_to(upper_token)
        message = f"no integer row count is {bounds.text} of the total"
        raise_input_error("E271", message, bounds.span, help="widen the range, or write `size balanced`")
    return float(lower), float(upper)


def _is_lower_bound_percentage(lower_token: Token, upper_token: Token | None) -> bool:
    """In `40..60%` the sign applies to both bounds. Raises `InputError` for an ambiguous range such as `0.4..60%`."""
    if upper_token is None or upper_token.type == lower_token.type:
        return lower_token.type == "PERCENTAGE"
    if lower_token.type == "PERCENTAGE" or 0 < float(lower_token.value) < 1:
        message = "only one bound of this range is a percentage"
        span = lower_token.extend_to(upper_token).span
        raise_input_error("E272", message, span, help="write both bounds with `%`, or neither")
    return True


def _parse_bound(kind: str, token: Token, total: Fraction | int, is_percentage: bool) -> Fraction:
    """Return the exact value of the bound `token` of a limit of `kind`. Raises `InputError` if it is out of range."""
    number = float(token.value)
    help_text: str | None
    if not math.isfinite(number):
        raise_input_error("E201", f"a limit must be finite, got {token.text}", token.span)
    if is_percentage:
        if kind not in ("size", "sum", "share"):
            help_text = f"for a column of percentages, write {number / 100:.15g}; for any other, omit the `%`"
            if kind != "mean":
                help_text = "for a fraction of each cluster, write `share(x if ...)`"
            raise_input_error("E272", f"a limit on a {kind} cannot be a percentage", token.span, help=help_text)
        if not 0 <= number <= 100:
            raise_input_error("E272", f"a percentage must be from 0% to 100%, got {token.text}", token.span)
        return parse_fraction(token) / 100 * (1 if kind == "share" else total)
    if kind == "share" and not 0 <= number <= 1:
        help_text = f"write {token.text}%" if 1 < number <= 100 else None
        message = f"a share must be from 0 to 1, or from 0% to 100%, got {token.text}"
        raise_input_error("E272", message, token.span, help=help_text)
    if kind in _INTEGER_KINDS and not (number.is_integer() and number >= 0):
        is_fraction = kind == "size" and 0 < number < 1
        help_text = f"for a fraction of all rows, write {100 * number:g}%" if is_fraction else None
        message = f"a {kind} must be a non-negative integer, got {token.text}"
        raise_input_error("E201", message, token.span, help=help_text)
    return parse_fraction(token)
