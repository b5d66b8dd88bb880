"""`clusters any within D` against brute force, and on large, dense and sparse inputs."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints
from clp.runtime.context import RunContext
from clp.solvers.dp_means.solve import solve_dp_means
from tests.support.generators import generate_misspelled_names, generate_records
from tests.support.metrics import compute_pairwise_f1
from tests.support.partitions import compute_linkage_objectives, compute_linkage_optimum, generate_linkage_problem
from tests.support.small_problems import add_limit, build_link_problem

CONTEXT = RunContext(thread_count=1)


def build_free_k_problem(points, distance_threshold, **fields):
    unit = distance_threshold**2 / 2
    return build_link_problem(points, len(points), distance_threshold=distance_threshold, unit=unit, **fields)


def add_source_cannot_links(problem, sources):
    sets = RaggedArray.from_keys(sources, int(sources.max()) + 1)
    return replace(problem, group_constraints=(GroupConstraints(0, False, sets, np.ones(len(sets), np.int32)),))


def search_feasible_labels(problem, context=CONTEXT):
    labels = solve_dp_means("search", problem, contract_must_links(problem), context).labels
    assert evaluate_labels(problem, labels).is_valid
    return labels


def count_clusters(problem, context=CONTEXT):
    return len(evaluate_labels(problem, search_feasible_labels(problem, context)).sizes)


def test_tiny_problems_match_brute_force():
    feasible_count = optimal_count = 0
    for seed in range(100):
        problem = generate_linkage_problem(seed, row_range=(4, 7))
        optimum = compute_linkage_optimum(problem)
        if not np.isfinite(optimum):
            continue
        contraction = contract_must_links(problem, max_listed_pairs=0)
        exact_result = solve_dp_means("exact", problem, contraction, CONTEXT)
        search_result = solve_dp_means("search", problem, contraction, CONTEXT)
        labelings = np.array([exact_result.labels, search_result.labels])
        exact_objective, search_objective = compute_linkage_objectives(problem, labelings)
        assert exact_objective == pytest.approx(optimum) == exact_result.bound, seed
        assert evaluate_labels(problem, search_result.labels).is_valid, seed
        assert search_result.bound is None
        feasible_count += 1
        optimal_count += search_objective <= optimum + 1e-9
    assert optimal_count >= 0.98 * feasible_count > 50


def test_counted_soft_sets_cost_the_same_as_explicit_pairs():
    rng = np.random.default_rng(0)
    for seed in range(10):
        sets = RaggedArray.from_arrays([np.arange(12), rng.choice(12, 7, replace=False)])
        weights = rng.uniform(0, 0.4, 12)[sets.indices]
        group_constraints = GroupConstraints(0, seed % 2 == 0, sets, np.array([1, -1], np.int32), weights)
        problem = build_free_k_problem(rng.normal(size=(12, 2)), 1.5, group_constraints=(group_constraints,))
        counted_contraction = contract_must_links(problem, max_listed_pairs=0)
        assert len(counted_contraction.counted_sets.sets) == 2
        counted_bound = solve_dp_means("exact", problem, counted_contraction, CONTEXT).bound
        explicit_bound = solve_dp_means("exact", problem, contract_must_links(problem), CONTEXT).bound
        assert counted_bound == pytest.approx(explicit_bound)


def test_two_isolated_rows_merge_only_within_the_distance_threshold():
    points = np.array([[100.0 * pair + side * (0.99 if pair % 2 else 1.01)] for pair in range(50) for side in (0, 1)])
    labels = clp.solve(points + 1e9, "clusters any within 1\nscale none").labels.reshape(-1, 2)
    assert ((labels[:, 0] == labels[:, 1]) == np.arange(50) % 2).all()


def test_record_linkage_matches_the_ground_truth_objective_at_any_thread_count():
    points, sources, entities = generate_records(12_000, 4_800, noise=0.1)
    problem = add_source_cannot_links(build_free_k_problem(points, 0.7), sources)
    labels = search_feasible_labels(problem)
    assert evaluate_labels(problem, labels).objective <= evaluate_labels(problem, entities).objective
    assert compute_pairwise_f1(entities, labels) > 0.97
    assert (search_feasible_labels(problem, RunContext(thread_count=3)) == labels).all()


def test_search_links_high_dimensional_records():
    points, sources, entities = generate_records(3_000, 1_200, noise=0.15, dimensions=40)
    problem = add_source_cannot_links(build_free_k_problem(points, 3.0), sources)
    assert compute_pairwise_f1(entities, search_feasible_labels(problem)) > 0.99


def test_search_links_misspelled_names():
    names, entities = generate_misspelled_names(3_000, 1_200)
    result = clp.solve({"name": names}, "clusters any within 1.15\nfeatures text(name, chars)")
    assert compute_pairwise_f1(entities, result.labels) > 0.9


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_duplicate_rows_form_one_cluster_per_value(storage):
    expected_labels = np.arange(4_000) % 5
    points = 10 * np.eye(5)[expected_labels]
    problem = build_free_k_problem(points, 1.0, sparse=sparse.csr_array(points) if storage == "sparse" else None)
    labels = search_feasible_labels(problem)
    assert len(evaluate_labels(problem, labels).sizes) == 5
    assert compute_pairwise_f1(expected_labels, labels) == 1


def test_duplicate_rows_are_matched_across_sources():
    sources = np.arange(2_000) // 1_000
    problem = add_source_cannot_links(build_free_k_problem(0.1 * sources[:, None], 1.0), sources)
    assert count_clusters(problem) <= 1_005


def test_duplicate_rows_fill_clusters_to_the_size_limit():
    problem = add_limit(build_free_k_problem(np.zeros((2_000, 2)), 1.0), "size", 1, high=10)
    assert count_clusters(problem) <= 210


def test_large_distance_threshold_yields_large_clusters():
    rng = np.random.default_rng(0)
    expected_labels = rng.integers(4, size=4_000)
    points = 7 * np.eye(4)[expected_labels] + rng.normal(size=(4_000, 4))
    assert compute_pairwise_f1(expected_labels, search_feasible_labels(build_free_k_problem(points, 60.0))) > 0.999
    assert count_clusters(build_free_k_problem(points, 1e4)) == 1


def test_soft_must_link_rule_merges_distant_rows():
    sets = RaggedArray.from_keys(np.arange(3_000) % 3, 3)
    group_constraints = GroupConstraints(0, True, sets, np.ones(3, np.int32), np.full(3_000, 1_000.0))
    points = np.random.default_rng(0).normal(size=(3_000, 2))
    problem = build_free_k_problem(points, 0.5, group_constraints=(group_constraints,))
    assert evaluate_labels(problem, search_feasible_labels(problem)).penalty == 0


def test_interrupted_search_returns_feasible_labels():
    stop_event = threading.Event()

    def stop_after_first_merge_round(activity, fraction_done):
        if activity == "merging":
            stop_event.set()

    points, sources, _ = generate_records(2_000, 800)
    context = RunContext(thread_count=1, stop_event=stop_event, report_progress=stop_after_first_merge_round)
    problem = add_source_cannot_links(build_free_k_problem(points, 1.0), sources)
    assert 800 < count_clusters(problem, context) < 2_000
