"""One independent search. It drives the kernels in bounded calls, and checks the clock between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.definition import OUTLIER
from clp.runtime.context import RunContext
from clp.solvers.annealing.cluster_pool import ClusterPool
from clp.solvers.annealing.metropolis import Schedule, load_labels, run_metropolis, scale_weights
from clp.solvers.annealing.penalties import RESET_FACTOR
from clp.solvers.annealing.phases import Phase, list_cooling_phases
from clp.solvers.annealing.relocation import run_relocations
from clp.solvers.annealing.state import CHEAPEST_MOVE, SearchState
from clp.solvers.annealing.strategies import FEASIBLE_ONLY, LOOSE, STRICT, UNIFORM, PenaltyPolicy, Strategy
from clp.solvers.annealing.temperatures import TemperatureRange, calibrate_temperatures

type _Kernel = Callable[[SearchState, Schedule, int], bool]

CALL_WORK = 20_000_000
_EPOCH_WORK_PER_BLOCK = 200  # about two proposals
_LOAD_WORK = 100_000_000
_POOL_LEVEL, _POOL_EPOCHS = 0.7, 15  # clusters are sampled below this temperature level, at this interval
_WARM_UP_EPOCHS = 8
_FOCUS_RATIO = 2.0  # of the temperatures between which a focused run cools slowly
_POLISH_EPOCHS, _MAX_POLISH_WORK = 200, 1e8
_REPAIR_ROUNDS = 12
_RELOCATION_LEVEL = 0.6  # relative to the run's level
_VIOLATION_TEMPERATURES = 0.03, 0.003  # in misplaced rows
_FORMULA_VIOLATION_TEMPERATURES = 0.18, 0.012  # counts of literals freeze in a local optimum below this range


@dataclass(frozen=True, slots=True, order=True)
class Solution:
    """Ordered by violation and then by cost, so the least is the best."""

    violation: float
    cost: float
    labels: Int32Array = field(compare=False)  # per block


class Worker:
    """Its results depend only on its state and on the calls made, unless the context expires."""

    def __init__(self, state: SearchState, context: RunContext, target_cost: float, pool: ClusterPool | None) -> None:
        self.pool = pool
        self.state, self.context, self._target_cost = state, context, target_cost
        self.epoch_work = _EPOCH_WORK_PER_BLOCK * (len(state.partition.labels) + 20)
        self._temperatures = TemperatureRange()

    @property
    def work(self) -> int:
        return int(self.state.partition.work[0])

    def get_best_solution(self) -> Solution:
        """Return the best solution since the last `load_solution`."""
        violation, cost = self.state.best_rank.tolist()
        return Solution(violation, cost, self.state.best_labels.copy())

    def load_solution(self, labels: Int32Array) -> Solution:
        """Continue from `labels` and return them measured; if the context expires first, with an infinite violation."""
        self.state.best_rank[:] = math.inf
        if self.move_blocks(labels) is not None:
            scale_weights(self.state, 1.0)
        return self.get_best_solution()

    def calibrate_schedule(self, should_warm_up: bool) -> None:
        """Set the temperatures from the current solution or, if `should_warm_up`, from a quick improvement of it."""
        for remaining_rounds in range(2 * should_warm_up, -1, -1):
            self._temperatures = calibrate_temperatures(self.state, self._temperatures)
            self.state.tolerance[0] = 1e-6 * self._temperatures.end
            if remaining_rounds:
                self.reset_penalties(LOOSE)
                self._cool_solution(_WARM_UP_EPOCHS * self.epoch_work, 0.5, LOOSE)

    def execute_run(self, labels: Int32Array, strategy: Strategy, work: float, level: float) -> Solution:
        """Anneal `labels` from the temperature at `level` for about `work`, and return the best solution after them."""
        if self.load_solution(labels).violation == math.inf:
            return self.get_best_solution()
        policy = strategy.penalty_policy
        self.reset_penalties(policy)
        # The start is not a result: it would hide whether the run was useful, and count as a run that agrees.
        temperature = self._temperatures.interpolate_level(level)
        self._run_kernel(run_metropolis, 0.03 * work, (temperature, temperature), policy, work)
        self.state.best_rank[:] = math.inf
        if strategy.should_relocate:
            self._cool_solution(0.06 * work, level, policy)
            temperatures = self._temperatures.interpolate_level(level * _RELOCATION_LEVEL), self._temperatures.end
            self._run_kernel(run_relocations, 0.81 * work, temperatures, policy, work)
            self.load_solution(self.get_best_solution().labels)
            work, level = 0.1 * work, 0.5 * level
        if strategy.is_focused:
            self._cool_slowly(0.8 * work, temperature, policy)
            work, level = 0.2 * work, self._temperatures.find_level(temperature / _FOCUS_RATIO)
        self._cool_solution(work, level, policy)
        if self.state.best_rank[0] > 0:
            self._repair_solution(work)
        return self.get_best_solution()

    def find_feasible_solution(self, labels: Int32Array, work: float) -> Solution:
        """Anneal the violation of `labels`, ignoring costs, for at most `work`. If it reaches 0, lower the cost."""
        if self.load_solution(labels).violation < math.inf:
            self.reset_penalties(FEASIBLE_ONLY)
            has_formulas = self.state.terms.formula_counts.is_hard.any()
            fractions = _FORMULA_VIOLATION_TEMPERATURES if has_formulas else _VIOLATION_TEMPERATURES
            start, end = (fraction * self.state.penalty_scale[0] for fraction in fractions)
            self._run_kernel(run_metropolis, work, (start, end), UNIFORM, work, math.inf)
        solution = self.get_best_solution()
        return solution if solution.violation else self.polish_solution(solution.labels)

    def polish_solution(self, labels: Int32Array) -> Solution:
        """Return `labels` measured and, if they are feasible, with their cost lowered by a short run."""
        if self.load_solution(labels).violation == 0:
            self.reset_penalties(FEASIBLE_ONLY)
            self._cool_solution(
                min(_POLISH_EPOCHS * self.epoch_work, _MAX_POLISH_WORK * self.context.effort), 0.5, FEASIBLE_ONLY
            )
        return self.get_best_solution()

    def reset_penalties(self, policy: PenaltyPolicy) -> None:
        self.state.penalty_scale[0] = policy.initial_scale * self._temperatures.start
        scale_weights(self.state, RESET_FACTOR)

    def _cool_slowly(self, work: float, temperature: float, policy: PenaltyPolicy) -> None:
        """Cool from `temperature` by `_FOCUS_RATIO`. If the links have a table, only its fast operator is used."""
        is_enabled, was_enabled = self.state.is_operator_enabled, self.state.is_operator_enabled.copy()
        if is_enabled[CHEAPEST_MOVE]:
            is_enabled[:] = np.arange(len(is_enabled)) == CHEAPEST_MOVE
        self._run_kernel(run_metropolis, work, (temperature, temperature / _FOCUS_RATIO), policy, work)
        is_enabled[:] = was_enabled

    def _cool_solution(self, work: float, level: float, policy: PenaltyPolicy) -> None:
        for phase in list_cooling_phases(self._temperatures, work, level, policy):
            self._run_kernel(run_metropolis, *phase)

    def _repair_solution(self, work: float) -> None:
        """Double all penalties in rounds until a solution is feasible, and then lower its cost."""
        end = self._temperatures.end
        for _ in range(_REPAIR_ROUNDS):
            self.state.penalty_scale[0] *= 2
            self._run_kernel(run_metropolis, 0.2 * work / _REPAIR_ROUNDS, (end, end), STRICT, work, math.inf)
            if self.state.best_rank[0] == 0:
                self.reset_penalties(FEASIBLE_ONLY)
                self._run_kernel(run_metropolis, 0.1 * work, (end, end / 30), FEASIBLE_ONLY, work)
                return

    def _run_kernel(
        self,
        kernel: _Kernel,
        work: float,
        temperatures: tuple[float, float],
        policy: PenaltyPolicy,
        run_work: float,
        target_cost: float = -math.inf,
    ) -> None:
        """Run `kernel` for `work`, as a part of a run of `run_work`, which sets how fast the weights adapt."""
        phase = Phase(work, temperatures, policy, run_work)
        schedule = phase.build_schedule(self.work, self.epoch_work, max(target_cost, self._target_cost))
        (start, end), end_work = temperatures, schedule.end_work
        should_sample = self.pool is not None and math.sqrt(start * end) <= self._temperatures.interpolate_level(
            _POOL_LEVEL
        )
        call_work = min(_POOL_EPOCHS * self.epoch_work, CALL_WORK) if should_sample else CALL_WORK
        while self.work < end_work and not self.context.is_expired:
            if kernel(self.state, schedule, min(self.work + call_work, end_work)):
                break
            if should_sample:
                self.sample_clusters()
        scale_weights(self.state, 1.0)

    def sample_clusters(self) -> None:
        """Add the feasible clusters of the current solution to `pool`, with the cost of each."""
        assert self.pool is not None
        state, labels = self.state, self.state.partition.labels.copy()
        scale_weights(state, 1.0)
        is_new = self.pool.mark_new_clusters(labels, state.partition.k)
        is_new[state.violated_clusters[: state.violated_count[0]]] = False
        if is_new.any():
            # A cluster costs what removing all of its blocks saves.
            removal_costs = self.move_blocks(np.where(is_new[labels], OUTLIER, labels).astype(np.int32))
            if removal_costs is not None and self.move_blocks(labels) is not None:
                self.pool.add_clusters(labels, is_new, -removal_costs)

    def move_blocks(self, labels: Int32Array) -> Float64Array | None:
        """Return the cost of the moves to `labels` by source cluster, or None if the context expires first."""
        block, source_costs = 0, np.zeros(self.state.partition.k + 1)
        while block < len(labels):
            if block and self.context.is_expired:
                return None
            block = load_labels(self.state, labels, block, self.work + _LOAD_WORK, source_costs)
        return source_costs
