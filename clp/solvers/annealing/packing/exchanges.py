"""Scoring and applying one exchange between the pool and a cluster. Each side is a bit mask, and low scores win."""

import math

from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.kinds.limits import get_limit_margins
from clp.solvers.annealing.moves import execute_move, roll_back
from clp.solvers.annealing.packing.pool import (
    BEST_CLUSTER,
    BEST_MEMBER_MASK,
    BEST_POOL_MASK,
    CANDIDATE_COUNT,
    MAX_SCANNED_BLOCKS,
    PENDING_COUNT,
    POOL_HASH,
    POOL_SIZE,
    STALL_COUNT,
    VACANT_COUNT,
    ExchangeSearch,
    count_visits,
    record_visit,
)
from clp.solvers.annealing.packing.subset_index import index_cluster
from clp.solvers.annealing.partition import add_work
from clp.solvers.annealing.state import SearchState, draw_threshold

_MAX_PENALTY_INCREASE = 0.01  # in misplaced rows; it admits any cost, but no violation of another kind
# The terms of a score, relative to a noise of about 1.
_PROGRESS_BONUS, _VISIT_PENALTY = 1e3, 20.0
_EXTREMENESS_WEIGHT, _SURPLUS_WEIGHT, _COST_WEIGHT = 2.0, 3.0, 3.0


@jit_inline
def _compute_utility(surplus: float) -> float:
    """Return a concave value of a finite `surplus`, in cells."""
    return math.log(1 + 4 * surplus) if surplus > 0 else 4 * surplus


@jit_internal
def _list_exchange(search: ExchangeSearch, cluster: int, pool_mask: int, member_mask: int) -> tuple[int, int]:
    """Fill `exchanged` with the entering and then the leaving blocks. Return the end of each part.

    A `pool_mask` of -1 selects the whole pool.
    """
    count = 0
    for index in range(search.counters[POOL_SIZE]):
        if pool_mask >> min(index, MAX_SCANNED_BLOCKS) & 1:
            search.exchanged[count] = search.pool[index]
            count += 1
    entering_count = count
    for index in range(search.subset_index.member_counts[cluster]):
        if member_mask >> index & 1:
            search.exchanged[count] = search.subset_index.members[cluster, index]
            count += 1
    return entering_count, count


@jit_internal
def _execute_exchange(
    state: SearchState, search: ExchangeSearch, cluster: int, entering_count: int, count: int
) -> float:
    """Move the blocks in `exchanged`, and return the delta; infinity if a move is vetoed."""
    state.journal_length[0], delta = 0, 0.0
    for index in range(count):
        delta += execute_move(state, search.exchanged[index], cluster if index < entering_count else to_int64(OUTLIER))
    return delta


@jit_internal
def _score_limits(state: SearchState, search: ExchangeSearch, cluster: int, entering_count: int, count: int) -> float:
    """Return the loss in the surpluses; infinity if `cluster` would violate a limit, or a deficit would grow."""
    limits, loss = state.terms.limits, 0.0
    for resource in range(len(search.surpluses)):
        change = 0.0
        for index in range(count):
            change += limits.coefficients[search.exchanged[index], resource] * (1 if index < entering_count else -1)
        add_work(state.partition, 10 + 2 * count)
        if not limits.is_hard[resource]:
            continue
        low, high = get_limit_margins(limits, cluster, resource)
        if not low <= change <= high:
            return math.inf
        for side in range(2):
            surplus, scale = search.surpluses[resource, side], search.narrow.resource_scales[resource]
            margin = (high if side else low) if search.is_pending[cluster] else 0.0
            if surplus < math.inf:
                new_surplus = surplus + (2 * side - 1) * (change - margin)
                if new_surplus < min(surplus, 0.0):
                    return math.inf
                loss += _compute_utility(scale * surplus) - _compute_utility(scale * new_surplus)
    return loss


@jit_internal
def consider_exchange(
    state: SearchState, search: ExchangeSearch, cluster: int, pool_mask: int, member_mask: int
) -> None:
    """Score an exchange, and keep it if it is feasible and the best of this step."""
    entering_count, count = _list_exchange(search, cluster, pool_mask, member_mask)
    add_work(state.partition, 30 + search.counters[POOL_SIZE])
    if search.vacancies[cluster]:
        is_last, remaining_count = search.counters[PENDING_COUNT] == 1, search.counters[POOL_SIZE] - entering_count
        if member_mask or (remaining_count if is_last else remaining_count < search.counters[VACANT_COUNT] - 1):
            return
    elif count != 2 * entering_count:  # the entry is outdated
        return
    score = _SURPLUS_WEIGHT * _score_limits(state, search, cluster, entering_count, count)
    if score == math.inf:
        return
    # Central blocks form many more feasible subsets than extreme ones, so the pool should collect them.
    pool_hash = search.counters[POOL_HASH]
    for index in range(count):
        block = search.exchanged[index]
        sign = -1 if index < entering_count else 1
        pool_hash += sign * search.block_hashes[block]
        score += _EXTREMENESS_WEIGHT * sign * search.narrow.extremeness[block]
    visit_count = count_visits(search, pool_hash) if pool_hash else 0
    if visit_count and search.vacancies[cluster]:
        return
    score += _VISIT_PENALTY * visit_count - _PROGRESS_BONUS * search.is_pending[cluster] - draw_threshold(state, 1.0)
    if score - _COST_WEIGHT < search.best_score[0]:  # else a typical gain in cost cannot make it the best
        delta = _execute_exchange(state, search, cluster, entering_count, count)
        roll_back(state, to_int64(0))
        if delta > _MAX_PENALTY_INCREASE * state.penalty_scale[0]:
            return
        if delta and not search.is_pending[cluster]:
            search.mean_cost[0] += (abs(delta) - search.mean_cost[0]) * (0.01 if search.mean_cost[0] else 1.0)
            score += _COST_WEIGHT * max(delta / search.mean_cost[0], -1.0)
    search.counters[CANDIDATE_COUNT] += 1
    if score < search.best_score[0]:
        search.best_score[0], search.counters[BEST_CLUSTER] = score, cluster
        search.counters[BEST_POOL_MASK], search.counters[BEST_MEMBER_MASK] = pool_mask, member_mask


@jit_internal
def apply_best_exchange(state: SearchState, search: ExchangeSearch) -> None:
    counters = search.counters
    cluster = counters[BEST_CLUSTER]
    entering_count, count = _list_exchange(search, cluster, counters[BEST_POOL_MASK], counters[BEST_MEMBER_MASK])
    if _execute_exchange(state, search, cluster, entering_count, count) == math.inf:
        roll_back(state, to_int64(0))
        return
    pool_size = 0
    for index in range(counters[POOL_SIZE]):
        search.pool[pool_size] = search.pool[index]
        pool_size += state.partition.labels[search.pool[index]] == OUTLIER
    for index in range(count):
        counters[POOL_HASH] += (-1 if index < entering_count else 1) * search.block_hashes[search.exchanged[index]]
        if index >= entering_count:
            search.pool[pool_size] = search.exchanged[index]
            pool_size += 1
    counters[POOL_SIZE] = pool_size
    if search.is_pending[cluster]:
        counters[VACANT_COUNT] -= search.vacancies[cluster] > 0
        counters[PENDING_COUNT] -= 1
        counters[STALL_COUNT] = 0
        search.is_pending[cluster], search.vacancies[cluster] = False, 0
        for index in range(counters[PENDING_COUNT]):
            if search.pending[index] == cluster:
                search.pending[index] = search.pending[counters[PENDING_COUNT]]
    index_cluster(state, search.narrow, search.subset_index, cluster)
    record_visit(search)
