"""Every prover and heuristic against brute force. benchmarks/exact_solvers.py runs many more seeds."""

import math

import numpy as np
import pytest

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers import portfolio
from clp.solvers.bottleneck import split
from clp.solvers.dispatch import run_method
from tests.support.brute_force import (
    EXACT_SOLVERS,
    OBJECTIVES,
    compute_best_objective,
    generate_edge_case_problem,
    generate_limit_outlier_problem,
    is_optimum_proven,
    matches_brute_force,
)
from tests.support.small_problems import build_link_problem

GENERATORS = [generate_edge_case_problem, generate_limit_outlier_problem]


def solve_problem(method, problem):
    return run_method(method, problem, contract_must_links(problem), RunContext())


@pytest.mark.parametrize("generate_problem", GENERATORS)
@pytest.mark.parametrize("prover", EXACT_SOLVERS)
def test_provers_match_brute_force(prover, generate_problem):
    seeds = range(25)
    failing_seeds = [seed for seed in seeds if not is_optimum_proven(prover, generate_problem, seed)]
    assert failing_seeds == []


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_auto_proves_tiny_problems(objective):
    for seed in range(100, 106):
        problem = generate_limit_outlier_problem(seed, objective)
        assert matches_brute_force(problem, solve_problem("auto", problem)), seed


@pytest.mark.parametrize("generate_problem", GENERATORS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_bound_is_valid_when_work_budget_is_exhausted(objective, generate_problem):
    for seed in range(200, 212):
        problem = generate_problem(seed, objective)
        contraction = contract_must_links(problem)
        incumbent = portfolio._find_incumbent(problem, contraction, WorkBudget(RunContext()), None)[0]
        if incumbent.labels is None:
            continue
        budget = WorkBudget(RunContext(), 2e-4 * 3 ** (seed % 4))
        solver_result = portfolio._run_prover("cpsat", problem, contraction, incumbent.labels, budget)
        optimum = compute_best_objective(problem)
        sign = -1 if objective == "split" else 1
        assert evaluate_labels(problem, solver_result.labels).is_valid
        assert solver_result.bound is None or sign * solver_result.bound <= sign * optimum + 1e-8 * optimum


@pytest.mark.parametrize("generate_problem", GENERATORS)
@pytest.mark.parametrize("objective", OBJECTIVES[1:])
def test_heuristics_are_feasible_and_usually_optimal(objective, generate_problem):
    is_optimal = []
    for seed in range(14):
        problem = generate_problem(seed, objective)
        if (optimum := compute_best_objective(problem)) < math.inf:
            solver_result = run_method("search", problem, contract_must_links(problem, 1000 * (seed % 2)), RunContext())
            evaluation = evaluate_labels(problem, solver_result.labels)
            assert evaluation.is_valid
            is_optimal.append(evaluation.objective == pytest.approx(optimum, rel=1e-3))
    assert np.mean(is_optimal) >= (0.9 if generate_problem is generate_edge_case_problem else 0.5)


def test_one_cluster_with_outliers_has_no_trivial_bound():
    points = np.random.default_rng(0).normal(size=(400, 2))
    problem = Problem(points, 1, max_outliers=5)
    assert solve_problem("auto", problem).bound is None


def test_split_search_isolates_few_rows_when_distance_budget_is_zero(monkeypatch):
    rng = np.random.default_rng(0)
    problem = build_link_problem(
        rng.normal(size=(300, 12)), 3, cannot_links=rng.permutation(300)[:20], objective="split"
    )
    optimum = evaluate_labels(problem, solve_problem("exact", problem).labels).objective
    monkeypatch.setattr(split, "compute_linear_distance_budget", lambda problem: 0)
    evaluation = evaluate_labels(problem, solve_problem("search", problem).labels)
    assert evaluation.is_valid
    assert evaluation.objective == optimum
    assert evaluation.sizes.max() > 250
