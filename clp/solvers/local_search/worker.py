"""The Python interface to one search state and its kernels."""

import math
from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import Int32Array, PointArray
from clp.runtime.context import RunContext
from clp.solvers.local_search.clique_assignment import (
    allocate_assignment_buffers,
    apply_clique_assignments,
    propose_clique_assignments,
)
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.iterated_search import (
    AnnealingParameters,
    allocate_trial_buffers,
    anneal_region,
    compute_objective,
)
from clp.solvers.local_search.moves import rebuild_state
from clp.solvers.local_search.search_problem import (
    HARD_EDGE_COST,
    SearchProblem,
    compute_total_sum_of_squares,
    split_into_chunks,
)
from clp.solvers.local_search.state import (
    BIG_M,
    DIRTY,
    EMPTY_CLUSTER_COUNT,
    HARD_VIOLATIONS,
    LIMIT_COST,
    LIMIT_VIOLATION,
    SOFT_COST,
    SearchState,
    allocate_scratch,
    allocate_state,
)

_LIMIT_REPAIR_SWEEPS = 50  # extra sweeps for rho to grow until the limits hold


@dataclass(frozen=True, slots=True, eq=False)
class SearchContext:
    """A search problem and the derived values that all workers share."""

    search_problem: SearchProblem
    initial_centers: PointArray
    total_sum_of_squares: float  # about the origin; the constant that `compute_objective` omits
    has_constraints: bool
    has_soft_edges: bool

    @staticmethod
    def from_problem(search_problem: SearchProblem, initial_centers: PointArray) -> SearchContext:
        constraints = search_problem.constraints
        has_constraints = bool(constraints.has_links or len(search_problem.limits.unit_penalties))
        has_soft_edges = bool((constraints.edge_costs < HARD_EDGE_COST).any())
        total = compute_total_sum_of_squares(search_problem)
        return SearchContext(search_problem, initial_centers, total, has_constraints, has_soft_edges)

    def compute_sse(self, state: SearchState) -> float:
        """Return the weighted sum of squared distances from block means to centers, clamped to be positive."""
        sse = self.total_sum_of_squares + compute_objective(state) - state.totals[SOFT_COST] - state.totals[LIMIT_COST]
        return max(sse, 1e-14 * self.total_sum_of_squares, 1e-30)

    def build_annealing_parameters(
        self, state: SearchState, penalty_factor: float = math.inf, repair_sweeps: int = 50
    ) -> AnnealingParameters:
        """Return parameters under which a violated hard pair costs `penalty_factor` times the temperature."""
        sse = self.compute_sse(state)
        block_count = len(self.search_problem.weights)
        dimensions = self.search_problem.points.shape[1]
        # In high dimensions, clusters vary more along the lines between them than along an average axis.
        temperature = 2 * sse / (block_count * max(1, min(dimensions, 2 * math.sqrt(dimensions))))
        return AnnealingParameters(
            temperature=temperature,
            drift_sensitivity=math.sqrt(sse * state.total_weights.sum()) / block_count,
            hard_penalty=min(penalty_factor * temperature, BIG_M),
            repair_sweeps=repair_sweeps + _LIMIT_REPAIR_SWEEPS * bool(state.limit_totals.size),
            tolerance=1e-9 * sse + 1e-13 * (self.total_sum_of_squares + abs(state.totals[SOFT_COST])),
            has_constraints=self.has_constraints,
            has_soft_edges=self.has_soft_edges,
        )


class SearchWorker:
    """The search state and buffers of one thread."""

    def __init__(self, search_context: SearchContext, context: RunContext, seed: int) -> None:
        self.search_problem = search_context.search_problem
        self._context = context
        self.optimized = False  # whether the labels come from a completed optimization step, not from initialization
        self.state = allocate_state(self.search_problem)
        self.scratch = allocate_scratch(self.search_problem, seed, overtime=context.overtime)
        self.buffers = allocate_trial_buffers(self.search_problem, self.state)

    @property
    def is_valid(self) -> bool:
        totals = self.state.totals
        return not (totals[HARD_VIOLATIONS] or totals[LIMIT_VIOLATION] or totals[EMPTY_CLUSTER_COUNT])

    def is_aborted(self, work: int = 0) -> bool:
        """Charge `work` to the grace budget, and return whether this worker's kernels may have returned early."""
        return is_grace_exhausted(self._context, len(self.search_problem.weights), work)

    @property
    def labels(self) -> Int32Array:
        return self.state.labels.view(np.int32)

    @property
    def centers(self) -> PointArray:
        return self.state.centers[:, : self.search_problem.k].T.copy()

    def set_labels(self, labels: Int32Array) -> None:
        self.state.labels[:] = labels
        rebuild_state(self.search_problem, self.state)

    def compute_rank(self, hard_penalty: float) -> tuple[float, float]:
        """Return the sort key (violation, objective). A `hard_penalty` below `BIG_M` makes hard pairs a cost."""
        totals = self.state.totals
        violation = totals[EMPTY_CLUSTER_COUNT] + totals[LIMIT_VIOLATION]
        objective = compute_objective(self.state)
        if hard_penalty < BIG_M:
            return violation, objective + hard_penalty * totals[HARD_VIOLATIONS]
        return violation + totals[HARD_VIOLATIONS], objective

    def anneal_all_blocks(
        self,
        parameters: AnnealingParameters,
        temperature_factor: float = 1.0,
        penalty_factor: float = 1.0,
        sweep_count: int = 0,
    ) -> None:
        """Anneal every block for `sweep_count` sweeps, then descend to a local optimum.

        The initial temperature is `temperature_factor` times that of `parameters`, and the initial hard penalty is
        `penalty_factor` times the initial temperature.
        """
        self.buffers.region[:] = self.buffers.all_blocks
        self.state.drift_thresholds[:] = DIRTY
        temperature = parameters.temperature * temperature_factor
        anneal_region(
            self.search_problem,
            self.state,
            self.scratch,
            self.buffers,
            parameters,
            len(self.buffers.region),
            temperature,
            temperature * penalty_factor,
            sweep_count,
        )

    def reassign_cliques(self, context: RunContext) -> bool:
        """Assign the blocks of each clique to the cheapest distinct clusters, and return whether any moved."""
        search_problem = self.search_problem
        constraints = search_problem.constraints
        if not len(constraints.cliques):
            return False
        proposals = np.empty(len(constraints.clique_blocks), np.int64)

        def propose_chunk(chunk: slice) -> None:
            entry_count = int(constraints.clique_offsets[chunk.stop] - constraints.clique_offsets[chunk.start])
            if not self.is_aborted(entry_count * search_problem.k * (10 + search_problem.points.shape[1] // 4)):
                scratch = allocate_scratch(search_problem, 0, self.scratch.breakout_weights)
                buffers = allocate_assignment_buffers(search_problem)
                propose_clique_assignments(
                    search_problem, self.state, scratch, buffers, chunk.start, chunk.stop, proposals
                )

        clique_count = len(constraints.clique_offsets) - 1
        work_per_clique = len(proposals) // clique_count * search_problem.k
        context.map_items(propose_chunk, split_into_chunks(clique_count, work_per_clique))
        return not self.is_aborted() and apply_clique_assignments(search_problem, self.state, proposals)
