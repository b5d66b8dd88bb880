"""Equi-joins: conjunctions of two variables that only filter and match keys, and so need no explicit pairs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clp.grounding.rules.conditions import Conjunction, FilterPredicate, KeyPredicate, compute_filter_mask
from clp.grounding.rules.join_keys import KeyPair, combine_keys
from clp.grounding.rules.terms import IndexArray, Variable, collect_variables
from clp.numerics.array_types import Int32Array

_MAX_INEQUALITIES = 4  # the work of `iterate_matches` grows with the factorial of their number


@dataclass(frozen=True, slots=True, eq=False)
class EquiJoin:
    """The pairs (a, b) with `left_keys[a] == right_keys[b] >= 0` that differ in each pair of `unequal_keys`."""

    left_keys: Int32Array
    right_keys: Int32Array
    key_count: int  # exclusive upper bound of the keys
    unequal_keys: tuple[KeyPair, ...]

    @staticmethod
    def from_conjunction(predicates: Conjunction, first: Variable, second: Variable) -> EquiJoin | None:
        """Return the join of `first` and `second` that is equivalent to `predicates`, or None if there is none."""
        if not all(isinstance(predicate, FilterPredicate | KeyPredicate) for predicate in predicates):
            return None
        if not {*collect_variables(predicates)} <= {first, second}:
            return None
        matches = [predicate for predicate in predicates if isinstance(predicate, KeyPredicate)]
        unequal_keys = tuple(match.get_oriented_keys(first) for match in matches if not match.is_equality)
        if len(unequal_keys) > _MAX_INEQUALITIES:
            return None
        left_mask = compute_filter_mask(first, predicates)
        right_mask = compute_filter_mask(second, predicates)
        for left, right in unequal_keys:
            left_mask &= left >= 0
            right_mask &= right >= 0
        equal_keys = [match.get_oriented_keys(first) for match in matches if match.is_equality]
        return EquiJoin(*combine_keys(equal_keys, left_mask, right_mask), unequal_keys)

    @property
    def is_equivalence(self) -> bool:
        """Whether the pairs are exactly those of two rows with the same key."""
        return not self.unequal_keys and np.array_equal(self.left_keys, self.right_keys)

    def iterate_matches(self, right_items: IndexArray | None = None) -> Iterator[KeyPair]:
        """Yield batches of left items and one match for each among `right_items`, which defaults to all.

        Left items without a match are omitted. Within a batch, items with the same key have the same match.
        """
        if right_items is None:
            right_items = np.flatnonzero(self.right_keys >= 0)
        return self._iterate_match_batches(np.flatnonzero(self.left_keys >= 0), right_items, self.unequal_keys)

    def list_spanning_pairs(self) -> Int32Array:
        """Return O(rows) pairs, shape (pairs, 2), with the same connected components as the join of rows with rows.

        Take any pair (a, b). Row a is linked to the match of its batch and key. Row b is linked to some row of that
        batch and key, since a is one, and that row is linked to the same match.
        """
        swapped_unequal_keys = tuple(keys[::-1] for keys in self.unequal_keys)
        reverse_join = EquiJoin(self.right_keys, self.left_keys, self.key_count, swapped_unequal_keys)
        batches = list(self.iterate_matches())
        batches += [batch for rows, _ in batches for batch in reverse_join.iterate_matches(rows)]
        pairs = np.concatenate([np.empty((0, 2), np.int32), *map(np.column_stack, batches)], dtype=np.int32)
        return pairs[pairs[:, 0] != pairs[:, 1]]

    def _iterate_match_batches(
        self, left_items: IndexArray, right_items: IndexArray, unequal_keys: tuple[KeyPair, ...]
    ) -> Iterator[KeyPair]:
        """Match each left item to the first right item with its key, and recurse on those that fail an inequality."""
        if not (len(left_items) and len(right_items)):
            return
        no_match = len(self.right_keys)
        representatives = np.full(self.key_count, no_match)
        np.minimum.at(representatives, self.right_keys[right_items], right_items)
        matches = representatives[self.left_keys[left_items]]
        has_match = matches < no_match
        left_items, matches = left_items[has_match], matches[has_match]
        for index, (left, right) in enumerate(unequal_keys):
            # An item that equals the representative in this key differs from exactly the right items that differ from
            # the representative, so the recursion can drop this inequality.
            is_violated = left[left_items] == right[matches]
            is_different = right[right_items] != right[representatives[self.right_keys[right_items]]]
            remaining_keys = unequal_keys[:index] + unequal_keys[index + 1 :]
            yield from self._iterate_match_batches(left_items[is_violated], right_items[is_different], remaining_keys)
            left_items, matches = left_items[~is_violated], matches[~is_violated]
        yield left_items, matches
