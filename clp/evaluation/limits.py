"""Exact evaluation of linear limits."""

from fractions import Fraction

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.rationals import multiply_integers, sum_by_label
from clp.problem.definition import OUTLIER
from clp.problem.limits import Limit


def find_limit_extremes(limit: Limit, labels: Int32Array, cluster_mask: BoolArray) -> list[tuple[int, Fraction]]:
    """Return (cluster, exact amount) for the minimum and the maximum amount among the clusters in `cluster_mask`.

    A cluster whose mean is undefined is skipped, so the list may be empty.
    """
    values = limit.exact_values
    k = len(cluster_mask)
    totals = sum_by_label(labels, values.numerators, k)
    divisors = _count_divisors(limit, labels, k)
    clusters = np.flatnonzero(cluster_mask & (divisors > 0))
    if not len(clusters):
        return []
    keys = totals[clusters]
    if limit.denominators is not None:
        keys = np.array(list(map(Fraction, keys.tolist(), divisors[clusters].tolist(), strict=True)), object)
    extremes = clusters[[keys.argmin(), keys.argmax()]].tolist()
    return [
        (cluster, Fraction(int(totals[cluster]), int(divisors[cluster]) * values.denominator)) for cluster in extremes
    ]


def compute_limit_amounts(limit: Limit, labels: Int32Array, k: int) -> Float64Array:
    """Return each cluster's sum, mean or share, rounded to a float; NaN for the mean of no values."""
    values = limit.exact_values
    totals = sum_by_label(labels, values.numerators, k).tolist()
    divisors = _count_divisors(limit, labels, k).tolist()
    pairs = zip(totals, divisors, strict=True)
    return np.array([total / (divisor * values.denominator) if divisor else np.nan for total, divisor in pairs])


def compute_limit_excess(limit: Limit, labels: Int32Array, k: int) -> Float64Array:
    """Return each cluster's excess over `limit` (positive) or shortfall (negative), in units of `limit.step`.

    The comparison is exact, except that values known only in floating point have the tolerance `error`.
    """
    values = limit.exact_values
    excess = np.zeros(k)
    totals = sum_by_label(labels, values.numerators, k)
    divisors = _count_divisors(limit, labels, k)
    cluster_mask = limit.cluster is None or np.arange(k) == limit.cluster
    bounds = limit.compute_exact_bounds(int(np.count_nonzero(labels != OUTLIER)), k)
    for sign, bound in zip((-1, 1), bounds, strict=True):
        if isinstance(bound, Fraction):
            scaled_bounds = multiply_integers(divisors, bound.numerator * values.denominator)
            differences = sign * (multiply_integers(totals, bound.denominator) - scaled_bounds)
            is_violated = cluster_mask & (differences > values.error * bound.denominator)
            differences_in_units = differences[is_violated].astype(object) / (bound.denominator * values.denominator)
            excess[is_violated] += sign * differences_in_units.astype(np.float64) / limit.step
    return excess


def _count_divisors(limit: Limit, labels: Int32Array, k: int) -> Int64Array:
    """Return the divisor of each cluster's total, which is 1 for a sum."""
    if limit.denominators is None:
        return np.ones(k, np.int64)
    return np.bincount(labels - OUTLIER, limit.denominators, k + 1)[1:].astype(np.int64)
