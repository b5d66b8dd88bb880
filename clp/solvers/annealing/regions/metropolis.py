"""The annealing loop for regions. Each operator gets a fixed share of the work."""

import math

from clp.numerics.jit import jit_inline, jit_kernel, jit_shared, to_bool, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.metropolis import Schedule, compute_temperature, record_solution
from clp.solvers.annealing.partition import NO_BLOCK, add_work
from clp.solvers.annealing.regions.components import (
    commit_components,
    copy_block_label,
    measure_components,
    recount_components,
)
from clp.solvers.annealing.regions.operators import (
    draw_boundary_move,
    draw_matching_neighbor,
    find_swap_block,
    try_exchange,
    try_jump,
    try_walk,
)
from clp.solvers.annealing.regions.resplit import try_resplit
from clp.solvers.annealing.regions.transactions import (
    JUMP,
    OPERATOR_COUNT,
    RESPLIT,
    SWAP,
    WALK,
    RegionState,
    add_to_boundary,
)
from clp.solvers.annealing.state import SearchState, draw_index, draw_threshold

_BATCH_WORK = 2_000  # of one operator


@jit_shared
def _record_regions(state: SearchState, regions: RegionState, schedule: Schedule) -> None:
    """Call `record_solution`, which knows only the terms, with the best rank relative to the current components."""
    cost, violation = measure_components(regions.components, state.partition)
    state.best_rank[0] -= violation
    state.best_rank[1] -= cost
    record_solution(state, schedule.satisfied_factor, schedule.violated_factor)
    state.best_rank[0] += violation
    state.best_rank[1] += cost
    state.next_measurement[0] = state.partition.work[0] + schedule.epoch_work


@jit_shared
def _synchronize_regions(state: SearchState, regions: RegionState) -> None:
    """Bring the component counts and the boundary up to labels that were loaded into the partition."""
    partition = state.partition
    for block in range(len(partition.labels)):
        copy_block_label(regions.components, partition, block)
        if draw_matching_neighbor(state, block, to_int64(partition.labels[block]), to_bool(False)) != NO_BLOCK:
            add_to_boundary(regions, block)
    for cluster in range(partition.k):
        commit_components(regions.components)
        recount_components(regions.components, partition, cluster)
    commit_components(regions.components)


@jit_inline
def _apply_operator(state: SearchState, regions: RegionState, operator: int, threshold: float) -> None:
    if operator == JUMP:
        try_jump(state, regions, threshold)
        return
    partition = state.partition
    block, target = draw_boundary_move(state, regions)
    source = to_int64(partition.labels[block])
    if operator == RESPLIT:
        if block == NO_BLOCK:  # clusters on different islands have no boundary
            source, target = draw_index(state, partition.k), draw_index(state, partition.k)
        try_resplit(state, regions, source, target, threshold)
    elif block == NO_BLOCK:
        return
    elif operator == WALK:
        try_walk(state, regions, block, target, threshold)
    else:
        should_swap = operator == SWAP and source != OUTLIER
        swap_block = find_swap_block(state, source, target) if should_swap else to_int64(NO_BLOCK)
        try_exchange(state, regions, block, target, swap_block, threshold)


@jit_inline
def _select_operator(regions: RegionState) -> int:
    """Return the operator that is furthest behind its share of the work."""
    selected, min_work = 0, math.inf
    for operator in range(OPERATOR_COUNT):
        if regions.operator_shares[operator] > 0 and regions.operator_work[operator] < min_work:
            selected, min_work = operator, regions.operator_work[operator]
    return selected


@jit_kernel
def run_region_metropolis(
    state: SearchState, regions: RegionState, schedule: Schedule, work_limit: int, is_loaded: bool
) -> bool:
    """Continue the run until the work counter reaches `work_limit`. Return whether the target cost was reached.

    If `is_loaded`, the partition has new labels, which are only measured.
    """
    work = state.partition.work
    state.journal_length[0] = 0
    if is_loaded:
        _synchronize_regions(state, regions)
    while True:
        if is_loaded or work[0] >= min(state.next_measurement[0], schedule.end_work):
            _record_regions(state, regions, schedule)
        is_at_target = state.best_rank[0] == 0 and state.best_rank[1] <= schedule.target_cost
        if is_loaded or is_at_target or work[0] >= work_limit:
            return bool(is_at_target)
        operator, start_work, temperature = _select_operator(regions), work[0], compute_temperature(state, schedule)
        while work[0] < start_work + _BATCH_WORK:
            add_work(state.partition, 40)
            _apply_operator(state, regions, operator, draw_threshold(state, temperature))
        regions.operator_work[operator] += (work[0] - start_work) / regions.operator_shares[operator]
