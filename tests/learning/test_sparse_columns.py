"""Columns that are mostly zero and unrelated to the clusters do not dominate a learned distance."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import clp


@pytest.mark.parametrize(
    ("distance", "method"),
    [
        *((distance, "search") for distance in ("diagonal", "full", "auto", "xing_diagonal", "xing_full")),
        ("diagonal", "mpck"),
        ("full", "mpck"),
    ],
)
def test_sparse_noise_columns_do_not_lower_accuracy(distance, method):
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 4
    informative = 4 * np.eye(4)[classes] + rng.normal(size=(240, 4))
    noise = (rng.random((240, 8)) < 0.04) * rng.integers(1, 4, (240, 8))
    pairs = rng.permutation(240)[:160].reshape(-1, 2)
    is_must_link = classes[pairs[:, 0]] == classes[pairs[:, 1]]

    def compute_ari(points):
        links = {"must_link": pairs[is_must_link], "cannot_link": pairs[~is_must_link]}
        result = clp.solve(points, f"clusters 4\ndistance {distance}", method=method, threads=1, **links)
        return adjusted_rand_score(classes, result.labels)

    assert compute_ari(np.hstack([informative, noise])) >= compute_ari(informative) - 0.05
