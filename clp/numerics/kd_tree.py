"""Balanced k-d trees in flat arrays, for searches among pairs of rows."""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_internal, jit_kernel
from clp.numerics.ragged_array import RaggedArray

LEAF_SIZE = 32
MAX_TREE_DEPTH = 32  # no tree of fewer than 2^31 rows has more levels


class KdForest(NamedTuple):
    """One tree per set of rows. A node comes before its children, and a tree's nodes are consecutive."""

    points: Float64Array  # in the order of `rows`
    rows: Int32Array
    roots: Int64Array  # per tree, then the number of nodes
    row_ranges: Int64Array  # (nodes, 2): where its rows start and end
    children: Int64Array  # the first of two consecutive nodes, or 0 for a leaf
    lower_corners: Float64Array  # (nodes, dimensions): the corners of its bounding box
    upper_corners: Float64Array


def build_kd_forest(points: PointArray, sets: RaggedArray) -> KdForest:
    """Build one tree for each of the row `sets`, in O(n log n). Copies `points`."""
    max_node_count = len(sets) + 4 * len(sets.indices) // LEAF_SIZE
    dimensions = points.shape[1]
    forest = KdForest(
        points[sets.indices].astype(np.float64, copy=False),
        sets.indices.copy(),
        np.zeros(len(sets) + 1, np.int64),
        np.empty((max_node_count, 2), np.int64),
        np.zeros(max_node_count, np.int64),
        np.full((max_node_count, dimensions), np.inf),
        np.full((max_node_count, dimensions), -np.inf),
    )
    _build_trees(forest, sets.offsets)
    return forest


@jit_kernel
def _build_trees(forest: KdForest, offsets: Int64Array) -> None:
    points = forest.points
    row_ranges = forest.row_ranges
    lower, upper = forest.lower_corners, forest.upper_corners
    node = count = 0
    for tree in range(len(offsets) - 1):
        row_ranges[count, 0], row_ranges[count, 1] = offsets[tree], offsets[tree + 1]
        count += 1
        while node < count:
            first, end = row_ranges[node, 0], row_ranges[node, 1]
            split_axis = 0
            for row in range(first, end):
                for axis in range(points.shape[1]):
                    lower[node, axis] = min(lower[node, axis], points[row, axis])
                    upper[node, axis] = max(upper[node, axis], points[row, axis])
            if end - first > LEAF_SIZE:
                for axis in range(points.shape[1]):
                    if upper[node, axis] - lower[node, axis] > upper[node, split_axis] - lower[node, split_axis]:
                        split_axis = axis
                middle = (first + end) // 2
                _partition_rows(points, forest.rows, first, end - 1, middle, split_axis)
                row_ranges[count, 0], row_ranges[count, 1] = first, middle
                row_ranges[count + 1, 0], row_ranges[count + 1, 1] = middle, end
                forest.children[node] = count
                count += 2
            node += 1
        forest.roots[tree + 1] = count


@jit_internal
def _partition_rows(points: Float64Array, rows: Int32Array, first: int, last: int, middle: int, axis: int) -> None:
    """Quickselect: reorder the rows `first`..`last` so that on `axis` none before `middle` exceeds a later one."""
    while first < last:
        pivot = points[first + (first * 7919 + last * 104729) % 1000003 * (last - first) // 1000003, axis]
        left, right = first, last
        while left <= right:
            while points[left, axis] < pivot:
                left += 1
            while points[right, axis] > pivot:
                right -= 1
            if left <= right:
                rows[left], rows[right] = rows[right], rows[left]
                for column in range(points.shape[1]):
                    points[left, column], points[right, column] = points[right, column], points[left, column]
                left += 1
                right -= 1
        if right < middle:
            first = left
        if middle < left:
            last = right
