"""The CSV or TSV file to which answers are appended, one durable line at a time."""

import codecs
import csv
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.runtime.text_decoding import decode_text
from clp.tables.readers import read_table
from clp.tables.writers import SEPARATOR_BY_SUFFIX, write_file_atomically, write_table

ColumnFinder = Callable[[Table], Sequence[str | None]]


class AnswerFile:
    """A `table_kind` table at `path`. An existing file keeps its bytes; new lines follow its layout.

    `column_names` is the header of a new file. `find_columns` returns the corresponding columns of an existing one,
    with None for an absent column.
    """

    def __init__(self, path: Path, table_kind: str, column_names: Sequence[str], find_columns: ColumnFinder) -> None:
        if path.suffix.lower() not in SEPARATOR_BY_SUFFIX or (path.exists() and not path.is_file()):
            raise_input_error("E720", f"answers cannot be added to {path}", help="name a plain .csv or .tsv file")
        self.path = path
        self.previous_table: Table | None = None  # the content before this run; None if the file is new
        self._column_names = tuple(column_names)
        self._column_indices = list(range(len(column_names)))
        self._column_count = len(column_names)
        self._separator = SEPARATOR_BY_SUFFIX[path.suffix.lower()]
        self._line_ending = "\n"
        self._line_count = 1
        self._appended_lines: list[bytes] = []
        if (text := self._read_text()).strip():
            self._read_layout(text, table_kind, find_columns)

    @property
    def next_line(self) -> int:
        """The line number of the next answer."""
        return self._line_count + 1

    def write_header(self) -> None:
        """Create a new file with its header, so that rules that read it are valid without any answer."""
        if self.previous_table is None:
            write_file_atomically(self.path, self._format_line(self._column_names))

    def append_answer(self, cells: Sequence[str]) -> None:
        """Append and sync a line with one of `cells` per column name. On failure the file is unchanged."""
        line = self._format_line(cells)
        try:
            with open(self.path, "a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                content = line if file.read(1) in b"\r\n" else self._line_ending.encode() + line
                try:
                    if file.write(content) < len(content):
                        raise OSError("no space left on device")
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(size)
                    raise
        except OSError as error:
            raise_input_error("E461", f"cannot write {self.path}: {(error.strerror or str(error)).lower()}")
        self._appended_lines.append(line)
        self._line_count += len(line.splitlines())

    def remove_last_answer(self) -> None:
        """Remove the line that was appended last, and preserve whatever another process has written since."""
        line = self._appended_lines.pop()
        content = self.path.read_bytes()
        start = max(content.rfind(line_ending + line) for line_ending in (b"\n", b"\r")) + 1
        if start:
            write_file_atomically(self.path, content[:start] + content[start + len(line) :])
            self._line_count -= len(line.splitlines())

    def _read_text(self) -> str:
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise_input_error("E720", f"cannot read {self.path}: {(error.strerror or str(error)).lower()}")
        text = decode_text(content, str(self.path))
        if text.encode() != content.removeprefix(codecs.BOM_UTF8):  # answers are appended as UTF-8
            message = f"answers cannot be added to {self.path}, which is not UTF-8 text"
            raise_input_error("E720", message, help="save it as UTF-8, or name another file with `-o`")
        return text

    def _read_layout(self, text: str, table_kind: str, find_columns: ColumnFinder) -> None:
        """Adopt the columns, separator and line ending of the existing file, whose content is `text`."""
        table = read_table(self.path)
        names = find_columns(table)
        header = text.splitlines()[table.origin.header_line - 1]
        separators = [
            separator
            for separator in ",\t;|"
            if len(next(csv.reader([header], delimiter=separator))) == len(table.names)
        ]
        if None in names or not separators:
            actual, expected = format_name_list(table.names), format_name_list(self._column_names)
            notes = [f"it has the columns {actual}, and a {table_kind} table has {expected}"]
            message = f"{self.path} is not a {table_kind} table, so answers cannot be added to it"
            raise_input_error("E721", message, Span(str(self.path)), notes=notes, help="name another file with `-o`")
        self.previous_table = table
        self._separator = separators[0]
        self._column_count = len(table.names)
        self._column_indices = [table.index_of_column[str(name)] for name in names]
        self._line_ending = next((ending for ending in ("\r\n", "\n", "\r") if header + ending in text), "\n")
        self._line_count = len(text.encode().splitlines())

    def _format_line(self, cells: Sequence[str]) -> bytes:
        # The table writer escapes the cells that a spreadsheet would evaluate as formulas.
        buffer = io.BytesIO()
        write_table({f"column{index}": [cell] for index, cell in enumerate(cells)}, buffer)
        _, escaped_cells = csv.reader(io.StringIO(buffer.getvalue().decode(), newline=""))
        cell_of_column = dict(zip(self._column_indices, escaped_cells, strict=True))
        line = io.StringIO()
        writer = csv.writer(line, delimiter=self._separator)
        writer.writerow(cell_of_column.get(index, "") for index in range(self._column_count))
        return (line.getvalue().removesuffix("\r\n") + self._line_ending).encode()
