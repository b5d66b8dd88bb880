"""The centers of `centers fixed`: an array with one row per named cluster, which is NaN for a free center."""

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array


def mark_fixed_clusters(fixed_centers: Float64Array | None, k: int) -> BoolArray:
    """Return a mask, shape (k,), of the clusters that have a center in `fixed_centers`."""
    is_fixed = np.zeros(k, np.bool_)
    if fixed_centers is not None:
        is_fixed[: len(fixed_centers)] = ~np.isnan(fixed_centers[:k, 0])
    return is_fixed


def overlay_fixed_centers(centers: Float64Array, fixed_centers: Float64Array | None) -> Float64Array:
    """Return a copy of `centers`, shape (k, dimensions), in which each cluster with a fixed center has that one."""
    centers = np.array(centers, np.float64, order="C")
    if fixed_centers is not None:
        clusters = np.flatnonzero(mark_fixed_clusters(fixed_centers, len(centers)))
        centers[clusters] = fixed_centers[clusters]
    return centers
