"""Variants of a file give the same table as the clean file, or an error that names the cause."""

import csv
import datetime
import gzip
import io
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from clp.diagnostics.errors import InputError
from clp.tables import readers
from clp.tables.readers import read_table, to_table

CLEAN = "id,spend,region\n007,1200.5,north\n7,-80.25,south\n12,3,north\n"
CONTENT = {"id": ["007", "7", "12"], "spend": [1200.5, -80.25, 3.0], "region": ["north", "south", "north"]}


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """Return a function that reads text or bytes through a file, by the small-file or the large-file code path."""
    if request.param == "large":
        monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", 8)

    def read_content(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read_content


def get_cells(table):
    return {
        name: table.get_column(name).numbers.tolist() if name == "spend" else table.get_column(name).texts.to_list()
        for name in table.names
    }


def get_diagnostic(action, *arguments):
    with pytest.raises(InputError) as caught:
        action(*arguments)
    diagnostic = caught.value.diagnostic
    return diagnostic.code, diagnostic.span and diagnostic.span.line


FILE_VARIANTS = {
    "clean": (CLEAN, [2, 3, 4]),
    "mark": ("\ufeff" + CLEAN, [2, 3, 4]),
    "utf-16": (CLEAN.encode("utf-16"), [2, 3, 4]),
    "crlf": (CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
    "cr": (CLEAN.replace("\n", "\r"), [2, 3, 4]),
    "tabs": (CLEAN.replace(",", "\t"), [2, 3, 4]),
    "bars": (CLEAN.replace(",", "|"), [2, 3, 4]),
    "spaces": (CLEAN.replace(",", "   "), [2, 3, 4]),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), [2, 3, 4]),
    "declared": ("sep=;\n" + CLEAN.replace(",", ";"), [3, 4, 5]),
    "padded": (CLEAN.replace(",", " , "), [2, 3, 4]),
    "padded quotes": (CLEAN.replace(",north", ', "north"'), [2, 3, 4]),
    "trailing separator": (CLEAN.replace("\n", ",\n"), [2, 3, 4]),
    "trailing separator on rows": (CLEAN.replace("h\n", "h,\n"), [2, 3, 4]),
    "title": ("Customers\n\n" + CLEAN, [4, 5, 6]),
    "title with a comma": ("Customers, by region\n" + CLEAN, [3, 4, 5]),
    "padded title": ("Customers,,\nExported,2024-01-05,\n,,\n" + CLEAN, [5, 6, 7]),
    "two lines of title": ("Customers, by region\nExported,2024-01-05\n" + CLEAN, [4, 5, 6]),
    "comments": ("# made by a script, on Monday, at noon\n" + CLEAN, [3, 4, 5]),
    "empty rows": ("\n" + CLEAN.replace("n\n", "n\n\n").replace("south\n", "south\n,,\n  \n") + "\n\n", [4, 5, 8]),
    "footnote": (CLEAN + "\nFigures are in euros\n", [2, 3, 4]),
    "source note": (CLEAN + "Source: the shop\n", [2, 3, 4]),
    "kept zeros": (CLEAN.replace("007", '"=""007"""'), [2, 3, 4]),
    "gzip": (gzip.compress(CLEAN.encode()), [2, 3, 4]),
}


@pytest.mark.parametrize("form", FILE_VARIANTS)
def test_file_variants_give_the_clean_table_and_source_lines(read, form):
    text, lines = FILE_VARIANTS[form]
    table = read(text)
    assert get_cells(table) == CONTENT
    assert table.lines.tolist() == lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ("E404", None)),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ("E405", 1)),
        ("1,2\n3,4\n", ("E405", 1)),
        ("a,b\n1,2\n3,4,5\n6,7\n", ("E406", 3)),
        ("id,x\na,1.5\nb,2.5\nc,4.5\nTotal,8.5\n", ("E407", 5)),
        ("id,x,y\na,1,5\nb,2,6\nc,4,7\n,7,18\n", ("E407", 5)),
        ('a,b\n1,2\n3,"4\n5,6\n', ("E408", 3)),
        ('a,"b\n1,2\n', ("E408", 1)),
        ('a,b\n1.5,2.5\n3.5,"', ("E408", 3)),
        ("a,a\n1,2\n", ("E411", 1)),
        (CLEAN.encode("utf-16-le"), ("E403", 1)),
        (gzip.compress(CLEAN.encode())[:-9], ("E402", None)),
        (b"PK\3\4 and no workbook", ("E402", None)),
        (b"PAR1 and no table PAR1", ("E402", None)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_errors_name_the_line(read, text, expected):
    assert get_diagnostic(read, text) == expected


def test_row_named_total_is_kept_if_it_is_not_a_sum(read):
    assert read("id,x\nShell,1\nBP,2\nTotal,9\n").n_rows == 3


@pytest.mark.parametrize("header", ["country,2019,2020", "country,0,1", "country,2024-01-01,2024-01-02"])
def test_wide_tables_may_have_values_for_names(read, header):
    table = read(f"{header}\nchad,1.5,2.5\nperu,3.5,1.5\n")
    assert (table.names, table.n_rows) == (tuple(header.split(",")), 2)


def test_inch_marks_do_not_open_quotes(read):
    table = read('part,n\n5" nail,1\nbolt,2\n6" nail,3\n')
    assert table.get_column("part").levels == ['5" nail', "bolt", '6" nail']


def test_header_only_file_is_an_empty_table(read):
    table = read("a,b,link\n")
    assert (table.names, table.n_rows, table.get_column("a").codes.tolist()) == (("a", "b", "link"), 0, [])


def test_random_tables_round_trip_from_the_csv_module(read):
    rng = random.Random(0)
    words = ["ab", "c d", "e,f", "g;h", 'say "i"', "j\nk", "l|m", "ñ", ""]
    for _ in range(60):
        kinds = [rng.choice(["word", "float", "int"]) for _ in range(rng.randint(1, 6))]
        generators = {"word": lambda: rng.choice(words), "float": lambda: f"{rng.random():.4f}", "int": lambda: "042"}
        rows = [[f"r{row}", *(generators[kind]() for kind in kinds)] for row in range(rng.randint(1, 12))]
        file, lines = io.StringIO(), []
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"), lineterminator=rng.choice(["\n", "\r\n"]))
        writer.writerow(["id", *(f"c{index}" for index in range(len(kinds)))])
        for row in rows:
            file.write("\n" * (rng.random() < 0.2))
            lines.append(file.getvalue().count("\n") + 1)
            writer.writerow(row)
        table = read(file.getvalue())
        assert [[table.get_column(name).get_text(row) for name in table.names] for row in range(table.n_rows)] == rows
        assert table.lines.tolist() == lines
        assert [[cell or "" for cell in row] for row in table.to_frame().rows()] == rows


def test_invalid_cell_beyond_the_sample_is_reported(read):
    table = read("x,y\n" + "1.5,2.5\n" * 20_000 + "oops,1.5\n")
    assert table.get_column("y").numbers[-1] == 1.5
    assert get_diagnostic(lambda: table.get_column("x").kind) == ("E430", 20_002)


def test_modified_large_file_is_detected(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", 8)
    path = tmp_path / "t.csv"
    path.write_text("x\n1.5\n2.5\n")
    table = read_table(path)
    path.write_text("x\n9.5\n")
    assert get_diagnostic(lambda: table.get_column("x").texts) == ("E401", None)


def test_table_survives_pickling(read):
    assert get_cells(pickle.loads(pickle.dumps(read(CLEAN)))) == CONTENT


def test_path_is_not_expanded_as_a_glob(read, tmp_path):
    read("x\n1.5\n", "a1.csv")
    assert read("x\n2.5\n", "a[1].csv").get_column("x").numbers.tolist() == [2.5]
    assert get_diagnostic(read_table, tmp_path / "*.csv") == ("E400", None)
    assert get_diagnostic(read_table, tmp_path) == ("E800", None)


def test_workbook_skips_cover_sheets_and_title_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("blank")
        book.add_worksheet("cover").write_column("A1", ["Read me", "Exported on Monday"])
        sheet = book.add_worksheet("data")
        sheet.write("B2", "Customers")
        for index, (name, cells) in enumerate(CONTENT.items()):
            sheet.write_column(3, index + 1, [name, *cells])
        sheet.write("E4", "joined")
        sheet.write_column("E5", [datetime.date(2024, 2, 1)] * 3, book.add_format({"num_format": "dd/mm/yyyy"}))
        book.add_worksheet("more").write("A1", "x")
    table = read_table(tmp_path / "t.xlsx")
    assert get_cells(table) == CONTENT | {"joined": ["2024-02-01"] * 3}
    assert table.lines.tolist() == [5, 6, 7]
    assert [warning.code for warning in table.warnings] == ["W403"]


def test_numbers_typed_as_text_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", "1.500", 1.234])
        sheet.write_column("B1", ["b", "0,5", "2"])
    assert read_table(tmp_path / "t.xlsx").get_column("a").numbers.tolist() == [1500, 1.234]


def test_parquet_and_frames(tmp_path):
    pl.DataFrame(CONTENT).write_parquet(tmp_path / "t.parquet")
    frames = [pl.DataFrame(CONTENT), pl.LazyFrame(CONTENT), pd.DataFrame(CONTENT), pd.DataFrame(CONTENT, dtype=object)]
    for data in [tmp_path / "t.parquet", CONTENT, pd.DataFrame(CONTENT).set_index("id"), *frames]:
        assert get_cells(to_table(data)) == CONTENT


def test_pandas_types_need_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from clp.tables.readers import to_table
table = to_table(pd.DataFrame({
    "key": pd.array([2**60, None, 2**60 + 1], dtype="Int64"),
    "flag": pd.array([True, None, False], dtype="boolean"),
    "kind": pd.Categorical(["a", None, "b"]),
    "word": ["a", None, "b"],
    "when": pd.to_datetime(["1970-01-02 01:00+01:00", None, "1970-01-03 01:00+01:00"]),
    "took": pd.to_timedelta([1, None, 2], unit="s"),
}))
assert [table.get_column(name).kind for name in table.names] == ["number", "text", "text", "text", "date", "number"]
assert all(table.get_column(name).codes.tolist() == [0, -1, 1] for name in table.names)
assert table.get_column("when").numbers[::2].tolist() == table.get_column("took").numbers[::2].tolist() == [1, 2]
assert table.get_column("when").texts.to_list() == ["1970-01-02", None, "1970-01-03"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_npy_files_never_unpickle(read):
    file = io.BytesIO()
    np.save(file, np.eye(2, dtype=np.float32))
    assert read(file.getvalue(), "t.npy").matrix.tolist() == [[1, 0], [0, 1]]
    file = io.BytesIO()
    np.save(file, np.array([[{}]], dtype=object))
    assert get_diagnostic(read, file.getvalue(), "t.npy") == ("E402", None)


@pytest.mark.parametrize("data", [None, 3, np.zeros((2, 2, 2)), [[1, 2], [3]], np.eye(2) * 1j, {"a": [1], "b": []}])
def test_non_tabular_input_is_rejected(data):
    assert get_diagnostic(to_table, data)[0] == "E410"


def test_line_with_the_cell_count_of_the_header_is_a_row(read):
    table = read("body,tag\nred fox,a\n# Heading about foxes,\nblue jay,b\nRe: blue jay,\nQuestion: red fox,\n")
    assert (table.lines.tolist(), table.warnings) == ([2, 3, 4, 5, 6], ())
    assert read("body,tag\nred fox,a\nNote: buy milk,\n").n_rows == 2


@pytest.mark.parametrize("note", ["Source: the shop,,\n", ",,\nFigures are in euros,,\n", "# end of file\n"])
def test_footnotes_are_not_rows(read, note):
    table = read(CLEAN + note)
    assert (get_cells(table), [warning.code for warning in table.warnings]) == (CONTENT, ["W402"])


@pytest.mark.parametrize("last_line", ["13,4", "13,4\n", '"1,3",4', "13"])
def test_truncated_last_row_is_reported(read, last_line):
    assert [(warning.code, warning.span.line) for warning in read(CLEAN + last_line).warnings] == [("W404", 5)]


@pytest.mark.parametrize("last_line", ["13,4,", '"1,3",4,\n\n', '"1\n3",4,\n'])
def test_empty_last_cell_is_not_a_truncation(read, last_line):
    assert read(CLEAN + last_line).warnings == ()


@pytest.mark.parametrize("text", ["x^2,y\n1.5,2.5\n4.5,3.5\n", "x^2,y\nx^3,2.5\nx^4,3.5\n"])
def test_text_that_starts_like_a_zlib_stream_is_read(read, text):
    table = read(text)
    assert (table.names, table.get_column("y").numbers.tolist()) == (("x^2", "y"), [2.5, 3.5])


def test_repeated_header_is_not_a_row(read):
    assert read(CLEAN + CLEAN).lines.tolist() == [2, 3, 4, 6, 7, 8]
    table = read("name,team\nann,red\nname,team\nbo,blue\nname,team\ncy,red\n")
    assert (table.get_column("name").levels, table.warnings) == (["ann", "bo", "cy"], ())


def test_text_table_without_header_is_rejected(read):
    assert get_diagnostic(read, "ann,red\nbo,red\ncy,blue\ndi,red\n") == ("E405", 1)
