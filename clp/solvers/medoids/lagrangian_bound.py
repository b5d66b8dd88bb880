"""A Lagrangian lower bound for the p-median problem, with reduced-cost fixing of sites and assignments.

Relaxing each block's assignment constraint, and each linked pair's constraint per site, makes the problem separable by
site, and the k lowest site values give a bound that is valid for any multipliers. Outliers are the blocks with the
highest multipliers. Limits are ignored, which only lowers the bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget

MedoidCallback = Callable[[Int32Array], None]  # receives candidate medoid rows

_BOUND_TOLERANCE = 1e-12
_STEPS_PER_ASCENT = 60
_SUBGRADIENT_WEIGHT = 0.2  # of the newest subgradient in the direction
_TARGET_OVERSHOOT = 1e-4
_STEP_DECAY = 0.6
_MIN_STEP_SCALE = 0.05


class PMedianInstance(NamedTuple):
    """The block-level medoids problem, without the objective's constant. A *site* is a candidate medoid row."""

    costs: Float64Array  # (sites, blocks): the summed distance from a block's rows to a site
    block_of_site: Int32Array  # the block that a site must serve if it is a medoid
    pairs: Int64Array  # (pairs, 2) blocks
    pair_costs: Float64Array  # per pair, as in `DenseCosts`
    is_outlier_candidate: BoolArray  # per block
    max_outliers: int


class _Multipliers(NamedTuple):
    blocks: Float64Array
    pairs: Float64Array  # (sites, pairs)


class _DualSolution(NamedTuple):
    bound: float
    medoids: Int64Array  # the sites that attain `bound`
    site_values: Float64Array
    reduced_costs: Float64Array  # (sites, blocks)


class LagrangianRelaxation:
    """Takes subgradient steps on block multipliers and coordinate steps on pair multipliers, and eliminates sites.

    `bound` holds for clusterings that cost less than `get_upper_bound()`, which may decrease during the run.
    """

    def __init__(
        self,
        instance: PMedianInstance,
        k: int,
        initial_multipliers: Float64Array,
        budget: WorkBudget,
        get_upper_bound: Callable[[], float],
        on_medoids: MedoidCallback,
    ) -> None:
        self._instance = instance
        self._k = k
        self._budget = budget
        self._get_upper_bound = get_upper_bound
        self._on_medoids = on_medoids
        site_count = len(instance.block_of_site)
        self._multipliers = _Multipliers(initial_multipliers, np.zeros((site_count, len(instance.pairs))))
        self.sites = np.arange(site_count, dtype=np.int32)
        self.bound = 0.0

    def tighten_bound(self, on_bound: Callable[[float], None]) -> None:
        """Raise `bound` until it stalls, calling `on_bound` after each ascent."""
        step_scale = 1.0
        while step_scale >= _MIN_STEP_SCALE and not self.is_finished:
            bound, self._multipliers = self._run_ascent(step_scale)
            gain = bound - self.bound
            self.bound = max(self.bound, bound)
            self._filter_sites(np.asarray(self.compute_assignment_mask().any(axis=1)))
            step_scale *= 1.0 if gain > 0.1 * (self._get_upper_bound() - self.bound) else _STEP_DECAY
            on_bound(self.bound)

    def probe_sites(self, skipped_sites: Int32Array) -> None:
        """Force each site open in turn, highest value first, and eliminate it if the bound reaches the upper bound."""
        order = self.sites[np.argsort(-self._evaluate_dual(self._multipliers).site_values, kind="stable")]
        for site in order[~np.isin(order, skipped_sites)]:
            if self.is_finished:
                return
            bound, _ = self._run_ascent(1.0, forced_index=int(np.searchsorted(self.sites, site)))
            if bound >= self._get_upper_bound():
                self._filter_sites(self.sites != site)

    @property
    def is_finished(self) -> bool:
        return self.bound >= self._get_upper_bound() or self._budget.is_exhausted

    def compute_assignment_mask(self) -> BoolArray:
        """Return which site can serve which block in a clustering below the upper bound; shape (sites, blocks)."""
        bound, medoids, site_values, reduced_costs = self._evaluate_dual(self._multipliers)
        opening_costs = np.maximum(site_values - site_values[medoids].max(), 0)
        return opening_costs[:, None] + np.maximum(reduced_costs, 0) < self._get_upper_bound() - bound

    def _filter_sites(self, site_mask: BoolArray) -> None:
        if np.count_nonzero(site_mask) < self._k:
            self.bound = max(self.bound, self._get_upper_bound())
        elif not site_mask.all():
            self._instance = self._instance._replace(
                costs=self._instance.costs[site_mask], block_of_site=self._instance.block_of_site[site_mask]
            )
            self.sites = self.sites[site_mask]
            self._multipliers = _Multipliers(self._multipliers.blocks, self._multipliers.pairs[site_mask])

    def _run_ascent(self, step_scale: float, forced_index: int | None = None) -> tuple[float, _Multipliers]:
        """Return the best bound within `_STEPS_PER_ASCENT` steps from the current multipliers, and its multipliers."""
        multipliers = _Multipliers(self._multipliers.blocks, self._multipliers.pairs.copy())
        direction = np.zeros(1)
        best_bound, best_multipliers = -np.inf, multipliers
        best_medoids, best_cost = None, self._get_upper_bound()
        for step in range(_STEPS_PER_ASCENT):
            bound, medoids, _, reduced_costs = self._evaluate_dual(multipliers, forced_index)
            if bound > best_bound:
                best_bound, best_multipliers = bound, _Multipliers(multipliers.blocks, multipliers.pairs.copy())
            if step > _STEPS_PER_ASCENT // 2:
                min_costs = self._instance.costs[medoids].min(axis=0)
                cost = min_costs.sum() - min_costs[self._select_outliers(min_costs)].sum()
                if cost < best_cost:
                    best_medoids, best_cost = self.sites[medoids], cost
            if best_bound >= self._get_upper_bound() or self._budget.is_exhausted:
                break
            subgradient = 1.0 - (reduced_costs[medoids] < 0).sum(axis=0)
            subgradient[self._select_outliers(multipliers.blocks)] -= 1
            direction = (1 - _SUBGRADIENT_WEIGHT) * direction + _SUBGRADIENT_WEIGHT * subgradient
            # A target above the upper bound lets the lower bound cross it.
            target_gap = self._get_upper_bound() * (1 + _TARGET_OVERSHOOT) - bound
            squared_norm = max(np.square(direction).sum(), _SUBGRADIENT_WEIGHT)
            step_size = step_scale * _SUBGRADIENT_WEIGHT * target_gap / squared_norm
            multipliers = _Multipliers(multipliers.blocks + step_size * direction, multipliers.pairs)
        if best_medoids is not None and best_bound < self._get_upper_bound():
            self._on_medoids(best_medoids)
        return best_bound, best_multipliers

    def _evaluate_dual(self, multipliers: _Multipliers, forced_index: int | None = None) -> _DualSolution:
        """Solve the relaxation, with site `forced_index` open if provided. Updates `multipliers.pairs` in place."""
        values = np.empty(len(self.sites))
        reduced_costs = np.empty_like(self._instance.costs)
        upper_bound = self._get_upper_bound()
        _compute_site_values(self._instance, multipliers.blocks, multipliers.pairs, upper_bound, reduced_costs, values)
        self._budget.consume_work(WORK_PER_STEP * (5e4 + reduced_costs.size + 6 * multipliers.pairs.size))
        keys = values if forced_index is None else np.where(np.arange(len(values)) == forced_index, -np.inf, values)
        medoids = np.argsort(keys, kind="stable")[: self._k]
        rounding_error = _BOUND_TOLERANCE * self._k * (np.abs(multipliers.blocks).sum() + upper_bound)
        constant = multipliers.blocks.sum() - multipliers.blocks[self._select_outliers(multipliers.blocks)].sum()
        return _DualSolution(float(constant + values[medoids].sum() - rounding_error), medoids, values, reduced_costs)

    def _select_outliers(self, block_costs: Float64Array) -> Int64Array:
        """Return up to `max_outliers` outlier candidates with the highest positive `block_costs`."""
        if not self._instance.max_outliers:
            return np.empty(0, np.int64)
        candidates = np.flatnonzero(self._instance.is_outlier_candidate & (block_costs > 0))
        return candidates[np.argsort(-block_costs[candidates], kind="stable")[: self._instance.max_outliers]]


@jit_kernel
def _compute_site_values(
    instance: PMedianInstance,
    block_multipliers: Float64Array,
    pair_multipliers: Float64Array,
    big_m: float,
    reduced_costs: Float64Array,
    values: Float64Array,
) -> None:
    """Fill `reduced_costs` and `values`, the sum of each site's negative reduced costs; update `pair_multipliers`.

    A site must serve its own block, so `big_m` is subtracted from that reduced cost and added to the site's value.
    """
    costs, pairs, pair_costs = instance.costs, instance.pairs, instance.pair_costs
    for site in range(len(costs)):
        for block in range(costs.shape[1]):
            reduced_costs[site, block] = costs[site, block] - block_multipliers[block]
        reduced_costs[site, instance.block_of_site[site]] -= big_m
        for pair in range(len(pairs)):
            multiplier = pair_multipliers[site, pair]
            reduced_costs[site, pairs[pair, 0]] += multiplier
            reduced_costs[site, pairs[pair, 1]] += multiplier if pair_costs[pair] > 0 else -multiplier
        value = big_m
        for pair in range(len(pairs)):
            first, second = pairs[pair, 0], pairs[pair, 1]
            previous = pair_multipliers[site, pair]
            if pair_costs[pair] > 0:  # cannot-link: serving both blocks adds the multiplier twice and subtracts it once
                multiplier = previous - (reduced_costs[site, first] + reduced_costs[site, second]) / 2
                multiplier = min(max(multiplier, 0.0), pair_costs[pair])
                reduced_costs[site, second] += multiplier - previous
                value -= multiplier
            else:  # must-link: each of the two medoids that separate the pair bears at most half its weight
                multiplier = previous + (reduced_costs[site, second] - reduced_costs[site, first]) / 2
                multiplier = min(max(multiplier, pair_costs[pair] / 2), -pair_costs[pair] / 2)
                reduced_costs[site, second] -= multiplier - previous
            reduced_costs[site, first] += multiplier - previous
            pair_multipliers[site, pair] = multiplier
        for block in range(costs.shape[1]):
            value += min(reduced_costs[site, block], 0.0)
        values[site] = value
