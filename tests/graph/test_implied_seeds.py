"""`convert_links_to_seeds` against brute force."""

import itertools

import numpy as np
import pytest

from clp.graph.implied_seeds import convert_links_to_seeds
from clp.problem.constraints import Links
from clp.problem.definition import Problem


def list_feasible_partitions(problem):
    labels = np.array(list(itertools.product(range(problem.k), repeat=problem.n_rows)))
    links, seeds = problem.links, problem.label_constraints
    is_feasible = ((labels[:, links.rows[:, 0]] == labels[:, links.rows[:, 1]]) == links.is_must_link).all(axis=1)
    is_feasible &= ((labels[:, seeds.rows] == seeds.clusters) == seeds.is_positive).all(axis=1)
    return {(row[:, None] == row).tobytes() for row in labels[is_feasible]}


@pytest.mark.parametrize("k", [2, 3])
def test_conversion_preserves_feasible_partitions(k):
    rng = np.random.default_rng(k)
    converted_count = 0
    for _ in range(60):
        truth = rng.integers(k, size=7)
        pairs = rng.permutation(list(itertools.combinations(range(7), 2)))[: rng.integers(1, 14)]
        problem = Problem(np.zeros((7, 1)), k, links=Links.from_arrays(pairs, truth[pairs[:, 0]] == truth[pairs[:, 1]]))
        converted = convert_links_to_seeds(problem)
        converted_count += converted is not problem
        assert list_feasible_partitions(converted) == list_feasible_partitions(problem)
    assert 10 < converted_count < 60
