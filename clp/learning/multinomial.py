"""Semi-supervised multinomial naive Bayes on nonnegative sparse features, such as text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from clp.graph.belief_propagation import BeliefPropagation
from clp.graph.supervision import Supervision
from clp.learning.cluster_masses import balance_scores, compute_sinkhorn_factors, estimate_prior_counts
from clp.numerics.array_types import Float32Array, Float64Array, PointArray
from clp.numerics.probabilities import compute_softmax, normalize_rows
from clp.runtime.context import RunContext

_ITERATIONS = 5
_SMOOTHING = 0.05  # added to each term's total in each cluster, for rows of unit length
_UNCONSTRAINED_WEIGHT = 0.15
_SCORE_FACTOR = 0.6
_PROBABILITY_FACTOR = 1.8  # `_SCORE_FACTOR` times the exponent that `balance_scores` applies
_CHUNK_CELLS = 1 << 21
_MAX_INTERCEPT_ROWS = 10_000


@dataclass(frozen=True, slots=True, eq=False)
class MultinomialFit:
    """A new row x has the probabilities softmax(x `coefficients` + `intercepts`)."""

    probabilities: Float32Array  # (rows, k), each from the other rows alone
    coefficients: Float64Array  # (columns, k)
    intercepts: Float64Array


def fit_multinomial(matrix: Any, supervision: Supervision, initial: PointArray, context: RunContext) -> MultinomialFit:
    """Fit by EM to the CSR array `matrix`, from the probabilities `initial`, which are zero for a row that has none.

    Each row is scored without its own counts. Otherwise its rare terms would confirm whatever cluster it starts in.
    Columns with a negative value are ignored.
    """
    row_count, k = initial.shape
    is_nonnegative = np.bincount(matrix.indices, matrix.data < 0, matrix.shape[1]) == 0
    values = matrix.data * is_nonnegative[matrix.indices]
    scale = np.sqrt(values @ values / row_count) or 1.0
    counts = csr_array(((values / scale).astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
    propagation = BeliefPropagation(supervision, k)
    probabilities = initial.astype(np.float32)
    for _ in range(_ITERATIONS):
        responsibilities = normalize_rows(probabilities**2 + 1e-20) * probabilities.any(axis=1, keepdims=True)
        marginals = propagation.compute_marginals(responsibilities)
        responsibilities *= _UNCONSTRAINED_WEIGHT
        responsibilities[propagation.rows] = marginals
        totals = counts.T @ responsibilities
        cluster_scales = (totals.sum(axis=0).mean() + 1e-9) / (totals.sum(axis=0) + 1e-9)
        scores = _compute_held_out_scores(counts, responsibilities, totals, cluster_scales)
        source_counts = estimate_prior_counts(supervision, marginals, probabilities)
        probabilities = balance_scores(compute_softmax(_SCORE_FACTOR * scores), source_counts)
        if context.is_expired:
            break
    coefficients = _PROBABILITY_FACTOR / scale * np.log(totals * cluster_scales + _SMOOTHING, dtype=np.float64)
    coefficients = (coefficients - coefficients.mean(axis=1, keepdims=True)) * is_nonnegative[:, None]
    rows = slice(None, None, 1 + row_count // _MAX_INTERCEPT_ROWS)
    unbalanced = compute_softmax(matrix[rows] @ coefficients) + 1e-12
    factors = compute_sinkhorn_factors(unbalanced, probabilities[rows].sum(axis=0, dtype=np.float64))
    return MultinomialFit(probabilities, coefficients, np.log(factors))


def _compute_held_out_scores(
    counts: Any, responsibilities: Float32Array, totals: Float32Array, cluster_scales: Float32Array
) -> Float32Array:
    """Return each row's log likelihood in each cluster, with its own contribution removed from `totals`."""
    row_count, k = responsibilities.shape
    scores = np.empty((row_count, k), np.float32)
    chunk_rows = max(1, _CHUNK_CELLS * row_count // (k * max(counts.nnz, 1)))
    for start in range(0, row_count, chunk_rows):
        chunk = counts[start : start + chunk_rows]
        row_of_entry = start + np.repeat(np.arange(chunk.shape[0]), np.diff(chunk.indptr))
        other_totals = np.maximum(totals[chunk.indices] - chunk.data[:, None] * responsibilities[row_of_entry], 0)
        entries = csr_array((chunk.data, np.arange(chunk.nnz), chunk.indptr), (chunk.shape[0], chunk.nnz))
        scores[start : start + chunk_rows] = entries @ np.log(other_totals * cluster_scales + _SMOOTHING)
    return scores
