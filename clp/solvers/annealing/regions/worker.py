"""One independent search on one level. It drives the kernel in bounded calls, and checks the clock between them."""

import math

import numpy as np

from clp.numerics.array_types import Int32Array
from clp.problem.constraints import HARD
from clp.runtime.context import RunContext
from clp.solvers.annealing.metropolis import Schedule, load_labels, sample_costs, scale_weights
from clp.solvers.annealing.partition import build_partition
from clp.solvers.annealing.penalties import RESET_FACTOR
from clp.solvers.annealing.phases import Phase, list_cooling_phases
from clp.solvers.annealing.regions.components import build_components
from clp.solvers.annealing.regions.levels import Level
from clp.solvers.annealing.regions.metropolis import run_region_metropolis
from clp.solvers.annealing.regions.transactions import FLIP, JUMP, RESPLIT, SWAP, WALK, build_region_state
from clp.solvers.annealing.state import NEAR_MOVE, RANDOM_MOVE, build_search_state
from clp.solvers.annealing.strategies import FEASIBLE_ONLY, STRICT, UNIFORM, PenaltyPolicy
from clp.solvers.annealing.temperatures import TemperatureRange, fit_temperature_range, solve_temperature
from clp.solvers.annealing.terms import build_terms
from clp.solvers.annealing.worker import CALL_WORK, Solution

_POLISH_EPOCHS, _POLISH_LEVEL = 200, 0.7
_EPOCH_WORK_PER_BLOCK, _REFINEMENT_EPOCH_WORK_PER_BLOCK = 120, 30  # a fine level has few blocks on a boundary
_SAMPLE_SIZE = 4_000
_REPAIR_ROUNDS = 12
_VIOLATION_TEMPERATURES = 0.1, 0.003  # in misplaced rows
_MELTING_ACCEPTANCE, _MELTING_FRACTION = 0.6, 0.7
_SHARES = {FLIP: 1.0, WALK: 0.3, RESPLIT: 0.12}
_SWAP_SHARE, _JUMP_SHARE = 0.3, 0.3


class RegionWorker:
    """Its results depend only on its state and on the calls made, unless the context expires."""

    def __init__(self, level: Level, seed: int, context: RunContext, is_refinement: bool = False) -> None:
        """If `is_refinement`, a coarser level has placed the clusters, and only their boundaries move."""
        problem, blocks, formulation = level.problem, level.contraction.blocks, level.formulation
        partition = build_partition(blocks, formulation.is_required)
        terms = build_terms(problem, level.contraction, formulation)
        self._state = build_search_state(partition, terms, level.graph.block_neighbors, seed)
        self._regions = build_region_state(build_components(level.graph, formulation.k, formulation.unit), len(blocks))
        self._context, self._target_cost = context, -math.inf if formulation.has_cost else math.inf
        block_work = _REFINEMENT_EPOCH_WORK_PER_BLOCK if is_refinement else _EPOCH_WORK_PER_BLOCK
        self.epoch_work = block_work * (len(blocks) + 20)
        self._temperatures, self._melting_temperature = TemperatureRange(), 1.0
        shares = self._regions.operator_shares
        shares[list(_SHARES)] = list(_SHARES.values())
        shares[RESPLIT] *= not is_refinement
        shares[SWAP] = _SWAP_SHARE * bool(len(formulation.linear_limits) or len(problem.global_constraints) > 1)
        can_jump = problem.max_outliers or not formulation.is_required.all() or (level.graph.weights != HARD).all()
        shares[JUMP] = _JUMP_SHARE * bool(can_jump)

    @property
    def work(self) -> int:
        return int(self._state.partition.work[0])

    def get_best_solution(self) -> Solution:
        """Return the best solution since the last `load_solution`."""
        violation, cost = self._state.best_rank.tolist()
        return Solution(violation, cost, self._state.best_labels.copy())

    def load_solution(self, labels: Int32Array) -> Solution:
        """Continue from `labels` and return them measured; if the context expires first, with an infinite violation."""
        block, source_costs = 0, np.zeros(self._state.partition.k + 1)
        self._state.best_rank[:] = math.inf
        while block < len(labels):
            if block and self._context.is_expired:
                return self.get_best_solution()
            block = load_labels(self._state, labels, block, self.work + 5 * CALL_WORK, source_costs)
        schedule = Schedule(0, 1, self.epoch_work, 1.0, 1.0, 1.0, 1.0, -math.inf)
        run_region_metropolis(self._state, self._regions, schedule, 0, True)
        return self.get_best_solution()

    def calibrate_temperatures(self) -> None:
        """Set the temperatures from the costs of moves at the current solution."""
        costs = np.empty(min(_SAMPLE_SIZE, 20 * len(self._state.best_labels)))
        for operator in (NEAR_MOVE, RANDOM_MOVE):
            sample_costs(self._state, operator, costs)
            sample = np.abs(costs[np.isfinite(costs)])
            if len(sample := sample[sample > 1e-12 * sample.max(initial=0)]):
                self._temperatures = fit_temperature_range(sample)
                self._melting_temperature = max(
                    solve_temperature(sample, _MELTING_ACCEPTANCE), self._temperatures.start
                )
                return

    def cool_solution(self, policy: PenaltyPolicy, work: float, level: float, should_melt: bool = False) -> Solution:
        """Anneal the current solution from the temperature at `level` for about `work`, and return the best one.

        If `should_melt`, most of the work is done above that temperature, where whole regions change their shape.
        """
        self._reset_penalties(policy)
        if should_melt:
            start = self._temperatures.interpolate_level(level)
            self._run_phase(Phase(_MELTING_FRACTION * work, (self._melting_temperature, start), policy, work))
            work *= 1 - _MELTING_FRACTION
        for phase in list_cooling_phases(self._temperatures, work, level, policy):
            self._run_phase(phase)
        repair_phase = Phase(0.2 * work / _REPAIR_ROUNDS, (self._temperatures.end,) * 2, STRICT, work)
        for _ in range(_REPAIR_ROUNDS):
            if self._state.best_rank[0] > 0:
                self._state.penalty_scale[0] *= 2
                self._run_phase(repair_phase, math.inf)
        return self.get_best_solution()

    def find_feasible_solution(self, work: float) -> Solution:
        """Anneal the violation alone for at most `work`. If it reaches 0, lower the cost."""
        self._reset_penalties(FEASIBLE_ONLY)
        start, end = (fraction * self._state.penalty_scale[0] for fraction in _VIOLATION_TEMPERATURES)
        self._run_phase(Phase(work, (start, end), UNIFORM, work), math.inf)
        if self._state.best_rank[0] > 0:
            return self.get_best_solution()
        return self.cool_solution(FEASIBLE_ONLY, min(work, _POLISH_EPOCHS * self.epoch_work), _POLISH_LEVEL)

    def _reset_penalties(self, policy: PenaltyPolicy) -> None:
        state = self._state
        state.penalty_scale[0] = policy.initial_scale * self._temperatures.start
        best_rank = state.best_rank.copy()
        state.best_rank[:] = -math.inf  # `scale_weights` must record nothing, since it does not count components
        scale_weights(state, RESET_FACTOR)
        state.best_rank[:] = best_rank

    def _run_phase(self, phase: Phase, target_cost: float = -math.inf) -> None:
        """Anneal until `phase` ends, or a feasible solution costs at most `target_cost`."""
        schedule = phase.build_schedule(self.work, self.epoch_work, max(target_cost, self._target_cost))
        while self.work < schedule.end_work and not self._context.is_expired:
            work_limit = min(self.work + CALL_WORK, schedule.end_work)
            if run_region_metropolis(self._state, self._regions, schedule, work_limit, False):
                break
