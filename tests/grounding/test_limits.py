"""Limits, as grounded and evaluated, against a reference implementation of docs/language/cluster-limits.md."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from clp.evaluation.evaluator import evaluate_labels
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table

ROW_COUNT = 12
K = 3
OPERATORS = {"<=": operator.le, ">=": operator.ge, "=": operator.eq, "<": operator.lt, ">": operator.gt}


def generate_random_limit(rng, kg, red):
    """Return a limit's text, and an exact predicate of whether a cluster with the given rows satisfies it."""

    def list_present_values(rows):
        return [kg[row] for row in rows if kg[row] is not None]

    def list_red_values(rows):
        return list_present_values(row for row in rows if red[row])

    def compute_mean(values):
        return Fraction(sum(values), len(values)) if values else None

    subject, aggregate, bound_values, total = rng.choice(
        [
            ("size", len, range(9), ROW_COUNT),
            ("count(x if red(x))", lambda rows: sum(red[row] for row in rows), range(5), None),
            ("sum(kg(x) if not missing(kg(x)))", lambda rows: sum(list_present_values(rows)), range(30),
             sum(list_present_values(range(ROW_COUNT)))),
            ("sum(2 * kg(x) - 5 if red(x) and kg(x) >= 0)",
             lambda rows: sum(2 * value - 5 for value in list_red_values(rows)), range(-9, 20), None),
            ("mean(kg(x) if kg(x) >= 0)", lambda rows: compute_mean(list_present_values(rows)), range(9), None),
            ("mean(kg(x) if red(x) and kg(x) >= 0)", lambda rows: compute_mean(list_red_values(rows)), range(9), None),
            ("share(x if red(x))", lambda rows: compute_mean([red[row] for row in rows]), (0, 1), 1),
        ]
    )  # fmt: skip
    bounds = [(str(value), value) for value in bound_values]
    if total is not None and rng.random() < 0.5:
        bounds = [(f"{percent}%", Fraction(percent, 100) * total) for percent in range(0, 101, 25)]
    (lower_text, lower_bound), (upper_text, upper_bound) = sorted(rng.choices(bounds, k=2), key=lambda bound: bound[1])
    symbol = rng.choice([*list(OPERATORS)[: 5 if subject[:4] in ("size", "coun") else 3], "..", ".."])

    def is_satisfied(rows):
        value = aggregate(rows)
        return value is None or (
            lower_bound <= value <= upper_bound if symbol == ".." else OPERATORS[symbol](value, lower_bound)
        )

    return (
        f"{subject} {lower_text}..{upper_text}" if symbol == ".." else f"{subject} {symbol} {lower_text}",
        is_satisfied,
    )


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_limits_match_the_reference(first_seed):
    expected_values = set()
    for rng in map(random.Random, range(first_seed, first_seed + 100)):
        kg = [3, *(rng.choice([None, *range(9)]) for _ in range(ROW_COUNT - 1))]
        red = [True, *(rng.random() < 0.5 for _ in range(ROW_COUNT - 1))]
        text, is_satisfied = generate_random_limit(rng, kg, red)
        is_for_named_cluster = rng.random() < 0.5
        columns = {"f": np.arange(ROW_COUNT), "kg": [math.nan if v is None else v for v in kg], "red": red}
        program = parse_text('features f\nseed "a": 0\n' + text + ' in "a"' * is_for_named_cluster)
        problem = ground_program(program, to_table(columns), k=K).problem
        for _ in range(10):
            labels = np.array([*range(K), *rng.choices(range(K), k=ROW_COUNT - K)], np.int32)
            expected = all(
                is_satisfied(np.flatnonzero(labels == cluster)) for cluster in range(1 if is_for_named_cluster else K)
            )
            assert evaluate_labels(problem, labels).is_valid == expected, (text, is_for_named_cluster, labels)
            expected_values.add(expected)
    assert expected_values == {True, False}


@pytest.mark.parametrize(
    ("limit", "steps"),
    [
        ("size <= 2", 2),
        ("size balanced", 2),
        ("count(x if kg(x) > 1) >= 3", 1),
        ("share(x if kg(x) > 4) <= 50%", 1),
        ("sum(kg) <= 7", (3 + 4) / 3.5),
        ("mean(kg) >= 4", 4 * (4 - 2.5) / 3.5),
    ],
)
def test_soft_limits_cost_their_weight_per_violation_unit(limit, steps):
    job = ground_program(parse_text(f"features kg\nunit 10\n{limit} weight 2"), to_table({"kg": np.arange(1, 7)}), k=2)
    assert evaluate_labels(job.problem, np.array([0, 0, 0, 0, 1, 1], np.int32)).penalty == pytest.approx(20 * steps)
