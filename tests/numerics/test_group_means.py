"""Group means against `np.average`."""

import numpy as np
import pytest

from clp.numerics.group_means import build_averaging_matrix, compute_group_means


@pytest.mark.parametrize("is_weighted", [False, True])
def test_group_means_match_numpy_and_are_zero_for_an_empty_group(is_weighted):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3))
    groups = rng.integers(3, size=40).astype(np.int32)
    weights = rng.random(40) if is_weighted else np.ones(40)
    expected = [*(np.average(points, 0, weights * (groups == group)) for group in range(3)), np.zeros(3)]
    optional_weights = weights if is_weighted else None
    np.testing.assert_allclose(compute_group_means(points, groups, 4, optional_weights), expected)
    np.testing.assert_allclose(build_averaging_matrix(groups, 4, optional_weights) @ points, expected)
