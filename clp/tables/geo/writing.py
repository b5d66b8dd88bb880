"""Output of a table with shapes as GeoJSON or as a GeoPackage."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
lazy import shapely

from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.tables.geo.gdal_files import encode_geopackage
from clp.tables.geo.geojson import write_geojson
from clp.tables.geo.locations import find_location_columns, read_degrees
from clp.tables.geo.shape_column import WGS84, ShapeArray, ShapeColumn, find_shape_column, parse_crs

_DEFAULT_LAYER_NAME = "clusters"


def select_output_shapes(table: Table, location_names: Sequence[str], path: str) -> ShapeColumn:
    """Return the shapes to write to `path`: those of `table`, or else points at its `find_location_columns`.

    Raises `InputError` if there are neither, or if GeoJSON is requested for shapes without a coordinate system.
    """
    if (shapes := find_shape_column(table)) is not None:
        if Path(path).suffix.lower() == ".geojson":
            shapes.validate_crs()
        return shapes
    if not (columns := find_location_columns(table, location_names)):
        help_text = "write `features location(latitude, longitude)`, or end the output's name in .csv"
        raise_input_error("E464", f"{path} needs shapes or a location, and {table.source} has neither", help=help_text)
    latitudes, longitudes = read_degrees(*columns)
    is_present = ~np.isnan(latitudes + longitudes)
    points = np.full(table.n_rows, None)
    longitudes = np.where(longitudes > 180, longitudes - 360, longitudes)
    points[is_present] = shapely.points(longitudes[is_present], latitudes[is_present])
    return ShapeColumn("", table.origin, points, parse_crs(WGS84, table.source))


def write_geo_table(frame: pl.DataFrame, shapes: ShapeColumn, path: Path, file: BinaryIO) -> None:
    """Write `frame` with `shapes` to `file`, in the format that the extension of `path` names."""
    if path.suffix.lower() == ".geojson":
        write_geojson(frame, _convert_shapes_to_degrees(shapes), file)
        return
    is_valid_name = path.stem[:1].isalnum() and not path.stem.lower().startswith(("gpkg", "sqlite_"))
    file.write(encode_geopackage(frame, shapes.shapes, shapes.crs, path.stem if is_valid_name else _DEFAULT_LAYER_NAME))


def _convert_shapes_to_degrees(column: ShapeColumn) -> ShapeArray:
    """Return the shapes of `column` in WGS 84, with None where JSON cannot represent a coordinate."""
    shapes = np.where(column.unusable_mask, np.array(None), column.shapes)
    shapes = shapely.transform(shapes, column.convert_to_degrees, include_z=None)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        message = f"a shape of {column.origin.name} lies outside its coordinate system, {column.crs.name}"
        raise_input_error("E473", message, column.origin.get_span(), help="end the output's name in .gpkg")
    return shapes
