"""Choosing the temperature range from the costs of proposals."""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.solvers.annealing.metropolis import sample_costs
from clp.solvers.annealing.state import CHEAPEST_MOVE, NEAR_MOVE, NEAR_SWAP, RANDOM_MOVE, RANDOM_SWAP, SearchState

_MAX_SAMPLE_SIZE, _SAMPLES_PER_BLOCK = 4_000, 20
_MIN_NONZERO_FRACTION = 0.01
_START_ACCEPTANCE, _END_ACCEPTANCE = 0.22, 0.002
_MIN_RANGE, _MAX_RANGE = 12, 1e4  # the ratio of the start to the end temperature


class TemperatureRange(NamedTuple):
    start: float = 1.0
    end: float = 1 / _MIN_RANGE

    def interpolate_level(self, level: float) -> float:
        """Return the temperature at `level`, on a logarithmic scale from 0 at the end to 1 at the start."""
        return float(self.end * (self.start / self.end) ** level)

    def find_level(self, temperature: float) -> float:
        """Return the level at which `interpolate_level` gives `temperature`, or 0 if that is below the range."""
        return max(math.log(temperature / self.end) / math.log(self.start / self.end), 0.0)


def calibrate_temperatures(state: SearchState, default: TemperatureRange) -> TemperatureRange:
    """Return the range over which proposals at the current solution go from often to rarely accepted.

    Penalties are ignored, since their weights adapt to any temperature. Returns `default` if no proposal has a cost.
    """
    sample_size = min(_MAX_SAMPLE_SIZE, _SAMPLES_PER_BLOCK * len(state.partition.labels))
    magnitudes = np.empty(0)
    for operators in ([CHEAPEST_MOVE], [NEAR_MOVE, NEAR_SWAP], [RANDOM_SWAP], [RANDOM_MOVE]):
        if state.is_operator_enabled[operators[0]] and len(magnitudes) < _MIN_NONZERO_FRACTION * sample_size:
            costs = np.empty((len(operators), sample_size))
            for operator, row in zip(operators, costs, strict=True):
                sample_costs(state, operator, row)
            sample = np.abs(costs[np.isfinite(costs)])
            magnitudes = np.append(magnitudes, sample[sample > 1e-12 * sample.max(initial=0)])
    return fit_temperature_range(magnitudes) if len(magnitudes) else default


def fit_temperature_range(magnitudes: Float64Array) -> TemperatureRange:
    """Return the range for proposals whose absolute changes in cost are the positive `magnitudes`."""
    start, end = (solve_temperature(magnitudes, acceptance) for acceptance in (_START_ACCEPTANCE, _END_ACCEPTANCE))
    return TemperatureRange(start, min(max(end, start / _MAX_RANGE), start / _MIN_RANGE))


def solve_temperature(increases: Float64Array, acceptance: float) -> float:
    """Return the temperature at which the Metropolis criterion accepts the fraction `acceptance` of `increases`."""
    low, high = float(increases.min()) / 100, float(increases.max()) * 100
    for _ in range(12):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if np.exp(-increases / middle).mean() < acceptance else (low, middle)
    return high
