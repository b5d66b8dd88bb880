"""Merged cells of a sheet: values that span rows, and headers of several levels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from clp.tables.csv_dialect import CsvRecord
from clp.tables.number_parsing import list_decimal_separators

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0
SheetRows = dict[int, list[Any]]  # ascending 1-based line number -> cells; all of equal length, no empty lines


def join_header_levels(rows: SheetRows, ranges: Sequence[CellRange], header: CsvRecord) -> CsvRecord:
    """Return `header` with names such as `spend_max`, if it is one of several levels that merged cells group.

    If the lowest level has distinct names, they are used alone. The result's `line` is the header's last line.
    """
    groups: dict[int, list[range]] = {}
    for (top, left), (_, right) in ranges:
        if right > left and top + 1 in rows:
            groups.setdefault(top + 1, []).append(range(left, right + 1))
    first = last = header.line
    while _has_sublevel(rows, last, groups.get(last, ())):
        last += 1
    names = list(filter(None, header.cells))
    while len(set(names)) < len(names) and first - 1 in groups and _count_nonempty_cells(rows[first - 1]) > 1:
        first -= 1
    if first == last:
        cells = list(header.cells)
        for (top, left), (bottom, _) in ranges:  # a name that spans the levels is stored in the top one
            if top + 1 < header.line <= bottom + 1 and top + 1 in rows and left < len(cells):
                cells[left] = str(rows[top + 1][left]).strip()
        return replace(header, cells=cells)
    levels = [[str(cell).removesuffix(".0").strip() for cell in rows[line]] for line in range(first, last + 1)]
    for line, level in enumerate(levels, first):
        for group in groups.get(line, ()):
            for column in range(group.start, min(group.stop, len(level))):
                level[column] = level[group.start]
    cells = ["_".join(filter(None, parts)) for parts in zip(*levels, strict=True)]
    # pandas writes the names of the row index on a line of their own, below the column levels.
    index_names = {column: cell for column, cell in enumerate(rows.get(last + 1, ())) if cell != ""}
    if (
        index_names
        and not any(levels[-1][column] for column in index_names)
        and max(index_names) < _find_first_grouped_column(groups)
    ):
        cells = [str(index_names.get(column, cell)) for column, cell in enumerate(cells)]
        last += 1
    return CsvRecord(last, last, cells)


def fill_merged_cells(rows: SheetRows, ranges: Iterable[CellRange], header: CsvRecord) -> None:
    """Copy the value of each merged range below `header` to the range's other cells in `rows`.

    A row without other content, such as a footnote across the table, is not filled. Neither is an unnamed column.
    """
    for (top, left), (bottom, right) in ranges:
        if top < header.line or top + 1 not in rows or left >= len(header.cells):
            continue
        value = rows[top + 1][left]
        others = range(left + 1, min(right + 1, len(header.cells)))
        columns = [left, *(column for column in others if header.cells[column])]
        for line in range(top + 1, min(bottom + 1, next(reversed(rows))) + 1):
            if _count_nonempty_cells(rows.get(line, [])) > (line == top + 1):
                for column in columns:
                    rows[line][column] = value


def _has_sublevel(rows: SheetRows, line: int, groups: Iterable[range]) -> bool:
    """Return whether the next line names several columns of one of `groups`, above rows that hold typed values."""
    below = rows.get(line + 1, [])
    return (
        any(_count_nonempty_cells(below[group.start : group.stop]) > 1 for group in groups)
        and all(isinstance(cell, str) and not list_decimal_separators(cell) for cell in below)
        and any(not isinstance(cell, str) for later in range(line + 2, line + 6) for cell in rows.get(later, ()))
    )


def _find_first_grouped_column(groups: dict[int, list[range]]) -> int:
    return min(group.start for level in groups.values() for group in level)


def _count_nonempty_cells(cells: list[Any]) -> int:
    return len(cells) - cells.count("")
