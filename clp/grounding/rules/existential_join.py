"""Existential joins: conjunctions in which two rows share a witness, as in `wrote(x, p) and wrote(y, p)`."""

from dataclasses import dataclass

import numpy as np

from clp.grounding.rules import size_limits
from clp.grounding.rules.conditions import Conjunction, KeyPredicate, RelationPredicate
from clp.grounding.rules.equi_join import EquiJoin
from clp.grounding.rules.join import find_variable_components, join_predicates
from clp.grounding.rules.join_keys import combine_keys, deduplicate_bindings
from clp.grounding.rules.signed_sets import group_rows_by_key
from clp.grounding.rules.terms import Bindings, Variable, collect_variables
from clp.numerics.ragged_array import RaggedArray


@dataclass(frozen=True, slots=True, eq=False)
class ExistentialJoin:
    """The pairs of rows (x, y) that satisfy `direct_predicates` and have a value of `witness` in common."""

    x: Variable
    y: Variable
    witness: Variable
    left: Bindings  # the distinct (x, witness) tuples, sorted
    right: Bindings  # the distinct (y, witness) tuples, sorted
    direct_predicates: Conjunction  # those of `x` and `y` only

    @staticmethod
    def from_conjunction(predicates: Conjunction, x: Variable, y: Variable) -> ExistentialJoin | None:
        """Return the join that is equivalent to `predicates`, or None if there is none within the size limits.

        The witness is a vertex separator of `x` and `y`: a single body variable, or else all of them combined.
        """
        body_variables = [variable for variable in collect_variables(predicates) if variable not in (x, y)]
        direct_predicates = tuple(predicate for predicate in predicates if {*predicate.variables} == {x, y})
        indirect_predicates = tuple(predicate for predicate in predicates if predicate not in direct_predicates)
        separators = [[variable] for variable in body_variables]
        if len(body_variables) > 1:
            separators.append(body_variables)
        for separator in separators:
            remaining_variables = [variable for variable in (x, y, *body_variables) if variable not in separator]
            components = find_variable_components(indirect_predicates, remaining_variables)
            x_component = next(component for component in components if x in component)
            y_component = next(component for component in components if y in component)
            if x_component is y_component:
                continue
            try:
                left = join_predicates(_exclude_variables(indirect_predicates, y_component), [x, *separator])
                right = join_predicates(_exclude_variables(indirect_predicates, x_component), [y, *separator])
            except size_limits.RuleSizeError:
                continue  # the direct predicates may still make the full join cheap
            key_pairs = [(left[variable], right[variable]) for variable in separator]
            left_keys, right_keys, key_count = combine_keys(
                key_pairs, np.ones(left.count, np.bool_), np.ones(right.count, np.bool_)
            )
            witness = Variable("witness", key_count)
            left = deduplicate_bindings(Bindings(left.count, {x: left[x], witness: left_keys}))
            right = deduplicate_bindings(Bindings(right.count, {y: right[y], witness: right_keys}))
            return ExistentialJoin(x, y, witness, left, right, direct_predicates)
        return None

    def to_conjunction(self) -> Conjunction:
        """Return an equivalent conjunction. If no row has two witnesses, the witness becomes an equality key."""
        keys = []
        for row_variable, tuples in ((self.x, self.left), (self.y, self.right)):
            if (np.diff(tuples[row_variable]) == 0).any():
                return (*self.direct_predicates, RelationPredicate(self.left), RelationPredicate(self.right))
            witness_of_row = np.full(row_variable.size, -1, np.int32)
            witness_of_row[tuples[row_variable]] = tuples[self.witness]
            keys.append(witness_of_row)
        return (*self.direct_predicates, KeyPredicate((self.x, self.y), (keys[0], keys[1]), True))

    def build_cliques(self) -> RaggedArray | None:
        """Return possibly overlapping sets of rows whose pairs are exactly the join, or None if there are none."""
        rows = self.left[self.x]
        witnesses = self.left[self.witness]
        equi_join = EquiJoin.from_conjunction(self.direct_predicates, self.x, self.y)
        is_symmetric = np.array_equal(rows, self.right[self.y]) and np.array_equal(witnesses, self.right[self.witness])
        if not (is_symmetric and equi_join is not None and equi_join.is_equivalence):
            return None
        direct_keys = equi_join.left_keys[rows]
        full_mask = np.ones(len(rows), np.bool_)
        keys, _, key_count = combine_keys([(witnesses, witnesses), (direct_keys, direct_keys)], full_mask, full_mask)
        sets = group_rows_by_key(keys, key_count)
        return RaggedArray(sets.offsets, rows[sets.indices].astype(np.int32))


def _exclude_variables(predicates: Conjunction, variables: list[Variable]) -> Conjunction:
    """Return the `predicates` that mention none of `variables`."""
    return tuple(predicate for predicate in predicates if {*predicate.variables}.isdisjoint(variables))
