"""The annealing loop. Operators share the work in proportion to the change in cost that each gets accepted."""

import math
from typing import NamedTuple

from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel, to_int64
from clp.solvers.annealing.chains import try_ejection_chain
from clp.solvers.annealing.moves import estimate_delta, try_compound_move
from clp.solvers.annealing.partition import NO_BLOCK, add_work
from clp.solvers.annealing.proposals import draw_block, propose_cheapest_move, propose_exchange
from clp.solvers.annealing.state import (
    CHEAPEST_MOVE,
    EJECTION_CHAIN,
    OPERATOR_COUNT,
    SearchState,
    draw_index,
    draw_threshold,
)
from clp.solvers.annealing.terms import apply_move, measure_terms

_BATCH_WORK = 3_000  # of one operator
_MIN_OPERATOR_SHARE = 0.04  # relative to the best operator
_OPERATOR_MEMORY = 2e6  # the work over which an operator's totals decay
_MAX_REWARD = 4.0  # in temperatures, so that the churn of large penalties does not outweigh all else
_MAX_THRESHOLD = 20.0  # in temperatures; a larger delta is rejected without a random number


class Schedule(NamedTuple):
    """One run. The temperature changes geometrically with the work done."""

    start_work: int
    end_work: int
    epoch_work: int  # between two measurements
    start_temperature: float
    end_temperature: float
    satisfied_factor: float  # what multiplies the weight of a satisfied constraint after each epoch
    violated_factor: float
    target_cost: float  # the run ends at a feasible solution of at most this cost


@jit_inline
def compute_temperature(state: SearchState, schedule: Schedule) -> float:
    progress = (state.partition.work[0] - schedule.start_work) / (schedule.end_work - schedule.start_work)
    return schedule.start_temperature * math.exp(
        progress * math.log(schedule.end_temperature / schedule.start_temperature)
    )


@jit_internal
def record_solution(state: SearchState, satisfied_factor: float, violated_factor: float) -> None:
    """Measure the solution, keep it if it is the best, adapt the penalty weights and list the violated clusters."""
    partition = state.partition
    partition.penalty_factors[0], partition.penalty_factors[1] = satisfied_factor, violated_factor
    cost, violation = measure_terms(state.terms, partition)
    if violation < state.best_rank[0] or (violation == state.best_rank[0] and cost < state.best_rank[1]):
        state.best_rank[0], state.best_rank[1] = violation, cost
        for block in range(len(partition.labels)):
            state.best_labels[block] = partition.labels[block]
    state.violated_count[0] = 0
    for cluster in range(partition.k):
        if partition.is_violated[cluster]:
            partition.is_violated[cluster] = False
            state.violated_clusters[state.violated_count[0]] = cluster
            state.violated_count[0] += 1


@jit_internal
def end_epoch_if_due(state: SearchState, schedule: Schedule) -> bool:
    """Call `record_solution` once per `epoch_work`. Return whether the target cost has been reached."""
    if state.partition.work[0] >= state.next_measurement[0]:
        record_solution(state, schedule.satisfied_factor, schedule.violated_factor)
        state.next_measurement[0] = state.partition.work[0] + schedule.epoch_work
    return bool(state.best_rank[0] == 0 and state.best_rank[1] <= schedule.target_cost)


@jit_inline
def _estimate_proposal(state: SearchState, operator: int, block: int) -> tuple[float, float, int]:
    """Draw a move or a swap into `move_blocks` and `move_targets`. Return its delta, its cost and its length."""
    source = to_int64(state.partition.labels[block])
    target, swap_block = propose_exchange(state, operator, block)
    if target == source or (swap_block != NO_BLOCK and state.partition.is_pinned[swap_block]):
        return math.inf, math.inf, 0
    source_delta, source_cost = estimate_delta(state, source, swap_block, block)
    target_delta, target_cost = estimate_delta(state, target, block, swap_block)
    state.move_blocks[0], state.move_targets[0] = block, target
    state.move_blocks[1], state.move_targets[1] = swap_block, source
    return source_delta + target_delta, source_cost + target_cost, 1 if swap_block == NO_BLOCK else 2


@jit_internal
def _run_batch(state: SearchState, operator: int, temperature: float) -> float:
    """Apply `operator` for `_BATCH_WORK`, and return the sum of the absolute deltas that were accepted."""
    partition, reward = state.partition, 0.0
    end_work = partition.work[0] + _BATCH_WORK
    while partition.work[0] < end_work:
        add_work(partition, 25)
        block = draw_block(state)
        if partition.is_pinned[block]:
            continue
        state.journal_length[0] = 0
        if operator == EJECTION_CHAIN:
            delta = try_ejection_chain(state, block, draw_threshold(state, temperature))
        elif operator == CHEAPEST_MOVE:
            # The links alone reject most of these proposals, several times faster than an estimate would.
            target, link_cost = propose_cheapest_move(state, block)
            if link_cost > _MAX_THRESHOLD * temperature:
                continue
            threshold = draw_threshold(state, temperature)
            if link_cost > threshold:
                continue
            state.move_blocks[0], state.move_targets[0] = block, target
            delta = try_compound_move(state, to_int64(1), threshold)
        else:
            delta, _, length = _estimate_proposal(state, operator, block)
            if delta > _MAX_THRESHOLD * temperature:
                continue
            threshold = draw_threshold(state, temperature)
            delta = try_compound_move(state, length, threshold) if delta <= threshold else math.inf
        if delta < math.inf:
            reward += min(abs(delta), _MAX_REWARD * temperature)
    return reward


@jit_inline
def _select_operator(state: SearchState) -> int:
    """Return the operator that is furthest behind its share of the work."""
    best_rate = 1e-300
    for operator in range(OPERATOR_COUNT):
        state.operator_shares[operator] = state.operator_rewards[operator] / (state.operator_work[operator] + 1)
        best_rate = max(best_rate, state.operator_shares[operator])
    selected, min_work = 0, math.inf
    for operator in range(OPERATOR_COUNT):
        relative_rate = state.operator_shares[operator] / best_rate
        work = state.operator_work[operator] / max(relative_rate, _MIN_OPERATOR_SHARE)
        if state.is_operator_enabled[operator] and work < min_work:
            selected, min_work = operator, work
    return selected


@jit_kernel
def run_metropolis(state: SearchState, schedule: Schedule, work_limit: int) -> bool:
    """Continue the run until the work counter reaches `work_limit`. Return whether the target cost was reached."""
    while state.partition.work[0] < work_limit:
        if end_epoch_if_due(state, schedule):
            return True
        temperature = compute_temperature(state, schedule)
        operator, start_work = _select_operator(state), state.partition.work[0]
        state.operator_rewards[operator] += _run_batch(state, operator, temperature)
        add_work(state.partition, 100)
        work = state.partition.work[0] - start_work
        state.operator_work[operator] += work
        decay = _OPERATOR_MEMORY / (_OPERATOR_MEMORY + work)
        for other in range(OPERATOR_COUNT):
            state.operator_work[other] *= decay
            state.operator_rewards[other] *= decay
    return False


@jit_kernel
def sample_costs(state: SearchState, operator: int, costs: Float64Array) -> None:
    """Fill `costs` with the change in cost, without penalties, of random proposals; infinity for a void proposal."""
    for index in range(len(costs)):
        costs[index] = _estimate_proposal(state, operator, draw_index(state, len(state.partition.labels)))[1]


@jit_kernel
def load_labels(
    state: SearchState, labels: Int32Array, first_block: int, work_limit: int, source_costs: Float64Array
) -> int:
    """Move the blocks from `first_block` on to their `labels`, up to `work_limit`. Return the next block to load.

    The cost of each move is added to `source_costs`, shape (k + 1,), at the cluster that the block leaves.
    """
    for block in range(first_block, len(labels)):
        if state.partition.work[0] >= work_limit:
            return block
        source = state.partition.labels[block]
        if source != labels[block]:
            source_costs[source] += apply_move(state.terms, state.partition, block, to_int64(labels[block]))[0]
    return len(labels)


@jit_kernel
def scale_weights(state: SearchState, factor: float) -> None:
    """Record the current solution, and multiply every penalty weight by `factor`, which may be `RESET_FACTOR`."""
    record_solution(state, factor, factor)
