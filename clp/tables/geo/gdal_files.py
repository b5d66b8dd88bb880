"""Reading of GeoPackages and shapefiles, and writing of GeoPackages, through GDAL.

GDAL interprets paths (`/vsicurl/`, `zip://`, `!`) and selects a driver by content, and some drivers open URLs.
It is therefore given only temporary copies under fixed names, whose signatures have been checked.
"""

import io
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl
lazy import pyogrio
lazy import pyogrio.raw
lazy import shapely

from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.numerics.array_types import Int64Array
from clp.tables.frame_table import to_series
from clp.tables.geo.extra import validate_geo_extra
from clp.tables.geo.geo_table import build_geo_table
from clp.tables.geo.shape_column import ShapeArray, parse_crs
from clp.tables.memory_check import validate_table_memory
from clp.tables.paths import find_shapefile_parts
from clp.tables.typed_columns import MAX_EXACT_INTEGER

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_GEOPACKAGE_APPLICATION_IDS = (b"GPKG", b"GP10", b"GP11")
_SHAPEFILE_SIGNATURE = b"\0\0\x27\x0a"
_HEADER_BYTES = 100
_MEMORY_PER_BYTE = 2  # of the table, relative to its files
_CONTENT_BY_REQUIRED_SUFFIX = {".dbf": "columns", ".shx": "index"}


def read_geopackage(path: Path, source: str, layer: str | None) -> Table:
    """Read `layer` of the GeoPackage at `path`, or its only layer with shapes if that is None."""
    header = _read_header(path)
    validate_geo_extra(source)
    if not header.startswith(_SQLITE_SIGNATURE) or header[68:72] not in _GEOPACKAGE_APPLICATION_IDS:
        _raise_damaged_file(source, "it is not a GeoPackage")
    parts = {".gpkg": path}
    if (log_path := Path(f"{path}-wal")).is_file():  # the saved edits of a file that is still open in a GIS
        parts[".gpkg-wal"] = log_path
    with _open_copy(parts, source) as copy_path:
        layer = _select_layer(pyogrio.list_layers(copy_path).tolist(), layer, source)
        key_name = pyogrio.read_info(copy_path, layer=layer)["fid_column"]
        return _read_layer(copy_path, source, "assign one to the layer in a GIS", layer, key_name)


def read_shapefile(path: Path, source: str) -> Table:
    """Read the shapefile whose `.shp` file is at `path`."""
    header = _read_header(path)
    validate_geo_extra(source)
    if not header.startswith(_SHAPEFILE_SIGNATURE):
        _raise_damaged_file(source, "it is not a shapefile")
    if path.stat().st_size < 2 * int.from_bytes(header[24:28]):
        _raise_damaged_file(source, "it is truncated")
    parts = find_shapefile_parts(path)
    for suffix, content in _CONTENT_BY_REQUIRED_SUFFIX.items():
        if suffix not in parts:
            message = f"{path.stem}{suffix}, which holds the {content} of {source}, is missing"
            help_text = "a shapefile is several files; keep the .shp, .shx, .dbf, .prj and .cpg in one directory"
            raise_input_error("E471", message, Span(source), help=help_text)
    shape_count = (parts[".shx"].stat().st_size - _HEADER_BYTES) // 8
    record_count = int.from_bytes(_read_header(parts[".dbf"])[4:8], "little")
    if shape_count != record_count:  # GDAL would drop or pad rows without an error
        _raise_damaged_file(source, f"the .shx lists {shape_count:,} shapes, and the .dbf has {record_count:,} rows")
    problem = "is not a valid definition" if ".prj" in parts else "is missing"
    crs_help = f"{path.stem}.prj {problem}; get it from the file's source, or assign the system in a GIS"
    with _open_copy(parts, source) as copy_path:
        return _read_layer(copy_path, source, crs_help)


def _read_header(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEADER_BYTES)


def _raise_damaged_file(source: str, reason: str) -> NoReturn:
    raise_input_error("E402", f"{source} cannot be read: {reason}", Span(source), help="export or download it again")


@contextmanager
def _open_copy(parts: dict[str, Path], source: str) -> Iterator[Path]:
    """Yield the path of a temporary copy of the first of `parts`, by suffix, and convert GDAL's errors to E402."""
    validate_table_memory(_MEMORY_PER_BYTE * sum(path.stat().st_size for path in parts.values()), source)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        copy_paths = [shutil.copyfile(path, Path(directory, f"data{suffix}")) for suffix, path in parts.items()]
        try:
            yield copy_paths[0]
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeDecodeError) as error:
            _raise_damaged_file(source, str(error).replace(str(copy_paths[0]), source).rpartition(" failed: ")[2])


def _select_layer(layers: list[list[Any]], requested: str | None, source: str) -> str:
    """Return the layer to read. `layers` holds each name with its geometry type, which is None for a plain table."""
    names = [name for name, _ in layers]
    if requested is not None:
        if requested not in names:
            help_text = suggest_close_match(requested, names) or f"its layers are {format_name_list(names, 12)}"
            raise_input_error("E475", f"the file has no layer `{requested}`", Span(source), help=help_text)
        return requested
    candidates = [name for name, geometry_type in layers if geometry_type is not None] or names
    if not candidates:
        _raise_damaged_file(source, "it has no vector layer")
    if len(candidates) > 1:
        message = f"{source} has the layers {format_name_list(candidates, 12)}"
        help_text = f"name the layer to read, as in `{source}#{candidates[0]}`"
        raise_input_error("E475", message, Span(source), help=help_text)
    return candidates[0]


def _read_layer(path: Path, source: str, crs_help: str, layer: str | None = None, key_name: str = "") -> Table:
    """Read one layer. Its primary key becomes the index column `key_name`, unless that is empty."""
    metadata, keys, encoded_shapes, fields = pyogrio.raw.read(
        path, layer=layer, return_fids=True, datetime_as_string=True
    )
    attributes = []
    for name, dtype_name, values in zip(metadata["fields"], metadata["dtypes"], fields, strict=True):
        series = _convert_field(values, dtype_name)
        if dtype_name == "int64" and series.has_nulls() and (series.abs() >= MAX_EXACT_INTEGER).any():
            series = _read_exact_integers(path, layer, name, keys)
        attributes.append((name, series))
    if key_name:  # last, because the first column of a table of clusters holds their names
        attributes.append((key_name, pl.Series(keys)))
    shapes = np.full(len(keys), None)
    if encoded_shapes is not None:
        with np.errstate(invalid="ignore"):
            shapes = shapely.from_wkb(encoded_shapes, on_invalid="fix")
    crs = None if metadata["crs"] is None else parse_crs(metadata["crs"], source)
    return build_geo_table(attributes, shapes, crs, source, crs_help=crs_help, index_names=[key_name])


def _read_exact_integers(path: Path, layer: str | None, name: str, keys: Int64Array) -> pl.Series:
    """Return the field `name` of the features `keys`. Reading it without its nulls avoids the rounding to floats."""
    condition = '"{}" IS NOT NULL'.format(name.replace('"', '""'))
    _, present_keys, _, (values,) = pyogrio.raw.read(
        path, layer=layer, columns=[name], where=condition, read_geometry=False, return_fids=True
    )
    return pl.Series(keys).replace_strict(present_keys, values, default=None)


def _convert_field(values: Any, dtype_name: str) -> pl.Series:
    """Return `values` in their declared type. pyogrio returns floats for integers or Booleans with a null."""
    if dtype_name == "datetime64[D]":
        return pl.Series(np.asarray(values, dtype_name))
    series = to_series(values)
    if dtype_name.startswith("datetime"):  # a time with an offset stays text, which `TextColumn` parses
        times = series.str.strip_suffix("Z").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False)
        return times if times.count() == series.count() else series
    if not series.dtype.is_float():
        return series
    series = series.fill_nan(None)
    return series if dtype_name.startswith("float") else series.cast(pl.Boolean if dtype_name == "bool" else pl.Int64)


def encode_geopackage(frame: pl.DataFrame, shapes: ShapeArray, crs: Any, layer: str) -> bytes:
    """Return a GeoPackage whose one `layer` has the flat columns of `frame`, and `shapes` in the system `crs`."""
    used_names: set[str] = set()

    def reserve_name(name: str, suffix: str) -> str:  # SQLite ignores the letter case of column names
        while name.casefold() in used_names:
            name += suffix
        used_names.add(name.casefold())
        return name

    names = [reserve_name(name, "_input") for name in reversed(frame.columns)][::-1]
    options = {"FID": reserve_name("fid", "_"), "GEOMETRY_NAME": reserve_name("geom", "_")}
    present_shapes = shapes[~shapely.is_missing(shapes)]
    _, first_rows = np.unique(shapely.get_type_id(present_shapes), return_index=True)
    geometry_type = present_shapes[0].geom_type if len(first_rows) == 1 else "Unknown"
    if geometry_type != "Unknown" and shapely.has_z(present_shapes).any():
        geometry_type += " Z"
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about a missing CRS, which the input lacks too
        pyogrio.raw.write(
            buffer,
            shapely.to_wkb(shapes),
            [_convert_to_field(column) for column in frame],
            names,
            [column.is_null().to_numpy() for column in frame],
            layer=layer,
            driver="GPKG",
            geometry_type=geometry_type,
            crs=None if crs is None else crs.to_wkt(),
            promote_to_multi=False,
            layer_options=options,
        )
    return buffer.getvalue()


def _convert_to_field(column: pl.Series) -> Any:
    """Return `column` as an array of a type that pyogrio writes. Its values at nulls are arbitrary."""
    if column.dtype.is_integer() and (integers := column.cast(pl.Int64, strict=False)).count() == column.count():
        return integers.fill_null(0).to_numpy()
    if column.dtype == pl.Boolean:
        return column.fill_null(False).to_numpy()
    if column.dtype.is_float():
        return column.cast(pl.Float64).to_numpy()
    return (column if column.dtype in (pl.Date, pl.Datetime) else column.cast(pl.String)).to_numpy()
