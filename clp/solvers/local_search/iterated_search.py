"""Iterated local search: perturb a region, descend to a local optimum, and accept the result if it is better."""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array, PointArray
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_bool, to_int64
from clp.numerics.kernel_random import draw_uniform
from clp.numerics.simd import SIMD_WIDTH
from clp.runtime.context import EXPIRED_FLAG
from clp.solvers.local_search.augmented_lagrangian import reset_rho, update_multipliers
from clp.solvers.local_search.center_seeding import relocate_center, seed_kmeans_plus_plus
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.kempe_chains import swap_kempe_chains
from clp.solvers.local_search.moves import compute_explained_sum_of_squares, copy_buffer, rebuild_state
from clp.solvers.local_search.pair_swaps import MAX_SWAP_CLUSTERS, SWAP_CANDIDATE_COUNT, swap_pairs
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array
from clp.solvers.local_search.state import (
    BIG_M,
    EMPTY_CLUSTER_COUNT,
    HARD_VIOLATIONS,
    INITIAL_RHO,
    LIMIT_COST,
    LIMIT_VIOLATION,
    RHO,
    SOFT_COST,
    SearchScratch,
    SearchState,
)
from clp.solvers.local_search.sweep import sweep_blocks

_PENALTY_GROWTH = 1.25  # per sweep, while hard pairs are violated
# The factors by which one annealing run changes the temperature and the hard penalty.
_COOLING_FACTOR = 0.25
_ANNEALING_PENALTY_GROWTH = 5.0
_MAX_CHAIN_PASSES = 4
_STALLED_RHO_RATIO = 1e5


class AnnealingParameters(NamedTuple):
    """The parameters for generating and accepting trials."""

    temperature: float  # at which cluster boundaries become uncertain
    drift_sensitivity: float  # the change in a typical block's cost per unit of center drift
    hard_penalty: float  # per violated hard pair; `BIG_M` enforces them
    repair_sweeps: int
    tolerance: float  # a smaller gain is rounding error
    has_constraints: bool
    has_soft_edges: bool


class TrialBuffers(NamedTuple):
    """The preallocated arrays that trials use."""

    all_blocks: UInt32Array
    region: UInt32Array
    chain: UInt32Array
    candidate_centers: PointArray
    cluster_scratch: Float64Array
    swap_candidates: Float64Array  # for `swap_pairs`; empty without limits
    saved_state: Int64Array  # a copy of `SearchState.memory`


def allocate_trial_buffers(search_problem: SearchProblem, state: SearchState) -> TrialBuffers:
    block_count = len(search_problem.weights)
    k = search_problem.k
    swap_cluster_count = k if len(search_problem.limits.unit_penalties) and k <= MAX_SWAP_CLUSTERS else 0
    return TrialBuffers(
        np.arange(block_count, dtype=np.uint32),
        np.empty(block_count, np.uint32),
        np.zeros((3, block_count), np.uint32),
        np.zeros((search_problem.points.shape[1], SIMD_WIDTH), search_problem.points.dtype),
        np.empty((2, k)),
        np.empty((swap_cluster_count, swap_cluster_count, 2, SWAP_CANDIDATE_COUNT)),
        np.empty_like(state.memory),
    )


@jit_kernel
def compute_objective(state: SearchState) -> float:
    """Return the objective minus the constant total sum of squares."""
    total = state.totals[SOFT_COST] + state.totals[LIMIT_COST]
    for cluster in range(len(state.total_weights)):
        total -= compute_explained_sum_of_squares(state, cluster)
    return total


@jit_kernel
def initialize_state(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    buffers: TrialBuffers,
    initial_centers: PointArray,
    draw_count: int,
) -> None:
    """Initialize `state` from `initial_centers` and k-means++ with `draw_count` candidates per center."""
    seed_kmeans_plus_plus(search_problem, state, scratch, buffers.candidate_centers, initial_centers, draw_count)
    rebuild_state(search_problem, state)


@jit_inline
def _draw_log_uniform(scratch: SearchScratch, minimum: float, maximum: float) -> float:
    return minimum * (maximum / minimum) ** draw_uniform(scratch.rng_state)


@jit_internal
def _anneal_blocks(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    blocks: UInt32Array,
    parameters: AnnealingParameters,
    temperature: float,
    penalty: float,
    sweep_count: int,
) -> float:
    """Sweep `blocks` while `temperature` decreases and `penalty` increases; return the final penalty."""
    for _ in range(sweep_count):
        if charge_grace(search_problem, scratch, to_int64(state.centers.size)):
            break
        sweep_blocks(
            search_problem, state, scratch, blocks, temperature, penalty, penalty, to_bool(False), to_bool(True)
        )
        update_multipliers(search_problem.limits, state, 1.0, parameters.drift_sensitivity)
        temperature *= _COOLING_FACTOR ** (1 / sweep_count)
        penalty *= _ANNEALING_PENALTY_GROWTH ** (1 / sweep_count)
    return penalty


@jit_internal
def _descend_to_local_optimum(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    buffers: TrialBuffers,
    blocks: UInt32Array,
    penalty: float,
    parameters: AnnealingParameters,
) -> None:
    """Descend until no move and no chain from `blocks` improves. A hard penalty of `BIG_M` first repairs violations."""
    has_used_breakout = False
    chain_pass_count = 0
    for _ in range(parameters.repair_sweeps):
        if charge_grace(search_problem, scratch, to_int64(len(buffers.all_blocks) + state.centers.size)):
            break
        use_breakout = parameters.hard_penalty == BIG_M and state.totals[HARD_VIOLATIONS] > 0
        has_used_breakout |= use_breakout
        are_limits_relaxed = update_multipliers(
            search_problem.limits, state, _PENALTY_GROWTH, parameters.drift_sensitivity
        )
        if use_breakout or are_limits_relaxed:
            penalty = min(penalty * _PENALTY_GROWTH, parameters.hard_penalty)
        else:
            penalty = parameters.hard_penalty
        move_count = sweep_blocks(
            search_problem, state, scratch, buffers.all_blocks, 0.0, penalty, np.inf, use_breakout, to_bool(True)
        )
        if move_count or use_breakout:
            continue
        # Limits that stay violated when no block moves need a chain or a swap, not only a larger rho.
        if are_limits_relaxed and state.totals[RHO] < _STALLED_RHO_RATIO * state.totals[INITIAL_RHO]:
            continue
        chain_pass_count += 1
        follow_soft_edges = parameters.has_soft_edges and draw_uniform(scratch.rng_state) < 0.5
        if chain_pass_count > _MAX_CHAIN_PASSES:
            break
        swap_count = swap_kempe_chains(search_problem, state, scratch, blocks, buffers.chain, follow_soft_edges)
        swap_count += swap_pairs(search_problem, state, scratch, blocks, buffers.chain, buffers.swap_candidates)
        if not (swap_count or are_limits_relaxed):
            break
    if has_used_breakout:
        for index in range(len(scratch.breakout_weights)):
            scratch.breakout_weights[index] = 1


@jit_internal
def _select_region(
    state: SearchState, buffers: TrialBuffers, first_cluster: int, second_cluster: int, cluster_count: int
) -> int:
    """Fill `buffers.region` from the `cluster_count` clusters nearest to each given cluster; return the block count."""
    distances = buffers.cluster_scratch[0]
    is_selected = buffers.cluster_scratch[1]
    k = len(is_selected)
    for cluster in range(k):
        is_selected[cluster] = 0
    for origin in (first_cluster, second_cluster):
        for cluster in range(k):
            distances[cluster] = 0
            for axis in range(len(state.centers)):
                distances[cluster] += (state.centers[axis, cluster] - state.centers[axis, origin]) ** 2
        for _ in range(cluster_count):
            nearest = 0
            for cluster in range(k):
                nearest = cluster if distances[cluster] < distances[nearest] else nearest
            is_selected[nearest] = 1
            distances[nearest] = np.inf
    block_count = 0
    for block in range(len(state.labels)):
        buffers.region[block_count] = block
        block_count += is_selected[state.labels[block]] > 0
    return block_count


@jit_kernel
def anneal_region(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    buffers: TrialBuffers,
    parameters: AnnealingParameters,
    block_count: int,
    temperature: float,
    penalty: float,
    sweep_count: int,
) -> None:
    """Anneal the first `block_count` blocks of `buffers.region`, then descend to a local optimum."""
    region = buffers.region[:block_count]
    if len(search_problem.limits.unit_penalties) and (sweep_count or state.totals[LIMIT_VIOLATION]):
        reset_rho(state, temperature)
    penalty = _anneal_blocks(search_problem, state, scratch, region, parameters, temperature, penalty, sweep_count)
    _descend_to_local_optimum(search_problem, state, scratch, buffers, region, penalty, parameters)


@jit_kernel
def run_trials(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    buffers: TrialBuffers,
    parameters: AnnealingParameters,
    max_work: int,
    max_failures: int,
) -> int:
    """Run trials until `max_work`, `max_failures` consecutive failures or expiry; return the trial count."""
    work_limit = scratch.work[0] + max_work
    trial_count = failure_count = 0
    copy_buffer(state.memory, buffers.saved_state)
    objective = compute_objective(state)
    hard_violations = state.totals[HARD_VIOLATIONS]
    limit_violation = state.totals[LIMIT_VIOLATION]
    while scratch.work[0] < work_limit and failure_count < max_failures and not scratch.overtime[EXPIRED_FLAG]:
        trial_count += 1
        failure_count += 1
        # No single setting suits all constraint sets, so each trial draws its own.
        sweep_count = int(_draw_log_uniform(scratch, 3.0, 18.0))
        first_cluster = second_cluster = int(draw_uniform(scratch.rng_state) * search_problem.k)
        if draw_uniform(scratch.rng_state) < 0.5:
            first_cluster, second_cluster = relocate_center(
                search_problem, state, scratch, buffers.candidate_centers, buffers.cluster_scratch[0]
            )
            sweep_count *= draw_uniform(scratch.rng_state) < (0.8 if parameters.has_constraints else 0.3)
        cluster_count = min(
            search_problem.k, int(2 * (search_problem.k / 2 + 1) ** (draw_uniform(scratch.rng_state) ** 2))
        )
        block_count = _select_region(state, buffers, first_cluster, second_cluster, cluster_count)
        temperature = parameters.temperature * _draw_log_uniform(scratch, 0.3, 3.6)
        penalty = temperature * _draw_log_uniform(scratch, 0.3, 2.4)
        anneal_region(
            search_problem, state, scratch, buffers, parameters, block_count, temperature, penalty, sweep_count
        )
        gain = (
            objective
            - compute_objective(state)
            + parameters.hard_penalty * (hard_violations - state.totals[HARD_VIOLATIONS])
        )
        gain += BIG_M * (limit_violation - state.totals[LIMIT_VIOLATION])
        if gain > parameters.tolerance and state.totals[EMPTY_CLUSTER_COUNT] == 0:
            copy_buffer(state.memory, buffers.saved_state)
            objective = compute_objective(state)
            hard_violations = state.totals[HARD_VIOLATIONS]
            limit_violation = state.totals[LIMIT_VIOLATION]
            failure_count = 0
        else:
            copy_buffer(buffers.saved_state, state.memory)
        scratch.work[0] += len(state.memory) // 3 + 500
    return trial_count
