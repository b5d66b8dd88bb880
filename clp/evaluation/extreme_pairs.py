"""The farthest pair within clusters and the closest pair between clusters, without enumerating all pairs.

Both are a dual k-d tree search for the minimum signed distance, with sign 1 for the closest pair and -1 for the
farthest. Bounding boxes prune well in low dimensions. For high dimensions, each row also has a *potential*, such
that the sum of two rows' potentials is a lower bound on their signed distance. Clusters that overlap in high
dimensions still take quadratic time, which `distance_budget.py` limits. Outliers are in no pair.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clp.evaluation.distance_budget import compute_max_distance_count, raise_distance_budget_error
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_inline, jit_internal, jit_kernel
from clp.numerics.kd_tree import MAX_TREE_DEPTH, KdForest, build_kd_forest
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.squared_distance import compute_squared_distance
from clp.problem.definition import Problem

_NODE_VISIT_COST = 4  # the work of visiting a pair of nodes, in distances
_TIE_TOLERANCE = 1e-14  # relative; duplicate rows produce quadratically many ties


@dataclass(frozen=True, slots=True, eq=False)
class ExtremePairs:
    """A diameter or split, with row pairs that attain it."""

    distance: float
    pairs: Int32Array  # (pairs, 2); unless it is empty, one of the pairs is `distance` apart
    distance_count: int = 0  # the distances computed by the tree search


class _SearchState(NamedTuple):
    potentials: Float64Array  # per row of the forest
    min_potentials: Float64Array  # per node
    stack: Int64Array
    remaining_budget: Int64Array  # shape (1,), in distances; the search aborts below 0


def compute_diameter(problem: Problem, labels: Int32Array, threshold: float | None = None) -> ExtremePairs:
    """Return the largest distance within a cluster.

    With a `threshold`, `pairs` has the farthest pair of each cluster whose diameter exceeds it.
    """
    clusters = RaggedArray.from_keys(labels, problem.k)
    diameters = np.zeros(problem.k)
    pairs = np.zeros((problem.k, 2), np.int32)
    distance_count = 0
    if problem.distances is not None:
        _find_farthest_in_matrix(problem.distances, clusters.offsets, clusters.indices, diameters, pairs)
    else:
        radii = np.zeros(problem.n_rows)
        max_radii = np.zeros(problem.k)
        center = np.empty(problem.points.shape[1])
        _run_double_sweep(
            problem.points, clusters.offsets, clusters.indices, center, radii, max_radii, diameters, pairs
        )
        cutoffs = np.maximum(diameters, diameters.max() if threshold is None else threshold)
        candidates = RaggedArray.from_keys(np.where(radii > (cutoffs - max_radii)[labels], labels, -1), problem.k)
        forest = build_kd_forest(problem.points, candidates)
        budget = compute_max_distance_count(problem)
        state = _allocate_search_state(forest, -radii[forest.rows], budget)
        _find_farthest_in_trees(forest, state, cutoffs, diameters, pairs)
        if state.remaining_budget[0] < 0:
            raise_distance_budget_error(problem)
        distance_count = budget - int(state.remaining_budget[0])
        if threshold is not None and diameters.max() <= threshold:  # pairs below the threshold were pruned
            exact = compute_diameter(problem, labels)
            return ExtremePairs(exact.distance, pairs[:0], distance_count + exact.distance_count)
    return ExtremePairs(float(diameters.max()), pairs[diameters > (threshold or 0.0)], distance_count)


def compute_split(problem: Problem, labels: Int32Array) -> ExtremePairs:
    """Return the minimum distance between rows of different clusters, which is infinite for a single cluster."""
    split = compute_split_within_budget(problem, labels, compute_max_distance_count(problem))
    return split or raise_distance_budget_error(problem)


def compute_split_within_budget(problem: Problem, labels: Int32Array, budget: int) -> ExtremePairs | None:
    """Return the split, or None if it takes more than `budget` distance computations."""
    pair = np.zeros(2, np.int32)
    distance_count = 0
    if problem.distances is not None:
        distance = _find_closest_in_matrix(problem.distances, labels, pair)
    else:
        clusters = RaggedArray.from_keys(labels, problem.k)
        if np.count_nonzero(clusters.sizes) < 2:
            return ExtremePairs(math.inf, pair[None][:0])
        forest = build_kd_forest(problem.points, clusters.select_sets(clusters.sizes > 0))
        centers = np.add.reduceat(forest.points, forest.row_ranges[forest.roots[:-1], 0])
        centers /= clusters.sizes[clusters.sizes > 0, None]
        state = _allocate_search_state(forest, np.empty(problem.n_rows), budget)
        distance = _find_closest_in_trees(forest, state, centers, np.empty(centers.shape[1]), pair)
        distance_count = budget - int(state.remaining_budget[0])
    if distance_count > budget:
        return None
    return ExtremePairs(distance, pair[None][: int(distance < math.inf)], distance_count)


def _allocate_search_state(forest: KdForest, potentials: Float64Array, budget: int) -> _SearchState:
    stack = np.empty((4 * MAX_TREE_DEPTH, 2), np.int64)
    return _SearchState(potentials, np.empty(len(forest.children)), stack, np.array([budget]))


@jit_kernel
def _find_farthest_in_matrix(
    distances: Float64Array, offsets: Int64Array, rows: Int32Array, diameters: Float64Array, pairs: Int32Array
) -> None:
    for cluster in range(len(diameters)):
        for first in range(offsets[cluster], offsets[cluster + 1]):
            for second in range(first + 1, offsets[cluster + 1]):
                if distances[rows[first], rows[second]] > diameters[cluster]:
                    diameters[cluster] = distances[rows[first], rows[second]]
                    pairs[cluster, 0], pairs[cluster, 1] = rows[first], rows[second]


@jit_kernel
def _find_closest_in_matrix(distances: Float64Array, labels: Int32Array, pair: Int32Array) -> float:
    best = math.inf
    for first in range(len(labels)):
        for second in range(first + 1, len(labels)):
            if (
                distances[first, second] < best
                and labels[first] != labels[second]
                and min(labels[first], labels[second]) >= 0
            ):
                best = distances[first, second]
                pair[0], pair[1] = first, second
    return best


@jit_kernel
def _run_double_sweep(
    points: PointArray,
    offsets: Int64Array,
    rows: Int32Array,
    center: Float64Array,
    radii: Float64Array,
    max_radii: Float64Array,
    diameters: Float64Array,
    pairs: Int32Array,
) -> None:
    """Fill `radii` with each row's distance to its cluster's mean, and `diameters` with lower bounds.

    A cluster's bound is the distance from its outermost row to the row farthest from that one.
    """
    for cluster in range(len(diameters)):
        start, stop = offsets[cluster], offsets[cluster + 1]
        for axis in range(len(center)):
            center[axis] = 0
        for entry in range(start, stop):
            for axis in range(len(center)):
                center[axis] += points[rows[entry], axis] * (1 / (stop - start))
        for entry in range(start, stop):
            total = 0.0
            for axis in range(len(center)):
                total += (points[rows[entry], axis] - center[axis]) ** 2
            radii[rows[entry]] = math.sqrt(total)
            if radii[rows[entry]] >= max_radii[cluster]:
                max_radii[cluster], pairs[cluster, 0] = radii[rows[entry]], rows[entry]
        for entry in range(start, stop):
            distance = math.sqrt(compute_squared_distance(points, pairs[cluster, 0], rows[entry]))
            if distance >= diameters[cluster]:
                diameters[cluster], pairs[cluster, 1] = distance, rows[entry]


@jit_kernel
def _find_farthest_in_trees(
    forest: KdForest, state: _SearchState, cutoffs: Float64Array, diameters: Float64Array, pairs: Int32Array
) -> None:
    """Update `diameters` and `pairs` for each tree that has a pair farther apart than its entry in `cutoffs`."""
    for tree in range(len(diameters)):
        _propagate_min_potentials(forest, state, tree)
        root = forest.roots[tree]
        diameter = -_minimize_signed_distance(forest, state, root, root, -1.0, -cutoffs[tree], pairs[tree])
        if diameter > cutoffs[tree]:
            diameters[tree] = diameter


@jit_kernel
def _find_closest_in_trees(
    forest: KdForest, state: _SearchState, centers: Float64Array, direction: Float64Array, pair: Int32Array
) -> float:
    """Return the minimum distance between rows of different trees, and write those rows to `pair`.

    For two trees, a row's potential is its signed projection onto the line between their `centers`.
    """
    best = math.inf
    for first in range(len(centers)):
        for second in range(first):
            if _compute_box_bound(forest, forest.roots[first], forest.roots[second], 1.0) >= best:
                continue
            scale = 1 / max(math.sqrt(compute_squared_distance(centers, first, second)), 1e-150)
            for axis in range(len(direction)):
                direction[axis] = (centers[first, axis] - centers[second, axis]) * scale
            for tree, side in ((first, 1.0), (second, -1.0)):
                for row in range(forest.row_ranges[forest.roots[tree], 0], forest.row_ranges[forest.roots[tree], 1]):
                    projection = 0.0
                    for axis in range(len(direction)):
                        projection += (forest.points[row, axis] - centers[first, axis]) * direction[axis]
                    state.potentials[row] = side * projection
                _propagate_min_potentials(forest, state, tree)
            best = _minimize_signed_distance(forest, state, forest.roots[first], forest.roots[second], 1.0, best, pair)
    return best


@jit_internal
def _propagate_min_potentials(forest: KdForest, state: _SearchState, tree: int) -> None:
    for node in range(forest.roots[tree + 1] - 1, forest.roots[tree] - 1, -1):
        child = forest.children[node]
        minimum = math.inf
        if child:
            minimum = min(state.min_potentials[child], state.min_potentials[child + 1])
        else:
            for row in range(forest.row_ranges[node, 0], forest.row_ranges[node, 1]):
                minimum = min(minimum, state.potentials[row])
        state.min_potentials[node] = minimum


@jit_internal
def _compute_box_bound(forest: KdForest, first: int, second: int, sign: float) -> float:
    """Return a lower bound on the signed distance between the nodes `first` and `second`."""
    total = 0.0
    for axis in range(forest.lower_corners.shape[1]):
        forward_gap = sign * (forest.lower_corners[first, axis] - forest.upper_corners[second, axis])
        backward_gap = sign * (forest.lower_corners[second, axis] - forest.upper_corners[first, axis])
        total += max(forward_gap, backward_gap, 0.0) ** 2
    return sign * math.sqrt(total)


@jit_inline
def _compute_row_bound(forest: KdForest, row: int, node: int, sign: float) -> float:
    """Return a lower bound on the signed distance between `row` and the rows of `node`."""
    total = 0.0
    for axis in range(np.uint64(forest.lower_corners.shape[1])):
        value = forest.points[row, axis]
        gap = max(
            sign * (forest.lower_corners[node, axis] - value), sign * (value - forest.upper_corners[node, axis]), 0.0
        )
        total += gap * gap
    return sign * math.sqrt(total)


@jit_internal
def _minimize_signed_distance(
    forest: KdForest, state: _SearchState, first: int, second: int, sign: float, best: float, pair: Int32Array
) -> float:
    """Return the minimum of `best` and the signed distances between the rows of the nodes `first` and `second`.

    The rows of an improvement are written to `pair`.
    """
    ranges = forest.row_ranges
    children = forest.children
    potentials = state.potentials
    min_potentials = state.min_potentials
    stack = state.stack
    stack[0, 0], stack[0, 1] = first, second
    stack_size = 1
    budget = state.remaining_budget[0]
    while stack_size and budget >= 0:
        stack_size -= 1
        budget -= _NODE_VISIT_COST
        first, second = stack[stack_size, 0], stack[stack_size, 1]
        cutoff = best * (1 - sign * _TIE_TOLERANCE)
        potential_bound = min_potentials[first] + min_potentials[second]
        if potential_bound >= cutoff or _compute_box_bound(forest, first, second, sign) >= cutoff:
            continue
        if ranges[first, 1] - ranges[first, 0] < ranges[second, 1] - ranges[second, 0]:
            first, second = second, first
        child = children[first]
        if not child:
            budget -= ranges[first, 1] - ranges[first, 0]
            for row in range(ranges[first, 0], ranges[first, 1]):
                potential_bound = potentials[row] + min_potentials[second]
                if potential_bound >= best or _compute_row_bound(forest, row, second, sign) >= best:
                    continue
                for other_row in range(ranges[second, 0], ranges[second, 1]):
                    if potentials[row] + potentials[other_row] < best:
                        distance = sign * math.sqrt(compute_squared_distance(forest.points, row, other_row))
                        budget -= 1
                        if distance < best:
                            best = distance
                            pair[0], pair[1] = forest.rows[row], forest.rows[other_row]
        elif first == second:
            for index in range(3):
                stack[stack_size, 0], stack[stack_size, 1] = child + (index == 1), child + (index > 0)
                stack_size += 1
        else:
            right_bound = _compute_box_bound(forest, child + 1, second, sign)
            is_right_better = right_bound < _compute_box_bound(forest, child, second, sign)
            stack[stack_size, 0], stack[stack_size, 1] = child + 1 - is_right_better, second
            stack[stack_size + 1, 0], stack[stack_size + 1, 1] = child + is_right_better, second
            stack_size += 2
    state.remaining_budget[0] = budget
    return best
