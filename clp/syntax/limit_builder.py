"""Construction of syntax nodes for limits."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from clp.diagnostics.errors import raise_input_error
from clp.syntax import nodes
from clp.syntax.tokens import SourceText, Token

_IMPLICIT_ROW = Token("NAME", 0, 1, SourceText("<limit>", "x", Path()))  # `sum(demand)` stands for `sum(demand(x))`
_COUNTING_KEYWORDS = ("SIZE", "COUNT", "DISTINCT")


def build_limit(children: list[Any]) -> nodes.LimitNode:
    """Return the first clause of a limit statement, which holds the others. All get the statement's modifiers."""
    *clauses, per_column, cluster, weight_clause, source_range = children
    if weight_clause is not None and weight_clause.is_per_pair:
        span = weight_clause.keyword.extend_to(source_range).span
        raise_input_error("E112", "a limit has no pairs", span, help="leave out `per pair`")
    for clause in clauses:
        is_spread = clause.keyword.type == "CLUSTERS"
        if is_spread and (cluster or len(clauses) > 1):
            message = "`clusters(...)` is not a limit on one cluster, so it takes neither `or` nor `in`"
            raise_input_error("E112", message, clause.subject.span)
        bounds = [bound for bound in (clause.lower_bound, clause.upper_bound) if bound is not None]
        if any(bound.is_name for bound in bounds) and (is_spread or any(b.type == "PERCENTAGE" for b in bounds)):
            message = "a cluster attribute cannot bound `clusters(...)` or share a range with a percentage"
            raise_input_error("E112", message, clause.subject.span)
        if len(clauses) > 1 and not (clause.lower_bound or clause.upper_bound):
            message = "`balanced` cannot be an alternative"
            raise_input_error("E112", message, clause.subject.span, help="write a range such as `10..12`")
    first, *alternatives = (
        replace(clause, per_column=per_column, cluster=cluster, weight_clause=weight_clause, source_range=source_range)
        for clause in clauses
    )
    return replace(first, alternatives=tuple(alternatives))


def build_clause(children: list[Any]) -> nodes.LimitNode:
    """Return a measure with its bounds. `build_limit` adds the modifiers."""
    measure, bounds = children
    keyword, subject, aggregate = (measure, measure, None) if isinstance(measure, Token) else measure
    clause = nodes.LimitNode(keyword, subject, aggregate, None, None, False, None, None, subject)
    if keyword.type == "DISTINCT":
        clause = _extract_distinct_column(clause)
    first, second = bounds
    if first.type == "BALANCED":
        if keyword.type in ("DISTINCT", "CLUSTERS"):
            message = f"`{keyword.text}(...)` cannot be `balanced`"
            raise_input_error("E112", message, first.span, help="write a range such as `2..3`")
        return replace(clause, tolerance=second)
    if first.type != "COMPARATOR":
        return replace(clause, lower_bound=first, upper_bound=second)
    if first.text == "!=" and (keyword.type not in _COUNTING_KEYWORDS or second.type == "PERCENTAGE"):
        message = "`!=` applies only to a whole number for `size`, `count` or `distinct`"
        raise_input_error("E112", message, first.span, help="use `<=`, `>=`, `=` or a range such as `10..50`")
    return replace(
        clause,
        lower_bound=None if "<" in first.text else second,
        upper_bound=None if ">" in first.text else second,
        is_strict="=" not in first.text,
        is_not_equal=first.text == "!=",
    )


def _extract_distinct_column(clause: nodes.LimitNode) -> nodes.LimitNode:
    """Move the column of `distinct(...)` out of the aggregate, which keeps only the condition."""
    aggregate = clause.aggregate
    assert aggregate is not None
    value = aggregate.value
    if not isinstance(value, nodes.CallNode) or len(value.operands) != 1 or not isinstance(value.operands[0], Token):
        help_text = "write `distinct(region)` or `distinct(region(x) if ...)`"
        raise_input_error("E112", "`distinct` takes a column", clause.subject.span, help=help_text)
    condition = replace(aggregate, value=None) if aggregate.body else None
    return replace(clause, aggregate=condition, distinct_column=value.name)


def build_measure(children: list[Any]) -> tuple[Token, Token, nodes.AggregateNode]:
    """Return the keyword, source range and aggregate of a measure such as `sum(...)`."""
    keyword, value, body, close = children
    subject = keyword.extend_to(close)
    is_name = isinstance(value, Token) and value.is_name
    if keyword.type in ("COUNT", "SHARE", "CLUSTERS"):
        if not is_name or body is None:
            help_text = f'write `{keyword.text}(x if role(x) = "senior")`, or `size` for all rows'
            raise_input_error(
                "E112", f"`{keyword.text}` takes a variable and a condition", subject.span, help=help_text
            )
        return keyword, subject, nodes.AggregateNode(value, None, body)
    if is_name and body is None:
        return (
            keyword,
            subject,
            nodes.AggregateNode(_IMPLICIT_ROW, nodes.CallNode(value, (_IMPLICIT_ROW,), value, 1), None),
        )
    rows = {token.key: token for token in _iterate_argument_names(value)}
    if len(rows) != 1:
        help_text = f"write `{keyword.text}(demand)`, or `{keyword.text}(price(x) * amount(x) if ...)`"
        raise_input_error(
            "E112", f"`{keyword.text}` takes a column, or a value of one row", subject.span, help=help_text
        )
    return keyword, subject, nodes.AggregateNode(rows.popitem()[1], value, body)


def _iterate_argument_names(expression: nodes.ExpressionNode) -> Iterator[Token]:
    """Yield each name in `expression` that is an argument of a column or function."""
    for operand in () if isinstance(expression, Token) else expression.operands:
        if isinstance(expression, nodes.CallNode) and isinstance(operand, Token) and operand.is_name:
            yield operand
        yield from _iterate_argument_names(operand)
