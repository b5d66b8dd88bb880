"""The learned default, the named models, and their saved form."""

import threading

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles

import clp
from clp.learning.euclidean_screening import describe_euclidean_fit
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from tests.support.generators import generate_blobs, generate_topic_matrix, sample_links
from tests.support.metrics import compute_ari, count_violated_links

POINTS, TRUTH = make_circles(200, noise=0.04, factor=0.5, random_state=0)


def select_seeds(truth, seeds_per_class):
    seeds = np.full(len(truth), -1)
    for label in range(truth.max() + 1):
        seeds[np.flatnonzero(truth == label)[:seeds_per_class]] = label
    return seeds


def get_classes(result):
    return np.array(result.names).astype(int)[result.labels]


def test_one_seed_per_ring_labels_every_row_by_default():
    result = clp.solve(POINTS, "clusters 2", seeds=select_seeds(TRUTH, 1))
    assert np.array_equal(get_classes(result), TRUTH)
    notes = "\n".join(result.job.learned.notes)
    assert "`distance euclidean` turns learning off" in notes and "normalized cut" in notes


@pytest.mark.parametrize(
    ("statement", "method"),
    [
        ("distance euclidean", "auto"),
        ("minimize variance", "auto"),
        ("size >= 2", "auto"),
        ("unit 1", "auto"),
        ("features x0 * 2, x1", "auto"),
        ("", "search"),
    ],
)
def test_default_is_euclidean_if_the_program_fixes_the_geometry(statement, method):
    result = clp.solve(POINTS, f"clusters 2\n{statement}", seeds=select_seeds(TRUTH, 3), method=method, effort=0.1)
    assert result.job.learned is None


@pytest.mark.parametrize(("spread", "evidence"), [(1, "nearest centers satisfy"), (8, "spherical Gaussian")])
def test_large_table_of_spherical_clusters_is_not_learned(spread, evidence, monkeypatch):
    monkeypatch.setattr("clp.pipeline.solve._SCREENING_ROWS", 100)
    instance = generate_blobs(4000, 8, 4, 2000, spread)
    result = instance.solve(method="auto", effort=0.1)
    assert evidence in result.job.learned.notes[0] and not result.job.learned.distance_scores
    assert result.problem.points is result.job.features.points


def test_large_table_is_learned_if_the_euclidean_result_falls_short(monkeypatch):
    monkeypatch.setattr("clp.pipeline.solve._SCREENING_ROWS", 100)
    assert np.array_equal(
        get_classes(clp.solve(POINTS, "clusters 2", seeds=select_seeds(TRUTH, 30), effort=0.1)), TRUTH
    )


@pytest.mark.parametrize("column_scales", [[1, 1, 1, 0.1], [1, 1, 1, 3]])
def test_screening_rejects_clusters_that_are_not_spherical(column_scales):
    rng, truth = np.random.default_rng(0), np.arange(4000) % 2
    points = rng.normal(size=(4000, 4)) * column_scales + truth[:, None] * [1, 0, 0, 0.3]
    problem = Problem(points, 2, links=Links.from_arrays(sample_links(truth, 2000)[0]))
    assert describe_euclidean_fit(problem, truth.astype(np.int32), rng) is None


def test_clusters_stay_on_their_seeds_if_the_euclidean_optimum_leaves_them():
    truth = np.arange(200) % 2
    points = np.random.default_rng(0).normal(size=(200, 2))
    points += np.column_stack([np.arange(200) // 100 * 8, 7 * truth])
    seeds = np.where(np.arange(200) < 2, truth, -1)
    default, euclidean = (
        clp.solve(points, f"clusters 2\nscale none\n{statement}", seeds=seeds, effort=0.1)
        for statement in ("", "distance euclidean")
    )
    assert (get_classes(default) == truth).mean() > 0.95 > 0.6 > (get_classes(euclidean) == truth).mean()


def test_two_spirals_with_gaps_are_separated():
    rng, truth = np.random.default_rng(2), np.arange(300) % 2
    angles = rng.uniform(1.5, 10, 300)
    points = angles[:, None] * np.column_stack([np.cos(angles + np.pi * truth), np.sin(angles + np.pi * truth)])
    points += rng.normal(0, 0.1, points.shape)
    result = clp.solve(points, "clusters 2\ndistance euclidean_graph", seeds=select_seeds(truth, 3), method="search")
    assert (get_classes(result) == truth).mean() > 0.98


@pytest.mark.parametrize("distance", ["seeded", "logistic"])
def test_seed_model_is_saved_and_needs_a_seed_in_every_cluster(distance, tmp_path):
    points, truth = make_blobs(120, centers=[[50, 0], [50, 9], [59, 0]], random_state=0)
    path, seeds, rules = tmp_path / "model.json", select_seeds(truth, 2), f"clusters 3\ndistance {distance}"
    assert clp.solve(points, rules, seeds=seeds, method="search", save=path).job.learned.distance == distance
    assert np.array_equal(get_classes(clp.predict(path, points + 0.1)), truth)
    result = clp.solve(points, rules, seeds=np.where(seeds == 2, -1, seeds), method="search")
    assert [warning.code for warning in result.warnings] == ["W702"]


def test_rules_alone_or_too_few_constraints_leave_the_default_euclidean_without_a_warning():
    for rules in ("clusters 2\nsame(x, y) if x0(x) > 0.95 and x0(y) > 0.95", "clusters 3\ncannot_link(0, 1)"):
        result = clp.solve(POINTS, rules, effort=0.1)
        assert result.job.learned is None and not result.warnings


@pytest.mark.parametrize("seeds_per_class", [1, 5])
def test_spherical_clusters_stay_euclidean(seeds_per_class):
    points, truth = make_blobs(300, 10, centers=4, cluster_std=6, random_state=0)
    rules = "clusters 4\nscale none\ndistance auto"
    result = clp.solve(points, rules, seeds=select_seeds(truth, seeds_per_class), method="search")
    assert result.job.learned.distance == "euclidean" and result.problem.points is result.job.features.points


@pytest.mark.parametrize("distance", ["graph", "euclidean_graph", "per_cluster"])
def test_named_model_is_saved_and_predicts_new_rows(distance, tmp_path):
    path = tmp_path / "model.json"
    must_links, cannot_links = sample_links(TRUTH, 150)
    links = {"must_link": must_links, "cannot_link": cannot_links}
    result = clp.solve(POINTS, f"clusters 2\ndistance {distance}", method="search", save=path, **links)
    assert result.job.learned.distance == distance
    assert count_violated_links(result.labels, must_links, cannot_links) == 0
    new_points, new_truth = make_circles(100, noise=0.04, factor=0.5, random_state=1)
    assert compute_ari(new_truth, clp.predict(path, new_points).labels) > (0.95 if "graph" in distance else 0.5)


def test_diffusion_reaches_the_rows_outside_the_sample():
    points, truth = make_circles(9000, noise=0.04, factor=0.5, random_state=0)
    rules, seeds = "clusters 2\ndistance graph", select_seeds(truth, 1)
    first, second = (clp.solve(points, rules, seeds=seeds, method="search", threads=count) for count in (1, 2))
    assert (get_classes(first) == truth).mean() > 0.999
    assert np.array_equal(first.problem.points, second.problem.points)


def test_cluster_without_seeds_is_found():
    points, truth = make_blobs(150, centers=[[0, 0], [0, 9], [9, 0]], random_state=0)
    seeds = np.where(truth == 2, -1, select_seeds(truth, 3))
    assert compute_ari(truth, clp.solve(points, "clusters 3\ndistance graph", seeds=seeds, method="search").labels) == 1


def test_multinomial_model_is_saved_with_its_term_weights(tmp_path):
    matrix, truth = generate_topic_matrix(400, 3, width=1000, length=200)
    path, seeds = tmp_path / "model.json", select_seeds(truth[:300], 3)
    result = clp.solve(matrix[:300], "clusters 3\ndistance multinomial", seeds=seeds, method="search", save=path)
    assert (get_classes(result) == truth[:300]).mean() > 0.97
    assert (get_classes(clp.predict(path, matrix[300:])) == truth[300:]).mean() > 0.95


def test_multinomial_model_on_dense_features_warns():
    result = clp.solve(POINTS, "clusters 2\ndistance multinomial", seeds=select_seeds(TRUTH, 3), method="search")
    assert [warning.code for warning in result.warnings] == ["W702"]


def test_stop_request_during_learning_gives_a_valid_result_or_none():
    stop, seeds = threading.Event(), select_seeds(TRUTH, 5)

    def stop_midway(activity, fraction_done):
        if activity == "learning the distance" and (fraction_done or 0) > 0.7:
            stop.set()

    try:
        result = clp.solve(POINTS, "clusters 2", seeds=seeds, progress=stop_midway, stop=stop)
    except clp.NoSolution as error:
        assert "interrupted" in str(error)
    else:
        assert np.array_equal(get_classes(result)[seeds >= 0], seeds[seeds >= 0])
    assert stop.is_set()


def test_learning_that_exceeds_half_of_the_time_limit_leaves_a_euclidean_result(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("clp.runtime.context.read_clock", lambda: clock[0])

    def advance_clock(activity, fraction_done):
        if activity == "learning the distance" and fraction_done:
            clock[0] = 60.0

    rules, seeds = "clusters 2\ndistance auto", select_seeds(TRUTH, 5)
    result = clp.solve(POINTS, rules, seeds=seeds, method="search", progress=advance_clock, time_limit=100)
    assert result.job.learned.distance == "euclidean" and "half of the time limit" in result.job.learned.notes[0]
