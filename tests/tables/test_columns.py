"""Kind inference, parsing and equality of cells, and lookup of row ids."""

import datetime
import random
import unicodedata

import numpy as np
import polars as pl
import pytest

from clp.dataset.row_ids import RowIds
from clp.diagnostics.errors import InputError
from clp.tables.column_equality import factorize_columns
from clp.tables.date_parsing import parse_date
from clp.tables.readers import read_table, to_table


def build_column(*cells, missing=()):
    return to_table({"c": list(cells)}).add_missing_markers(missing).get_column("c")


def get_error_code(action):
    with pytest.raises(InputError) as caught:
        action()
    return caught.value.diagnostic.code


def count_days(*parts):
    return (datetime.datetime(*parts) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", " 2.5 ", "-3e2", "+.5"], [1, 2.5, -300, 0.5]),
        (["1,234.5", "950", "12,34,567"], [1234.5, 950, 1234567]),
        (["1.234,5", "0,5", "1.000"], [1234.5, 0.5, 1000]),
        (["1 234,5", "1'000", "2"], [1234.5, 1000, 2]),
        (["$1,200", "-$3.50", "($4)", "5"], [1200, -3.5, -4, 5]),
        (["12,50 €", "3 €", "1,5 €"], [12.5, 3, 1.5]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["\u22124", "5-", "1e-2"], [-4, -5, 0.01]),
        (["1", "NA", "", "null", "NaN", "#N/A"], [1] + [np.nan] * 5),
    ],
)
def test_formatted_numbers_are_parsed(cells, numbers):
    assert build_column(*cells).kind == "number"
    np.testing.assert_array_equal(build_column(*cells).numbers, numbers)
    np.testing.assert_array_equal(build_column(*cells).missing_mask, np.isnan(numbers))


def test_other_columns_resolve_an_ambiguous_decimal_separator(tmp_path):
    def read_first_column(text):
        (tmp_path / "t.csv").write_text(text)
        return read_table(tmp_path / "t.csv").get_column("a")

    assert read_first_column("a;b\n1.234;0,5\n").numbers[0] == 1234
    assert read_first_column("a;b\n1.234;0.5\n").numbers[0] == 1.234
    assert read_first_column('a,b\n"1,234",7\n').numbers[0] == 1234
    assert get_error_code(lambda: read_first_column("a;b\n1.234;7\n").kind) == "E431"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%d %B %Y", "%a, %b %d, %Y", "%m/%d/%y"],
)
@pytest.mark.parametrize("time", ["", " %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p"])
def test_dates_against_the_standard_library(form, time):
    rng = random.Random(0)
    start = datetime.datetime(1970, 1, 1)
    timestamps = [
        start + datetime.timedelta(rng.randrange(20_000), rng.randrange(86_400) * bool(time)) for _ in range(40)
    ]
    dates = build_column(*(timestamp.strftime(form + time) for timestamp in timestamps))
    assert dates.kind == "date"
    assert dates.numbers.tolist() == [(timestamp - start) / datetime.timedelta(days=1) for timestamp in timestamps]


def test_dates_that_are_zoned_impossible_or_ambiguous():
    assert parse_date("2024-03-01T01:30:00+02:00") == count_days(2024, 2, 29, 23, 30)
    assert parse_date("2023-02-29") is parse_date("01/02/2024") is parse_date("soon") is None
    assert get_error_code(lambda: build_column("01/02/2024", "03/04/2024").kind) == "E432"
    assert get_error_code(lambda: build_column("2024-01-01", "2024-01-02", "2024-02-30").kind) == "E430"


def test_invalid_cells_raise_only_when_the_kind_is_needed():
    cells = ["1", "2", "?", "2", "5"]
    assert get_error_code(lambda: build_column(*cells).numbers) == "E430"
    assert build_column(*cells).codes.tolist() == [0, 1, 2, 1, 3]
    assert build_column(*cells, missing=["?"]).missing_mask.tolist() == [False, False, True, False, False]
    assert get_error_code(lambda: build_column("$1", "$2", "€3").kind) == "E430"
    assert build_column("1", "a", "b", "c").kind == "text"


def test_na_is_a_value_in_a_text_column():
    assert build_column("NA", "US", "").codes.tolist() == [0, 1, -1]


def test_numeric_missing_marker_matches_by_value():
    for data in ({"x0": ["1", "-999.0"]}, {"x0": ["1", "-999"]}, np.array([1, -999]), np.array([1, -999.0])):
        cells = to_table(data).add_missing_markers(["-999"]).get_column("x0")
        assert (cells.codes.tolist(), cells.integers, cells.texts.to_list()) == ([0, -1], None, ["1", None])


def test_equal_values_share_a_code():
    assert build_column("007", "7", "7.0", "", "1.50", "1.5").codes.tolist() == [0, 1, 1, -1, 2, 2]
    assert build_column(str(2**70), str(2**70 + 1), "0.5").codes.tolist() == [0, 1, 2]
    assert build_column("2024-01-31", "31 Jan 2024").codes.tolist() == [0, 0]
    assert build_column("é", unicodedata.normalize("NFD", "é"), "É").codes.tolist() == [0, 0, 1]
    keys = to_table(pl.DataFrame({"k": [2**60, None, 2**60 + 1, 2**60]})).get_column("k")
    assert keys.codes.tolist() == [0, -1, 1, 0]


@pytest.mark.parametrize("spread", [1, 10**12, 0.5])
def test_codes_are_numbered_by_first_appearance(spread):
    values = np.random.default_rng(0).integers(-20, 20, 200) * spread
    levels = list(dict.fromkeys(values.tolist()))
    for cells in (to_table(values).get_column("x0"), build_column(*values.tolist())):
        assert cells.codes.tolist() == [levels.index(value) for value in values]
        assert list(map(float, cells.levels)) == levels


def test_codes_shared_between_columns():
    columns = [
        build_column("7", "007", ""),
        to_table(np.array([8.0, 7.0])).get_column("x0"),
        build_column("x", "y", "8"),
    ]
    assert [codes.tolist() for codes in factorize_columns(columns)] == [[0, 1, -1], [2, 0], [3, 4, 2]]


def test_column_names_ignore_case_but_an_exact_match_wins():
    table = to_table({"Size": [1], "size": [2], "Postal Code": [3]})
    assert [table.find_column_name(name) for name in ("size", "Size", "postal code", "zip")] == [
        "size",
        "Size",
        "Postal Code",
        None,
    ]
    assert get_error_code(lambda: table.find_column_name("SIZE")) == "E421"
    assert get_error_code(lambda: table.get_column("zip")) == "E420"


@pytest.mark.parametrize("format_id", [str, lambda n: str(n * 10**12), "{:04}".format, "c{}".format])
@pytest.mark.parametrize("n_names", [3, 100])
def test_id_lookup_matches_linear_search(format_id, n_names):
    rng = random.Random(0)
    ids = [format_id(number) for number in rng.sample(range(-10, 60), 50)]
    row_ids = RowIds.from_column(build_column(*ids))
    assert [row_ids.get_id(row) for row in range(50)] == ids == [str(value) for value in row_ids.to_array()]
    for irregular_names in ([], ["007", "x", ""]):
        names = [format_id(rng.randrange(-20, 70)) for _ in range(n_names)] + irregular_names
        expected = [ids.index(name) if name in ids else -1 for name in names]
        assert row_ids.find_rows(names).tolist() == row_ids.find_rows(build_column(*names)).tolist() == expected


def test_row_numbers():
    row_ids = RowIds(3, first_number=1)
    assert row_ids.find_rows(["1", "3", "0", "4", "x", "9" * 30]).tolist() == [0, 2, -1, -1, -1, -1]
    assert row_ids.find_rows(build_column("2.0", "", "2.5")).tolist() == [1, -1, -1]
    assert (row_ids.column_name, row_ids.get_id(0), row_ids.to_array().tolist()) == ("row", "1", [1, 2, 3])


def test_blank_and_duplicate_ids_are_rejected():
    assert get_error_code(lambda: RowIds.from_column(build_column("a", " "))) == "E425"
    assert get_error_code(lambda: RowIds.from_column(build_column("a", "b", "a"))) == "E426"
    assert get_error_code(lambda: RowIds.from_column(build_column("1", "2", "1"))) == "E426"


def test_suggestions_among_many_ids():
    row_ids = RowIds.from_column(build_column(*(f"customer-{number:06}" for number in range(50_000)), "007"))
    assert (
        row_ids.suggest_id("custmer-031337")
        == row_ids.suggest_id("CUSTOMER-031337")
        == "did you mean `customer-031337`?"
    )
    assert row_ids.suggest_id("7") == "did you mean `007`?"
    assert row_ids.suggest_id("zzzz") is None


@pytest.mark.parametrize("cell", ["0", "-10", " 99 ", str(-(2**63)), str(2**63), "-0", "+1", "01", "1.0", "1e1", "1_0"])
def test_only_canonical_integers_are_integers(cell):
    integers = to_table({"a": ["100", cell]}).get_column("a").integers
    is_canonical = cell in ("0", "-10", " 99 ", str(-(2**63)))
    assert (integers.tolist() == [100, int(cell)]) if is_canonical else integers is None
