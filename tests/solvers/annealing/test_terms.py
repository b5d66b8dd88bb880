"""The annealer's incremental costs and its data structures."""

from dataclasses import replace

import numpy as np
import pytest

from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints
from tests.support.annealing import assert_terms_match_evaluator, generate_annealing_problem
from tests.support.small_problems import build_link_problem


@pytest.mark.parametrize("first_seed", range(4))
def test_terms_match_evaluator_on_random_problems(first_seed):
    for seed in range(first_seed, 160, 4):
        problem = generate_annealing_problem(seed)
        if not (problem.max_outliers and any(limit.kind == "balanced" for limit in problem.limits)):
            assert_terms_match_evaluator(problem, seed, move_count=25, max_listed_pairs=1000 * (seed % 3))


@pytest.mark.parametrize(("row_count", "weight"), [(30, 1.5), (30, HARD), (150, 0.5)])
def test_link_table_matches_evaluator_on_dense_and_sparse_graphs(row_count, weight):
    rng = np.random.default_rng(row_count)
    pairs = np.column_stack(np.triu_indices(row_count, 1))
    pairs = rng.permutation(pairs)[: 10 * row_count]
    split = 0 if weight == HARD else len(pairs) // 2
    problem = build_link_problem(np.empty((row_count, 0)), 4, pairs[:split], pairs[split:], weight, unit=1.0)
    assert_terms_match_evaluator(replace(problem, objective="penalty"))


def test_hashed_set_counts_match_evaluator():
    row_count, k = 3000, 450
    sets = RaggedArray.from_keys(np.arange(row_count) // 5, row_count // 5)
    cliques = GroupConstraints(0, False, sets, np.ones(len(sets), np.int32))
    sets = RaggedArray.from_keys(np.arange(row_count) % 40, 40)
    groups = GroupConstraints(0, True, sets, np.ones(40, np.int32), np.full(row_count, 0.25))
    problem = build_link_problem(np.empty((row_count, 0)), k, unit=1.0, group_constraints=(cliques, groups))
    assert_terms_match_evaluator(replace(problem, objective="penalty"), move_count=200)


def test_medoid_costs_match_evaluator_on_large_clusters():
    points = np.random.default_rng(0).normal(size=(60, 3))
    problem = build_link_problem(points, 3, [(0, 1), (1, 2), (5, 6)], objective="medoids")
    assert_terms_match_evaluator(problem, move_count=200, has_exact_estimates=False)
