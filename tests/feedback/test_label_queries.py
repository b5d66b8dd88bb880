"""Label queries of `ask`: selection, the seeds table and the prompt."""

import csv
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import clp


def read_cluster_cells():
    with open("labels.csv", newline="") as file:
        return [row["cluster"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("rules", ["clusters 12", "clusters 2..30", ""])
def test_few_queries_find_every_cluster(rules):
    sizes = [200, 100, 50, *[10] * 9]
    points, truth = make_blobs(sizes, n_features=8, random_state=0)
    answers = clp.ask(points, rules, truth=truth, kind="label", budget=16)
    result = clp.solve(points, "clusters 12", seeds=answers.seeds, method="search")
    assert not answers.warnings and (np.array(result.names)[result.labels] == truth.astype(str)).all()


def test_seeded_linked_and_unknown_rows_are_not_queried():
    rules = 'clusters 3\nseed "a": 0\nmust_link(0, 1)\nmust_link(2, 3)'
    answers = clp.ask(np.arange(6.0), rules, lambda row: None if row == 4 else "b" if row < 4 else 7, kind="label")
    assert answers.is_exhausted and sorted(answer.row for answer in answers.entries) in ([2, 4, 5], [3, 4, 5])
    assert set(answers.seeds.values()) == {"b", "7"}


@pytest.mark.parametrize(
    ("data", "rules"),
    [
        (np.ones((6, 2)), ""),
        (np.arange(6.0), "features none"),
        (np.arange(6.0) * 1e60, "scale none"),
        ({"x": ["a b", "a c", "a", "d e", "d", "e"]}, "features text(x)"),
    ],
)
def test_every_row_is_queried_once_for_any_features(data, rules):
    answers = clp.ask(data, f"clusters 2\n{rules}", truth=[0, 0, 0, 1, 1, 1], kind="label")
    assert answers.is_exhausted and sorted(answer.row for answer in answers.entries) == list(range(6))


def test_queries_continue_in_the_next_sample(monkeypatch):
    monkeypatch.setattr("clp.feedback.active_learning.label_selection.MAX_RANKED_ROWS", 10)
    points, truth = make_blobs(23, random_state=0)
    assert len(clp.ask(points, "clusters 3", truth=truth, kind="label").seeds) == 23


@pytest.mark.parametrize("is_used_by_rules", [False, True])
def test_each_answer_is_written_before_the_next_query_and_a_rerun_resumes(is_used_by_rules, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, truth = make_blobs(50, random_state=0)
    queried_rows = []

    def answer_query(row):
        assert len(read_cluster_cells()) == len(queried_rows) and row not in queried_rows
        queried_rows.append(row)
        return None if len(queried_rows) == 2 else truth[row]

    statement = 'seeds from "labels.csv"'
    rules = f"clusters 3\n{statement if is_used_by_rules else ''}"
    runs = [clp.ask(points, rules, answer_query, kind="label", output="labels.csv", budget=4) for _ in range(3)]
    assert [answers.previous_count for answers in runs] == [0, 4, 8]
    assert len(clp.check(points, f"clusters 3\n{statement}").job.problem.label_constraints) == 11


def test_prompt_accepts_names_suggestions_and_commands(run_ask):
    exit_code, stderr = run_ask('u young #9 #1 YOUNG NA "q" typo u ? q', "", "--kind", "label")
    assert exit_code == 0 and read_cluster_cells() == ["young", "young", "young", "q", ""]
    assert "#1 young" in stderr and "`NA` cannot name a cluster" in stderr and "undid `typo`" in stderr
    assert 'needs the line: seeds from "labels.csv"' in stderr and "\x1b" not in stderr


def test_ids_and_names_with_special_characters_round_trip(run_ask):
    Path("truth.csv").write_text('id,class\nann,=a\n"b,o","b,c"\n=cy,=a\n007,01\ned,"b,c"\nflo,01\n')
    assert run_ask("", 'seeds from "labels.csv"', "--kind", "label", "--truth", "truth.csv")[0] == 0
    assert not any(cell.startswith("=") for cell in read_cluster_cells())
    result = clp.solve("people.csv", "rules.clp", method="search")
    assert [result.names[label] for label in result.labels] == ["=a", "b,c", "=a", "01", "b,c", "01"]


def test_names_beyond_k_are_recorded_with_a_warning(run_ask):
    exit_code, stderr = run_ask("a b c d q", "", "--kind", "label")
    assert exit_code == 0 and read_cluster_cells() == list("abcd") and "`clusters 4`" in stderr


def test_conflicting_label_is_explained_and_not_recorded(run_ask):
    exit_code, stderr = run_ask("a a a b q", "size <= 2", "--kind", "label")
    assert exit_code == 0 and read_cluster_cells() == list("aab")
    assert "contradicts the hard constraints" in stderr and "rules.clp:3" in stderr
