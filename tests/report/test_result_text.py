"""The text summary of a result."""

from dataclasses import replace

import numpy as np

import clp
from clp.report.result_text import format_feature_lines, format_result
from clp.report.score_text import format_score
from tests.support.paths import PEOPLE_CSV

RULES = """\
clusters 3
unit 0.1
ignore team
seed "young": "ann"
same(x, y) if household(x) = household(y)
must_link("ann", "lu") soft
same(x, y) if team(x) = team(y) weight 2
"""

EXPECTED_SUMMARY = """\
feasible: 12 rows in 3 clusters (method search)
  objective 4.40201 = sse 3.70201 + penalty 0.7; weight 1 costs 0.1

cluster  rows  exemplar  description
0           4  ed        high income (59,425)
1           4  ida       high age (63.25), early joined (2013-12-05)
young       4  bo        low age (24.75), late joined (2021-09-11), low income (35,198)

features: 3, standardized
  numbers   age, income
  dates     joined
  excluded  id: the id
            team: ignored
            household: only compared by rules
  imputed   3 missing values with the mean, in age (1), income (1), joined (1)

constraints: all hard constraints satisfied; 9 soft constraints violated
  <rules>:5  same(x, y) if household(x) = household(y)
             4 pairs, all satisfied
  <rules>:6  must_link("ann", "lu") soft
             1 of 1 pair violated, cost 0.1
  <rules>:7  same(x, y) if team(x) = team(y) weight 2
             8 of 15 pairs violated, cost 0.6; can cost a row at most 0.2"""


def test_summary_lists_clusters_features_and_costs():
    assert format_result(replace(clp.solve(PEOPLE_CSV, RULES, method="search"), seconds={})) == EXPECTED_SUMMARY


def test_summary_length_is_bounded_for_a_large_job():
    rng = np.random.default_rng(0)
    points, pairs = rng.normal(size=(2000, 768)), rng.integers(2000, size=(50_000, 2))
    points[0] = np.nan
    rules = "unit 1\n" + "".join(f"must_link({row}, {row + 1}) soft\n" for row in range(300))
    score_result = clp.score(points, rules, np.arange(2000) % 1000, must_link=pairs)
    lines = [*format_score(score_result).splitlines(), *format_feature_lines(score_result.job)]
    assert len(lines) < 55 and max(map(len, lines)) <= 120
    assert "and 990 more, of 2 rows each" in lines
    assert any("289 more statements: 289 violated" in line for line in lines)


def test_control_characters_in_cells_are_replaced():
    data = {"kind": ["\x1b[2Jx", "\x1b[2Jx", "y\nz", "y\nz"], "name": ["\x1b]0;t\x07", None, None, None]}
    text = format_result(clp.solve(data, "clusters 2\nfeatures kind\nseeds from name", method="search"))
    assert "[2Jx" in text and text.replace("\n", "").isprintable()
