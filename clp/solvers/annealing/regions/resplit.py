"""The move of whole clusters: merging two, and splitting one at the best cut of a random spanning tree."""

import math

from clp.numerics.jit import jit_inline, jit_shared, to_bool, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.moves import roll_back
from clp.solvers.annealing.partition import NO_BLOCK, add_work, get_member
from clp.solvers.annealing.proposals import draw_block, draw_empty_cluster, draw_member
from clp.solvers.annealing.regions.components import bound_component_gain, copy_block_label, recount_components
from clp.solvers.annealing.regions.operators import draw_matching_neighbor
from clp.solvers.annealing.regions.transactions import RegionState, end_move, execute_allowed_move, is_move_acceptable
from clp.solvers.annealing.state import SearchState, create_stamp, draw_index


@jit_shared
def try_resplit(state: SearchState, regions: RegionState, source: int, target: int, threshold: float) -> None:
    """Merge the cluster `source` into `target`, and refill it from there or from a random cluster.

    Where the number of clusters allows, only merge or only split.
    """
    partition, choice = state.partition, draw_index(state, to_int64(4))
    delta, root, split_cluster = 0.0, to_int64(NO_BLOCK), target
    if choice == 0 and partition.open_count[0] < partition.k:
        source = draw_empty_cluster(state)
    else:
        if choice < 2:  # the cheaper cluster to dissolve is usually the smaller one
            if partition.member_counts[target] < partition.member_counts[source] and source != OUTLIER:
                source, target = target, source
            root = draw_block(state)
            if state.terms.outliers.max_count >= partition.row_counts[source] and draw_index(state, to_int64(2)):
                target = to_int64(OUTLIER)
        if source == OUTLIER or source == target:  # noqa: SIM109
            return
        delta, pinned_block = _merge_cluster(state, source, target)
        if pinned_block != NO_BLOCK:  # the cluster grows back around its seeds
            root = draw_matching_neighbor(state, pinned_block, target, to_bool(True))
        if root != NO_BLOCK:
            split_cluster = to_int64(partition.labels[root])
    is_merge_only = choice == 2 and not partition.is_required[source]
    if delta < math.inf and not is_merge_only and split_cluster != source and split_cluster != OUTLIER:
        root = draw_member(state, split_cluster) if root == NO_BLOCK else root
        if root != NO_BLOCK:
            delta += _split_cluster(state, regions, root, source)
    max_gain = 0.0
    for cluster in (source, target, split_cluster):
        max_gain += bound_component_gain(regions.components, cluster, len(partition.labels))
    if delta - max_gain <= threshold:
        for index in range(state.journal_length[0]):
            copy_block_label(regions.components, partition, to_int64(state.journal_blocks[index]))
        for cluster in (source, target, split_cluster):
            recount_components(regions.components, partition, cluster)
    end_move(state, regions, is_move_acceptable(state, regions, delta, max_gain, threshold))


@jit_inline
def _merge_cluster(state: SearchState, source: int, target: int) -> tuple[float, int]:
    """Move the blocks of `source` to `target`. Return the delta, and the rows that seeds keep there or `NO_BLOCK`."""
    partition, delta, pinned_block, index = state.partition, 0.0, to_int64(NO_BLOCK), 0
    while index < partition.member_counts[source] and delta < math.inf:
        block = get_member(partition, source, index)
        if partition.is_pinned[block]:
            index += 1
            pinned_block = block if partition.block_row_counts[block] else pinned_block
        else:
            delta += execute_allowed_move(state, block, target)
    return delta, pinned_block


@jit_shared
def _grow_tree(state: SearchState, regions: RegionState, root_count: int, cluster: int) -> int:
    """Extend the roots at the start of `tree_blocks` to a random spanning forest of their component of `cluster`.

    Returns its size. `tree_blocks` lists it with parents first, and `tree_links` has each further block's parent.
    """
    blocks, stamp, size = regions.tree_blocks, create_stamp(state), root_count
    for index in range(root_count):
        state.block_stamps[blocks[index]] = stamp
    head = 0
    while head < size:
        index = head + draw_index(state, size - head)
        block = blocks[index]
        blocks[index], blocks[head] = blocks[head], block
        head += 1
        add_work(state.partition, 15 + 5 * (state.neighbor_offsets[block + 1] - state.neighbor_offsets[block]))
        for entry in range(state.neighbor_offsets[block], state.neighbor_offsets[block + 1]):
            neighbor = state.neighbors[entry]
            if state.partition.labels[neighbor] == cluster and state.block_stamps[neighbor] != stamp:
                state.block_stamps[neighbor], regions.tree_links[neighbor], blocks[size] = stamp, block, neighbor
                size += 1
    return size


@jit_shared
def _split_cluster(state: SearchState, regions: RegionState, root: int, target: int) -> float:
    """Move a connected part of the cluster of `root`, around `root`, to `target`, and return the delta.

    A spanning tree is grown from a random path that starts at `root`, so that removing any edge of the path leaves two
    connected parts. The subtrees move in the order of the path, and the moves after the best cut are rolled back.
    """
    blocks, links, next_blocks = regions.tree_blocks, regions.tree_links, regions.tree_branches
    cluster, path = to_int64(state.partition.labels[root]), state.member_buffer
    blocks[0], links[root] = root, NO_BLOCK
    size = _grow_tree(state, regions, to_int64(1), cluster)
    block, path_length = to_int64(blocks[size - 1 - draw_index(state, (size + 1) // 2)]), to_int64(0)
    while block != NO_BLOCK:
        path[path_length] = block
        block, path_length = to_int64(links[block]), path_length + 1
    for index in range(path_length):
        blocks[index], links[path[index]], next_blocks[path[index]] = path[index], path[index], NO_BLOCK
    _grow_tree(state, regions, path_length, cluster)
    for index in range(size):  # turns `links` into each block's ancestor on the path, which heads a linked list
        block = to_int64(blocks[index])
        ancestor = links[block] = links[links[block]]
        if ancestor != block:
            next_blocks[block], next_blocks[ancestor] = next_blocks[ancestor], block
    delta, best_delta, best_length = 0.0, math.inf, state.journal_length[0]
    # The whole component may move only if that leaves a part of the cluster.
    for index in range(path_length - 1, -1 if size < state.partition.member_counts[cluster] else 0, -1):
        block = to_int64(path[index])
        while block != NO_BLOCK and delta < math.inf:
            delta += execute_allowed_move(state, block, target)
            block = to_int64(next_blocks[block])
        if delta < best_delta:
            best_delta, best_length = delta, state.journal_length[0]
    roll_back(state, best_length)
    return best_delta
