"""The neighbor search, diffusion and belief propagation, against dense and brute-force references."""

import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from clp.graph.belief_propagation import BeliefPropagation
from clp.graph.supervision import Supervision
from clp.learning import neighbor_search
from clp.learning.neighbor_graph import NeighborGraph
from clp.problem.constraints import LabelConstraints, Links
from clp.runtime.context import RunContext


def find_neighbors(points, thread_count=1):
    context = RunContext(thread_count=thread_count)
    return neighbor_search.find_neighbors(points, 10, context, context.create_rng())[1]


def compute_recall(points, neighbors):
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    return (np.take_along_axis(distances, neighbors, axis=1) <= np.sort(distances, axis=1)[:, 9:10] + 1e-6).mean()


@pytest.mark.parametrize("convert", [np.asarray, csr_array, lambda points: points + 1e7])
def test_exact_search_finds_the_nearest_rows(convert):
    points = np.random.default_rng(0).normal(size=(300, 6))
    assert compute_recall(points, find_neighbors(convert(points))) == 1


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_approximate_search_has_high_recall_for_any_thread_count(convert, monkeypatch):
    monkeypatch.setattr(neighbor_search, "_MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(neighbor_search, "_MAX_LEAF_ROWS", 64)
    points = np.random.default_rng(0).normal(size=(1000, 6))
    neighbors = find_neighbors(convert(points))
    assert compute_recall(points, neighbors) > 0.95
    assert all(len(set(row)) == 10 for row in neighbors.tolist())
    assert np.array_equal(neighbors, find_neighbors(convert(points), thread_count=2))


@pytest.mark.parametrize(("is_exact", "tolerance"), [(False, 0.06), (True, 1e-4)])
def test_diffusion_matches_the_linear_system(is_exact, tolerance):
    graph = NeighborGraph.from_points(np.random.default_rng(0).random((200, 3)), RunContext())
    sources = np.zeros((200, 3), np.float32)
    sources[:3] = np.eye(3)
    transition = 0.9 * graph.adjacency.toarray()
    expected = transition @ np.linalg.solve(np.eye(200) - transition, sources)
    graph.diffuse_sources(sources, 0.1, RunContext(), is_exact)
    assert np.abs(sources - expected)[3:].sum() < tolerance * expected[3:].sum()


def test_identical_rows_share_a_node():
    points = np.random.default_rng(0).normal(size=(40, 2))
    graph = NeighborGraph.from_points(np.tile(points, (30, 1)), RunContext())
    assert graph.node_of_row.tolist() == list(range(40)) * 30


@pytest.mark.parametrize("seed", range(5))
def test_belief_propagation_is_exact_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    pairs = np.array([(rng.integers(row), row) for row in range(1, 5)])
    links = Links.from_arrays(pairs, rng.random(4) < 0.5, rng.uniform(0.2, 2, 4))
    labels = LabelConstraints.from_arrays([0, 3], [1, 2], [True, False], [1.0, 0.5])
    priors = rng.dirichlet(np.ones(3), 6)
    expected = np.zeros((6, 3))
    for assignment in map(np.array, itertools.product(range(3), repeat=6)):
        violated_weight = links.weights @ ((assignment[pairs[:, 0]] == assignment[pairs[:, 1]]) != links.is_must_link)
        violated_weight += labels.weights @ ((assignment[labels.rows] == labels.clusters) != labels.is_positive)
        expected[np.arange(6), assignment] += priors[np.arange(6), assignment].prod() / 9**violated_weight
    marginals = BeliefPropagation(Supervision(6, links, labels), 3).condition_probabilities(priors, 6)
    assert marginals == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=1e-4)
