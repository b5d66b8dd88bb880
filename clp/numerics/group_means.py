"""Weighted means of groups of rows. The evaluator computes its own, to stay independent of the solvers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from clp.numerics.array_types import Float64Array, Int32Array, PointArray
from clp.numerics.jit import jit_kernel


def compute_weight_fractions(groups: NDArray[np.integer], weights: Float64Array) -> Float64Array:
    """Return each row's fraction of its group's total weight, or 0 in a group of weight 0. `groups` must be >= 0."""
    total_weights = np.bincount(groups, weights)
    return weights / np.where(total_weights > 0, total_weights, 1)[groups]


def compute_group_means(
    points: PointArray, groups: NDArray[np.integer], group_count: int, weights: Float64Array | None = None
) -> Float64Array:
    """Return the mean of the dense `points` in each group, shape (group_count, dimensions); 0 for a total weight of 0.

    `groups` gives each row's group, in [0, `group_count`). Without `weights`, `points` is not copied.
    """
    sums = np.zeros((group_count, points.shape[1]))
    groups = np.ascontiguousarray(groups, np.int32)
    if weights is None:
        _sum_points_by_group(points, groups, sums)
        return sums / np.maximum(np.bincount(groups, minlength=group_count), 1)[:, None]
    _sum_points_by_group(points * compute_weight_fractions(groups, weights)[:, None], groups, sums)
    return sums


def build_averaging_matrix(labels: Int32Array, count: int, weights: Float64Array | None = None) -> Any:
    """Return the CSR array, shape (count, rows), that averages the rows of each label. Negative labels are ignored."""
    rows = np.flatnonzero(labels >= 0)
    fractions = compute_weight_fractions(labels[rows], np.ones(len(rows)) if weights is None else weights[rows])
    return csr_array((fractions, (labels[rows], rows)), (count, len(labels)))


@jit_kernel
def _sum_points_by_group(points: PointArray, groups: Int32Array, sums: Float64Array) -> None:
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            sums[groups[row], axis] += points[row, axis]
