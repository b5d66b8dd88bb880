"""Limits that are nearly equalities: the enumeration of clusters, the exact cover and the subset exchanges."""

import itertools

import numpy as np
import pytest

import clp
from clp.graph.contraction import contract_must_links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.annealing import restarts
from clp.solvers.annealing.formulation import build_formulation
from clp.solvers.annealing.packing.cluster_enumeration import enumerate_clusters
from clp.solvers.annealing.packing.narrow_limits import find_narrow_limits
from clp.solvers.annealing.packing.repair import close_surplus_clusters
from tests.support.annealing import generate_planted_problem
from tests.support.small_problems import add_limit


def find_problem_limits(problem):
    return find_narrow_limits(contract_must_links(problem).linear_limits, np.ones(problem.k, np.bool_))


@pytest.mark.parametrize("cluster_size", [2, 3, 4, 5])
def test_enumeration_matches_brute_force(cluster_size):
    problem, _ = generate_planted_problem(cluster_size, 20, cluster_size, 2, 0.04)
    subsets = np.array(list(itertools.combinations(range(problem.n_rows), cluster_size)))
    deviations = [np.abs(limit.values[subsets].mean(axis=1) - 50) for limit in problem.limits[1:]]
    clusters, _ = enumerate_clusters(find_problem_limits(problem), 1.0, RunContext())
    assert sorted(clusters.tolist()) == subsets[np.max(deviations, axis=0) <= 2].tolist()


def test_both_sides_of_a_mean_share_an_axis_and_wide_limits_have_none():
    assert np.count_nonzero(find_problem_limits(generate_planted_problem(1, 60, 4, 3, 0.01)[0]).axis_scales) == 3
    assert find_problem_limits(generate_planted_problem(1, 60, 4, 3, 0.5)[0]) is None


@pytest.mark.parametrize(
    ("repair_name", "cluster_size", "limit_count"), [("repair_by_exact_cover", 3, 3), ("repair_by_exchanges", 6, 2)]
)
def test_repair_satisfies_equalities_with_seeds_and_cannot_links(repair_name, cluster_size, limit_count, monkeypatch):
    problem, planted_labels = generate_planted_problem(0, 240, cluster_size, limit_count, 0)
    data = {"x": problem.points[:, 0], "team": planted_labels, "role": np.zeros(240, int)}
    data["role"][np.argsort(planted_labels, kind="stable")] = np.arange(240) % (10 * cluster_size)
    rules = f"clusters {problem.k}\nfeatures x\nsize = {cluster_size}\ndifferent(x, y) if role(x) = role(y)\n"
    for name, limit in zip("abc", problem.limits[1:], strict=False):
        data[name], rules = limit.values, f"{rules}sum({name}) = {50 * cluster_size}\n"
    solutions, repair = [], getattr(restarts, repair_name)

    def record_repair(*arguments, **keywords):
        solutions.append(repair(*arguments, **keywords))
        return solutions[-1]

    monkeypatch.setattr(restarts, repair_name, record_repair)
    result = clp.solve(data, rules + 'seed "first": 7', method="search", effort=0.1, threads=1)
    assert result.status == "feasible"
    assert any(solution.violation == 0 for solution in solutions)


def test_clusters_beyond_what_a_minimum_size_allows_are_closed():
    problem = add_limit(Problem(np.zeros((10, 1)), 10, distance_threshold=1.0), "size", 1, 3)
    formulation = build_formulation(problem, contract_must_links(problem))
    labels = close_surplus_clusters(formulation, np.array([0, 0, 0, 0, 1, 1, 2, 2, 5, 7], np.int32))
    assert np.bincount(labels).tolist() == [4, 3, 3]
