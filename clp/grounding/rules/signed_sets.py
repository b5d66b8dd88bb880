"""Equi-joins as signed sets of rows, by inclusion-exclusion.

The *factor* (l, r) is the indicator of the pairs of rows (a, b) with l[a] = r[b]. An equi-join is a product of factors
and of terms (1 - factor). The union of several, in either order, is 1 minus the product of their complements. This
expands to a signed sum of monomials, each of which is again a key match, and therefore a few cliques per key.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from clp.grounding.rules.equi_join import EquiJoin
from clp.grounding.rules.join_keys import KeyPair, combine_keys
from clp.grounding.rules.terms import IndexArray
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray

Monomial = frozenset[tuple[int, int]]  # its factors, as indices into a list of key arrays
Polynomial = dict[Monomial, int]  # the coefficient of each monomial

_MAX_MONOMIALS = 128
_MAX_SET_ENTRIES = 40_000_000  # or eight per row, if that is more
_ONE: Monomial = frozenset()


def group_rows_by_key(keys: IndexArray, key_count: int) -> RaggedArray:
    """Return the set of rows of each non-negative key that occurs at least twice in `keys`."""
    sets = RaggedArray.from_keys(keys, key_count)
    return sets if (sets.sizes > 1).all() else sets.select_sets(sets.sizes > 1)


def build_signed_sets(equi_joins: Sequence[EquiJoin], n_rows: int) -> tuple[RaggedArray, Int32Array] | None:
    """Return sets of rows and their signs, each 1 or -1, or None if they would exceed a size limit.

    The signs of the sets that contain two rows sum to 1 if one of `equi_joins` matches them, and otherwise to 0.
    """
    algebra = _IndicatorAlgebra()
    complement: Polynomial = {_ONE: 1}
    for equi_join in equi_joins:
        forward = algebra.build_polynomial(equi_join)
        backward = {_transpose_monomial(monomial): coefficient for monomial, coefficient in forward.items()}
        for indicator in (forward, backward):
            negation = {monomial: -coefficient for monomial, coefficient in indicator.items()}
            complement = algebra.multiply_polynomials(complement, {_ONE: 1} | negation)
            if len(complement) > _MAX_MONOMIALS:
                return None
    set_arrays = []
    sign_arrays = [np.empty(0, np.int64)]
    entry_count = 0
    for monomial, coefficient in complement.items():
        if monomial != _ONE and sorted(monomial) <= sorted(_transpose_monomial(monomial)):
            for sets, sign in algebra.iterate_cliques(monomial, n_rows):
                set_arrays.append(sets)
                sign_arrays.append(np.full(len(sets), -coefficient * sign))
                entry_count += abs(coefficient) * len(sets.indices)
            if entry_count > max(_MAX_SET_ENTRIES, 8 * n_rows):
                return None
    sets, signs = _cancel_equal_sets(RaggedArray.from_parts(set_arrays), np.concatenate(sign_arrays))
    # The sets of a row may cancel, for example if all rows with its key fail an inequality. Such rows are removed.
    entry_mask = (count_neighbors(sets, signs, n_rows) > 0)[sets.indices]
    if entry_mask.all():
        return sets, signs
    sizes = np.bincount(sets.set_indices[entry_mask], minlength=len(sets))
    sets = RaggedArray.from_sizes(sizes, sets.indices[entry_mask])
    return _cancel_equal_sets(sets.select_sets(sets.sizes > 1), signs[sets.sizes > 1])


def count_neighbors(sets: RaggedArray, signs: Int32Array, n_rows: int) -> Int64Array:
    """Return each row's pair count, shape (n_rows,). A pair is counted with the sign of each set that contains it."""
    neighbor_counts = np.zeros(n_rows, np.int64)
    sizes = sets.sizes
    np.add.at(neighbor_counts, sets.indices, np.repeat(signs * (sizes - 1), sizes))
    return neighbor_counts


def _transpose_monomial(monomial: Monomial) -> Monomial:
    return frozenset((right, left) for left, right in monomial)


class _IndicatorAlgebra:
    """Polynomials in idempotent factors, over interned key arrays."""

    def __init__(self) -> None:
        self._key_arrays: list[IndexArray] = []
        self._presence_bitsets: list[IndexArray] = []  # for each key array, the rows that have a key
        self._satisfiability_cache: dict[Monomial, bool] = {}

    def build_polynomial(self, equi_join: EquiJoin) -> Polynomial:
        """Return the indicator of the ordered pairs of `equi_join`."""
        polynomial = {self._build_factor((equi_join.left_keys, equi_join.right_keys)): 1}
        for keys in equi_join.unequal_keys:
            polynomial = self.multiply_polynomials(polynomial, {_ONE: 1, self._build_factor(keys): -1})
        return polynomial

    def multiply_polynomials(self, first: Polynomial, second: Polynomial) -> Polynomial:
        """Return the product of `first` and `second`, without the monomials that are known to be zero."""
        product: Counter[Monomial] = Counter()
        for left, left_coefficient in first.items():
            for right, right_coefficient in second.items():
                product[left | right] += left_coefficient * right_coefficient
        return {
            monomial: coefficient
            for monomial, coefficient in product.items()
            if coefficient and self._can_match(monomial)
        }

    def iterate_cliques(self, monomial: Monomial, n_rows: int) -> Iterator[tuple[RaggedArray, int]]:
        """Yield sets and their sign, which sum to `monomial` if it is symmetric, and else to it plus its transpose."""
        full_mask = np.ones(n_rows, np.bool_)
        key_pairs = [(self._key_arrays[first], self._key_arrays[second]) for first, second in sorted(monomial)]
        left, right, key_count = combine_keys(key_pairs, full_mask, full_mask)
        left, right = _mask_unmatched_keys(left, right, key_count), _mask_unmatched_keys(right, left, key_count)
        is_self_match = left == right
        left_only = np.where(is_self_match, -1, left)
        if monomial == _transpose_monomial(monomial):  # the rows with keys (p, q) match those with (q, p)
            yield group_rows_by_key(np.minimum(left, right), key_count), 1
            yield group_rows_by_key(left_only, key_count), -1
            return
        right_only = np.where(is_self_match, -1, right)
        unions = group_rows_by_key(np.column_stack([left, right_only]).ravel(), key_count)
        yield RaggedArray(unions.offsets, unions.indices // 2), 1
        yield group_rows_by_key(left_only, key_count), -1
        yield group_rows_by_key(right_only, key_count), -1
        yield group_rows_by_key(np.where(is_self_match, left, -1), key_count), 1

    def _build_factor(self, keys: KeyPair) -> Monomial:
        return frozenset([(self._intern_keys(keys[0]), self._intern_keys(keys[1]))])

    def _intern_keys(self, keys: IndexArray) -> int:
        """Return the index of the key array equal to `keys`, adding it if it is new."""
        for index, existing in enumerate(self._key_arrays):
            if existing is keys or np.array_equal(existing, keys):
                return index
        self._key_arrays.append(keys)
        self._presence_bitsets.append(np.packbits(keys >= 0))
        return len(self._key_arrays) - 1

    def _can_match(self, monomial: Monomial) -> bool:
        """Return False if no row has all the keys of one side. This keeps mutually exclusive filters cheap."""
        if monomial not in self._satisfiability_cache:
            sides = ([self._presence_bitsets[index] for index in side] for side in zip(*monomial, strict=True))
            self._satisfiability_cache[monomial] = all(np.bitwise_and.reduce(bitsets).any() for bitsets in sides)
        return self._satisfiability_cache[monomial]


def _mask_unmatched_keys(keys: Int32Array, other_keys: Int32Array, key_count: int) -> Int32Array:
    """Return `keys`, with -1 for each that is not in `other_keys`."""
    is_matched = np.zeros(key_count + 1, np.bool_)
    is_matched[other_keys] = True
    return np.where(is_matched[keys], keys, np.int32(-1))


def _cancel_equal_sets(sets: RaggedArray, signs: IndexArray) -> tuple[RaggedArray, Int32Array]:
    """Sum the signs of equal sets, and repeat each set so that every sign is 1 or -1."""
    if (signs == 1).all():
        return sets, signs.astype(np.int32)
    row_hashes = np.random.default_rng(0).integers(2**64, size=int(sets.indices.max()) + 1, dtype=np.uint64)
    set_hashes = np.add.reduceat(row_hashes[sets.indices], sets.offsets[:-1])
    _, first_indices, hash_codes = np.unique(set_hashes, return_index=True, return_inverse=True)
    representatives = first_indices[hash_codes]
    # Hashes can collide, so compare the rows of each set, which are sorted, with those of its representative.
    duplicates = np.flatnonzero(representatives != np.arange(len(sets)))
    sizes = sets.sizes
    is_equal = sizes[representatives[duplicates]] == sizes[duplicates]
    duplicate_sets = _gather_sets(sets, duplicates[is_equal])
    representative_sets = _gather_sets(sets, representatives[duplicates[is_equal]])
    collisions = duplicate_sets.set_indices[duplicate_sets.indices != representative_sets.indices]
    is_equal[np.flatnonzero(is_equal)[collisions]] = False
    representatives[duplicates[~is_equal]] = duplicates[~is_equal]
    sign_totals = np.bincount(representatives, signs, len(sets)).astype(np.int32)
    set_indices = np.repeat(np.arange(len(sets)), np.abs(sign_totals))
    return _gather_sets(sets, set_indices), np.sign(sign_totals)[set_indices]


def _gather_sets(sets: RaggedArray, set_indices: IndexArray) -> RaggedArray:
    sizes = sets.sizes[set_indices]
    shifts = np.repeat(sets.offsets[set_indices] - (np.cumsum(sizes) - sizes), sizes)
    return RaggedArray.from_sizes(sizes, sets.indices[np.arange(len(shifts)) + shifts])
