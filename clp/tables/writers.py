"""Atomic file output that never overwrites an input and escapes spreadsheet formulas."""

import contextlib
import errno
import gzip
import io
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, cast

lazy import polars as pl

from clp.diagnostics.errors import raise_input_error
from clp.tables.paths import find_descriptor, find_shapefile_parts, split_sheet_name
lazy from clp.tables.arrow import format_uuids
lazy from clp.tables.geo.extra import validate_geo_extra
lazy from clp.tables.geo.shape_column import ShapeColumn
lazy from clp.tables.geo.writing import write_geo_table
lazy from clp.tables.workbook_writing import write_workbook

FilePath = str | os.PathLike[str]

SEPARATOR_BY_SUFFIX = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
GEO_SUFFIXES = (".geojson", ".gpkg")
_FORMULA_PATTERN = r"^\s*[=+@\-\uff1d\uff0b\uff20\uff0d]"
# A sign or an at-sign before a number or a single word cannot call a function, and is common in ids.
_SAFE_PATTERN = r"^\s*(?:[+@-][\w.]*|[+-][0-9.,\s]+(?:[eE][+-]?[0-9]+)?%?|-+)\s*$"


def validate_output_path(path: FilePath, inputs: Iterable[FilePath] = (), *, is_table: bool = False) -> None:
    """Raise if `path` is not writable or is one of `inputs`. Call it before long work; writing validates again."""
    name = os.fspath(path)
    target = Path(os.path.realpath(path))
    if is_table and get_table_format(path) in GEO_SUFFIXES:
        validate_geo_extra(name)
    sources = [source for source, _ in map(split_sheet_name, inputs)]
    shapefiles = [Path(source) for source in sources if source.lower().endswith(".shp")]
    sources += [str(part) for file in shapefiles for part in find_shapefile_parts(file).values()]
    for source in sources:
        with contextlib.suppress(OSError):
            is_dataset_file = (
                target.suffix == ".parquet" and target.exists() and Path(source).resolve() in target.parents
            )
            if (is_dataset_file or os.path.samefile(target, source)) and not _is_stream(path):
                message = f"writing {name} would overwrite the input {os.fspath(source)}"
                raise_input_error("E460", message, help="choose another name for the output")
    if _is_stream(path):
        return
    if os.path.isdir(target) or name.endswith(os.sep):
        _raise_write_error(name, "it is a directory")
    if not os.path.isdir(target.parent):
        _raise_write_error(name, f"there is no directory {Path(name).parent}")
    if not os.access(target.parent, os.W_OK) or (os.path.exists(target) and not os.access(target, os.W_OK)):
        _raise_write_error(name, os.strerror(errno.EACCES))


def write_file_atomically(
    path: FilePath, content: str | bytes | Callable[[BinaryIO], object], inputs: Iterable[FilePath] = ()
) -> None:
    """Write `content` to a temporary file and rename it to `path`, so that a failure leaves the old file intact."""
    validate_output_path(path, inputs)

    def write_content(file: BinaryIO) -> None:
        if callable(content):
            content(file)
        else:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)

    try:
        if (descriptor := find_descriptor(path)) is not None:
            # Opening the path would truncate a file that the shell opened for appending.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            with open(descriptor, "wb", closefd=False) as file:
                write_content(file)
        elif _is_stream(path):
            with open(path, "wb") as file:
                write_content(file)
        else:
            _replace_atomically(Path(os.path.realpath(path)), write_content)
    except BrokenPipeError:
        raise
    except OSError as error:
        _raise_write_error(os.fspath(path), error.strerror or str(error))


def write_table(
    columns: pl.DataFrame | Mapping[str, Any],
    target: FilePath | BinaryIO,
    inputs: Iterable[FilePath] = (),
    extra_sheets: Mapping[str, pl.DataFrame] | None = None,
    shapes: ShapeColumn | None = None,
) -> int:
    """Write a table to a path, in the format of its extension, or as CSV to an open binary file.

    A workbook also gets `extra_sheets`, by name. GeoJSON and a GeoPackage need `shapes`, one per row.
    Returns the number of cells escaped with an apostrophe, which a spreadsheet would otherwise run as formulas.
    """
    frame = columns if isinstance(columns, pl.DataFrame) else pl.DataFrame(dict(columns))
    if not isinstance(target, str | os.PathLike):
        frame, escaped_count = _escape_formulas(_stringify_columns(frame))
        _write_delimited(frame, target, ",")
        return escaped_count
    suffix = get_table_format(target)
    if suffix in GEO_SUFFIXES and shapes is None:
        _raise_write_error(os.fspath(target), "this table has no shapes; end its name in .csv")
    escaped_count = 0
    if suffix in SEPARATOR_BY_SUFFIX:
        frame, escaped_count = _escape_formulas(_stringify_columns(frame))

    def write_content(file: BinaryIO) -> None:
        if suffix == ".parquet":
            buffer = io.BytesIO()
            frame.write_parquet(buffer)
            file.write(buffer.getbuffer())
        elif suffix == ".xlsx":
            sheets = {"Sheet1": _stringify_columns(frame, is_workbook=True), **(extra_sheets or {})}
            write_workbook(sheets, file, os.fspath(target))
        elif suffix in GEO_SUFFIXES and shapes is not None:
            write_geo_table(_stringify_columns(frame), shapes, Path(target), file)
        elif Path(target).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as gzip_file:
                _write_delimited(frame, cast(BinaryIO, gzip_file), SEPARATOR_BY_SUFFIX[suffix])
        else:
            _write_delimited(frame, file, SEPARATOR_BY_SUFFIX[suffix])

    write_file_atomically(target, write_content, inputs)
    return escaped_count


def get_table_format(target: FilePath | BinaryIO) -> str:
    """Return the suffix of the format in which `write_table` writes to `target`; streams get `.csv`."""
    return _get_format_suffix(target) if isinstance(target, str | os.PathLike) and not _is_stream(target) else ".csv"


def _get_format_suffix(path: FilePath) -> str:
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in SEPARATOR_BY_SUFFIX and not name.endswith((".parquet", ".xlsx", *GEO_SUFFIXES)):
        help_text = "end its name in .csv, .tsv, .csv.gz, .parquet, .xlsx, .geojson or .gpkg"
        raise_input_error("E462", f"the name {os.fspath(path)} has an unsupported extension", help=help_text)
    return suffix


def _is_stream(path: FilePath) -> bool:
    """Return whether `path` is a pipe, a device or an open descriptor, which cannot be replaced atomically."""
    if find_descriptor(path) is not None:
        return True
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _replace_atomically(target: Path, write_content: Callable[[BinaryIO], None]) -> None:
    temporary_path = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.part")
    with _remove_on_exit(temporary_path):
        with open(temporary_path, "xb") as file:
            with contextlib.suppress(OSError):  # copy the permissions before any content is written
                os.chmod(temporary_path, stat.S_IMODE(os.stat(target).st_mode))
            write_content(file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)


@contextlib.contextmanager
def _remove_on_exit(path: Path) -> Iterator[None]:
    """Remove `path` when the block ends, or when SIGTERM or SIGHUP is about to terminate the process inside it."""

    def remove_and_terminate(signal_number: int, _: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)
        os._exit(128 + signal_number)  # PID 1 of a container ignores signals that have no handler

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGHUP"):
                if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, remove_and_terminate))
        stack.callback(path.unlink, missing_ok=True)
        yield


def _raise_write_error(name: str, reason: str) -> NoReturn:
    raise_input_error("E461", f"cannot write {name}: {reason[:1].lower()}{reason[1:]}")


def _write_delimited(frame: pl.DataFrame, file: BinaryIO, separator: str) -> None:
    # Python does the writing, so that a closed pipe or a full disk raises the usual OSError.
    chunk_size = max(1, 1_000_000 // max(1, frame.width))
    for start in range(0, max(1, frame.height), chunk_size):
        buffer = io.BytesIO()
        frame.slice(start, chunk_size).write_csv(buffer, separator=separator, include_header=start == 0)
        file.write(buffer.getbuffer())
    file.flush()


def _stringify_columns(frame: pl.DataFrame, is_workbook: bool = False) -> pl.DataFrame:
    """Return `frame` with strings for the types that CSV, or xlsx if `is_workbook`, cannot hold."""

    def stringify_column(column: pl.Series) -> pl.Series:
        if is_workbook and column.dtype == pl.Object:
            return column
        column = format_uuids(column)
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column

    return pl.DataFrame([stringify_column(column) for column in frame])


def _escape_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Prefix formula-like cells and column names with an apostrophe. Return the frame and the number escaped."""

    def escape_series(texts: pl.Series) -> tuple[pl.Series, int]:
        if texts.dtype != pl.String or not (is_formula := texts.str.contains(_FORMULA_PATTERN)).any():
            return texts, 0
        is_formula = (is_formula & ~texts.str.contains(_SAFE_PATTERN)).fill_null(False)
        return ("'" + texts).zip_with(is_formula, texts), int(is_formula.sum())

    names, escaped_name_count = escape_series(pl.Series(frame.columns, dtype=pl.String))
    columns = [escape_series(column) for column in frame]
    escaped_frame = pl.DataFrame([column.alias(name) for (column, _), name in zip(columns, names, strict=True)])
    return escaped_frame, escaped_name_count + sum(escaped_count for _, escaped_count in columns)
