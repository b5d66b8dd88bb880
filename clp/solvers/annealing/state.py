"""Everything that one worker's kernels read and write, and its random numbers."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline
from clp.numerics.kernel_random import draw_integer, draw_uniform
from clp.numerics.ragged_array import RaggedArray
from clp.solvers.annealing.partition import Partition
from clp.solvers.annealing.terms import Terms

MAX_CHAIN_LENGTH = 32
NEAR_MOVE, NEAR_SWAP, RANDOM_MOVE, RANDOM_SWAP, CHEAPEST_MOVE, REPAIRING_SWAP, EJECTION_CHAIN = range(7)
OPERATOR_COUNT = 7


class SearchState(NamedTuple):
    """The state of one worker. An array of one entry is a mutable scalar."""

    partition: Partition
    terms: Terms
    neighbor_offsets: Int64Array  # the proposal graph: blocks that may belong in one cluster
    neighbors: Int32Array
    random_state: NDArray[np.uint64]
    penalty_scale: Float64Array  # the cost of a penalty of 1
    tolerance: Float64Array  # a smaller change in cost is a rounding error
    # The compound move being built, and the moves that can still be rolled back.
    move_blocks: Int64Array
    move_targets: Int64Array
    journal_blocks: Int32Array
    journal_sources: Int32Array
    journal_length: Int64Array
    # A cluster or block is visited in the current scan if its stamp equals that scan's.
    cluster_stamps: Int64Array
    block_stamps: Int64Array
    last_stamp: Int64Array
    # Block selection: a cyclic cursor, and the clusters that the last measurement found violated.
    cursor: Int64Array
    violated_clusters: Int32Array
    violated_count: Int64Array
    # Per operator, decaying totals from which its share of the work follows.
    is_operator_enabled: BoolArray
    operator_work: Float64Array
    operator_rewards: Float64Array
    operator_shares: Float64Array
    next_measurement: Int64Array  # in work
    # The descent's queue of clusters, a ring buffer.
    queue: Int32Array
    queue_range: Int64Array  # the number of clusters popped and pushed
    is_queued: BoolArray
    member_buffer: Int32Array
    # What relocations last cost, which guides the next ones.
    closing_costs: Float64Array  # per cluster
    opening_costs: Float64Array  # per block
    best_labels: Int32Array
    best_rank: Float64Array  # (violation, cost) of `best_labels`


def build_search_state(partition: Partition, terms: Terms, graph: RaggedArray, seed: int) -> SearchState:
    block_count, k = len(partition.labels), partition.k
    journal_capacity = 4 * block_count + 4 * MAX_CHAIN_LENGTH
    is_operator_enabled = np.ones(OPERATOR_COUNT, np.bool_)
    is_operator_enabled[[NEAR_MOVE, NEAR_SWAP]] = len(graph.indices) > 0
    is_operator_enabled[CHEAPEST_MOVE] = len(terms.soft_links.table) > 0
    is_operator_enabled[REPAIRING_SWAP] = terms.limits.is_used
    return SearchState(
        partition=partition,
        terms=terms,
        neighbor_offsets=graph.offsets,
        neighbors=graph.indices,
        random_state=np.array([seed], np.uint64),
        penalty_scale=np.ones(1),
        tolerance=np.zeros(1),
        move_blocks=np.zeros(MAX_CHAIN_LENGTH + 1, np.int64),
        move_targets=np.zeros(MAX_CHAIN_LENGTH + 1, np.int64),
        journal_blocks=np.zeros(journal_capacity, np.int32),
        journal_sources=np.zeros(journal_capacity, np.int32),
        journal_length=np.zeros(1, np.int64),
        cluster_stamps=np.zeros(k + 1, np.int64),
        block_stamps=np.zeros(block_count, np.int64),
        last_stamp=np.zeros(1, np.int64),
        cursor=np.zeros(1, np.int64),
        violated_clusters=np.zeros(k, np.int32),
        violated_count=np.zeros(1, np.int64),
        is_operator_enabled=is_operator_enabled,
        operator_work=np.zeros(OPERATOR_COUNT),
        operator_rewards=np.zeros(OPERATOR_COUNT),
        operator_shares=np.ones(OPERATOR_COUNT),
        next_measurement=np.zeros(1, np.int64),
        queue=np.zeros(k + 1, np.int32),
        queue_range=np.zeros(2, np.int64),
        is_queued=np.zeros(k + 1, np.bool_),
        member_buffer=np.zeros(block_count, np.int32),
        closing_costs=np.full(k, -math.inf),
        opening_costs=np.full(block_count, -math.inf),
        best_labels=np.zeros(block_count, np.int32),
        best_rank=np.full(2, math.inf),
    )


@jit_inline
def draw_index(state: SearchState, count: int) -> int:
    """Return a uniform integer in [0, count), for `count` up to 2**31."""
    return draw_integer(state.random_state, count)


@jit_inline
def draw_threshold(state: SearchState, temperature: float) -> float:
    """Return the largest increase in cost that the Metropolis criterion accepts this time."""
    return -temperature * math.log(1 - draw_uniform(state.random_state))


@jit_inline
def create_stamp(state: SearchState) -> int:
    state.last_stamp[0] += 1
    return state.last_stamp[0]
