"""The plane of the map: the locations, polygons and fixed centers of a job, and their projection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy import shapely

from clp.numerics.array_types import Float64Array, Int64Array
from clp.problem.job import Job
from clp.report.html.axes import Axis
from clp.tables.geo.locations import find_location_columns, read_degrees
from clp.tables.geo.shape_column import ShapeArray, ShapeColumn, find_shape_column


@dataclass(frozen=True, slots=True, eq=False)
class MapPlane:
    """The coordinates of the rows: degrees, or those of the file if its shapes are projected."""

    points: Float64Array  # (rows, 2), x first; NaN for a row without a location
    shapes: ShapeColumn | None

    @property
    def has_degrees(self) -> bool:
        return self.shapes is None or self.shapes.has_degrees


class Projection(NamedTuple):
    """An equirectangular projection whose longitudes start at `western_edge`; the identity if that is None."""

    western_edge: float | None = None
    x_scale: float = 1.0

    def compute_shifts(self, points: Float64Array) -> Float64Array:
        """Return the multiple of 360 to add to the x of each of `points`."""
        if self.western_edge is None:
            return np.zeros(len(points))
        return -360 * np.floor((points[:, 0] - self.western_edge) / 360)

    def project_points(self, points: Float64Array, shifts: Float64Array | None = None) -> Float64Array:
        shifts = self.compute_shifts(points) if shifts is None else shifts
        return np.column_stack([(points[:, 0] + shifts) * self.x_scale, points[:, 1]])


def find_map_plane(job: Job) -> MapPlane | None:
    """Return the locations of the rows of `job`, or None if it has none."""
    shapes = find_shape_column(job.table)
    if shapes is not None and len(job.location_names) != 2 and not shapes.unusable_mask.all():
        return MapPlane(shapes.planar_centroids, shapes)
    if not (columns := find_location_columns(job.table, job.location_names)):
        return None
    points = np.column_stack(read_degrees(*columns)[::-1])
    return MapPlane(np.where(np.isnan(points).any(axis=1, keepdims=True), np.nan, points), None)


def fit_projection(degrees: Float64Array) -> Projection:
    """Return the projection that cuts the longitudes in their widest gap, so the antimeridian splits no cluster."""
    longitudes = np.sort((degrees[:, 0] + 180) % 360 - 180)
    gaps = np.diff(longitudes, prepend=longitudes[-1] - 360)
    index = int(gaps.argmax()) if gaps.max() > max(gaps[0], 60) else 0  # a map of the world keeps its usual edges
    middle_latitude = (degrees[:, 1].min() + degrees[:, 1].max()) / 2
    return Projection(longitudes[index] - gaps[index] / 2, max(float(np.cos(np.radians(middle_latitude))), 0.1))


def build_axes(plane: MapPlane, projection: Projection) -> tuple[Axis, Axis]:
    if plane.has_degrees:
        return Axis("", "longitude", 1 / projection.x_scale), Axis("", "latitude")
    crs = None if plane.shapes is None else plane.shapes.crs
    if crs is None:
        return Axis("x", "number"), Axis("y", "number")
    unit = crs.axis_info[0].unit_name
    return Axis(f"x ({unit}), {crs.name}", "number"), Axis(f"y ({unit})", "number")


def project_polygons(plane: MapPlane, projection: Projection) -> tuple[Int64Array, ShapeArray, Float64Array]:
    """Return the rows whose shape has an area, those shapes, and their projected vertices, shape (vertices, 2)."""
    if plane.shapes is None:
        return np.empty(0, np.int64), np.empty(0, object), np.empty((0, 2))
    rows = np.flatnonzero(shapely.area(plane.shapes.planar_shapes) > 0)
    polygons = shapely.force_2d(plane.shapes.planar_shapes[rows])
    for index in np.flatnonzero(shapely.get_type_id(polygons) == shapely.GeometryType.GEOMETRYCOLLECTION):
        polygons[index] = polygons[index].buffer(0)  # drops its points and lines
    vertices, indices = shapely.get_coordinates(polygons, return_index=True)
    return rows, polygons, projection.project_points(vertices, projection.compute_shifts(plane.points[rows])[indices])


def find_fixed_centers(job: Job, plane: MapPlane, names: Sequence[str]) -> tuple[list[str], Float64Array]:
    """Return the clusters among `names` whose location `centers fixed` gives, and those locations in `plane`."""
    encoding, centers = job.features.encoding, job.problem.fixed_centers
    kinds = [feature.kind for feature in encoding.features]
    if centers is None or "location" not in kinds or encoding.is_cosine:
        return [], np.empty((0, 2))
    index = kinds.index("location")
    clusters = np.flatnonzero(~np.isnan(centers[:, 0]) & np.isin(job.problem.names, names))
    x, y, z = encoding.features[index].unscale_coordinates(centers[clusters, encoding.slices[index]]).T
    points = np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))
    if plane.shapes is not None:
        points = plane.shapes.convert_from_degrees(points)
    is_finite = np.isfinite(points).all(axis=1)
    return [job.problem.names[cluster] for cluster in clusters[is_finite]], points[is_finite]
