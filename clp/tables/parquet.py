"""Parquet files, alone or as the parts of one table."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import polars as pl

from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.tables.arrow import UNNAMED_INDEX, PandasMetadata
from clp.tables.frame_table import FrameTable
from clp.tables.memory_check import validate_table_memory

_SAMPLED_ROWS = 100
_MEMORY_CHECK_MIN_ROWS = 5_000
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True, eq=False)
class FileLayout:
    """The pandas metadata and the Hive partition values of one Parquet file."""

    metadata: PandasMetadata
    partition_values: tuple[pl.Series, ...]  # one value for each Hive partition key

    def restore_frame(self, frame: pl.DataFrame, row_offset: int = 0) -> pl.DataFrame:
        """Add the index and the partition columns to `frame`, which starts at `row_offset` of the file."""
        frame = self.metadata.restore_frame(frame, row_offset)
        values = (value for value in self.partition_values if value.name not in frame)
        return frame.with_columns(value.new_from_index(0, frame.height) for value in values)


def build_layouts(metadata: Sequence[PandasMetadata], relative_paths: Sequence[Path]) -> list[FileLayout]:
    """Return the layout of each file of a table, given its pandas metadata and its path inside the directory."""
    first_range = metadata[0].range_index
    is_default_index = first_range is None or first_range == range(len(first_range))
    # An unnamed RangeIndex becomes a column only if the labels may differ from the row positions.
    if not is_default_index or any(UNNAMED_INDEX in entry.index_fields for entry in metadata):
        metadata = [replace(entry, range_name=entry.range_name or UNNAMED_INDEX) for entry in metadata]
    partitions = [
        {unquote(key): unquote(value) for key, _, value in (name.partition("=") for name in names) if key}
        for names in ([name for name in path.parts[:-1] if "=" in name] for path in relative_paths)
    ]
    keys = dict.fromkeys(key for partition in partitions for key in partition)
    columns = [_parse_partition_values(key, [partition.get(key) for partition in partitions]) for key in keys]
    return [
        FileLayout(entry, tuple(column.slice(index, 1) for column in columns)) for index, entry in enumerate(metadata)
    ]


def read_parquet(parts: Sequence[Path | bytes], source: str, directory: Path | None = None) -> Table:
    """Concatenate `parts`. `source` names the one file, or else the `directory` that contains them."""
    paths = [part.relative_to(directory) if directory and isinstance(part, Path) else Path() for part in parts]
    names = [source if directory is None else str(source / path) for path in paths]
    metadata = []
    n_rows = 0
    for part, name in zip(parts, names, strict=True):
        with _open_part(part, name) as file:
            row_count = pl.scan_parquet(file).select(pl.len()).collect().item()
            file.seek(0)
            metadata.append(PandasMetadata.from_json(pl.read_parquet_metadata(file).get("pandas"), row_count, name))
        n_rows += row_count
    if n_rows > _MEMORY_CHECK_MIN_ROWS:
        with _open_part(parts[0], names[0]) as file:
            sample = pl.scan_parquet(file).head(_SAMPLED_ROWS).collect()
        validate_table_memory(n_rows * sample.estimated_size() / max(1, sample.height), source)
    frames = []
    for part, name, layout in zip(parts, names, build_layouts(metadata, paths), strict=True):
        with _open_part(part, name) as file:
            frames.append(layout.restore_frame(pl.read_parquet(file)))
    frame = _concatenate_parts(frames, names)
    return FrameTable(frame, frame.columns, TableOrigin(source), index_names=metadata[0].index_names)


def _parse_partition_values(key: str, values: list[str | None]) -> pl.Series:
    """Type the values of one partition key. They stay text unless a type preserves every spelling, as in `007`."""
    texts = pl.Series(key, [None if value in ("", _NULL_PARTITION) else value for value in values], pl.String)
    candidates = texts.cast(pl.Int64, strict=False), texts.cast(pl.Float64, strict=False)
    dates = texts.str.to_date("%Y-%m-%d", strict=False)
    return next((typed for typed in (*candidates, dates) if typed.cast(pl.String).equals(texts)), texts)


def _concatenate_parts(frames: Sequence[pl.DataFrame], names: Sequence[str]) -> pl.DataFrame:
    """Concatenate frames with equal columns. A column that is all null in one part takes the others' type."""
    if len(frames) == 1:
        return frames[0]
    schemas = [{column.name: column.dtype for column in frame if column.null_count() < len(column)} for frame in frames]
    expected = dict(frames[0].schema)
    defining_file = dict.fromkeys(frames[0].columns, names[0])
    for schema, name in zip(reversed(schemas), reversed(names), strict=True):
        for column in expected.keys() & schema.keys():
            expected[column], defining_file[column] = schema[column], name
    aligned = []
    for frame, schema, name in zip(frames, schemas, names, strict=True):
        actual = {column: schema.get(column, expected.get(column, dtype)) for column, dtype in frame.schema.items()}
        _validate_schema(expected, actual, defining_file, name, names[0])
        nulls = [
            pl.Series(column, dtype=dtype).extend_constant(None, frame.height)
            for column, dtype in expected.items()
            if column not in schema
        ]
        aligned.append(frame.with_columns(nulls)[list(expected)])
    return pl.concat(aligned, rechunk=False)


@contextmanager
def _open_part(part: Path | bytes, name: str) -> Iterator[BinaryIO]:
    """Open `part` as a file object, so that polars does not interpret its name as a URL or a glob."""
    try:
        with io.BytesIO(part) if isinstance(part, bytes) else open(part, "rb") as file:
            yield file
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise_input_error("E402", f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}", Span(name))


def _validate_schema(
    expected: dict[str, pl.DataType],
    actual: dict[str, pl.DataType],
    defining_file: dict[str, str],
    name: str,
    first_name: str,
) -> None:
    """Raise E414 if the `actual` schema of file `name` differs from `expected`."""
    if differing := [column for column in expected | actual if expected.get(column) != actual.get(column)]:
        column = differing[0]
        note = f"`{column}` is {actual.get(column, 'absent')} here, and {expected.get(column, 'absent')} there"
        message = f"{name} differs from {defining_file.get(column, first_name)} in {format_name_list(differing, 4)}"
        raise_input_error(
            "E414",
            message,
            Span(name),
            notes=[note],
            help="give every file of the directory the same columns and types",
        )


_SUFFIXES = (".parquet", ".parq", ".pq")
# The Parquet files of these table formats include deleted rows, which only a transaction log tells apart.
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Apache Hudi", "metadata/*.metadata.json": "Apache Iceberg"}


def list_parquet_files(root: str | os.PathLike[str]) -> list[Path]:
    """Return the Parquet files below `root` in natural order, with `part-9` before `part-10`.

    Names that start with `.` or `_` are metadata and are skipped.
    """
    paths = []
    for directory in _list_table_roots(Path(root)):
        _validate_no_transaction_log(directory)
    for directory, files in _walk_directories(Path(root)):
        _validate_no_transaction_log(directory)
        paths += files
    if not paths:
        name = os.fspath(root)
        raise_input_error(
            "E800",
            f"the directory {name} contains no Parquet file",
            Span(name),
            help="their names must end in .parquet",
        )
    return sorted(paths, key=_build_natural_sort_key)


def is_parquet_dataset_file(path: str | os.PathLike[str], root: str | os.PathLike[str]) -> bool:
    """Return whether a file at `path` would be read as part of the directory `root`, also through a symbolic link."""
    file = Path(os.path.realpath(path))
    has_suffix = file.name.lower().endswith(_SUFFIXES)
    return any(
        (has_suffix and file.is_relative_to(directory.resolve())) or any(part.resolve() == file for part in files)
        for directory, files in _walk_directories(Path(root))
    )


def _walk_directories(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory in and below `root` once, with its Parquet files. Symbolic links are followed last."""
    pending = deque([root])
    visited = set()
    while pending:
        directory = pending.popleft()
        if (resolved := directory.resolve()) in visited:
            continue
        visited.add(resolved)
        files = []
        try:
            for entry in sorted(directory.iterdir()):
                if entry.name[0] == "." or (entry.name[0] == "_" and "=" not in entry.name):
                    continue
                entry.stat()  # raises for a dangling link, whose rows would otherwise be skipped
                if entry.is_dir() and entry.is_symlink():
                    pending.append(entry)
                elif entry.is_dir():
                    pending.appendleft(entry)
                elif entry.name.lower().endswith(_SUFFIXES):
                    files.append(entry)
        except OSError as error:
            raise_input_error("E401", f"cannot read {error.filename}: {(error.strerror or str(error)).lower()}")
        yield directory, files


def _list_table_roots(directory: Path) -> Iterator[Path]:
    """Yield the ancestors of which `directory` is a Hive partition, or the `data` directory."""
    directory = directory.resolve()
    while "=" in directory.name or directory.name == "data":
        directory = directory.parent
        yield directory


def _validate_no_transaction_log(directory: Path) -> None:
    for pattern, table_format in _TRANSACTION_LOGS.items():
        if (log := next(directory.glob(pattern), None)) is not None:
            message = f"{directory} is a table in {table_format} format, whose Parquet files can hold deleted rows"
            notes = [f"it contains `{log.relative_to(directory)}`"]
            help_text = "export its current rows to a Parquet file, or load it as a frame and pass that from Python"
            raise_input_error("E416", message, Span(str(directory)), notes=notes, help=help_text)


def _build_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    segments = re.split(r"([0-9]+)", path.as_posix())
    return [int(segment) if index % 2 else segment for index, segment in enumerate(segments)], path.as_posix()
