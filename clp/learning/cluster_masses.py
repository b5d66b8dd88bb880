"""Cluster scores as probabilities whose column sums follow estimated cluster masses."""

import math

import numpy as np

from clp.graph.supervision import Supervision
from clp.numerics.array_types import Float32Array, Float64Array, PointArray

_SCORE_EXPONENT = 3
_MIN_RELATIVE_SCORE = 1e-4
# A strength of 1 enforces the masses exactly; less lets well-separated clusters keep their sizes.
_MASS_STRENGTH, _PRIOR_MASS_STRENGTH = 0.88, 0.98
_LOG_MASS_VARIANCE = 0.3  # the sampling variance of a cluster's estimated log mass, given one source row
_SINKHORN_ITERATIONS = 20
_UNCONSTRAINED_COUNT_WEIGHT = 0.05


def estimate_prior_counts(supervision: Supervision, marginals: Float64Array, probabilities: PointArray) -> Float64Array:
    """Return the labeled rows per cluster for `balance_scores`, from the `marginals` of the constrained rows.

    Links only suggest clusters, so the `probabilities` of all rows count a little too. Seeds say nothing about the
    mass of a cluster that has none, so it gets the mean.
    """
    counts = marginals.sum(axis=0)
    if len(supervision.links):
        return counts + _UNCONSTRAINED_COUNT_WEIGHT * probabilities.sum(axis=0)
    is_seeded = np.isin(np.arange(len(counts)), supervision.seeded_clusters)
    return np.where(is_seeded, counts, counts[is_seeded].mean() if is_seeded.any() else 0.0)


def balance_scores(scores: Float32Array, source_counts: Float64Array) -> Float32Array:
    """Turn the nonnegative `scores`, shape (rows, k), into probabilities in place, and return them.

    The prior masses follow `source_counts`, the labeled rows per cluster. They move toward the cluster sizes that the
    scores imply as far as those differ by more than sampling noise (James-Stein shrinkage of the logarithms).
    """
    row_count, k = scores.shape
    prior_masses = (source_counts + 1) / (source_counts + 1).sum()
    scores /= scores.sum(axis=0) + 1e-30
    scores += 1e-30
    scores /= scores.max(axis=1, keepdims=True)
    sizes = np.bincount(scores.argmax(axis=1), minlength=k) + 1
    deviations = np.log(sizes / prior_masses)
    deviations -= deviations.mean()
    noise_variance = _LOG_MASS_VARIANCE / math.sqrt(max(source_counts.mean(), 1))
    reliability = max(1 - noise_variance / (deviations.var() + 1e-12), 0)
    masses = prior_masses * np.exp(reliability * deviations)
    strength = reliability * _MASS_STRENGTH + (1 - reliability) * _PRIOR_MASS_STRENGTH
    np.maximum(scores, _MIN_RELATIVE_SCORE, out=scores)
    scores **= _SCORE_EXPONENT
    scores *= compute_sinkhorn_factors(scores, masses * (row_count / masses.sum()), strength)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def compute_sinkhorn_factors(scores: PointArray, masses: Float64Array, strength: float = _MASS_STRENGTH) -> PointArray:
    """Return a factor per column of the positive `scores` that brings the row-normalized column sums near `masses`."""
    factors = np.ones(scores.shape[1], scores.dtype)
    for _ in range(_SINKHORN_ITERATIONS):
        updated = (masses / ((1 / (scores @ factors)) @ scores)) ** strength
        factors = np.maximum(updated / updated.max(), 1e-15).astype(scores.dtype)
    return factors
