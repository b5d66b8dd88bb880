"""Construction of tables that have a column of shapes."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
lazy import pandas as pd

from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.tables.frame_table import build_table_from_columns, build_table_from_pandas
from clp.tables.geo.shape_column import ShapeArray, ShapeColumn

SHAPE_COLUMN_NAME = "geometry"


def build_geo_table(
    attributes: Sequence[tuple[str, Any]],
    shapes: ShapeArray,
    crs: Any,
    source: str,
    *,
    crs_help: str = "",
    index_names: Iterable[str] = (),
) -> Table:
    """Return the table of the named `attributes` and the column `geometry`. `ShapeColumn` describes `crs_help`."""
    placeholder = pl.repeat(None, len(shapes), dtype=pl.String, eager=True)
    table = build_table_from_columns([*attributes, (SHAPE_COLUMN_NAME, placeholder)], source, index_names)
    return _attach_shapes(table, ShapeColumn(SHAPE_COLUMN_NAME, TableOrigin(source), shapes, crs, crs_help))


def build_table_from_geopandas(frame: Any, source: str) -> Table:
    """Convert a GeoDataFrame. Its active geometry becomes the shapes, and any other geometry becomes text."""
    geometry = frame.geometry
    attributes = pd.DataFrame(frame).copy(deep=False)
    attributes[geometry.name] = None
    name = " ".join(str(geometry.name).split())
    shapes = ShapeColumn(name, TableOrigin(source), geometry.to_numpy(), geometry.crs, "state it with `frame.set_crs`")
    return _attach_shapes(build_table_from_pandas(attributes, source), shapes)


def _attach_shapes(table: Table, shapes: ShapeColumn) -> Table:
    """Return `table` with `shapes` in place of the placeholder column of that name."""
    table = table.attach_columns([shapes])
    table.shape_column_name = shapes.name
    table.warnings += tuple(shapes.find_invalid_shapes())
    return table
