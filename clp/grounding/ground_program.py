"""The entry point of grounding: from a program and a table to a `Job`."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.features.fit import build_features
from clp.grounding.argument_tables import append_argument_statements, format_argument_source
from clp.grounding.cluster_table import build_count_objective, read_cluster_table, resolve_table_cluster_count
from clp.grounding.default_metric import allows_default_metric, is_metric_default
from clp.grounding.feature_space import (
    FeatureBuilder,
    add_description_space,
    build_feature_space,
    build_row_ids,
    find_location_names,
)
from clp.grounding.limit_statements import add_limit_statement, list_limit_columns
from clp.grounding.limits import add_default_size_balance, validate_balance
from clp.grounding.links import InlineLinkBuffer, add_link_arrays, add_link_table
from clp.grounding.orders import read_orders, resolve_orders
from clp.grounding.previous import add_previous_assignment, has_move_constraints
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.row_settings import compute_max_outliers, read_row_weights
from clp.grounding.saved_label_rules import serialize_label_rules
from clp.grounding.scores import add_score_table
from clp.grounding.seeds import add_seed, add_seed_column, add_seed_table, register_cluster_names, resolve_cluster_count
from clp.grounding.settings import Settings, read_settings
from clp.grounding.weights import is_required
from clp.problem.constraints import HARD, LabelConstraints, Links
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.syntax import nodes
lazy from clp.features.blank_texts import append_blank_coordinates
lazy from clp.grounding.extents import add_extent_limit
lazy from clp.grounding.fixed_centers import read_fixed_centers
lazy from clp.grounding.rules.compiler import RuleCompiler


def ground_program(
    program: nodes.Program,
    table: Table,
    *,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    feature_builder: FeatureBuilder = build_features,
    argument_tables: Mapping[str, Any] | None = None,
) -> Job:
    """Translate the statements of `program` into constraints on the rows of `table`. Raises `InputError`.

    `k` overrides the `clusters` setting. `must_link` and `cannot_link` are hard links as row positions, shape
    (links, 2). `argument_tables` maps `seeds`, `links` or `scores` to a table that is read like that statement's file.
    """
    argument_tables = {name: value for name, value in (argument_tables or {}).items() if value is not None}
    program = append_argument_statements(program, argument_tables)
    settings = read_settings(program, table)
    table = table.add_missing_markers(settings.missing_markers)
    builder = ProblemBuilder(table, build_row_ids(table, settings), list(program.files), list(table.warnings))
    if Path(table.source).is_file():
        builder.input_paths.append(Path(table.source))
    builder.argument_tables = {format_argument_source(name): value for name, value in argument_tables.items()}
    builder.required_ranges = {
        node.source_range for node in program.statements if is_required(getattr(node, "weight_clause", None))
    }
    if settings.cluster_file is not None:
        read_cluster_table(builder, settings.cluster_file)
    register_cluster_names(builder, program.statements)
    previous = add_previous_assignment(builder, program.statements)
    compiler = _create_rule_compiler(builder, program, settings)
    builder.orders = read_orders(program.statements)
    builder.ordinal_levels = resolve_orders(builder.orders, table, compiler.relations if compiler else ())
    rule_columns = dict.fromkeys(list_limit_columns(table, program.statements), "only in limits")
    rule_columns |= compiler.excluded_columns if compiler else {}
    features, distances = build_feature_space(builder, program, settings, rule_columns, feature_builder)
    features = add_description_space(builder, program, features)
    if compiler:
        compiler.set_feature_metric(features, distances)

    fixed_centers = read_fixed_centers(builder, settings, features) if "centers" in settings.source_ranges else None
    _add_constraints(builder, program, compiler)
    for node in program.statements:
        if isinstance(node, nodes.ExtentNode):
            add_extent_limit(builder, node, settings, features, distances, fixed_centers)
    if settings.objective == "diversity":
        add_default_size_balance(builder, settings.source_ranges["objective"])
    add_link_arrays(builder, must_link, cannot_link)
    label_constraints = LabelConstraints.from_arrays().concatenate_constraints(*builder.label_constraints)

    if settings.cluster_file is None:
        max_clusters = resolve_cluster_count(builder, settings, k, label_constraints, program.name)
    else:
        max_clusters = resolve_table_cluster_count(builder, settings, k)
    count_objective = build_count_objective(builder, settings, k, max_clusters)
    stated_min_clusters = settings.k_range[0] if k is None and settings.k_range else None
    min_clusters = max_clusters
    if stated_min_clusters is not None:
        min_clusters = max(stated_min_clusters, len(builder.cluster_of_name))
    if count_objective is not None:
        min_clusters = count_objective.min_count
    distance_threshold = settings.distance_threshold if k is None else None
    max_outliers = 0
    if settings.outliers:
        min_inliers = 1 if distance_threshold is not None else min(min_clusters, max_clusters)
        max_outliers = compute_max_outliers(builder, settings.outliers, min_inliers)

    problem = Problem(
        points=features.points,
        k=max_clusters,
        statements=tuple(builder.statements),
        links=Links.from_arrays().concatenate_constraints(*builder.links),
        group_constraints=tuple(builder.group_constraints),
        label_constraints=label_constraints,
        names=tuple(builder.cluster_of_name),
        unit=settings.unit or _compute_default_unit(settings, distance_threshold),
        objective=settings.objective,
        distances=distances,
        limits=tuple(builder.limits),
        row_weights=read_row_weights(builder, settings.row_weights) if settings.row_weights else None,
        max_outliers=max_outliers,
        distance_threshold=distance_threshold,
        sparse=features.sparse
        if features.sparse is None or not distance_threshold
        else append_blank_coordinates(features, distance_threshold),
        global_constraints=tuple(builder.global_constraints),
        fixed_centers=fixed_centers,
    )
    _validate_objective(problem, settings)
    validate_balance(problem)
    return Job(
        problem,
        table,
        builder.row_ids,
        features,
        warnings=tuple(dict.fromkeys(builder.warnings)),
        input_paths=tuple(dict.fromkeys(builder.input_paths)),
        rule_stats=tuple(builder.rule_stats),
        label_rules=serialize_label_rules(program),
        metric_learner=settings.metric_learner,
        allows_default_metric=allows_default_metric(settings, problem),
        is_metric_default=is_metric_default(settings, problem),
        k_range=(min_clusters, max_clusters) if min_clusters < max_clusters and not settings.cluster_file else None,
        count_objective=count_objective,
        has_cluster_table=settings.cluster_file is not None,
        previous=previous,
        has_move_constraints=has_move_constraints(program.statements),
        location_names=find_location_names(program, settings),
        stated_min_clusters=stated_min_clusters,
        name_spans=tuple(builder.name_spans.values()),
    )


def _compute_default_unit(settings: Settings, distance_threshold: float | None) -> float | None:
    """Return the cost of weight 1, or None if it is to be estimated from the features."""
    if settings.objective == "penalty":
        return 1.0
    return None if distance_threshold is None else distance_threshold**2 / 2


def _create_rule_compiler(builder: ProblemBuilder, program: nodes.Program, settings: Settings) -> RuleCompiler | None:
    """Return None if `program` needs no compiler, which saves small jobs the time to import it."""
    rule_types = (
        nodes.PairRuleNode,
        nodes.LabelRuleNode,
        nodes.AlternativesNode,
        nodes.ForEachNode,
        nodes.ConnectivityNode,
        nodes.RelationNode,
        nodes.DefinitionNode,
    )
    statements = [
        clause
        for node in program.statements
        for clause in (node.clauses if isinstance(node, nodes.LimitNode) else (node,))
    ]
    needs_compiler = any(
        isinstance(node, rule_types) or (isinstance(node, nodes.LimitNode) and node.aggregate) for node in statements
    )
    return RuleCompiler(builder, statements, settings) if needs_compiler else None


def _add_constraints(builder: ProblemBuilder, program: nodes.Program, compiler: RuleCompiler | None) -> None:
    """Add the constraints of each statement of `program` to `builder`, in source order."""
    # One batched lookup for all row ids, because each lookup is linear in the size of the table.
    row_tokens = [
        token for node in program.statements if isinstance(node, nodes.LinkNode | nodes.SeedNode) for token in node.rows
    ]
    rows = iter(builder.resolve_row_tokens(row_tokens).tolist())
    link_buffer = InlineLinkBuffer(builder)
    for node in program.statements:
        match node:
            case nodes.LinkNode():
                link_buffer.add_link(node, list(itertools.islice(rows, len(node.rows))))
            case nodes.SeedNode():
                add_seed(builder, node, list(itertools.islice(rows, len(node.rows))))
            case nodes.LinkTableNode():
                add_link_table(builder, node)
            case nodes.ScoreTableNode():
                add_score_table(builder, node)
            case nodes.SeedTableNode():
                add_seed_table(builder, node)
            case nodes.SeedColumnNode():
                add_seed_column(builder, node)
            case nodes.PairRuleNode() | nodes.LabelRuleNode() if compiler:
                compiler.add_rule(node)
            case nodes.AlternativesNode() if compiler:
                compiler.add_alternatives(node)
            case nodes.ForEachNode() if compiler:
                compiler.add_row_counts(node)
            case nodes.ConnectivityNode() if compiler:
                compiler.add_connectivity(node)
            case nodes.LimitNode():
                add_limit_statement(builder, node, compiler.evaluate_aggregate if compiler else None)
    link_buffer.flush_links()


def _validate_objective(problem: Problem, settings: Settings) -> None:
    """Raise `InputError` if the objective is incompatible with `clusters any` or with a soft constraint."""
    if problem.objective in ("variance", "penalty"):
        return
    objective = settings.source_ranges["objective"]
    if problem.distance_threshold:
        notes = [f"{objective.span} says `{objective.text}`"]
        message = "`clusters any` adds a cost per cluster to the variance, so it supports no other objective"
        span = settings.source_ranges["clusters"].span
        raise_input_error("E234", message, span, notes=notes, help="set a number of clusters")
    if problem.objective not in ("diameter", "split"):
        return
    links = problem.links
    soft_spans = [statement.span for statement in problem.statements if statement.weight != HARD]
    for link in (~links.is_hard).nonzero()[0][:1]:
        soft_spans.append(problem.get_span(links.statements[link], links.lines[link]))
    if soft_spans:
        message = f"`{objective.text}` does not support soft constraints"
        notes = [f"{objective.span} sets the objective, which is a single distance, not a sum of costs"]
        help_text = "make this hard, or use `minimize variance` or `minimize medoids`"
        raise_input_error("E233", message, soft_spans[0], notes=notes, help=help_text)
