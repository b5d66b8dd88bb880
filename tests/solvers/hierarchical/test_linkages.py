"""The linkages against SciPy and against their definitions."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from clp.diagnostics.errors import InputError
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints, LabelConstraints
from clp.runtime.context import RunContext
from clp.solvers.hierarchical import agglomerate, memory_check
from clp.solvers.hierarchical.build_tree import build_constrained_dendrogram, build_dendrogram
from clp.solvers.hierarchical.cut_tree import solve_hierarchical
from clp.solvers.hierarchical.merge_state import AVERAGE
from clp.solvers.methods import HIERARCHICAL_METHODS, LINKAGES
from tests.support.generators import split_by_truth
from tests.support.reference_hierarchy import (
    compute_squared_linkage,
    convert_to_distance_matrix,
    iterate_constrained_problems,
    list_cluster_rows,
    matches_reference_tree,
)
from tests.support.small_problems import (
    add_limit,
    build_link_problem,
    compute_optimum,
    generate_limit_problem,
    generate_random_problem,
)


def build_tree(method, problem, thread_count=1):
    context = RunContext(thread_count=thread_count)
    return build_constrained_dendrogram(method, problem, contract_must_links(problem), context)


def solve_by_linkage(method, problem, **context_options):
    return solve_hierarchical(method, problem, contract_must_links(problem), RunContext(**context_options))


def sample_true_links(truth, link_count, rng):
    pairs = np.array([rng.choice(len(truth), 2, replace=False) for _ in range(link_count)])
    return split_by_truth(pairs, truth)


@pytest.fixture(params=["points", "points_then_matrix"])
def merge_strategy(request, monkeypatch):
    """Merge on the points until the end, or switch to a matrix partway."""

    def should_switch_to_matrix(linkage, row_count, cluster_count, work):
        return request.param == "points_then_matrix" and linkage <= AVERAGE and cluster_count < 0.7 * row_count

    monkeypatch.setattr(agglomerate, "_WORK_PER_CALL", 2000)
    monkeypatch.setattr(agglomerate, "_SMALL_ROW_COUNT_THRESHOLD", 0)
    monkeypatch.setattr(agglomerate, "_BLOCKED_SIZE_THRESHOLD", 1)
    monkeypatch.setattr(agglomerate, "_should_switch_to_matrix", should_switch_to_matrix)


POINT_GENERATORS = {
    "two_dimensions": lambda rng: rng.normal(size=(1300, 2)),
    "many_dimensions": lambda rng: rng.normal(size=(300, 37)),
    "large_offset": lambda rng: rng.normal(size=(300, 3)) + 1e9,
    "tiny_scale": lambda rng: rng.normal(size=(300, 3)) * 1e-30,
    "mixed_scales": lambda rng: rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-9, 9, (300, 1)),
    "tight_clusters": lambda rng: rng.normal(size=(300, 3)) * 1e-6 + rng.normal(size=(5, 3))[rng.integers(5, size=300)],
    "duplicates": lambda rng: rng.normal(size=(90, 3))[rng.integers(90, size=400)],
}


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("distribution", POINT_GENERATORS)
def test_heights_and_cuts_match_scipy(method, distribution, merge_strategy):
    points = POINT_GENERATORS[distribution](np.random.default_rng(0))
    tree = build_tree(method, build_link_problem(points, 2))
    expected = hierarchy.linkage(points, method)
    assert hierarchy.is_valid_linkage(tree.linkage)
    np.testing.assert_allclose(tree.heights, expected[:, 2], rtol=1e-7)
    if distribution != "duplicates":
        assert (tree.linkage[:, [0, 1, 3]] == expected[:, [0, 1, 3]]).all()
    for height in np.sort(expected[:, 2])[[-60, -9, -2]] * (1 + 1e-6):
        expected_labels = hierarchy.fcluster(expected, height, "distance")
        assert list_cluster_rows(tree.cut_tree(height=height)) == list_cluster_rows(expected_labels)


@pytest.mark.parametrize("method", LINKAGES)
def test_ties_match_scipy_on_small_inputs_and_every_merge_is_minimal(method, merge_strategy):
    problem = build_link_problem(np.random.default_rng(1).integers(4, size=(24, 2)), 2)
    default_tree = build_dendrogram(method, problem, contract_must_links(problem), RunContext())
    assert (default_tree.linkage == hierarchy.linkage(problem.points, method)).all()
    tree = build_tree(method, problem)
    distances = cdist(problem.points, problem.points)
    rows_of_node = {row: [row] for row in range(24)}
    for merge, ((left, right), height) in enumerate(zip(tree.children, tree.heights, strict=True)):
        costs = {
            (first, second): compute_squared_linkage(
                method, problem, distances, rows_of_node[first], rows_of_node[second]
            )
            for first, second in itertools.combinations(sorted(rows_of_node), 2)
        }
        assert height**2 == pytest.approx(costs[left, right]) == pytest.approx(min(costs.values()))
        rows_of_node[24 + merge] = rows_of_node.pop(left) + rows_of_node.pop(right)


@pytest.mark.parametrize("method", HIERARCHICAL_METHODS)
def test_constrained_tree_matches_the_reference(method, merge_strategy):
    for problem in itertools.islice(iterate_constrained_problems(), 20):
        assert matches_reference_tree(method, problem)


@pytest.mark.parametrize("method", HIERARCHICAL_METHODS)
@pytest.mark.parametrize("weight", [math.inf, 0.7])
def test_points_and_distance_matrix_give_equal_trees_at_any_thread_count(method, weight, merge_strategy):
    rng = np.random.default_rng(3)
    points = rng.normal(size=(2200 if method == "single" else 500, 4))
    problem = build_link_problem(points, 4, *sample_true_links(points.argmax(axis=1), 400, rng), weight, unit=0.3)
    sets = RaggedArray.from_arrays([np.flatnonzero(points[:, axis] > 3) for axis in range(4)])
    problem = replace(problem, group_constraints=(GroupConstraints(0, False, sets, np.ones(4, np.int32)),))
    problem = add_limit(problem, "size", 1, high=len(points) // 4)
    tree = build_tree(method, problem)
    np.testing.assert_allclose(tree.heights, build_tree(method, convert_to_distance_matrix(problem)).heights, atol=1e-7)
    assert (tree.linkage == build_tree(method, problem, thread_count=2).linkage).all()
    evaluation = evaluate_labels(replace(problem, k=tree.n_trees), tree.cut_tree(tree.n_trees))
    assert not evaluation.hard_violation_counts.any()


@pytest.mark.parametrize("seed", range(4))
def test_single_linkage_handles_soft_must_links_without_a_matrix(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=1700)
    points = rng.normal(size=(1700, 3)) + 5 * np.eye(4, 3)[truth]
    noisy_labels = np.where(rng.random(1700) < 0.2, rng.integers(4, size=1700), truth)
    problem = build_link_problem(
        points, 4, *sample_true_links(noisy_labels, 300 * (1 + seed), rng), 1.0, unit=0.1**seed
    )
    expected = build_tree("single", convert_to_distance_matrix(problem))
    monkeypatch.setattr(memory_check, "_get_memory_budget", lambda: 1000)
    tree = build_tree("single", problem)
    np.testing.assert_allclose(tree.heights, expected.heights, atol=1e-7)
    assert list_cluster_rows(tree.cut_tree(9)) == list_cluster_rows(expected.cut_tree(9))


@pytest.mark.parametrize("method", ["single", "ward", "ccl"])
def test_cut_is_feasible_whenever_the_problem_is(method):
    repaired_count = 0
    for seed in range(60):
        if seed % 3 == 0:
            problem = generate_limit_problem(seed, soft_probability=0)
        else:
            problem = generate_random_problem(seed, soft_probability=0.3)
        if compute_optimum(problem) < math.inf:
            solver_input = convert_to_distance_matrix(problem) if seed % 2 else problem
            solver_result = solve_by_linkage(method, solver_input, thread_count=1)
            assert evaluate_labels(problem, solver_result.labels).is_valid
            repaired_count += bool(solver_result.notes)
    assert repaired_count


def test_blocked_cut_is_repaired_by_reverting_few_merges():
    centers = np.array([0, 1, 10, 30])
    points = (centers.repeat(5) + np.tile(np.arange(5) / 100, 4))[:, None]
    problem = build_link_problem(points, 2, cannot_links=[(0, 10), (10, 15), (15, 5)])
    assert build_tree("average", problem).n_trees == 3
    solver_result = solve_by_linkage("average", problem)
    assert list_cluster_rows(solver_result.labels) == [[*range(5), *range(15, 20)], [*range(5, 15)]]
    assert "blocked merging at 3 clusters" in solver_result.notes[0]


def test_soft_seeds_determine_cluster_names_and_may_be_violated():
    points = np.array([[0.0], [0.1], [0.2], [9.0], [9.1], [9.2]])
    seeds = LabelConstraints.from_arrays([5, 3, 4, 0, 1, 2], [1, 0, 0, 1, 1, 1], True, 1.0)
    problem = replace(build_link_problem(points, 2, unit=1.0), label_constraints=seeds, names=("far", "near"))
    assert solve_by_linkage("ward", problem).labels.tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("generate_points", [make_moons, functools.partial(make_circles, factor=0.5)])
def test_must_link_propagation_recovers_nonconvex_clusters(generate_points):
    points, truth = generate_points(300, noise=0.05, random_state=0)
    problem = build_link_problem(points, 2, *sample_true_links(truth, 100, np.random.default_rng(0)))
    assert adjusted_rand_score(truth, solve_by_linkage("ccl", problem).labels) > 0.95


@pytest.mark.parametrize("method", HIERARCHICAL_METHODS)
def test_tree_handles_duplicate_rows_zero_weights_and_a_single_row(method, merge_strategy):
    must_links = [] if method == "ccl" else [(0, 1)]
    assert not build_tree(method, build_link_problem(np.ones((5000, 2)), 1, must_links)).heights.any()
    assert build_tree(method, build_link_problem([[1.0]], 1)).linkage.shape == (0, 4)
    problem = build_link_problem([[0.0], [0.1], [5.0], [5.2]], 2, row_weights=np.array([0.0, 1, 1, 0]))
    assert build_tree(method, problem).cut_tree(2).tolist() == [0, 0, 1, 1]


def test_expired_deadline_gives_no_labels():
    problem = build_link_problem(np.random.default_rng(0).normal(size=(50, 2)), 2, [(0, 1)])
    for method in HIERARCHICAL_METHODS:
        assert solve_by_linkage(method, problem, deadline=0).labels is None


def test_oversized_matrix_is_rejected_only_for_methods_that_need_one(monkeypatch):
    monkeypatch.setattr(memory_check, "_get_memory_budget", lambda: 1000)
    monkeypatch.setattr(agglomerate, "_SMALL_ROW_COUNT_THRESHOLD", 0)
    problem = build_link_problem(np.random.default_rng(0).normal(size=(50, 2)), 2, [(0, 1)])
    with pytest.raises(InputError, match="use `ward` or `complete`"):
        build_tree("ccl", problem)
    assert all(build_tree(method, problem).n_trees == 1 for method in LINKAGES)
