"""A range of k under `features none`."""

from dataclasses import replace

import numpy as np
import pytest

import clp
from clp.problem.solver_result import OPTIMAL_GAP
from tests.support.small_problems import compute_penalties, enumerate_labelings


@pytest.mark.parametrize(("seed", "method"), [(0, "auto"), (1, "exact"), (2, "auto")])
def test_chosen_k_has_the_least_penalty_and_the_bound_covers_the_range(seed, method):
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(6, 1)
    scores = {"a": first, "b": second, "probability": rng.uniform(0.05, 0.95, len(first))}
    result = clp.solve({"id": range(6)}, "clusters 1..6\nfeatures none", scores=scores, method=method, effort=0.2)
    problems = [replace(result.problem, k=k) for k in range(1, 7)]
    optima = [compute_penalties(problem, enumerate_labelings(problem)).min() for problem in problems]
    assert result.k == 1 + np.argmin(optima) and result.objective == pytest.approx(min(optima))
    assert (result.bound or 0) <= min(optima) + 1e-9
    assert method != "exact" or result.gap <= OPTIMAL_GAP


def test_infeasible_counts_are_skipped_and_ties_go_to_the_smallest():
    result = clp.solve({"id": range(6)}, "clusters 1..5\nfeatures none\ncannot_link(0, 1, 2)")
    assert (result.k, result.status, result.job.learned.k_criterion) == (3, "optimal", "penalty")


def test_infeasible_range_is_a_conflict():
    with pytest.raises(clp.Contradiction):
        clp.solve({"id": range(7)}, "clusters 2..3\nfeatures none\nsize = 3")
