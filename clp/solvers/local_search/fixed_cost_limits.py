"""The method of multipliers for the limits of `fixed_cost_assignment`, so that single moves can satisfy them."""

from typing import NamedTuple

import numpy as np

from clp.graph.linear_limits import LinearLimits
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.jit import jit_inline
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.solvers.local_search.augmented_lagrangian import compute_huber_penalty

_MULTIPLIER_TOLERANCE = 1e-7  # multipliers that change by less have converged


class LimitMultipliers(NamedTuple):
    """A cluster's penalty is `rho / 2` times its squared shifted excess, with a slope of at most `weights`."""

    coefficients: Float64Array  # as in `LinearLimits`
    lower_bounds: Float64Array
    upper_bounds: Float64Array
    weights: Float64Array  # in the objective's units
    totals: Float64Array  # (resources, k)
    scaled_multipliers: Float64Array  # the multipliers divided by rho

    @staticmethod
    def from_limits(linear_limits: LinearLimits, labels: Int32Array, unit: float) -> LimitMultipliers:
        """Return zero multipliers and the totals of the block labels `labels`."""
        totals = np.zeros(linear_limits.lower_bounds.shape)
        for resource, coefficients in enumerate(linear_limits.coefficients.T):
            totals[resource] = np.bincount(labels - OUTLIER, coefficients, len(totals[resource]) + 1)[1:]
        weights = linear_limits.weights * np.where(linear_limits.weights == HARD, 1.0, unit)
        bounds = linear_limits.lower_bounds, linear_limits.upper_bounds
        return LimitMultipliers(linear_limits.coefficients, *bounds, weights, totals, np.zeros(totals.shape))

    def update_multipliers(self, rho: float, growth_factor: float) -> bool:
        """Update the multipliers before `rho` is multiplied by `growth_factor`; return whether they have converged."""
        if not len(self.weights):
            return True
        shifted_totals = self.totals + self.scaled_multipliers
        max_shifts = self.weights[:, None] / rho
        excess = shifted_totals - np.clip(shifted_totals, self.lower_bounds, self.upper_bounds)
        shifts = np.clip(excess, -max_shifts, max_shifts)
        has_converged = np.abs(shifts - self.scaled_multipliers).max() <= _MULTIPLIER_TOLERANCE
        self.scaled_multipliers[:] = shifts / growth_factor
        return bool(has_converged)


@jit_inline
def update_fixed_cost_totals(limits: LimitMultipliers, block: int, cluster: int, sign: float) -> None:
    """Add `block` to the totals of `cluster` if `sign` is 1, or remove it if `sign` is -1."""
    for resource in range(len(limits.weights)):
        limits.totals[resource, cluster] += sign * limits.coefficients[block, resource]


@jit_inline
def compute_limit_penalty(limits: LimitMultipliers, block: int, cluster: int, rho: float) -> float:
    """Return the change in the penalty of `cluster` if `block`, which is in no total, is added to it."""
    change = 0.0
    for resource in range(len(limits.weights)):
        lower_bound, upper_bound = limits.lower_bounds[resource, cluster], limits.upper_bounds[resource, cluster]
        total = limits.totals[resource, cluster] + limits.scaled_multipliers[resource, cluster]
        new_total, max_slope = total + limits.coefficients[block, resource], limits.weights[resource]
        change += compute_huber_penalty(new_total, lower_bound, upper_bound, rho, max_slope)
        change -= compute_huber_penalty(total, lower_bound, upper_bound, rho, max_slope)
    return change
