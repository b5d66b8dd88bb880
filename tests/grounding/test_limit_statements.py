"""`balanced`, `per`, `!=`, `or`, `distinct` and `clusters(...)`, as grounded and evaluated."""

from dataclasses import replace

import numpy as np
import pytest

from clp.evaluation.evaluator import evaluate_labels
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.composition_programs import ROW_COUNT, generate_program

DATA = {"x": [1, 2, 3, 4, 5, 6], "kg": [1, 1, 1, 1, 2, 6], "team": list("aabbcc")}


def ground_rules(rules, data=DATA):
    return ground_program(parse_text(rules), to_table(data))


def test_evaluator_matches_direct_meaning_of_random_statements():
    verdicts = []
    for seed in range(150):
        table, k, statements, is_satisfied = generate_program(seed)
        problem = ground_rules("\n".join([f"clusters {k}", "features x", *statements]), table).problem
        rng = np.random.default_rng(seed)
        for _ in range(8):
            labels = rng.permutation(np.append(np.arange(k), rng.integers(k, size=ROW_COUNT - k)))
            verdicts.append(is_satisfied(labels.tolist()))
            assert evaluate_labels(problem, labels).is_valid == verdicts[-1], (statements, labels)
    assert 0.1 < np.mean(verdicts) < 0.9


def test_balance_follows_the_cluster_count():
    problem = ground_rules("clusters 2..4\nsum(kg) balanced within 50%").problem
    bounds = [replace(problem, k=k).limits[0].compute_bounds(6, k) for k in (2, 3)]
    assert bounds == [(3, 9), (2, 6)]


@pytest.mark.parametrize(
    ("statement", "penalty"),
    [("distinct(team) <= 1", 3), ("size = 1 or size >= 6", 3), ("clusters(x if x(x) > 0) <= 1 per team", 2)],
)
def test_soft_statement_costs_its_weight_per_unit_of_violation(statement, penalty):
    problem = ground_rules(f"clusters 2\nunit 1\n{statement} weight 2").problem
    assert evaluate_labels(problem, np.array([0, 0, 0, 1, 0, 1])).penalty == 2 * penalty


def test_at_most_one_per_value_is_grounded_to_cannot_link_groups():
    problem = ground_rules("clusters 2\nsize <= 1 per team").problem
    assert (len(problem.group_constraints), problem.limits, problem.global_constraints) == (1, (), ())


def test_per_and_distinct_columns_are_not_default_features():
    job = ground_rules("clusters 2\nsize <= 2 per team\ndistinct(kg) <= 2")
    assert [feature.name for feature in job.features.fitted_features] == ["x"]


def test_new_keywords_remain_valid_column_names():
    job = ground_rules(
        "clusters 2\nsum(distinct) <= 9\nsize <= 3 per per", {"x": [1, 2], "distinct": [1, 2], "per": [1, 1]}
    )
    assert len(job.problem.limits) == 2
