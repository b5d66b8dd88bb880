"""Workbooks keep their cell types, merged values and errors, as inputs and as outputs."""

import datetime
import decimal

import pandas as pd
import polars as pl
import pytest
import python_calamine as calamine
import xlsxwriter

import clp
from clp.diagnostics.errors import InputError
from clp.tables.readers import read_table
from clp.tables.writers import write_table
from tests.support.goldens import assert_golden

DAY = datetime.date(2024, 1, 31)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_book(sheets, merged=()):
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cell_range in merged:
                sheet.merge_range(cell_range, "")
            for index, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(index, 0, row)
    return "book.xlsx"


def read_cells(path):
    return calamine.CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def solve_with_columns(data, output):
    clp.solve(data, "clusters 1\nfeatures spend", method="search", keep_columns=True, output=output)


def test_workbook_cells_keep_their_types():
    rows = [
        ["id", "spend", "since", "code", "mixed", "active"],
        ["007", 1.5, DAY, "12", 3, True],
        ["008", 20, DAY, "13", "pending", False],
    ]
    solve_with_columns(write_book({"data": [["Title"], [], *rows]}), "out.xlsx")
    assert [row[:-1] for row in read_cells("out.xlsx")] == rows


CSV = """\
id;spend;orders;since;seen;zip;phone;price;key
1.10;1.200,5;3;31/01/2024;2024-01-31T12:00:00+02:00;01234;+4930123;5 €;12345678901234567890
1.20;2,5;NA;31/01/2024;2024-01-31T13:00:00Z;10115;+4930124;6 €;1
"""
TYPED_ROW = [
    "1.10",
    1200.5,
    3,
    DAY,
    datetime.datetime(2024, 1, 31, 10),
    "01234",
    "+4930123",
    "5 €",
    "12345678901234567890",
]


def test_csv_columns_are_typed_unless_that_loses_information(tmp_path):
    (tmp_path / "data.csv").write_text(CSV, encoding="utf-8")
    solve_with_columns("data.csv", "out.xlsx")
    solve_with_columns("data.csv", "out.parquet")
    _, first, second = read_cells("out.xlsx")
    assert (first[:-1], second[2]) == (TYPED_ROW, "NA")
    assert list(pl.read_parquet("out.parquet").row(0)[:-1]) == TYPED_ROW


def test_predict_writes_typed_columns_after_row_numbers(tmp_path):
    (tmp_path / "data.csv").write_text("spend,cluster\n1.5,a\n2.5,b\n")
    clp.solve("data.csv", "clusters 1\nfeatures spend", method="search", save="model.json")
    clp.predict("model.json", "data.csv", keep_columns=True, output="out.xlsx")
    assert read_cells("out.xlsx")[:2] == [["row", "spend", "cluster_input", "cluster"], [0, 1.5, "a", 0]]


def test_values_that_excel_cannot_store_become_text():
    zoned = pl.Series([datetime.datetime(2024, 1, 31, 9)] * 2).dt.replace_time_zone("Europe/Berlin")
    columns = {
        "born": [datetime.date(1850, 3, 1), DAY],
        "time": [datetime.datetime(1900, 1, 1, 6), datetime.datetime(2024, 1, 31, 6)],
        "zoned": zoned,
        "ratio": pl.Series([float("inf"), 0.1], dtype=pl.Float32),
        "amount": [decimal.Decimal("1234567890123456.78"), decimal.Decimal("1.25")],
    }
    write_table(columns, "out.xlsx")
    utc = datetime.datetime(2024, 1, 31, 8)
    assert read_cells("out.xlsx")[1:] == [
        ["1850-03-01", "1900-01-01 06:00:00", utc, "inf", "1234567890123456.78"],
        [DAY, datetime.datetime(2024, 1, 31, 6), utc, 0.1, 1.25],
    ]
    assert (
        read_table("out.xlsx").get_column("born").numbers[0]
        == (datetime.date(1850, 3, 1) - datetime.date(1970, 1, 1)).days
    )


def test_merged_cells_fill_their_rows():
    rows = [["Sales"], ["region", "q1", "q2"], ["north", 1, 2], [None, 3, None], ["south", 5, 6], [None, 7, 8]]
    table = read_table(
        write_book({"data": [*rows, [], ["Source: a survey"]]}, ["A1:C1", "A3:A4", "A5:A6", "B4:C4", "A8:C9"])
    )
    assert table.get_column("region").texts.to_list() == ["north", "north", "south", "south"]
    assert table.get_column("q2").numbers.tolist() == [2, 3, 6, 8]


@pytest.mark.parametrize("second", [["sum"], ["min", "max"]])
def test_multi_index_of_rows_and_columns(second):
    frame = pd.DataFrame({"region": list("nnss"), "store": list("pqpq"), "a": [1.5, 2, 3, 4], "b": [5, 6, 7, 9]})
    frame.groupby(["region", "store"]).agg({"a": ["min", "max"], "b": second}).to_excel(
        "book.xlsx", engine="xlsxwriter"
    )
    table = read_table("book.xlsx")
    assert table.names == ("region", "store", "a_min", "a_max", *(f"b_{name}" for name in second))
    assert table.get_column("region").texts.to_list() == list("nnss")
    assert table.get_column("a_max").numbers.tolist() == [1.5, 2, 3, 4]


def test_grouped_header_with_a_merged_id_cell():
    rows = [["id", "sales", None], [None, "q1", "q2"], ["p", 1, 2], ["q", 3, 4]]
    table = read_table(write_book({"data": rows}, ["A1:A2", "B1:C1"]))
    assert (table.names, table.n_rows) == (("id", "q1", "q2"), 2)


def test_columns_merged_for_layout_stay_one_column():
    table = read_table(
        write_book({"data": [["x", None, "y"], [1, None, 2], [3, None, 4]]}, ["A1:B1", "A2:B2", "A3:B3"])
    )
    assert table.names == ("x", "y")


def test_error_cell_is_not_a_missing_value():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2, 3])
        sheet.write_column("B1", ["y", 1, 2, 3, 4])
        sheet.write_formula("A5", "=1/0", None, "#DIV/0!")
    with pytest.raises(InputError, match=r"(?s)E430.*line 5: `#DIV/0!`"):
        read_table("book.xlsx").get_column("x").numbers.sum()


@pytest.mark.parametrize("saved_value", ["", 0])
def test_uncalculated_formula_is_an_error_when_its_column_is_used(saved_value):
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("data")
        sheet.write_row("B1", ["x", "double", "rest"])
        for line in (2, 3):
            sheet.write(f"B{line}", line)
            sheet.write_formula(f"C{line}", f"=2*B{line}", None, saved_value)
            sheet.write_formula(f"D{line}", f"=B{line}-2", None, line - 2)
    table = read_table("book.xlsx")
    assert table.get_column("rest").numbers.tolist() == [0, 1]
    with pytest.raises(InputError) as raised:
        table.get_column("double")
    assert_golden("E424_uncalculated_formula", f"{raised.value}\n")


def test_distant_cell_on_an_unused_sheet_is_ignored():
    table = read_table(write_book({"data": [["x", "y"], [1, 2]], "other": {0: [1], 1_000_000: [None] * 16_000 + [1]}}))
    assert (table.n_rows, [warning.code for warning in table.warnings]) == (1, ["W403"])


def test_sheets_with_the_same_columns_must_be_chosen_by_name():
    write_book({"2023": [["x", "y"], [1, 2]], "2024": [["x", "y"], [3, 4]]})
    with pytest.raises(InputError) as raised:
        read_table("book.xlsx")
    assert_golden("E418_sheets_with_same_columns", f"{raised.value}\n")
    with pytest.raises(InputError) as raised:
        read_table("book.xlsx#2025")
    assert_golden("E419_unknown_sheet", f"{raised.value}\n")
    table = read_table("book.xlsx#2024")
    assert (table.get_column("x").numbers.tolist(), table.warnings) == ([3], ())


def test_data_and_links_come_from_sheets_of_one_workbook():
    write_book({"links": [["a", "b"], ["p", "r"]], "data": [["id", "x"], ["p", 0], ["q", 5], ["r", 6]]})
    rules = 'clusters 2\nmust_link from "book.xlsx#links"'
    assert clp.solve("book.xlsx#data", rules, method="search").labels.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="E460"):
        clp.solve("book.xlsx#data", "clusters 2", output="book.xlsx")
