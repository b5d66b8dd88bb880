"""Grounding of `centers fixed`."""

from dataclasses import replace

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import Feature, FeatureSpace
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.features.column_values import find_level_indices
from clp.features.encode import encode_table
from clp.grounding.cluster_table import get_cluster_table
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import Settings
from clp.numerics.array_types import Float64Array
from clp.tables.geo.locations import find_location_columns
lazy from clp.tables.geo.shape_column import find_shape_column


def read_fixed_centers(builder: ProblemBuilder, settings: Settings, features: FeatureSpace) -> Float64Array:
    """Return `Problem.fixed_centers`: the cluster table, encoded like the rows. Raises `InputError`."""
    statement = settings.source_ranges["centers"]
    table = get_cluster_table(builder, statement, ", with a column for each feature")
    _validate_geometry(settings, features)
    if (shapes := find_shape_column(table)) is not None:
        table = table.attach_columns([shapes.allow_missing()])
    encoding = replace(
        features.encoding, features=tuple(_match_location(item, table) for item in features.encoding.features)
    )
    names = [name for feature in encoding.features for name in feature.columns]
    if missing_names := [name for name in names if table.find_column_name(name) is None]:
        message = f"`centers fixed` needs each feature in {table.source}, which lacks {format_name_list(missing_names)}"
        notes = [f"its columns are {format_name_list(table.names)}"]
        help_text = "add the columns to that table, or list only its columns in `features`"
        raise_input_error("E291", message, statement.span, notes=notes, help=help_text)
    for feature in features.fitted_features:
        if feature.kind == "category":
            _validate_levels(table.get_column(feature.columns[0]), feature)
    is_free = np.any([table.get_column(name).missing_mask for name in names], axis=0)
    if is_free.all():
        message = f"`centers fixed` fixes no center, because every row of {table.source} has a blank feature"
        help_text = f"fill in {format_name_list(names)} for at least one cluster, or remove the statement"
        raise_input_error("E291", message, statement.span, help=help_text)
    return np.where(is_free[:, None], np.nan, encode_table(table, encoding).astype(np.float64))


def _match_location(feature: Feature, table: Table) -> Feature:
    """Return `feature` on the columns of `table`, where shapes and coordinates can stand in for each other."""
    if feature.kind != "location" or all(map(table.find_column_name, feature.columns)):
        return feature
    names = tuple(column.name for column in find_location_columns(table))
    return replace(feature, columns=names) if 1 in (len(names), len(feature.columns)) and names else feature


def _validate_geometry(settings: Settings, features: FeatureSpace) -> None:
    """Raise E292 unless the objective sums the distances from dense, scaled features to a center."""
    is_incompatible = {
        "distances from": settings.distance_file is not None,
        "features": settings.objective == "penalty" or features.sparse is not None,
        "objective": settings.objective not in ("variance", "medoids"),
        "distance": settings.metric_learner is not None,
    }
    for name, statement in settings.source_ranges.items():
        if is_incompatible.get(name):
            message = f"`centers fixed` cannot be combined with `{statement.single_line_text}`"
            notes = ["it needs dense features, no learned distance, and `minimize variance` or `minimize medoids`"]
            raise_input_error("E292", message, statement.span, notes=notes, help="remove one of the two statements")
    if features.sparse is not None:
        message = "`centers fixed` needs dense features, but the data has text or sparse columns"
        span = settings.source_ranges["centers"].span
        raise_input_error("E292", message, span, help="list the other columns in `features`")


def _validate_levels(column: Column, feature: Feature) -> None:
    """Raise E291 for a cell of `column` that is not a level of the category `feature`."""
    is_unknown = (find_level_indices(column, feature)[column.codes] < 0) & ~column.missing_mask
    for row in np.flatnonzero(is_unknown)[:1].tolist():
        message = f"no row of the data has `{column.get_text(row)}` in `{column.name}`, so it cannot be a center"
        notes = [f"the values are {format_name_list(feature.levels)}"]
        raise_input_error("E291", message, column.origin.get_span(row), notes=notes)
