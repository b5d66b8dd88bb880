"""Construction of syntax nodes for `for each` and for alternatives joined by `or`."""

from typing import Any

from clp.diagnostics.errors import raise_input_error
from clp.syntax import nodes
from clp.syntax.tokens import quote_string


def build_for_each(children: list[Any]) -> nodes.ForEachNode:
    subject, condition, clause, weight_clause, source_range = children
    bounds = [bound for bound in (clause.lower_bound, clause.upper_bound) if bound is not None]
    if clause.keyword.type != "COUNT" or not bounds or clause.is_not_equal:
        message = "`for each` takes a `count` with `<=`, `>=`, `=` or a range"
        help_text = f"write `count(y if ... and same({subject.text}, y)) >= 1`"
        raise_input_error("E263", message, clause.subject.span, help=help_text)
    for bound in bounds:
        if bound.is_name:
            raise_input_error("E263", "a bound of `for each` is a number, not a cluster attribute", bound.span)
        if bound.type == "PERCENTAGE":
            raise_input_error("E263", "a bound of `for each` is a number of rows, not a percentage", bound.span)
    if clause.aggregate.row.key == subject.key:
        message = f"`{subject.value}` is the variable of `for each`, so the count needs another variable"
        raise_input_error("E263", message, clause.aggregate.row.span)
    _validate_weight_clause(weight_clause)
    return nodes.ForEachNode(subject, condition, clause, weight_clause, source_range)


def build_link_head(children: list[Any]) -> nodes.HeadNode:
    keyword, rows = children
    if len(rows) != 2 or (rows[0].is_name and rows[1].is_name and rows[0].key == rows[1].key):
        raise_input_error("E108", "an alternative is about two different rows", rows[0].extend_to(rows[-1]).span)
    return nodes.HeadNode(rows, None, keyword.type == "TOGETHER")


def build_label_head(children: list[Any]) -> nodes.HeadNode:
    negation, row, name = children
    if name.is_name:
        message = f"`{name.value}` is a variable, but an alternative needs the name of a cluster"
        raise_input_error("E106", message, name.span, help=f"to name a cluster, quote it: {quote_string(name.value)}")
    return nodes.HeadNode((row,), name, negation is None)


def build_alternatives(children: list[Any]) -> nodes.AlternativesNode:
    *heads, body, weight_clause, source_range = children
    _validate_weight_clause(weight_clause)
    node = nodes.AlternativesNode(tuple(heads), body, weight_clause, source_range)
    for row in node.head:
        if body is None and row.is_name:
            help_text = f"to name a row, quote it: {quote_string(row.value)}; for a rule, add `if` and a condition"
            raise_input_error(
                "E106", f"`{row.value}` is a variable, but a row is needed here", row.span, help=help_text
            )
    return node


def _validate_weight_clause(clause: nodes.WeightNode | None) -> None:
    if clause is not None and clause.is_per_pair:
        raise_input_error("E263", "this statement has no pairs", clause.keyword.span, help="leave out `per pair`")
