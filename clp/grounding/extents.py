"""Grounding of `diameter` and `radius`."""

import math

import numpy as np

from clp.dataset.feature_encoding import EARTH_RADIUS_KM, FeatureSpace
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.features.column_values import convert_to_cartesian
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import Settings, list_locations
from clp.grounding.weights import parse_weight
from clp.numerics.array_types import Float64Array
from clp.problem.extents import DISTANCE_TOLERANCE, ExtentLimit
from clp.syntax import nodes

_ABSOLUTE_TOLERANCE = 1e-13  # relative to the largest coordinate; a mean of equal rows is off by its rounding


def add_extent_limit(
    builder: ProblemBuilder,
    node: nodes.ExtentNode,
    settings: Settings,
    features: FeatureSpace,
    distances: Float64Array | None,
    fixed_centers: Float64Array | None,
) -> None:
    """Add the constraint of `node`: in kilometers, or else on `distances` if given, or else on `features`."""
    span, is_radius = node.source_range.span, node.keyword.key == "radius"
    if node.comparator.text != "<=":
        raise_input_error("E288", f"`{node.keyword.text}` takes `<=`, got `{node.comparator.text}`", span)
    bound = float(node.bound.value)
    if not 0 <= bound < 1e100:
        raise_input_error("E201", f"the distance must be from 0 to 1e100, got {node.bound.text}", node.bound.span)
    has_free_center = fixed_centers is None or bool(np.isnan(fixed_centers).any())
    has_medoids = is_radius and has_free_center and (distances is not None or settings.objective == "medoids")
    if has_medoids and features.sparse is not None:
        message = "`radius` under `minimize medoids` needs dense features or `distances from`"
        raise_input_error("E288", message, span, help="bound the `diameter` instead")
    if node.is_kilometers:
        columns = _get_location_columns(builder, node, settings)
        points = _read_location_points(builder, columns, span)
        if fixed_centers is not None and builder.cluster_table is not None:
            locations = convert_to_cartesian(*map(builder.cluster_table.get_column, columns))
            fixed_centers = np.where(np.isnan(fixed_centers[:, :1]), np.nan, locations)
        bound = 2 * EARTH_RADIUS_KM * math.sin(min(bound / (2 * EARTH_RADIUS_KM), math.pi / 2))  # the chord
    elif settings.objective == "penalty" or features.sparse is not None:
        message = f"`{node.keyword.text}` needs dense features or `distances from`"
        help_text = "for sparse or text features, write `different(x, y) if distance(x, y) > D`"
        raise_input_error("E288", message, span, help=help_text)
    else:
        points = np.asarray(features.points, np.float64)
    weight = parse_weight(node.weight_clause)
    statement = builder.add_statement("global", node.source_range, weight)
    if weight:
        limit = ExtentLimit(
            statement=statement,
            weight=weight,
            is_radius=is_radius,
            max_distance=bound * (1 + DISTANCE_TOLERANCE) + _ABSOLUTE_TOLERANCE * float(np.abs(points).max(initial=0)),
            points=points,
            distances=distances,
            sphere_radius=EARTH_RADIUS_KM if node.is_kilometers else 0.0,
            fixed_centers=fixed_centers if is_radius else None,
            medoid_points=np.asarray(features.points, np.float64) if has_medoids else None,
        )
        builder.global_constraints.append(limit)


def _get_location_columns(builder: ProblemBuilder, node: nodes.ExtentNode, settings: Settings) -> tuple[str, ...]:
    """Return the columns of the one `location` feature. Raises E252 at `node` unless there is exactly one."""
    span = node.source_range.span
    locations = [] if settings.distance_file else list_locations(settings, builder.table)
    if len(locations) != 1:
        message = f"`km` requires exactly one `location` feature, got {len(locations)}"
        raise_input_error("E252", message, span, help="write `features location(latitude, longitude), ...`")
    return locations[0].columns


def _read_location_points(builder: ProblemBuilder, columns: tuple[str, ...], span: Span) -> Float64Array:
    """Return the Earth-centered coordinates of the rows. Raises E288 at `span` for a blank location."""
    points = convert_to_cartesian(*(builder.table.get_column(name, span) for name in columns))
    if len(missing_rows := np.flatnonzero(np.isnan(points).any(axis=1))):
        message = f"the location is missing for {format_count(len(missing_rows), 'row')}"
        notes = [f"the first is `{builder.row_ids.get_id(int(missing_rows[0]))}`"]
        raise_input_error("E288", message, span, notes=notes, help="fill in the coordinates, or remove those rows")
    return points
