"""The sequence of runs: short ones that select a strategy, then long ones and reheats of the best solution."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Int32Array
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.annealing.formulation import Formulation
from clp.solvers.annealing.packing.narrow_limits import NarrowLimits, find_narrow_limits
from clp.solvers.annealing.packing.repair import close_surplus_clusters, repair_by_exact_cover, repair_by_exchanges
from clp.solvers.annealing.strategies import FEASIBLE_ONLY, Strategy
from clp.solvers.annealing.worker import Solution, Worker
lazy from clp.solvers.annealing.recombination import recombine_clusters

_MIN_RUN_EPOCHS = 25
_LONG_RUN_EPOCHS = 3_000  # shorter runs are too rough for their number to make up for it
_MIN_RESTART_EPOCHS, _WARM_START_LEVEL = 400, 0.3  # a shorter run could not rebuild a warm start that it had melted
_LONG_RUN_COUNT = 8
_SELECTION_STAGES = (64, 4), (16, 3), (4, 2), (1, 2)  # what divides a long run, and how many strategies remain
_FEASIBILITY_STAGE = 16  # the divisor after which an infeasible best solution is repaired
_FEASIBILITY_WORK_FRACTIONS = 0.02, 0.2, 1.5
_PACKING_ANNEALING_FRACTION = 0.05  # per round, the most that annealing gets if limits are narrow
_REQUIRED_AGREEMENT = 5  # independent runs that end at the best cost
_CORRELATED_AGREEMENT = 0.5  # what a run counts for if its errors resemble those of the others
# If short runs found nothing feasible, the search ends once this fraction of the work has brought no relative gain.
_MAX_STALLED_FRACTION, _MIN_GAIN = 0.2, 1e-3
_COST_TOLERANCE = 1e-9
_INITIAL_LEVEL, _LEVEL_STEP = 0.6, 0.08
_RECOMBINATION_CHECKPOINTS = 0.55, 1.0  # fractions of the work
_RECOMBINATION_WORK_FRACTION = 0.25


class _Run(NamedTuple):
    strategy: Strategy
    work: float
    level: float  # 1 loses the starting solution; a lower level reheats it


class RestartSearch:
    """Improves `best` until the work is exhausted, the context expires, or independent runs agree."""

    def __init__(
        self,
        workers: Sequence[Worker],
        context: RunContext,
        formulation: Formulation,
        restart_labels: Int32Array | None,
    ) -> None:
        """A restart begins at the block labels `restart_labels` or, if there are none, melts the best solution."""
        self._workers, self._context = workers, context
        self._formulation, self._restart_labels = formulation, restart_labels
        self.best = min(worker.get_best_solution() for worker in workers)
        self._agreement_count, self._used_work = 0.0, 0.0
        self._min_work = self._max_work = 0.0
        self._restart_level = 1.0
        self._is_repaired, self._stalled_work = False, 0.0  # the work since the last significant gain

    def run_restarts(self, strategies: list[Strategy], min_work: float, max_work: float, has_warm_start: bool) -> None:
        """Spend between `min_work` and about `max_work` per worker, on runs of the best of `strategies`."""
        self._min_work, self._max_work = min_work, max_work
        epoch_work = self._workers[0].epoch_work
        long_work = max(max_work / _LONG_RUN_COUNT, min(0.4 * max_work, _LONG_RUN_EPOCHS * epoch_work))
        if has_warm_start and long_work < _MIN_RESTART_EPOCHS * epoch_work:
            self._restart_level = _WARM_START_LEVEL
        for divisor, retained_count in _SELECTION_STAGES:
            if long_work / divisor >= _MIN_RUN_EPOCHS * epoch_work and not self._is_finished():
                strategies = self._rank_strategies(strategies, long_work / divisor)[:retained_count]
            if divisor == _FEASIBILITY_STAGE and self.best.violation:
                self._find_feasible_solution()
                self._stalled_work = 0.0
                if self.best.violation:
                    return
                strategies, self._is_repaired = [*strategies, Strategy(FEASIBLE_ONLY)], True
        self._reheat_best(strategies, long_work)

    def _reheat_best(self, strategies: list[Strategy], long_work: float) -> None:
        """Spend the remaining work on reheats, at a level that just dislodges the best solution, and on restarts."""
        level, epoch_work = _INITIAL_LEVEL * self._restart_level, self._workers[0].epoch_work
        checkpoints = list(_RECOMBINATION_CHECKPOINTS)
        for generation in itertools.count():
            if checkpoints and self._used_work >= checkpoints[0] * self._max_work:
                checkpoints = [fraction for fraction in checkpoints if self._used_work < fraction * self._max_work]
                if not self._recombine_clusters():
                    checkpoints = []
            if self._is_finished():
                return
            work = min(long_work / 2, max(self._max_work - self._used_work, long_work / 8))
            # A restart can beat the best solution only if it is about as long as the run that found it.
            should_restart = generation % 3 > 0 and work >= _LONG_RUN_EPOCHS * epoch_work / 2
            other_strategy = strategies[(generation % 4 == 2) % len(strategies)]
            if should_restart:  # one noisy run ranked the strategies, and a focused one gains most from restarts
                other_strategy = next((strategy for strategy in strategies if strategy.is_focused), other_strategy)
            other_level = 1.0 if should_restart else min(level + 2 * _LEVEL_STEP, 0.95)
            previous = self.best
            reheated = self._execute_runs([_Run(strategies[0], work, level), _Run(other_strategy, work, other_level)])[
                0
            ]
            if _has_same_rank(reheated, previous):
                level = min(level + _LEVEL_STEP, 0.9)
            elif reheated > previous:
                level = max(level - _LEVEL_STEP / 2, 0.1)

    def _rank_strategies(self, strategies: list[Strategy], work: float) -> list[Strategy]:
        """Restart with each of `strategies`, keeping every worker busy, and return them from the best to the worst."""
        pool = strategies + strategies[: -len(strategies) % len(self._workers)]
        solutions = self._execute_runs([_Run(strategy, work, self._restart_level) for strategy in pool])
        return list(dict.fromkeys(pool[index] for index in sorted(range(len(pool)), key=solutions.__getitem__)))

    def _find_feasible_solution(self) -> None:
        """Minimize the violation alone, with work of its own: the alternative is no result at all."""
        for round_index, fraction in enumerate(_FEASIBILITY_WORK_FRACTIONS):
            work = fraction * self._max_work
            if not self.best.violation or self._context.is_expired:
                return
            self._context.report_progress("searching for feasible labels", None)
            # Exchanges are blind to counts of literals, which only annealing can repair.
            is_packing = (
                self._find_narrow_limits(self.best.labels) is not None and not self._formulation.has_hard_formulas
            )
            annealing_work = min(work, _PACKING_ANNEALING_FRACTION * self._max_work) if is_packing else work
            self._repair_best(partial(Worker.find_feasible_solution, labels=self.best.labels, work=annealing_work))
            labels = close_surplus_clusters(self._formulation, self.best.labels)
            if (narrow := self._find_narrow_limits(labels)) is None:
                continue
            if round_index == 0 and self.best.violation and not self._context.is_expired:
                budget = WorkBudget(self._context, WORK_PER_STEP * self._max_work)
                self.best = min(self.best, repair_by_exact_cover(self._workers[0], narrow, labels, budget) or self.best)
            self._repair_best(partial(repair_by_exchanges, narrow=narrow, labels=labels, work=work))

    def _find_narrow_limits(self, labels: Int32Array) -> NarrowLimits | None:
        is_open = self._formulation.is_required | np.isin(np.arange(self._formulation.k), labels)
        return find_narrow_limits(self._formulation.linear_limits, is_open)

    def _repair_best(self, repair: Callable[[Worker], Solution]) -> None:
        if self.best.violation and not self._context.is_expired:
            self.best = min(self.best, *self._context.map_items(repair, self._workers))

    def _recombine_clusters(self) -> bool:
        """Replace the best solution if the clusters that all workers have sampled contain a better partition.

        Returns False if that used its whole budget for no gain, as it then would again.
        """
        worker = self._workers[0]
        if worker.pool is None or self._context.is_expired or worker.load_solution(self.best.labels).violation:
            return True
        worker.sample_clusters()
        budget = WorkBudget(self._context, _RECOMBINATION_WORK_FRACTION * WORK_PER_STEP * self._max_work)
        pools = [other.pool for other in self._workers if other.pool is not None]
        labels = recombine_clusters(pools, worker.state.partition, self.best.labels, budget)
        previous = self.best
        if labels is not None:
            self.best = min(self.best, worker.load_solution(labels))
        return not (budget.is_exhausted and _has_same_rank(self.best, previous))

    def _is_finished(self) -> bool:
        if self._context.is_expired or self._used_work >= self._max_work:
            return True
        has_converged = self._agreement_count >= _REQUIRED_AGREEMENT and self._used_work >= self._min_work
        is_frozen = self._is_repaired and self._stalled_work >= _MAX_STALLED_FRACTION * self._max_work
        return self.best.violation == 0 and (has_converged or is_frozen or not self._formulation.has_cost)

    def _execute_runs(self, runs: list[_Run]) -> list[Solution]:
        """Execute `runs`, one per worker at a time, and return their results."""
        solutions: list[Solution] = []
        previous, previous_work = self.best, self._used_work
        for batch in itertools.batched(runs, len(self._workers), strict=False):
            self._context.report_progress("annealing", min(self._used_work / self._max_work, 1.0))
            start_work = sum(worker.work for worker in self._workers)
            solutions += self._context.map_items(self._execute_run, zip(self._workers, batch, strict=False))
            self._used_work += (sum(worker.work for worker in self._workers) - start_work) / len(self._workers)
        for run, solution in zip(runs, solutions, strict=True):
            if solution < self.best and not _has_same_rank(solution, self.best):
                self.best, self._agreement_count = solution, 0
            if run.level == 1 and _has_same_rank(solution, self.best):
                # Focused runs all quench whatever freezes at a lower temperature, so they tend to err alike.
                # So do runs with medoids, whose strategies differ only in their penalties.
                is_correlated = run.strategy.is_focused or self._formulation.has_medoids
                self._agreement_count += _CORRELATED_AGREEMENT if is_correlated else 1
        has_gained = self.best.violation < previous.violation or self.best.cost < previous.cost - _MIN_GAIN * abs(
            previous.cost
        )
        self._stalled_work = 0.0 if has_gained else self._stalled_work + self._used_work - previous_work
        return solutions

    def _execute_run(self, assignment: tuple[Worker, _Run]) -> Solution:
        worker, run = assignment
        labels = self.best.labels if run.level < 1 or self._restart_labels is None else self._restart_labels
        return worker.execute_run(labels, *run)


def _has_same_rank(first: Solution, second: Solution) -> bool:
    is_same_cost = math.isclose(first.cost, second.cost, rel_tol=_COST_TOLERANCE)
    return is_same_cost and first.violation == second.violation
