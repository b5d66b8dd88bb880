"""Candidate pairs of left and right items with equal keys, counted before they are enumerated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial import cKDTree

from clp.grounding.rules import size_limits
from clp.grounding.rules.join_keys import KeyPair
from clp.grounding.rules.terms import IndexArray
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.active_context import check_deadline

_SAMPLE_SIZE = 1024
_SAMPLE_BATCH_COUNT = 32
# In more dimensions a k-d tree query visits a large fraction of the points, so a batch of queries must be small.
_MAX_PRUNING_DIMENSIONS = 6
_HIGH_DIMENSIONAL_BATCH_SIZE = 64
_POINTS_PER_CANDIDATE = 50  # tree points that one query scans in the time it takes to test one candidate


class JoinKeys(NamedTuple):
    """The key of each left item and each right item, in `range(key_count)`, or -1 for an item that matches nothing."""

    left: Int32Array
    right: Int32Array
    key_count: int

    def swap_sides(self) -> JoinKeys:
        return JoinKeys(self.right, self.left, self.key_count)


@dataclass(frozen=True, slots=True)
class CandidatePairs:
    """A lazily enumerated set of pairs. Each batch holds left indices and right indices, and no pair is repeated."""

    count: int
    iterate_batches: Callable[[], Iterator[KeyPair]]


def pair_by_keys(keys: JoinKeys) -> CandidatePairs:
    """Return all pairs with equal keys. Only the count is computed eagerly, since the planner discards most options."""

    def iterate_batches() -> Iterator[KeyPair]:
        items_by_key = RaggedArray.from_keys(keys.right, keys.key_count)
        left_items = np.flatnonzero(keys.left >= 0)
        range_starts = items_by_key.offsets[keys.left[left_items]]
        range_stops = items_by_key.offsets[keys.left[left_items] + 1]
        return _build_range_pairs(left_items, range_starts, range_stops, items_by_key.indices).iterate_batches()

    left_counts = np.bincount(keys.left + 1, minlength=keys.key_count + 1)[1:]
    right_counts = np.bincount(keys.right + 1, minlength=keys.key_count + 1)[1:]
    return CandidatePairs(int(left_counts @ right_counts), iterate_batches)


def pair_overlapping_intervals(
    keys: JoinKeys, left: tuple[Float64Array, Float64Array], right: tuple[Float64Array, Float64Array]
) -> CandidatePairs:
    """Return the pairs with equal keys whose closed intervals intersect; `left` and `right` are (lower, upper) bounds.

    Either the right interval starts within the left one, or the left one starts strictly later within the right one.
    The result contains other pairs only if some lower bound exceeds its upper bound.
    """
    left_lower, left_upper = left
    right_lower, right_upper = right
    right_in_left = _find_points_in_intervals(keys, left_lower, left_upper, right_lower)
    if not (right_lower < right_upper).any():
        return right_in_left
    left_in_right = _find_points_in_intervals(
        keys.swap_sides(), np.nextafter(right_lower, np.inf), right_upper, left_lower
    )

    def iterate_batches() -> Iterator[KeyPair]:
        return chain(right_in_left.iterate_batches(), (batch[::-1] for batch in left_in_right.iterate_batches()))

    return CandidatePairs(right_in_left.count + left_in_right.count, iterate_batches)


def _find_points_in_intervals(
    keys: JoinKeys, lower_bounds: Float64Array, upper_bounds: Float64Array, points: Float64Array
) -> CandidatePairs:
    """Return the pairs of a left interval and a right point within it that have equal keys."""
    right_items, key_offsets = _sort_within_keys(keys.right, keys.key_count, points)
    left_keys = np.where(lower_bounds <= upper_bounds, keys.left, np.int32(-1))
    # In a band or overlap self-join, the right side's order also sorts the left side.
    is_self_join = np.array_equal(left_keys, keys.right) and len(right_items) == np.count_nonzero(left_keys >= 0)
    left_items = right_items
    sorted_lower = lower_bounds.take(right_items) if is_self_join else None
    if sorted_lower is None or not _is_sorted_within_keys(sorted_lower, key_offsets):
        left_items, _ = _sort_within_keys(left_keys, keys.key_count, lower_bounds)
        sorted_lower = lower_bounds.take(left_items)
    range_starts = np.empty(len(left_items), np.int64)
    range_stops = np.empty(len(left_items), np.int64)
    _find_ranges(
        keys.left[left_items],
        sorted_lower,
        upper_bounds[left_items],
        key_offsets,
        points[right_items],
        range_starts,
        range_stops,
    )
    return _build_range_pairs(left_items, range_starts, range_stops, right_items)


def _is_sorted_within_keys(values: Float64Array, key_offsets: Int64Array) -> bool:
    descent_indices = np.flatnonzero(values[1:] < values[:-1]) + 1
    return bool(np.isin(descent_indices, key_offsets).all())


def _sort_within_keys(keys: Int32Array, key_count: int, values: Float64Array) -> tuple[Int64Array, Int64Array]:
    """Return the items that have a key and a value, sorted by key and then value, and the offset of each key."""
    present_items = np.flatnonzero((keys >= 0) & ~np.isnan(values))
    order = present_items[np.argsort(values[present_items])]
    items_by_key = RaggedArray.from_keys(keys[order], key_count)
    return order[items_by_key.indices], items_by_key.offsets


@jit_kernel
def _find_ranges(
    keys: Int32Array,
    lower_bounds: Float64Array,
    upper_bounds: Float64Array,
    key_offsets: Int64Array,
    points: Float64Array,
    range_starts: Int64Array,
    range_stops: Int64Array,
) -> None:
    """Write the slice of `points` within each query's bounds to `range_starts` and `range_stops`.

    The queries are sorted by key and then lower bound, so the start of a slice only moves forward.
    """
    start = 0
    for query in range(len(keys)):
        start = max(start, key_offsets[keys[query]])
        end = key_offsets[keys[query] + 1]
        while start < end and points[start] < lower_bounds[query]:
            start += 1
        # Exponential search, because most slices are short.
        stop = start
        stride = 8
        while stop + stride < end and points[stop + stride] <= upper_bounds[query]:
            stop += stride
            stride *= 2
        end = min(end, stop + stride)
        while stop < end:
            middle = (stop + end) // 2
            if points[middle] <= upper_bounds[query]:
                stop = middle + 1
            else:
                end = middle
        range_starts[query] = start
        range_stops[query] = stop


def _build_range_pairs(
    left_items: IndexArray, range_starts: Int64Array, range_stops: Int64Array, right_items: IndexArray
) -> CandidatePairs:
    """Return the pairs of `left_items[i]` with each of `right_items[range_starts[i]:range_stops[i]]`."""
    offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(range_stops - range_starts)])
    pair_count = int(offsets[-1])

    def iterate_batches() -> Iterator[KeyPair]:
        for start in range(0, pair_count, size_limits.CANDIDATE_BATCH_SIZE):
            stop = min(start + size_limits.CANDIDATE_BATCH_SIZE, pair_count)
            first_range = np.searchsorted(offsets, start, "right") - 1
            end_range = np.searchsorted(offsets, stop)
            ranges = slice(first_range, end_range)
            sizes = np.diff(offsets[first_range : end_range + 1].clip(start, stop))
            entries = np.arange(start, stop) + np.repeat(range_starts[ranges] - offsets[ranges], sizes)
            yield np.repeat(left_items[ranges], sizes), right_items.take(entries)

    return CandidatePairs(pair_count, iterate_batches)


def pair_within_radius(
    keys: JoinKeys, left: Float64Array, right: Float64Array, radius: float, norm: float
) -> CandidatePairs:
    """Return the pairs of `left` and `right` points with equal keys within `radius` in the Minkowski `norm`.

    Uses k-d trees. The count is an estimate from a systematic sample of the left points.
    """

    def build_tree(points: Float64Array, point_keys: Int32Array) -> tuple[IndexArray, cKDTree]:
        items = np.flatnonzero((point_keys >= 0) & ~np.isnan(points).any(axis=1))
        coordinates = points[items]
        if keys.key_count > 1:  # an extra coordinate puts unequal keys beyond the radius
            coordinates = np.column_stack([coordinates, point_keys[items] * 2 * radius])
        return items, cKDTree(coordinates, balanced_tree=False)

    left_items, left_tree = build_tree(left, keys.left)
    is_self_join = np.array_equal(keys.left, keys.right) and np.array_equal(left, right, equal_nan=True)
    right_items, right_tree = (left_items, left_tree) if is_self_join else build_tree(right, keys.right)
    if not (len(left_items) and len(right_items)):
        return CandidatePairs(0, lambda: iter(()))
    tree_order = left_tree.indices  # adjacent entries are close in space, so they have similar neighbor counts
    stride = -(-len(left_items) // _SAMPLE_SIZE)
    sample = left_tree.data[tree_order[::stride]]
    neighbor_counts = np.zeros(len(sample), np.int64)
    is_high_dimensional = left.shape[1] > _MAX_PRUNING_DIMENSIONS
    query_cost = 1 + is_high_dimensional * len(right_items) // _POINTS_PER_CANDIDATE
    for batch_index in range(min(_SAMPLE_BATCH_COUNT, len(sample))):
        batch = slice(batch_index, None, _SAMPLE_BATCH_COUNT)
        check_deadline(len(neighbor_counts[batch]) * query_cost)
        neighbor_counts[batch] = right_tree.query_ball_point(sample[batch], radius, norm, return_length=True)
        partial_count = int(neighbor_counts.sum()) * stride
        if partial_count > size_limits.MAX_CANDIDATES:  # already over the limit, so extrapolate the other batches
            neighbor_counts[:] = partial_count * _SAMPLE_BATCH_COUNT // (batch_index + 1) // len(left_items) + 1
            break
    cumulative_work = np.cumsum(np.repeat(neighbor_counts + 1, stride)[: len(left_items)])

    def iterate_batches() -> Iterator[KeyPair]:
        batch_size = size_limits.CANDIDATE_BATCH_SIZE
        boundaries = np.searchsorted(cumulative_work, np.arange(batch_size, cumulative_work[-1], batch_size))
        if is_high_dimensional:
            boundaries = np.append(boundaries, np.arange(0, len(left_items), _HIGH_DIMENSIONAL_BATCH_SIZE))
        for start, stop in pairwise(sorted({0, *boundaries.tolist(), len(left_items)})):
            queries = tree_order[start:stop]
            check_deadline(len(queries) * query_cost)
            query_tree = cKDTree(left_tree.data[queries])
            matches = query_tree.sparse_distance_matrix(right_tree, radius, norm, output_type="ndarray")
            yield left_items[queries[matches["i"]]], right_items[matches["j"]]

    return CandidatePairs(int(cumulative_work[-1]) - len(left_items), iterate_batches)
