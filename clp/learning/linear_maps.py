"""Linear transforms: standardization, principal axes, composition and rescaling."""

import numpy as np
lazy from sklearn.utils.extmath import randomized_svd

from clp.dataset.transforms import LinearTransform
from clp.numerics.array_types import Float64Array, PointArray

MAX_FULL_DIMENSIONS = 100  # a full matrix is learned on at most this many principal axes
_CONSTANT_TOLERANCE = 1e-12  # of a column's standard deviation, relative to its mean
_MAX_SPARSE_FRACTION = 0.25  # a column is sparse if a smaller fraction of rows differs from its median


def fit_standardization(points: Float64Array) -> LinearTransform:
    """Return the transform to mean 0 and variance 1. It maps a column that is constant up to rounding to 0."""
    means = points.mean(axis=0)
    deviations = points.std(axis=0)
    is_varying = deviations > _CONSTANT_TOLERANCE * np.abs(means)
    return LinearTransform(means, is_varying / np.where(is_varying, deviations, 1))


def compute_sparse_variances(points: PointArray) -> Float64Array:
    """Return the variance to add to each column's within-cluster variance so that sparse columns cannot dominate.

    Most clusters and most linked pairs are constant in a column that is mostly one value, so whitening would magnify
    its rare deviations without bound. The added variance grows with the mean square of those deviations, and is 0 if
    at least `_MAX_SPARSE_FRACTION` of the rows differ from the median. `points` has shape (n_rows, n_columns).
    """
    deviating_fractions = np.maximum((points != np.median(points, axis=0)).mean(axis=0), 1 / len(points))
    return points.var(axis=0) * np.maximum(_MAX_SPARSE_FRACTION / deviating_fractions - 1, 0)


def compute_principal_axes(points: Float64Array, max_axes: int) -> Float64Array:
    """Return at most `max_axes` principal axes of the centered `points` as columns, by descending variance."""
    if not max_axes:
        return np.empty((points.shape[1], 0))
    if points.shape[1] > 2 * max_axes:
        return randomized_svd(points, max_axes, n_iter=3, random_state=0)[2].T
    return np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :max_axes]


def compose_linear_transform(first: LinearTransform, factors: Float64Array) -> LinearTransform:
    """Return `first` followed by `factors`, which is a vector of per-axis scales or a matrix."""
    if factors.ndim == 1:
        return LinearTransform(first.origin, first.factors * factors)
    product = first.factors[:, None] * factors if first.factors.ndim == 1 else first.factors @ factors
    return LinearTransform(first.origin, product)


def rescale_transform(transform: LinearTransform, points: PointArray) -> LinearTransform:
    """Scale `transform` to preserve the total variance of `points`, so that an explicit `unit` stays valid."""
    input_variance = points.var(axis=0).sum()
    output_variance = transform(points).var(axis=0).sum()
    if output_variance > 0:
        return LinearTransform(transform.origin, transform.factors * np.sqrt(input_variance / output_variance))
    return transform
