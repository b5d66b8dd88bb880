"""Chunked nearest-neighbor queries against a full distance matrix."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from clp.numerics.nearest_neighbors import find_nearest_center, find_nearest_neighbors


@pytest.mark.parametrize("dimensions", [3, 20])
def test_chunked_queries_match_the_distance_matrix(dimensions):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, dimensions))
    centers = rng.normal(size=(600, dimensions))
    expected = cdist(points, centers, "sqeuclidean")

    squared_distances, indices = find_nearest_center(points, centers)
    assert (indices == expected.argmin(axis=1)).all()
    np.testing.assert_allclose(squared_distances, expected.min(axis=1))

    squared_distances, indices = find_nearest_neighbors(points, centers, 3)
    assert (indices == expected.argsort(axis=1)[:, :3]).all()
    np.testing.assert_allclose(squared_distances, np.sort(expected, axis=1)[:, :3])
