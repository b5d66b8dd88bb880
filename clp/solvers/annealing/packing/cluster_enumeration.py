"""Narrow limits on clusters of two to five blocks, as an exact cover.

If so few subsets are feasible that no exchange connects two solutions, they can all be listed: a hash join of the
subsets of half the size finds those whose sums are near the targets. CP-SAT then selects a partition among them.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel, to_int64
from clp.problem.definition import OUTLIER
from clp.runtime.context import RunContext
from clp.solvers.annealing.packing.narrow_limits import NarrowLimits
from clp.solvers.annealing.state import SearchState
from clp.solvers.annealing.terms import apply_move

_MAX_CLUSTER_SIZE = 5
_MAX_PROBED_SUBSETS, _MAX_STORED_SUBSETS = 2e7, 1e6
_MAX_MATCHES_PER_BLOCK = 1_000
_INITIAL_MATCH_FRACTION = 0.2  # of that limit; the rest is granted as the join proceeds, so that it fails early
_HASH_FACTORS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F], np.uint64)
_FILTER_BITS = 24
_TOLERANCE = 1e-6  # in cells


def enumerate_clusters(
    narrow: NarrowLimits, width_fraction: float, context: RunContext
) -> tuple[Int32Array, Float64Array] | None:
    """Return the clusters, shape (clusters, size), within `width_fraction` of the slack, and their deviations.

    Returns None if the clusters differ in size or in their targets, if there are too many, or if `context` expires.
    """
    block_count, is_used = len(narrow.coordinates), narrow.axis_scales > 0
    size, remainder = divmod(block_count, len(narrow.targets))
    if remainder or not 2 <= size <= _MAX_CLUSTER_SIZE or np.ptp(narrow.targets, axis=0).any():
        return None
    head_size, tail_size = size - size // 2, size // 2
    head_count = math.comb(block_count, head_size)
    if head_count > _MAX_PROBED_SUBSETS or math.comb(block_count, tail_size) > _MAX_STORED_SUBSETS:
        return None
    coordinates, half_widths = narrow.coordinates[:, is_used] / width_fraction, narrow.half_widths[is_used] + _TOLERANCE
    tails, tail_sums = _list_subsets(coordinates, tail_size)
    needed_sums = narrow.targets[0, is_used] / width_fraction - tail_sums
    hashes, tail_indices = _hash_boxes(needed_sums, half_widths)
    is_present = np.zeros(1 << _FILTER_BITS, np.bool_)
    is_present[hashes >> (64 - _FILTER_BITS)] = True
    clusters, deviations, matches_per_head = [], [], _MAX_MATCHES_PER_BLOCK * block_count / head_count
    remaining_matches = _INITIAL_MATCH_FRACTION * matches_per_head * head_count
    for first, middles, sums in _iterate_heads(coordinates, head_size):
        head_hashes = _hash_cells(sums)
        hits = np.flatnonzero(is_present[head_hashes >> (64 - _FILTER_BITS)])
        starts, ends = (np.searchsorted(hashes, head_hashes[hits], side) for side in ("left", "right"))
        counts = ends - starts
        remaining_matches += matches_per_head * len(sums) - counts.sum()
        if remaining_matches < 0 or context.is_expired:
            return None
        heads = np.repeat(hits, counts)
        matches = tail_indices[np.arange(len(heads)) + np.repeat(ends - np.cumsum(counts), counts)]
        blocks = np.column_stack([np.full(len(heads), first, np.int32), middles[heads], tails[matches]])
        deviation = (np.abs(sums[heads] - needed_sums[matches]) / half_widths).max(axis=1)
        is_match = (deviation <= 1) & (blocks[:, head_size - 1] < blocks[:, head_size])
        clusters.append(blocks[is_match])
        deviations.append(deviation[is_match])
    return np.concatenate(clusters), np.concatenate(deviations)


def _list_subsets(coordinates: Float64Array, size: int) -> tuple[Int32Array, Float64Array]:
    """Return the subsets of `size` blocks in lexicographic order, and their sums."""
    subsets = np.array(list(itertools.combinations(range(len(coordinates)), size)), np.int32)
    return subsets, coordinates[subsets].sum(axis=1)


def _iterate_heads(coordinates: Float64Array, size: int) -> Iterator[tuple[int, Int32Array, Float64Array]]:
    """Yield the subsets of `size` blocks by their first block: that block, the other blocks, and the sums."""
    subsets, sums = _list_subsets(coordinates, size - 1)
    starts = np.searchsorted(subsets[:, :1].ravel(), np.arange(len(coordinates)), "right")
    for first, start in enumerate(starts.tolist()):
        yield first, subsets[start:], sums[start:] + coordinates[first]


def _hash_cells(points: Float64Array) -> NDArray[np.uint64]:
    cells = np.floor(points + 0.5).astype(np.int64).view(np.uint64)
    return np.asarray(cells @ _HASH_FACTORS[: points.shape[1]], np.uint64)


def _hash_boxes(centers: Float64Array, half_widths: Float64Array) -> tuple[NDArray[np.uint64], Int64Array]:
    """Return the sorted hashes of the cells that the boxes around `centers` overlap, and the index of each box."""
    signs = itertools.product((-1, 1), repeat=len(half_widths))
    hashes = np.sort(np.column_stack([_hash_cells(centers + half_widths * sign) for sign in signs]))
    is_distinct = np.column_stack([np.ones(len(hashes), np.bool_), hashes[:, 1:] != hashes[:, :-1]])
    order = np.argsort(hashes[is_distinct], kind="stable")
    return hashes[is_distinct][order], np.nonzero(is_distinct)[0][order]


@jit_kernel
def measure_clusters(state: SearchState, clusters: Int32Array, changes: Float64Array) -> None:
    """Add to `changes`, shape (clusters, 2), the cost and the penalty of filling the last cluster with each row.

    Every block must be in the cluster `OUTLIER`.
    """
    for row in range(len(clusters)):
        for block in clusters[row]:
            cost, penalty = apply_move(state.terms, state.partition, to_int64(block), state.partition.k - 1)
            changes[row, 0] += cost
            changes[row, 1] += penalty
        for block in clusters[row]:
            apply_move(state.terms, state.partition, to_int64(block), to_int64(OUTLIER))
