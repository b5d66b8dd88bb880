"""The phases of a run, each of which cools geometrically under one penalty policy."""

import math
from typing import NamedTuple

from clp.solvers.annealing.metropolis import Schedule
from clp.solvers.annealing.strategies import PenaltyPolicy
from clp.solvers.annealing.temperatures import TemperatureRange


class Phase(NamedTuple):
    work: float
    temperatures: tuple[float, float]  # at the start and at the end
    policy: PenaltyPolicy
    run_work: float  # of the whole run, which sets how fast the weights adapt

    def build_schedule(self, start_work: int, epoch_work: int, target_cost: float) -> Schedule:
        step, rate = self.policy.compute_step(self.run_work / epoch_work), self.policy.violation_rate
        start, end = map(float, self.temperatures)
        factors = math.exp(-step * rate / (1 - rate)), math.exp(step)
        return Schedule(start_work, start_work + max(int(self.work), 1), epoch_work, start, end, *factors, target_cost)


def list_cooling_phases(
    temperatures: TemperatureRange, work: float, level: float, policy: PenaltyPolicy
) -> list[Phase]:
    """Cool slowly through the upper half of the range up to `level`, then faster, then quench."""
    start, middle, end = (temperatures.interpolate_level(value) for value in (level, level / 2, 0))
    return [
        Phase(0.65 * work, (start, middle), policy, work),
        Phase(0.27 * work, (middle, end), policy._replace(violation_rate=policy.violation_rate / 5), work),
        Phase(0.08 * work, (end, end / 30), policy._replace(violation_rate=0.0), work / 10),
    ]
