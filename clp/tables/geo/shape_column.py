"""A column of shapes with its coordinate reference system (CRS)."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl
lazy import pyproj
lazy import shapely

from clp.dataset.column import Column, ColumnKind
from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
lazy from clp.tables.text_columns import TextColumn

type ShapeArray = NDArray[Any]  # of shapely geometries, or None where missing

WGS84 = "EPSG:4326"
_MAX_NOTED_ROWS = 5
_MAX_TOUCHING_PAIRS = 20_000_000  # ordered pairs; a map of 1M square cells has 8M
_DEGREE_TOLERANCE = 1e-6  # reprojected files often exceed 90 or 180 degrees by a rounding error


class ShapeColumn(Column):
    """The `shapes` of a table as read, with x first: longitude or easting. As a cell, a shape is its WKT text.

    `crs` is a `pyproj.CRS`, or None if the source states none, in which case `crs_help` says how to state one.
    Shapes are validated on first use, so a job that reads only the other columns accepts any.
    """

    def __init__(self, name: str, origin: TableOrigin, shapes: ShapeArray, crs: Any, crs_help: str = "") -> None:
        self.name = name
        self.origin = origin
        self.shapes = shapes
        self.crs: Any = crs if crs is not None and (crs.is_geographic or crs.is_projected) else None
        self._crs_help = crs_help
        self._allows_missing = False

    def allow_missing(self) -> ShapeColumn:
        """Return a copy in which a missing shape has the centroid NaN, and is not an error."""
        column = ShapeColumn(self.name, self.origin, self.shapes, self.crs, self._crs_help)
        column._allows_missing = True
        return column

    @property
    def kind(self) -> ColumnKind:
        return "text"

    @property
    def numbers(self) -> NoReturn:
        message = f"column `{self.name}` holds shapes, not numbers"
        help_text = f"to use their centroids, write `location({self.name})`"
        raise_input_error("E433", message, self.origin.get_span(), help=help_text)

    @cached_property
    def missing_mask(self) -> BoolArray:
        return shapely.is_missing(self.shapes) | shapely.is_empty(self.shapes)

    @cached_property
    def texts(self) -> pl.Series:
        shapes = np.where(self.missing_mask, np.array(None), self.shapes)
        return pl.Series(shapely.to_wkt(shapes, rounding_precision=-1).tolist(), dtype=pl.String)

    @property
    def integers(self) -> None:
        return None

    @cached_property
    def codes(self) -> Int32Array:
        return TextColumn(self.name, self.origin, self.texts, (), ".").codes

    def get_text(self, row: int) -> str:
        return "" if self.missing_mask[row] else self.shapes[row].wkt

    @property
    def has_degrees(self) -> bool:
        """Whether x and y are a longitude and a latitude in degrees."""
        return self.crs is not None and self.crs.is_geographic and self.crs.axis_info[0].unit_name.lower() == "degree"

    @cached_property
    def unusable_mask(self) -> BoolArray:
        """The rows whose shape is missing, or has a coordinate that is not finite."""
        coordinates, rows = shapely.get_coordinates(self.shapes, return_index=True)
        mask = self.missing_mask.copy()
        mask[rows[~np.isfinite(coordinates).all(axis=1)]] = True
        return mask

    @cached_property
    def planar_shapes(self) -> ShapeArray:
        """The shapes made valid, and None where unusable. One across the antimeridian extends past 180 degrees."""
        shapes = np.where(self.unusable_mask, np.array(None), self.shapes)
        if self.has_degrees:
            shapes = _unwrap_longitudes(shapes)
        is_invalid = ~shapely.is_valid(shapes) & ~self.unusable_mask
        shapes[is_invalid] = shapely.make_valid(shapes[is_invalid], method="structure")
        return shapes

    @cached_property
    def planar_centroids(self) -> Float64Array:
        """The centroids of `planar_shapes`, shape (rows, 2); NaN where unusable."""
        coordinates, rows = shapely.get_coordinates(shapely.centroid(self.planar_shapes), return_index=True)
        centroids = np.full((len(self.shapes), 2), np.nan)
        centroids[rows] = coordinates
        return centroids

    def find_invalid_shapes(self) -> list[Diagnostic]:
        """Return W470 if `planar_shapes` repairs a shape, such as a ring that crosses itself."""
        rows = np.flatnonzero(~shapely.is_valid(self.shapes) & ~self.unusable_mask)
        if self.has_degrees:
            rows = rows[~shapely.is_valid(_unwrap_longitudes(self.shapes[rows]))]
        if not len(rows):
            return []
        message = f"the shape is invalid in {format_count(len(rows), 'row')}, and is repaired for clustering"
        notes = self._format_row_notes(rows, shapely.is_valid_reason(self.shapes[rows[:_MAX_NOTED_ROWS]]).tolist())
        return [Diagnostic("W470", message, self.origin.get_span(), tuple(notes), "the output keeps them as they are")]

    @cached_property
    def centroid_degrees(self) -> Float64Array:
        """The WGS 84 longitude and latitude of each centroid, shape (rows, 2). Raises `InputError` if one has none."""
        self._validate_shapes()
        degrees = np.where(self.missing_mask[:, None], np.nan, self.convert_to_degrees(self.planar_centroids))
        is_valid = (np.abs(degrees - (90, 0)) <= np.add((270, 90), _DEGREE_TOLERANCE)).all(axis=1)
        if len(rows := np.flatnonzero(~is_valid & ~self.missing_mask)):
            row_count = format_count(len(rows), "row")
            message = f"the shape lies outside the coordinate system {self.crs.name} in {row_count}"
            positions = [f"x = {x:.8g}, y = {y:.8g}" for x, y in self.planar_centroids[rows[:_MAX_NOTED_ROWS]]]
            notes = self._format_row_notes(rows, positions)
            help_text = "x is the longitude or easting; if the axes are right, save the file with its actual system"
            raise_input_error("E473", message, self.origin.get_span(), notes=notes, help=help_text)
        return degrees

    def validate_crs(self) -> None:
        """Raise E473 unless the shapes have a CRS that relates to the Earth."""
        if self.crs is None:
            message = f"{self.origin.name} has no coordinate system, so its shapes have no latitude and longitude"
            raise_input_error("E473", message, self.origin.get_span(), help=self._crs_help)

    def convert_to_degrees(self, coordinates: Float64Array) -> Float64Array:
        """Return `coordinates`, shape (points, 2 or 3), with WGS 84 longitudes and latitudes as x and y."""
        return self._transform_coordinates(coordinates, "FORWARD")

    def convert_from_degrees(self, degrees: Float64Array) -> Float64Array:
        """Invert `convert_to_degrees`."""
        return self._transform_coordinates(degrees, "INVERSE")

    def _transform_coordinates(self, coordinates: Float64Array, direction: str) -> Float64Array:
        x, y = self._transformer.transform(coordinates[:, 0], coordinates[:, 1], direction=direction)
        return np.column_stack([x, y, coordinates[:, 2:]])

    @cached_property
    def _transformer(self) -> Any:
        self.validate_crs()
        try:
            return pyproj.Transformer.from_crs(self.crs, WGS84, always_xy=True)
        except pyproj.exceptions.ProjError:
            message = f"the coordinate system {self.crs.name} has no transformation to WGS 84"
            raise_input_error("E473", message, self.origin.get_span())

    @cached_property
    def touching_pairs(self) -> Int64Array:
        """The sorted pairs of distinct rows whose shapes share a point, in both orders, shape (pairs, 2)."""
        self._validate_shapes()
        shapes, row_count = self.planar_shapes, len(self.shapes)
        query_rows, queries = np.arange(row_count), shapes
        if self.has_degrees and row_count:  # a shape that reaches -180 degrees is also queried at +180
            bounds = shapely.bounds(shapes)
            western_rows = np.flatnonzero(bounds[:, 0] + 360 <= bounds[:, 2].max())
            query_rows = np.append(query_rows, western_rows)
            queries = np.append(shapes, shapely.transform(shapes[western_rows], lambda xy: xy + np.array([360, 0])))
        tree = shapely.STRtree(shapes)
        chunk_size = max(1, _MAX_TOUCHING_PAIRS // max(row_count, 1))  # bounds the memory if all shapes overlap
        chunks, pair_count = [np.empty(0, np.int64)], 0
        for start in range(0, len(queries), chunk_size):
            query_indices, rows = tree.query(queries[start : start + chunk_size])
            query_indices += start
            # The predicate is symmetric, so it is evaluated for one order of each pair.
            is_candidate = (query_indices < rows) | ((query_indices >= row_count) & (query_rows[query_indices] != rows))
            query_indices, rows = query_indices[is_candidate], rows[is_candidate]
            is_touching = shapely.intersects(queries[query_indices], shapes[rows])
            first, second = query_rows[query_indices[is_touching]], rows[is_touching]
            chunks += [first * row_count + second, second * row_count + first]
            if (pair_count := pair_count + 2 * len(first)) > _MAX_TOUCHING_PAIRS:
                message = f"more than {_MAX_TOUCHING_PAIRS // 2:,} pairs of shapes touch or overlap"
                raise_input_error("E474", message, self.origin.get_span(), help="merge the rows that share a shape")
        return np.column_stack(np.divmod(np.unique(np.concatenate(chunks), sorted=True), max(row_count, 1)))

    def _validate_shapes(self) -> None:
        """Raise E472 if a row has no usable shape."""
        if len(rows := np.flatnonzero(self.unusable_mask & ~(self.missing_mask & self._allows_missing))):
            causes = [
                "no shape" if self.missing_mask[row] else "a coordinate is not finite" for row in rows[:_MAX_NOTED_ROWS]
            ]
            message = f"the shape is missing or unusable in {format_count(len(rows), 'row')}"
            notes, help_text = self._format_row_notes(rows, causes), "add the shapes, or remove those rows"
            raise_input_error("E472", message, self.origin.get_span(), notes=notes, help=help_text)

    def _format_row_notes(self, rows: Int64Array, texts: list[str]) -> list[str]:
        """Return a note for each of `texts`, which describe the first of `rows`, and the count of the other rows."""
        notes = [f"{self.origin.describe_row(int(row))}: {text}" for row, text in zip(rows, texts, strict=False)]
        return notes + ([f"and {len(rows) - len(texts):,} more"] if len(rows) > len(texts) else [])


def find_shape_column(table: Table) -> ShapeColumn | None:
    """Return the shapes of `table`, if it has any."""
    column = None if table.shape_column_name is None else table.get_column(table.shape_column_name)
    return column if isinstance(column, ShapeColumn) else None


def parse_crs(definition: str, source: str) -> Any:
    """Return the `pyproj.CRS` that `definition`, an authority code or WKT in the file `source`, describes."""
    try:
        return pyproj.CRS.from_user_input(definition)
    except pyproj.exceptions.CRSError:
        raise_input_error("E473", f"{source} has the unknown coordinate system `{definition[:60]}`", Span(source))


def _unwrap_longitudes(shapes: ShapeArray) -> ShapeArray:
    """Return a copy of `shapes` in which 360 is added to the negative longitudes of each that this makes narrower."""

    def compute_widths(shapes: ShapeArray) -> Float64Array:
        bounds = shapely.bounds(shapes)
        return bounds[:, 2] - bounds[:, 0]

    widths = compute_widths(shapes)
    rows = np.flatnonzero(widths > 180)
    shifted = shapely.transform(shapes[rows], lambda xy: xy + (xy[:, :1] < 0) * np.array([360, 0]))
    shifted_widths = compute_widths(shifted)
    parts, part_indices = shapely.get_parts(shapes[rows], return_index=True)
    # One wide part may really be that wide, like Antarctica, so it must become much narrower to count as crossing.
    max_widths = np.where(np.bincount(part_indices, compute_widths(parts) > 180, len(rows)), 90, 270)
    is_narrower = (shifted_widths > 0) & (shifted_widths < np.minimum(widths[rows], max_widths))
    unwrapped = shapes.copy()
    unwrapped[rows[is_narrower]] = shifted[is_narrower]
    return unwrapped
