"""Default features exclude identifiers and keep measurements, in the same way for `solve` and `init`."""

import numpy as np
import polars as pl
import pytest

import clp
from clp.grounding.ground_program import ground_program
from clp.report.result_text import format_feature_lines, format_result
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table

ROW_COUNT = 60
ROWS = range(ROW_COUNT)
SPEND = [float(row * 37 % 101) + 0.5 for row in ROWS]

IDENTIFIERS = {
    "customer_id": [1000 + row for row in ROWS],
    "CustomerID": [7 * row + 3 for row in ROWS],
    "userid": [5000 + row // 2 for row in ROWS],
    "store_id": [row % 4 + 1 for row in ROWS],
    "household id": [f"h{row // 2}" for row in ROWS],
    "Order No": [90_000 + 3 * row for row in ROWS],
    "product_code": [400 + row for row in ROWS],
    "row": list(ROWS),
    "phone": [4_722_449_967 + 9973 * row for row in ROWS],
    "Phone number 2": [f"+1 (555) 010-{row // 3:04}" for row in ROWS],
    "zip": [("94110", "02134", "10001")[row % 3] for row in ROWS],
    "billing_zip_code": [("94110-1234", "02134", "10001")[row % 3] for row in ROWS],
    "postcode": [("SW1A 1AA", "M1 1AE")[row % 2] for row in ROWS],
    "valid_until": [f"2016-01-1{row}" if row < 3 else None for row in ROWS],
    "notes": [f"call back about order {row % 40}" for row in ROWS],
}
MEASUREMENTS = {
    "price": [10_000 + 137 * row for row in ROWS],
    "year": [1960 + row for row in ROWS],
    "population": [4_722_449_967 + 9973 * row for row in ROWS],
    "phone_calls": list(ROWS),
    "paid": [1000 + row for row in ROWS],
    "zip_length": [5 + row % 2 * 4 for row in ROWS],
    "day": [row + 1 for row in ROWS],
    "rank": list(ROWS),
    "phone": [row % 2 for row in ROWS],
    "mobile": [("yes", "no")[row % 2] for row in ROWS],
    "has_id": [row % 2 for row in ROWS],
    "pipe_id": [2.5 + row / 8 for row in ROWS],
    "key": [row % 12 for row in ROWS],
    "lines_of_code": [100 + 31 * row for row in ROWS],
    "atomic_number": [row + 1 for row in ROWS],
    "sibling": [row % 4 + 1 for row in ROWS],
    "plan_id": [("gold", "basic")[row % 2] for row in ROWS],
    "bedrooms": [("studio", "loft", "1", "2", "3+", "maisonette")[row % 6] for row in ROWS],
    "rating": [row % 5 if row % 4 == 0 else None for row in ROWS],
}


def build_job(data, rules="clusters 2"):
    return ground_program(parse_text(rules), to_table(data))


@pytest.fixture(params=["frame", "csv"])
def make_input(request, tmp_path):
    def convert_columns(columns):
        if request.param == "frame":
            return pl.DataFrame(columns)
        pl.DataFrame(columns).write_csv(tmp_path / "data.csv")
        return tmp_path / "data.csv"

    return convert_columns


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifier_is_excluded_and_listed(name, make_input):
    data = make_input({name: IDENTIFIERS[name], "spend": SPEND})
    job = build_job(data)
    assert job.features.names == build_job(data, clp.init(data)).features.names == ("spend",)
    assert f"excluded  {name}: " in "\n".join(format_feature_lines(job))


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement_is_a_feature(name, make_input):
    data = make_input({name: MEASUREMENTS[name], "spend": SPEND, "id": [row + 1 for row in ROWS]})
    assert build_job(data).features.names == build_job(data, clp.init(data)).features.names == (name, "spend")


def test_features_statement_overrides_inference():
    data = {name: IDENTIFIERS[name] for name in ("customer_id", "zip", "valid_until")}
    for rules in ("features customer_id, zip, valid_until", "features `*`"):
        assert build_job(data, f"clusters 2\n{rules}").features.names == tuple(data)


def test_integer_codes_are_a_category():
    data = {"region_code": [row % 4 + 1 for row in ROWS], "spend": SPEND}
    for rules in ("clusters 2", clp.init(data)):
        assert [feature.kind for feature in build_job(data, rules).features.fitted_features] == ["category", "number"]


@pytest.mark.parametrize("id_name", ["id", "pupil"])
def test_references_to_other_rows_are_excluded(id_name):
    ids = [f"P{row:03}" for row in ROWS]
    data = {
        id_name: ids,
        "spend": SPEND,
        "choice1": [ids[row * row % 59] for row in ROWS],
        "manager": [ids[row % 3] for row in ROWS],
    }
    job = build_job(data)
    assert job.features.names == build_job(data, clp.init(data)).features.names == ("spend",)
    assert "choice1, manager: ids of other rows" in "\n".join(format_feature_lines(job))


def test_integer_references_need_a_matching_name():
    values = [row * 7 % 50 + 1 for row in ROWS]
    assert build_job({"id": [row + 1 for row in ROWS], "friend1": values, "age": values}).features.names == ("age",)


def test_summary_lists_every_inferred_exclusion():
    names = [f"{prefix}_warehouse_id" for prefix in "abcdefghijkl"]
    text = "\n".join(format_feature_lines(build_job({"spend": SPEND} | dict.fromkeys(names, IDENTIFIERS["userid"]))))
    assert all(name in text for name in names)


def test_ignored_column_of_an_unsupported_type_is_not_an_error():
    data = pl.DataFrame({"blob": [b"x"] * ROW_COUNT, "name": [f"n{row}" for row in ROWS], "spend": SPEND})
    assert build_job(data, "clusters 2\nignore blob").features.names == ("spend",)


def test_estimator_uses_every_column():
    frame = pl.DataFrame({"customer_id": IDENTIFIERS["customer_id"], "phone": IDENTIFIERS["phone"], "spend": SPEND})
    estimator = clp.ConstrainedKMeans(2, random_state=0).fit(frame)
    assert estimator.result_.job.features.names == ("customer_id", "phone", "spend")


def test_init_takes_a_zoned_timestamp_as_a_date():
    data = {"Timestamp": ["2021/03/09 2:15:07 PM EST", "2021/03/10 9:01:44 AM EST"] * 3}
    assert [feature.kind for feature in build_job(data, clp.init(data)).features.fitted_features] == ["date"]


def test_array_uses_every_column():
    array = np.column_stack([np.arange(ROW_COUNT), SPEND, [row if row < 3 else np.nan for row in ROWS]])
    assert build_job(array).features.names == ("x0", "x1", "x2")


@pytest.mark.parametrize("rules", ["", "features value"])
@pytest.mark.parametrize(
    "cells",
    [
        [f"<0.{row}" if row < 9 else str(100 + row) for row in ROWS],
        ["?" if row % 5 < 3 else str(100 + row) for row in ROWS],
        ["-" if row < 57 else str(100 + row) for row in ROWS],
        [f"{row + 40} kg" for row in ROWS],
        ["?" if row % 5 < 3 else f"2024-01-{row // 3 + 1:02}" for row in ROWS],
    ],
    ids=["censored", "question_marks", "dashes", "units", "dates"],
)
def test_measurement_with_unparsable_cells_is_an_error(cells, rules):
    with pytest.raises(clp.InputError) as raised:
        build_job({"value": cells, "spend": SPEND}, f"clusters 2\n{rules}")
    assert raised.value.diagnostic.code == "E435"
    assert raised.value.diagnostic.notes[0] == f"row 0: `{cells[0]}`"


def test_help_for_unparsable_cells_resolves_the_error():
    data = {"value": ["?" if row % 5 < 3 else str(100 + row) for row in ROWS], "spend": SPEND}
    for rules, expected_kinds in [
        ('missing "?"', ["number", "number"]),
        ("features category(value)", ["category"]),
        ("ignore value", ["number"]),
    ]:
        assert [
            feature.kind for feature in build_job(data, f"clusters 2\n{rules}").features.fitted_features
        ] == expected_kinds


def test_init_prefers_an_email_address_to_a_first_name_as_id():
    names = ["Ivo", "Nell", "Omar", "Pia"]
    data = {"First name": names, "Email": [f"{name}@example.org" for name in names], "hours": [1, 2, 8, 9]}
    assert "\nid Email\n" in clp.init(data)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cluster_of_zeros_is_reported_as_zero(dtype, tmp_path):
    flags = (np.arange(70) % 7 < 3).astype(dtype)
    result = clp.solve({"flag": flags}, "clusters 2", method="search", report=tmp_path / "report.html")
    assert "low flag (0)" in format_result(result) and "high flag (1)" in format_result(result)
    assert '">0</span>' in (tmp_path / "report.html").read_text()
