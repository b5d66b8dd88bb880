"""Grounding of `clusters from`, of its attributes, and of `minimize clusters` and `maximize clusters`."""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import Settings
from clp.numerics.array_types import Float64Array
from clp.problem.cluster_count import CountObjective
from clp.syntax import nodes
from clp.syntax.tokens import SourceText, Token
from clp.tables.format_inheritance import inherit_formats

MAX_TABLE_CLUSTERS = 10_000  # an attribute bound grounds to one limit per cluster
_MAX_TOTAL_COST = 2**53  # in multiples of the costs' last decimal place


def read_cluster_table(builder: ProblemBuilder, file: Token) -> None:
    """Register one cluster per row of the table `file`, named by its first column."""
    table = inherit_formats(builder.read_table(file).add_missing_markers(builder.table.missing_markers), builder.table)
    if not 0 < table.n_rows <= MAX_TABLE_CLUSTERS:
        message = f"`clusters from` needs 1 to {MAX_TABLE_CLUSTERS:,} rows, but {table.source} has {table.n_rows:,}"
        raise_input_error("E282", message, file.span)
    names = get_name_column(table)
    for row in np.flatnonzero(names.codes != np.arange(table.n_rows))[:1].tolist():
        cause = "is blank" if names.codes[row] < 0 else f"`{names.get_text(row)}` is repeated"
        help_text = f"the first column, `{names.name}`, must hold a distinct name for each cluster"
        raise_input_error("E282", f"the cluster name {cause}", table.get_span(row), help=help_text)
    builder.cluster_table = table
    builder.cluster_of_name.update({name: cluster for cluster, name in enumerate(names.levels)})
    builder.name_spans.update(dict.fromkeys(names.levels, file.span))


def get_name_column(table: Table) -> Column:
    """Return the column of the cluster table `table` that holds the names."""
    return table.get_column(table.names[0])


def get_cluster_table(builder: ProblemBuilder, reference: Token, help_suffix: str = "") -> Table:
    """Return the table of `clusters from`. Raises E278 at `reference`, which needs it, if there is none."""
    if builder.cluster_table is None:
        help_text = f'add a line such as `clusters from "vans.csv"`{help_suffix}'
        raise_input_error("E278", f"`{reference.value}` needs a table of clusters", reference.span, help=help_text)
    return builder.cluster_table


def read_numeric_attribute(builder: ProblemBuilder, name: Token) -> Float64Array:
    """Return the attribute `name` of each cluster. Raises `InputError` unless every cell is a number."""
    table = get_cluster_table(builder, name)
    column = table.get_column(name.value, name.span)
    for row in np.flatnonzero(column.missing_mask)[:1].tolist():
        message = f"the attribute `{column.name}` is blank for the cluster `{get_name_column(table).get_text(row)}`"
        raise_input_error("E279", message, table.get_span(row), notes=[f"{name.span} needs a number for each cluster"])
    if column.kind != "number":
        message = f"the attribute `{column.name}` must hold numbers, got `{column.get_text(0)}`"
        raise_input_error("E279", message, name.span)
    return column.numbers


def list_attribute_bounds(node: nodes.LimitNode) -> list[Token]:
    """Return the bounds of the clause `node` that name an attribute."""
    return [bound for bound in (node.lower_bound, node.upper_bound) if bound is not None and bound.is_name]


def substitute_attribute_bounds(builder: ProblemBuilder, node: nodes.LimitNode) -> list[nodes.LimitNode]:
    """Return the clause `node` for each cluster of the table, with that cluster's numbers as its bounds."""

    def substitute_bound(bound: Token | None) -> list[Token | None]:
        if bound is None or not bound.is_name:
            return [bound] * len(builder.cluster_of_name)
        texts = (repr(number).removesuffix(".0") for number in read_numeric_attribute(builder, bound).tolist())
        return [Token("NUMBER", 0, len(text), SourceText("<attribute>", text, Path())) for text in texts]

    bounds = zip(substitute_bound(node.lower_bound), substitute_bound(node.upper_bound), strict=True)
    return [replace(node, lower_bound=lower_bound, upper_bound=upper_bound) for lower_bound, upper_bound in bounds]


def resolve_table_cluster_count(builder: ProblemBuilder, settings: Settings, k: int | None) -> int:
    """Return the number of clusters in the table. Raises `InputError` if it contradicts `k` or the data."""
    count, span = len(builder.cluster_of_name), settings.source_ranges["clusters"].span
    is_optional = "cluster count" in settings.source_ranges
    if k is not None and (k > count if is_optional else k != count):
        message = f"the table lists {format_count(count, 'cluster')}, but `k` is {k:,}"
        raise_input_error("E283", message, span, help="omit `-k`, or edit the table")
    if count > builder.table.n_rows and not is_optional:
        message = f"the table lists {count:,} clusters, but the data has {format_count(builder.table.n_rows, 'row')}"
        raise_input_error("E223", message, span, help="add `minimize clusters`, which lets a cluster be unused")
    return count


def build_count_objective(
    builder: ProblemBuilder, settings: Settings, k: int | None, max_clusters: int
) -> CountObjective | None:
    """Return the objective on the number of clusters, if the program has one. `k` fixes that number."""
    statement = settings.source_ranges.get("cluster count")
    has_table = builder.cluster_table is not None
    if statement is None or (k is not None and not has_table and settings.cluster_cost_attribute is None):
        return None
    min_count = max(settings.k_range[0] if settings.k_range else 1, 0 if has_table else len(builder.cluster_of_name))
    objective = CountObjective(
        statement.span,
        statement.single_line_text,
        settings.is_count_maximized,
        k or max(min_count, 2 if settings.objective == "split" else 1),
        min(k or max_clusters, builder.table.n_rows),
        has_table,
    )
    if (attribute := settings.cluster_cost_attribute) is None:
        return objective
    costs = [Fraction(repr(number)) for number in read_numeric_attribute(builder, attribute).tolist()]
    denominator = math.lcm(*(cost.denominator for cost in costs))
    if min(costs) < 0 or sum(costs) * denominator > _MAX_TOTAL_COST:
        message = f"the costs in `{attribute.value}` must be at least 0, with a sum of at most 15 significant digits"
        raise_input_error("E279", message, attribute.span)
    integer_costs = tuple(int(cost * denominator) for cost in costs)
    return replace(objective, cost_attribute=attribute.value, costs=integer_costs, cost_unit=Fraction(1, denominator))
