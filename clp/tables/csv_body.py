"""Assembly of a table from the records below a header, excluding empty rows, repeated headers and notes."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from clp.dataset.origin import TableOrigin
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, InputError, Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.tables.csv_dialect import CsvRecord
from clp.tables.frame_table import FrameTable
from clp.tables.number_parsing import DecimalSeparator

_BATCH_RECORDS = 50_000  # records held as Python strings at a time
_TOTAL_TOLERANCE = 0.01  # relative; allows for a total that was rounded for display
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt)\b.{0,20}")
_MEAN = re.compile(r"(?i)(average|mean)\b.{0,20}")
_COMMENT = r"^(#(\s|$)|```)"
_FOOTNOTE = r"^(\*|[\p{L} ]+: |\(\d+ rows)"
_SENTENCE = r"\p{L}.*\s|\s.*\p{L}"
_SOURCE_NOTE = r"(?i)^(\*|(sources?|notes?): )"

CellCounter = Callable[[Sequence[int]], list[int]]  # maps ascending line numbers to their cell counts
TextReader = Callable[[list[str]], pl.DataFrame]


def collect_records(rows: Iterable[CsvRecord], header: CsvRecord, source: str) -> tuple[pl.DataFrame, Int32Array]:
    """Return `rows` as a frame of strings and the line number of each. Raise E406 for a row longer than `header`."""
    width = len(header.cells)
    rows = iter(rows)
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frames = [pl.DataFrame(schema=schema)]
    lines = []
    while batch := list(islice(rows, _BATCH_RECORDS)):
        for record in batch:
            if len(record.cells) > width and record.trimmed_length > width:
                message = (
                    f"this line has {record.trimmed_length} cells, but the header on line {header.line} has {width}"
                )
                help_text = "put quotes around a cell that contains the separator, or name every column"
                raise_input_error("E406", message, Span(source, record.line), help=help_text)
        columns = zip(*(record.cells[:width] + [""] * (width - len(record.cells)) for record in batch), strict=True)
        frames.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema))
        lines += [record.line for record in batch]
    return pl.concat(frames), np.array(lines, dtype=np.int32)


def assemble_table(
    frame: pl.DataFrame,
    lines: Int32Array,
    header: CsvRecord,
    source: str,
    warnings: Sequence[Diagnostic],
    decimal_separator: DecimalSeparator | None = ".",
    read_texts: TextReader | None = None,
    count_cells: CellCounter | None = None,
) -> Table:
    """Build a table from `frame`, which has a column per cell of `header` and a row per line number in `lines`.

    Without `count_cells`, every line has the header's cell count, as in a workbook.
    """
    column_indices = [
        index
        for index, cell in enumerate(header.cells)
        if cell or not _compute_blank_mask(frame.to_series(index)).all()
    ]
    frame = frame[:, column_indices]
    column_names = [header.cells[index] for index in column_indices]
    row_mask = ~_compute_blank_row_mask(frame.get_columns())
    row_mask[_find_repeated_headers(frame, column_names)] = False
    note_rows = _find_note_rows(frame, row_mask, lines, header, count_cells)
    if len(note_rows):
        row_mask[note_rows] = False
        first_note = frame.item(int(note_rows[0]), 0)[:60]
        message = f"{format_count(len(note_rows), 'line')} of notes ignored, such as `{first_note}`"
        warnings = [*warnings, Diagnostic("W402", message, Span(source, int(lines[note_rows[0]])))]
    if not row_mask.all():
        frame, lines = frame.filter(row_mask), lines[row_mask]
        read_texts = read_texts and partial(_read_selected_texts, read_texts, row_mask)
    are_lines_consecutive = not len(lines) or lines[-1] == header.line + len(lines)
    origin = TableOrigin(source, True, header.line, None if are_lines_consecutive else lines)
    table = FrameTable(
        frame, column_names, origin, decimal_separator=decimal_separator, read_texts=read_texts, warnings=warnings
    )
    _validate_no_totals_row(table, frame)
    return table


def _read_selected_texts(read_texts: TextReader, row_mask: BoolArray, names: list[str]) -> pl.DataFrame:
    return read_texts(names).filter(row_mask)


def _compute_blank_mask(column: pl.Series) -> BoolArray:
    blank = (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()
    return blank.to_numpy(writable=True)


def _compute_blank_row_mask(columns: list[pl.Series]) -> BoolArray:
    """Return the mask of rows that are blank in all `columns`."""
    columns = sorted(columns, key=lambda column: column.dtype == pl.String)
    blank = _compute_blank_mask(columns[0])
    for column in columns[1:]:
        rows = np.flatnonzero(blank)
        if not len(rows):
            break
        blank[rows] = _compute_blank_mask(column.gather(rows))
    return blank


def _find_repeated_headers(frame: pl.DataFrame, column_names: Sequence[str]) -> Int64Array:
    """Return the indices of the rows that equal the header, as concatenated files have them."""
    if frame.width < 2 or any(dtype != pl.String for dtype in frame.dtypes):
        return np.zeros(0, np.int64)
    rows = np.flatnonzero((frame.to_series(1) == column_names[1]).fill_null(False).to_numpy())
    for column, column_name in zip(frame, column_names, strict=True):
        if not len(rows):
            break
        rows = rows[(column.gather(rows).fill_null("").str.strip_chars(" \t\ufeff") == column_name).to_numpy()]
    return rows


def _find_note_rows(
    frame: pl.DataFrame, row_mask: BoolArray, lines: Int32Array, header: CsvRecord, count_cells: CellCounter | None
) -> Int32Array:
    """Return the indices of comments and footnotes, which have text in the first cell only.

    A line with the header's cell count is a row. The exception is a footnote that a spreadsheet padded with
    separators: it follows an empty line, or it is a source note under a column of single words.
    """
    if frame.width < 2 or frame.dtypes[0] != pl.String:
        return np.zeros(0, np.int32)
    has_only_first_cell = row_mask & _compute_blank_row_mask(frame.get_columns()[1:])
    rows = np.flatnonzero(has_only_first_cell).astype(np.int32)
    if not len(rows) or not (row_mask & ~has_only_first_cell).any():
        return rows[:0]
    texts = frame.to_series(0).gather(rows).str.strip_chars()
    last_row = np.flatnonzero(row_mask & ~has_only_first_cell)[-1]
    row_distances = np.cumsum(row_mask)[rows] - np.count_nonzero(row_mask[: last_row + 1])
    follows_blank_line = lines[rows] - lines[last_row] > row_distances
    is_sentence, is_footnote, is_comment, is_source_note = (
        texts.str.contains(pattern).to_numpy() for pattern in (_SENTENCE, _FOOTNOTE, _COMMENT, _SOURCE_NOTE)
    )
    is_trailing = rows > last_row
    is_candidate = is_comment | (is_trailing & (is_footnote | (is_sentence & follows_blank_line)))
    if not is_candidate.any():
        return rows[:0]
    is_short = np.zeros(len(rows), np.bool_)
    if count_cells is not None:
        is_short[is_candidate] = np.array(count_cells(lines[rows[is_candidate]].tolist())) < header.trimmed_length
    has_single_words = not frame.to_series(0).filter(row_mask & ~has_only_first_cell).str.contains(r"\S\s+\S").any()
    is_padded_note = is_trailing & (follows_blank_line | (is_source_note & has_single_words))
    if (~is_trailing & ~is_candidate).any() and not has_single_words:
        # The first column is free text, and other rows fill no other cell either.
        return rows[is_candidate & is_short & (is_comment | follows_blank_line)]
    return rows[is_candidate & (is_short | is_padded_note)]


def _validate_no_totals_row(table: Table, frame: pl.DataFrame) -> None:
    """Raise E407 if the last row aggregates the others, because it would be clustered as a distant outlier."""
    if table.n_rows < 3:
        return
    cells = [
        (cell or "").strip() if dtype == pl.String else cell
        for cell, dtype in zip(frame.row(-1), frame.dtypes, strict=True)
    ]
    labels = [cell for cell in cells[:3] if isinstance(cell, str)]
    is_mean_row = any(map(_MEAN.fullmatch, labels))
    is_labeled = is_mean_row or any(map(_TOTAL.fullmatch, labels))
    if not is_labeled and cells[0] != "":
        return
    nonempty_names = [name for name, cell in zip(table.names, cells, strict=True) if cell != ""]
    column_matches = [
        _matches_aggregate(table, name, is_mean_row, _TOTAL_TOLERANCE if is_labeled else 1e-9)
        for name in nonempty_names
    ]
    matches = [is_match for is_match in column_matches if is_match is not None]
    is_totals_row = any(matches) if is_labeled else table.n_rows > 3 and bool(matches) and all(matches)
    if is_totals_row:
        message = "the last row contains totals of the rows above it"
        raise_input_error("E407", message, table.get_span(table.n_rows - 1), help="remove that row from the file")


def _matches_aggregate(table: Table, name: str, is_mean_row: bool, tolerance: float) -> bool | None:
    """Return whether the last value of column `name` is the sum or mean of the others; None if not applicable."""
    try:
        numbers = table.get_column(name).numbers
    except InputError:
        return None
    preceding_values = numbers[:-1][np.isfinite(numbers[:-1])]
    last_value = numbers[-1]
    if np.isnan(last_value) or len(preceding_values) < 2 or not preceding_values.any():
        return None
    aggregate = preceding_values.mean() if is_mean_row else preceding_values.sum()
    return bool(np.isclose(last_value, aggregate, rtol=tolerance, atol=0))
