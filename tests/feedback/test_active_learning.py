"""Pair queries of `ask`: selection, the answer file and the prompt."""

import itertools
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.datasets import load_wine, make_blobs

import clp
from clp.feedback.active_learning.graph_strategy import GraphStrategy
from tests.support.generators import generate_blobs, sample_links
from tests.support.metrics import compute_ari
from tests.support.processes import count_saved_answers_after_kill

STRATEGIES = ("auto", "explore", "merges")
# `auto` has one implementation for a learned metric and one for a fixed metric.
parametrize_strategies = pytest.mark.parametrize(
    ("strategy", "distance"), [("auto", "full"), *((strategy, "euclidean") for strategy in STRATEGIES)]
)


def read_answer_lines(directory):
    return (directory / "answers.csv").read_text().splitlines()


@parametrize_strategies
@pytest.mark.parametrize("seed", range(12))
def test_no_query_is_implied_and_queries_determine_the_partition(strategy, distance, seed):
    rng = np.random.default_rng(seed)
    row_count, k = 7, 2 + seed % 3
    truth = rng.permutation(np.arange(row_count) % k)
    feasible = np.array([labels for labels in itertools.product(range(k), repeat=row_count) if len(set(labels)) == k])
    must_links, cannot_links = sample_links(truth, seed % 4, seed)

    def answer_query(first, second, is_query=True):
        nonlocal feasible
        is_same = feasible[:, first] == feasible[:, second]
        assert not is_query or 0 < is_same.sum() < len(is_same)
        feasible = feasible[is_same == (truth[first] == truth[second])]
        return truth[first] == truth[second]

    for pair in (*must_links, *cannot_links):
        answer_query(*pair, is_query=False)
    options = {"strategy": strategy, "must_link": must_links, "cannot_link": cannot_links}
    rules = f"clusters {k}\ndistance {distance}"
    assert clp.ask(rng.normal(size=(row_count, 2)), rules, answer_query, **options).is_exhausted
    assert ((feasible[:, :, None] == feasible[:, None]) == (truth[:, None] == truth)).all()


@parametrize_strategies
def test_pairs_resolved_by_rules_seeds_or_unknown_answers_are_not_queried(strategy, distance):
    table = {"x": np.arange(12.0), "home": np.arange(12) // 2, "shift": np.arange(12) % 4}
    rules = "clusters 4\nfeatures x\nsame(x, y) if home(x) = home(y)\ndifferent(x, y) if shift(x) = shift(y)"
    rules += f'\ndistance {distance}\nseed "a": 0\nseed "b": 2'
    answers = clp.ask(table, rules, lambda *_: None, strategy=strategy)
    block_pairs = [frozenset((first // 2, second // 2)) for first, second, _ in answers.entries]
    assert answers.is_exhausted and 0 < len(block_pairs) == len(set(block_pairs)) and {0, 1} not in block_pairs
    assert all(len(pair) == 2 and sum(pair) % 2 for pair in block_pairs)


@pytest.mark.parametrize(
    ("rules", "row_count", "is_learned"),
    [
        ("", 40, True),
        ('seed "a": 0', 40, True),
        ("distance auto\nsize >= 2", 40, True),
        ("distance full", 20, True),
        ("", 20, False),
        ("distance euclidean", 40, False),
        ("distance cosine", 40, False),
        ("size >= 2", 40, False),
        ("minimize diameter", 40, False),
    ],
)
def test_graph_strategy_is_used_only_if_solve_learns_the_metric(rules, row_count, is_learned):
    points, truth = make_blobs(row_count, cluster_std=3, random_state=0)
    rules = f"clusters 3\n{rules}"
    with patch.object(GraphStrategy, "propose_pairs", autospec=True, side_effect=GraphStrategy.propose_pairs) as spy:
        answers = clp.ask(points, rules, truth=truth, budget=8)
    result = clp.solve(points, rules, must_link=answers.must_link, cannot_link=answers.cannot_link, effort=0.1)
    assert len(answers) == 8
    assert spy.called == (result.job.learned is not None) == is_learned


@pytest.mark.parametrize("rules", ["clusters 3", "clusters 3\ndistance euclidean"])
def test_selected_queries_beat_twice_as_many_random_pairs(rules):
    points, truth = load_wine(return_X_y=True)
    answers = clp.ask(points, rules, truth=truth, budget=40)
    assert len(answers) == 40
    assert answers.entries == clp.ask(points, rules, truth=truth, budget=40, threads=1).entries
    selected_ari, random_ari = (
        compute_ari(truth, clp.solve(points, "clusters 3", must_link=must, cannot_link=cannot, method="search").labels)
        for must, cannot in ((answers.must_link, answers.cannot_link), sample_links(truth, 80))
    )
    assert selected_ari > random_ari


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "rules",
    [
        "clusters 2..5",
        "clusters any within 0.5",
        "clusters 3\ndistance auto\noutliers 5",
        "clusters 3\nsize >= 5",
        "clusters 3\nsize >= 5\ndistance auto",
        "clusters 2..5\ndistance euclidean",
        "clusters 3\nfeatures none",
        "clusters any\nfeatures none",
    ],
)
def test_queries_are_distinct_under_other_settings_and_on_sampled_rows(strategy, rules):
    points, truth = make_blobs(4500 if "size" in rules else 60, random_state=0)
    answers = clp.ask(points, rules, truth=truth, budget=8, strategy=strategy)
    assert len({frozenset(answer[:2]) for answer in answers.entries}) == 8
    assert all((truth[first] == truth[second]) == (link == "must") for first, second, link in answers.entries)


def test_least_certain_scores_are_queried_first_without_features(tmp_path):
    (tmp_path / "scores.csv").write_text("a,b,probability\n0,1,0.99\n2,3,0.55\n4,5,0.2\n1,2,0.001\n")
    rules_path = tmp_path / "rules.clp"
    rules_path.write_text('clusters any\nfeatures none\nscores from "scores.csv"\nlinks from "answers.csv" soft')
    options = {"truth": [0, 0, 1, 2, 3, 3], "output": tmp_path / "answers.csv"}
    first, second = (clp.ask(np.arange(6.0), rules_path, budget=budget, **options).entries for budget in (2, 1))
    assert [tuple(answer) for answer in first + second] == [(2, 3, "cannot"), (4, 5, "must"), (0, 1, "must")]


def test_one_cluster_or_identical_rows_give_no_query():
    assert clp.ask(np.arange(5.0), "clusters 1", lambda *_: True).entries == ()
    assert clp.ask(np.ones((6, 2)), "clusters 2", truth=[0, 1] * 3).is_exhausted


def test_each_answer_is_written_before_the_next_query_and_a_rerun_resumes(tmp_path):
    points, truth = make_blobs(50, cluster_std=3, random_state=0)
    path = tmp_path / "answers.csv"
    queried_pairs = []

    def answer_query(first, second):
        assert len(read_answer_lines(tmp_path)) == 1 + len(queried_pairs) and {first, second} not in queried_pairs
        queried_pairs.append({first, second})
        return None if len(queried_pairs) == 2 else truth[first] == truth[second]

    rules = f'clusters 3\nlinks from "{path}"'
    assert [clp.ask(points, rules, answer_query, output=path, budget=6).previous_count for _ in range(3)] == [0, 6, 12]
    assert len(clp.solve(points, rules, method="search").problem.links) == 17


@pytest.mark.parametrize("kind", ["pair", "label"])
def test_killed_process_loses_no_answer(kind):
    assert count_saved_answers_after_kill(generate_blobs(100, 2, 10, 0), 4, kind) == 4


def test_prompt_handles_undo_invalid_replies_and_control_characters(run_ask, tmp_path):
    exit_code, stderr = run_ask("u d what s u ? q")
    assert exit_code == 0
    assert [line.rpartition(",")[2] for line in read_answer_lines(tmp_path)] == ["link", "cannot", "unknown"]
    assert "no answer of this run to undo" in stderr and "undid `same`" in stderr and stderr.count("question 2:") == 2
    assert "*  age" in stderr and "\x1b" not in stderr


def test_ids_with_special_characters_round_trip(run_ask):
    Path("truth.csv").write_text('id,class\nann,a\n"b,o",b\n=cy,a\n007,c\ned,b\nflo,c\n')
    assert run_ask("", "", "--truth", "truth.csv")[0] == 0
    assert "no informative question" in run_ask("", 'links from "answers.csv"')[1]
    assert compute_ari(list("abacbc"), clp.solve("people.csv", "rules.clp", method="search").labels) == 1


def test_existing_file_keeps_its_columns_and_line_endings(run_ask):
    original = b"who;link;b;a\r\nme;must;ed;flo"
    Path("answers.csv").write_bytes(original)
    run_ask("d q")
    content = Path("answers.csv").read_bytes()
    assert content.startswith(original + b"\r\n;cannot;") and content.endswith(b"\r\n") and content.count(b"\n") == 3


def test_conflicting_answer_is_explained_and_not_recorded(run_ask, tmp_path):
    exit_code, stderr = run_ask("s s s s q", 'size <= 2\nmust_link("ann", "b,o")\nmust_link("ed", "flo")')
    assert exit_code == 0 and "contradicts the hard constraints" in stderr and "rules.clp:3" in stderr
    assert not any("must" in line and ("ann" in line or "flo" in line) for line in read_answer_lines(tmp_path))


def test_conflicting_previous_answers_are_an_error_unless_soft(run_ask, tmp_path):
    Path("answers.csv").write_text("a,b,link\nann,ed,must\ned,flo,must\nann,flo,cannot\n")
    exit_code, stderr = run_ask("s")
    assert exit_code == 3 and "answers.csv:4" in stderr
    exit_code, stderr = run_ask("s", 'links from "answers.csv" soft')
    assert exit_code == 0 and "W720" in stderr and len(read_answer_lines(tmp_path)) == 5


@pytest.mark.parametrize("kind", ["pair", "label"])
def test_data_file_is_rejected_as_output(run_ask, kind):
    original = Path("people.csv").read_bytes()
    assert run_ask("s", "", "-o", "people.csv", "--kind", kind)[0] == 2
    assert Path("people.csv").read_bytes() == original
