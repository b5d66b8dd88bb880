"""Correlation clustering by components, and the removal of unsupported merges."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.runtime.context import RunContext
from clp.solvers.correlation.solve import is_decomposable, solve_by_components
from clp.solvers.correlation.splitting import split_disconnected_clusters
from tests.support.metrics import compute_pairwise_f1
from tests.support.partitions import compute_linkage_objectives, compute_linkage_optimum, generate_linkage_problem
from tests.support.scored_pairs import generate_scored_pairs

RULES = "clusters any\nfeatures none\n"
CONTEXT = RunContext(thread_count=1)


def generate_correlation_problem(seed):
    problem = generate_linkage_problem(seed, row_range=(4, 7), soft_probability=0.8)
    points = np.empty((problem.n_rows, 0))
    return replace(problem, points=points, sparse=None, objective="penalty", distance_threshold=0.0, unit=1.0)


def count_must_link_components(result):
    links, labels = result.problem.links, result.labels
    pairs = links.rows[links.is_must_link & (labels[links.rows[:, 0]] == labels[links.rows[:, 1]])]
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(labels),) * 2), directed=False)[0]


def test_components_reach_and_prove_the_brute_force_optimum():
    solved_count = 0
    for seed in range(200):
        problem = generate_correlation_problem(seed)
        contraction = contract_must_links(problem)
        if is_decomposable(problem, contraction) and np.isfinite(optimum := compute_linkage_optimum(problem)):
            result = solve_by_components("auto", problem, contraction, CONTEXT)
            assert compute_linkage_objectives(problem, result.labels[None])[0] == pytest.approx(optimum), seed
            assert result.bound == pytest.approx(optimum), seed
            solved_count += 1
    assert solved_count > 40


def test_splitting_one_cluster_never_raises_the_objective():
    split_count = 0
    for seed in range(200):
        problem = generate_correlation_problem(seed)
        labels = np.zeros(problem.n_rows, np.int32)
        if len(problem.names) <= 1 and (evaluation := evaluate_labels(problem, labels)).is_valid:
            new_labels, _ = split_disconnected_clusters(problem, labels, evaluation, CONTEXT)
            assert compute_linkage_objectives(problem, new_labels[None])[0] <= evaluation.objective + 1e-9, seed
            split_count += new_labels.max() > 0
    assert split_count > 10


@pytest.mark.parametrize(
    ("method", "statement"),
    [
        ("auto", ""),
        ("search", ""),
        ("cpsat", ""),
        ("search", "distinct(source) <= 4"),
        ("auto", 'seed "first": 0'),
        ("search", "outliers 2"),
    ],
)
def test_every_cluster_is_connected_by_must_links(method, statement):
    records, scores, _ = generate_scored_pairs(70, 70)
    result = clp.solve(records, RULES + statement, scores=scores, method=method, effort=0.02)
    assert count_must_link_components(result) == result.k + len(result.outliers)


def test_merge_that_a_limit_forces_is_retained():
    job = clp.check(
        {"id": range(7)}, RULES + "size >= 2\nmust_link(0, 1) soft\nmust_link(2, 3, 4) soft\nmust_link(5, 0) soft"
    ).job
    labels = np.zeros(7, np.int32)
    labels, evaluation = split_disconnected_clusters(job.problem, labels, evaluate_labels(job.problem, labels), CONTEXT)
    assert evaluation.is_valid and evaluation.objective == 0 and sorted(evaluation.sizes) == [3, 4]


def test_search_is_near_the_exact_solution_and_independent_of_threads():
    records, scores, entities = generate_scored_pairs(3_000, 15_000)
    rules = RULES + "size <= 1 per source"
    exact = clp.solve(records, rules, scores=scores)
    drafts = [clp.solve(records, rules, scores=scores, effort=1e-3, threads=threads) for threads in (1, 2)]
    assert (drafts[0].labels == drafts[1].labels).all()
    assert exact.objective - 1e-9 <= drafts[0].objective <= 1.01 * exact.objective
    assert compute_pairwise_f1(entities, exact.labels) > 0.99 and count_must_link_components(exact) == exact.k
