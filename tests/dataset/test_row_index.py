"""Index labels are never silently taken for row positions."""

import pandas as pd
import pytest

import clp
from tests.support.goldens import assert_golden

FRAME = pd.DataFrame({"x": [0.0, 1.0, 10.0, 11.0, 12.0]}, index=[0, 2, 3, 4, 6])
RULES = "clusters 2\nmust_link(2, 4)\n"


def solve(data, rules=RULES, **options):
    return clp.solve(data, rules, method="search", **options)


def test_label_that_differs_from_the_position_is_an_error():
    with pytest.raises(clp.InputError) as raised:
        solve(FRAME)
    assert_golden("E415_index_label_or_position", f"{raised.value}\n")


@pytest.mark.parametrize(
    "statement", ["must_link(0, 1)", "must_link(0, 6)", 'seed "a": 3', 'must_link from "links.csv"']
)
@pytest.mark.parametrize("data", ["data.csv", "data.parquet"])
def test_saved_index_is_checked_too(tmp_path, monkeypatch, data, statement):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv")
    FRAME.to_parquet("data.parquet")
    (tmp_path / "links.csv").write_text("a,b\n2,4\n")
    with pytest.raises(clp.InputError, match="E415") as raised:
        solve(data, f"clusters 2\n{statement}")
    id_statement = raised.value.diagnostic.help.partition("add the line: ")[2]
    assert solve(data, RULES + id_statement).labels.tolist() == [0, 0, 1, 0, 1]


def test_rows_from_and_id_both_resolve_the_ambiguity():
    assert solve(FRAME, RULES + "rows from 0").labels.tolist() == [0, 0, 1, 1, 1]
    assert solve(FRAME.rename_axis("id")).labels.tolist() == [0, 0, 1, 0, 1]


@pytest.mark.parametrize("index", [range(5), [0, 1, 0, 1, 2], range(100, 105), [1, 0, 2, 3, 4], list("abcde")])
def test_unambiguous_numbers_are_positions(index):
    assert solve(FRAME.set_axis(index)).labels.tolist() == [0, 0, 1, 1, 1]


def test_positions_written_by_clp_need_no_choice():
    result = solve(FRAME, "clusters 2", must_link=[(2, 4)])
    assert result.labels.tolist() == [0, 0, 1, 1, 1]
    assert clp.score(FRAME, "clusters 2", result, truth=result.to_pandas()["cluster"]).truth.ari == 1


def test_labels_in_another_order_are_an_error():
    truth = pd.Series([0, 0, 1, 1, 1], FRAME.index).iloc[::-1]
    with pytest.raises(clp.InputError) as raised:
        clp.score(FRAME, "clusters 2", truth)
    assert_golden("E423_labels_in_another_order", f"{raised.value}\n")


@pytest.mark.parametrize("name", [None, "id", "customer"])
def test_to_pandas_has_the_index_of_the_frame(tmp_path, name):
    frame = FRAME.rename_axis(name)
    result = solve(frame, "clusters 2", save=tmp_path / "model.json")
    expected = frame.assign(cluster=[0, 0, 1, 1, 1])
    pd.testing.assert_frame_equal(result.to_pandas(keep_columns=True), expected)
    pd.testing.assert_frame_equal(clp.predict(tmp_path / "model.json", frame).to_pandas(), expected[["cluster"]])


def test_to_pandas_marks_outliers_as_missing():
    result = solve({"x": [0, 1, 2, 100]}, "clusters 1\noutliers 1")
    assert result.to_pandas().to_dict("list") == {"row": [0, 1, 2, 3], "cluster": [0, 0, 0, None]}
