"""`clp why A B`: the cheapest feasible change, against an enumeration of moves and swaps."""

import itertools

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels

ROW_COUNT = 9


@pytest.mark.parametrize("seed", range(12))
def test_change_is_feasible_and_no_worse_than_any_move_or_swap(seed):
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=ROW_COUNT), "kg": rng.integers(1, 5, ROW_COUNT)}
    limit = ("size balanced", "sum(kg) <= 45%", "size >= 2\ncannot_link(0, 2)")[seed % 3]
    rules = f"clusters 3\nfeatures x\nunit 1\n{limit}\nmust_link(3, 4) soft"
    result = clp.solve(data, rules, method="search")
    explanation = clp.why(data, rules, 0, 1, clusters=result)
    labels = result.labels.copy()
    for move in explanation.change.moves:
        labels[int(move.row)] = result.names.index(move.target)
    evaluation = evaluate_labels(result.problem, labels)
    assert evaluation.is_valid and (labels[0] == labels[1]) != explanation.is_same_cluster
    assert explanation.change.cost == pytest.approx(evaluation.objective - result.objective)

    for row, swapped_row, target in itertools.product((0, 1), range(ROW_COUNT), range(3)):
        candidate = result.labels.copy()
        if result.labels[swapped_row] == target and swapped_row > 1:
            candidate[swapped_row] = candidate[row]
        candidate[row] = target
        other = evaluate_labels(result.problem, candidate)
        if other.is_valid and (candidate[0] == candidate[1]) != explanation.is_same_cluster:
            assert evaluation.objective <= other.objective + 1e-9


def test_chain_through_a_third_cluster_is_found_when_no_swap_is_feasible():
    data = {"id": list("abcdef"), "x": [0, 1, 10, 11, 20, 21]}
    rules = 'clusters 3\nsize = 2\ncannot_link("a", "d")'
    explanation = clp.why(data, rules, "b", "c", clusters={"id": data["id"], "cluster": list("ppqqrr")})
    assert len(explanation.change.moves) >= 3
    assert "cheapest change found that joins them moves" in str(explanation)


def test_move_that_violates_a_global_constraint_is_not_allowed():
    data = {"id": list("abcd"), "x": [0, 1, 10, 11], "team": list("uuvv")}
    clusters = {"id": data["id"], "cluster": list("ppqq")}
    explanation = clp.why(data, "clusters 2\ndistinct(team) <= 1", "b", "c", clusters=clusters)
    assert not explanation.row_explanations[0].moves[0].is_allowed and explanation.change is None
    assert "`distinct(team) <= 1`" in str(explanation)
