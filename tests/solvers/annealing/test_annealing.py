"""The annealer against brute force, planted solutions and other exact references."""

import math
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.annealing.cluster_pool import ClusterPool
from clp.solvers.annealing.partition import build_partition
from clp.solvers.annealing.recombination import recombine_clusters
from clp.solvers.annealing.solve import run_annealing
from clp.solvers.search_selection import should_anneal
from tests.support.annealing import compute_least_loss, generate_annealing_problem, generate_planted_problem
from tests.support.small_problems import add_limit, build_link_problem


def anneal_labels(problem, start=None, **settings):
    return run_annealing(problem, contract_must_links(problem), RunContext(**settings), start).labels


@pytest.mark.parametrize("first_seed", range(4), ids=["variance", "medoids", "diversity", "penalty"])
def test_annealing_matches_brute_force(first_seed):
    for seed in range(first_seed, 48, 4):
        problem = generate_annealing_problem(seed)
        labels, optimum = anneal_labels(problem, thread_count=1, effort=0.5), compute_least_loss(problem)
        assert (labels is None) == math.isinf(optimum)
        if labels is not None:
            evaluation = evaluate_labels(problem, labels)
            assert evaluation.is_valid
            assert evaluation.loss == pytest.approx(optimum, abs=1e-9)


@pytest.mark.parametrize(
    ("row_count", "cluster_size", "limit_count", "slack"), [(120, 4, 1, 0.01), (100, 2, 3, 0), (600, 100, 3, 0)]
)
def test_annealing_satisfies_planted_tight_limits(row_count, cluster_size, limit_count, slack):
    problem, planted_labels = generate_planted_problem(1, row_count, cluster_size, limit_count, slack)
    evaluation = evaluate_labels(problem, anneal_labels(problem, effort=0.1))
    assert evaluation.is_valid
    assert evaluation.sse <= evaluate_labels(problem, planted_labels).sse + 1e-9


def test_pairs_across_two_sides_match_the_optimal_assignment():
    points = np.random.default_rng(0).normal(size=(80, 2))
    problem = add_limit(add_limit(Problem(points, 40), "size", 1, 2, 2), "count", np.arange(80) < 40, 1, 1)
    costs = cdist(points[:40], points[40:], "sqeuclidean") / 2
    sse = evaluate_labels(problem, anneal_labels(problem, effort=0.3)).sse
    assert sse == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-4)


def test_result_does_not_depend_on_the_thread_count():
    rng = np.random.default_rng(0)
    problem = add_limit(
        Problem(rng.normal(size=(90, 2)), 15, objective="medoids"), "sum", rng.integers(1, 9, 90), high=30
    )
    first, second = (anneal_labels(problem, thread_count=count, effort=0.05) for count in (1, 2))
    assert evaluate_labels(problem, first).is_valid
    np.testing.assert_array_equal(first, second)


def test_stopped_search_returns_a_feasible_start_and_nothing_else():
    problem, planted_labels = generate_planted_problem(0, 200, 4, 2, 0)
    stop_event = threading.Event()
    stop_event.set()
    assert anneal_labels(problem, stop_event=stop_event) is None
    np.testing.assert_array_equal(anneal_labels(problem, planted_labels, stop_event=stop_event), planted_labels)


def test_recombination_takes_the_better_half_of_each_solution():
    problem = Problem(np.zeros((8, 1)), 4)
    partition = build_partition(contract_must_links(problem).blocks, np.ones(4, np.bool_))
    first, second = np.array([0, 0, 1, 1, 2, 2, 3, 3], np.int32), np.array([0, 1, 0, 1, 2, 3, 2, 3], np.int32)
    pool = ClusterPool(8)
    pool.add_clusters(first, np.ones(4, np.bool_), np.array([1.0, 1, 5, 5]))
    pool.add_clusters(second, np.ones(4, np.bool_), np.array([5.0, 5, 1, 1]))
    labels = recombine_clusters([pool], partition, first, WorkBudget(RunContext(), 1.0))
    assert sorted(np.flatnonzero(labels == cluster).tolist() for cluster in range(4)) == [
        [0, 1],
        [2, 3],
        [4, 6],
        [5, 7],
    ]


def test_annealing_is_selected_only_where_limits_decide():
    geometric = build_link_problem(np.random.default_rng(0).normal(size=(400, 2)), 5, [(0, 1)], [(2, 3)])
    balanced = add_limit(geometric, "balanced", 1)
    problems = [geometric, balanced, replace(balanced, k=100), replace(balanced, objective="medoids")]
    assert [should_anneal(problem, contract_must_links(problem)) for problem in problems] == [False, False, True, True]


def test_free_k_takes_lower_limits_and_outliers():
    data = {"x": [0, 0.1, 0.2, 5, 5.1, 5.2, 5.3, 40]}
    labels = clp.solve(data, "clusters any within 2\nscale none\nsize >= 3\noutliers 1", method="search").labels
    assert labels.tolist() == [labels[0]] * 3 + [1 - labels[0]] * 4 + [-1]


def test_anticlustering_unit_is_the_cost_of_a_random_swap():
    points = np.random.default_rng(0).normal(size=(24, 2))
    rules = "clusters 4\nscale none\nmaximize variance\nmust_link(1, 2) soft"
    result = clp.solve(points, rules, method="search", effort=0.1)
    assert result.job.problem.unit == pytest.approx(4 * points.var(axis=0).sum() / 6)
    assert np.bincount(result.labels).tolist() == [6] * 4


def test_many_anticlusters_are_balanced_and_have_nearly_equal_means():
    points = np.random.default_rng(0).normal(size=(610, 3))
    labels = clp.solve(points, "clusters 60\nscale none\nmaximize variance", method="search", effort=0.001).labels
    sizes = np.bincount(labels)
    means = np.column_stack([np.bincount(labels, column) / sizes for column in points.T])
    assert np.ptp(sizes) == 1
    assert means.std(axis=0).max() < 0.1  # a random deal gives 0.31


def test_unknown_result_names_the_violated_limit_and_the_effort():
    problem, _ = generate_planted_problem(0, 2400, 4, 3, 0)
    data = {name: limit.values for name, limit in zip("abc", problem.limits[1:], strict=True)}
    rules = "clusters 600\nfeatures none\nsize = 4\nsum(a) = 200\nsum(b) = 200\nsum(c) = 200"
    with pytest.raises(clp.NoSolution, match=r"(?s)stopped at its work limit.*violates.*sum\(a\) = 200.*--effort"):
        clp.solve(data, rules, method="search", effort=0.001)
