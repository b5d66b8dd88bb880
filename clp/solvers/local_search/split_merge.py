"""Split-and-merge moves, which relocate many centers at once when a pass over the data is too costly for just one."""

from typing import Any

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_kernel, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.context import RunContext
from clp.solvers.local_search.early_stopping import MAX_SPLIT_MERGE_RATIO, find_cheapest_merges
from clp.solvers.local_search.search_problem import SearchProblem, get_block_point, split_into_chunks
from clp.solvers.local_search.state import SearchState
from clp.solvers.local_search.worker import SearchWorker

_POWER_ITERATIONS = 4  # cuts through the center, whose normal converges toward the direction of largest variance
_TWO_MEANS_ITERATIONS = 2  # these follow, and can find an unbalanced cut


def split_and_merge(worker: SearchWorker, context: RunContext) -> tuple[float, bool]:
    """Pair merges of close clusters with splits that gain more than the merges cost, and update `worker.labels`.

    Constraints are ignored, and the sums in the state become stale. Returns the decrease in the sum of squares, and
    whether the clusters are well separated: every split gain is far below every merge cost.
    """
    k = worker.search_problem.k
    cluster_blocks, is_split_off, split_gains = _find_splits(worker, context)
    offsets, blocks = cluster_blocks.offsets, cluster_blocks.indices
    merges = find_cheapest_merges(worker.centers, worker.state.total_weights, context)
    if merges is None:
        return 0.0, False
    merge_targets, merge_costs = merges
    split_candidates = np.argsort(split_gains, kind="stable").tolist()  # the best is last
    is_used = np.zeros(k, np.bool_)
    total_gain = 0.0
    for cluster in np.argsort(merge_costs, kind="stable").tolist():
        pair = [cluster, merge_targets[cluster]]
        if is_used[pair].any():
            continue
        is_used[pair] = True
        while split_candidates and is_used[split_candidates[-1]]:
            split_candidates.pop()
        if not split_candidates or split_gains[split_candidates[-1]] <= merge_costs[cluster]:
            break
        split_cluster = split_candidates.pop()
        is_used[split_cluster] = True
        total_gain = total_gain + split_gains[split_cluster] - merge_costs[cluster]
        worker.labels[cluster_blocks[cluster]] = merge_targets[cluster]
        entries = slice(offsets[split_cluster], offsets[split_cluster + 1])
        worker.labels[blocks[entries][is_split_off[entries]]] = cluster
    return total_gain, bool(split_gains.max() < MAX_SPLIT_MERGE_RATIO * merge_costs.min())


def compute_split_merge_ratio(worker: SearchWorker, context: RunContext) -> float:
    """Return the median gain of splitting a cluster over the median cost of merging it; 0 if `context` expires.

    It is near 0 if the data has k clusters, and at least about 1/8 if they only partition a continuum.
    """
    merges = find_cheapest_merges(worker.centers, worker.state.total_weights, context)
    if merges is None or not (merge_cost := np.median(merges[1])):
        return 0.0
    return float(np.median(_find_splits(worker, context)[2]) / merge_cost)


def _find_splits(worker: SearchWorker, context: RunContext) -> tuple[RaggedArray, BoolArray, Float64Array]:
    """Return each cluster's blocks, the mask of the entries that its best split separates, and that split's gain."""
    search_problem = worker.search_problem
    state = worker.state
    k = search_problem.k
    dimensions = search_problem.points.shape[1]
    cluster_blocks = RaggedArray.from_keys(worker.labels, k)
    offsets, blocks = cluster_blocks.offsets, cluster_blocks.indices
    is_split_off = np.zeros(len(blocks), np.bool_)
    split_gains = np.zeros(k)

    def bisect_chunk(chunk: slice) -> None:
        vectors = np.empty((3, dimensions), search_problem.points.dtype)
        _bisect_clusters(
            search_problem, state, offsets, blocks, chunk.start, chunk.stop, vectors, is_split_off, split_gains
        )

    context.map_items(bisect_chunk, split_into_chunks(k, len(blocks) * dimensions // k))
    return cluster_blocks, is_split_off, split_gains


@jit_kernel
def _bisect_clusters(
    search_problem: SearchProblem,
    state: SearchState,
    offsets: Int64Array,
    blocks: Int32Array,
    start: int,
    stop: int,
    vectors: PointArray,
    is_split_off: BoolArray,
    split_gains: Float64Array,
) -> None:
    """Find a separating hyperplane for each cluster in [`start`, `stop`), whose blocks `offsets` and `blocks` list.

    `is_split_off` marks the entries of `blocks` beyond it, and `split_gains` receives the decrease in the sum of
    squares. `vectors` is a buffer of shape (3, dimensions).
    """
    center, direction, side_sum = vectors[0], vectors[1], vectors[2]
    for cluster in range(start, stop):
        if state.block_counts[cluster] < 2:
            continue
        farthest_block = to_int64(blocks[offsets[cluster]])
        for entry in range(offsets[cluster], offsets[cluster + 1]):
            if state.residuals[blocks[entry]] > state.residuals[farthest_block]:
                farthest_block = blocks[entry]
        point = get_block_point(search_problem, to_int64(farthest_block))
        total_weight = state.total_weights[cluster]
        threshold = 0.0
        for axis in range(len(center)):
            center[axis] = state.centers[axis, cluster]
            direction[axis] = point[axis] - center[axis]
        for iteration in range(_POWER_ITERATIONS + _TWO_MEANS_ITERATIONS):
            side_weight: Any = 0.0
            for axis in range(len(center)):
                side_sum[axis] = 0
            for entry in range(offsets[cluster], offsets[cluster + 1]):
                point = get_block_point(search_problem, to_int64(blocks[entry]))
                projection = vectors.dtype.type(0)
                for axis in range(len(center)):
                    projection += (point[axis] - center[axis]) * direction[axis]
                is_split_off[entry] = projection > threshold
                if is_split_off[entry]:
                    weight = vectors.dtype.type(search_problem.weights[blocks[entry]])
                    side_weight += weight
                    for axis in range(len(center)):
                        side_sum[axis] += (point[axis] - center[axis]) * weight
            split_gains[cluster] = squared_norm = 0.0
            if not 0 < side_weight < total_weight * (1 - 1e-6):
                break
            for axis in range(len(center)):
                direction[axis] = side_sum[axis] / side_weight
                squared_norm += direction[axis] ** 2
            split_gains[cluster] = squared_norm * side_weight * total_weight / (total_weight - side_weight)
            if iteration + 1 >= _POWER_ITERATIONS:  # the midpoint between the means of the two sides
                threshold = squared_norm * (1 - side_weight / (total_weight - side_weight)) / 2
