"""Arrays of cluster probabilities, shape (rows, k): normalization, calibration and column matching."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from clp.numerics.array_types import Float64Array, Int64Array, PointArray

_MIN_PROBABILITY = 1e-4  # added before the exponent is applied, so that a model's certainty can be reduced
_EXPONENTS = np.array([0.15, 0.25, 0.4, 0.6, 1.0, 1.5, 2.5, 4.0])
_UNIFORM_FRACTIONS = np.array([0.002, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
_UNIFORM_LOGITS = np.log(_UNIFORM_FRACTIONS / (1 - _UNIFORM_FRACTIONS))
_MAX_CALIBRATION_ROWS = 1000


def normalize_rows(values: Any) -> Any:
    """Return the nonnegative `values` divided by their row sums."""
    return values / values.sum(axis=1, keepdims=True)


def compute_softmax(scores: Any) -> Any:
    """Return the probabilities whose logarithms are `scores`, up to a constant per row."""
    return normalize_rows(np.exp(scores - scores.max(axis=1, keepdims=True)))


def match_columns(overlaps: PointArray) -> Int64Array:
    """Return a distinct column for each row of `overlaps`, shape (m, k) with m <= k, that maximizes the total."""
    best_columns = overlaps.argmax(axis=1)
    if len(np.unique(best_columns)) == len(best_columns):
        return best_columns
    return linear_sum_assignment(overlaps, maximize=True)[1]


@dataclass(frozen=True, slots=True)
class Calibration:
    """Temperature scaling followed by mixing with the uniform distribution. It keeps the order of a row's clusters."""

    exponent: float = 1.0
    uniform_fraction: float = 0.0

    @classmethod
    def from_evidence(
        cls, probabilities: PointArray, evidence: Float64Array, log_exponent: float = 0.0, uniform_logit: float = -1.2
    ) -> Self:
        """Return the posterior mean of both parameters over a grid; without any rows, the prior mean.

        `probabilities` are predictions made without the rows' own constraints, and `evidence`, of the same shape, is
        the likelihood of each cluster under those constraints. The prior is centered on `log_exponent`, with heavy
        tails, and on `uniform_logit`.
        """
        stride = 1 + len(evidence) // _MAX_CALIBRATION_ROWS
        probabilities, evidence = probabilities[::stride], evidence[::stride]
        log_posterior = -2 * np.log1p(2 * (np.log(_EXPONENTS)[:, None] - log_exponent) ** 2)
        log_posterior = log_posterior - (_UNIFORM_LOGITS - uniform_logit) ** 2 / 10
        for index, exponent in enumerate(_EXPONENTS):
            likelihoods = (cls(exponent)(probabilities) * evidence).sum(axis=1, keepdims=True)
            uniform_likelihoods = evidence.mean(axis=1, keepdims=True)
            mixed = (1 - _UNIFORM_FRACTIONS) * likelihoods + _UNIFORM_FRACTIONS * uniform_likelihoods
            log_posterior[index] += np.log(mixed).sum(axis=0)
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()
        exponent = np.exp(posterior.sum(axis=1) @ np.log(_EXPONENTS))
        return cls(float(exponent), float(posterior.sum(axis=0) @ _UNIFORM_FRACTIONS))

    def __call__(self, probabilities: PointArray) -> PointArray:
        """Return the calibrated `probabilities`, in their dtype."""
        k = probabilities.shape[1]
        result = probabilities + _MIN_PROBABILITY / k
        result **= float(self.exponent)
        result *= (1 - self.uniform_fraction) / result.sum(axis=1, keepdims=True)
        result += self.uniform_fraction / k
        return result
