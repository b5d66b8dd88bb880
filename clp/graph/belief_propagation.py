"""Row probabilities conditioned on seeds and links, by loopy belief propagation."""

import numpy as np

from clp.graph.supervision import MAX_LINK_WEIGHT, Supervision
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray

_MAX_SEED_WEIGHT = 9.0
_MIN_PROBABILITY = 1e-6


class BeliefPropagation:
    """Conditions probabilities on a `Supervision`. Messages persist, so each call continues from the previous one."""

    def __init__(self, supervision: Supervision, k: int) -> None:
        links, labels = supervision.links, supervision.labels
        self.rows = np.flatnonzero(supervision.is_constrained)
        self._endpoints = RaggedArray.from_keys(np.searchsorted(self.rows, links.rows.ravel()), len(self.rows))
        self._gains = 9.0 ** (np.minimum(links.weights, MAX_LINK_WEIGHT) * np.where(links.is_must_link, 1, -1)) - 1
        self._messages = np.ones((2 * len(links), k))
        exponents = np.zeros((len(self.rows), k))
        weights = np.minimum(labels.weights, _MAX_SEED_WEIGHT) * np.where(labels.is_positive, 1, -1)
        np.add.at(exponents, (np.searchsorted(self.rows, labels.rows), labels.clusters), weights)
        self._label_factors = 9.0 ** (exponents - exponents.max(axis=1, keepdims=True))

    def compute_marginals(self, probabilities: PointArray, sweep_count: int = 2) -> Float64Array:
        """Return the posterior of the constrained `rows`, given the feature-only `probabilities` of all rows."""
        return self.condition_constrained_rows(probabilities[self.rows], sweep_count)

    def condition_constrained_rows(self, probabilities: PointArray, sweep_count: int) -> Float64Array:
        """Return the posterior of the constrained `rows`, given the feature-only `probabilities` of those rows."""
        priors = (probabilities.astype(np.float64) + _MIN_PROBABILITY) * self._label_factors
        priors /= priors.sum(axis=1, keepdims=True)
        if not len(self._gains):
            return priors
        marginals, endpoints = np.empty_like(priors), self._endpoints
        for _ in range(sweep_count):
            _propagate_messages(endpoints.offsets, endpoints.indices, self._gains, priors, self._messages, marginals)
        return marginals

    def condition_probabilities(self, probabilities: PointArray, sweep_count: int = 2) -> Float64Array:
        """Return a copy of `probabilities`, shape (rows, k), in which the constrained rows have their posterior."""
        posterior = probabilities.astype(np.float64)
        posterior[self.rows] = self.compute_marginals(probabilities, sweep_count)
        return posterior

    def compute_evidence(self) -> Float64Array:
        """Return the likelihood of each cluster for each of `rows` from its constraints alone, normalized to sum 1."""
        logarithms = np.log(self._label_factors + 1e-300)
        np.add.at(logarithms, self._endpoints.set_indices, np.log(self._messages[self._endpoints.indices]))
        evidence = np.exp(logarithms - logarithms.max(axis=1, keepdims=True))
        return evidence / evidence.sum(axis=1, keepdims=True)


@jit_kernel
def _propagate_messages(
    offsets: Int64Array,
    endpoints: Int32Array,
    gains: Float64Array,
    priors: Float64Array,
    messages: Float64Array,
    marginals: Float64Array,
) -> None:
    """Run one sweep. Link l has endpoints 2 l and 2 l + 1, and multiplies the odds of one cluster by 1 + `gains[l]`."""
    k = priors.shape[1]
    for row in range(len(priors)):
        for cluster in range(k):
            marginals[row, cluster] = priors[row, cluster]
        for entry in range(offsets[row], offsets[row + 1]):
            total = 0.0
            for cluster in range(k):
                marginals[row, cluster] *= messages[endpoints[entry], cluster]
                total += marginals[row, cluster]
            for cluster in range(k):
                marginals[row, cluster] /= total
        for entry in range(offsets[row], offsets[row + 1]):
            endpoint, total = endpoints[entry], 0.0
            for cluster in range(k):
                messages[endpoint ^ 1, cluster] = marginals[row, cluster] / messages[endpoint, cluster]
                total += messages[endpoint ^ 1, cluster]
            for cluster in range(k):
                messages[endpoint ^ 1, cluster] = 1 + gains[endpoint >> 1] * messages[endpoint ^ 1, cluster] / total
