"""`centers fixed`, and `radius` to a fixed center or a medoid."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import clp
from clp.graph.contraction import contract_must_links
from clp.grounding.ground_program import ground_program
from clp.runtime.context import RunContext
from clp.solvers.center_assignment import assign_to_centers
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.annealing import assert_terms_match_evaluator

LINE = {"id": list("pqrstu"), "u": [0, 1, 2, 4, 9, 10], "v": [0] * 6}


def write_rules(tmp_path, centers, statements=""):
    """Return a program whose clusters `c0`, `c1`, ... have the `centers`; NaN is a blank."""
    lines = [f"c{index},{u},{v}\n".replace("nan", "") for index, (u, v) in enumerate(centers)]
    path = tmp_path / "centers.csv"
    path.write_text("name,u,v\n" + "".join(lines))
    return f'clusters from "{path}"\nfeatures u, v\nscale none\nunit 1\ncenters fixed\n{statements}'


def ground_problem(points, rules):
    return ground_program(parse_text(rules), to_table({"u": points[:, 0], "v": points[:, 1]})).problem


def compute_cluster_cost(points, center, is_medoids, radius):
    """Return the cost of one cluster, and its number of rows beyond `radius`."""
    sites = [center] if not np.isnan(center).any() else points if is_medoids else [points.mean(axis=0)]
    distances = cdist(sites, points)
    costs = (distances if is_medoids else distances**2).sum(axis=1)
    return costs.min(), (distances[costs <= costs.min() + 1e-9] > radius + 1e-9).sum(axis=1).min()


@pytest.mark.parametrize("seed", range(16))
def test_solvers_match_brute_force(seed, tmp_path):
    rng = np.random.default_rng(seed)
    is_medoids, is_soft, free_count = seed % 2, seed % 4 > 1, seed // 4 % 3
    points, centers = rng.integers(8, size=(6, 2)).astype(float), rng.integers(8, size=(3, 2)).astype(float)
    centers[:free_count], radius = np.nan, int(rng.integers(3, 6))
    statements = f"must_link(0, 1)\nradius <= {radius}{' weight 2' * is_soft}\n{'minimize medoids' * is_medoids}"
    rules = write_rules(tmp_path, centers, statements)
    assert_terms_match_evaluator(ground_problem(points, rules), seed, has_exact_estimates=not is_medoids)
    expected = np.inf
    for labels in map(np.array, itertools.product(range(3), repeat=6)):
        if labels[0] == labels[1] and len(set(labels)) == 3:
            terms = [compute_cluster_cost(points[labels == c], centers[c], is_medoids, radius) for c in range(3)]
            cost, amount = np.sum(terms, axis=0)
            expected = min(expected, cost + 2 * amount if is_soft or not amount else np.inf)
    data = {"u": points[:, 0], "v": points[:, 1]}
    if expected == np.inf:
        assert clp.check(data, rules).status == "infeasible"
        return
    assert clp.solve(data, rules, method="search").objective == pytest.approx(expected)
    result = clp.solve(data, rules, method="cpsat")
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected))


def test_balanced_assignment_is_near_the_optimal_matching(tmp_path):
    rng = np.random.default_rng(0)
    points, centers = rng.random((600, 2)), rng.random((6, 2))
    problem = ground_problem(points, write_rules(tmp_path, centers, "size balanced"))
    labels = assign_to_centers(problem, contract_must_links(problem), RunContext()).labels
    costs = cdist(points, centers, "sqeuclidean")
    slot_costs = costs.repeat(100, axis=1)
    assert np.bincount(labels).tolist() == [100] * 6
    assert costs[np.arange(600), labels].sum() <= 1.005 * slot_costs[linear_sum_assignment(slot_costs)].sum()


def test_score_why_and_predict_measure_from_the_fixed_centers(tmp_path):
    rules = write_rules(tmp_path, [(12, 0), (-5, 0)]).replace("centers fixed", "centres fixed")
    result = clp.solve(LINE, rules)
    assert (result.status, result.labels.tolist()) == ("optimal", [1, 1, 1, 0, 0, 0])
    assert result.objective == clp.score(LINE, rules, result).objective == 25 + 36 + 49 + 64 + 9 + 4
    assert "moving to `c1` (distance 9) would cost 17" in str(clp.why(LINE, rules, "s", clusters=result))
    model_path = tmp_path / "model.json"
    clp.solve(LINE, rules, save=model_path)
    predicted = clp.predict(model_path, {"id": ["a", "b"], "u": [3.4, 3.6], "v": [0, 0]})
    assert predicted.to_frame()["cluster"].to_list() == ["c1", "c0"]


def test_conflict_names_the_rows_beyond_every_center(tmp_path):
    check = clp.check(LINE, write_rules(tmp_path, [(0, 0), (9, 0)], "radius <= 2"))
    assert [fact.rows for fact in check.conflicts[0].facts] == [("s",)]


def test_radius_to_a_medoid_of_a_distance_matrix(tmp_path):
    positions = np.array([0, 1, 2, 3, 4, 9])
    np.savetxt(tmp_path / "d.csv", np.abs(positions[:, None] - positions), delimiter=",")
    rules = f'minimize medoids\nminimize clusters\ndistances from "{tmp_path / "d.csv"}"\nradius <= 2'
    assert clp.solve({"v": positions}, rules).labels.tolist() == [0, 0, 0, 0, 0, 1]


def test_best_subset_of_many_centers(tmp_path):
    rng = np.random.default_rng(1)
    points, centers = rng.random((200, 2)), rng.random((14, 2))
    rules = write_rules(tmp_path, centers, "minimize clusters\nradius <= 0.45")
    result = clp.solve({"u": points[:, 0], "v": points[:, 1]}, rules)
    distances = cdist(points, centers)
    subsets = (subset for size in range(1, 6) for subset in itertools.combinations(range(14), size))
    nearest = ((len(subset), distances[:, subset].min(axis=1)) for subset in subsets)
    count, cost = min((size, (radii**2).sum()) for size, radii in nearest if radii.max() <= 0.45)
    assert (result.k, result.cluster_count.bound, result.objective) == (count, count, pytest.approx(cost))
