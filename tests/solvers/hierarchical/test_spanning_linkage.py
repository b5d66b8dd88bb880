"""Single linkage through the minimum spanning tree, against SciPy."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform

import clp
from clp.solvers import spanning_tree


@pytest.mark.parametrize(("dimensions", "decimals"), [(1, 9), (2, 9), (2, 1), (5, 9)])
def test_tree_with_must_links_matches_scipy(dimensions, decimals, monkeypatch):
    monkeypatch.setattr(spanning_tree, "_MIN_PARALLEL_LEAVES", 2)
    rng = np.random.default_rng(dimensions)
    points = rng.normal(size=(1_600, dimensions)).round(decimals)
    pairs = rng.permutation(1_600)[:40].reshape(-1, 2)
    distances = squareform(pdist(points))
    distances[pairs[:, 0], pairs[:, 1]] = distances[pairs[:, 1], pairs[:, 0]] = 0
    tree = clp.tree(points, "scale none", linkage="single", must_link=pairs).linkage
    assert np.allclose(cophenet(tree), cophenet(linkage(squareform(distances), "single")), rtol=1e-9, atol=1e-12)
