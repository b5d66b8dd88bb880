"""Limits as linear inequalities in the semidefinite relaxation.

For the cluster of block i, `coefficients @ Z[i] - bound * Z[i, i]` is its excess divided by its weight. A hard limit
is therefore one linear constraint per block. A soft limit costs the positive part of that expression, summed with the
block weights.
"""

import math

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.constraints import HARD
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.sdp.polyhedron import LimitInequalities

_BOUND_TOLERANCE = 1e-7  # widens each bound to cover the relaxation's rounding error


def compute_size_range(limit_constraints: LimitConstraints, weights: Float64Array) -> tuple[float, float]:
    """Return the minimum and maximum total weight of any cluster, for the block `weights`."""
    size_resources = np.flatnonzero(_compute_size_limit_mask(limit_constraints, weights))
    if not len(size_resources):
        return 1.0, math.inf
    linear_limits = limit_constraints.linear_limits
    lower_bound = linear_limits.lower_bounds[size_resources[0]].min() - _BOUND_TOLERANCE
    upper_bound = linear_limits.upper_bounds[size_resources[0]].max() + _BOUND_TOLERANCE
    return max(float(np.ceil(lower_bound)), 1.0), float(np.floor(upper_bound))


def build_limit_inequalities(
    limit_constraints: LimitConstraints, weights: Float64Array, multipliers: Float64Array
) -> LimitInequalities:
    """Return the upper side of each limit, followed by the negated lower side of each.

    `multipliers`, shape (2 * n_limits, n_blocks), are the initial multipliers; an empty array means zeros.
    """
    linear_limits = limit_constraints.linear_limits
    upper_sides = _compute_block_bounds(limit_constraints, linear_limits.upper_bounds)
    lower_sides = _compute_block_bounds(limit_constraints, -linear_limits.lower_bounds)
    bounds = np.concatenate([upper_sides, lower_sides])

    is_hard = linear_limits.weights == HARD
    soft_weights = np.outer(np.nan_to_num(linear_limits.weights, posinf=0), weights)
    max_multipliers = np.tile(np.where(is_hard[:, None], HARD, soft_weights * limit_constraints.unit), (2, 1))
    if not linear_limits.has_per_cluster_bounds:
        # The bounds on the diagonal from `compute_size_range` already imply these inequalities.
        max_multipliers[np.tile(_compute_size_limit_mask(limit_constraints, weights), 2)] = 0.0
    max_multipliers[bounds == np.inf] = 0.0

    coefficients = np.ascontiguousarray(np.concatenate([linear_limits.coefficients.T, -linear_limits.coefficients.T]))
    multipliers = np.minimum(multipliers, max_multipliers) if multipliers.size else np.zeros(max_multipliers.shape)
    return LimitInequalities(coefficients, np.where(max_multipliers > 0, bounds, 0.0), max_multipliers, multipliers)


def find_over_capacity_pairs(limit_constraints: LimitConstraints) -> BoolArray:
    """Return the mask, shape (n_blocks, n_blocks), of the pairs that alone exceed a hard upper bound."""
    linear_limits = limit_constraints.linear_limits
    block_count = len(limit_constraints.row_counts)
    pair_mask = np.zeros((block_count, block_count), np.bool_)
    upper_bounds = _compute_block_bounds(limit_constraints, linear_limits.upper_bounds)
    for coefficients, capacities, weight in zip(
        linear_limits.coefficients.T, upper_bounds, linear_limits.weights, strict=True
    ):
        if weight == HARD and coefficients.min() >= 0:
            pair_mask |= np.add.outer(coefficients, coefficients) > np.minimum.outer(capacities, capacities)
    return pair_mask


def _compute_size_limit_mask(limit_constraints: LimitConstraints, weights: Float64Array) -> BoolArray:
    """Return the mask of the hard limits on row counts; all False unless `weights` are the row counts."""
    row_counts, linear_limits = limit_constraints.row_counts, limit_constraints.linear_limits
    is_row_count = (row_counts == linear_limits.coefficients.T).all(axis=1)
    return is_row_count & (linear_limits.weights == HARD) & np.array_equal(weights, row_counts)


def _compute_block_bounds(limit_constraints: LimitConstraints, upper_bounds: Float64Array) -> Float64Array:
    """Return the loosest of the per-cluster `upper_bounds` that can apply to each block, shape (n_limits, n_blocks)."""
    anchors = limit_constraints.anchors
    bounds = np.repeat(upper_bounds.max(axis=1, keepdims=True), len(limit_constraints.row_counts), axis=1)
    bounds[:, anchors] = upper_bounds[:, : len(anchors)]
    return bounds + _BOUND_TOLERANCE
