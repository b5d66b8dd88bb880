"""Filtering and enumeration of the pairs that group constraints store implicitly."""

from dataclasses import replace

import numpy as np

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints


def select_group_sets(groups: GroupConstraints, set_mask: BoolArray) -> GroupConstraints:
    """Return the hard `groups` with only the sets in `set_mask`."""
    return replace(groups, sets=groups.sets.select_sets(set_mask), signs=groups.signs[set_mask])


def is_disjoint(groups: GroupConstraints) -> bool:
    """Return whether every row is in at most one set of `groups`."""
    return bool(np.bincount(groups.sets.indices).max(initial=0) <= 1)


def restrict_to_rows(groups: GroupConstraints, row_mask: BoolArray) -> GroupConstraints:
    """Return the hard `groups` with only the pairs whose rows are both in `row_mask`."""
    sets = groups.sets
    entry_mask = row_mask[sets.indices]
    sizes = np.bincount(sets.set_indices[entry_mask], minlength=len(sets))
    subsets = RaggedArray.from_sizes(sizes, sets.indices[entry_mask])
    spanning_pairs = groups.spanning_pairs
    if spanning_pairs is not None:
        spanning_pairs = spanning_pairs[row_mask[spanning_pairs].all(axis=1)]
    return select_group_sets(replace(groups, sets=subsets, spanning_pairs=spanning_pairs), subsets.sizes > 1)


def partition_groups_by_key(groups: GroupConstraints, keys: Int32Array) -> GroupConstraints:
    """Return the hard `groups` with only the pairs whose rows have equal `keys`, shape (n_rows,)."""
    set_indices = groups.sets.set_indices
    rows = groups.sets.indices
    codes = set_indices * np.int64(keys.max(initial=0) + 1) + keys[rows]
    order = np.argsort(codes, kind="stable")
    offsets = np.flatnonzero(np.diff(codes[order], prepend=-1))
    sets = RaggedArray(np.append(offsets, len(order)), rows[order])
    signs = groups.signs[set_indices[offsets]]
    return select_group_sets(GroupConstraints(groups.statement, groups.is_must_link, sets, signs), sets.sizes > 1)


def remove_unpaired_rows(groups: GroupConstraints, n_rows: int) -> GroupConstraints:
    """Return the hard `groups` without the rows that are in no pair."""
    sets = groups.sets
    degrees = np.bincount(sets.indices, np.repeat(groups.signs * (sets.sizes - 1), sets.sizes), n_rows)
    return restrict_to_rows(groups, degrees > 0)


def compute_pair_membership(groups: GroupConstraints, pairs: Int32Array) -> BoolArray:
    """Return a mask of the `pairs`, shape (n, 2) with distinct rows, that `groups` contains."""
    set_count = np.int64(len(groups.sets))
    codes = np.sort(groups.sets.indices * set_count + groups.sets.set_indices)
    starts = np.searchsorted(codes, pairs[:, 0] * set_count)
    stops = np.searchsorted(codes, (pairs[:, 0] + 1) * set_count)
    pair_indices, offsets = _expand_ranges(stops - starts)
    set_indices = codes[starts[pair_indices] + offsets] % set_count
    query_codes = pairs[pair_indices, 1] * set_count + set_indices
    is_shared = codes.take(np.searchsorted(codes, query_codes), mode="clip") == query_codes
    return np.bincount(pair_indices, groups.signs[set_indices] * is_shared, len(pairs)) > 0


def list_group_pairs(groups: GroupConstraints, limit: float) -> Int32Array | None:
    """Return every pair once, smaller row first, or None if the positive sets hold more than `limit` pairs."""
    sets = groups.sets.select_sets(groups.signs > 0)
    if (sets.sizes * (sets.sizes - 1)).sum() > 2 * limit:
        return None
    pairs = deduplicate_pairs(sets.indices[sets.list_entry_pairs()])
    return pairs if groups.has_only_positive_sets else pairs[compute_pair_membership(groups, pairs)]


def list_equal_key_pairs(groups: GroupConstraints, keys: Int32Array, limit: int = 50_000) -> Int32Array:
    """Return pairs whose rows have equal `keys`: all, up to `limit`; else at least one per key that has any."""
    subgroups = remove_unpaired_rows(partition_groups_by_key(groups, keys), len(keys))
    if (pairs := list_group_pairs(subgroups, limit)) is not None:
        return pairs
    entry_rows = subgroups.sets.indices
    rows = np.flatnonzero(np.bincount(entry_rows)).astype(np.int32)
    _, first_indices, key_of_row = np.unique(keys[rows], return_index=True, return_inverse=True)
    left_rows = np.append(rows[first_indices][key_of_row], entry_rows[:-1])
    right_rows = np.append(rows, entry_rows[1:])
    pairs = deduplicate_pairs(np.column_stack([left_rows, right_rows]))
    return pairs[compute_pair_membership(subgroups, pairs)]


def select_representative_pairs(groups: GroupConstraints, k: int, is_linked: BoolArray, limit: int) -> Int32Array:
    """Return up to `limit` pairs of a hard `different` statement, preferring those that a conflict could need.

    Rows in exactly the same sets are interchangeable, so one represents them all, unless `is_linked` marks them
    as part of another constraint.
    """
    sets = groups.sets
    n_rows = len(is_linked)
    if groups.has_only_positive_sets:
        is_representative = np.zeros(n_rows, np.bool_)
        row_mask = is_linked | (np.bincount(sets.indices, minlength=n_rows) > 1)
    else:
        is_representative = _find_class_representatives(sets, n_rows)
        is_paired_within_class = np.bincount(sets.indices, np.repeat(groups.signs, sets.sizes), n_rows) > 0
        row_mask = is_linked | is_representative | is_paired_within_class
    groups = restrict_to_rows(groups, row_mask)
    if (pairs := list_group_pairs(groups, limit)) is not None:
        return pairs
    # Each row is paired with the first few of its set, and the first k + 1 with each other.
    sets = groups.sets.select_sets(groups.signs > 0)
    rows = sets.indices[np.argsort(2 * sets.set_indices + ~is_representative[sets.indices], kind="stable")]
    set_indices, ranks = _expand_ranges(sets.sizes)
    pair_counts = np.where(ranks <= k, ranks, np.minimum(ranks, max(1, limit // len(rows))))
    entries, neighbor_ranks = _expand_ranges(pair_counts[np.cumsum(pair_counts) <= limit])
    neighbors = rows[sets.offsets[set_indices[entries]] + neighbor_ranks]
    pairs = deduplicate_pairs(np.column_stack([neighbors, rows[entries]]))
    return pairs[compute_pair_membership(groups, pairs)]


def encode_pairs(pairs: Int32Array) -> Int64Array:
    """Return one integer code for each of `pairs`, shape (n, 2), independent of the order of its rows."""
    first, second = pairs[:, 0], pairs[:, 1]
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def deduplicate_pairs(pairs: Int32Array) -> Int32Array:
    """Return `pairs` sorted, smaller row first, without duplicates and self-pairs."""
    codes = np.sort(encode_pairs(pairs[pairs[:, 0] != pairs[:, 1]]))
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF]).astype(np.int32)


def _find_class_representatives(sets: RaggedArray, n_rows: int) -> BoolArray:
    """Return a mask with the first row of each class of rows that are in the same `sets`, found by hashing."""
    set_hashes = np.random.default_rng(0).integers(1 << 63, size=len(sets), dtype=np.uint64)
    signatures = np.zeros(n_rows, np.uint64)
    np.add.at(signatures, sets.indices, np.repeat(set_hashes, sets.sizes))
    is_representative = np.zeros(n_rows, np.bool_)
    is_representative[np.unique(signatures, return_index=True)[1]] = True
    return is_representative


def _expand_ranges(lengths: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return every (i, j) with 0 <= j < `lengths[i]`, as two arrays."""
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    return range_indices, np.arange(len(range_indices)) - (np.cumsum(lengths) - lengths)[range_indices]
