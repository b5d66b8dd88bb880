"""Restart control: when to restart, when to relax hard links temporarily, and when to stop.

All effort is counted in `SearchScratch.work`, so the result depends on neither the clock nor the thread count.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.runtime.context import RunContext
from clp.solvers.local_search.early_stopping import can_stop_early
from clp.solvers.local_search.iterated_search import (
    AnnealingParameters,
    compute_objective,
    initialize_state,
    run_trials,
)
from clp.solvers.local_search.state import BIG_M, HARD_VIOLATIONS, WORK_PER_MILLISECOND
from clp.solvers.local_search.worker import SearchContext, SearchWorker

# Below this many clusters a restart is short, and two workers do better independently than cooperating.
_MIN_COOPERATIVE_CLUSTERS = 16
_MAX_INDEPENDENT_CELLS = 100_000
_SYNC_INTERVAL_WORK = 8 * WORK_PER_MILLISECOND  # between deadline checks and worker synchronizations
_MIN_GAIN_PER_WORK = 1e-3 / (1000 * WORK_PER_MILLISECOND)  # as a fraction of the objective
_MAX_CLIQUE_PASSES = 30
_LIMIT_STALL_FACTOR = 4  # with limits, a trial takes several times as many sweeps
_MIN_EARLY_STOP_BLOCKS = 5  # per cluster; with fewer, apparent separation is weak evidence


@dataclass(frozen=True, slots=True)
class SearchLimits:
    """Stopping criteria. Work is in units of `SearchScratch.work`."""

    max_restart_work: float = 120 * WORK_PER_MILLISECOND  # no restart begins after this much work
    # Times (k + 10): the work without a significant gain that ends a stage.
    max_stall_work: float = 1.5 * WORK_PER_MILLISECOND
    failure_factor: float = 1.0  # times (5 k + 10): the consecutive failed trials that end a stage
    max_restarts: int = 40
    worker_count: int = 2
    max_work: float = 4000 * WORK_PER_MILLISECOND  # ends improvement unconditionally
    required_hit_count: int = 3  # the search ends when this many restarts reach the best objective

    def scale_work(self, effort: float) -> SearchLimits:
        """Return limits that allow about `effort` times the work, split between more restarts and longer ones."""
        factor = effort**0.5
        return replace(
            self,
            max_restart_work=effort * self.max_restart_work,
            max_stall_work=factor * self.max_stall_work,
            failure_factor=factor * self.failure_factor,
            max_restarts=max(round(factor * self.max_restarts), 1),
            max_work=effort * self.max_work,
            required_hit_count=max(round(factor * self.required_hit_count), 1),
        )


class WorkerGroup:
    """Workers that cooperate on a sequence of restarts, and their incumbent."""

    def __init__(
        self, search_context: SearchContext, seeds: list[int], search_limits: SearchLimits, context: RunContext
    ) -> None:
        self.search_context = search_context
        self.search_limits = search_limits
        self.context = context
        self.workers = [SearchWorker(search_context, context, seed) for seed in seeds]
        self.best_state: Int64Array = self.workers[0].state.memory.copy()
        self.best_rank = (math.inf, math.inf)
        self.can_stop_early = False  # whether the incumbent's clusters are well separated

    @property
    def work(self) -> int:
        return max(int(worker.scratch.work[0]) for worker in self.workers)

    @property
    def has_feasible_solution(self) -> bool:
        return self.best_rank[0] == 0

    def run_restarts(self) -> None:
        """Restart until several results agree, the work limit is reached, or three restarts are all infeasible."""
        hit_count = 0
        for restart in range(self.search_limits.max_restarts):
            best_violation, best_objective = self.best_rank
            if self.workers[0].is_aborted():
                return
            self.initialize_restart(restart)
            self.improve_solution()
            rank = self.workers[0].compute_rank(BIG_M)
            margin = self._compute_tolerance(self.workers[0]) * 100
            if rank[0] == 0 and rank < (best_violation, best_objective + margin):
                hit_count = 1 if rank < (best_violation, best_objective - margin) else hit_count + 1
            if (
                self.can_stop_early
                or hit_count == self.search_limits.required_hit_count
                or (restart >= 2 and not self.has_feasible_solution)
                or self.work > self.search_limits.max_restart_work
                or self.context.is_expired
            ):
                return

    def is_better_than(self, rank: tuple[float, float]) -> bool:
        """Return whether the incumbent is better than `rank` by more than rounding error."""
        return self.best_rank < (rank[0], rank[1] - self._compute_tolerance(self.workers[0]))

    def resume_search(self, labels: Int32Array, multipliers: Float64Array | None) -> None:
        """Improve the block `labels`, annealing first if `multipliers` is provided."""
        self.workers[0].set_labels(labels)
        self.workers[0].state.multipliers[:] = 0 if multipliers is None else multipliers
        self._synchronize_workers(BIG_M, self.workers[0])
        if multipliers is not None:
            self._run_initial_annealing()
        self.improve_solution()

    def restore_best_worker(self) -> SearchWorker:
        """Return a worker whose state is set to the incumbent."""
        self.workers[0].state.memory[:] = self.best_state
        return self.workers[0]

    def initialize_restart(self, restart: int) -> None:
        """Initialize by k-means++. The index `restart` selects its greediness and whether seed centers are used."""
        centers = self.search_context.initial_centers[: 0 if restart % 3 == 2 else None]
        draw_count = (8, 1, 3)[restart % 3]

        def initialize_worker(worker: SearchWorker) -> None:
            initialize_state(worker.search_problem, worker.state, worker.scratch, worker.buffers, centers, draw_count)

        self.context.map_items(initialize_worker, self.workers)
        self._run_initial_annealing()

    def improve_solution(self) -> None:
        """Improve the workers' labels until progress stalls, ending feasible if possible."""
        state = self.workers[0].state
        relaxed_state = state.memory.copy()
        relaxed_objective = compute_objective(state)
        sse = self.search_context.compute_sse(state)
        self._descend_with_penalty(math.inf)
        # If satisfying every link is expensive, the centers are misplaced, and they move more freely while a link
        # can be violated at a finite penalty.
        if self.search_context.has_constraints and (
            state.totals[HARD_VIOLATIONS] or compute_objective(state) - relaxed_objective > 0.02 * sse
        ):
            for worker in self.workers:
                worker.state.memory[:] = relaxed_state
            for penalty_factor in (8, 32):
                if state.totals[HARD_VIOLATIONS]:
                    self._run_stage(self._descend_with_penalty(penalty_factor))
            self._descend_with_penalty(math.inf)
        self._run_stage(self.search_context.build_annealing_parameters(state))
        self._descend_with_penalty(math.inf)

    def _compute_tolerance(self, worker: SearchWorker) -> float:
        return self.search_context.build_annealing_parameters(worker.state).tolerance

    def _run_initial_annealing(self) -> None:
        parameters = self.search_context.build_annealing_parameters(self.workers[0].state, 8)
        sweep_count = 10 * self.search_context.has_constraints
        self.context.map_items(lambda worker: worker.anneal_all_blocks(parameters, 1.5, 0.7, sweep_count), self.workers)
        self._record_progress()
        self._synchronize_workers(parameters.hard_penalty)

    def _record_progress(self) -> None:
        """Mark the result as optimized, unless the preceding `anneal_all_blocks` was aborted."""
        self.workers[0].optimized |= not self.workers[0].is_aborted()

    def _descend_with_penalty(self, penalty_factor: float) -> AnnealingParameters:
        """Descend with a hard penalty of `penalty_factor` times the temperature, and return the parameters used."""
        leader = self.workers[0]
        parameters = self.search_context.build_annealing_parameters(leader.state, penalty_factor, 150)
        for _ in range(_MAX_CLIQUE_PASSES if parameters.hard_penalty == BIG_M else 0):
            if self.context.is_expired or not leader.reassign_cliques(self.context):
                break
        leader.anneal_all_blocks(parameters, 1.0, 6.0)
        self._record_progress()
        self._synchronize_workers(parameters.hard_penalty, leader)
        return parameters

    def _run_stage(self, parameters: AnnealingParameters) -> None:
        """Run trials with `parameters` until one of the search limits is reached."""
        k = self.search_context.search_problem.k
        leader = self.workers[0]
        repair_sweeps = self.search_context.build_annealing_parameters(leader.state).repair_sweeps
        parameters = parameters._replace(repair_sweeps=repair_sweeps)
        stall_factor = _LIMIT_STALL_FACTOR if leader.state.limit_totals.size else 1
        max_stall_work = self.search_limits.max_stall_work * (k + 10) * stall_factor
        max_failures = math.ceil(self.search_limits.failure_factor * (5 * k + 10) / len(self.workers))

        def run_worker(worker: SearchWorker) -> int:
            return run_trials(
                worker.search_problem,
                worker.state,
                worker.scratch,
                worker.buffers,
                parameters,
                _SYNC_INTERVAL_WORK,
                max_failures,
            )

        checkpoint_work = self.work
        checkpoint_rank = leader.compute_rank(parameters.hard_penalty)
        failure_count = 0
        while failure_count < max_failures and self.work - checkpoint_work < max_stall_work:
            if self.can_stop_early or self.context.is_expired or self.work > self.search_limits.max_work:
                return
            self.context.report_progress("searching", self.work / self.search_limits.max_work)
            previous_rank = leader.compute_rank(parameters.hard_penalty)
            trial_counts = self.context.map_items(run_worker, self.workers)
            self._synchronize_workers(parameters.hard_penalty)
            rank = leader.compute_rank(parameters.hard_penalty)
            failure_count = failure_count + trial_counts[0] if rank == previous_rank else 0
            min_gain = (
                _MIN_GAIN_PER_WORK * (self.work - checkpoint_work) * self.search_context.compute_sse(leader.state)
            )
            if rank < (checkpoint_rank[0], checkpoint_rank[1] - min_gain):
                checkpoint_work = self.work
                checkpoint_rank = rank

    def _synchronize_workers(self, hard_penalty: float, leader: SearchWorker | None = None) -> None:
        """Copy the state of `leader` (default: the best at `hard_penalty`) to all workers, and update the incumbent."""
        leader = leader or min(self.workers, key=lambda worker: worker.compute_rank(hard_penalty))
        for worker in self.workers:
            worker.state.memory[:] = leader.state.memory
        rank = leader.compute_rank(BIG_M)
        if rank < (self.best_rank[0], self.best_rank[1] - self._compute_tolerance(leader)):
            self.best_state[:] = leader.state.memory
            self.best_rank = rank
            has_enough_blocks = len(leader.labels) >= _MIN_EARLY_STOP_BLOCKS * leader.search_problem.k
            self.can_stop_early = has_enough_blocks and can_stop_early(leader, self.context)


def generate_worker_seeds(context: RunContext) -> list[int]:
    return [int(seed) for seed in np.random.SeedSequence(context.seed).generate_state(2, np.uint64)]


def search_with_restarts(
    search_context: SearchContext, search_limits: SearchLimits, context: RunContext
) -> SearchWorker:
    """Run restarts on two workers, and return the worker that holds the best labels."""
    search_problem = search_context.search_problem
    seeds = generate_worker_seeds(context)[: search_limits.worker_count]
    cell_count = search_problem.points.size + len(search_problem.constraints.neighbors)
    should_cooperate = (
        len(seeds) == 1 or search_problem.k >= _MIN_COOPERATIVE_CLUSTERS or cell_count > _MAX_INDEPENDENT_CELLS
    )
    seeds_by_group = [seeds] if should_cooperate else [seeds[:1], seeds[1:]]
    groups = [WorkerGroup(search_context, group_seeds, search_limits, context) for group_seeds in seeds_by_group]
    context.map_items(WorkerGroup.run_restarts, groups)
    best_group = groups[-1] if groups[-1].is_better_than(groups[0].best_rank) else groups[0]
    return best_group.restore_best_worker()
