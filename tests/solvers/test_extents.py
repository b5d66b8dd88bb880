"""`diameter` and `radius` in the evaluator, the annealer, CP-SAT and the greedy cover."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import clp
from clp.distributed.validation import validate_distributed_statements
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.grounding.ground_program import ground_program
from clp.runtime.context import RunContext
from clp.solvers.covering import count_separated_rows, find_cover, shrink_clusters
from clp.solvers.local_search.solve import run_search
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.annealing import assert_terms_match_evaluator
from tests.support.partitions import enumerate_partitions

SITES = {"lat": [50.0] * 7, "lon": [8.0, 8.04, 8.1, 8.14, 8.5, 8.52, 9.5]}


def ground_problem(data, rules):
    return ground_program(parse_text(rules), to_table(data)).problem


def generate_program(seed):
    """Return points, a program, and a function from labels to the objective, which is infinite if infeasible."""
    rng = np.random.default_rng(seed)
    points, is_radius, is_soft = rng.integers(8, size=(6, 2)).astype(float), seed % 2, seed % 4 > 1
    bound = int(rng.integers(3, 7)) / (2 if is_radius else 1)
    rules = f"clusters 3\nscale none\nunit 1\n{'radius' if is_radius else 'diameter'} <= {bound}{' weight 2' * is_soft}"

    def compute_objective(labels):
        clusters = [points[labels == cluster] for cluster in np.unique(labels)]
        radii = np.concatenate([np.linalg.norm(rows - rows.mean(axis=0), axis=1) for rows in clusters])
        distances = radii if is_radius else np.concatenate([pdist(rows) for rows in clusters])
        amount = np.count_nonzero(distances > bound + 1e-12)
        is_feasible = len(clusters) == 3 and labels[0] == labels[1] and (is_soft or not amount)
        return (radii**2).sum() + 2 * amount if is_feasible else np.inf

    return points, rules + "\nmust_link(0, 1)", compute_objective


@pytest.mark.parametrize("seed", range(16))
def test_solvers_match_brute_force(seed):
    points, rules, compute_objective = generate_program(seed)
    assert_terms_match_evaluator(ground_problem(points, rules), seed)
    expected = min(compute_objective(np.array(labels)) for labels in enumerate_partitions(6, 0))
    if expected == np.inf:
        assert clp.check(points, rules).status == "infeasible"
        return
    assert clp.solve(points, rules, method="search").objective == pytest.approx(expected)
    result = clp.solve(points, rules, method="cpsat")
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected))


@pytest.mark.parametrize("limit", ["diameter <= 11 km", "radius <= 6 km"])
def test_fewest_clusters_with_an_outlier(limit):
    result = clp.solve(SITES, f"minimize clusters\noutliers 1\nfeatures location(lat, lon)\n{limit}")
    assert result.labels.tolist() == [0, 0, 0, 0, 1, 1, -1]
    assert result.cluster_count.is_proven_optimal


def test_diameter_on_a_distance_matrix(tmp_path):
    positions = np.array([0, 1, 2, 3, 4, 9])
    np.savetxt(tmp_path / "d.csv", np.abs(positions[:, None] - positions), delimiter=",")
    rules = f'minimize medoids\nminimize clusters\ndistances from "{tmp_path / "d.csv"}"\ndiameter <= 2'
    assert clp.solve({"v": positions}, rules).k == 3


@pytest.mark.parametrize("limit", ["diameter <= 30 km", "radius <= 15 km"])
def test_cover_is_feasible_and_no_smaller_than_the_packing(limit):
    rng = np.random.default_rng(0)
    data = {"lat": 50 + rng.random(1500), "lon": 8 + rng.random(1500)}
    problem = ground_problem(data, f"clusters any within 1\nfeatures location(lat, lon)\n{limit}")
    labels = find_cover(problem, RunContext())
    assert evaluate_labels(problem, labels).is_valid
    packing_size = count_separated_rows(problem.global_constraints[0], 1500, RunContext())
    assert packing_size <= labels.max() + 1 <= 3 * packing_size


def test_columns_may_be_named_like_the_keywords():
    data = {"radius": [1, 2, 9], "diameter": [2, 4, 18], "km": [0, 0, 1]}
    assert clp.solve(data, "clusters 2\nfeatures km,\n radius, diameter\nsum(radius) <= 9").k == 2


def test_distributed_solving_rejects_the_statement_by_name():
    with pytest.raises(clp.InputError, match=r"`radius <= 2` is not supported"):
        validate_distributed_statements(parse_text("radius <= 2"), 2)


def test_reweighting_satisfies_a_radius_that_k_means_violates():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 0.3, 2000), rng.normal(2, 0.3, 2000), rng.uniform(5, 7, 20)])
    problem = ground_problem({"v": values}, "clusters 2\nscale none\nradius <= 3")
    contraction, context = contract_must_links(problem), RunContext()
    labels = run_search(problem, contraction, context).labels
    assert not evaluate_labels(problem, labels).is_valid
    assert evaluate_labels(problem, shrink_clusters(problem, contraction, context, labels)).is_valid
