"""An outlier satisfies a hard `different` rule, but never an explicit cannot-link."""

import pytest

import clp

DATA = {"id": list("abcde"), "v": [0, 1, 5, 6, 20], "team": ["p", "q", "p", "q", "p"]}
SETTINGS = "clusters 2\nfeatures v\noutliers 1\n"
RULE = "different(x, y) if team(x) = team(y)"


@pytest.mark.parametrize("statement", [RULE, "size <= 1 per team"])
def test_outlier_makes_a_rule_feasible(statement):
    result = clp.solve(DATA, SETTINGS + statement, relax=True)
    assert (result.status, result.labels.tolist(), result.relaxed) == ("optimal", [0, 0, 1, 1, -1], ())


def test_explicit_cannot_link_protects_its_rows():
    assert clp.check(DATA, SETTINGS + 'cannot_link("a", "c", "e")').status == "infeasible"


def test_conflict_has_one_row_more_than_the_clusters_and_outliers():
    (conflict,) = clp.check(DATA | {"team": ["p"] * 5}, SETTINGS + RULE).conflicts
    assert (conflict.minimal, len(conflict.rows)) == (True, 4)


def test_label_on_an_unused_cluster_protects_its_row(tmp_path):
    (tmp_path / "vans.csv").write_text("van,cost\nsmall,1\nlarge,2\n")
    rules = f'clusters from "{tmp_path / "vans.csv"}"\nminimize clusters by cost\nfeatures v\noutliers 1\n'
    assert clp.solve(DATA, rules + 'not label("e", "large")').outliers.tolist() == [0]
