"""Reading of delimited text. The dialect is detected from the first lines, and polars parses the rest."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.numerics.array_types import Int32Array
from clp.runtime.text_decoding import decode_text
from clp.tables.csv_body import assemble_table, collect_records
from clp.tables.csv_dialect import CsvRecord, detect_header, detect_separator, iterate_records, read_sample_records
from clp.tables.number_parsing import DecimalSeparator, infer_decimal_separator

_HEAD_CHARACTERS = 1 << 16
_MIN_HEAD_LINES = 12  # read even if they exceed `_HEAD_CHARACTERS`
_MAX_KEY_COLUMNS = 4  # up to this many integer columns are read as text, since they may be ids with leading zeros
_SIMPLE_NUMBER_PATTERN = re.compile(r"(-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?)?")
_SCAN_BYTES = 1 << 20
_TAIL_BYTES = 1 << 16
_ZLIB_SIGNATURES = (b"x\x01", b"x^")  # the ASCII ones; polars decompresses any input that starts with a signature
_END_SENTINEL = "\ufffe"  # appended as a last line; it becomes part of a cell if a quote is unclosed


@dataclass(frozen=True, slots=True)
class LargeFile:
    """A file that is not held in memory, and is read again if the source text of a number is needed."""

    path: Path
    fingerprint: tuple[int, int]  # size in bytes and modification time in nanoseconds

    @classmethod
    def from_path(cls, path: Path) -> LargeFile:
        status = os.stat(path)
        return cls(path.absolute(), (status.st_size, status.st_mtime_ns))


FileContent = bytes | LargeFile


def read_csv_table(content: FileContent, source: str) -> Table:
    """Parse `content` into a table. `source` names the file in diagnostics."""
    is_large = isinstance(content, LargeFile)
    if isinstance(content, LargeFile) and not _is_ascii_text(content, source):
        with _open_binary(content, source) as file:
            content = file.read()
    if isinstance(content, bytes):
        content = decode_text(content, source).encode("utf-8-sig")  # the byte-order mark hides any `_ZLIB_SIGNATURES`
    with _open_text(content, source) as file:
        head = file.readlines(_HEAD_CHARACTERS)
        head += [line for _ in range(_MIN_HEAD_LINES - len(head)) if (line := file.readline())]
        line_ends = file.newlines if isinstance(file.newlines, tuple) else (file.newlines,)
    separator = detect_separator(head)
    records = read_sample_records(head, separator)
    header, warnings = detect_header(records, source)
    sample = [record for record in records if record.line > header.line]
    decimal_separator = _detect_decimal_separator(sample, separator)
    count_cells = partial(_count_cells, content, source, separator)
    if "\r" not in line_ends and _is_regular(head, header, separator):
        parse = partial(_parse_with_polars, content, source, separator, header)
        text_schema: dict[str, pl.DataType] = dict.fromkeys(map(str, range(len(header.cells))), pl.String())
        typed_schema = text_schema | {name: pl.Float64() for name in _find_numeric_columns(header, sample)}
        should_parse_numbers = is_large and decimal_separator == "." and typed_schema != text_schema
        for schema in [typed_schema, text_schema] if should_parse_numbers else [text_schema]:
            try:
                frame = parse(schema)
            except pl.exceptions.PolarsError, pl.exceptions.PanicException:  # a lone quote can cause a panic
                continue
            read_texts = partial(parse, text_schema) if schema is typed_schema else None
            lines = _compute_line_numbers(frame, header)
            table = assemble_table(frame, lines, header, source, warnings, decimal_separator, read_texts, count_cells)
            return _warn_if_truncated(table, frame, content, separator, header)
    # The csv module is slower, but accepts irregular quoting and gives the line number of an error.
    with _open_text(content, source) as file:
        frame, lines = collect_records(_iterate_lenient_records(file, separator, header, source), header, source)
    table = assemble_table(frame, lines, header, source, warnings, decimal_separator, None, count_cells)
    return _warn_if_truncated(table, frame, content, separator, header)


def _is_ascii_text(content: LargeFile, source: str) -> bool:
    """Return whether the file needs no decoding, so that polars can parse it from the disk."""
    with _open_binary(content, source) as file:
        if file.read(2) in _ZLIB_SIGNATURES:
            return False
        file.seek(0)
        return all(chunk.isascii() and b"\0" not in chunk for chunk in iter(partial(file.read, _SCAN_BYTES), b""))


def _count_cells(content: FileContent, source: str, separator: str, lines: Sequence[int]) -> list[int]:
    """Return the number of cells in the record that starts at each of the ascending 1-based `lines`."""
    counts: list[int] = []
    next_line = 1
    with _open_text(content, source) as file:
        for line in lines:
            try:
                record = next(iterate_records(islice(file, line - next_line, None), separator))
            except csv.Error, StopIteration:  # a cell over the csv module's size limit is data, so it counts as full
                return counts + [sys.maxsize] * (len(lines) - len(counts))
            counts.append(len(record.cells))
            next_line = line + record.last_line
    return counts


def _warn_if_truncated(
    table: Table, frame: pl.DataFrame, content: FileContent, separator: str, header: CsvRecord
) -> Table:
    """Return `table`, with a warning if its last row has fewer cells than `header`. `frame` has the parsed cells."""
    if not table.n_rows or frame.item(-1, max(header.trimmed_length, 1) - 1) not in (None, ""):
        return table
    with _open_binary(content, table.source) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        last_line = file.read().rstrip(b"\r\n").splitlines()[-1:]
    if any(b'"' not in line and line.count(separator.encode()) + 1 >= header.trimmed_length for line in last_line):
        return table  # the common case needs no pass over the file
    line = int(table.origin.get_lines(table.n_rows - 1))
    (cell_count,) = _count_cells(content, table.source, separator, [line])
    if cell_count < header.trimmed_length:
        message = f"the last row has {cell_count} of {header.trimmed_length} cells, so the file may be truncated"
        help_text = "export the file again; if the last cells are empty, end the line with their separators"
        table.warnings += (Diagnostic("W404", message, Span(table.source, line), help=help_text),)
    return table


def _open_binary(content: FileContent, source: str) -> BinaryIO:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    if not content.path.is_file() or LargeFile.from_path(content.path) != content:
        raise_input_error(
            "E401", f"cannot read {source}: it changed while it was in use", Span(source), help="run again"
        )
    return open(content.path, "rb")


def _open_text(content: FileContent, source: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open_binary(content, source), encoding="utf-8-sig")


def _detect_decimal_separator(sample: Sequence[CsvRecord], separator: str) -> DecimalSeparator | None:
    """Return the decimal separator that `sample` implies for ambiguous cells such as `1,234`, or None if unknown."""
    cells = [cell for record in sample[:30] for cell in record.cells[:40] if "," in cell or "." in cell]
    inferred_separator = infer_decimal_separator(cells)
    if inferred_separator == separator:  # a quoted `1,2` among commas may as well be a list
        return None
    return inferred_separator or (None if separator == ";" else ".")


def _is_regular(head: Sequence[str], header: CsvRecord, separator: str) -> bool:
    """Return whether polars can parse `head`; it treats padding before a quote as part of the cell."""
    if "".join(head[header.line - 1 : header.last_line]).count('"') % 2:
        return False
    padded_quote = re.compile(rf'(^|{re.escape(separator)}) +"')
    return separator != " " and not any('"' in line and padded_quote.search(line) for line in head[header.line - 1 :])


def _find_numeric_columns(header: CsvRecord, sample: Sequence[CsvRecord]) -> list[str]:
    """Return the schema names of the columns that polars can parse directly as floats, according to `sample`."""
    rows = [record.cells for record in sample[:20] if len(record.cells) == len(header.cells)]
    has_fraction_by_name = {
        str(index): any("." in cell for cell in column)
        for index, column in enumerate(zip(*rows, strict=True))
        if any(column) and all(map(_SIMPLE_NUMBER_PATTERN.fullmatch, column))
    }
    float_names = [name for name, has_fraction in has_fraction_by_name.items() if has_fraction]
    integer_column_count = len(has_fraction_by_name) - len(float_names)
    return float_names if integer_column_count <= _MAX_KEY_COLUMNS else list(has_fraction_by_name)


def _parse_with_polars(
    content: FileContent,
    source: str,
    separator: str,
    header: CsvRecord,
    schema: dict[str, pl.DataType],
    names: list[str] | None = None,
) -> pl.DataFrame:
    """Parse the lines below `header` with `schema`; if `names` is given, only those columns."""
    with _open_binary(content, source) as file:  # polars would interpret a path as a URL or a glob
        return pl.read_csv(
            file,
            columns=names and [int(name) for name in names],
            has_header=False,
            separator=separator,
            skip_lines=header.last_line,
            schema=schema,
            missing_columns="insert",
            raise_if_empty=False,
        )


def _compute_line_numbers(frame: pl.DataFrame, header: CsvRecord) -> Int32Array:
    """Return the 1-based line on which each row of `frame` starts, counting line breaks inside quoted cells."""
    lines = np.arange(header.last_line + 1, header.last_line + 1 + frame.height, dtype=np.int32)
    for column in frame:
        if column.dtype == pl.String and column.str.contains("\n", literal=True).any():
            newline_counts = column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            lines[1:] += np.cumsum(newline_counts[:-1], dtype=np.int32)
    return lines


def _iterate_lenient_records(
    lines: Iterable[str], separator: str, header: CsvRecord, source: str
) -> Iterator[CsvRecord]:
    """Yield the records below `header` with the csv module. Raise E408 for an unclosed quote."""
    line = 1
    try:
        for record in iterate_records(chain(lines, [_END_SENTINEL]), separator):
            if record.cells == [_END_SENTINEL]:
                return
            if record.cells and record.cells[-1].endswith(_END_SENTINEL):
                break
            line = record.last_line + 1
            if record.line > header.line:
                yield record
    except csv.Error:
        pass  # a cell exceeded the csv module's size limit, as an unclosed quote does in a long file
    help_text = 'close the quote, and write a quote inside a quoted cell twice, as in "5"" nail"'
    raise_input_error("E408", "a quote that opens a cell here is never closed", Span(source, line), help=help_text)
