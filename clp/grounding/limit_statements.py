"""Grounding of a whole limit statement: its alternatives, its `per` column, and the constraints that they become."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError, raise_input_error
from clp.grounding.cluster_table import get_cluster_table, list_attribute_bounds, substitute_attribute_bounds
from clp.grounding.limits import RowValues, build_limit, parse_bounds, validate_limit_rows
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.seeds import resolve_cluster_name
from clp.grounding.weights import parse_weight
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.composition import DistinctLimit, LimitDisjunction, SpreadLimit
from clp.problem.constraints import HARD, GroupConstraints
from clp.problem.limits import Limit
from clp.syntax import nodes
from clp.syntax.tokens import Token, format_identifier, quote_string
from clp.tables.keys import mask_key_markers

MAX_STRATUM_CELLS = 10_000_000  # rows times values of the `per` column, since each value's limit spans all rows

AggregateEvaluator = Callable[[nodes.LimitNode], tuple[RowValues | None, BoolArray | None]]


class _Clause(NamedTuple):
    """One alternative of a limit statement, evaluated on all rows."""

    node: nodes.LimitNode
    values: RowValues | None  # None means 1 per row
    row_mask: BoolArray  # the rows that satisfy its condition
    distinct_codes: Int32Array | None
    cluster_bounds: list[tuple[float, float]]  # per cluster if a bound is an attribute, else empty


def list_limit_columns(table: Table, statements: Sequence[nodes.StatementNode]) -> list[str]:
    """Return the names of the columns that `per` and `distinct` refer to."""
    clauses = [clause for node in statements if isinstance(node, nodes.LimitNode) for clause in node.clauses]
    tokens = [token for clause in clauses for token in (clause.per_column, clause.distinct_column) if token]
    return [table.resolve_column_name(token.value, token.span) for token in tokens]


def add_limit_statement(
    builder: ProblemBuilder, node: nodes.LimitNode, evaluate_aggregate: AggregateEvaluator | None
) -> None:
    """Add the constraints of `node`. `evaluate_aggregate` is needed if a clause has an aggregate."""
    weight = parse_weight(node.weight_clause)
    cluster = None if node.cluster is None else resolve_cluster_name(builder, node.cluster)
    clauses = [_evaluate_clause(builder, clause, evaluate_aggregate) for clause in node.clauses]
    per_column = None if node.per_column is None else _read_key_column(builder, node.per_column)
    is_linear = len(clauses) == 1 and not node.is_not_equal and node.keyword.key not in ("distinct", "clusters")
    is_exclusion = per_column is not None and weight == HARD and cluster is None and _is_at_most_one(node)
    statement = builder.add_statement(
        "limit" if is_linear and not is_exclusion else "global", node.source_range, weight
    )
    if node.keyword.key == "clusters":
        constraints = [_build_spread_limit(clauses[0], per_column, statement, weight)]
        builder.global_constraints += constraints if weight else []
        return
    if per_column is not None and is_exclusion:
        builder.group_constraints.append(_build_exclusion_groups(per_column, clauses[0].row_mask, statement))
        return
    target_clusters = [cluster]
    if cluster is None and any(clause.cluster_bounds for clause in clauses):
        target_clusters = [*range(len(builder.cluster_of_name))]
    for stratum_mask, suffix in _iterate_strata(node, per_column):
        limits = [_build_clause_limit(clause, stratum_mask, suffix, statement, weight) for clause in clauses]
        for target in target_clusters if weight else ():
            alternatives = tuple(
                alternative
                for clause, limit in zip(clauses, limits, strict=True)
                for alternative in _build_alternatives(clause, limit, target)
            )
            if is_linear:
                builder.limits += [replace(limit, cluster=target) for limit in alternatives if isinstance(limit, Limit)]
            else:
                builder.global_constraints.append(
                    LimitDisjunction(statement=statement, weight=weight, alternatives=alternatives, cluster=target)
                )


def _evaluate_clause(
    builder: ProblemBuilder, node: nodes.LimitNode, evaluate_aggregate: AggregateEvaluator | None
) -> _Clause:
    values, row_mask = evaluate_aggregate(node) if evaluate_aggregate and node.aggregate else (None, None)
    if row_mask is None:
        row_mask = np.ones(builder.table.n_rows, np.bool_)
    validate_limit_rows(builder, node, values, row_mask)
    codes = None if node.distinct_column is None else _read_key_column(builder, node.distinct_column).codes
    if not list_attribute_bounds(node):
        return _Clause(node, values, row_mask, codes, [])
    cluster_nodes = substitute_attribute_bounds(builder, node)
    table = get_cluster_table(builder, node.subject)
    cluster_bounds = []
    for cluster, cluster_node in enumerate(cluster_nodes):
        try:
            cluster_bounds.append(parse_bounds(cluster_node, 0))
        except InputError as error:
            diagnostic = error.diagnostic
            notes = [f"the bound is from {table.get_span(cluster)}"]
            raise_input_error(diagnostic.code, diagnostic.message, node.source_range.span, notes=notes)
    return _Clause(cluster_nodes[0], values, row_mask, codes, cluster_bounds)


def _read_key_column(builder: ProblemBuilder, name: Token) -> Column:
    """Return the column `name`, whose equal cells form groups and whose missing cells are in no group."""
    table = builder.table
    column = table.get_column(table.resolve_column_name(name.value, name.span))
    builder.warn_similar_values(column)
    return mask_key_markers(column, table.missing_markers)


def _is_at_most_one(node: nodes.LimitNode) -> bool:
    """Return whether `node` is `size <= 1` or `count(...) <= 1`, which under `per` is a cannot-link per value."""
    is_count = node.keyword.key in ("size", "count") and not node.alternatives and not node.is_not_equal
    upper_bound = node.upper_bound
    if not is_count or node.lower_bound is not None or upper_bound is None or upper_bound.type != "NUMBER":
        return False
    return float(upper_bound.value) == 1 + node.is_strict


def _build_exclusion_groups(column: Column, row_mask: BoolArray, statement: int) -> GroupConstraints:
    """Return a hard cannot-link between every two rows of `row_mask` that have the same value in `column`."""
    rows = np.flatnonzero(row_mask & (column.codes >= 0)).astype(np.int32)
    codes = column.codes[rows]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    sets = RaggedArray(offsets, rows[np.argsort(codes, kind="stable")])
    sets = sets.select_sets(sets.sizes > 1)
    return GroupConstraints(statement, False, sets, np.ones(len(sets), np.int32))


def _build_spread_limit(clause: _Clause, per_column: Column | None, statement: int, weight: float) -> SpreadLimit:
    lower_bound, upper_bound = parse_bounds(clause.node, 0)
    codes = 0 if per_column is None else per_column.codes
    return SpreadLimit(
        statement=statement,
        weight=weight,
        groups=np.where(clause.row_mask, codes, -1).astype(np.int32),
        group_count=1 if per_column is None else len(per_column.first_rows),
        lower_bound=lower_bound,
        upper_bound=upper_bound,
    )


def _iterate_strata(node: nodes.LimitNode, column: Column | None) -> Iterator[tuple[BoolArray | None, str]]:
    """Yield the row mask of each value of the `per` column and a suffix that names it, or (None, "") without one."""
    if column is None or node.per_column is None:
        yield None, ""
        return
    codes, value_count = column.codes, len(column.first_rows)
    max_value_count = max(MAX_STRATUM_CELLS // len(codes), 10)
    if value_count > max_value_count:
        message = (
            f"`per` supports at most {max_value_count:,} values for {len(codes):,} rows, "
            f"but column `{column.name}` has {value_count:,}"
        )
        help_text = "use a coarser column; a hard `size <= 1` and `clusters(...)` have no such limit"
        raise_input_error("E276", message, node.per_column.span, help=help_text)
    for code, row in enumerate(column.first_rows.tolist()):
        yield codes == code, f" for {format_identifier(column.name)} {quote_string(column.get_text(row))}"


def _build_clause_limit(
    clause: _Clause, stratum_mask: BoolArray | None, suffix: str, statement: int, weight: float
) -> Limit | DistinctLimit:
    """Return the limit of `clause` among the rows of one stratum."""
    node = clause.node
    limit: Limit | DistinctLimit
    if clause.distinct_codes is None:
        limit = build_limit(node, clause.values, clause.row_mask, stratum_mask, statement, weight)
        limit = replace(limit, subject=limit.subject + suffix)
    else:
        row_mask = clause.row_mask if stratum_mask is None else clause.row_mask & stratum_mask
        codes = np.where(row_mask, clause.distinct_codes, -1).astype(np.int32)
        limit = DistinctLimit(codes, *parse_bounds(node, 0), node.subject.single_line_text + suffix)
    return limit


def _build_alternatives(
    clause: _Clause, limit: Limit | DistinctLimit, cluster: int | None
) -> list[Limit | DistinctLimit]:
    """Return `limit` with the bounds of `clause` for `cluster`; for `!= n`, the two limits below and above n."""
    if clause.cluster_bounds and cluster is not None:
        lower_bound, upper_bound = clause.cluster_bounds[cluster]
        limit = replace(limit, lower_bound=lower_bound, upper_bound=upper_bound)
    if not clause.node.is_not_equal:
        return [limit]
    above = replace(limit, lower_bound=limit.upper_bound + 1, upper_bound=math.inf)
    below = replace(limit, lower_bound=-math.inf, upper_bound=limit.lower_bound - 1)
    return [below, above] if below.upper_bound >= 0 else [above]
