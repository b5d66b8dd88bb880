"""Evaluation of alternative limits, distinct values and spread."""

import numpy as np

from clp.evaluation.limits import compute_limit_excess
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.composition import DistinctLimit, LimitDisjunction, SpreadLimit
from clp.problem.definition import OUTLIER
from clp.problem.global_constraints import GlobalViolation
from clp.problem.limits import Limit


def evaluate_disjunction(constraint: LimitDisjunction, labels: Int32Array, k: int) -> GlobalViolation:
    """Count the non-empty clusters that satisfy no alternative, and sum their smallest violations."""
    violations = measure_disjunction(constraint, labels, k)
    is_applicable = np.bincount(labels - OUTLIER, minlength=k + 1)[1:] > 0
    if constraint.cluster is not None:
        is_applicable &= np.arange(k) == constraint.cluster
    return _summarize_violations(violations[is_applicable])


def measure_disjunction(constraint: LimitDisjunction, labels: Int32Array, k: int) -> Float64Array:
    """Return each cluster's smallest violation of an alternative, shape (k,)."""
    violations = [_compute_violations(limit, labels, k) for limit in constraint.alternatives]
    return np.array(violations, np.float64).min(axis=0)


def count_group_clusters(constraint: SpreadLimit, labels: Int32Array, k: int) -> Int64Array:
    """Return the number of clusters that hold a row of each group."""
    return np.bincount(_list_incidences(constraint.groups, labels, k)[0], minlength=constraint.group_count)


def count_distinct_codes(limit: DistinctLimit, labels: Int32Array, k: int) -> Int64Array:
    """Return the number of different codes in each cluster."""
    return np.bincount(_list_incidences(limit.codes, labels, k)[1], minlength=k)


def evaluate_spread(constraint: SpreadLimit, labels: Int32Array, k: int) -> GlobalViolation:
    """Count the groups that span too few or too many clusters, and sum the differences from the bounds."""
    cluster_counts = count_group_clusters(constraint, labels, k)
    return _summarize_violations(_compute_distance_from_bounds(cluster_counts, constraint))


def _compute_violations(limit: Limit | DistinctLimit, labels: Int32Array, k: int) -> Float64Array:
    """Return each cluster's distance from the bounds of `limit`, shape (k,)."""
    if isinstance(limit, Limit):
        return np.abs(compute_limit_excess(limit, labels, k))
    return _compute_distance_from_bounds(count_distinct_codes(limit, labels, k), limit)


def _list_incidences(codes: Int32Array, labels: Int32Array, k: int) -> tuple[Int64Array, Int64Array]:
    """Return the code and the cluster of each distinct (code, cluster) pair among the rows that have both."""
    row_mask = (codes >= 0) & (labels != OUTLIER)
    return np.divmod(np.unique(codes[row_mask].astype(np.int64) * k + labels[row_mask]), k)


def _compute_distance_from_bounds(counts: Int64Array, limit: DistinctLimit | SpreadLimit) -> Float64Array:
    return np.maximum(np.maximum(limit.lower_bound - counts, counts - limit.upper_bound), 0.0)


def _summarize_violations(violations: Float64Array) -> GlobalViolation:
    return GlobalViolation(int(np.count_nonzero(violations)), float(violations.sum()))
