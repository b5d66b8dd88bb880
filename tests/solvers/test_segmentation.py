"""Dynamic programming on a path, against brute force over all cuts."""

import itertools

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels

ROW_COUNT = 8
PATH = "connected by abs(t(x) - t(y)) = 1\nscale none\nunit 1\n"
STATEMENTS = [
    "size >= 2",
    "sum(load) <= 9",
    "mean(load) >= 3 weight 2",
    "must_link(0, 1)",
    "cannot_link(2, 3)",
    "cannot_link(4, 5) weight 3",
    "must_link(6, 7) weight 2",
    "rows weighted by load",
    'seed "a": 2',
]


@pytest.mark.parametrize("seed", range(24))
def test_optimum_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    table = {"t": rng.permutation(ROW_COUNT), "u": rng.normal(size=ROW_COUNT), "load": rng.integers(1, 6, ROW_COUNT)}
    is_k_free = seed % 3 == 0
    rules = f"{PATH}features u\nclusters {'any within 1' if is_k_free else 3}\n"
    problem = clp.check(table, rules := rules + "\n".join(rng.choice(STATEMENTS, 2, replace=False))).job.problem
    objectives = []
    for cuts in itertools.product((0, 1), repeat=ROW_COUNT - 1):
        if is_k_free or sum(cuts) == 2:
            labels = np.cumsum([0, *cuts])[table["t"]]
            evaluation = evaluate_labels(problem, (labels - labels[2]) % (sum(cuts) + 1))
            objectives += [evaluation.objective] * evaluation.is_valid
    if not objectives:
        with pytest.raises(clp.Contradiction):
            clp.solve(table, rules)
        return
    result = clp.solve(table, rules)
    assert (result.status, result.method, result.objective) == (
        "optimal",
        "segmentation",
        pytest.approx(min(objectives)),
    )


def test_change_points_of_a_long_series_are_exact():
    levels = np.repeat([0.0, 1.0, 0.0, 2.0], [300, 500, 150, 550])
    table = {"t": np.arange(len(levels)), "u": 1e8 + levels + np.random.default_rng(0).normal(0, 0.05, len(levels))}
    result = clp.solve(table, f"{PATH}features u\nclusters 4")
    assert (result.status, np.flatnonzero(np.diff(result.labels)).tolist()) == ("optimal", [299, 799, 949])
