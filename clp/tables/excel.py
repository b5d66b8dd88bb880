"""Reading Excel workbooks."""

import datetime
import io
from collections.abc import Iterable
from itertools import islice
from typing import Any

import python_calamine as calamine

from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.tables.csv_body import assemble_table, collect_records
from clp.tables.csv_dialect import SAMPLE_RECORD_COUNT, CsvRecord, detect_header
from clp.tables.formulas import find_uncalculated_formulas
from clp.tables.frame_table import FrameTable
from clp.tables.merged_cells import CellRange, fill_merged_cells, join_header_levels
from clp.tables.number_parsing import DecimalSeparator, infer_decimal_separator
from clp.tables.paths import PLAN_SHEETS


def read_workbook(content: bytes, source: str, sheet_name: str | None = None) -> Table:
    """Read the sheet `sheet_name`; by default the first visible one with several columns, as notes often come first."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except calamine.CalamineError as error:
        raise_input_error("E402", f"{source} cannot be read as a workbook: {error}", Span(source))
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if sheet_name is not None and sheet_name not in book.sheet_names:
        help_text = (
            suggest_close_match(sheet_name, book.sheet_names) or f"its sheets are {format_name_list(book.sheet_names)}"
        )
        raise_input_error("E419", f"the workbook has no sheet `{sheet_name}`", Span(source), help=help_text)
    sheet = _select_sheet(book, visible if sheet_name is None else [sheet_name], source)
    grid: list[list[Any]] = [] if sheet is None else sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # An error cell becomes its text, such as `#DIV/0!`, as in a CSV export, so that it is not treated as missing.
    cells_of_line = {
        line: [cell.value if isinstance(cell, calamine.CellError) else cell for cell in cells]
        for line, cells in enumerate(grid, 1)
        if cells.count("") < len(cells)
    }
    header, warnings = detect_header(_build_head(cells_of_line.items()), source)
    assert sheet is not None  # `detect_header` raises for an empty workbook
    if sheet_name is None:
        warnings += _check_other_sheets(book, visible, sheet.name, header, source)
    decimal_separator = _find_decimal_separator(cells_of_line.items())
    merged_ranges = _get_merged_ranges(sheet)
    header = join_header_levels(cells_of_line, merged_ranges, header)
    fill_merged_cells(cells_of_line, merged_ranges, header)
    rows = (
        _build_record(line, cells, decimal_separator) for line, cells in cells_of_line.items() if line > header.line
    )
    frame, lines = collect_records((row for row in rows if row.nonempty_count), header, source)
    table = assemble_table(frame, lines, header, source, warnings, decimal_separator)
    assert isinstance(table, FrameTable)
    table.workbook_rows = cells_of_line
    table.formatted_column_indices = frozenset(
        index for index in range(len(table.names)) if float in map(type, table.get_workbook_cells(index) or ())
    )
    table.set_uncalculated_cells(find_uncalculated_formulas(content, sheet.name, header.line))
    return table


def _select_sheet(book: calamine.CalamineWorkbook, names: list[str], source: str) -> calamine.CalamineSheet | None:
    """Return the first of the sheets `names` with several columns, else the first that is not empty, else None."""
    fallback = None
    for name in names:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.CalamineError as error:
            help_text = f"delete the cells outside its table, or name another sheet, as in `{source}#SHEET`"
            message = f"the sheet `{name}` of {source} cannot be read: {error}"
            raise_input_error("E402", message, Span(source), help=help_text if "Cell limit" in str(error) else None)
        if sheet.width > 1:
            return sheet
        if fallback is None and sheet.start:
            fallback = sheet
    return fallback


def _check_other_sheets(
    book: calamine.CalamineWorkbook, names: list[str], selected: str, header: CsvRecord, source: str
) -> list[Diagnostic]:
    """Warn about the sheets that are not read. One that repeats `header` may continue the table, which is an error."""
    unread = []
    expected = set(filter(None, header.cells))
    for name in names:
        if name == selected or name in PLAN_SHEETS:
            continue
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        except calamine.CalamineError:
            unread.append(name)
            continue
        head = _build_head(enumerate(sheet.to_python(nrows=SAMPLE_RECORD_COUNT), 1))
        if any(set(filter(None, record.cells)) == expected for record in head[:-1]):
            message = f"the sheets `{selected}` and `{name}` of {source} have the same columns"
            help_text = f"name the sheet to read, as in `{source}#{selected}`, or copy all rows to one sheet"
            raise_input_error("E418", message, Span(source), help=help_text)
        if sheet.start:
            unread.append(name)
    if not unread:
        return []
    message = f"only the sheet `{selected}` is read, not {format_name_list(unread)}"
    return [Diagnostic("W403", message, Span(source), help=f"to read another sheet, write `{source}#{unread[0]}`")]


def _get_merged_ranges(sheet: calamine.CalamineSheet) -> list[CellRange]:
    try:
        return sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        return []


def _find_decimal_separator(rows: Iterable[tuple[int, list[Any]]]) -> DecimalSeparator:
    """Return the decimal separator of the numbers stored as text in `rows`. Numeric cells are formatted to match."""
    head = islice(rows, SAMPLE_RECORD_COUNT)
    return infer_decimal_separator(cell.strip() for _, cells in head for cell in cells if isinstance(cell, str)) or "."


def _build_head(rows: Iterable[tuple[int, list[Any]]]) -> list[CsvRecord]:
    """Return the first `SAMPLE_RECORD_COUNT` of the (line, cells) pairs that are not blank, as text."""
    records = (_build_record(line, cells, ".") for line, cells in rows)
    return list(islice((record for record in records if record.nonempty_count), SAMPLE_RECORD_COUNT))


def _build_record(line: int, cells: list[Any], decimal_separator: DecimalSeparator) -> CsvRecord:
    return CsvRecord(line, line, [_format_cell(cell, decimal_separator) for cell in cells])


def _format_cell(cell: Any, decimal_separator: DecimalSeparator) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal_separator)
    if isinstance(cell, datetime.timedelta):
        return _format_cell(cell.total_seconds(), decimal_separator)
    return str(cell).lower() if isinstance(cell, bool) else str(cell).strip()
