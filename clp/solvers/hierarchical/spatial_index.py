"""A single-precision index of cluster centers. It only prunes merges; the others are evaluated in double precision.

Centers are stored axis by axis in leaves of 64 neighbors, and each leaf has a bounding box. For every linkage, a merge
below a given cost has a squared distance between centers of at most `intercept + slope * bound_term`.
"""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.aligned_arrays import copy_aligned
from clp.numerics.array_types import Float32Array, Float64Array, Int32Array
from clp.numerics.jit import jit_inline
from clp.numerics.simd import SIMD_WIDTH, broadcast_scalar, compare_less_equal, compute_elementwise_minimum, load_vector

SLOTS_PER_LEAF = 4 * SIMD_WIDTH
EMPTY_SLOT = math.inf
MAX_TAG = 2.0**24  # integers up to this are exact in single precision


class SpatialIndex(NamedTuple):
    """Leaves are tested in groups of `SIMD_WIDTH`."""

    coordinates: Float32Array  # (leaves, dimensions, SLOTS_PER_LEAF)
    bound_terms: Float32Array  # per slot
    tags: Float32Array  # per slot: the entry's timestamp, or under single linkage its cluster; or `EMPTY_SLOT`
    entry_of_slot: Int32Array
    slot_of_entry: Int32Array  # per entry of the queue
    boxes: Float32Array  # (groups, dimensions, 2, SIMD_WIDTH): the upper corners, and the negated lower corners
    max_bound_terms: Float32Array  # per leaf
    scale: float  # the factor on all coordinates, which keeps their squares within single precision

    @staticmethod
    def from_centers(
        centers: Float64Array, entries: Int32Array, bound_terms: Float64Array, tags: Float64Array, scale: float
    ) -> SpatialIndex:
        """Index the given `entries`, by which `centers`, `bound_terms` and `tags` are indexed."""
        points = (centers[entries] * scale).astype(np.float32)
        entry_count, dimensions = points.shape
        leaf_count = -(-entry_count // SLOTS_PER_LEAF)
        group_count = -(-leaf_count // SIMD_WIDTH)
        # The last entry pads its leaf.
        order = _compute_kd_order(points)[np.minimum(np.arange(leaf_count * SLOTS_PER_LEAF), entry_count - 1)]
        entry_of_slot = entries[order]
        slot_of_entry = np.zeros(len(centers), np.int32)
        slot_of_entry[entry_of_slot[:entry_count]] = np.arange(entry_count)
        coordinates = copy_aligned(points[order].reshape(leaf_count, SLOTS_PER_LEAF, dimensions).transpose(0, 2, 1))
        slot_tags = tags[entry_of_slot].astype(np.float32)
        slot_tags[entry_count:] = EMPTY_SLOT
        slot_bound_terms = bound_terms[entry_of_slot].astype(np.float32)

        boxes = np.zeros((group_count * SIMD_WIDTH, dimensions, 2), np.float32)
        boxes[:leaf_count, :, 0] = coordinates.max(axis=2)
        boxes[:leaf_count, :, 1] = -coordinates.min(axis=2)
        max_bound_terms = np.zeros(group_count * SIMD_WIDTH, np.float32)
        max_bound_terms[:leaf_count] = slot_bound_terms.reshape(leaf_count, SLOTS_PER_LEAF).max(axis=1)
        return SpatialIndex(
            coordinates=coordinates,
            bound_terms=slot_bound_terms,
            tags=slot_tags,
            entry_of_slot=entry_of_slot,
            slot_of_entry=slot_of_entry,
            boxes=copy_aligned(boxes.reshape(group_count, SIMD_WIDTH, dimensions, 2).transpose(0, 2, 3, 1)),
            max_bound_terms=max_bound_terms,
            scale=scale,
        )


def _compute_kd_order(points: Float32Array) -> Int32Array:
    """Return the order of `points` in a k-d tree that splits at powers of two, so that each leaf is one full cell."""
    order = np.arange(len(points), dtype=np.int32)
    ranges = [(0, len(points))]
    while ranges:
        start, stop = ranges.pop()
        if stop - start > SLOTS_PER_LEAF:
            rows = order[start:stop]
            left_count = 1 << (stop - start - 1).bit_length() - 1
            sample = points[rows[:: max(1, len(rows) // 32)]]
            axis = (sample.max(axis=0) - sample.min(axis=0)).argmax()
            rows[:] = rows[points[rows, axis].argpartition(left_count)]
            ranges += [(start, start + left_count), (start + left_count, stop)]
    return order


@jit_inline
def update_slot(spatial_index: SpatialIndex, entry: int, centers: Float64Array, bound_term: float, tag: float) -> None:
    """Store `centers[entry]`, `bound_term` and `tag` in the slot of `entry`, and extend its leaf's box to fit."""
    slot = spatial_index.slot_of_entry[entry]
    leaf = slot // SLOTS_PER_LEAF
    group, lane = leaf // SIMD_WIDTH, leaf % SIMD_WIDTH
    boxes = spatial_index.boxes
    for axis in range(centers.shape[1]):
        coordinate = np.float32(centers[entry, axis] * spatial_index.scale)
        spatial_index.coordinates[leaf, axis, slot % SLOTS_PER_LEAF] = coordinate
        boxes[group, axis, 0, lane] = max(boxes[group, axis, 0, lane], coordinate)
        boxes[group, axis, 1, lane] = max(boxes[group, axis, 1, lane], -coordinate)
    spatial_index.bound_terms[slot] = bound_term
    spatial_index.tags[slot] = tag
    spatial_index.max_bound_terms[leaf] = max(spatial_index.max_bound_terms[leaf], spatial_index.bound_terms[slot])


@jit_inline
def find_near_leaves(
    spatial_index: SpatialIndex, query: Float32Array, group: int, intercept: float, slope: float
) -> int:
    """Return a bit mask of the leaves of `group` whose box is within the bound of `query`."""
    squared_distances = broadcast_scalar(query, 0.0)
    offset = group * len(query) * 2 * SIMD_WIDTH
    for axis in range(len(query)):
        upper_slack = load_vector(spatial_index.boxes, offset) - query[axis]
        lower_slack = load_vector(spatial_index.boxes, offset + SIMD_WIDTH) + query[axis]
        difference = compute_elementwise_minimum(compute_elementwise_minimum(upper_slack, lower_slack), 0.0)
        squared_distances = difference * difference + squared_distances
        offset += 2 * SIMD_WIDTH
    bound_terms = load_vector(spatial_index.max_bound_terms, group * SIMD_WIDTH)
    return compare_less_equal(squared_distances - bound_terms * slope, intercept)


@jit_inline
def find_near_slots(spatial_index: SpatialIndex, query: Float32Array, leaf: int, intercept: float, slope: float) -> int:
    """Return a bit mask of the slots of `leaf` whose center is within the bound of `query`."""
    coordinates = spatial_index.coordinates
    first_slot = leaf * SLOTS_PER_LEAF
    sum_0 = load_vector(spatial_index.bound_terms, first_slot) * -slope
    sum_1 = load_vector(spatial_index.bound_terms, first_slot + SIMD_WIDTH) * -slope
    sum_2 = load_vector(spatial_index.bound_terms, first_slot + 2 * SIMD_WIDTH) * -slope
    sum_3 = load_vector(spatial_index.bound_terms, first_slot + 3 * SIMD_WIDTH) * -slope
    offset = leaf * len(query) * SLOTS_PER_LEAF
    for axis in range(len(query)):
        coordinate = query[axis]
        difference_0 = load_vector(coordinates, offset) - coordinate
        difference_1 = load_vector(coordinates, offset + SIMD_WIDTH) - coordinate
        difference_2 = load_vector(coordinates, offset + 2 * SIMD_WIDTH) - coordinate
        difference_3 = load_vector(coordinates, offset + 3 * SIMD_WIDTH) - coordinate
        sum_0 = difference_0 * difference_0 + sum_0
        sum_1 = difference_1 * difference_1 + sum_1
        sum_2 = difference_2 * difference_2 + sum_2
        sum_3 = difference_3 * difference_3 + sum_3
        offset += SLOTS_PER_LEAF
    return (
        compare_less_equal(sum_0, intercept)
        | compare_less_equal(sum_1, intercept) << SIMD_WIDTH
        | compare_less_equal(sum_2, intercept) << 2 * SIMD_WIDTH
        | compare_less_equal(sum_3, intercept) << 3 * SIMD_WIDTH
    )


@jit_inline
def match_tags_up_to(spatial_index: SpatialIndex, leaf: int, max_tag: float) -> int:
    """Return a bit mask of the slots of `leaf` whose tag is at most `max_tag`."""
    slot_mask = 0
    for vector in range(SLOTS_PER_LEAF // SIMD_WIDTH):
        tags = load_vector(spatial_index.tags, leaf * SLOTS_PER_LEAF + vector * SIMD_WIDTH)
        slot_mask |= compare_less_equal(tags, max_tag) << vector * SIMD_WIDTH
    return slot_mask


@jit_inline
def match_tag(spatial_index: SpatialIndex, leaf: int, tag: float) -> int:
    """Return a bit mask of the slots of `leaf` whose tag equals the integer `tag`."""
    return match_tags_up_to(spatial_index, leaf, tag) & ~match_tags_up_to(spatial_index, leaf, tag - 1)
