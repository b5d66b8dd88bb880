"""Detection of the separator and the header line of a delimited text file."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.tables.date_parsing import is_date_like
from clp.tables.number_parsing import list_decimal_separators

SAMPLE_RECORD_COUNT = 60
_SEPARATORS = "\t;|,"  # the comma loses ties, because it is the most likely to occur inside cells
_SAMPLED_COLUMNS = 40


@dataclass(frozen=True, slots=True)
class CsvRecord:
    """One row of the file, which quoted line breaks can spread over several lines."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def nonempty_count(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def trimmed_length(self) -> int:
        """The number of cells up to the last nonempty one."""
        return next((len(self.cells) - offset for offset, cell in enumerate(reversed(self.cells)) if cell), 0)


def iterate_records(lines: Iterable[str], separator: str) -> Iterator[CsvRecord]:
    """Yield the records of `lines` with stripped cells and 1-based line numbers."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield CsvRecord(line, reader.line_num, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def read_sample_records(lines: Sequence[str], separator: str) -> list[CsvRecord]:
    """Return the first `SAMPLE_RECORD_COUNT` nonempty records of `lines`."""
    records: list[CsvRecord] = []
    with contextlib.suppress(csv.Error):  # a cell past the csv module's limit ends the sample
        nonempty_records = (record for record in iterate_records(lines, separator) if record.nonempty_count)
        records.extend(islice(nonempty_records, SAMPLE_RECORD_COUNT))
    return records


def detect_separator(lines: Sequence[str]) -> str:
    """Return the separator that a `sep=` line declares, or else the one with the best score on `lines`."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])) and declared[1] in _SEPARATORS:
        return declared[1]
    scores = {
        separator: _score_separator(read_sample_records(lines, separator))
        for separator in _SEPARATORS
        if separator in "".join(lines)
    }
    if any(scores.values()):
        return max(scores, key=lambda separator: scores[separator])
    space_separated = read_sample_records(lines, " ")
    if (
        len({record.trimmed_length for record in space_separated}) == 1
        and len(space_separated) > 1
        and space_separated[0].trimmed_length > 1
    ):
        return " " if any(map(_is_value, space_separated[-1].cells)) else ","
    return ","


def _score_separator(records: list[CsvRecord]) -> float:
    """Return the fraction of `records` of modal width plus the fraction of cells without a stray separator."""
    records = [record for record in records if not _is_comment(record)] or records
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    if not widths or (widths.total() < len(records) / 2 and len(records[0].cells) == 1 and len(records[-1].cells) == 1):
        return 0.0
    cells = [cell for record in records for cell in record.cells[:_SAMPLED_COLUMNS]]
    clean_cell_count = sum(not re.search(r'[\t;|,"]', cell) or bool(list_decimal_separators(cell)) for cell in cells)
    return max(widths.values()) / len(records) + clean_cell_count / len(cells)


def detect_header(records: Sequence[CsvRecord], source: str) -> tuple[CsvRecord, list[Diagnostic]]:
    """Return the header among the leading nonempty `records`, skipping title lines, and any warnings."""
    if not records:
        raise_input_error(
            "E404", f"{source} is empty", Span(source), help="a table has a line of column names, then its rows"
        )
    body = records[len(records) // 2 :]
    length_counts = Counter(record.trimmed_length for record in body)
    width = max(length_counts, key=lambda length: (length_counts[length], length))
    has_values = any(_has_values(record) for record in body)
    index = 0
    while index + 1 < len(records) and _is_title(records[index], records[index + 1 :], width, has_values):
        index += 1
    return records[index], _check_header(records[index], records[index + 1 :], source)


def _is_title(record: CsvRecord, below: Sequence[CsvRecord], width: int, has_values: bool) -> bool:
    """Return whether `record` is a title above the header. `width` is the modal record length of the body."""
    following = below[0]
    if record.nonempty_count == 1 and record.cells[0].startswith("sep="):
        return True
    if record.nonempty_count == 1 and width > 1:
        return not (width == record.trimmed_length == 2)  # `,x` is a header whose index column has no name
    is_header_next = (has_values or _has_values(record)) and not _has_values(following)
    precedes_blank_line = following.line > record.last_line + 1 and following.nonempty_count >= record.nonempty_count
    if is_header_next and (
        precedes_blank_line or _is_comment(record) or record.nonempty_count < following.nonempty_count - 1
    ):
        return True
    if record.trimmed_length >= width:
        return False
    if following.trimmed_length < width:
        return not all(map(_has_values, below))
    return is_header_next or _is_comment(record) or (precedes_blank_line and not _has_values(following))


def _check_header(header: CsvRecord, body: Sequence[CsvRecord], source: str) -> list[Diagnostic]:
    """Raise E405 if `header` is a data row, which would be lost; return W401 if it may be one."""
    span = Span(source, header.line)
    cells = header.cells[:_SAMPLED_COLUMNS]
    columns = [
        [row.cells[index] for row in body if index < len(row.cells) and row.cells[index]] for index in range(len(cells))
    ]
    value_columns = [
        index
        for index, (cell, column) in enumerate(zip(cells, columns, strict=True))
        if cell and 2 * sum(map(_is_value, column)) > len(column)
    ]
    names = [cells[index] for index in value_columns] if body else [cell for cell in cells if cell]
    help_text = "if that line is a row, add one above it that names the columns"
    message = f"line {header.line} is read as the header, but looks like a data row"
    warning = Diagnostic("W401", message, span, help=help_text)
    if not names:  # all columns are text, so the only evidence is a header cell that recurs in its column
        rows = [row.cells for row in body if row.cells != header.cells or len(cells) == 1]
        counts = [
            sum(row[index : index + 1] == [cell] for row in rows) * (len(cell) > 1) for index, cell in enumerate(cells)
        ]
        if 2 * sum(count > 0 for count in counts) < len(cells):
            return []
        if max(counts) > 1:
            notes = [f"`{cells[counts.index(max(counts))]}` on line {header.line} is also a value in the rows below it"]
            raise_input_error(
                "E405", f"{source} has no header", span, notes=notes, help=f"{help_text}; otherwise rename that column"
            )
        return [warning]
    if 2 * sum(map(_is_value, names)) <= len(names):
        return []
    if not _is_series(names, [cell for index in value_columns for cell in columns[index]]):
        notes = [
            f"line {header.line} contains values, such as `{next(filter(_is_value, names))}`, where names should be"
        ]
        raise_input_error("E405", f"{source} has no header", span, notes=notes, help=help_text)
    return [warning]


def _is_series(names: Sequence[str], values: Sequence[str]) -> bool:
    """Return whether the numeric or date `names` form a series, as the columns of a wide table do."""
    if all(map(is_date_like, names)):
        return bool(values) and not any(map(is_date_like, values))
    try:
        numbers = [float(name) for name in names]
    except ValueError:
        return False
    steps = {round(after - before, 6) for before, after in pairwise(numbers)}
    if len(numbers) < 2 or (min(steps) <= 0 <= max(steps)):
        return False
    are_years = all(name.isdigit() and 1900 <= int(name) <= 2100 for name in names)
    are_column_numbers = all(map(str.isdigit, names)) and not all(map(str.isdigit, values)) and steps == {1}
    return are_years or are_column_numbers or (len(numbers) > 3 and len(steps) == 1) or len(numbers) > 9


def _is_comment(record: CsvRecord) -> bool:
    return record.cells[0].startswith("#")


def _is_value(cell: str) -> bool:
    return bool(list_decimal_separators(cell)) or is_date_like(cell)


def _has_values(record: CsvRecord) -> bool:
    return any(map(_is_value, record.cells[:_SAMPLED_COLUMNS]))
