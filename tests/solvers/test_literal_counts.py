"""Rules over the clustering in the evaluator, the annealer and CP-SAT, against their definition and brute force."""

import itertools

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.evaluation.global_constraints import evaluate_global_constraint
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.annealing import assert_terms_match_evaluator
from tests.support.cluster_rule_programs import generate_program
from tests.support.planted_schools import find_school_errors, generate_school, write_school


def ground_problem(table, rules):
    return ground_program(parse_text(rules), to_table(table)).problem


def find_optimum(problem):
    clusters = range(-problem.max_outliers, problem.k)
    labelings = (
        labels
        for labels in itertools.product(clusters, repeat=problem.n_rows)
        if labels.count(-1) <= problem.max_outliers and len({*labels, -1}) == problem.k + 1
        if problem.k == 2 or labels.index(1) < labels.index(2)
    )
    evaluations = (evaluate_labels(problem, np.array(labels, np.int32)) for labels in labelings)
    return min((evaluation.objective for evaluation in evaluations if evaluation.is_valid), default=None)


def test_evaluator_matches_definition():
    rng = np.random.default_rng(0)
    for seed in range(150):
        table, rules, checks = generate_program(seed)
        problem = ground_problem(table, rules)
        first_statement = len(problem.statements) - len(checks)
        for labels in rng.integers(-1, problem.k, (8, problem.n_rows), np.int32):
            amounts = [0.0] * len(checks)
            for constraint in problem.global_constraints:
                violation = evaluate_global_constraint(constraint, problem, labels)
                amounts[constraint.statement - first_statement] += violation.amount
            assert amounts == [compute_violation(labels.tolist()) for _, compute_violation in checks], rules


def test_annealing_terms_match_evaluator():
    for seed in range(80):
        problem = ground_problem(*generate_program(seed)[:2])
        has_exact_estimates = not any(len(constraint.formulas.nodes) for constraint in problem.global_constraints)
        assert_terms_match_evaluator(problem, seed, move_count=30, has_exact_estimates=has_exact_estimates)


@pytest.mark.parametrize("seed", range(24))
def test_solvers_reach_brute_force_optimum(seed):
    table, rules, _ = generate_program(seed, row_count=5)
    optimum = find_optimum(ground_problem(table, rules))
    if optimum is None:
        with pytest.raises(clp.Contradiction):
            clp.solve(table, rules)
        return
    proven = clp.solve(table, rules, method="cpsat")
    assert proven.status == "optimal" and proven.objective == pytest.approx(optimum, rel=1e-4)
    assert clp.solve(table, rules, method="search").objective == pytest.approx(optimum, rel=0.05)


def test_search_gives_every_pupil_a_friend(tmp_path):
    school = generate_school(0, class_count=4)
    assert not find_school_errors(school, school.planted_labels)
    result = clp.solve(school.pupils, write_school(school, tmp_path), method="search", effort=0.3)
    assert not find_school_errors(school, result.labels)
