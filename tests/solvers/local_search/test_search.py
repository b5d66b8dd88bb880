"""The local search under pairwise constraints, against brute force and planted clusterings."""

import dataclasses
import math

import numpy as np
import pytest
lazy from scipy.optimize import linear_sum_assignment

from clp.diagnostics.errors import Span
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints, LabelConstraints, Statement
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.local_search import search_problem
from clp.solvers.local_search.coloring import find_coloring
from clp.solvers.local_search.solve import run_search
from clp.solvers.weight_unit import ensure_weight_unit
from tests.support.metrics import is_same_partition
from tests.support.search import search_labels
from tests.support.small_problems import (
    build_link_problem,
    compute_optimum,
    generate_blob_problem,
    generate_random_problem,
)


def add_group_constraint(problem, is_must_link, sets, signs=None, weight=None):
    signs = np.ones(len(sets), np.int32) if signs is None else np.array(signs, np.int32)
    weights = None if weight is None else np.full(len(sets.indices), weight)
    groups = GroupConstraints(len(problem.statements), is_must_link, sets, signs, weights)
    statements = (*problem.statements, Statement("rule", Span("rules.clp", 2), "a rule"))
    return dataclasses.replace(problem, statements=statements, group_constraints=(*problem.group_constraints, groups))


@pytest.mark.parametrize("max_listed_pairs", [0, 1000])
def test_search_reaches_the_optimum_of_tiny_problems(max_listed_pairs):
    feasible_count = optimal_count = 0
    for seed in range(300):
        problem = generate_random_problem(seed)
        optimum = compute_optimum(problem)
        labels = search_labels(problem, max_listed_pairs, thread_count=1)
        assert (labels is None) == math.isinf(optimum), seed
        if labels is not None:
            evaluation = evaluate_labels(problem, labels)
            assert evaluation.is_valid, seed
            assert evaluation.objective >= optimum - 1e-9
            feasible_count += 1
            optimal_count += evaluation.objective <= optimum + 1e-6
    assert optimal_count >= 0.98 * feasible_count > 100


def test_coloring_agrees_with_brute_force():
    for seed in range(150):
        problem = generate_random_problem(seed, soft_probability=0.1)
        contraction = contract_must_links(problem)
        coloring = find_coloring(contraction, RunContext())
        assert (coloring is None) == math.isinf(compute_optimum(problem)), seed
        assert (
            coloring is None or evaluate_labels(problem, contraction.blocks.expand_labels(coloring, problem.k)).is_valid
        )


@pytest.mark.parametrize("mean_degree", [3, 4.5, 6, 12])
def test_search_satisfies_dense_cannot_links_on_random_points(mean_degree):
    rng = np.random.default_rng(1)
    truth = rng.integers(3, size=400)
    pairs = rng.integers(400, size=(int(300 * mean_degree), 2))
    problem = build_link_problem(
        rng.normal(size=(400, 2)), 3, cannot_links=pairs[truth[pairs[:, 0]] != truth[pairs[:, 1]]]
    )
    assert evaluate_labels(problem, search_labels(problem)).is_valid


@pytest.mark.parametrize(("row_count", "k"), [(300, 4), (1500, 20), (30_000, 5)])
def test_labels_are_independent_of_the_thread_count(row_count, k):
    problem, _ = generate_blob_problem(row_count, k, spread=2.5, link_count=row_count)
    assert (search_labels(problem, thread_count=1) == search_labels(problem, thread_count=3)).all()


@pytest.mark.parametrize("row_count", [300, 30_000])
@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_labels_are_invariant_to_scale_and_offset(row_count, factor, offset):
    problem, _ = generate_blob_problem(row_count, 5, dimensions=4, spread=3, link_count=row_count // 2)
    problem = dataclasses.replace(problem, links=dataclasses.replace(problem.links, weights=np.ones(row_count // 2)))
    transformed = dataclasses.replace(problem, points=problem.points * factor + offset)
    assert is_same_partition(search_labels(ensure_weight_unit(problem)), search_labels(ensure_weight_unit(transformed)))


@pytest.mark.parametrize("k", [1, 2, 7, 12])
def test_no_cluster_is_empty_with_duplicate_rows_and_constant_columns(k):
    problem = ensure_weight_unit(Problem(np.array([[0.0, 5], [1, 5]] * 6), k))
    evaluation = evaluate_labels(problem, search_labels(problem))
    assert evaluation.is_valid
    assert evaluation.sse == pytest.approx(3 if k == 1 else 0)
    assert problem.unit > 0


def test_search_finds_clusters_below_single_precision_resolution():
    truth = np.arange(200) % 4
    points = np.array([0, 10, 1e10, 1e10 + 10])[truth] + np.random.default_rng(0).normal(size=200)
    assert is_same_partition(search_labels(Problem(points[:, None], 4)), truth)


def test_sampling_finds_a_small_distant_cluster():
    problem, truth = generate_blob_problem(60_000, 4, dimensions=8)
    problem.points[:3] += 500
    truth[:3] = 4
    assert is_same_partition(search_labels(dataclasses.replace(problem, k=5)), truth)


@pytest.mark.parametrize("row_count", [200, 30_000])
def test_soft_seeds_determine_cluster_names(row_count):
    problem, truth = generate_blob_problem(row_count, 3, dimensions=6)
    seed_rows = np.arange(30)
    label_constraints = LabelConstraints.from_arrays(seed_rows, truth[seed_rows], weights=1.0)
    problem = ensure_weight_unit(
        dataclasses.replace(problem, label_constraints=label_constraints, names=("a", "b", "c"))
    )
    assert (search_labels(problem) == truth).all()


@pytest.mark.parametrize("group_count", [30, 4000])
def test_cliques_of_size_k_get_a_near_optimal_assignment(group_count):
    problem, _ = generate_blob_problem(group_count * 12, 12, spread=2)
    problem = add_group_constraint(
        problem, False, RaggedArray.from_keys(np.arange(group_count * 12) // 12, group_count)
    )
    evaluation = evaluate_labels(problem, search_labels(problem))
    costs = ((problem.points[:, None] - evaluation.centers) ** 2).sum(axis=2).reshape(group_count, 12, 12)
    assert evaluation.is_valid
    assert evaluation.sse <= 1.002 * sum(cost[linear_sum_assignment(cost)].sum() for cost in costs)


@pytest.mark.parametrize("row_count", [300, 30_000])
def test_search_separates_rows_with_different_keys(row_count):
    problem, _ = generate_blob_problem(row_count, 6)
    keys = np.arange(row_count) % 4
    sets = RaggedArray.from_parts([RaggedArray.from_arrays([np.arange(row_count)]), RaggedArray.from_keys(keys, 4)])
    problem = add_group_constraint(problem, False, sets, [1, -1, -1, -1, -1])
    assert evaluate_labels(problem, search_labels(problem)).is_valid


def test_search_improves_the_initial_labels():
    problem, truth = generate_blob_problem(400, 6, spread=3, link_count=600)
    labels = run_search(
        problem, contract_must_links(problem), RunContext(), initial_labels=truth.astype(np.int32)
    ).labels
    assert evaluate_labels(problem, labels).sse < evaluate_labels(problem, truth).sse


@pytest.mark.parametrize("row_count", [500, 40_000])
def test_search_returns_feasible_labels_after_the_deadline(row_count):
    problem, _ = generate_blob_problem(row_count, 8, spread=3, link_count=row_count)
    assert evaluate_labels(problem, search_labels(problem, deadline=0.0)).is_valid


def test_weight_unit_is_eight_variances_on_separated_isotropic_clusters():
    problem, _ = generate_blob_problem(5000, 4, dimensions=20, spread=0.5)
    assert ensure_weight_unit(problem).unit == pytest.approx(8 * 0.5**2, rel=0.15)


@pytest.mark.parametrize(("row_count", "k", "dimensions"), [(20_000, 300, 16), (6000, 40, 400)])
def test_search_recovers_all_clusters_at_large_k_or_dimension(row_count, k, dimensions):
    problem, truth = generate_blob_problem(row_count, k, dimensions, link_count=row_count)
    labels = search_labels(problem, thread_count=1)
    assert is_same_partition(labels, truth)
    assert (labels == search_labels(problem, thread_count=2)).all()


def test_zero_copy_search_gives_the_same_partition_and_preserves_the_points(monkeypatch):
    problem, _ = generate_blob_problem(30_000, 6, dimensions=8, spread=3, link_count=30_000)
    problem = dataclasses.replace(problem, points=problem.points.astype(np.float32))
    expected_labels = search_labels(problem)
    original_points = problem.points.copy()
    monkeypatch.setattr(search_problem, "_MIN_ZERO_COPY_CELLS", 0)
    assert search_problem.Normalization.from_points(problem.points, can_skip_copy=True).is_identity
    assert is_same_partition(search_labels(problem), expected_labels)
    assert (problem.points == original_points).all()
