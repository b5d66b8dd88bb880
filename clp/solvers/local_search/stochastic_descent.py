"""Refinement of centers by stochastic gradient descent on a large sample, ignoring all constraints.

Where clusters are not separated, Lloyd's algorithm needs hundreds of passes. Small batches move the centers as far in a
few, and their noise, which decreases to zero, acts as annealing. Distances come from dot products in single
precision, so the result is only a starting point for the exact descent.
"""

import math
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from clp.numerics.aligned_arrays import allocate_aligned_zeros
from clp.numerics.array_types import Float32Array, PointArray
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.simd import (
    SIMD_WIDTH,
    SimdVector,
    broadcast_scalar,
    compute_elementwise_minimum,
    load_vector,
    select_where_less,
    store_vector,
)
from clp.runtime.context import RandomStream, RunContext
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array, get_block_point, split_into_chunks
from clp.solvers.local_search.worker import SearchWorker

_CENTERS_PER_STEP = 4
_TILES_PER_BATCH = 16
_REPLICA_COUNT = 2  # fixed, so that the result does not depend on the thread count
_MAX_ROUND_WORK = 2e7
_MIN_PASS_WORK = 1.5e6  # a pass over a small table is repeated up to this work
_MIN_ROUNDS = 12
_INITIAL_RATE = 0.4  # the step toward one point, as a fraction of the distance; large enough to leave local optima
_MIN_VISITS_PER_CLUSTER = 1500
_MIN_SAMPLE_PASSES = 4  # copying a point costs about as much as a visit
_MAX_SAMPLE_SIZE = 1 << 20
_MAX_SAMPLE_CELLS = 1 << 25
_GOLDEN_SECTION = 0.6180339887


class TiledSample(NamedTuple):
    """Weighted points in random order, transposed in tiles so that a vector holds one coordinate of many points."""

    coordinates: Float32Array  # (tiles, dimensions, SIMD_WIDTH)
    weights: Float32Array  # (tiles, SIMD_WIDTH), with mean 1


class Replica(NamedTuple):
    """One thread's centers and buffers. The clusters are padded to a multiple of `_CENTERS_PER_STEP`."""

    centers: Float32Array  # (clusters, dimensions)
    offsets: Float32Array  # per cluster, half of its center's squared norm; infinite for padding
    sums: Float32Array  # (clusters, dimensions), of the current batch
    weights: Float32Array  # per cluster, of the current batch
    nearest: Float32Array  # (2, SIMD_WIDTH): each point's score and cluster


def refine_centers(
    search_problem: SearchProblem, centers: PointArray, pass_count: float, context: RunContext
) -> PointArray:
    """Return `centers`, shape (k, dimensions), after about `pass_count` passes over the blocks or a large sample.

    Replicas visit different points and average their centers after each round, while the rate decays to 0.
    """
    k, dimensions = centers.shape
    block_count = len(search_problem.weights)
    max_size = min(block_count, _MAX_SAMPLE_SIZE, _MAX_SAMPLE_CELLS // dimensions)
    visit_work = _estimate_visit_work(k, dimensions)
    visit_count = max(pass_count * max(max_size, _MIN_PASS_WORK / visit_work), _MIN_VISITS_PER_CLUSTER * k)
    sample = _draw_tiled_sample(search_problem, int(min(max_size, visit_count / _MIN_SAMPLE_PASSES)), context)
    replicas = [_allocate_replica(centers) for _ in range(_REPLICA_COUNT)]
    round_count = max(_MIN_ROUNDS, int(visit_count * visit_work / _MAX_ROUND_WORK))
    tile_count = 1 + int(visit_count / (round_count * _REPLICA_COUNT * SIMD_WIDTH))

    def run_replica(round_index: int, index: int) -> None:
        first_tile = round_index * tile_count + index * len(sample.weights) // _REPLICA_COUNT
        rates = [_INITIAL_RATE * (1 - (round_index + end) / round_count) ** 3 for end in (0, 1)]
        _visit_tiles(sample, replicas[index], k, first_tile, tile_count, *rates)

    for round_index in range(round_count):
        if context.is_expired:
            return centers
        context.report_progress("refining centers", round_index / round_count)
        context.map_items(partial(run_replica, round_index), range(_REPLICA_COUNT))
        mean_centers = np.mean([replica.centers for replica in replicas], axis=0)
        for replica in replicas:
            replica.centers[:] = mean_centers
    return mean_centers[:k].astype(centers.dtype)


def assign_by_dot_products(worker: SearchWorker, centers: PointArray, context: RunContext) -> None:
    """Like `ParallelDescent.assign_to_centers` without limits, and about twice as fast, but with rounding errors."""
    search_problem, state = worker.search_problem, worker.state
    k, dimensions = centers.shape
    state.centers[:, :k] = centers.T

    def assign_chunk(chunk: slice) -> None:
        blocks = worker.buffers.all_blocks[chunk]
        if not worker.is_aborted(int(len(blocks) * _estimate_visit_work(k, dimensions))):
            tile = allocate_aligned_zeros((1, dimensions, SIMD_WIDTH), np.float32)
            replica = _allocate_replica(centers)
            _assign_blocks(search_problem, blocks, tile, replica, k, state.labels[chunk], state.residuals[chunk])

    context.map_items(assign_chunk, split_into_chunks(len(state.labels), dimensions * (1 + k // 16)))


def _estimate_visit_work(k: int, dimensions: int) -> float:
    """Return the work of visiting one point, in units of `SearchScratch.work`."""
    return 5 + dimensions + k * (dimensions + 3) / 30


def _draw_tiled_sample(search_problem: SearchProblem, size: int, context: RunContext) -> TiledSample:
    """Draw about `size` distinct blocks, in random order. An incomplete tile is dropped."""
    block_count, dimensions = len(search_problem.weights), search_problem.points.shape[1]
    tile_count = max(1, size // SIMD_WIDTH)
    # Multiples of a coprime stride near the golden section are distinct and evenly spread, and cheaper than a shuffle.
    stride = next(step for step in count(int(_GOLDEN_SECTION * block_count)) if math.gcd(step, block_count) == 1)
    blocks = (
        np.arange(tile_count * SIMD_WIDTH) * stride
        + context.create_rng(RandomStream.SAMPLE_CENTERS).integers(block_count)
    ) % block_count
    coordinates = allocate_aligned_zeros((tile_count, dimensions, SIMD_WIDTH), np.float32)
    indices = blocks.astype(np.uint32)

    def transpose_chunk(chunk: slice) -> None:
        _transpose_points(search_problem, indices[chunk.start * SIMD_WIDTH :], coordinates[chunk])

    context.map_items(transpose_chunk, split_into_chunks(tile_count, 4 * SIMD_WIDTH * dimensions))
    weights = search_problem.weights[blocks]
    return TiledSample(coordinates, np.divide(weights, weights.mean(), dtype=np.float32).reshape(-1, SIMD_WIDTH))


def _allocate_replica(centers: PointArray) -> Replica:
    k, dimensions = centers.shape
    shape = (-(-k // _CENTERS_PER_STEP) * _CENTERS_PER_STEP, dimensions)
    shapes = (shape, shape[:1], shape, shape[:1], (2, SIMD_WIDTH))
    replica = Replica(*(allocate_aligned_zeros(shape, np.float32) for shape in shapes))
    replica.centers[:k] = centers
    replica.offsets[k:] = np.inf
    return replica


@jit_kernel
def _transpose_points(search_problem: SearchProblem, blocks: UInt32Array, coordinates: Float32Array) -> None:
    """Fill the tiles of `coordinates` with the points of `blocks`, whose last entry pads an incomplete tile."""
    for tile in range(len(coordinates)):
        for index in range(np.uint64(SIMD_WIDTH)):
            block = blocks[min(tile * SIMD_WIDTH + to_int64(index), len(blocks) - 1)]
            point = get_block_point(search_problem, to_int64(block))
            for axis in range(np.uint64(len(point))):
                coordinates[np.uint64(tile), axis, index] = point[axis]


@jit_inline
def _update_nearest(
    scores: SimdVector, cluster: int, best_scores: SimdVector, clusters: SimdVector
) -> tuple[SimdVector, SimdVector]:
    return compute_elementwise_minimum(scores, best_scores), select_where_less(scores, best_scores, cluster, clusters)


@jit_inline
def _find_nearest_centers(coordinates: Float32Array, tile: int, replica: Replica) -> None:
    """Fill `replica.nearest`. A score is half of the squared distance, less half of the point's squared norm."""
    centers, offsets = replica.centers, replica.offsets
    dimensions = centers.shape[1]
    best_scores = broadcast_scalar(centers, np.inf)
    clusters = broadcast_scalar(centers, 0)
    for first in range(0, len(centers), _CENTERS_PER_STEP):
        cluster_0, cluster_1 = np.uint64(first), np.uint64(first + 1)
        cluster_2, cluster_3 = np.uint64(first + 2), np.uint64(first + 3)
        scores_0 = broadcast_scalar(centers, offsets[cluster_0])
        scores_1 = broadcast_scalar(centers, offsets[cluster_1])
        scores_2 = broadcast_scalar(centers, offsets[cluster_2])
        scores_3 = broadcast_scalar(centers, offsets[cluster_3])
        for axis in range(np.uint64(dimensions)):
            values = load_vector(coordinates, (tile * dimensions + to_int64(axis)) * SIMD_WIDTH)
            scores_0 = scores_0 - values * centers[cluster_0, axis]
            scores_1 = scores_1 - values * centers[cluster_1, axis]
            scores_2 = scores_2 - values * centers[cluster_2, axis]
            scores_3 = scores_3 - values * centers[cluster_3, axis]
        best_scores, clusters = _update_nearest(scores_0, first, best_scores, clusters)
        best_scores, clusters = _update_nearest(scores_1, first + 1, best_scores, clusters)
        best_scores, clusters = _update_nearest(scores_2, first + 2, best_scores, clusters)
        best_scores, clusters = _update_nearest(scores_3, first + 3, best_scores, clusters)
    store_vector(replica.nearest, 0, best_scores)
    store_vector(replica.nearest, SIMD_WIDTH, clusters)


@jit_inline
def _apply_batch(replica: Replica, k: int, rate: float) -> None:
    """Move each center toward the mean of its points in the batch, as if it had the weight 1 / `rate` itself."""
    centers, sums = replica.centers, replica.sums
    for cluster in range(np.uint64(k)):
        weight = replica.weights[cluster]
        step = np.float32(rate / (1 + rate * weight))
        squared_norm = np.float32(0)
        for axis in range(np.uint64(centers.shape[1])):
            centers[cluster, axis] += step * (sums[cluster, axis] - weight * centers[cluster, axis])
            squared_norm += centers[cluster, axis] * centers[cluster, axis]
            sums[cluster, axis] = 0
        replica.offsets[cluster] = squared_norm / 2
        replica.weights[cluster] = 0


@jit_kernel
def _visit_tiles(
    sample: TiledSample, replica: Replica, k: int, first_tile: int, tile_count: int, rate: float, final_rate: float
) -> None:
    """Run batches over `tile_count` tiles from `first_tile` on, cyclically, while `rate` changes to `final_rate`."""
    coordinates, sums = sample.coordinates, replica.sums
    tiles_per_batch = _TILES_PER_BATCH + k // 2
    for start in range(0, tile_count, tiles_per_batch):
        _apply_batch(replica, k, rate + (final_rate - rate) * start / tile_count)
        for visit in range(start, min(start + tiles_per_batch, tile_count)):
            tile = np.uint64((first_tile + visit) % len(coordinates))
            _find_nearest_centers(coordinates, to_int64(tile), replica)
            for index in range(np.uint64(SIMD_WIDTH)):
                cluster = np.uint32(replica.nearest[1, index])
                weight = sample.weights[tile, index]
                replica.weights[cluster] += weight
                for axis in range(np.uint64(sums.shape[1])):
                    sums[cluster, axis] += weight * coordinates[tile, axis, index]
    _apply_batch(replica, k, final_rate)


@jit_kernel
def _assign_blocks(
    search_problem: SearchProblem,
    blocks: UInt32Array,
    tile: Float32Array,
    replica: Replica,
    k: int,
    labels: UInt32Array,
    residuals: Float32Array,
) -> None:
    """Fill `labels` and `residuals` with the nearest center of each of `blocks` and the squared distance to it."""
    _apply_batch(replica, k, 0.0)
    for start in range(0, len(blocks), SIMD_WIDTH):
        _transpose_points(search_problem, blocks[start:], tile)
        _find_nearest_centers(tile, to_int64(0), replica)
        squared_distances = load_vector(replica.nearest, 0) * 2
        for axis in range(tile.shape[1]):
            values = load_vector(tile, axis * SIMD_WIDTH)
            squared_distances = squared_distances + values * values
        store_vector(replica.nearest, 0, squared_distances)
        for index in range(np.uint64(min(SIMD_WIDTH, len(blocks) - start))):
            residuals[np.uint64(start) + index] = max(replica.nearest[0, index], 0)
            labels[np.uint64(start) + index] = replica.nearest[1, index]
