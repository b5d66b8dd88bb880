"""The strategies for many blocks: samples, stochastic descent and groups of clusters."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import clp
from clp.runtime.context import RunContext
from clp.solvers.local_search.search_problem import build_empty_limits, build_unconstrained_problem
from clp.solvers.local_search.stochastic_descent import assign_by_dot_products
from clp.solvers.local_search.worker import SearchContext, SearchWorker
from tests.support.metrics import compute_sse


@pytest.mark.parametrize(("row_count", "dimensions", "k"), [(1, 1, 1), (37, 3, 5), (100, 17, 18)])
def test_dot_products_find_the_nearest_centers(row_count, dimensions, k):
    rng = np.random.default_rng(row_count)
    points, centers = (rng.standard_normal((count, dimensions), np.float32) for count in (row_count, k))
    problem = build_unconstrained_problem(points, np.ones(row_count), k, build_empty_limits(k))
    worker = SearchWorker(SearchContext.from_problem(problem, centers), RunContext(), 0)
    assign_by_dot_products(worker, centers, RunContext())
    squared_distances = cdist(points, centers, "sqeuclidean")
    assert worker.labels.tolist() == squared_distances.argmin(axis=1).tolist()
    assert worker.state.residuals == pytest.approx(squared_distances.min(axis=1), abs=1e-4)


@pytest.mark.parametrize("distribution", ["uniform", "pareto"])
def test_unclustered_data_is_no_worse_than_kmeans_at_any_thread_count(distribution):
    rng = np.random.default_rng(0)
    points = rng.random((20_000, 4)) if distribution == "uniform" else rng.pareto(1.5, (20_000, 4))
    labels, other_labels = (clp.solve(points, "scale none", k=20, threads=count).labels for count in (1, 2))
    assert (labels == other_labels).all()
    assert compute_sse(points, labels) <= KMeans(20, n_init=1, random_state=0).fit(points).inertia_


def test_draft_effort_gives_a_distant_cluster_a_center():
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    points[:3] += 1_000
    labels = clp.solve(points, "scale none", k=5, effort=0.02).labels
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("limit", "lower_bound", "upper_bound"),
    [("size 400..600", 400, 600), ("size balanced", 500, 500), ("sum(load) <= 1100", 1, 1100)],
)
def test_many_limited_clusters_of_uneven_density(limit, lower_bound, upper_bound):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(32_000, 2)) * rng.choice([0.02, 1], (32_000, 1))
    loads = rng.integers(1, 4, len(points))
    table = {"a": points[:, 0], "b": points[:, 1], "load": loads}
    labels = clp.solve(table, f"features a, b\n{limit}", k=64, effort=0.1).labels
    totals = np.bincount(labels, loads if "load" in limit else None)
    assert lower_bound <= totals.min() <= totals.max() <= upper_bound
    # The sparse half of the rows gets at least a fourth of the clusters, whose SSE would be about 3,500.
    assert compute_sse(points, labels) < 3_500
