"""Construction of the row ids and the feature space from the settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from clp.dataset.feature_encoding import FeatureEncoding, FeatureRequest, FeatureSpace
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.features.fit import build_features
from clp.features.selection import match_columns
from clp.grounding.distance_matrix import read_distance_matrix
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import Settings, build_feature_request
from clp.numerics.array_types import Float64Array
from clp.syntax import nodes
from clp.tables.keys import mask_id_markers

FeatureBuilder = Callable[..., FeatureSpace]  # `build_features`, or one like it for a table that is not in memory


def build_row_ids(table: Table, settings: Settings) -> RowIds:
    """Return the row ids: the `id` setting's column, else a column named `id`, else the row numbers."""
    if settings.id_column is None:
        name = table.find_column_name("id")
    else:
        name = table.resolve_column_name(settings.id_column.value, settings.id_column.span)
    if name is not None:
        return RowIds.from_column(mask_id_markers(table.get_column(name), table.missing_markers))
    # `rows from` states that row numbers are positions, not values of the table's index.
    indexed_table = None if "rows from" in settings.source_ranges else table
    return RowIds(table.n_rows, first_number=settings.first_row, indexed_table=indexed_table)


def add_description_space(builder: ProblemBuilder, program: nodes.Program, features: FeatureSpace) -> FeatureSpace:
    """Return `features` with the features of the `describe by` statements of `program`, if it has any."""
    if not (requests := _list_description_requests(program)):
        return features
    space = build_features(builder.table, requests, scale="standard", ordinal_levels=builder.ordinal_levels)
    return replace(features, description_space=space)


def _list_description_requests(program: nodes.Program) -> list[FeatureRequest]:
    statements = (node for node in program.statements if isinstance(node, nodes.DescriptionNode))
    return [build_feature_request(item) for node in statements for item in node.items]


def find_location_names(program: nodes.Program, settings: Settings) -> tuple[str, ...]:
    """Return the arguments of the first `location` in `features` or `describe by`, or `()` if there is none."""
    requests = (*settings.features, *_list_description_requests(program))
    return next((request.columns for request in requests if request.kind == "location"), ())


def build_feature_space(
    builder: ProblemBuilder,
    program: nodes.Program,
    settings: Settings,
    rule_columns: Mapping[str, str],
    feature_builder: FeatureBuilder,
) -> tuple[FeatureSpace, Float64Array | None]:
    """Return the feature space, and the distance matrix if `distances from` is set.

    `rule_columns` maps each column that the rules exclude from the default features to the reason.
    """
    table = builder.table
    no_features = FeatureSpace(np.empty((table.n_rows, 0)), FeatureEncoding(()), "none")
    if settings.objective == "penalty":
        return no_features, None
    if settings.distance_file is not None:
        is_location = all(request.kind == "location" for request in settings.features)  # serves `km` and the map
        for name in ("features", "ignore", "scale", "distance"):
            if name in settings.source_ranges and not (name == "features" and is_location):
                message = f"`{name}` has no effect with `distances from`"
                builder.add_warning("W230", message, settings.source_ranges[name].span)
        distances = read_distance_matrix(builder, settings.distance_file, settings.symmetrize_distances)
        return no_features, distances

    exclusion_reasons = dict(rule_columns)
    if settings.row_weights is not None:
        weight_column = table.resolve_column_name(settings.row_weights.value, settings.row_weights.span)
        exclusion_reasons[weight_column] = "holds the rows' weights"
    for node in program.statements:
        if isinstance(node, nodes.SeedColumnNode):
            exclusion_reasons[table.resolve_column_name(node.column.value)] = "holds the seeds"
    for request in _list_description_requests(program):
        for name in request.columns:
            exclusion_reasons |= dict.fromkeys(match_columns(table, name, request.span), "describes the clusters")
    feature_names = {
        table.find_column_name(column, request.span) for request in settings.features for column in request.columns
    }
    for token in settings.ignored_columns:
        if table.find_column_name(token.value, token.span) in feature_names - {None}:
            message = f"`{token.value}` is both a feature and ignored"
            raise_input_error("E200", message, token.span, help="remove it from `features` or from `ignore`")
        exclusion_reasons |= dict.fromkeys(match_columns(table, token.value, token.span), "ignored")
    if builder.row_ids.ids is not None:
        exclusion_reasons[builder.row_ids.ids.name] = "the id"
    features = feature_builder(
        table,
        settings.features,
        excluded_columns=exclusion_reasons,
        scale=settings.scale,
        is_cosine=settings.is_cosine,
        id_column=builder.row_ids.ids,
        ordinal_levels=builder.ordinal_levels,
    )
    builder.warnings += features.warnings
    return features, None
