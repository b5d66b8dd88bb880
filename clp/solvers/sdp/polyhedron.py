"""The linear part of the relaxation (entry bounds, cuts, limits and soft links), and Hildreth's projection onto it.

Z[i, j] is 1 / w if blocks i and j share a cluster of weight w, and 0 otherwise. Sweeps use only its upper triangle.
Multipliers are in the units of the objective. A unit change of a multiplier moves Z[i, j] by
`step_factors[i] * step_factors[j]`, or by twice that on the diagonal, whose entries occur once in the matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.numerics.jit import jit_internal, jit_kernel

# For a clustering, the violation indicator of the soft link (i, j) is the sum over blocks h of `weights[h]` times the
# maximum of four linear segments. These are their coefficients on Z[i,h], Z[j,h], Z[i,j], Z[h,h], Z[i,i], Z[j,j].
_SEGMENT_SLOPES = np.array(
    [
        [[0, 0, 0, 0, 0, 0], [1, 1, 0, -1, 0, 0], [1, 0, 1, 0, -1, 0], [0, 1, 1, 0, 0, -1]],  # cannot-link
        [[0, 0, 0, 0, 0, 0], [0.5, -0.5, 0, 0, 0, 0], [-0.5, 0.5, 0, 0, 0, 0], [0.5, 0.5, -1, 0, 0, 0]],  # must-link
    ]
)
_, SEGMENTS_PER_TERM, _ENTRIES_PER_TERM = _SEGMENT_SLOPES.shape
NO_BLOCK = -1
_OVER_RELAXATION = 1.5
_SWEEPS_PER_PROJECTION = 2
_INDEX_RADIX = 2048  # must exceed the number of blocks


class EntryBounds(NamedTuple):
    """Z is nonnegative, is 0 on `cannot_link_mask`, and has a bounded diagonal."""

    cannot_link_mask: BoolArray
    diagonal_lower_bounds: Float64Array
    diagonal_upper_bounds: Float64Array
    multipliers: Float64Array  # (n_blocks, n_blocks): positive at an active upper bound, negative at a lower one


class TriangleCuts(NamedTuple):
    """Z[i,j] + Z[i,h] <= Z[i,i] + Z[j,h] for each (i, j, h) in `blocks`, or Z[i,j] <= Z[i,i] if h is NO_BLOCK."""

    blocks: Int32Array
    multipliers: Float64Array


class LimitInequalities(NamedTuple):
    """`coefficients[s] @ Z[i] <= bounds[s, i] * Z[i, i]` for each side s of a limit and each block i.

    All arrays have shape (n_sides, n_blocks).
    """

    coefficients: Float64Array
    bounds: Float64Array
    max_multipliers: Float64Array  # infinite if the limit is hard, 0 if it does not apply
    multipliers: Float64Array


class SoftLinkTerms(NamedTuple):
    """Each link's terms for all blocks h except its endpoints, whose terms are linear and part of the objective."""

    pairs: Int32Array  # (n_links, 2), smaller block first
    costs: Float64Array  # negative for a must-link
    segment_multipliers: Float64Array  # (n_links, n_blocks, SEGMENTS_PER_TERM): sums to 1 over the last axis


@jit_kernel
def project_onto_polyhedron(
    target: Float64Array,
    z: Float64Array,
    dual: Float64Array,
    weights: Float64Array,
    scales: Float64Array,
    step_factors: Float64Array,
    entry_bounds: EntryBounds,
    cuts: TriangleCuts,
    soft_links: SoftLinkTerms,
    limits: LimitInequalities,
) -> None:
    """Move `z` toward the spectral point `target` and project it, then store the next point to project in `target`.

    `target` is scaled by `scales` on both sides. `dual` tracks the multipliers as a displacement of Z.
    """
    block_count = np.uint64(len(z))  # unsigned indices need no wraparound check, so the loops are vectorized
    for i in range(block_count):
        for j in range(i, block_count):
            z[i, j] += _OVER_RELAXATION * (target[i, j] / (scales[i] * scales[j]) - z[i, j])
            dual[i, j] += z[i, j]
    for _ in range(_SWEEPS_PER_PROJECTION):
        _sweep_soft_links(z, weights, step_factors, soft_links)
        _sweep_cuts(z, step_factors, cuts)
        _sweep_limits(z, step_factors, limits)
        _sweep_entry_bounds(z, step_factors, entry_bounds)
    for i in range(block_count):
        for j in range(i, block_count):
            dual[i, j] -= z[i, j]
            target[i, j] = (z[i, j] - dual[i, j]) * scales[i] * scales[j]
        for j in range(i):
            target[i, j] = target[j, i]


@jit_internal
def _sweep_entry_bounds(z: Float64Array, step_factors: Float64Array, entry_bounds: EntryBounds) -> None:
    multipliers = entry_bounds.multipliers
    cannot_link_mask = entry_bounds.cannot_link_mask
    block_count = np.uint64(len(z))
    for i in range(block_count):
        factor = step_factors[i]
        unclipped = z[i, i] + 2 * factor * factor * multipliers[i, i]
        z[i, i] = min(max(unclipped, entry_bounds.diagonal_lower_bounds[i]), entry_bounds.diagonal_upper_bounds[i])
        multipliers[i, i] = (unclipped - z[i, i]) / (2 * factor * factor)
        for j in range(i + np.uint64(1), block_count):
            step = factor * step_factors[j]
            unclipped = z[i, j] + step * multipliers[i, j]
            clipped = unclipped if (unclipped > 0) & ~cannot_link_mask[i, j] else 0.0
            z[i, j] = clipped
            multipliers[i, j] = (unclipped - clipped) / step


@jit_internal
def _sweep_cuts(z: Float64Array, step_factors: Float64Array, cuts: TriangleCuts) -> None:
    for cut in range(len(cuts.blocks)):
        i, j, h = np.uint32(cuts.blocks[cut, 0]), np.uint32(cuts.blocks[cut, 1]), np.uint32(cuts.blocks[cut, 2])
        is_triangle = cuts.blocks[cut, 2] != NO_BLOCK
        ij, ih, jh = (min(i, j), max(i, j)), (min(i, h), max(i, h)), (min(j, h), max(j, h))
        violation = z[ij] - z[i, i]
        squared_norm = step_factors[i] * (step_factors[j] + 2 * step_factors[i])
        if is_triangle:
            violation += z[ih] - z[jh]
            squared_norm += step_factors[h] * (step_factors[i] + step_factors[j])
        delta = max(violation / squared_norm, -cuts.multipliers[cut])
        cuts.multipliers[cut] += delta
        z[ij] -= delta * step_factors[i] * step_factors[j]
        z[i, i] += delta * 2 * step_factors[i] * step_factors[i]
        if is_triangle:
            z[ih] -= delta * step_factors[i] * step_factors[h]
            z[jh] += delta * step_factors[j] * step_factors[h]


@jit_internal
def _sweep_limits(z: Float64Array, step_factors: Float64Array, limits: LimitInequalities) -> None:
    for side in range(len(limits.max_multipliers)):
        for i in range(len(z)):
            if limits.max_multipliers[side, i] == 0:
                continue
            diagonal_coefficient = limits.coefficients[side, i] - limits.bounds[side, i]
            old_multiplier = limits.multipliers[side, i]
            violation = diagonal_coefficient * z[i, i]
            squared_norm = 2 * diagonal_coefficient * diagonal_coefficient * step_factors[i] + 1e-300
            for j in range(len(z)):
                if j != i:
                    violation += limits.coefficients[side, j] * z[min(i, j), max(i, j)]
                    squared_norm += limits.coefficients[side, j] * limits.coefficients[side, j] * step_factors[j]
            unclipped = old_multiplier + violation / (squared_norm * step_factors[i])
            new_multiplier = min(max(unclipped, 0.0), limits.max_multipliers[side, i])
            limits.multipliers[side, i] = new_multiplier
            for j in range(len(z) if new_multiplier != old_multiplier else 0):
                delta = new_multiplier - old_multiplier
                coefficient = 2 * diagonal_coefficient if j == i else limits.coefficients[side, j]
                z[min(i, j), max(i, j)] -= delta * coefficient * step_factors[i] * step_factors[j]


@jit_internal
def _get_term_entries(pairs: Int32Array, link: int, h: int) -> tuple[tuple[Any, Any], ...]:
    """Return the upper-triangle indices of the term for `link` and block `h`, ordered as `_SEGMENT_SLOPES`."""
    i, j = np.int64(pairs[link, 0]), np.int64(pairs[link, 1])
    return (np.minimum(i, h), np.maximum(i, h)), (np.minimum(j, h), np.maximum(j, h)), (i, j), (h, h), (i, i), (j, j)


@jit_internal
def _sweep_soft_links(
    z: Float64Array, weights: Float64Array, step_factors: Float64Array, soft_links: SoftLinkTerms
) -> None:
    """In each term, transfer multiplier from the lowest segment with a positive multiplier to the highest segment."""
    for link in range(len(soft_links.pairs)):
        i, j = soft_links.pairs[link, 0], soft_links.pairs[link, 1]
        kind = int(soft_links.costs[link] < 0)
        for h in range(len(z)):
            if h in (i, j) or weights[h] == 0:
                continue
            entries = _get_term_entries(soft_links.pairs, link, h)
            max_segment, max_value = 0, -np.inf
            min_segment, min_value = 0, np.inf
            for segment in range(SEGMENTS_PER_TERM):
                value = 0.0
                for entry in range(_ENTRIES_PER_TERM):
                    value += _SEGMENT_SLOPES[kind, segment, entry] * z[entries[entry]]
                if value > max_value:
                    max_segment, max_value = segment, value
                if value < min_value and soft_links.segment_multipliers[link, h, segment] > 0:
                    min_segment, min_value = segment, value
            if max_value <= min_value:
                continue
            step_i, step_j, step_h = step_factors[i], step_factors[j], step_factors[h]
            steps = (
                step_i * step_h,
                step_j * step_h,
                step_i * step_j,
                2 * step_h * step_h,
                2 * step_i * step_i,
                2 * step_j * step_j,
            )
            squared_norm = 0.0
            for entry in range(_ENTRIES_PER_TERM):
                slope = _SEGMENT_SLOPES[kind, max_segment, entry] - _SEGMENT_SLOPES[kind, min_segment, entry]
                squared_norm += slope**2 * steps[entry]
            term_weight = abs(soft_links.costs[link]) * weights[h]
            unclipped = (max_value - min_value) / (squared_norm * term_weight)
            delta = min(unclipped, soft_links.segment_multipliers[link, h, min_segment])
            soft_links.segment_multipliers[link, h, max_segment] += delta
            soft_links.segment_multipliers[link, h, min_segment] -= delta
            for entry in range(_ENTRIES_PER_TERM):
                slope = _SEGMENT_SLOPES[kind, max_segment, entry] - _SEGMENT_SLOPES[kind, min_segment, entry]
                z[entries[entry]] -= delta * term_weight * slope * steps[entry]


@jit_kernel
def accumulate_coefficients(
    weights: Float64Array, cuts: TriangleCuts, soft_links: SoftLinkTerms, coefficients: Float64Array
) -> float:
    """Add the Lagrangian coefficients of `cuts` and `soft_links` to `coefficients`, on either side of the diagonal.

    Each term's segment multipliers are normalized to sum to 1. Returns the sum of all multipliers, which bounds the
    rounding error.
    """
    multiplier_sum = 0.0
    for cut in range(len(cuts.blocks)):
        i, j, h = cuts.blocks[cut, 0], cuts.blocks[cut, 1], cuts.blocks[cut, 2]
        multiplier = max(cuts.multipliers[cut], 0.0)
        multiplier_sum += multiplier
        coefficients[i, j] += multiplier
        coefficients[i, i] -= multiplier
        if h != NO_BLOCK:
            coefficients[i, h] += multiplier
            coefficients[j, h] -= multiplier
    for link in range(len(soft_links.pairs)):
        i, j = soft_links.pairs[link, 0], soft_links.pairs[link, 1]
        kind = int(soft_links.costs[link] < 0)
        for h in range(len(weights)):
            if h in (i, j):
                continue
            entries = _get_term_entries(soft_links.pairs, link, h)
            normalizer = 0.0
            for segment in range(SEGMENTS_PER_TERM):
                normalizer += soft_links.segment_multipliers[link, h, segment]
            for segment in range(1, SEGMENTS_PER_TERM):
                fraction = soft_links.segment_multipliers[link, h, segment]
                if fraction > 0:
                    multiplier = abs(soft_links.costs[link]) * weights[h] * fraction / normalizer
                    multiplier_sum += multiplier
                    for entry in range(_ENTRIES_PER_TERM):
                        coefficients[entries[entry]] += multiplier * _SEGMENT_SLOPES[kind, segment, entry]
    return multiplier_sum


def find_violated_cuts(z: Float64Array, min_violation: float) -> tuple[Int32Array, Float64Array]:
    """Return the most violated cut of each (i, j) in the symmetric `z`, and its violation, if above `min_violation`."""
    block_count = len(z)
    # Entries are quantized with the column index in the low bits, so that a vectorized maximum is also an argmax.
    quantized = (np.maximum(z, 0) * (2**29 / _INDEX_RADIX / z.max())).astype(np.int32) * np.int32(_INDEX_RADIX)
    packed = quantized + np.arange(block_count, dtype=np.int32)
    np.fill_diagonal(packed, -(2**29))
    cuts = np.empty((block_count * block_count, 3), np.int32)
    violations = np.empty(block_count * block_count)
    cut_count = _collect_violated_cuts(z, packed, quantized, min_violation, cuts, violations)
    return cuts[:cut_count], violations[:cut_count]


@jit_kernel
def _collect_violated_cuts(
    z: Float64Array,
    packed: Int32Array,
    quantized: Int32Array,
    min_violation: float,
    cuts: Int32Array,
    violations: Float64Array,
) -> int:
    """Fill `cuts` and `violations`, and return the number of cuts."""
    block_count = np.uint64(len(z))
    cut_count = 0
    for i in range(block_count):
        for j in range(block_count):
            if i == j or z[i, j] <= min_violation:  # such a cut is no more violated than Z[i,h] <= Z[i,i]
                continue
            violation = z[i, j] - z[i, i]
            third_block = NO_BLOCK
            max_packed = np.int32(0)
            if violation <= min_violation:
                for h in range(j + np.uint64(1), block_count):  # (i, h, j) is the same cut
                    max_packed = max(max_packed, np.int32(packed[i, h] - quantized[j, h]))
            if max_packed >= _INDEX_RADIX:
                third_block = int(max_packed % _INDEX_RADIX)
                violation += z[i, third_block] - z[j, third_block]
            if violation > min_violation:
                cuts[cut_count, 0], cuts[cut_count, 1], cuts[cut_count, 2] = i, j, third_block
                violations[cut_count] = violation
                cut_count += 1
    return cut_count
