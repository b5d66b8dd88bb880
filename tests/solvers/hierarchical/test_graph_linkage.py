"""The linkages under `connected by`, against a direct implementation of their definition."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import ward_tree
from sklearn.neighbors import kneighbors_graph

import clp
from tests.support.region_graphs import count_components, list_delaunay_edges, write_edges

RNG = np.random.default_rng(0)
POINTS, EDGES = RNG.normal(size=(18, 3)), list_delaunay_edges(RNG.random((18, 2)))


def compute_linkage(linkage, first, second):
    distances, center_distance = cdist(first, second), np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
    ward_distance = center_distance * np.sqrt(2 / (1 / len(first) + 1 / len(second)))
    by_name = {"single": distances.min(), "complete": distances.max(), "average": distances.mean()}
    return (by_name | {"centroid": center_distance, "ward": ward_distance})[linkage]


def build_rules(edges, directory):
    return f"scale none\n{write_edges(directory, edges)}connected by adjacent(x, y)\n"


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "centroid", "ward"])
def test_merges_are_the_cheapest_between_adjacent_clusters(linkage, tmp_path):
    labels, expected_heights = np.arange(len(POINTS)), []
    while merges := [
        (compute_linkage(linkage, POINTS[labels == first], POINTS[labels == second]), first, second)
        for first, second in set(map(tuple, labels[EDGES].tolist()))
        if first != second and {first, second} != {labels[0], labels[1]}
    ]:
        height, first, second = min(merges)
        labels[labels == second] = first
        expected_heights.append(height)
    tree = clp.tree(POINTS, build_rules(EDGES, tmp_path) + "cannot_link(0, 1)", linkage=linkage)
    assert tree.dendrogram.heights == pytest.approx(expected_heights)


def test_ward_matches_scikit_learn(tmp_path):
    rng = np.random.default_rng(1)
    points, graph = rng.normal(size=(400, 2)), kneighbors_graph(rng.random((400, 2)), 8)
    expected_heights = ward_tree(points, connectivity=graph, return_distance=True)[-1]
    tree = clp.tree(points, build_rules(np.transpose(graph.nonzero()), tmp_path), linkage="ward")
    assert tree.dendrogram.heights == pytest.approx(expected_heights)


def test_cut_is_repaired_if_linked_rows_are_not_adjacent(tmp_path):
    edges = [pair for pair in itertools.combinations(range(len(POINTS)), 2) if pair[1] - pair[0] <= 2]
    result = clp.solve(POINTS, build_rules(edges, tmp_path) + "clusters 5\nmust_link(0, 17)", method="ward", effort=0.1)
    assert (count_components(edges, result.labels), result.labels[0]) == ([1] * 5, result.labels[17])
    assert "annealing" in result.notes[0]
