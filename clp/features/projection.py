"""Projection of sparse features to dense points, for methods that need only distances."""

from typing import Any

import numpy as np

from clp.dataset.feature_encoding import PROJECTED_DIMENSIONS, SparseProjection, is_projection_lossless
from clp.features.sparse import compute_column_variances
from clp.numerics.array_types import Float64Array
from clp.runtime.blas_threads import limit_blas_threads

_OVERSAMPLING_DIMENSIONS = 16  # the last directions of a subspace iteration are its least accurate
_ITERATIONS = 4
_MAX_SAMPLE_ROWS = 50_000
_EIGENVALUE_TOLERANCE = 1e-13  # relative to the largest eigenvalue


def fit_projection(matrix: Any) -> SparseProjection:
    """Fit a projection to the CSR array `matrix` with a fixed seed.

    Columns that are nonzero in most rows may have any scale, so they pass through unprojected.
    """
    nonzero_counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    used_columns = np.flatnonzero(nonzero_counts)
    if len(used_columns) <= PROJECTED_DIMENSIONS:
        return SparseProjection(
            used_columns if len(used_columns) else np.zeros(1, np.int64),
            used_columns[:0],
            np.zeros((0, 0)),
            np.zeros(0),
        )
    dense_columns = np.flatnonzero(2 * nonzero_counts > matrix.shape[0])
    variance_order = np.argsort(-compute_column_variances(matrix[:, dense_columns]), kind="stable")
    passthrough_columns = dense_columns[variance_order[: PROJECTED_DIMENSIONS // 2]]
    projected_columns = np.setdiff1d(used_columns, passthrough_columns)
    rng = np.random.default_rng(0)
    sample = matrix
    if matrix.shape[0] > _MAX_SAMPLE_ROWS:
        sample = matrix[np.sort(rng.choice(matrix.shape[0], _MAX_SAMPLE_ROWS, replace=False))]
        if sample.nnz:
            sample_nonzero_counts = np.bincount(sample.indices, minlength=len(nonzero_counts))
            projected_columns = projected_columns[sample_nonzero_counts[projected_columns] > 0]
    sample = sample[:, projected_columns]
    with limit_blas_threads():
        components = (
            _compute_exact_components(sample)
            if is_projection_lossless(matrix)
            else _compute_leading_components(sample, rng)
        )
        return SparseProjection(passthrough_columns, projected_columns, components, sample.mean(axis=0) @ components)


def _compute_exact_components(matrix: Any) -> Float64Array:
    """Return all principal components of `matrix`, shape (columns, rank), from its centered Gram matrix."""
    gram_matrix = _center_columns((matrix @ matrix.T).toarray())
    eigenvalues, eigenvectors = _compute_significant_eigenpairs(gram_matrix - gram_matrix.mean(axis=1, keepdims=True))
    return matrix.T @ _center_columns(eigenvectors / np.sqrt(np.where(eigenvalues > 0, eigenvalues, np.inf)))


def _compute_leading_components(matrix: Any, rng: np.random.Generator) -> Float64Array:
    """Run randomized subspace iteration. Each product is centered, not `matrix`, so that it stays sparse."""
    basis = rng.standard_normal((matrix.shape[0], PROJECTED_DIMENSIONS + _OVERSAMPLING_DIMENSIONS))
    for _ in range(_ITERATIONS):
        basis = _orthonormalize_columns(_center_columns(matrix @ (matrix.T @ _center_columns(basis))))
    return np.ascontiguousarray(_orthonormalize_columns(matrix.T @ basis)[:, :PROJECTED_DIMENSIONS])


def _center_columns(columns: Float64Array) -> Float64Array:
    columns -= columns.mean(axis=0)
    return columns


def _orthonormalize_columns(columns: Float64Array) -> Float64Array:
    eigenvalues, eigenvectors = _compute_significant_eigenpairs(columns.T @ columns)
    return columns @ (eigenvectors / np.sqrt(np.where(eigenvalues > 0, eigenvalues, np.inf)))


def _compute_significant_eigenpairs(gram_matrix: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the eigenvalues above the tolerance, descending and at least one, and their eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
    count = max(1, int(np.count_nonzero(eigenvalues > _EIGENVALUE_TOLERANCE * max(eigenvalues[-1], 0))))
    return np.maximum(eigenvalues[::-1][:count], 0), eigenvectors[:, ::-1][:, :count]
