"""Reading and writing of GeoJSON. GDAL is not used, because its driver fetches a `crs` that is given as a link."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
lazy import shapely
lazy import shapely.geometry

from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.tables.frame_table import to_series
from clp.tables.geo.extra import validate_geo_extra
from clp.tables.geo.geo_table import build_geo_table
from clp.tables.geo.shape_column import WGS84, ShapeArray, parse_crs
from clp.tables.memory_check import validate_table_memory

_MEMORY_PER_BYTE = 4  # of the parsed document, relative to its text
_WRITTEN_CHUNK_ROWS = 10_000


def read_geojson(path: Path, source: str) -> Table:
    """Return the features of a FeatureCollection. Their `id` members are a column unless a property has that name."""
    validate_table_memory(_MEMORY_PER_BYTE * path.stat().st_size, source)
    validate_geo_extra(source)
    document = _parse_document(path.read_bytes(), source)
    features = document.get("features") if isinstance(document, dict) else None
    if not isinstance(features, list):
        help_text = "save it as GeoJSON with one feature per row; TopoJSON is not supported"
        raise_input_error("E402", f"{source} is not a GeoJSON FeatureCollection", Span(source), help=help_text)
    shapes = np.empty(len(features), object)
    for row, feature in enumerate(features):
        if not isinstance(feature, dict) or not isinstance(feature.get("properties") or {}, dict):
            raise_input_error("E402", f"row {row} of {source} is not a GeoJSON feature", Span(source))
        shapes[row] = _parse_shape(feature.get("geometry"), row, source)
    records = [feature.get("properties") or {} for feature in features]
    names = dict.fromkeys(name for record in records for name in record)
    cells_by_name = {name: [record.get(name) for record in records] for name in names}
    ids = [feature.get("id") for feature in features]
    if ids and None not in ids and "id" not in map(str.casefold, names):
        cells_by_name["id"] = ids
    attributes = [(name, _convert_cells(cells)) for name, cells in cells_by_name.items()]
    return build_geo_table(attributes, shapes, _read_crs(document, source), source)


def _parse_document(content: bytes, source: str) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        message = f"{source} is not valid JSON at column {error.colno}: {error.msg.removesuffix(' at').lower()}"
        raise_input_error("E402", message, Span(source, error.lineno), help="the file may be truncated")
    except UnicodeDecodeError:
        raise_input_error("E403", f"{source} is not UTF-8 text", Span(source), help="save it as UTF-8")
    except (RecursionError, ValueError) as error:
        raise_input_error("E402", f"{source} cannot be parsed: {error}", Span(source))


def _parse_shape(geometry: Any, row: int, source: str) -> Any:
    try:
        with np.errstate(invalid="ignore"):  # `ShapeColumn` reports coordinates that are NaN
            return None if geometry is None else shapely.geometry.shape(geometry)
    except (shapely.errors.ShapelyError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise_input_error("E472", f"the shape of row {row} is malformed", Span(source), notes=[str(error)[:200]])


def _read_crs(document: dict[str, Any], source: str) -> Any:
    """Return the CRS that the member `crs` of the 2008 specification names, or WGS 84 if there is none."""
    match document.get("crs"):
        case None:
            name = WGS84
        case {"properties": {"name": str(name)}}:
            pass
        case {"properties": {"code": int(code)}}:
            name = f"EPSG:{code}"
        case _:
            message = f"the `crs` of {source} does not name a coordinate system"
            help_text = 'clp follows no link; write `"crs": {"type": "name", "properties": {"name": "EPSG:27700"}}`'
            raise_input_error("E473", message, Span(source), help=help_text)
    return parse_crs(name, source)


def _convert_cells(cells: list[Any]) -> pl.Series:
    """Return the values of one property: typed if all are numbers or all are Booleans, and otherwise as text."""
    types = set(map(type, cells)) - {type(None)}
    if types == {bool}:
        return pl.Series(cells, dtype=pl.Boolean)
    if types and types <= {int, float} and all(abs(cell) < 2**63 for cell in cells if type(cell) is int):
        return pl.Series(cells, dtype=pl.Float64 if float in types else pl.Int64)
    return to_series(cells)


def write_geojson(frame: pl.DataFrame, shapes: ShapeArray, file: BinaryIO) -> None:
    """Write a feature per row of `frame` to `file`. `shapes` are in WGS 84 degrees, as RFC 7946 requires."""
    file.write(b'{"type":"FeatureCollection","features":[')
    for start in range(0, frame.height, _WRITTEN_CHUNK_ROWS):
        properties = frame.slice(start, _WRITTEN_CHUNK_ROWS).write_ndjson().rstrip("\n").split("\n")
        geometries = shapely.to_geojson(shapes[start : start + _WRITTEN_CHUNK_ROWS])
        features = (
            f'\n{{"type":"Feature","properties":{record},"geometry":{geometry or "null"}}}'
            for record, geometry in zip(properties, geometries, strict=True)
        )
        file.write((("," if start else "") + ",".join(features)).encode())
    file.write(b"\n]}\n")
