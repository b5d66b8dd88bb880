"""A directory of Parquet files, as partitions for the workers and as a lazily loaded table for the client."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from clp.dataset.column import Column
from clp.dataset.column_format import ColumnFormat
from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.numerics.array_types import Int64Array
from clp.tables.arrow import PandasMetadata
from clp.tables.frame_table import FrameTable
from clp.tables.parquet import FileLayout, build_layouts, list_parquet_files
from clp.tables.readers import to_table

PARTITION_CELLS = 32_000_000
BATCH_CELLS = 4_000_000  # what a worker holds at a time
_READ_BUFFER_BYTES = 1 << 16  # per column; without one, a whole row group is read at once


@dataclass(frozen=True, slots=True)
class TablePartition:
    """Consecutive row groups of one file. Partitions depend only on the files, so results do not depend on workers."""

    path: Path
    source: str  # the file as messages name it
    row_groups: tuple[int, ...]
    file_row_offset: int  # the index of the first row in its file
    first_row: int  # the index of the first row in the whole table
    n_rows: int
    batch_rows: int
    layout: FileLayout
    columns: tuple[str, ...] | None = None  # those to read, or all
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict, hash=False)  # of the whole table, by column

    @property
    def row_slice(self) -> slice:
        return slice(self.first_row, self.first_row + self.n_rows)

    def iterate_batches(self) -> Iterator[tuple[slice, Table]]:
        """Yield each batch as a slice of the partition's rows and a table."""
        start = 0
        try:
            with pq.ParquetFile(self.path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as file:
                for batch in file.iter_batches(self.batch_rows, self.row_groups, self.columns, use_threads=False):
                    file_row = self.file_row_offset + start
                    source = f"{self.source} (from row {file_row:,})" if file_row else self.source
                    frame = self.layout.restore_frame(pl.DataFrame(batch), file_row)
                    table = FrameTable(
                        frame, frame.columns, TableOrigin(source), index_names=self.layout.metadata.index_names
                    )
                    yield slice(start, start + len(batch)), table.apply_formats(self.formats)
                    start += len(batch)
        except (OSError, pa.ArrowException) as error:
            _raise_read_error(self.source, error)
        if start != self.n_rows:
            _raise_read_error(self.source, "it changed while it was being read")


def localize_rows(rows: Int64Array, row_slice: slice) -> Int64Array:
    """Return the ascending `rows` that lie in `row_slice`, relative to its start."""
    return rows[slice(*np.searchsorted(rows, [row_slice.start, row_slice.stop]))] - row_slice.start


class PartitionedTable(Table):
    """A table over Parquet files that reads a column only on demand, such as the ids or a column that a rule uses."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        source = os.fspath(path)
        files = list_parquet_files(path) if os.path.isdir(path) else [Path(path)]
        file_metadata = [(file, *_read_file_metadata(file)) for file in files]
        pandas_metadata = [
            PandasMetadata.from_json((schema.metadata or {}).get(b"pandas"), metadata.num_rows, str(file))
            for file, schema, metadata in file_metadata
        ]
        layouts = build_layouts(pandas_metadata, [file.relative_to(path) for file in files])
        self._stored_names: list[str] = file_metadata[0][1].names
        for file, schema, _ in file_metadata:
            _validate_same_columns(files[0], self._stored_names, file, schema.names)
        self.partitions: list[TablePartition] = []
        for (file, _, metadata), layout in zip(file_metadata, layouts, strict=True):
            first_row = self.partitions[-1].row_slice.stop if self.partitions else 0
            self.partitions += _split_file(file, metadata, layout, first_row)
        if not self.partitions:
            raise_input_error("E412", f"{source} has no rows", Span(source))
        self.head = next(replace(self.partitions[0], source=source).iterate_batches())[1]
        super().__init__(
            TableOrigin(source), self.head.names, self.partitions[-1].row_slice.stop, index_names=self.head.index_names
        )
        self.files = tuple(files)

    def set_formats(self, formats: Mapping[str, ColumnFormat]) -> None:
        """Make every batch of rows parse its text under `formats`, by column name."""
        self.partitions = [replace(partition, formats=formats) for partition in self.partitions]
        self.head = self.head.apply_formats(formats)
        self._formats = self.head._formats

    def select_partition_columns(self, names: Sequence[str]) -> list[TablePartition]:
        """Return the partitions, restricted to the stored columns that are needed to read the columns `names`."""
        requested = set(names)
        are_all_stored = requested.issubset(self._stored_names)
        # A requested name that is not stored may come from a stored vector or index column of another name.
        columns = tuple(
            name
            for name in self._stored_names
            if name in requested or not (are_all_stored or name in self.index_of_column)
        )
        columns = columns or tuple(
            self._stored_names[:1]
        )  # index and partition columns take their length from a stored one
        return [replace(partition, columns=columns) for partition in self.partitions]

    def _load_column(self, index: int) -> Column:
        name = self.names[index]
        if name in self._stored_names and self.head.get_numeric_dtype(name) is not None:
            frames = [pl.read_parquet(file, columns=[name], glob=False, hive_partitioning=False) for file in self.files]
        else:
            frames = [
                table.to_frame().select(name)
                for partition in self.select_partition_columns([name])
                for _, table in partition.iterate_batches()
            ]
        frame = pl.concat(frames, how="vertical_relaxed")
        return to_table(frame, self.source).add_missing_markers(self.missing_markers).get_column(name)

    def to_frame(self) -> pl.DataFrame:
        raise AssertionError("options that need every column are rejected before a partitioned table is read")


def _read_file_metadata(file: Path) -> tuple[Any, Any]:
    """Return the Arrow schema and the Parquet metadata of `file`."""
    try:
        with pq.ParquetFile(file) as parquet_file:
            return parquet_file.schema_arrow, parquet_file.metadata
    except (OSError, pa.ArrowException) as error:
        _raise_read_error(str(file), error)


def _split_file(file: Path, metadata: Any, layout: FileLayout, first_row: int) -> Iterator[TablePartition]:
    """Yield partitions of about `PARTITION_CELLS` cells. `first_row` is the file's first row in the whole table."""
    row_groups: list[int] = []
    row_offset = row_count = cell_count = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        row_groups.append(index)
        row_count += group.num_rows
        cell_count += sum(cast(int, group.column(column).num_values) for column in range(group.num_columns))
        if row_count and (cell_count >= PARTITION_CELLS or index + 1 == metadata.num_row_groups):
            yield TablePartition(
                path=file.resolve(),
                source=str(file),
                row_groups=tuple(row_groups),
                file_row_offset=row_offset,
                first_row=first_row + row_offset,
                n_rows=row_count,
                batch_rows=max(1, BATCH_CELLS * row_count // max(cell_count, 1)),
                layout=layout,
            )
            row_offset += row_count
            row_groups = []
            row_count = cell_count = 0


def _validate_same_columns(first_file: Path, expected: list[str], file: Path, names: list[str]) -> None:
    if differing := sorted(set(expected) ^ set(names)):
        notes = [f"only one of them has {format_name_list(differing)}"]
        raise_input_error("E801", f"{file} does not have the columns of {first_file}", Span(str(file)), notes=notes)


def _raise_read_error(source: str, cause: object) -> NoReturn:
    help_text = "`--scheduler` takes Parquet files, which every worker must find at the same path"
    reason = os.strerror(cause.errno).lower() if isinstance(cause, OSError) and cause.errno else str(cause)
    raise_input_error(
        "E802", f"{source} cannot be read as Parquet: {reason.splitlines()[0]}", Span(source), help=help_text
    )
