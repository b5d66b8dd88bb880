"""The k-means baselines against reference implementations and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.cluster import KMeans

from clp.diagnostics.errors import InputError
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.constraints import HARD, LabelConstraints
from clp.runtime.context import RunContext
from clp.solvers.dispatch import run_method
from clp.solvers.validation import validate_method
from tests.support.metrics import is_same_partition
from tests.support.small_problems import (
    build_link_problem,
    compute_optimum,
    compute_penalties,
    generate_blob_problem,
    generate_random_problem,
)

METHODS = ["cop", "pck", "seeded", "constrained"]


def run_baseline(method, problem, seed=0):
    validate_method(method, problem)
    return run_method(method, problem, contract_must_links(problem), RunContext(seed=seed)).labels


def add_seeds(problem, rows, clusters, weight):
    label_constraints = LabelConstraints.from_arrays(rows, clusters, True, weight)
    return replace(problem, label_constraints=label_constraints, names=tuple("abcdef"[: max(clusters) + 1]), unit=1.0)


def run_reference_cop_kmeans(points, k, must_links, cannot_links, seed):
    """COP-KMeans on the transitive closure of the links. Returns None if a row has no feasible cluster."""
    is_must_linked = np.eye(len(points), dtype=int)
    is_must_linked[tuple(must_links.T)] = is_must_linked[tuple(must_links.T[::-1])] = 1
    for _ in points:
        is_must_linked = np.sign(is_must_linked @ is_must_linked)
    is_cannot_linked = np.zeros_like(is_must_linked)
    is_cannot_linked[tuple(cannot_links.T)] = is_cannot_linked[tuple(cannot_links.T[::-1])] = 1
    is_cannot_linked = is_must_linked @ is_cannot_linked @ is_must_linked > 0
    centers = points[RunContext(seed=seed).create_rng().choice(len(points), k, replace=False)]
    previous_labels = None
    for _ in range(300):
        labels = np.full(len(points), -1)
        for row, point in enumerate(points):
            for cluster in np.argsort(((centers - point) ** 2).sum(axis=1)):
                violates_cannot_link = (is_cannot_linked[row] & (labels == cluster)).any()
                if not violates_cannot_link and np.isin(labels[is_must_linked[row] > 0], [-1, cluster]).all():
                    labels[row] = cluster
                    break
            else:
                return None
        if np.array_equal(labels, previous_labels):
            break
        centers = np.array([points[labels == cluster].mean(axis=0) for cluster in range(k)])
        previous_labels = labels
    return labels


def test_cop_matches_the_reference_including_its_failures():
    failure_count = 0
    for seed in range(25):
        problem, _ = generate_blob_problem(40, 3, spread=4, link_count=25, seed=seed)
        links = problem.links
        must_links, cannot_links = links.rows[links.is_must_link], links.rows[~links.is_must_link]
        expected = run_reference_cop_kmeans(problem.points, 3, must_links, cannot_links, seed)
        labels = run_baseline("cop", problem, seed)
        failure_count += expected is None
        assert labels is None if expected is None else is_same_partition(labels, expected)
    assert 0 < failure_count < 25


@pytest.mark.parametrize("seed", range(5))
def test_pck_converges_to_a_local_optimum(seed):
    problem, _ = generate_blob_problem(60, 3, spread=4, link_count=80, seed=seed)
    problem = replace(problem, links=replace(problem.links, weights=np.full(80, 0.7)), unit=20.0)
    labels = run_baseline("pck", problem)
    squared_distances = ((problem.points[:, None] - evaluate_labels(problem, labels).centers) ** 2).sum(axis=2)
    for row in range(60):
        labelings = np.tile(labels, (3, 1))
        labelings[:, row] = range(3)
        assert (squared_distances[row] + compute_penalties(problem, labelings)).argmin() == labels[row]


def test_pck_starts_from_the_largest_neighborhoods():
    # Both splits of a rectangle's corners are fixed points, so the initial centers determine the result.
    corners = np.repeat([[0, 0], [0, 1], [1.2, 0], [1.2, 1]], 5, axis=0)
    problem = build_link_problem(corners, 2, must_links=[(0, 10), (5, 15)], weight=1e-6, unit=1.0)
    assert is_same_partition(run_baseline("pck", problem), corners[:, 1])


def test_seeded_matches_scikit_learn_from_the_seed_means():
    problem, truth = generate_blob_problem(300, 4, spread=4)
    rows = np.arange(20)
    initial_centers = np.array([problem.points[rows[truth[rows] == cluster]].mean(axis=0) for cluster in range(4)])
    expected = KMeans(4, init=initial_centers, n_init=1, tol=0).fit(problem.points).labels_
    assert (run_baseline("seeded", add_seeds(problem, rows, truth[rows], 1.0)) == expected).all()


def test_constrained_satisfies_a_mislabeled_seed_and_fills_unseeded_clusters():
    problem, truth = generate_blob_problem(300, 4, dimensions=5)
    rows = [*np.flatnonzero(truth == 0)[:6], *np.flatnonzero(truth == 1)[:6]]
    problem = add_seeds(problem, rows, [0] * 5 + [1] * 7, HARD)
    assert evaluate_labels(problem, run_baseline("constrained", problem)).is_valid


@pytest.mark.parametrize("method", METHODS)
def test_method_rejects_or_satisfies_hard_constraints(method):
    solved_count = 0
    for seed in range(150):
        problem = generate_random_problem(seed, soft_probability=seed % 3 / 2)
        if np.isinf(compute_optimum(problem)):
            continue
        try:
            labels = run_baseline(method, problem)
        except InputError as error:
            assert error.diagnostic.span in [statement.span for statement in problem.statements]
            continue
        solved_count += labels is not None
        assert labels is None or evaluate_labels(problem, labels).is_valid
    assert solved_count


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_and_dense_features_give_equal_labels(method, is_weighted):
    link_count = 20 if method in ("cop", "pck") else 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        problem, truth = generate_blob_problem(90, 3, dimensions=40, spread=12, link_count=link_count, seed=seed)
        points = problem.points * (rng.random(problem.points.shape) < 0.3)
        problem = replace(problem, points=points, row_weights=rng.random(90) * 5 if is_weighted else None)
        if method in ("seeded", "constrained"):
            problem = add_seeds(problem, np.arange(12), truth[:12], 1.0 if method == "seeded" else HARD)
        sparse_problem = replace(problem, points=np.zeros((90, 1)), sparse=csr_array(points))
        assert np.array_equal(run_baseline(method, sparse_problem, seed), run_baseline(method, problem, seed))


def test_seeded_matches_scikit_learn_with_row_weights():
    problem, truth = generate_blob_problem(300, 4, spread=4)
    weights = np.random.default_rng(0).exponential(size=300) ** 2
    rows = np.arange(20)
    initial_centers = [
        np.average(problem.points[rows], 0, weights[rows] * (truth[rows] == cluster)) for cluster in range(4)
    ]
    expected = KMeans(4, init=initial_centers, n_init=1, tol=0).fit(problem.points, sample_weight=weights).labels_
    problem = replace(add_seeds(problem, rows, truth[rows], 1.0), row_weights=weights)
    assert (run_baseline("seeded", problem) == expected).all()


@pytest.mark.parametrize("method", METHODS)
def test_method_rejects_outliers(method):
    problem, _ = generate_blob_problem(30, 2)
    with pytest.raises(InputError, match="`outliers`"):
        run_baseline(method, replace(problem, max_outliers=2))
