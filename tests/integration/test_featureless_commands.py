"""`features none` and `maximize variance` through the commands that are written for distances."""

import json

import pytest

import clp
from clp.distributed.validation import validate_distributed_statements
from clp.syntax.program_loader import parse_text

DATA = {"id": list("abcdefghij"), "x": [0, 1, 2, 3, 4, 5, 6, 7, 8, 30]}
RULES = "clusters any\nfeatures none\n"
SCORES = {"a": ["a", "a", "b"], "b": ["b", "j", "j"], "probability": [0.99, 0.7, 0.1]}


def test_report_has_no_scatter_plot_without_features(tmp_path):
    clp.solve(DATA, RULES, scores=SCORES, report=tmp_path / "result.html")
    clp.check(DATA, RULES + 'must_link("a", "b")\ncannot_link("a", "b")', report=tmp_path / "check.html")
    for name, expected in (("result.html", "penalty"), ("check.html", "infeasible")):
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert expected in page and "Scatter plot" not in page


def test_why_offers_linked_clusters_and_no_distances(tmp_path):
    explanation = clp.why(DATA, RULES, "a", scores=SCORES, json=tmp_path / "why.json")
    (entry,) = json.loads((tmp_path / "why.json").read_text(encoding="utf-8"))["standings"]
    assert [move["cluster"] for move in entry["moves"]] == ["8", None]
    assert entry["distance"] is None and entry["moves"][0]["distance"] is None
    assert "distance" not in str(explanation) + str(clp.why(DATA, RULES, "a", "j", scores=SCORES))


def test_why_does_not_favor_the_nearest_center_under_maximize_variance():
    explanation = clp.why(DATA, "clusters 2\nmaximize variance", "a", clusters=[0, 1] * 5)
    assert explanation.row_explanations[0].feature_contributions == ()


def test_scheduler_rejects_features_none():
    with pytest.raises(clp.InputError, match="`features none` is not supported"):
        validate_distributed_statements(parse_text("clusters 2\nfeatures none"), None)
