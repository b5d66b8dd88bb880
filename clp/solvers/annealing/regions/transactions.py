"""Compound moves that change the annealer's terms and the component counts together, or not at all."""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_shared, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.kinds.outliers import compute_outlier_penalty
from clp.solvers.annealing.moves import estimate_delta, execute_move, roll_back
from clp.solvers.annealing.partition import NO_BLOCK, add_work
from clp.solvers.annealing.regions.components import (
    HARD_COMPONENT_COST,
    Components,
    commit_components,
    compute_component_delta,
    relabel_block,
    revert_components,
)
from clp.solvers.annealing.state import SearchState, draw_index

FLIP, SWAP, WALK, JUMP, RESPLIT = range(5)
OPERATOR_COUNT = 5
# A search for a cut visits n times this many nodes with probability 1 / n, so its expected work is logarithmic.
_MIN_VISITS, _MAX_VISIT_FACTOR = 16, 1 << 14


class RegionState(NamedTuple):
    """What a worker's kernels need besides its `SearchState`, whose proposal graph is the blocks' adjacency."""

    components: Components
    boundary: Int32Array  # every block that has a neighbor in another cluster, and some that no longer do
    boundary_size: Int64Array
    is_in_boundary: BoolArray
    operator_shares: Float64Array  # of the work
    operator_work: Float64Array
    # A spanning tree of one cluster.
    tree_blocks: Int32Array
    tree_links: Int32Array  # per block
    tree_branches: Int32Array


def build_region_state(components: Components, block_count: int) -> RegionState:
    return RegionState(
        components=components,
        boundary=np.zeros(block_count, np.int32),
        boundary_size=np.zeros(1, np.int64),
        is_in_boundary=np.zeros(block_count, np.bool_),
        operator_shares=np.ones(OPERATOR_COUNT),
        operator_work=np.zeros(OPERATOR_COUNT),
        tree_blocks=np.zeros(block_count, np.int32),
        tree_links=np.zeros(block_count, np.int32),
        tree_branches=np.zeros(block_count, np.int32),
    )


@jit_inline
def add_to_boundary(regions: RegionState, block: int) -> None:
    if not regions.is_in_boundary[block]:
        regions.is_in_boundary[block] = True
        regions.boundary[regions.boundary_size[0]] = block
        regions.boundary_size[0] += 1


@jit_shared
def execute_allowed_move(state: SearchState, block: int, target: int) -> float:
    """Like `execute_move`, which leaves the limit on outliers to the estimate that a compound move does not make."""
    if target == OUTLIER and compute_outlier_penalty(state.terms.outliers, state.partition, block, to_int64(NO_BLOCK)):
        return math.inf
    return execute_move(state, block, target)


@jit_inline
def _draw_max_visits(state: SearchState) -> int:
    return _MIN_VISITS * _MAX_VISIT_FACTOR // (1 + draw_index(state, to_int64(_MAX_VISIT_FACTOR)))


@jit_shared
def move_block(state: SearchState, regions: RegionState, block: int, target: int, max_carried_delta: float) -> float:
    """Move `block` to `target`, with the blocks that this separates from their cluster.

    Those stay behind, as a new component, if the estimated delta of moving them exceeds `max_carried_delta`. Returns
    the delta without that of the components, or infinity if the move cannot be completed or a hard constraint forbids
    it. The carried blocks are relabeled by the next call, or by `is_move_acceptable` once the delta has passed.
    """
    components, partition = regions.components, state.partition
    source = to_int64(partition.labels[block])
    if partition.is_pinned[block] or not _relabel_carried_blocks(state, regions):
        return math.inf
    if not relabel_block(components, partition, block, target, _draw_max_visits(state)):
        return math.inf
    carried_count, estimate = components.cut_count[0], 0.0
    for index in range(carried_count if max_carried_delta < math.inf else 0):
        carried_block = to_int64(components.block_of_node[components.cut_nodes[index]])
        removal = estimate_delta(state, source, to_int64(NO_BLOCK), carried_block)
        insertion = estimate_delta(state, target, carried_block, to_int64(NO_BLOCK))
        estimate += min(removal[0] + insertion[0], removal[1] + insertion[1])
    if carried_count and estimate > max_carried_delta:
        if compute_component_delta(components) >= HARD_COMPONENT_COST:
            return math.inf
        carried_count = 0
    delta = execute_allowed_move(state, block, target)
    for index in range(carried_count):
        carried_block = to_int64(components.block_of_node[components.cut_nodes[index]])
        if delta < math.inf and partition.labels[carried_block] != target:
            delta += execute_allowed_move(state, carried_block, target)
    return delta


@jit_shared
def _relabel_carried_blocks(state: SearchState, regions: RegionState) -> bool:
    """Bring the node labels up to the partition, for the last entries of the journal. Return whether that succeeded."""
    components, partition = regions.components, state.partition
    first_index = state.journal_length[0]
    while first_index:
        block = to_int64(state.journal_blocks[first_index - 1])
        if components.node_labels[components.block_nodes[components.block_offsets[block]]] == partition.labels[block]:
            break
        first_index -= 1
    for index in range(first_index, state.journal_length[0]):
        block = to_int64(state.journal_blocks[index])
        if not relabel_block(components, partition, block, to_int64(partition.labels[block]), len(components.queue)):
            return False
    return True


@jit_inline
def is_move_acceptable(
    state: SearchState, regions: RegionState, delta: float, max_gain: float, threshold: float
) -> bool:
    """Return whether `delta` plus that of the components, which is at least `-max_gain`, is at most `threshold`."""
    return (
        delta - max_gain <= threshold
        and _relabel_carried_blocks(state, regions)
        and delta + compute_component_delta(regions.components) <= threshold
    )


@jit_shared
def end_move(state: SearchState, regions: RegionState, is_accepted: bool) -> None:
    """Keep or undo everything since the last call."""
    if not is_accepted:
        roll_back(state, to_int64(0))
        revert_components(regions.components, state.partition)
        return
    for index in range(state.journal_length[0]):
        block = to_int64(state.journal_blocks[index])
        add_to_boundary(regions, block)
        add_work(state.partition, 3 * (state.neighbor_offsets[block + 1] - state.neighbor_offsets[block]))
        for entry in range(state.neighbor_offsets[block], state.neighbor_offsets[block + 1]):
            add_to_boundary(regions, to_int64(state.neighbors[entry]))
    state.journal_length[0] = 0
    commit_components(regions.components)
