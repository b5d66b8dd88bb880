"""Learned distances, MPCK-Means and the choice of k."""

import json

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import silhouette_score

import clp
from clp.graph.supervision import build_supervision
from clp.learning.cross_validation import build_folds
from clp.learning.k_selection import compute_silhouette
from clp.learning.training_pairs import sample_training_pairs
from clp.learning.xing import fit_diagonal_metric, fit_full_metric
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.prediction.serialization import deserialize_learned, serialize_learned
from clp.runtime.context import RunContext
from tests.support.generators import sample_links
from tests.support.metrics import compute_ari, count_violated_links
from tests.support.small_problems import build_link_problem, generate_random_problem, list_constrained_pairs

LEARNERS = ("diagonal", "full", "auto", "xing_diagonal", "xing_full")


def solve_with_links(points, truth, rules, links=80, **options):
    must, cannot = sample_links(truth, links)
    result = clp.solve(points, rules, **{"method": "search"} | options, must_link=must, cannot_link=cannot)
    assert count_violated_links(result.labels, must, cannot) == 0
    return result


def generate_decoy_classes(rows=300):
    """The classes differ in x0. Three other columns share a stronger structure, which is not the expected one."""
    rng = np.random.default_rng(0)
    truth, decoy = rng.integers(2, size=(2, rows))
    return np.column_stack([6 * truth, *[8 * decoy] * 3]) + rng.normal(size=(rows, 4)), truth


@pytest.mark.parametrize("learner", LEARNERS)
def test_learners_find_the_informative_feature(learner):
    points, truth = generate_decoy_classes()
    assert compute_ari(truth, solve_with_links(points, truth, "clusters 2", 40).labels) < 0.5
    result = solve_with_links(points, truth, f"clusters 2\ndistance {learner}", 40)
    assert compute_ari(truth, result.labels) > 0.95
    weights = result.job.learned.importances
    assert next(iter(weights)) == "x0" and sum(weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("learner", ["full", "auto", "xing_full"])
def test_a_full_matrix_finds_a_slanted_direction(learner):
    rng = np.random.default_rng(1)
    truth, offsets = rng.integers(2, size=300), rng.normal(0, 10, 300)
    points = np.column_stack([offsets + 4 * truth, offsets - 4 * truth]) + rng.normal(size=(300, 2))
    assert compute_ari(truth, solve_with_links(points, truth, f"clusters 2\ndistance {learner}", 60).labels) > 0.95


def test_auto_follows_curves_and_states_the_evidence():
    points, truth = make_circles(300, noise=0.04, factor=0.5, random_state=0)
    result = solve_with_links(points, truth, "clusters 2\ndistance auto")
    learned = result.job.learned
    assert compute_ari(truth, result.labels) == 1 and learned.distance.endswith("graph")
    assert learned.distance_scores[learned.distance] > learned.distance_scores["euclidean"] + 0.5
    assert "held-out" in "".join(learned.notes)
    new_points, classes = make_circles(100, noise=0.04, factor=0.5, random_state=1)
    restored = deserialize_learned(json.loads(json.dumps(serialize_learned(learned))))
    costs = restored.compute_center_distances(
        (new_points - points.mean(axis=0)) / points.std(axis=0), result.evaluation.centers
    )
    assert compute_ari(classes, costs.argmin(axis=1)) == 1


def test_auto_keeps_the_euclidean_distance_for_spherical_clusters():
    points, truth = make_blobs(200, 4, random_state=0)
    result = solve_with_links(points, truth, "clusters 3\nscale none\ndistance auto")
    assert result.job.learned.distance == "euclidean" and result.problem.points is result.job.features.points


def iterate_degenerate_tables():
    points, truth = generate_decoy_classes(60)
    yield np.column_stack([points, np.full(60, 7.0), points[:, 0], points[:, 1] - points[:, 2]]), truth, 0.9
    yield np.tile(points[:6], (10, 1)), np.tile(truth[:6], 10), 0.9
    yield np.column_stack([np.tile(points[:, :1], 20), np.random.default_rng(1).normal(size=(60, 300))]), truth, 0.5
    yield points * [1e-9, 1e9, 1, 1] + [0, 0, 1e9, 0], truth, -1
    yield np.ones((60, 3)), truth, -1
    yield truth[:, None].astype(float), truth, 0.99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", [*LEARNERS, "mpck", "mpck full"])
def test_degenerate_tables_give_finite_points(setting):
    learner = {"mpck": "euclidean", "mpck full": "full"}.get(setting, setting)
    for points, truth, min_ari in iterate_degenerate_tables():
        rules = f"clusters 2\nscale none\ndistance {learner}"
        if setting.startswith("mpck"):
            result = clp.solve(points, rules, method="mpck", must_link=sample_links(truth, 40)[0])
        else:
            result = solve_with_links(points, truth, rules, 40)
            assert compute_ari(truth, result.labels) > min_ari
        assert np.isfinite(result.problem.points).all() and result.k == 2


@pytest.mark.parametrize("learner", ["diagonal", "full", "auto"])
def test_learning_is_robust_to_wrong_links(learner):
    points, truth = generate_decoy_classes()
    rng = np.random.default_rng(2)
    pairs = np.vstack(sample_links(truth, 150))
    is_must_link = (truth[pairs[:, 0]] == truth[pairs[:, 1]]) != (rng.random(150) < 0.15)
    links = [f"{'must' if t else 'cannot'}_link({a}, {b}) soft" for (a, b), t in zip(pairs, is_must_link, strict=True)]
    result = clp.solve(points, "\n".join([f"clusters 2\ndistance {learner}", *links]), method="search")
    assert compute_ari(truth, result.labels) > 0.9


@pytest.mark.parametrize("statement", ["seeds from known", "same(x, y) if family(x) = family(y) soft"])
def test_seeds_and_rules_are_training_data(statement):
    points, truth = generate_decoy_classes()
    table = {f"x{column}": points[:, column] for column in range(4)}
    table["known"] = [f"c{truth[row]}" if row < 24 else None for row in range(300)]
    table["family"] = [f"{truth[row]}-{row // 6}" if row < 60 else None for row in range(300)]
    rules = f"clusters 2\nfeatures x0, x1, x2, x3\ndistance diagonal\n{statement}"
    assert compute_ari(truth, clp.solve(table, rules, method="search").labels) > 0.95


@pytest.mark.parametrize("statement", ["size balanced", "outliers 5", "minimize medoids"])
def test_learning_combines_with_other_settings(statement):
    points, truth = generate_decoy_classes(100)
    result = solve_with_links(points, truth, f"clusters 2..3\ndistance auto\n{statement}", 40)
    assert result.k == 2 and compute_ari(truth, result.labels) > 0.6


def test_sparse_features_are_learned_from_their_projection():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    counts = rng.random((300, 400)) < np.where(np.arange(400) // 20 == truth[:, None], 0.4, 0.02)
    result = solve_with_links(sparse.csr_array(counts.astype(float)), truth, "clusters 2\ndistance full")
    assert compute_ari(truth, result.labels) > 0.95
    assert result.problem.sparse is None and "main directions" in result.job.learned.notes[-1]


def test_threads_do_not_change_what_is_learned():
    points, truth = generate_decoy_classes(2100)
    one, two = (solve_with_links(points, truth, "clusters 2\ndistance auto", 300, threads=count) for count in (1, 2))
    assert np.array_equal(one.problem.points, two.problem.points) and np.array_equal(one.labels, two.labels)


@pytest.mark.parametrize("seed", range(30))
def test_training_pairs_are_stated_pairs(seed):
    problem = generate_random_problem(seed)
    links = sample_training_pairs(
        problem, build_supervision(problem, np.random.default_rng(0)), np.random.default_rng(0)
    ).links
    stated = {(frozenset(map(int, pair[:2])), bool(pair[2])) for pair in list_constrained_pairs(problem)}
    labeled_rows = set(problem.label_constraints.rows.tolist())
    for pair, is_must_link in zip(links.rows.tolist(), links.is_must_link.tolist(), strict=True):
        assert (frozenset(pair), is_must_link) in stated or labeled_rows.issuperset(pair)


def test_folds_hide_every_link_of_their_rows():
    points, truth = generate_decoy_classes(80)
    problem, rng = build_link_problem(points, 2, *sample_links(truth, 120)), np.random.default_rng(0)
    training_pairs = sample_training_pairs(problem, build_supervision(problem, rng), rng)
    folds = build_folds(training_pairs, 2, np.random.default_rng(0))
    assert np.any(folds.hidden_masks, axis=0)[training_pairs.links.rows].all()
    for training_set, is_hidden in zip(folds.training_sets, folds.hidden_masks, strict=True):
        assert not is_hidden[training_set.links.rows].any()


@pytest.mark.parametrize("seed", range(4))
def test_xings_learners_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    must_differences, cannot_differences, weights = (
        rng.normal(size=(20, 3)) * rng.uniform(0.5, 1, 3),
        rng.normal(size=(30, 3)),
        np.full(30, 1 / 30),
    )
    scatter = must_differences.T @ must_differences

    def compute_loss(coefficients):
        return np.diag(scatter) @ coefficients - np.log(weights @ np.sqrt(cannot_differences**2 @ coefficients))

    def compute_mean_distance(root):
        root = root.reshape(3, -1)
        return weights @ np.linalg.norm(cannot_differences @ root, axis=1) / np.sqrt(np.trace(root.T @ scatter @ root))

    best = minimize(lambda roots: compute_loss(roots**2), np.full(3, 0.1)).fun
    assert (
        compute_loss(fit_diagonal_metric(np.diag(scatter), cannot_differences**2, weights, RunContext())) <= best + 1e-5
    )
    best = -minimize(lambda root: -compute_mean_distance(root), rng.normal(size=9)).fun
    assert compute_mean_distance(fit_full_metric(scatter, cannot_differences, weights, RunContext())) >= best * (
        1 - 1e-4
    )


def test_mpck_ends_at_a_fixed_point_and_beats_pck():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    points = np.column_stack([8 * truth + rng.normal(size=300), rng.normal(0, 9, (300, 2))])
    must, cannot = sample_links(truth, 150)
    lines = [f"must_link({a}, {b}) soft" for a, b in must] + [f"cannot_link({a}, {b}) soft" for a, b in cannot]
    baseline, result = (clp.solve(points, "\n".join(["clusters 3", *lines]), method=name) for name in ("pck", "mpck"))
    assert result.method == "mpck" and compute_ari(truth, result.labels) > 0.95 > compute_ari(truth, baseline.labels)
    free = np.setdiff1d(np.arange(300), np.vstack([must, cannot]))
    nearest = compute_squared_distances(result.problem.points[free], result.evaluation.centers).argmin(axis=1)
    assert np.array_equal(nearest, result.labels[free])


def test_silhouette_is_scikit_learns():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(40, 3)), np.append(rng.integers(3, size=38), [3, -1])
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert compute_silhouette(distances, labels) == pytest.approx(silhouette_score(points[:-1], labels[:-1]))


def generate_paired_blobs(rows=240):
    """Four clusters that look like two."""
    return make_blobs(rows, centers=[[0, 0], [0, 5], [40, 0], [40, 5]], cluster_std=0.7, random_state=0)


def test_k_is_chosen_by_silhouette_without_links_and_by_held_out_links_with_them():
    points, truth = generate_paired_blobs()
    unconstrained = clp.solve(points, "clusters 1..6\nscale none", method="search")
    assert (unconstrained.k, unconstrained.job.learned.k_criterion) == (2, "silhouette")
    assert unconstrained.job.learned.k_scores[1]["silhouette"] == pytest.approx(
        silhouette_score(points, unconstrained.labels)
    )
    pairs = np.vstack(sample_links(truth, 100))
    lines = [f"{'must' if truth[a] == truth[b] else 'cannot'}_link({a}, {b}) soft" for a, b in pairs]
    constrained = clp.solve(points, "\n".join(["clusters 1..6\nscale none", *lines]), method="search")
    assert (constrained.k, constrained.job.learned.k_criterion) == (4, "held_out")


@pytest.mark.parametrize("rows", [240, 2400])
def test_only_a_feasible_k_is_chosen(rows):
    points, _ = generate_paired_blobs(rows)
    result = clp.solve(points, f"clusters 2..6\nscale none\nsize <= {rows // 5}\ncannot_link(0, 1, 2)", method="search")
    assert result.k >= 5 and [s["status"] for s in result.job.learned.k_scores[:3]] == ["infeasible"] * 3
    with pytest.raises(clp.Contradiction):
        clp.solve(points, "clusters 2..3\ncannot_link(0, 1, 2, 3)")


def test_a_long_range_is_narrowed_down():
    centers = [[10 * (c % 5), 10 * (c // 5)] for c in range(22)]
    points, _ = make_blobs(220, centers=centers, random_state=0)
    result = clp.solve(points, "clusters 2..60\nscale none", method="search")
    assert result.k == 22 and len(result.job.learned.k_scores) < 30


def test_k_from_a_distance_matrix(tmp_path):
    points, truth = make_blobs(60, centers=[[0, 0], [0, 9], [9, 0]], random_state=0)
    np.save(tmp_path / "d.npy", np.linalg.norm(points[:, None] - points, axis=2))
    result = clp.solve(points, f'clusters 2..6\ndistances from "{tmp_path}/d.npy"', method="average")
    assert compute_ari(truth, result.labels) == 1


@pytest.mark.parametrize("must_fraction", [0.1, 0.5, 1.0])
def test_k_does_not_depend_on_the_fraction_of_must_links(must_fraction):
    points, truth = make_blobs(300, 6, centers=8, cluster_std=2, random_state=0)
    must_links, cannot_links = sample_links(truth, 3000)
    must_count = int(200 * must_fraction)
    links = {"must_link": must_links[:must_count], "cannot_link": cannot_links[: 200 - must_count]}
    assert clp.solve(points, "clusters 5..11\nscale none", method="search", **links).k == 8


def test_must_links_between_near_duplicates_do_not_favor_the_largest_k():
    points, _ = make_blobs(100, centers=[[0, 0], [0, 9], [9, 0]], random_state=0)
    must_links = np.column_stack([np.arange(100), 100 + np.arange(100)])
    assert clp.solve(np.vstack([points, points + 1e-3]), "clusters 2..8", method="search", must_link=must_links).k == 3


def test_summary_flags_weak_evidence_and_the_end_of_the_range():
    noise = np.random.default_rng(0).normal(size=(100, 10))
    assert "weak evidence" in "".join(clp.solve(noise, "clusters 2..5", method="search").job.learned.notes)
    points, _ = make_blobs(120, 6, centers=6, random_state=0)
    assert "4 is the upper end" in "".join(clp.solve(points, "clusters 2..4", method="search").job.learned.notes)
    notes = "".join(clp.solve(points, "clusters 2..8", method="search").job.learned.notes)
    assert "chose 6" in notes and "weak" not in notes and "end of the range" not in notes
