"""Grounding of `previous from` and `moves`."""

import math
from collections.abc import Sequence

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.grounding.limits import parse_fraction
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.seed_tables import read_seed_table
from clp.grounding.seeds import add_cluster_name
from clp.grounding.settings import parse_integer
from clp.grounding.weights import parse_weight
from clp.problem.constraints import LabelConstraints
from clp.problem.moves import MoveLimit
from clp.problem.partition import Partition
from clp.syntax import nodes


def has_move_constraints(statements: Sequence[nodes.StatementNode]) -> bool:
    """Return whether one of `statements` prices or limits moves."""
    return any(
        isinstance(node, nodes.MovesNode) or (isinstance(node, nodes.PreviousNode) and node.weight_clause is not None)
        for node in statements
    )


def add_previous_assignment(builder: ProblemBuilder, statements: Sequence[nodes.StatementNode]) -> Partition | None:
    """Return the assignment of `previous from`, after adding the costs and limits on moves that refer to it."""
    previous_nodes = [node for node in statements if isinstance(node, nodes.PreviousNode)]
    move_nodes = [node for node in statements if isinstance(node, nodes.MovesNode)]
    if len(previous_nodes) > 1:
        span = previous_nodes[1].source_range.span
        raise_input_error("E200", "there is already a previous assignment", span, help="keep one of them")
    if not previous_nodes:
        for move_node in move_nodes:
            help_text = 'add a line such as `previous from "published.csv"`'
            raise_input_error(
                "E277", "`moves` needs a previous assignment", move_node.source_range.span, help=help_text
            )
        return None
    (node,) = previous_nodes
    previous = _read_previous_assignment(builder, node)
    if not has_move_constraints(statements):
        return previous

    for name in previous.names:
        add_cluster_name(builder, name, node.source_range.span)
    clusters = np.array([*map(builder.cluster_of_name.get, previous.names), -1], np.int32)[previous.labels]
    rows = np.flatnonzero(clusters >= 0)
    if node.weight_clause is not None and (weight := parse_weight(node.weight_clause)):
        statement = builder.add_statement("seed", node.source_range, weight)
        line = builder.get_statement_line(statement)
        builder.label_constraints.append(
            LabelConstraints.from_arrays(rows, clusters[rows], True, weight, statement, line)
        )
    for move_node in move_nodes:
        weight = parse_weight(move_node.weight_clause)
        max_moves = _parse_max_moves(move_node, len(rows))
        statement = builder.add_statement("global", move_node.source_range, weight)
        if weight:
            limit = MoveLimit(statement=statement, weight=weight, previous_labels=clusters, max_moves=max_moves)
            builder.global_constraints.append(limit)
    return previous


def _read_previous_assignment(builder: ProblemBuilder, node: nodes.PreviousNode) -> Partition:
    """Read the table of `node`, with a note that counts the rows that are new or gone."""
    table, names, rows = read_seed_table(builder, node.file, builder.cluster_of_name, allow_unknown_rows=True)
    is_listed = (rows >= 0) & (names.codes >= 0)
    if not is_listed.any():
        raise_input_error("E525", f"{table.source} gives no row of the data a cluster", node.file.span)
    used_codes, listed_labels = np.unique(names.codes[is_listed], return_inverse=True)
    labels = np.full(builder.table.n_rows, -1, np.int32)
    labels[rows[is_listed]] = listed_labels
    for line in np.flatnonzero(is_listed)[labels[rows[is_listed]] != listed_labels][:1].tolist():
        message = f"the row `{builder.row_ids.get_id(int(rows[line]))}` is listed in two clusters"
        raise_input_error("E524", message, table.get_span(line))
    gone_count = int(np.count_nonzero(rows < 0))
    new_count = builder.table.n_rows - len(np.unique(rows[rows >= 0]))
    note = f"since {table.source}, {format_count(new_count, 'row')} new and {gone_count:,} gone"
    used_names = tuple(names.levels[code] for code in used_codes.tolist())
    return Partition(labels, used_names, table.source, (note,) if new_count or gone_count else ())


def _parse_max_moves(node: nodes.MovesNode, row_count: int) -> int:
    """Return the bound of `node`. A percentage is of the `row_count` rows that have a previous cluster."""
    if node.comparator.text not in ("<=", "<"):
        raise_input_error("E277", "`moves` takes an upper bound", node.comparator.span, help="write `moves <= 6`")
    is_strict = node.comparator.text == "<"
    if node.amount.type != "PERCENTAGE":
        return parse_integer(node.amount, "the number of moves", is_strict) - is_strict
    if not 0 <= float(node.amount.value) <= 100:
        raise_input_error("E272", "a percentage must be from 0% to 100%", node.amount.span)
    bound = parse_fraction(node.amount) * row_count / 100
    return math.ceil(bound) - 1 if is_strict else math.floor(bound)
