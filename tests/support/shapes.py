"""Generators and writers of geographic test files."""

import json
import warnings

import numpy as np
import pyogrio.raw
import shapely


def build_grid_cells(column_count, row_count, x=5.0, y=52.0, size=0.25):
    """Return square cells in row-major order, starting with the one whose lower-left corner is at (`x`, `y`)."""
    rows, columns = np.divmod(np.arange(column_count * row_count), column_count)
    return shapely.box(x + columns * size, y + rows * size, x + (columns + 1) * size, y + (rows + 1) * size)


def write_geojson_file(path, shapes, columns=None, **members):
    """Write a FeatureCollection with the extra top-level `members`, and return `path`."""
    features = [
        {
            "type": "Feature",
            "properties": {name: cells[row] for name, cells in (columns or {}).items()},
            "geometry": getattr(shape, "__geo_interface__", shape),
        }
        for row, shape in enumerate(shapes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}), encoding="utf-8")
    return path


def write_gdal_file(path, shapes, columns=None, crs="EPSG:4326", **options):
    """Write polygons as a layer in the format of the extension of `path`, and return `path`."""
    columns = columns or {"value": np.arange(len(shapes))}
    fields = [np.array(cells, object if isinstance(cells[0], str) else None) for cells in columns.values()]
    with warnings.catch_warnings(action="ignore"):  # about `crs=None`
        pyogrio.raw.write(
            path, shapely.to_wkb(shapes), fields, list(columns), geometry_type="Polygon", crs=crs, **options
        )
    return path
