"""The general CP-SAT model and its encoder interface, against brute force."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.problem.global_constraints import GlobalConstraint
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.clustering_model import ClusteringModel
from clp.solvers.cpsat.minimization import minimize_cost
from tests.support.brute_force import compute_best_objective, generate_limit_outlier_problem

MAX_COST = 1000.0


def build_model(problem):
    return ClusteringModel(problem, contract_must_links(problem), RunContext(0), max_cost=MAX_COST)


def solve_model(model):
    return minimize_cost(model.builder, *model.collect_costs(), WorkBudget(RunContext(0)), MAX_COST)


@pytest.mark.parametrize("is_k_free", [False, True])
def test_minimum_cost_is_the_minimum_penalty(is_k_free):
    for seed in range(60):
        problem = generate_limit_outlier_problem(seed, "variance")
        problem = replace(problem, points=problem.points * 0, distance_threshold=1.0 if is_k_free else None)
        counts = range(max(len(problem.names), 1), problem.k + 1) if is_k_free else [problem.k]
        expected = min(compute_best_objective(replace(problem, k=k)) + k * problem.cluster_cost for k in counts)
        model = build_model(problem)
        values, bound = solve_model(model)
        assert (values is None) == (expected == math.inf), seed
        if values is not None:
            evaluation = evaluate_labels(problem, model.decode_row_labels(values))
            assert evaluation.is_valid, seed
            assert evaluation.objective == pytest.approx(expected, abs=1e-3), seed
            assert expected - 1e-3 <= bound + model.constant_cost <= expected + 1e-9, seed


@pytest.mark.parametrize(
    ("weight", "coefficients", "lower_bound", "upper_bound"),
    [
        (HARD, [3, -2, 5], Fraction(5, 2), 4),
        (HARD, [10**30, 10**30 + 1, -(10**30)], 1, 10**30),
        (2.0, [3, -2, 5], 2.5, 4),
        (2.0, [math.pi, -math.e, 0.1], 0.0, 1.0),
    ],
)
def test_bound_sum_matches_its_definition(weight, coefficients, lower_bound, upper_bound):
    problem = Problem(np.zeros((5, 1)), 2, names=("a", "b"), unit=1.5)
    for bits in itertools.product([False, True], repeat=3):
        model = build_model(problem)
        literals = np.array([model.row_literals[0, 0], ~model.row_literals[1, 0], model.row_literals[2, 1]])
        model.builder.add_bool_or(np.where(bits, literals, ~literals)[:, None])
        model.create_encoder(weight).bound_sum(literals, coefficients, lower_bound, upper_bound)
        total = sum(itertools.compress(coefficients, bits))
        excess = max(total - upper_bound, lower_bound - total, 0)
        values, bound = solve_model(model)
        if weight == HARD:
            assert (values is None) == (excess > 0)
        else:
            assert bound == pytest.approx(excess * weight * problem.unit, abs=1e-6)


def test_unknown_constraint_kind_raises():
    problem = Problem(np.zeros((3, 1)), 2, global_constraints=(GlobalConstraint(statement=0),))
    with pytest.raises(TypeError, match="no CP-SAT encoder for GlobalConstraint"):
        build_model(problem)
