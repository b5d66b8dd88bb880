"""Packing of several integer keys into one. A negative key is missing and equals no other key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.grounding.rules.terms import Bindings, IndexArray
from clp.numerics.array_types import BoolArray, Int32Array

KeyPair = tuple[IndexArray, IndexArray]  # the key of each left item, and the key of each right item


def combine_keys(
    key_pairs: Sequence[KeyPair], left_mask: BoolArray, right_mask: BoolArray
) -> tuple[Int32Array, Int32Array, int]:
    """Return composite left keys, composite right keys, and their exclusive upper bound.

    Two composite keys are equal where all `key_pairs` are. An item outside its mask or with a missing key gets -1.
    """
    is_self_join = all(left is right for left, right in key_pairs) and np.array_equal(left_mask, right_mask)
    mask = left_mask.copy() if is_self_join else np.concatenate([left_mask, right_mask])
    keys = np.zeros(len(mask), np.int64)
    key_count = 1
    for left, right in key_pairs:
        digits = left if is_self_join else np.concatenate([left, right])
        radix = int(digits.max(initial=0)) + 1
        mask &= digits >= 0
        keys = keys * radix + digits
        key_count *= radix
        if key_count > max(4 * len(keys), radix) or key_count >= 2**31:  # renumber sparse keys densely
            distinct_keys, keys[mask] = np.unique(keys[mask], return_inverse=True)
            key_count = len(distinct_keys)
    composite_keys = np.where(mask, keys, -1).astype(np.int32)
    if is_self_join:
        return composite_keys, composite_keys, key_count
    return composite_keys[: len(left_mask)], composite_keys[len(left_mask) :], key_count


def pack_tuples(columns: Sequence[IndexArray], sizes: Sequence[int]) -> NDArray[Any]:
    """Return one sortable scalar for each tuple: an int64 if it fits, and otherwise the tuple's bytes.

    The values of `columns[i]` are in `range(sizes[i])`.
    """
    if sum(size.bit_length() for size in sizes) > 63:
        return np.column_stack(columns).astype(np.int32).view(f"V{4 * len(columns)}").ravel()
    packed = columns[0].astype(np.int64)
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        packed <<= size.bit_length()
        packed |= column
    return packed


def deduplicate_bindings(bindings: Bindings) -> Bindings:
    """Return the distinct `bindings`, in an order that depends only on their values."""
    if not bindings.values or not bindings.count:
        return Bindings(min(bindings.count, 1), bindings.values)
    variables = list(bindings.values)
    packed = pack_tuples(list(bindings.values.values()), [variable.size for variable in variables])
    packed.sort()
    is_first = np.concatenate([[True], packed[1:] != packed[:-1]])
    if not is_first.all():
        packed = packed[is_first]
    if packed.dtype.kind == "V":
        columns = list(packed.view(np.int32).reshape(len(packed), -1).T)
    else:
        columns = []
        for variable in reversed(variables[1:]):
            columns.insert(0, packed.astype(np.int32))
            columns[0] &= (1 << variable.size.bit_length()) - 1
            packed >>= variable.size.bit_length()
        columns.insert(0, packed.astype(np.int32))
    return Bindings(len(packed), dict(zip(variables, columns, strict=True)))


def concatenate_bindings(chunks: Sequence[Bindings]) -> Bindings:
    """Concatenate one or more `chunks` that bind the same variables."""
    values = {
        variable: np.concatenate([chunk[variable] for chunk in chunks], dtype=np.int32) for variable in chunks[0].values
    }
    return Bindings(sum(chunk.count for chunk in chunks), values)
