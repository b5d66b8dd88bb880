"""The number of pair queries that it takes to assign a row."""

import numpy as np

from clp.numerics.array_types import Float64Array, PointArray


def compute_expected_query_counts(probabilities: PointArray, k: int) -> Float64Array:
    """Return the expected number of queries per row, if the clusters are tried in order of probability.

    `probabilities` has shape (rows, known clusters). The last of `k` clusters needs no query.
    """
    query_counts = np.minimum(np.arange(1, probabilities.shape[1] + 1), k - 1)
    return np.asarray(-np.sort(-probabilities, axis=1) @ query_counts, np.float64)
