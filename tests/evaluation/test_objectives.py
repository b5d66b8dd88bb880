import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clp.diagnostics.errors import InputError
from clp.evaluation import distance_budget
from clp.evaluation.evaluator import evaluate_labels
from clp.evaluation.extreme_pairs import compute_diameter
from clp.problem.definition import Problem

POINT_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "duplicates": lambda rng, shape: rng.integers(3, size=shape) * 0.1,
    "one point": lambda rng, shape: np.full(shape, 0.1),
    "sphere": lambda rng, shape: (x := rng.normal(size=shape)) / np.linalg.norm(x, axis=1, keepdims=True),
    "offset float32": lambda rng, shape: (1e4 + rng.normal(size=shape)).astype(np.float32),
}


@pytest.mark.parametrize("distribution", POINT_GENERATORS)
@pytest.mark.parametrize("dimensions", [1, 2, 5, 40])
def test_pruned_objectives_match_brute_force(distribution, dimensions):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        n, k = int(rng.choice([7, 90, 700])), int(rng.integers(2, 6))
        points = POINT_GENERATORS[distribution](rng, (n, dimensions))
        distances = cdist(points, points)
        labels = (distances[:k].argmin(axis=0) if seed % 2 else rng.integers(k, size=n)).astype(np.int32)
        labels[:k] = range(k)
        is_same_cluster = labels[:, None] == labels
        expected = {
            "diameter": distances[is_same_cluster].max(),
            "split": distances[~is_same_cluster].min(),
            "medoids": sum(distances[labels == c][:, labels == c].sum(axis=0).min() for c in range(k)),
        }
        for objective, value in expected.items():
            for problem in (
                Problem(points, k, objective=objective),
                Problem(np.empty((n, 0)), k, objective=objective, distances=distances),
            ):
                assert evaluate_labels(problem, labels).geometric_cost == pytest.approx(value, rel=1e-12, abs=0)


def test_diameter_returns_one_pair_per_cluster_above_threshold():
    points = np.array([[0.0], [1], [10], [13], [20], [22], [25]])
    problem, labels = Problem(points, 3), np.array([0, 0, 1, 1, 2, 2, 2], np.int32)
    assert np.sort(compute_diameter(problem, labels, threshold=2).pairs).tolist() == [[2, 3], [4, 6]]
    below_threshold = compute_diameter(problem, labels, threshold=9)
    assert (below_threshold.distance, len(below_threshold.pairs)) == (5, 0)


def test_empty_clusters_are_evaluated_as_invalid():
    points, labels = np.array([[0.0], [1], [3]]), np.ones(3, np.int32)
    evaluations = [
        evaluate_labels(Problem(points, 3, objective=name), labels) for name in ("diameter", "split", "medoids")
    ]
    assert [(evaluation.geometric_cost, evaluation.is_valid) for evaluation in evaluations] == [
        (3, False),
        (math.inf, False),
        (3, False),
    ]


@pytest.mark.parametrize("objective", ["diameter", "split", "medoids"])
def test_evaluation_raises_when_distance_budget_is_exhausted(objective, monkeypatch):
    rng = np.random.default_rng(0)
    problem = Problem(POINT_GENERATORS["sphere"](rng, (600, 200)), 2, objective=objective)
    monkeypatch.setattr(distance_budget, "_MAX_DISTANCE_COUNT", 100_000)
    with pytest.raises(InputError, match="would take too long"):
        evaluate_labels(problem, rng.integers(2, size=600))
