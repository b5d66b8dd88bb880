"""Writing Excel workbooks."""

import datetime
import decimal
import io
import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import polars as pl
import xlsxwriter  # type: ignore[import-untyped]

from clp.diagnostics.errors import Span, raise_input_error

MAX_SHEET_ROWS = 1_048_575  # excluding the header
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
MAX_DIGITS = 15  # Excel rounds longer numbers
_MIN_DATE = (1900, 3)  # (year, month); Excel has no dates before 1900, and a nonexistent 29 February 1900
_NUMBER_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_workbook(sheets: Mapping[str, pl.DataFrame], file: BinaryIO, target: str) -> None:
    """Write one sheet per name and frame. Text goes in string cells, so that nothing in it is run or reinterpreted.

    An Object column holds Python values of mixed types, each of which gets a cell of its own type.
    """
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        for name, frame in sheets.items():
            _validate_size(frame.height <= MAX_SHEET_ROWS and frame.width <= MAX_SHEET_COLUMNS, target)
            _write_sheet(book, name, frame, target)
    file.write(buffer.getbuffer())


def _write_sheet(book: Any, name: str, frame: pl.DataFrame, target: str) -> None:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in _NUMBER_FORMATS.items()}
    for index, column in enumerate(frame):
        sheet.write_string(0, index, column.name, bold)
        cells = _convert_column(column)
        has_times = any(isinstance(cell, datetime.datetime) for cell in cells)
        sheet.set_column(index, index, 19 if has_times else max(11, min(len(column.name) + 2, 40)))
        for row, cell in enumerate(cells, 1):
            if isinstance(cell, str):
                _validate_size(len(cell) <= MAX_CELL_CHARACTERS, target)
                sheet.write_string(row, index, cell)
            elif cell is not None:
                sheet.write(row, index, cell, formats.get(type(cell)))


def _validate_size(is_within_limits: bool, target: str) -> None:
    if not is_within_limits:
        limits = f"{MAX_SHEET_ROWS:,} rows, {MAX_SHEET_COLUMNS:,} columns and {MAX_CELL_CHARACTERS:,} characters a cell"
        message = f"the table does not fit a sheet, which holds {limits}"
        raise_input_error("E463", message, Span(target), help="write .csv or .parquet")


def _convert_column(column: pl.Series) -> list[Any]:
    """Return the cells of `column` as values that Excel stores without loss. Times with a zone become UTC."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone is not None:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (pl.Float32, pl.Float16):
        column = column.cast(pl.String).cast(pl.Float64)  # 0.1, not 0.10000000149
    if dtype.is_integer() and (column.cast(pl.Float64).abs() >= 10.0**MAX_DIGITS).any():
        column = column.cast(pl.String)
    if dtype in (pl.Date, pl.Datetime) and not column.dt.year().is_between(datetime.MINYEAR, datetime.MAXYEAR).all():
        column = column.cast(pl.String)
    cells = column.to_list()
    return cells if column.dtype == pl.String or dtype.is_integer() else [_convert_cell(cell) for cell in cells]


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, float):
        if math.isnan(cell):
            return None
        return cell if math.isfinite(cell) else str(cell)
    if isinstance(cell, datetime.date):
        return cell if (cell.year, cell.month) >= _MIN_DATE else str(cell)
    if isinstance(cell, decimal.Decimal):
        return float(cell) if len(format(cell, "f").replace(".", "").strip("-0")) <= MAX_DIGITS else str(cell)
    return cell if cell is None or isinstance(cell, str | int | datetime.time | datetime.timedelta) else str(cell)
