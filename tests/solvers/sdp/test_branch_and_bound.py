"""The semidefinite prover, against brute force and on problems with a known optimum."""

import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from clp.diagnostics.errors import Span
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints, LabelConstraints, Statement
from clp.problem.definition import Problem
from clp.problem.solver_result import OPTIMAL_GAP, SolverResult
from clp.runtime.context import RunContext
from clp.solvers.sdp import branch_and_bound
from clp.solvers.sdp.node import BranchDecision, build_root_node
from clp.solvers.sdp.prove import check_applicability, prove_bound
from clp.solvers.sdp.relaxation import AdmmIterate, SdpRelaxation
from tests.support.small_problems import (
    add_limit,
    build_link_problem,
    compute_penalties,
    compute_sse_per_labeling,
    enumerate_labelings,
    generate_random_problem,
)

RULE_STATEMENT = Statement("rule", Span("rules.clp", 1), "rule", 1.0)


def enumerate_feasible_labelings(problem):
    """Return every feasible labeling and its objective, in ascending order of objective."""
    labelings = enumerate_labelings(problem)
    costs = compute_sse_per_labeling(problem, labelings) + compute_penalties(problem, labelings)
    order = np.argsort(costs)[: np.isfinite(costs).sum()]
    return labelings[order], costs[order]


@functools.cache
def generate_case(seed, **options):
    problem = generate_random_problem(seed, row_range=(4, 7), k_range=(2, 4), **options)
    return problem, *enumerate_feasible_labelings(problem)


def iterate_feasible_cases(seed_count, **options):
    for seed in range(seed_count):
        problem, labelings, costs = generate_case(seed, **options)
        if len(costs):
            yield problem, labelings, costs


def run_prover(problem, labels, work=10.0, context=None):
    """Return the prover's result from the incumbent `labels`, and the objective of its labels."""
    incumbent = SolverResult("search", np.asarray(labels, np.int32))
    solver_result = prove_bound(problem, contract_must_links(problem), context or RunContext(), incumbent, work)
    evaluation = evaluate_labels(problem, solver_result.labels)
    assert evaluation.is_valid
    return solver_result, evaluation.objective


def assert_optimum_is_proven(problem, labels, optimum):
    solver_result, objective = run_prover(problem, labels)
    assert objective * (1 - OPTIMAL_GAP) <= solver_result.bound <= optimum * (1 + 1e-9) + 1e-13 * (optimum < 1e-13)


def generate_three_blobs(row_count):
    true_labels = np.arange(row_count) % 3
    return np.random.default_rng(0).normal(size=(row_count, 3)) + 3 * np.eye(3)[true_labels], true_labels


@pytest.fixture
def disable_rounding(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "round_relaxation", lambda node, z: None)


@pytest.mark.parametrize("soft_probability", [0.0, 0.5, 1.0])
def test_prover_proves_optimum_from_worst_incumbent(soft_probability):
    for problem, labelings, costs in iterate_feasible_cases(80, soft_probability=soft_probability):
        assert_optimum_is_proven(problem, labelings[-1], costs[0])


@pytest.mark.usefixtures("disable_rounding")
def test_bound_is_valid_at_every_work_limit():
    # Without rounding the incumbent stays poor, so it cannot cap a bound that is too high.
    suboptimal_count = 0
    for (problem, labelings, costs), work in itertools.product(iterate_feasible_cases(50), (0, 0.002, 0.01, 0.04, 0.1)):
        solver_result, objective = run_prover(problem, labelings[-1], work)
        assert 0 <= solver_result.bound <= costs[0] + 1e-10
        suboptimal_count += objective > costs[0] + 1e-6
    assert suboptimal_count > 100


@pytest.mark.usefixtures("disable_rounding")
@pytest.mark.parametrize("memory_limits", [{}, {"_MAX_STORED_BYTES": 0, "_MAX_QUEUED_NODES": 2}])
def test_branching_finds_optimum_without_rounding(monkeypatch, memory_limits):
    for name, value in {"_ITERATIONS_PER_ROUND": 2, "_MAX_STALL_ROUNDS": 1, **memory_limits}.items():
        monkeypatch.setattr(branch_and_bound, name, value)
    for problem, labelings, costs in iterate_feasible_cases(50):
        assert_optimum_is_proven(problem, labelings[-1], costs[0])


def test_child_node_cost_matches_brute_force():
    rng = np.random.default_rng(0)
    for problem, labelings, costs in iterate_feasible_cases(100):
        contraction = contract_must_links(problem)
        index = rng.integers(len(costs))
        node = build_root_node(problem, contraction, RunContext())
        labels = contraction.blocks.contract_labels(labelings[index])
        while node.open_pairs.any():
            first, second = rng.choice(np.argwhere(node.open_pairs))
            is_must_link = labels[first] == labels[second]
            node = node.apply_decision(BranchDecision(first, second, is_must_link)).prune_pairs(costs[index] + 1e-9)
            if is_must_link:
                labels = np.delete(labels, second)
            assert node.compute_cost(labels) == pytest.approx(costs[index], abs=1e-9)


def test_prover_bounds_and_assigns_empty_anchors():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        label_constraints = LabelConstraints.from_arrays([0], 0, False, HARD, 0, 1)
        for row in range(1, 7):
            soft_label = LabelConstraints.from_arrays([row], row % 3, rng.random() < 0.7, 1.0, 0, 1)
            label_constraints = label_constraints.concatenate_constraints(soft_label)
        points = rng.normal(size=(7, 2))
        names = ("a", "b", "c")
        problem = Problem(points, 3, (RULE_STATEMENT,), label_constraints=label_constraints, names=names, unit=1.5)
        labelings, costs = enumerate_feasible_labelings(problem)
        assert_optimum_is_proven(problem, labelings[-1], costs[0])


def test_size_limit_tightens_bound_without_exceeding_optimum():
    points = np.array([[0.0], [0.1], [0.2], [0.3], [0.4], [0.5], [3.0], [3.2]])
    problem = build_link_problem(points, 2)
    labelings, costs = enumerate_feasible_labelings(problem)
    balanced_optimum = costs[labelings.sum(axis=1) == 4][0]
    problem = add_limit(problem, "size", 1, 4, 4)
    node = build_root_node(problem, contract_must_links(problem), RunContext())
    relaxation = SdpRelaxation(node, costs[-1], AdmmIterate.from_labels(node, labelings[0]))
    bounds = []
    for _ in range(20):
        for _ in range(20):
            relaxation.run_iteration()
        bounds.append(relaxation.update_bound())
        relaxation.separate_cuts()
    assert 0.99 * balanced_optimum < max(bounds) <= balanced_optimum


@pytest.mark.parametrize(
    ("k", "options", "labels"), [(1, {}, [0] * 6), (5, {"must_links": [(0, 1)]}, [0, 0, 1, 2, 3, 4])]
)
def test_bound_is_exact_when_only_one_partition_exists(k, options, labels):
    points, _ = generate_three_blobs(6)
    solver_result, objective = run_prover(build_link_problem(points, k, **options), labels)
    assert solver_result.bound == objective > 0


@pytest.mark.parametrize("k", [3, 5])
def test_prover_proves_zero_objective_on_duplicate_rows(k):
    problem = build_link_problem(np.repeat([[0.1], [0.7], [1.3]], 30, axis=0), k)
    solver_result, objective = run_prover(problem, np.arange(90) % k)
    assert solver_result.bound == objective < 1e-25


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e8)])
def test_proof_is_invariant_to_scale_and_offset(scale, offset):
    points, true_labels = generate_three_blobs(45)
    _, optimum = run_prover(build_link_problem(points, 3), true_labels)
    solver_result, objective = run_prover(build_link_problem(points * scale + offset, 3), true_labels, work=1)
    assert objective / scale**2 == pytest.approx(optimum)
    assert solver_result.bound >= objective * (1 - OPTIMAL_GAP)


def test_distant_row_and_large_weight_preserve_precision():
    points, true_labels = generate_three_blobs(45)
    _, optimum = run_prover(build_link_problem(points, 3, must_links=[(0, 1)]), np.r_[0, 0, true_labels[2:]])
    problem = build_link_problem(np.r_[points, [[1e9, 0, 0]]], 4, must_links=[(0, 1)], weight=1e8, unit=1.0)
    assert_optimum_is_proven(problem, np.arange(46) % 4, optimum)


def test_prover_closes_gap_with_noisy_soft_links_within_work_limit():
    points, true_labels = generate_three_blobs(90)
    rng = np.random.default_rng(1)
    pairs = np.array([rng.choice(90, 2, replace=False) for _ in range(60)])
    is_flipped = np.arange(60) < 6
    is_must_link = (true_labels[pairs[:, 0]] == true_labels[pairs[:, 1]]) ^ is_flipped
    problem = build_link_problem(points, 3, pairs[is_must_link], pairs[~is_must_link], weight=1.0, unit=8.0)
    solver_result, objective = run_prover(problem, true_labels, work=3)
    assert evaluate_labels(problem, solver_result.labels).penalty > 0
    assert solver_result.bound >= objective * (1 - OPTIMAL_GAP)


def test_prover_is_independent_of_blas_thread_count_and_restores_it():
    points, true_labels = generate_three_blobs(200)
    bounds = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count, "blas"):
            expected_info = threadpool_info()
            solver_result, _ = run_prover(build_link_problem(points, 3), true_labels, work=0.1)
            bounds.append(solver_result.bound)
            assert threadpool_info() == expected_info
    assert bounds[0] == bounds[1] > 0


def test_interrupted_proof_returns_last_reported_bound():
    points, true_labels = generate_three_blobs(120)
    reports = []

    def stop_at_second_report(activity, fraction_done):
        reports.append(activity)
        if len(reports) == 2:
            context.stop_event.set()

    context = RunContext(report_progress=stop_at_second_report)
    solver_result, objective = run_prover(build_link_problem(points, 3), true_labels, math.inf, context)
    assert len(reports) == 2
    assert f"bound {solver_result.bound:.6g}, gap" in reports[-1]
    assert 0 < solver_result.bound < objective * (1 - OPTIMAL_GAP)


def test_applicability_check_names_limit_and_value():
    def get_reason(problem):
        return check_applicability(problem, contract_must_links(problem))

    small_problem = build_link_problem(np.zeros((1000, 1)), 2)
    large_problem = build_link_problem(np.zeros((50_000, 1)), 2)
    all_rows = RaggedArray.from_arrays([np.arange(1000)])
    soft_group = GroupConstraints(0, True, all_rows, np.ones(1, np.int32), np.ones(1000))
    dense_problem = dataclasses.replace(small_problem, statements=(RULE_STATEMENT,), group_constraints=(soft_group,))
    assert get_reason(small_problem) is None
    assert "at most 2,000 blocks, got 50,000" in get_reason(large_problem)
    assert "sum of squares" in get_reason(dataclasses.replace(small_problem, objective="diameter"))
    assert "at most 4,000 soft pairs, got 499,500" in get_reason(dense_problem)
