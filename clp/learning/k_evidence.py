"""What held-out links say about the number of clusters, whether or not they are a random sample of pairs.

Each test compares every k with the one that it ranks first, in standard errors, and costs half the square of that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.problem.constraints import Links

MIN_HELD_OUT_LINKS = 10
_MIN_MUST_LINKS = 3
_MIN_CORRELATION = 0.1  # below this at every k, the features do not predict the links
_SMOOTHING_FRACTIONS = (0.0, 0.1, 0.3, 0.5, 0.7)
# With many clusters, k-means matches the true pairs best with somewhat too many, so the prior is (k + 20) ** -5.
_PRIOR_OFFSET, _PRIOR_EXPONENT = 20, 5.0
_MAX_RANDOM_DEVIATION = 3.0  # in standard errors


@dataclass(frozen=True, slots=True, eq=False)
class LinkPredictions:
    """One k's predictions for held-out links."""

    k: int
    links: Links
    probabilities: Float64Array  # that the two rows share a cluster
    pair_fraction: float  # the same probability for a random pair of rows

    @property
    def likelihood(self) -> float:
        """The geometric mean of the links' probabilities."""
        fractions = self.links.weights / self.links.weights.sum()
        return math.exp(self.compute_log_likelihoods(fractions) @ fractions)

    def compute_log_likelihoods(self, fractions: Float64Array) -> Float64Array:
        """Return each link's log probability, with the predictions smoothed toward the base rate as far as fits best.

        `fractions` weights the links and sums to 1.
        """
        is_must_link = self.links.is_must_link
        error_rates, base_rate = 1 / (1 + 9.0**self.links.weights), fractions @ is_must_link
        options = []
        # With links of one kind, the base rate would predict all of them at any k.
        for smoothing in _SMOOTHING_FRACTIONS if 0 < is_must_link.mean() < 1 else (0.0,):
            probabilities = (1 - smoothing) * self.probabilities + smoothing * base_rate
            agreements = np.where(is_must_link, probabilities, 1 - probabilities)
            options.append(np.log(error_rates + (1 - 2 * error_rates) * agreements))
        return max(options, key=lambda values: values @ fractions)


def compute_link_penalties(predictions: Sequence[LinkPredictions]) -> Float64Array:
    """Return the evidence against each k, in nats, given its `predictions`, which are in increasing order of k."""
    links, link_count = predictions[0].links, len(predictions[0].links)
    must_fraction = float(links.is_must_link.mean())
    must_count = must_fraction * link_count
    has_both_kinds = _MIN_MUST_LINKS <= must_count <= link_count - _MIN_MUST_LINKS
    if has_both_kinds and max(map(_compute_correlation, predictions)) < _MIN_CORRELATION:
        return np.zeros(len(predictions))
    if must_count < _MIN_MUST_LINKS:
        return _compare_likelihoods(predictions)
    penalties = _compare_fowlkes_mallows(predictions, must_count)
    best = predictions[int(penalties.argmin())]
    k_values = np.array([item.k for item in predictions])
    if has_both_kinds and _is_random_sample(best):
        # The fraction of must-links then estimates the fraction of all pairs that share a cluster. The true sizes are
        # taken to be halfway between those found and equal ones.
        expected = np.sqrt(np.array([item.pair_fraction for item in predictions]) / k_values).clip(max=1 - 1e-3)
        log_likelihoods = must_count * np.log(expected) + (link_count - must_count) * np.log1p(-expected)
        penalties += log_likelihoods.max() - log_likelihoods + _compare_likelihoods(predictions)
    elif best is predictions[-1]:
        # Must-links between near duplicates survive any k, and so say nothing in favor of the largest.
        return _compare_likelihoods(predictions)
    elif has_both_kinds:
        penalties += _compare_likelihoods(predictions, min(best.pair_fraction, 0.9))
    return penalties + _PRIOR_EXPONENT * np.log(k_values + _PRIOR_OFFSET)


def _compute_correlation(predictions: LinkPredictions) -> float:
    probabilities, is_must_link = predictions.probabilities, predictions.links.is_must_link
    scale = probabilities.std() * is_must_link.std()
    return float((probabilities - probabilities.mean()) @ is_must_link / len(probabilities) / (scale + 1e-9))


def _is_random_sample(predictions: LinkPredictions) -> bool:
    """Return whether the linked pairs share a cluster about as often as random pairs do."""
    expected = predictions.pair_fraction
    standard_error = math.sqrt(max(expected * (1 - expected), 0) / len(predictions.links))
    return bool(abs(predictions.probabilities.mean() - expected) <= _MAX_RANDOM_DEVIATION * standard_error)


def _compare_likelihoods(predictions: Sequence[LinkPredictions], must_fraction: float | None = None) -> Float64Array:
    """Return penalties from the likelihood of the links, reweighted so that must-links are `must_fraction` of them."""
    links = predictions[0].links
    fractions = links.weights / links.weights.sum()
    if must_fraction is not None:
        observed = fractions @ links.is_must_link
        fractions *= np.where(links.is_must_link, must_fraction / observed, (1 - must_fraction) / (1 - observed))
    log_likelihoods = np.array([item.compute_log_likelihoods(fractions) for item in predictions])
    differences = log_likelihoods[(log_likelihoods @ fractions).argmax()] - log_likelihoods
    return (differences @ fractions) ** 2 / (2 * np.maximum(differences**2 @ fractions**2, 1e-6))


def _compare_fowlkes_mallows(predictions: Sequence[LinkPredictions], must_count: float) -> Float64Array:
    """Return penalties from the Fowlkes-Mallows index against the unknown true clustering.

    Up to a factor that does not depend on k, the index is the recall of the must-links over the square root of
    `pair_fraction`. So it does not depend on the ratio of must-links to cannot-links.
    """
    is_must_link = predictions[0].links.is_must_link
    weights = predictions[0].links.weights[is_must_link]
    fractions = weights / weights.sum()
    pair_fractions = np.array([item.pair_fraction for item in predictions])
    terms = np.array([item.probabilities[is_must_link] for item in predictions]) / np.sqrt(pair_fractions)[:, None]
    indices = terms @ fractions
    best = int(indices.argmax())
    differences = indices[best] - indices
    # Two clusterings that differ can agree on every must-link by chance, which must not count as certainty.
    changed_fractions = np.abs(pair_fractions - pair_fractions[best]) / np.maximum(pair_fractions, pair_fractions[best])
    variances = np.maximum(
        (terms[best] - terms) ** 2 @ fractions - differences**2, changed_fractions * indices[best] ** 2
    )
    return differences**2 * must_count / (2 * variances + 1e-12)
