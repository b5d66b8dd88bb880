"""Grounding of cluster names and seeds, and resolution of the number of clusters."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from clp.dataset.column import Column
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list, suggest_close_match
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.seed_tables import read_seed_table
from clp.grounding.settings import Settings
from clp.grounding.spelling import is_misspelled_name
from clp.grounding.weights import parse_weight, read_link_weights
from clp.numerics.array_types import Int64Array
from clp.problem.constraints import LabelConstraints
from clp.syntax import nodes
from clp.syntax.tokens import Token, quote_string
from clp.tables.keys import mask_key_markers

UNLABELED_MARKERS = ("-1", "-1.0")  # scikit-learn's marker for a row without a label


def register_cluster_names(builder: ProblemBuilder, statements: Sequence[nodes.StatementNode]) -> None:
    """Assign each cluster name an index in order of appearance, so that `not label` can refer to later names."""
    stated_names = set(builder.cluster_of_name) | {
        statement.name.value.strip()
        for statement in statements
        if isinstance(statement, nodes.SeedNode | nodes.LabelRuleNode)
    }
    for statement in statements:
        if isinstance(statement, nodes.SeedColumnNode | nodes.SeedTableNode):
            if isinstance(statement, nodes.SeedTableNode):
                builder.seed_tables[statement.file] = read_seed_table(builder, statement.file, stated_names)
                column = builder.seed_tables[statement.file].names
            else:
                column = _load_seed_column(builder, statement, stated_names)
            builder.warn_similar_values(column)
            for name in column.levels:
                if name not in UNLABELED_MARKERS:
                    add_cluster_name(builder, name, statement.source_range.span)
        elif (
            isinstance(statement, nodes.SeedNode | nodes.LabelRuleNode)
            and statement.is_positive
            and not statement.name.is_name
        ):
            add_cluster_name(builder, statement.name.value.strip(), statement.name.span)
        elif isinstance(statement, nodes.AlternativesNode):
            for head in statement.alternatives:
                if head.name is not None and head.is_positive:
                    add_cluster_name(builder, head.name.value.strip(), head.name.span)
    seeded_names = list(builder.cluster_of_name)
    for statement in statements:
        if isinstance(statement, nodes.LimitNode) and (token := statement.cluster) is not None:
            if token.value.strip() not in builder.cluster_of_name and builder.cluster_table is None:
                _validate_limit_name(token, seeded_names)
            add_cluster_name(builder, token.value.strip(), token.span)


def add_cluster_name(builder: ProblemBuilder, name: str, span: Span) -> None:
    if not name:
        raise_input_error("E220", "a cluster's name cannot be blank", span)
    if builder.cluster_table is not None and name not in builder.cluster_of_name:
        help_text = suggest_close_match(name, builder.cluster_of_name) or "add a row for it to that table"
        raise_input_error("E284", f"{builder.cluster_table.source} lists no cluster `{name}`", span, help=help_text)
    builder.cluster_of_name.setdefault(name, len(builder.cluster_of_name))
    builder.name_spans.setdefault(name, span)


def _validate_limit_name(token: Token, seeded_names: Sequence[str]) -> None:
    """Raise `InputError` if the new cluster name `token` appears to be a misspelling of one of `seeded_names`."""
    name = token.value.strip()
    for seeded_name in seeded_names:
        if is_misspelled_name(name, seeded_name):
            message = f"only this limit names `{name}`, which looks like a misspelling of `{seeded_name}`"
            declaration = f"label(x, {token.text}) if x = x weight 0"
            help_text = f"write {quote_string(seeded_name)}; for a separate cluster, add the line `{declaration}`"
            raise_input_error("E225", message, token.span, help=help_text)


def _load_seed_column(builder: ProblemBuilder, node: nodes.SeedColumnNode, known_names: Collection[str]) -> Column:
    """Return the column of `node`, in which a marker such as `NA` is missing unless it is in `known_names`."""
    return mask_key_markers(
        builder.table.get_column(node.column.value, node.column.span), builder.table.missing_markers, known_names
    )


def resolve_cluster_name(builder: ProblemBuilder, token: Token) -> int:
    """Return the index of the cluster named by `token`. Raises `InputError` for an unregistered name."""
    name = token.value.strip()
    if name not in builder.cluster_of_name:
        help_text = suggest_close_match(name, builder.cluster_of_name) or "assign rows to it with `seed` or `label`"
        raise_input_error(
            "E221", f"no seed, label or limit gives a cluster the name `{name}`", token.span, help=help_text
        )
    return builder.cluster_of_name[name]


def add_label_constraints(
    builder: ProblemBuilder, statement: int, rows: ArrayLike, cluster: int, is_positive: bool
) -> None:
    """Constrain `rows` to be in `cluster`, or outside it unless `is_positive`, with the weight of `statement`."""
    if (weight := builder.statements[statement].weight) > 0:
        builder.label_constraints.append(
            LabelConstraints.from_arrays(
                rows, cluster, is_positive, weight, statement, builder.get_statement_line(statement)
            )
        )


def add_seed(builder: ProblemBuilder, node: nodes.SeedNode, rows: list[int]) -> None:
    """Add the label constraints of the `seed` statement `node`, whose row ids resolve to `rows`."""
    statement = builder.add_statement("seed", node.source_range, parse_weight(node.weight_clause))
    add_label_constraints(
        builder, statement, list(dict.fromkeys(rows)), resolve_cluster_name(builder, node.name), node.is_positive
    )


def add_seed_column(builder: ProblemBuilder, node: nodes.SeedColumnNode) -> None:
    """Add one seed per nonblank cell. Diagnostics point at the line of the cell if the data has lines."""
    table = builder.table
    weight = parse_weight(node.weight_clause)
    column = _load_seed_column(builder, node, builder.cluster_of_name)
    has_lines = table.origin.has_lines
    statement = builder.add_statement("seed", node.source_range, weight, table.source if has_lines else None)
    clusters = _resolve_cluster_column(builder, column)
    rows = np.flatnonzero(clusters >= 0)
    if unlabeled_count := np.count_nonzero(column.codes >= 0) - len(rows):
        row_count_text = format_count(int(unlabeled_count), "row")
        message = f"-1 in column `{column.name}` is read as unknown, not as a name, in {row_count_text}"
        builder.add_warning("W220", message, node.column.span, help="leave a cell blank where the cluster is unknown")
    elif not len(rows):
        builder.add_warning("W221", f"column `{column.name}` is blank, so it gives no seeds", node.column.span)
    if weight > 0:
        lines = table.lines[rows] if has_lines else builder.get_statement_line(statement)
        builder.label_constraints.append(
            LabelConstraints.from_arrays(rows, clusters[rows], True, weight, statement, lines)
        )


def add_seed_table(builder: ProblemBuilder, node: nodes.SeedTableNode) -> None:
    """Add one seed per line that names a cluster, with the line's own `weight` or `confidence` if it has one."""
    table, names, rows = builder.seed_tables[node.file]
    default_weight = parse_weight(node.weight_clause)
    statement = builder.add_statement("seed", node.source_range, default_weight, table.source)
    clusters = _resolve_cluster_column(builder, names)
    weights = read_link_weights(table, default_weight, clusters >= 0)
    is_used = (clusters >= 0) & (weights > 0)
    builder.label_constraints.append(
        LabelConstraints.from_arrays(
            rows[is_used], clusters[is_used], True, weights[is_used], statement, table.lines[is_used]
        )
    )


def _resolve_cluster_column(builder: ProblemBuilder, column: Column) -> Int64Array:
    """Return the index of the cluster that each cell of `column` names, or -1 where it is unlabeled."""
    clusters = (-1 if name in UNLABELED_MARKERS else builder.cluster_of_name[name] for name in column.levels)
    return np.array([*clusters, -1])[column.codes]


def resolve_cluster_count(
    builder: ProblemBuilder, settings: Settings, k: int | None, label_constraints: LabelConstraints, file: str
) -> int:
    """Return `k` if given, else the maximum that `clusters` allows, else the number of cluster names."""
    span = None
    names = list(builder.cluster_of_name)
    n_rows = builder.table.n_rows
    if k is None and (statement := settings.source_ranges.get("clusters", settings.source_ranges.get("cluster count"))):
        min_clusters, max_clusters = settings.k_range or (1, n_rows)
        k = max(min_clusters, min(max_clusters, n_rows))
        span = statement.span
    if k is None:
        if len(names) < 2:
            help_text = "add a line such as `clusters 3`, or pass `-k 3`"
            raise_input_error("E222", "the number of clusters is not given", Span(file), help=help_text)
        k = len(names)
        message = f"the number of clusters is not given, so it defaults to {k:,}, one for each name"
        builder.add_warning("W222", message, Span(file), help=f"add `clusters {k}`, or more if some have no seeds")
    if k < 1:
        raise_input_error("E201", f"the number of clusters must be at least 1, got {k}")
    if k > n_rows:
        message = f"the number of clusters is {k:,}, but the data has only {format_count(n_rows, 'row')}"
        raise_input_error("E223", message, span, help="lower the number of clusters, since none may be empty")
    # If the hard seeds alone use more than k names, the problem is infeasible, and the conflict analysis explains it.
    is_hard_seed = label_constraints.is_hard & label_constraints.is_positive
    if len(names) > k and len(np.unique(label_constraints.clusters[is_hard_seed])) <= k:
        message = f"there are {format_count(len(names), 'cluster name')}, but only {format_count(k, 'cluster')}"
        notes = [f"the names are {format_name_list(names)}"]
        raise_input_error(
            "E224", message, span, notes=notes, help=f"use fewer names, or at least {len(names):,} clusters"
        )
    return k
