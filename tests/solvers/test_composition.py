"""Alternative limits, distinct values and spread in the annealer and in CP-SAT, against brute force."""

import itertools

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.annealing import assert_terms_match_evaluator
from tests.support.composition_programs import ROW_COUNT, generate_program


def build_rules(seed):
    """Return a table and a program in which, for odd seeds, the first statement is soft."""
    table, k, statements, _ = generate_program(seed)
    statements[0] += " soft" * (seed % 2)
    return table, "\n".join([f"clusters {k}", "features x", "unit 0.5", *statements])


def find_optimum(problem):
    labelings = (np.array((0, *labels)) for labels in itertools.product(range(problem.k), repeat=ROW_COUNT - 1))
    evaluations = (evaluate_labels(problem, labels) for labels in labelings if labels[labels != 0][:1].tolist() == [1])
    return min((evaluation.objective for evaluation in evaluations if evaluation.is_valid), default=None)


def test_annealing_terms_match_evaluator():
    for seed in range(60):
        table, rules = build_rules(seed)
        problem = ground_program(parse_text(rules + "\nmust_link(1, 2)" * (seed % 3 == 0)), to_table(table)).problem
        assert_terms_match_evaluator(problem, seed, move_count=30, has_exact_estimates="clusters(" not in rules)


@pytest.mark.parametrize("seed", range(24))
def test_solvers_reach_brute_force_optimum(seed):
    table, rules = build_rules(seed)
    optimum = find_optimum(ground_program(parse_text(rules), to_table(table)).problem)
    if optimum is None:
        with pytest.raises(clp.Contradiction):
            clp.solve(table, rules)
        return
    proven = clp.solve(table, rules, method="cpsat")
    assert proven.status == "optimal" and proven.objective == pytest.approx(optimum, rel=1e-4)
    assert clp.solve(table, rules, method="search").objective == pytest.approx(optimum, rel=0.05)
