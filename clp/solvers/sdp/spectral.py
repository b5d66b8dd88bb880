"""The spectral part of the relaxation, in terms of Y = Z * s s', where s holds the square roots of the weights.

On the blocks with rows, Y is u u' for u = s / |s|, plus a matrix orthogonal to u whose eigenvalues lie in [0, 1] and
sum to k - 1. For a block without rows, the only constraint is that its weighted row of Z is a probability distribution.
"""

import math

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.numerics.jit import jit_kernel

_GUARD_VECTOR_STEP = 7  # eigenvectors tracked beyond the active ones, so that a rising eigenvalue is detected early
_MAX_GUARD_VECTORS = 30

# Fractions of a row's squared norm that remain after orthogonalization.
_REORTHOGONALIZATION_THRESHOLD = 1e-6
_RANK_TOLERANCE = 1e-26
_MAX_ORTHOGONALIZATION_PASSES = 3


class SpectralSet:
    """Projection of a slowly changing matrix, which tracks its leading eigenvectors from one call to the next.

    All bases are stored as rows.
    """

    def __init__(self, weights: Float64Array, k: int) -> None:
        self._k = k
        self._sqrt_weights = np.sqrt(weights[weights > 0])
        self._unit_vector = (self._sqrt_weights / np.linalg.norm(self._sqrt_weights))[:, None]
        self._guard_vector_count = _GUARD_VECTOR_STEP
        self._complement_basis = np.linalg.qr(self._unit_vector, mode="complete")[0][:, 1:].T
        self._eigenvectors: Float64Array | None = None
        self._previous_eigenvectors = np.empty((0, len(self._sqrt_weights)))

    @property
    def subspace_size(self) -> int:
        """The number of tracked eigenvectors."""
        return len(self._sqrt_weights if self._eigenvectors is None else self._eigenvectors)

    def expand_subspace(self) -> None:
        """Track more eigenvectors, for a spectrum that is clustered around the cutoff."""
        self._guard_vector_count = min(self._guard_vector_count + _GUARD_VECTOR_STEP, _MAX_GUARD_VECTORS)

    def project_matrix(self, matrix: Float64Array) -> None:
        """Overwrite the upper triangle of the symmetric `matrix` with that of its approximate projection."""
        nonempty_count = len(self._sqrt_weights)
        submatrix = matrix[:nonempty_count, :nonempty_count]
        basis = self._build_search_basis(submatrix)
        eigenvalues, ritz_coefficients = np.linalg.eigh(basis @ submatrix @ basis.T)
        rank = _project_onto_capped_simplex(eigenvalues, float(self._k - 1))
        eigenvectors = ritz_coefficients[:, -(rank + self._guard_vector_count) :].T @ basis
        if self._eigenvectors is not None:
            self._previous_eigenvectors = self._eigenvectors[-rank:]
        self._eigenvectors = eigenvectors
        factor = np.concatenate([self._unit_vector.T, eigenvectors[-rank:]])
        np.matmul(factor.T * np.concatenate([[1.0], eigenvalues[-rank:]]), factor, out=submatrix)
        for anchor in range(nonempty_count, len(matrix)):
            matrix[:nonempty_count, anchor] = _project_onto_simplex(matrix[:nonempty_count, anchor], self._sqrt_weights)

    def compute_min_inner_product(self, matrix: Float64Array) -> float:
        """Return the minimum inner product of the symmetric `matrix` with a point of the set, up to rounding.

        Entries between two blocks without rows are ignored, since the set does not constrain them.
        """
        nonempty_count, unit_vector = len(self._sqrt_weights), self._unit_vector
        submatrix = matrix[:nonempty_count, :nonempty_count]
        product = submatrix @ unit_vector
        rayleigh_quotient = float(np.vdot(unit_vector, product))
        # Deflating u, and giving it the largest eigenvalue, leaves the spectrum of its orthogonal complement.
        deflation = unit_vector * (product - (rayleigh_quotient / 2 + np.linalg.norm(submatrix)) * unit_vector).T
        eigenvalues = np.linalg.eigvalsh(submatrix - deflation - deflation.T)
        anchor_term = 2 * (matrix[nonempty_count:, :nonempty_count] / self._sqrt_weights).min(axis=1).sum()
        return rayleigh_quotient + float(eigenvalues[: self._k - 1].sum() + anchor_term)

    def _build_search_basis(self, matrix: Float64Array) -> Float64Array:
        """Return orthonormal rows orthogonal to u that span the subspace of one LOBPCG step.

        On the first call, or if that subspace would not be smaller, return the whole orthogonal complement.
        """
        eigenvectors = self._eigenvectors
        if eigenvectors is None or 3 * self.subspace_size >= len(matrix):
            return self._complement_basis
        parts = [self._unit_vector.T, eigenvectors, eigenvectors @ matrix, self._previous_eigenvectors]
        rows = np.ascontiguousarray(np.concatenate(parts))
        return rows[1 : _orthonormalize_rows(rows)]


@jit_kernel
def _orthonormalize_rows(rows: Float64Array) -> int:
    """Apply modified Gram-Schmidt to `rows` in place, discarding dependent rows, and return the rank.

    On matrices this small, a call to LAPACK takes several times as long.
    """
    rank = 0
    column_count = np.uint64(rows.shape[1])
    for index in range(len(rows)):
        row = rows[index]
        remaining_fraction = 1.0
        # A pass that cancels most of a row leaves it inaccurate, so another pass follows.
        for _ in range(_MAX_ORTHOGONALIZATION_PASSES):
            old_squared_norm = new_squared_norm = 0.0
            for column in range(column_count):
                old_squared_norm += row[column] * row[column]
            for basis_index in range(rank):
                basis_row = rows[basis_index]
                dot_product = 0.0
                for column in range(column_count):
                    dot_product += row[column] * basis_row[column]
                for column in range(column_count):
                    row[column] -= dot_product * basis_row[column]
            for column in range(column_count):
                new_squared_norm += row[column] * row[column]
            remaining_fraction *= new_squared_norm / old_squared_norm
            if new_squared_norm > _REORTHOGONALIZATION_THRESHOLD * old_squared_norm:
                break
        if remaining_fraction > _RANK_TOLERANCE:
            scale = 1 / math.sqrt(new_squared_norm)
            for column in range(column_count):
                rows[rank, column] = row[column] * scale
            rank += 1
    return rank


@jit_kernel
def _project_onto_capped_simplex(values: Float64Array, total: float) -> int:
    """Project the ascending `values` in place onto the vectors in [0, 1] that sum to `total`, by bisection.

    Returns the number of positive entries.
    """
    low, high = values[0] - 1, values[len(values) - 1]
    for _ in range(64):
        shift = (low + high) / 2
        clipped_sum = 0.0
        for value in values:
            clipped_sum += min(max(value - shift, 0.0), 1.0)
        low, high = (shift, high) if clipped_sum >= total else (low, shift)
    positive_count = 0
    for index in range(len(values)):
        values[index] = min(max(values[index] - low, 0.0), 1.0)
        positive_count += values[index] > 0
    return positive_count


def _project_onto_simplex(vector: Float64Array, weights: Float64Array) -> Float64Array:
    """Return the y >= 0 with `weights @ y == 1` that is nearest to `vector`."""
    order = np.argsort(-vector / weights)
    shifts = (np.cumsum((vector * weights)[order]) - 1) / np.cumsum(weights[order] ** 2)
    return np.maximum(vector - shifts.max() * weights, 0)
