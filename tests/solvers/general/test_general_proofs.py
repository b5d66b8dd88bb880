"""The general CP-SAT prover against brute force, with no help from a heuristic."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.constraints import HARD, Links
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.dispatch import run_method
from clp.solvers.general.solve import solve_general_problem
from tests.support.brute_force import compute_best_objective, generate_limit_outlier_problem
from tests.support.small_problems import add_limit, build_link_problem


def solve_without_search(problem):
    def return_start(_problem, _contraction, _context, start):
        return SolverResult("search", start)

    return solve_general_problem("exact", problem, contract_must_links(problem), RunContext(0), return_start)


def compute_best_loss(problem):
    """Return the minimum loss over every allowed k; infinite if `problem` is infeasible."""
    counts = [problem.k] if problem.distance_threshold is None else range(max(len(problem.names), 1), problem.k + 1)
    objective = "variance" if problem.objective in ("penalty", "diversity") else problem.objective
    optima = [
        compute_best_objective(replace(problem, k=k, objective=objective), problem.objective == "diversity")
        for k in counts
    ]
    sign = -1 if problem.objective == "split" else 1
    losses = [
        sign * optimum + k * problem.cluster_cost
        for k, optimum in zip(counts, optima, strict=True)
        if optimum < math.inf
    ]
    return min(losses, default=math.inf)


def assert_optimum_is_proven(problem, solver_result):
    expected = compute_best_loss(problem)
    assert solver_result.is_infeasible == (expected == math.inf)
    if expected < math.inf:
        evaluation = evaluate_labels(problem, solver_result.labels)
        bound = -solver_result.bound if problem.is_maximized else solver_result.bound
        assert evaluation.is_valid
        assert bound <= expected + 1e-9
        assert (
            evaluation.loss - bound
            <= 1e-4 * (evaluation.geometric_cost + evaluation.cluster_count_cost + evaluation.penalty) + 1e-9
        )


@pytest.mark.parametrize(
    ("objective", "distance_threshold"),
    [
        *itertools.product(["variance", "medoids", "penalty"], [None, 1.0]),
        *itertools.product(["diversity", "diameter", "split"], [None]),
    ],
)
def test_every_objective_matches_brute_force(objective, distance_threshold):
    for seed in range(8):
        problem = generate_limit_outlier_problem(seed, objective)
        points = problem.points[:, :0] if objective == "penalty" else problem.points
        problem = replace(problem, points=points, distance_threshold=distance_threshold)
        assert_optimum_is_proven(problem, solve_without_search(problem))


@pytest.mark.parametrize("objective", ["variance", "diversity"])
def test_equal_sizes_match_brute_force(objective):
    points = np.random.default_rng(0).normal(size=(9, 2))
    problem = add_limit(build_link_problem(points, 3, [(0, 1)], [(2, 3)], objective=objective), "balanced", 1)
    assert_optimum_is_proven(problem, solve_without_search(problem))


def test_clique_partitioning_matches_brute_force():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        pairs = np.column_stack(np.triu_indices(6, 1))[rng.random(15) < 0.8]
        is_must_link = rng.random(len(pairs)) < 0.5
        weights = np.where(~is_must_link & (rng.random(len(pairs)) < 0.2), HARD, rng.uniform(0.1, 3, len(pairs)))
        problem = build_link_problem(np.empty((6, 0)), 6, objective="penalty", distance_threshold=0.0, unit=1.0)
        problem = replace(problem, links=Links.from_arrays(pairs, is_must_link, weights))
        assert_optimum_is_proven(problem, solve_without_search(problem))


def test_method_cpsat_supports_a_free_k():
    problem = build_link_problem(np.random.default_rng(1).normal(size=(6, 2)), 6, [], [(0, 1)], distance_threshold=1.5)
    assert_optimum_is_proven(problem, run_method("cpsat", problem, contract_must_links(problem), RunContext(0)))


@pytest.mark.parametrize("objective", ["minimize diameter", "maximize split"])
def test_search_optimizes_a_bottleneck_under_a_global_constraint(objective):
    rng = np.random.default_rng(3)
    data = {"u": rng.exponential(size=14), "v": rng.normal(size=14), "team": list("abcdabcdabcdab")}
    rules = f"clusters 3\nfeatures u, v\ndistinct(team) <= 3\n{objective}"
    search_result, exact_result = (clp.solve(data, rules, method=method) for method in ("search", "exact"))
    assert exact_result.status == "optimal"
    assert search_result.objective == pytest.approx(exact_result.objective)
