"""Limits, row weights and outliers in the search."""

import dataclasses
import math

import numpy as np
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.report.result_text import format_result
from tests.support.generators import generate_blobs_with_outliers, generate_capacity_instance
from tests.support.search import search_labels
from tests.support.small_problems import add_limit, compute_optimum, generate_blob_problem, generate_limit_problem


def test_search_reaches_the_optimum_of_tiny_problems_with_limits():
    feasible_count = optimal_count = 0
    for seed in range(90):
        problem = generate_limit_problem(seed)
        optimum = compute_optimum(problem)
        labels = search_labels(problem, thread_count=1)
        assert (labels is None) == math.isinf(optimum), seed
        if labels is not None:
            evaluation = evaluate_labels(problem, labels)
            assert evaluation.is_valid and evaluation.objective >= optimum - 1e-9, seed
            feasible_count += 1
            optimal_count += evaluation.objective <= optimum + 1e-6
    assert optimal_count >= 0.98 * feasible_count > 40


@pytest.mark.parametrize("row_count", [601, 30_001])
def test_search_satisfies_balanced_sizes_and_links_at_any_thread_count(row_count):
    problem, _ = generate_blob_problem(row_count, 6, spread=2, link_count=row_count // 10)
    problem = add_limit(problem, "balanced", 1)
    labels = search_labels(problem, thread_count=1)
    assert evaluate_labels(problem, labels).is_valid and np.ptp(np.bincount(labels)) == 1
    assert (labels == search_labels(problem, thread_count=2)).all()


def test_search_satisfies_a_tight_capacity():
    table, capacity, must_links, cannot_links = generate_capacity_instance(0, 400, 8)
    result = clp.solve(
        table, f"clusters 8\nsum(demand) <= {capacity}", must_link=must_links, cannot_link=cannot_links, method="search"
    )
    assert np.bincount(result.labels, table["demand"]).max() <= capacity
    assert "satisfied; per cluster" in format_result(result)


def test_row_weights_are_equivalent_to_duplicate_rows():
    problem, _ = generate_blob_problem(60, 4, spread=3)
    repeat_counts = np.random.default_rng(0).integers(1, 9, 60)
    weighted = dataclasses.replace(problem, row_weights=repeat_counts.astype(float))
    repeated = dataclasses.replace(problem, points=np.repeat(problem.points, repeat_counts, axis=0))
    expected_sse = evaluate_labels(repeated, search_labels(repeated)).sse
    assert evaluate_labels(weighted, search_labels(weighted)).sse == pytest.approx(expected_sse)


@pytest.mark.parametrize("row_count", [600, 20_000])
def test_distant_rows_become_outliers_unless_hard_constrained(row_count):
    points, outlier_rows = generate_blobs_with_outliers(row_count, 4, 5, 1)
    rules = f"clusters 5\noutliers 5%\nmust_link(0, {outlier_rows[0]})"
    result = clp.solve(points, rules, method="search")
    assert set(outlier_rows[1:]) < set(result.outliers) and result.labels[outlier_rows[0]] == result.labels[0] >= 0
    assert result.to_frame()["cluster"].null_count() == len(outlier_rows)
    assert f"and {len(outlier_rows):,} outliers" in format_result(result)
    assert clp.score(points, rules, result).objective == pytest.approx(result.objective)
    assert clp.score(points, rules.replace("5%", "1%"), result).status == "invalid"


def test_limits_exclude_outliers():
    points, outlier_rows = generate_blobs_with_outliers(400, 2, 4, 2)
    result = clp.solve(points, "clusters 4\noutliers 20\nsize balanced", method="search")
    assert [cluster.size for cluster in result.clusters] == [95] * 4
    assert result.outliers.tolist() == outlier_rows.tolist()
