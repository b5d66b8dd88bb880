"""Enumeration of the `same` and `label` literals that a condition yields for each binding of its variables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clp.grounding.rules import size_limits
from clp.grounding.rules.conditions import ClusterPredicate, Conjunction, Disjunction
from clp.grounding.rules.join import join_predicates, simplify_conjunction
from clp.grounding.rules.join_keys import pack_tuples
from clp.grounding.rules.terms import Bindings, IndexArray, Variable, collect_variables
from clp.numerics.array_types import Int32Array
from clp.problem.literal_counts import Formulas


class Matches(NamedTuple):
    """One conjunction of `literals` for each of `bindings`."""

    bindings: Bindings
    literals: tuple[ClusterPredicate, ...]


def split_conjunction(conjunction: Conjunction) -> tuple[Conjunction, tuple[ClusterPredicate, ...]]:
    """Return the predicates of `conjunction` that depend only on the data, and those that depend on the clustering."""
    literals = tuple(predicate for predicate in conjunction if isinstance(predicate, ClusterPredicate))
    return tuple(predicate for predicate in conjunction if not isinstance(predicate, ClusterPredicate)), literals


def iterate_matches(disjunction: Disjunction, variables: Sequence[Variable]) -> Iterator[Matches]:
    """Yield the matches of each disjunct, which bind `variables` and those of its literals.

    Raises `RuleSizeError` if there are more than `MAX_LITERALS` literals in all.
    """
    literal_count = 0
    for conjunction in disjunction:
        predicates, literals = split_conjunction(conjunction)
        output_variables = list(dict.fromkeys([*variables, *collect_variables(literals)]))
        if (simplified := simplify_conjunction(predicates, output_variables)) is None:
            continue
        try:
            bindings = join_predicates(simplified, output_variables)
        except size_limits.RuleSizeError as error:
            raise size_limits.RuleSizeError("literals", error.count, size_limits.MAX_LITERALS) from None
        literal_count += bindings.count * max(len(literals), 1)
        if literal_count > size_limits.MAX_LITERALS:
            raise size_limits.RuleSizeError("literals", literal_count, size_limits.MAX_LITERALS)
        yield Matches(bindings, literals)


def stack_rows(matches: Sequence[Matches], variables: Sequence[Variable]) -> Int32Array:
    """Return the values of `variables` in all conjunctions of `matches`, shape (conjunctions, variables)."""
    parts = [np.column_stack([match.bindings[variable] for variable in variables]) for match in matches]
    return np.concatenate([np.empty((0, len(variables)), np.int32), *parts]).astype(np.int32, copy=False)


def factorize_rows(tuples: IndexArray, size: int) -> tuple[Int32Array, Int32Array]:
    """Return the distinct rows of `tuples`, whose entries are in `range(size)`, and each row's index among them."""
    keys = pack_tuples(list(tuples.T), [size] * tuples.shape[1])
    _, first_indices, codes = np.unique(keys, return_index=True, return_inverse=True)
    return tuples[first_indices].astype(np.int32), codes.astype(np.int32)


def build_formulas(
    matches: Sequence[Matches], formula_of_conjunction: Int32Array, count_of_formula: Int32Array, guard_count: int = 0
) -> Formulas:
    """Return the formulas whose conjunctions are those of `matches` in order. The last `guard_count` are guards."""
    conjunctions, nodes, signs = [np.empty(0, np.int32)], [np.empty((0, 2), np.int32)], [np.empty(0, np.bool_)]
    start = 0
    for bindings, literals in matches:
        for literal in literals:
            endpoints = np.empty((bindings.count, 2), np.int32)
            for side, node in enumerate(literal.nodes):
                endpoints[:, side] = bindings[node] if isinstance(node, Variable) else node
            conjunctions.append(np.arange(start, start + bindings.count, dtype=np.int32))
            nodes.append(endpoints)
            signs.append(np.full(bindings.count, literal.is_positive))
        start += bindings.count
    return Formulas(
        count_of_formula=count_of_formula,
        is_guard=np.arange(len(count_of_formula)) >= len(count_of_formula) - guard_count,
        formula_of_conjunction=formula_of_conjunction,
        conjunction_of_literal=np.concatenate(conjunctions),
        nodes=np.concatenate(nodes),
        is_positive=np.concatenate(signs),
    )
