"""Conversion of any input to a `Table`. A numeric array does not import polars."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import suggest_close_match
from clp.tables.array_table import ArrayTable
from clp.tables.memory_check import estimate_csv_memory, validate_table_memory
from clp.tables.paths import split_sheet_name
lazy from clp.tables.csv_reader import LargeFile, read_csv_table
lazy from clp.tables.excel import read_workbook
lazy from clp.tables.frame_table import (
    FrameTable,
    build_table_from_arrow,
    build_table_from_columns,
    build_table_from_pandas,
)
lazy from clp.tables.geo.gdal_files import read_geopackage, read_shapefile
lazy from clp.tables.geo.geo_table import build_table_from_geopandas
lazy from clp.tables.geo.geojson import read_geojson
lazy from clp.tables.parquet import list_parquet_files, read_parquet
lazy from clp.tables.sparse_table import SparseTable

LARGE_FILE_THRESHOLD = 4 << 20  # larger text files are parsed from the disk
_SAMPLED_BYTES = 1 << 16
MAX_DECOMPRESSED_BYTES = 4 << 30
_GZIP_SIGNATURE = b"\x1f\x8b"
_NUMPY_SIGNATURE = b"\x93NUMPY"
_PARQUET_SIGNATURE = b"PAR1"
_WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # ZIP (xlsx, ods) and OLE2 (xls)
_GEOJSON_PATTERN = re.compile(rb'"type"\s*:\s*"Feature(?:Collection)?"')
_FORMATS_HELP = "clp reads CSV and TSV (also gzipped), Parquet, xlsx, .npy, GeoJSON, GeoPackages and shapefiles"
_UNSUPPORTED_SUFFIXES = {
    ".json",
    ".jsonl",
    ".xml",
    ".html",
    ".pkl",
    ".pickle",
    ".npz",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".feather",
}


def read_table(path: str | os.PathLike[str], *, span: Span | None = None, source: str | None = None) -> Table:
    """Read a local file, detecting the format by signature, or a directory of Parquet files. It may have no rows.

    `book.xlsx#Sales` names a sheet, and `map.gpkg#roads` a layer. Geographic files are recognized by extension.
    `source` is the file's name in diagnostics, and `span` is the statement that an
    error points to if the file cannot be opened.
    """
    source = source or os.fspath(path)
    path, sheet_name = split_sheet_name(path)
    suffix = Path(path).suffix.lower()
    with translate_os_errors(path, source, span):
        if suffix in _UNSUPPORTED_SUFFIXES and not (suffix == ".json" and _is_geojson(Path(path))):
            raise_input_error("E402", f"{source} is in a format that clp does not read", span, help=_FORMATS_HELP)
        try:
            if suffix in (".geojson", ".json"):
                return read_geojson(Path(path), source)
            if suffix == ".gpkg":
                return read_geopackage(Path(path), source, sheet_name)
            if suffix == ".shp":
                return read_shapefile(Path(path), source)
            return _read_by_signature(Path(path), source, sheet_name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise_input_error("E402", f"{source} cannot be decompressed: {error}", span)


def _is_geojson(path: Path) -> bool:
    """Return whether `path` is a file that starts like a GeoJSON document."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return _GEOJSON_PATTERN.search(file.read(_SAMPLED_BYTES)) is not None


@contextmanager
def translate_os_errors(path: str | os.PathLike[str], source: str, span: Span | None = None) -> Iterator[None]:
    """Convert an `OSError` on `path` to an `InputError`."""
    try:
        yield
    except FileNotFoundError:
        _raise_file_not_found(Path(path), source, span)
    except OSError as error:
        raise_input_error("E401", f"cannot read {source}: {(error.strerror or str(error)).lower()}", span)


def to_table(data: Any, source: str | None = None) -> Table:
    """Convert a path, array, sparse matrix, frame or mapping of columns to a table, without modifying `data`."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(data, source=source)
    if isinstance(data, np.ndarray):
        return _convert_array(data, source or "<array>")
    if (dask := sys.modules.get("dask.dataframe")) is not None and isinstance(data, dask.DataFrame | dask.Series):
        data = data.compute()
    if (arrow := sys.modules.get("pyarrow")) is not None and isinstance(data, arrow.Table | arrow.RecordBatch):
        return build_table_from_arrow(data, source or "<frame>")
    geopandas = sys.modules.get("geopandas")
    if geopandas is not None and isinstance(data, geopandas.GeoSeries):
        data = geopandas.GeoDataFrame(geometry=data)
    if geopandas is not None and isinstance(data, geopandas.GeoDataFrame) and data.active_geometry_name in data:
        return build_table_from_geopandas(data, source or "<frame>")
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series):
        return build_table_from_pandas(pandas.DataFrame(data), source or "<frame>")
    if polars is not None and isinstance(data, polars.DataFrame | polars.LazyFrame | polars.Series):
        frame = data.collect() if isinstance(data, polars.LazyFrame) else polars.DataFrame(data)
        return _convert_polars_frame(frame, source or "<frame>")
    if (scipy := sys.modules.get("scipy.sparse")) is not None and scipy.issparse(data):
        return SparseTable(data, source or "<sparse>")
    if columns := _extract_named_columns(data):
        return build_table_from_columns(columns, source or "<frame>")
    if not (isinstance(data, list | tuple) or hasattr(data, "__array__")):
        raise_input_error(
            "E410", f"the data is a {type(data).__name__}", help="pass a path, an array, or a pandas or polars frame"
        )
    try:
        array = np.asarray(data)
    except ValueError:
        raise_input_error("E410", "the rows of the data differ in length")
    return _convert_array(array, source or "<array>")


def _extract_named_columns(data: Any) -> list[tuple[Any, Any]]:
    """Return the (name, values) pairs of a mapping of columns, a record or a list of records; otherwise `[]`."""
    if isinstance(data, Mapping):
        are_columns = [np.iterable(values) and not isinstance(values, str) for values in data.values()]
        if any(are_columns):
            return list(data.items()) if all(are_columns) else []
        data = [data]
    if not isinstance(data, list | tuple) or not all(isinstance(record, Mapping) for record in data):
        return []
    names = dict.fromkeys(name for record in data for name in record)
    return [(name, [record.get(name) for record in data]) for name in names]


def _read_by_signature(path: Path, source: str, sheet_name: str | None) -> Table:
    """Read `path` in the format that its first bytes indicate; CSV if they match no signature."""
    if path.is_dir():
        return read_parquet(list_parquet_files(path), source, path)
    with open(path, "rb") as file:
        content = file.read(LARGE_FILE_THRESHOLD)
        if len(content) == LARGE_FILE_THRESHOLD and path.is_file():
            if content.startswith(_NUMPY_SIGNATURE):
                validate_table_memory(path.stat().st_size, source)
                return _read_array(path, source)
            if content.startswith(_PARQUET_SIGNATURE):
                return read_parquet([path], source)
            if not content.startswith((_GZIP_SIGNATURE, *_WORKBOOK_SIGNATURES)):
                validate_table_memory(estimate_csv_memory(content[:_SAMPLED_BYTES], path.stat().st_size), source)
                return read_csv_table(LargeFile.from_path(path), source)
        content += file.read()
    if content.startswith(_GZIP_SIGNATURE):
        content = _decompress_gzip(content, source)
    if content.startswith(_NUMPY_SIGNATURE):
        return _read_array(io.BytesIO(content), source)
    if content.startswith(_PARQUET_SIGNATURE) and (
        content.endswith(_PARQUET_SIGNATURE) or path.suffix.lower() == ".parquet"
    ):
        return read_parquet([content], source)
    if content.startswith(_WORKBOOK_SIGNATURES):
        return read_workbook(content, source, sheet_name)
    if sheet_name is not None or path.suffix.lower() in (".npy", ".parquet", ".xlsx"):
        raise_input_error("E402", f"{source} is not in the format of its extension", Span(source), help=_FORMATS_HELP)
    if len(content) > LARGE_FILE_THRESHOLD:
        validate_table_memory(estimate_csv_memory(content[:_SAMPLED_BYTES], len(content)), source)
    return read_csv_table(content, source)


def _decompress_gzip(content: bytes, source: str) -> bytes:
    decompressed = io.BytesIO()
    with gzip.open(io.BytesIO(content)) as file:
        while decompressed.write(file.read(LARGE_FILE_THRESHOLD)):
            validate_table_memory(decompressed.tell(), source)
            if decompressed.tell() > MAX_DECOMPRESSED_BYTES:
                message = f"{source} decompresses to more than {MAX_DECOMPRESSED_BYTES >> 30} GB"
                raise_input_error("E402", message, Span(source), help="decompress it first")
    return decompressed.getvalue()


def _read_array(file: Path | io.BytesIO, source: str) -> Table:
    try:
        array = np.load(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        help_text = "save an array of numbers; one of Python objects needs pickle, which can run code"
        raise_input_error("E402", f"{source} cannot be read as an array: {error}", Span(source), help=help_text)
    return _convert_array(array, source)


def _convert_polars_frame(frame: Any, source: str) -> Table:
    return FrameTable(frame, frame.columns, TableOrigin(source))


def _convert_array(array: Any, source: str) -> Table:
    """Convert a 1-D, 2-D or structured array to a table. Raise E410 for other shapes and for complex numbers."""
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise_input_error("E410", f"the data has shape {array.shape}, not (rows, columns)", Span(source))
    if array.dtype.kind == "c":
        raise_input_error(
            "E410", "the data contains complex numbers", Span(source), help="pass the two parts as columns"
        )
    if type(array) is not np.ndarray:
        array = array.astype(np.float64).filled(np.nan) if np.ma.is_masked(array) else np.asarray(array)
    if array.dtype.names:
        columns = [(name, array[name]) for name in array.dtype.names]
    else:
        array = array[:, None] if array.ndim == 1 else array
        if array.dtype.kind in "biuf":
            is_supported_dtype = array.dtype.isnative and (
                array.dtype.kind in "iu" or array.dtype in (np.float32, np.float64)
            )
            if not is_supported_dtype:
                array = array.astype(np.float32 if array.itemsize < 4 else np.float64)
            return ArrayTable(array, source)
        columns = [(f"x{index}", values) for index, values in enumerate(array.T)]
    return build_table_from_columns(columns, source)


def _raise_file_not_found(path: Path, source: str, span: Span | None) -> NoReturn:
    if "://" in source:
        raise_input_error(
            "E400", f"there is no file {source}", span, help="clp reads local files only; download it first"
        )
    try:
        sibling_names = os.listdir(path.parent)[:2000]
    except OSError:
        sibling_names = []
    tables = sorted(
        name for name in sibling_names if Path(name).suffix.lower() == path.suffix.lower() or not path.suffix
    )
    raise_input_error("E400", f"there is no file {source}", span, help=suggest_close_match(path.name, tables))
