"""The planner's sheets of a workbook."""

import pytest
from python_calamine import CalamineWorkbook

import clp
from clp.report.result_text import format_result
from clp.tables.paths import PLAN_SHEETS

DATA = {"id": ["=ann", "007", "cy", "di"], "x": [0, 1, 10, 11], "kg": [1.5, 2, 3, 4]}
RULES = """clusters 2
features x
unit 0.01
seed "left": "=ann"
seed "left": "di" soft
must_link("007", "cy") weight 2
sum(kg) <= 7
mean(kg) >= 2 in "left" soft
"""


@pytest.fixture
def plan_path(tmp_path):
    path = tmp_path / "plan.xlsx"
    clp.solve(DATA, RULES, method="search", output=path)
    return path


def test_workbook_lists_members_loads_and_unmet_constraints(plan_path):
    book = CalamineWorkbook.from_path(plan_path)
    members, loads, unmet = (book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in PLAN_SHEETS)
    assert dict(zip(members[0], zip(*members[1:], strict=True), strict=True)) == {
        "left": ("=ann", "007"),
        "0": ("cy", "di"),
    }
    assert sorted(row[:6] for row in loads[1:]) == [
        ["0", "sum(kg)", 7, "", 7, "yes"],
        ["left", "mean(kg)", 1.75, 2, "", "no"],
        ["left", "sum(kg)", 3.5, "", 7, "yes"],
    ]
    assert [row[1:7] for row in unmet[1:]] == [
        [6, "together", "007", "left", "cy", "0"],
        [5, "inside", "di", "0", "", "left"],
        [8, 'mean(kg) >= 2 in "left" soft', "", "", "", ""],
    ]
    assert sum(row[7] for row in unmet[1:]) == pytest.approx(clp.score(DATA, RULES, plan_path).penalty)


def test_plan_is_read_back_as_clusters_without_a_warning(plan_path):
    assert clp.solve(DATA, RULES, method="search", start=plan_path).warnings == ()


def test_global_constraints_have_loads_and_name_their_unmet_rows(tmp_path):
    rules = "clusters 2\nfeatures x\nscale none\nunit 1\nradius <= 3\ndistinct(kg) <= 2\n"
    rules += "for each x: count(y if kg(y) > kg(x) and same(x, y)) >= 1 weight 2"
    result = clp.solve(DATA, rules, output=tmp_path / "plan.xlsx", report=tmp_path / "plan.html")
    book = CalamineWorkbook.from_path(tmp_path / "plan.xlsx")
    _, loads, unmet = (book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in PLAN_SHEETS)
    assert [row[1:6] for row in loads[1:3]] == [["distinct(kg)", 2, "", 2, "yes"], ["radius", 0.5, "", 3, "yes"]]
    assert [(row[3], row[7]) for row in unmet[1:]] == [("007", 2), ("di", 2)]
    statuses = [line.strip() for line in format_result(result).splitlines()[-5::2]]
    assert statuses == [
        "satisfied; per cluster 0.5",
        "satisfied; per cluster 2",
        "violated by 2 rows, cost 4; 4 checked",
    ]
