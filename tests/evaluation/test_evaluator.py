import numpy as np
import pytest

from clp.evaluation.evaluator import evaluate_labels
from tests.support.small_problems import (
    build_link_problem,
    compute_penalties,
    compute_sse_per_labeling,
    enumerate_labelings,
    generate_limit_problem,
    generate_random_problem,
)


@pytest.mark.parametrize("generate_problem", [generate_random_problem, generate_limit_problem])
@pytest.mark.parametrize("seed", range(60))
def test_evaluation_matches_brute_force(seed, generate_problem):
    problem = generate_problem(seed, soft_probability=0.8)
    labelings = enumerate_labelings(problem)[::7][:40]
    expected_sse = compute_sse_per_labeling(problem, labelings)
    penalties = compute_penalties(problem, labelings)
    for labels, sse, penalty in zip(labelings, expected_sse, penalties, strict=True):
        evaluation = evaluate_labels(problem, labels)
        assert evaluation.sse == pytest.approx(sse)
        assert evaluation.is_valid == np.isfinite(penalty)
        if evaluation.is_valid:
            assert evaluation.penalty == pytest.approx(penalty)


def test_empty_cluster_is_invalid():
    assert not evaluate_labels(build_link_problem(np.eye(3), 3), np.array([0, 0, 1])).is_valid


def test_sse_is_accurate_under_large_offset():
    points = np.random.default_rng(0).normal(size=(50, 3))
    labels = np.arange(50) % 2
    shifted = evaluate_labels(build_link_problem(points + 1e9, 2), labels)
    assert shifted.sse == pytest.approx(evaluate_labels(build_link_problem(points, 2), labels).sse, rel=1e-6)
