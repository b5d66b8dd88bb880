"""Revising a result: `previous from`, `moves`, and the stability of a warm start."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from tests.support.annealing import assert_terms_match_evaluator

ROW_COUNT = 7


def write_previous(path, labels):
    pl.DataFrame({"id": [f"r{row}" for row in range(len(labels))], "cluster": [f"c{c}" for c in labels]}).write_csv(
        path
    )
    return f'previous from "{path}"'


@pytest.mark.parametrize("seed", range(8))
def test_moves_match_brute_force(seed, tmp_path):
    rng = np.random.default_rng(seed)
    data = {"id": [f"r{row}" for row in range(ROW_COUNT)], "x": rng.normal(size=ROW_COUNT)}
    previous = rng.permutation(np.arange(ROW_COUNT - 1) % 2)  # the last row is new
    statements = ["\nmoves <= 1", "\nmoves < 50%", " weight 0.3\nmoves <= 2", "\nmoves <= 1 weight 0.5"][seed % 4]
    rules = f'clusters 2\nunit 1\ncannot_link("r0", "r6")\n{write_previous(tmp_path / "p.csv", previous)}{statements}'
    result = clp.solve(data, rules, method="cpsat")
    problem = result.problem
    evaluations = [evaluate_labels(problem, np.array(labels)) for labels in itertools.product((0, 1), repeat=ROW_COUNT)]
    optimum = min(evaluation.objective for evaluation in evaluations if evaluation.is_valid)
    assert result.status == "optimal" and result.objective == pytest.approx(optimum, rel=1e-4)
    assert clp.solve(data, rules, method="search").objective == pytest.approx(optimum)
    names = result.to_frame()["cluster"].to_list()
    moved_ids = [f"r{row}" for row, label in enumerate(previous) if names[row] != f"c{label}"]
    assert [move.row for move in result.moved] == moved_ids
    assert len(moved_ids) <= [1, 2, 2, ROW_COUNT][seed % 4]
    assert_terms_match_evaluator(problem, seed, has_exact_estimates=False)


def test_summary_and_json_list_who_moved(tmp_path):
    data = {"id": ["r0", "r1", "r2", "new"], "x": [0, 1, 10, 11]}
    rules = f"clusters 2\n{write_previous(tmp_path / 'p.csv', [0, 1, 1, 1])}"
    result = clp.solve(data, rules, json=tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["moved"] == [{"row": "r1", "from": "c1", "to": "c0"}]
    assert "1 row new and 1 gone" in "\n".join(result.notes)
    assert "`r1` from `c1` to `c0`" in result._repr_html_()


def test_warm_start_on_unchanged_overlapping_data_moves_no_row():
    points = np.random.default_rng(0).normal(size=(5_000, 4))
    previous = clp.solve(points, "clusters 8", seed=1)
    assert len(clp.solve(points, "clusters 8", start=previous, seed=2).moved) == 0


def test_new_must_link_moves_few_rows_of_balanced_clusters():
    rng = np.random.default_rng(0)
    wishes = "".join(f"must_link({row}, {(row + 1 + rng.integers(39)) % 40}) soft\n" for row in list(range(40)) * 2)
    rules = f"clusters 4\nfeatures none\nsize balanced\n{wishes}"
    data = {"x": range(40)}
    previous = clp.solve(data, rules, method="search", effort=0.3)
    other = int(np.flatnonzero(previous.labels != previous.labels[0])[0])
    revised = clp.solve(data, f"{rules}must_link(0, {other})", start=previous, effort=0.3)
    assert 2 <= len(revised.moved) <= 6
