"""The sequence of runs on one level: a pilot run, a search for feasibility, restarts, and reheats of the best."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Int32Array
from clp.runtime.context import RunContext
from clp.solvers.annealing.regions.initial import build_connected_labels
from clp.solvers.annealing.regions.levels import Level
from clp.solvers.annealing.regions.worker import RegionWorker
from clp.solvers.annealing.strategies import FEASIBLE_ONLY, LOOSE, STRICT, PenaltyPolicy
from clp.solvers.annealing.worker import Solution

_WORKER_COUNT = 2  # fixed, so that the result does not depend on the number of threads
_PILOT_FRACTION, _RESTART_FRACTION = 0.04, 0.85  # of the work, by the end of each stage
_FEASIBILITY_FRACTIONS = 0.02, 0.1, 0.4
_MAX_RUN_EPOCHS, _MIN_REHEAT_EPOCHS = 12_000, 200
_SHORT_RUN_DIVISORS = 8, 8, 8, 1  # of the longest run, in turn, if the work allows several
_REHEAT_LEVELS = 0.9, 0.6, 1.0, 0.75
_REQUIRED_AGREEMENT = 6  # independent runs that end at the best cost
_MIN_WORK_FRACTION = 0.1
_COST_TOLERANCE = 1e-9


class _Run(NamedTuple):
    labels: Int32Array | None  # None for a new start
    policy: PenaltyPolicy | None  # None to minimize the violation alone
    work: float
    level: float = 1.0
    should_melt: bool = False


class RegionSearch:
    """Improves `best` until the work is exhausted, the context expires, or independent runs agree."""

    def __init__(
        self, level: Level, preferred_labels: Int32Array, context: RunContext, rng: np.random.Generator
    ) -> None:
        """New starts are connected labelings close to `preferred_labels`."""
        self._level, self._preferred_labels, self._context = level, preferred_labels, context
        self._rngs = rng.spawn(_WORKER_COUNT)
        self._workers = context.map_items(self._start_worker, self._rngs)
        self.best = min(worker.get_best_solution() for worker in self._workers)
        self._agreement_count, self._max_work = 0, 0.0

    def run_restarts(self, max_work: float, is_finest: bool) -> None:
        """Spend about `max_work` per worker. Unless `is_finest`, a finer level can still remove a violation."""
        self._max_work, epoch_work = max_work, self._workers[0].epoch_work
        pilots = [_Run(self.best.labels, policy, _PILOT_FRACTION * max_work) for policy in (LOOSE, STRICT)]
        solutions = self._execute_runs(pilots)
        policies = (STRICT, LOOSE) if solutions and solutions[1] < solutions[0] else (LOOSE, LOOSE)
        # If feasible solutions are rare, a run that leaves them may not return.
        reheat_policies = (FEASIBLE_ONLY, LOOSE) if self.best.violation else policies
        for fraction in _FEASIBILITY_FRACTIONS:
            if self.best.violation:
                work = fraction * max_work
                self._execute_runs([_Run(self.best.labels, None, work), _Run(None, LOOSE, work)])
            if not is_finest:
                break
        if self.best.violation and is_finest:
            return
        longest_work = _MAX_RUN_EPOCHS * epoch_work
        for divisor in itertools.cycle(_SHORT_RUN_DIVISORS if max_work > 2 * longest_work else (1,)):
            work = min(longest_work / divisor, _RESTART_FRACTION * max_work - self._used_work)
            if work < _PILOT_FRACTION * min(max_work, longest_work) or self._is_finished():
                break
            self._execute_runs([_Run(None, policy, work, should_melt=True) for policy in policies])
        work = min(max((max_work - self._used_work) / 3, _MIN_REHEAT_EPOCHS * epoch_work), _PILOT_FRACTION * max_work)
        levels = itertools.cycle(_REHEAT_LEVELS)
        while not self._is_finished():
            self._execute_runs([_Run(self.best.labels, policy, work, next(levels)) for policy in reheat_policies])

    @property
    def _used_work(self) -> float:
        return sum(worker.work for worker in self._workers) / _WORKER_COUNT

    def _start_worker(self, rng: np.random.Generator) -> RegionWorker:
        worker = RegionWorker(self._level, int(rng.integers(2**63)), self._context)
        worker.load_solution(build_connected_labels(self._level, self._preferred_labels, rng, self._context))
        worker.calibrate_temperatures()
        return worker

    def _is_finished(self) -> bool:
        if self._context.is_expired or self._used_work >= self._max_work:
            return True
        has_converged = self._agreement_count >= _REQUIRED_AGREEMENT
        has_converged &= self._used_work >= _MIN_WORK_FRACTION * self._max_work
        return self.best.violation == 0 and (has_converged or not self._level.formulation.has_cost)

    def _execute_runs(self, runs: Sequence[_Run]) -> list[Solution]:
        """Execute one of `runs` per worker and return their results, or none if the search is finished."""
        if self._context.is_expired or (self.best.violation == 0 and not self._level.formulation.has_cost):
            return []
        self._context.report_progress("annealing", min(self._used_work / self._max_work, 1.0))
        solutions = self._context.map_items(self._execute_run, zip(self._workers, self._rngs, runs, strict=True))
        for run, solution in zip(runs, solutions, strict=True):
            is_same_cost = math.isclose(solution.cost, self.best.cost, rel_tol=_COST_TOLERANCE)
            if is_same_cost and solution.violation == self.best.violation:
                self._agreement_count += run.labels is None
            elif solution < self.best:
                self.best, self._agreement_count = solution, int(run.labels is None)
        return solutions

    def _execute_run(self, assignment: tuple[RegionWorker, np.random.Generator, _Run]) -> Solution:
        worker, rng, (labels, policy, work, level, should_melt) = assignment
        if labels is None:
            labels = build_connected_labels(self._level, self._preferred_labels, rng, self._context)
        if worker.load_solution(labels).violation == math.inf:
            return worker.get_best_solution()
        if policy is None:
            return worker.find_feasible_solution(work)
        return worker.cool_solution(policy, work, level, should_melt)
