"""Selection of the most typical rows of each cluster."""

from typing import Any

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray

EXEMPLAR_COUNT = 3
_MAX_CANDIDATES = 10_000  # expected per cluster; a larger cluster is sampled
_CHUNK_CELLS = 1 << 17


def find_central_rows(points: Any, centers: Any, labels: Int32Array) -> Int64Array:
    """Return the rows nearest to each of `centers` among those with its label, shape (k, `EXEMPLAR_COUNT`).

    `points` and `centers` are both dense or both CSR. A cluster with too few rows is padded with -1.
    """
    k = centers.shape[0]
    rows = np.flatnonzero(labels >= 0)
    if len(rows) > _MAX_CANDIDATES:
        sizes = np.bincount(labels[rows])
        rows = rows[np.random.default_rng(0).random(len(rows)) * sizes[labels[rows]] < _MAX_CANDIDATES]
    if not isinstance(points, np.ndarray):
        return _select_lowest_costs(rows, labels[rows], _compute_sparse_costs(points[rows], centers, labels[rows]), k)
    chunks = np.array_split(rows, 1 + len(rows) * points.shape[1] // _CHUNK_CELLS)
    costs = np.concatenate([((points[chunk] - centers[labels[chunk]]) ** 2).sum(axis=1) for chunk in chunks])
    return _select_lowest_costs(rows, labels[rows], costs, k)


def find_medoid_rows(distances: Float64Array, labels: Int32Array, k: int) -> Int64Array:
    """Like `find_central_rows`, by the summed `distances` to the other rows of the cluster."""
    clusters = RaggedArray.from_keys(labels, k)
    costs = [distances[row, clusters[cluster]].sum() for cluster in range(k) for row in clusters[cluster]]
    return _select_lowest_costs(clusters.indices.astype(np.int64), labels[clusters.indices], np.array(costs), k)


def _compute_sparse_costs(matrix: Any, centers: Any, labels: Int32Array) -> Float64Array:
    """Return each row's squared distance to its center, less the center's squared norm; infinite for an empty row."""
    entry_counts = np.diff(matrix.indptr)
    row_of_entry = np.repeat(np.arange(len(labels)), entry_counts)
    centers.sum_duplicates()  # sorted indices allow a binary search per entry
    center_values = centers[labels[row_of_entry], matrix.indices] if matrix.nnz else 0.0
    costs = np.bincount(row_of_entry, matrix.data * (matrix.data - 2 * center_values), len(labels))
    return np.where(entry_counts > 0, costs, np.inf)


def _select_lowest_costs(rows: Int64Array, labels: Int32Array, costs: Float64Array, k: int) -> Int64Array:
    order = np.lexsort((costs, labels))
    ranks = np.arange(len(rows)) - np.searchsorted(labels[order], labels[order])
    is_selected = ranks < EXEMPLAR_COUNT
    exemplars = np.full((k, EXEMPLAR_COUNT), -1, np.int64)
    exemplars[labels[order[is_selected]], ranks[is_selected]] = rows[order[is_selected]]
    return exemplars
