"""Centers of sparse rows, and distances to them."""

from typing import Any

import numpy as np

from clp.numerics.array_types import Float64Array


def compute_inner_products(matrix: Any, centers: Any) -> Float64Array:
    """Return the inner products of the rows of `matrix` with sparse or dense `centers`, shape (rows, centers)."""
    if isinstance(centers, np.ndarray):
        return matrix @ centers.T
    should_densify = centers.shape[0] * centers.shape[1] <= 8 * matrix.nnz  # dense centers are several times faster
    return matrix @ centers.T.toarray() if should_densify else (matrix @ centers.T).toarray()


def compute_whitening_matrix(products: Float64Array) -> Float64Array:
    """Return the map from a row's inner products with the centers to its coordinates in their span.

    `products` is the Gram matrix of the centers.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(products)
    return eigenvectors / np.sqrt(np.where(eigenvalues > 1e-13 * max(eigenvalues[-1], 0), eigenvalues, np.inf))


def compute_sparse_squared_distances(matrix: Any, centers: Any) -> Float64Array:
    """Return the squared distances between the rows of the CSR arrays `matrix` and `centers`, shape (rows, centers)."""
    squared_distances = centers.power(2).sum(axis=1) - 2 * compute_inner_products(matrix, centers)
    squared_distances += matrix.power(2).sum(axis=1)[:, None]
    return np.maximum(squared_distances, 0, out=squared_distances)
