"""Symmetry detection: a condition that is invariant under swapping its rows is searched in one order only."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.grounding.rules.conditions import ComparisonPredicate, Conjunction, FilterPredicate, KeyPredicate, Predicate
from clp.grounding.rules.terms import (
    ArithmeticTerm,
    DistanceTerm,
    StringMetricTerm,
    Term,
    Variable,
    VectorTerm,
    estimate_string_cost,
)

Renaming = Mapping[Variable | None, Variable]

_CONVERSE_OPERATORS = {">": "<", ">=": "<="}


def break_symmetry(predicates: Conjunction, x: Variable, y: Variable) -> Conjunction:
    """Return predicates that match the same unordered pairs, with `v(x) <= v(y)` added if `predicates` are symmetric.

    The vector v is one that `predicates` compare, so it is missing for no matched row. The added predicate also
    reduces an interval overlap to a band. For string functions, which are slow, v can also be the row index.
    """
    comparisons = [predicate for predicate in predicates if isinstance(predicate, ComparisonPredicate)]
    sides = [side for comparison in comparisons for side in (comparison.left, comparison.right)]
    vectors = (vector for side in sides for vector in _iterate_vector_terms(side))
    sort_key = next((vector for vector in vectors if vector.variable in (x, y)), None)
    if sort_key is None and any(map(estimate_string_cost, sides)):
        sort_key = VectorTerm(np.arange(x.size, dtype=np.float64), x)
    if sort_key is None:
        return predicates
    canonicalizer = _Canonicalizer()
    signatures = {canonicalizer.compute_signature(predicate, {}) for predicate in predicates}
    swapped_signatures = {canonicalizer.compute_signature(predicate, {x: y, y: x}) for predicate in predicates}
    if signatures != swapped_signatures:
        return predicates
    return (*predicates, ComparisonPredicate("<=", VectorTerm(sort_key.numbers, x), VectorTerm(sort_key.numbers, y)))


def _iterate_vector_terms(term: Term) -> Iterator[VectorTerm]:
    if isinstance(term, VectorTerm):
        yield term
    elif isinstance(term, ArithmeticTerm):
        for operand in term.operands:
            yield from _iterate_vector_terms(operand)


class _Canonicalizer:
    """Computes hashable signatures that are equal only for equivalent predicates."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []

    def compute_signature(self, predicate: Predicate, renaming: Renaming) -> Hashable:
        """Return the signature of `predicate` with its variables substituted by `renaming`."""
        if isinstance(predicate, FilterPredicate):
            return self._compute_array_signature(predicate.mask, predicate.variable, renaming)
        if isinstance(predicate, KeyPredicate):
            key_signatures = frozenset(
                self._compute_array_signature(keys, variable, renaming)
                for keys, variable in zip(predicate.keys, predicate.variables, strict=True)
            )
            return predicate.is_equality, key_signatures
        if not isinstance(predicate, ComparisonPredicate):
            return object()  # equal to no other signature
        sides = tuple(self._compute_term_signature(term, renaming) for term in (predicate.left, predicate.right))
        if predicate.operator in _CONVERSE_OPERATORS:
            return _CONVERSE_OPERATORS[predicate.operator], sides[::-1]
        return predicate.operator, frozenset(sides) if predicate.operator in ("=", "!=") else sides

    def _compute_term_signature(self, term: Term, renaming: Renaming) -> Hashable:
        if isinstance(term, VectorTerm):
            return self._compute_array_signature(term.numbers, term.variable, renaming)
        if isinstance(term, DistanceTerm):
            return term.metric, frozenset(renaming.get(variable, variable) for variable in term.variables)
        if isinstance(term, StringMetricTerm):
            return term.name, frozenset(
                self._compute_array_signature(operand.strings, variable, renaming)
                for operand, variable in zip(term.operands, term.variables, strict=True)
            )
        argument = term.operands[0]
        if term.operator == "abs" and isinstance(argument, ArithmeticTerm) and argument.operator == "-":
            operands = tuple(self._compute_term_signature(operand, renaming) for operand in argument.operands)
            return "absolute_difference", frozenset(operands)
        operands = tuple(self._compute_term_signature(operand, renaming) for operand in term.operands)
        return term.operator, frozenset(operands) if term.operator in ("+", "*") else operands

    def _compute_array_signature(self, array: NDArray[Any], variable: Variable | None, renaming: Renaming) -> Hashable:
        """Return the index of the interned array equal to `array`, and the renamed `variable` that indexes it."""
        is_float = array.dtype.kind == "f"
        for index, existing in enumerate(self._arrays):
            if existing is array or (
                existing.dtype == array.dtype and np.array_equal(existing, array, equal_nan=is_float)
            ):
                return index, renaming.get(variable, variable)
        self._arrays.append(array)
        return len(self._arrays) - 1, renaming.get(variable, variable)
