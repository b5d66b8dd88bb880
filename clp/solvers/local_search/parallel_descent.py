"""Descent for many blocks: threads find the blocks that would move, and one thread moves them."""

import numpy as np

from clp.numerics.array_types import PointArray
from clp.runtime.context import RunContext
from clp.solvers.local_search.augmented_lagrangian import reset_rho, update_multipliers
from clp.solvers.local_search.iterated_search import compute_objective
from clp.solvers.local_search.kempe_chains import swap_kempe_chains
from clp.solvers.local_search.moves import rebuild_state
from clp.solvers.local_search.search_problem import UInt32Array, split_into_chunks
from clp.solvers.local_search.split_merge import split_and_merge
from clp.solvers.local_search.state import (
    BIG_M,
    DIRTY,
    HARD_VIOLATIONS,
    INITIAL_RHO,
    RHO,
    TILE_SIZE,
    SearchScratch,
    allocate_scratch,
    pad_to_simd_width,
)
from clp.solvers.local_search.sweep import sweep_blocks
from clp.solvers.local_search.tiled_distances import assign_nearest_centers, compute_dirty_distances
from clp.solvers.local_search.worker import SearchContext, SearchWorker

_MAX_STEPS = 400
_MIN_OPTIMIZED_STEPS = 3  # after this many, an aborted descent counts as optimized
_MAX_REPAIR_STEPS = 150
_STEP_OVERHEAD = 500_000  # Python time per step, in units of `SearchScratch.work`
_BYTES_PER_WORK = 32
_PENALTY_GROWTH = 2.0
_FAST_RHO_GROWTH = 1.5
_SLOW_RHO_GROWTH = 1.05
_INITIAL_RHO_FACTOR = 8  # times the temperature
_MAX_RHO_FACTOR = 1e6
_STALL_FRACTION = 0.05  # rho grows fast while less than this fraction of the excess blocks moves
_CONVERGED_MOVE_FRACTION = 5e-4  # of the blocks, which may still move when the multipliers count as converged
# Minimum gains to continue, as fractions of the SSE. A step visits the dirty blocks; a pass visits all.
_MIN_STEP_GAIN = 2e-5  # times the fraction of the blocks that the step visits
_STEP_SCAN_FRACTION = 0.15  # the fixed cost of a step, as such a fraction
_MAX_REQUIRED_STEP_GAIN = 2e-4
_MIN_PASS_GAIN = 1e-4
_MIN_CLIQUE_PASS_GAIN = 1e-3
_MIN_SPLIT_MERGE_GAIN = 2e-4
# Sizes of the center matrix. Steps on a larger one are slower, so they must gain more.
_BASE_CENTER_CELLS = 1024
_MIN_TILED_CENTER_CELLS = 2048
_TILE_CELLS = 1 << 16


class ParallelDescent:
    def __init__(self, search_context: SearchContext, context: RunContext) -> None:
        self.search_context = search_context
        self.context = context
        self.worker = SearchWorker(search_context, context, context.seed)
        search_problem = search_context.search_problem
        dimensions = search_problem.points.shape[1]
        chunks = split_into_chunks(len(search_problem.weights), dimensions * (1 + search_problem.k // 16))
        self._chunks = [self.worker.buffers.all_blocks[chunk] for chunk in chunks]
        self._max_step_work = 1
        self._visited_fraction = 1.0  # the work of the last step, relative to one that visits every block
        self._is_tiled = dimensions * pad_to_simd_width(search_problem.k) >= _MIN_TILED_CENTER_CELLS

    def initialize_from_sample(self, sample_solution: SearchWorker) -> None:
        """Label each block by the centers and multipliers of `sample_solution`. The state's sums become stale."""
        if sample_solution.state.multipliers.size:
            self.worker.state.multipliers[:] = sample_solution.state.multipliers
        self.assign_to_centers(sample_solution.centers)
        self.worker.optimized = sample_solution.optimized and not self.worker.is_aborted()

    def assign_to_centers(self, centers: PointArray) -> None:
        """Label each block with the cheapest of `centers`, shape (k, dimensions), including limit multipliers."""
        search_problem = self.worker.search_problem
        state = self.worker.state
        state.centers[:, : search_problem.k] = centers.T
        cost_offsets = state.padding[None].copy()
        classes = np.empty(0, np.int32)
        if state.limit_totals.size:
            mean_coefficients = search_problem.limits.coefficients.sum(axis=0) / search_problem.weights.sum()
            cost_offsets[0, : search_problem.k] = mean_coefficients @ state.multipliers[1]

        def assign_chunk(blocks: UInt32Array) -> None:
            # The kernel counts arithmetic only. Reading a center matrix that exceeds the CPU cache takes longer.
            if not self.worker.is_aborted(len(blocks) * state.centers.nbytes // _BYTES_PER_WORK):
                assign_nearest_centers(
                    search_problem, state, self._allocate_scratch(TILE_SIZE), blocks, cost_offsets, classes
                )

        self.context.map_items(assign_chunk, self._chunks)

    def relocate_centers(self, max_iterations: int) -> bool:
        """Alternate descent with split-and-merge on unconstrained blocks.

        Returns True if no further search is needed: the clusters are well separated, or the context has expired.
        """
        worker = self.worker
        rebuild_state(worker.search_problem, worker.state)
        for iteration in range(max_iterations):
            self.context.report_progress("initializing centers", iteration / max_iterations)
            if self._should_stop():
                return True
            descent_gain = self._run_step(BIG_M) + self._run_step(BIG_M)
            worker.optimized |= not worker.is_aborted()
            split_gain, is_separated = split_and_merge(worker, self.context)
            if split_gain:
                rebuild_state(worker.search_problem, worker.state)
            if descent_gain + 10 * split_gain <= _MIN_SPLIT_MERGE_GAIN * self.search_context.compute_sse(worker.state):
                return is_separated
        return False

    def run_descent(self, tolerance_factor: float = 1.0) -> float:
        """Repair and improve the assigned labels; return the relative SSE increase caused by links and rules.

        `tolerance_factor` multiplies the minimum gains required to continue.
        """
        worker = self.worker
        state = worker.state
        search_context = self.search_context
        assignment_centers = state.centers.copy()
        rebuild_state(worker.search_problem, state)
        unconstrained_sse = search_context.compute_sse(state)
        tolerance_factor_at_effort = tolerance_factor / self.context.effort**2
        if worker.optimized and worker.is_valid and not search_context.has_constraints:
            # A step gains about as much as moving the centers to the means did.
            shift_gain = ((state.centers - assignment_centers) ** 2).sum(axis=0) @ state.padded_weights
            if shift_gain < _MIN_STEP_GAIN * tolerance_factor_at_effort * unconstrained_sse:
                return 0.0
        worker.reassign_cliques(self.context)
        if state.limit_totals.size:
            self._fit_multipliers(tolerance_factor)
            if tolerance_factor > 1:  # enforcing the limits exactly would only add noise to a sample's multipliers
                return 0.0
            unconstrained_sse = search_context.compute_sse(state)
        self._repair_violations()
        step_count = 0
        relative_step_cost = max(1, state.centers.size / _BASE_CENTER_CELLS)
        min_step_gain = min(_MIN_STEP_GAIN * relative_step_cost, _MAX_REQUIRED_STEP_GAIN)
        while step_count < _MAX_STEPS and worker.is_valid and not self._should_stop():
            self.context.report_progress("refining", step_count / _MAX_STEPS)
            gain_scale = search_context.compute_sse(state) * tolerance_factor_at_effort
            previous_objective = compute_objective(state)
            gain = np.inf
            while gain > min_step_gain * gain_scale and step_count < _MAX_STEPS and not self._should_stop():
                gain = self._run_step(BIG_M) / (self._visited_fraction + _STEP_SCAN_FRACTION)
                step_count += 1
            # An aborted step reports too small a gain, so convergence counts only if none was aborted.
            worker.optimized |= not worker.is_aborted() or step_count > _MIN_OPTIMIZED_STEPS
            if self.context.is_expired:
                break
            min_pass_gain = _MIN_PASS_GAIN * relative_step_cost**1.5
            if search_context.has_constraints:
                worker.reassign_cliques(self.context)
                if len(worker.search_problem.constraints.cliques):
                    min_pass_gain = max(min_pass_gain, _MIN_CLIQUE_PASS_GAIN)
                else:
                    swap_kempe_chains(
                        worker.search_problem,
                        state,
                        worker.scratch,
                        worker.buffers.all_blocks,
                        worker.buffers.chain,
                        search_context.has_soft_edges,
                    )
            if (
                previous_objective - compute_objective(state) < min_pass_gain * gain_scale
                or not search_context.has_constraints
            ):
                break
            state.drift_thresholds[:] = DIRTY
        return search_context.compute_sse(state) / unconstrained_sse - 1

    def _should_stop(self) -> bool:
        """After expiry, only labels that are not yet optimized may use the grace budget."""
        return self.context.is_expired if self.worker.optimized else self.worker.is_aborted()

    def _fit_multipliers(self, tolerance_factor: float) -> None:
        """Update centers and multipliers alternately. Rho grows, since they oscillate if it is too small."""
        worker = self.worker
        state = worker.state
        parameters = self.search_context.build_annealing_parameters(state)
        reset_rho(state, _INITIAL_RHO_FACTOR * parameters.temperature)
        move_tolerance = _CONVERGED_MOVE_FRACTION * tolerance_factor**0.25 * len(worker.labels)
        for step in range(_MAX_STEPS):
            self.context.report_progress("enforcing limits", step / _MAX_STEPS)
            previous_labels = worker.labels.copy()
            self._run_step(4 * parameters.temperature)
            update_multipliers(worker.search_problem.limits, state, 1.0, parameters.drift_sensitivity)
            move_count = np.count_nonzero(previous_labels != worker.labels)
            excess_count = self._estimate_excess_blocks()
            has_converged = max(move_count, excess_count / 4) <= move_tolerance
            if has_converged or state.totals[RHO] > _MAX_RHO_FACTOR * parameters.temperature or self.context.is_expired:
                return
            # Between separated clusters, no block moves until the multipliers far exceed the temperature.
            is_stalled = move_count < _STALL_FRACTION * excess_count
            state.totals[[RHO, INITIAL_RHO]] *= _FAST_RHO_GROWTH if is_stalled else _SLOW_RHO_GROWTH

    def _estimate_excess_blocks(self) -> float:
        """Estimate how many blocks must move until each limit holds or its multiplier reaches its soft penalty."""
        limits = self.worker.search_problem.limits
        state = self.worker.state
        excess = np.maximum(limits.lower_bounds - state.limit_totals, state.limit_totals - limits.upper_bounds)
        is_unsaturated = np.abs(state.multipliers[0]) < limits.unit_penalties[:, None]
        return float(((np.maximum(excess, 0) * is_unsaturated).sum(axis=1) / limits.typical_coefficients).sum())

    def _repair_violations(self) -> None:
        """Increase the hard penalty gradually, so that the cheaper block of each violated pair moves first."""
        worker = self.worker
        parameters = self.search_context.build_annealing_parameters(worker.state)
        penalty = parameters.temperature
        for _ in range(_MAX_REPAIR_STEPS):
            if worker.is_aborted():
                break
            are_limits_relaxed = update_multipliers(
                worker.search_problem.limits, worker.state, _FAST_RHO_GROWTH, parameters.drift_sensitivity
            )
            if not are_limits_relaxed and worker.is_valid:
                break
            self.context.report_progress("satisfying constraints", None)
            self._run_step(BIG_M if self.context.is_expired else penalty)
            penalty = min(penalty * _PENALTY_GROWTH, BIG_M)

    def _run_step(self, hard_penalty: float) -> float:
        """Sweep the dirty blocks once, and return the objective gain."""
        worker = self.worker
        state = worker.state
        if worker.is_aborted(_STEP_OVERHEAD + 2 * len(worker.labels)):
            return 0.0
        previous_objective = compute_objective(state)
        use_breakout = bool(state.totals[HARD_VIOLATIONS])
        work = self.context.map_items(
            lambda chunk: self._screen_blocks(chunk, hard_penalty, use_breakout), self._chunks
        )
        self._max_step_work = max(self._max_step_work, sum(work))
        self._visited_fraction = sum(work) / self._max_step_work
        blocks = worker.buffers.all_blocks
        sweep_blocks(
            worker.search_problem, state, worker.scratch, blocks, 0.0, hard_penalty, np.inf, use_breakout, True
        )
        return previous_objective - compute_objective(state)

    def _screen_blocks(self, blocks: UInt32Array, hard_penalty: float, use_breakout: bool) -> int:
        """Evaluate the dirty `blocks` without moving them, so that only those that would move stay dirty.

        Returns the work done.
        """
        search_problem = self.worker.search_problem
        state = self.worker.state
        if not self._is_tiled:
            scratch = self._allocate_scratch()
            sweep_blocks(search_problem, state, scratch, blocks, 0.0, hard_penalty, np.inf, use_breakout, False)
            return int(scratch.work[0])
        tile_count = 1 + _TILE_CELLS // (TILE_SIZE * pad_to_simd_width(search_problem.k))
        scratch = self._allocate_scratch(TILE_SIZE * tile_count)
        dirty_blocks = np.empty(len(scratch.tile), np.uint32)
        while len(blocks) and not self.worker.is_aborted():
            scanned_count, dirty_count = compute_dirty_distances(
                search_problem, state, blocks, dirty_blocks, scratch.tile
            )
            batch = dirty_blocks[:dirty_count]
            sweep_blocks(search_problem, state, scratch, batch, 0.0, hard_penalty, np.inf, use_breakout, False)
            blocks = blocks[scanned_count:]
        return int(scratch.work[0])

    def _allocate_scratch(self, tile_rows: int = 0) -> SearchScratch:
        breakout_weights = self.worker.scratch.breakout_weights
        return allocate_scratch(self.worker.search_problem, 0, breakout_weights, tile_rows, self.context.overtime)
