"""Distances to fixed centers for tiles of four blocks, so that each center is loaded a quarter as often."""

import numpy as np

from clp.numerics.array_types import Int32Array, PointArray
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.simd import SIMD_WIDTH, broadcast_scalar, load_vector, store_vector
from clp.solvers.local_search.grace_period import charge_grace
from clp.solvers.local_search.move_costs import find_cheapest_cluster, is_dirty
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array, get_block_point
from clp.solvers.local_search.state import COST_ROW, TILE_SIZE, SearchScratch, SearchState


@jit_inline
def _compute_tile_distances(
    search_problem: SearchProblem,
    centers: PointArray,
    blocks: UInt32Array,
    start: int,
    squared_distances: PointArray,
    first_row: int,
) -> None:
    """Fill `TILE_SIZE` rows of `squared_distances` from `first_row` on, for the `blocks` from `start` on.

    An incomplete tile is padded with the last block.
    """
    dimensions, padded_k = centers.shape
    last = len(blocks) - 1
    point_0 = get_block_point(search_problem, to_int64(blocks[start]))
    point_1 = get_block_point(search_problem, to_int64(blocks[min(start + 1, last)]))
    point_2 = get_block_point(search_problem, to_int64(blocks[min(start + 2, last)]))
    point_3 = get_block_point(search_problem, to_int64(blocks[min(start + 3, last)]))
    for column in range(0, padded_k, SIMD_WIDTH):
        sum_0 = sum_1 = sum_2 = sum_3 = broadcast_scalar(centers, 0)
        for axis in range(np.uint64(dimensions)):
            coordinates = load_vector(centers, to_int64(axis) * padded_k + column)
            difference_0 = coordinates - point_0[axis]
            difference_1 = coordinates - point_1[axis]
            difference_2 = coordinates - point_2[axis]
            difference_3 = coordinates - point_3[axis]
            sum_0 = sum_0 + difference_0 * difference_0
            sum_1 = sum_1 + difference_1 * difference_1
            sum_2 = sum_2 + difference_2 * difference_2
            sum_3 = sum_3 + difference_3 * difference_3
        store_vector(squared_distances, first_row * padded_k + column, sum_0)
        store_vector(squared_distances, (first_row + 1) * padded_k + column, sum_1)
        store_vector(squared_distances, (first_row + 2) * padded_k + column, sum_2)
        store_vector(squared_distances, (first_row + 3) * padded_k + column, sum_3)


@jit_kernel
def compute_dirty_distances(
    search_problem: SearchProblem,
    state: SearchState,
    blocks: UInt32Array,
    dirty_blocks: UInt32Array,
    squared_distances: PointArray,
) -> tuple[int, int]:
    """Collect the dirty `blocks` until `dirty_blocks` is full, and fill a row of `squared_distances` for each.

    Returns the number of blocks scanned and the number collected.
    """
    scanned_count = dirty_count = 0
    while scanned_count < len(blocks) and dirty_count < len(dirty_blocks):
        dirty_blocks[dirty_count] = blocks[scanned_count]
        dirty_count += is_dirty(state, to_int64(blocks[scanned_count]))
        scanned_count += 1
    for start in range(0, dirty_count, TILE_SIZE):
        _compute_tile_distances(
            search_problem, state.centers, dirty_blocks[:dirty_count], start, squared_distances, start
        )
    return scanned_count, dirty_count


@jit_kernel
def assign_nearest_centers(
    search_problem: SearchProblem,
    state: SearchState,
    scratch: SearchScratch,
    blocks: UInt32Array,
    cost_offsets: PointArray,
    classes: Int32Array,
) -> None:
    """Label each of `blocks` with the cluster that minimizes its squared distance plus a row of `cost_offsets`.

    `cost_offsets` has shape (classes, padded k) and is infinite beyond k. If `classes` is empty, row 0 is used.
    Otherwise it gives each block's row, and `state.margins` is set too. If the grace budget is exhausted, the
    remaining blocks keep their labels.
    """
    costs = scratch.costs
    padded_k = len(state.padded_weights)
    work_per_tile = to_int64(TILE_SIZE * (10 + padded_k // SIMD_WIDTH * (4 + len(state.centers) // 2)))
    for index in range(len(blocks)):
        block = blocks[index]
        tile_row = index % TILE_SIZE
        if tile_row == 0:
            if charge_grace(search_problem, scratch, work_per_tile):
                break
            _compute_tile_distances(search_problem, state.centers, blocks, index, scratch.tile, to_int64(0))
        block_class = classes[block] if len(classes) else 0
        for column in range(0, padded_k, SIMD_WIDTH):
            squared_distances = load_vector(scratch.tile, tile_row * padded_k + column)
            block_costs = squared_distances + load_vector(cost_offsets, block_class * padded_k + column)
            store_vector(costs, COST_ROW * costs.shape[1] + column, block_costs)
        best_cluster = find_cheapest_cluster(costs, padded_k)
        state.labels[block] = best_cluster
        state.residuals[block] = scratch.tile[tile_row, best_cluster]
        if len(classes):
            best_cost = costs[COST_ROW, best_cluster]
            costs[COST_ROW, best_cluster] = np.inf
            state.margins[block] = costs[COST_ROW, find_cheapest_cluster(costs, padded_k)] - best_cost
