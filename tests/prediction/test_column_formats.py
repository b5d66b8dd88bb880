"""Two-digit years, time zones, and the column formats that a saved model stores."""

import datetime
import json
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import clp
from clp.cli import main
from clp.grounding.ground_program import ground_program
from clp.prediction.serialization import load_model, serialize_model
from clp.syntax.program_loader import parse_text
from clp.tables import date_parsing, frame_table, readers
from clp.tables.date_parsing import parse_date
from clp.tables.readers import to_table
from tests.support.goldens import assert_golden
from tests.support.paths import MODELS_DIRECTORY

PRICES = 'id,price\na,"12,5"\nb,"15,5"\nc,1.200\nd,"1.350,5"\n'
DAY_FIRST_DATES = "id,joined\na,01/02/2024\nb,20/01/2024\nc,01/12/2024\nd,25/12/2024\n"
MONTH_FIRST_DATES = "id,joined\na,02/01/2024\nb,01/20/2024\nc,12/01/2024\nd,12/25/2024\n"


@pytest.fixture(autouse=True)
def fixed_year(monkeypatch):
    monkeypatch.setattr(date_parsing, "get_current_year", lambda: 2027)


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text, name="new.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text


@pytest.fixture
def fit_model(tmp_path, write_csv):
    def fit_text(text):
        clp.solve(write_csv(text, "data.csv"), k=2, method="search", save=tmp_path / "model.json")
        return load_model(tmp_path / "model.json")

    return fit_text


def count_days(*parts):
    return (datetime.datetime(*parts) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1)


def test_two_digit_year_is_the_latest_that_is_not_in_the_future():
    column = to_table({"opened": ["7/14/62", "1/31/99", "5/16/05", "12/31/27", "1/13/38"]}).get_column("opened")
    expected = [(1962, 7, 14), (1999, 1, 31), (2005, 5, 16), (2027, 12, 31), (1938, 1, 13)]
    assert column.numbers.tolist() == [count_days(*parts) for parts in expected]


@pytest.mark.parametrize("cell", ["1/13/28", "13-Jan-37"])
def test_two_digit_year_in_the_near_future_is_rejected(cell):
    assert parse_date(cell) is None
    with pytest.raises(clp.InputError, match="E450"):
        _ = to_table({"due": ["1/14/26", cell]}).get_column("due").kind


@pytest.mark.parametrize(
    "cell",
    [
        "2021/03/09 2:15:07 PM EST",
        "2021/03/09 3:15:07 p.m. EDT",
        "2021/03/09 8:15:07 PM GMT+1",
        "2021/03/10 12:45:07 AM GMT+5:30",
        "2021/03/09 9:15:07 AM GMT-10",
        "2021-03-09 20:15:07 CET",
        "2021-03-09 19:15:07 UTC",
        "2021-03-09 14:15:07-05",
        "2021-03-09 14:15:07 -0500 EST",
        "2021-03-09T20:15:07+01:00[Europe/Paris]",
        "Tue Mar 09 2021 14:15:07 GMT-0500 (Eastern Standard Time)",
    ],
)
def test_zoned_timestamps_are_converted_to_utc(cell):
    column = to_table({"sent": [cell]}).get_column("sent")
    assert (column.kind, column.numbers.tolist()) == ("date", [count_days(2021, 3, 9, 19, 15, 7)])


@pytest.mark.parametrize("large_bytes", [8, readers.LARGE_FILE_THRESHOLD])
@pytest.mark.parametrize("text", [PRICES, DAY_FIRST_DATES, MONTH_FIRST_DATES])
def test_single_row_is_parsed_as_in_the_fit(fit_model, write_csv, monkeypatch, text, large_bytes):
    model = fit_model(text)
    header, *lines = text.splitlines()
    expected = clp.predict(model, write_csv(text))
    monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", large_bytes)
    for index, line in enumerate(lines):
        prediction = clp.predict(model, write_csv(f"{header}\n{line}\n"))
        assert prediction.labels[0] == expected.labels[index]
        assert prediction.distances[0] == pytest.approx(expected.distances[index])


def test_cells_that_prove_another_locale_override_the_stored_format(fit_model, write_csv):
    model = fit_model("price;weight\n12,5;1,5\n15,5;2,5\n1.200;3,5\n1.350,5;4,5\n")
    table = clp.predict(model, write_csv("price,weight\n1.200,3.5\n")).table
    assert table.get_column("price").numbers.tolist() == [1.2]


def test_column_without_separators_stores_no_format(fit_model, write_csv):
    model = fit_model("id,price\na,1\nb,2\nc,1200\n")
    assert model.formats == {}
    with pytest.raises(clp.InputError, match="E431"):
        clp.predict(model, write_csv("id;price\nd;1,200\n"))


def test_version_1_preserves_its_two_digit_year_range():
    rows = pl.read_csv(MODELS_DIRECTORY / "new.csv").head(2)
    short, full = (
        clp.predict(MODELS_DIRECTORY / "mixed.json", rows.with_columns(joined=pl.Series(cells))).distances.tolist()
        for cells in (["7/14/62", "7/14/30"], ["2062-07-14", "2030-07-14"])
    )
    assert short == full


def test_version_1_keeps_na_as_a_value_in_label_rules(tmp_path):
    document = json.loads((MODELS_DIRECTORY / "mixed.json").read_text())
    document["label_rules"] = 'not label(x, "vip") if missing(region(x))\nlabel(x, "vip") if spend(x) > 0\n'
    (tmp_path / "model.json").write_text(json.dumps(document))
    prediction = clp.predict(
        tmp_path / "model.json", pl.read_csv(MODELS_DIRECTORY / "new.csv").head(1).with_columns(region=pl.lit("NA"))
    )
    assert prediction.names[prediction.labels[0]] == "vip"


@pytest.mark.parametrize("name", ["mixed", "text", "learned"])
def test_migrated_model_keeps_its_data_and_predictions(tmp_path, name):
    original = json.loads((MODELS_DIRECTORY / f"{name}.json").read_text())
    (tmp_path / "model.json").write_text(serialize_model(load_model(MODELS_DIRECTORY / f"{name}.json")))
    migrated = json.loads((tmp_path / "model.json").read_text())
    assert migrated["version"] == 2
    assert {key for key in migrated if migrated[key] != original.get(key)} <= {"version", "formats", "label_rules"}
    expected = pl.read_csv(MODELS_DIRECTORY / f"{name}_expected.csv")["distance"].to_numpy()
    assert clp.predict(tmp_path / "model.json", MODELS_DIRECTORY / "new.csv").distances == pytest.approx(expected)


@pytest.mark.parametrize("name", ["formats", "shapes", "atlas"])
def test_version_2_files_are_read_and_written_unchanged(name):
    """These files represent those on users' disks, so they must never be regenerated."""
    path = MODELS_DIRECTORY / "version_2" / f"{name}.json"
    expected = pl.read_csv(path.with_name(f"{name}_expected.csv"), schema_overrides={"cluster": pl.String})
    prediction = clp.predict(path, path.with_name("new.csv"))
    assert [prediction.names[label] for label in prediction.labels] == expected["cluster"].to_list()
    assert prediction.distances == pytest.approx(expected["distance"].to_numpy())
    assert json.loads(serialize_model(load_model(path))).items() >= json.loads(path.read_text()).items()


@pytest.mark.parametrize("key", ["decimal_separator", "date_order", "max_two_digit_year"])
def test_invalid_format_error_names_the_key(tmp_path, key):
    document = json.loads((MODELS_DIRECTORY / "version_2" / "formats.json").read_text())
    document["formats"]["price"][key] = "x"
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(clp.InputError, match=key):
        load_model(tmp_path / "model.json")


def test_ambiguous_century_message(write_csv, tmp_path, monkeypatch, capfd):
    write_csv("id,due\nann,1/13/26\nbo,1/14/29\n", "data.csv")
    monkeypatch.chdir(tmp_path)
    write_csv("clusters 2\n", "rules.clp")
    assert main(["solve", "data.csv", "rules.clp", "--quiet"]) == 2
    assert_golden("E450_two_digit_year", capfd.readouterr().err)


def test_typed_numbers_ignore_the_stored_decimal_separator(fit_model, tmp_path):
    model = fit_model(PRICES)
    pl.DataFrame({"id": ["n"], "price": [1.234]}).write_excel(tmp_path / "new.xlsx")
    decimals = {"price": [Decimal("1.234")]}
    for data in ({"price": 1.234}, decimals, pl.DataFrame(decimals), pd.DataFrame(decimals), tmp_path / "new.xlsx"):
        assert clp.predict(model, data).table.get_column("price").numbers.tolist() == [1.234]
    for data in ({"price": "1.234"}, pd.DataFrame({"price": ["1.234", float("nan")]}, dtype=object)):
        assert clp.predict(model, data).table.get_column("price").numbers[0] == 1234


def test_large_file_uses_the_stored_decimal_separator(fit_model, write_csv, monkeypatch):
    model = fit_model(PRICES)
    expected = clp.predict(model, {"price": 1200}).distances
    monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", 8)
    monkeypatch.setattr(frame_table, "_MIN_MATRIX_CELLS", 1)
    assert clp.predict(model, write_csv("id,price\nc,1.200\n")).distances == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "column", "cell"), [(PRICES, "price", "1.200"), (DAY_FIRST_DATES, "joined", "01/12/2024")]
)
def test_ambiguous_relation_follows_the_data(write_csv, tmp_path, monkeypatch, text, column, cell):
    monkeypatch.chdir(tmp_path)
    write_csv(f"cutoff,note\n{cell},x\n", "cutoffs.csv")
    rules = f'relation cutoffs from "cutoffs.csv"\nlabel(x, "late") if cutoffs(c, _) and {column}(x) >= c'
    job = ground_program(parse_text(rules), to_table(write_csv(text)), k=2)
    assert job.problem.label_constraints.rows.tolist() == [2, 3]


def test_no_break_space_matches_a_saved_category(fit_model):
    model = fit_model("id,city\na,New York\nb,New York\nc,Oslo\nd,Oslo\n")
    assert clp.predict(model, {"city": "New\u00a0York"}).distances.tolist() == [0]


def test_ordinal_column_survives_in_a_saved_model(tmp_path):
    rules = 'order tier: "Bronze", "Silver", "Gold"\nfeatures tier\nlabel(x, "top") if tier(x) >= "Gold"\n'
    data = {"tier": ["Bronze", "Silver", "Gold", "Bronze", "Gold"]}
    result = clp.solve(data, rules, k=2, method="search", save=tmp_path / "model.json")
    for tier, label in zip(data["tier"], result.labels, strict=True):
        assert clp.predict(tmp_path / "model.json", {"tier": tier}).labels.tolist() == [label]
