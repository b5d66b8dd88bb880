"""`ask` neither asks about duplicate rows nor suggests a statement that the rules have."""

from pathlib import Path

import numpy as np
import pytest

import clp
from clp.cli import main

CLASSES = [0, 1, 0, 1, 1, 2]
POINTS = np.array([[0.0, 0], [5, 5], [0, 0], [5, 5], [2, 3], [9, 1]])


@pytest.mark.parametrize("strategy", ["auto", "explore", "merges"])
@pytest.mark.parametrize("data", [POINTS, {"id": list("abcdef"), "x": POINTS[:, 0], "y": POINTS[:, 1]}])
def test_duplicate_rows_are_not_compared(data, strategy):
    answers = clp.ask(data, "clusters 3", truth=CLASSES, strategy=strategy)
    pairs = {frozenset(answer[:2]) for answer in answers.entries}
    assert pairs and pairs.isdisjoint([frozenset((0, 2)), frozenset((1, 3))])


def test_rows_that_differ_outside_the_features_are_compared():
    data = {"x": [0, 0, 0, 0], "name": ["Ann", "Bo", "Cy", "Di"]}
    assert len(clp.ask(data, "clusters 2\nfeatures x", truth=[0, 1, 0, 1])) > 0


@pytest.mark.parametrize("statement", ["", 'links from "answers.csv"', 'links from "./answers.csv" soft'])
def test_links_statement_is_suggested_only_if_absent(statement, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("id,x\na,0\nb,1\nc,8\nd,9\n")
    Path("truth.csv").write_text("id,class\na,p\nb,p\nc,q\nd,q\n")
    Path("rules.clp").write_text(f"clusters 2\n{statement}\n")
    assert main(["ask", "data.csv", "rules.clp", "--truth", "truth.csv"]) == 0
    assert ("needs the line" in capfd.readouterr().err) == (not statement)
