"""Type-checked conditions in disjunctive normal form.

Every `not` has been pushed into a predicate, and a predicate is false wherever a value is missing.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.dataset.column import Column
from clp.grounding.rules import size_limits
from clp.grounding.rules.join_keys import KeyPair, pack_tuples
from clp.grounding.rules.terms import Bindings, IndexArray, RowMetric, Term, Variable, collect_variables
from clp.numerics.array_types import BoolArray, Float64Array

COMPARISONS: dict[str, Callable[[Float64Array, Float64Array], BoolArray]] = {
    "=": np.equal,
    "!=": lambda left, right: (left < right) | (left > right),  # unlike `np.not_equal`, false for NaN
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


@dataclass(frozen=True, slots=True)
class CellProvenance:
    """A predicate reads `column` at the row `variable`."""

    column: Column
    variable: Variable


@dataclass(frozen=True, slots=True)
class RelationProvenance:
    """A predicate looks up `arguments`, which are variables or source text, in the relation `name`."""

    name: str
    arguments: tuple[Variable | str, ...]
    is_positive: bool


@dataclass(frozen=True, slots=True)
class DistanceProvenance:
    """A predicate reads the distance between two rows."""

    metric: RowMetric
    variables: tuple[Variable, Variable]


Provenance = CellProvenance | RelationProvenance | DistanceProvenance  # what to show as evidence for a predicate


@dataclass(frozen=True, eq=False)
class FilterPredicate:
    """A predicate of one variable, precomputed as a mask of shape (variable.size,)."""

    variable: Variable
    mask: BoolArray
    provenance: tuple[Provenance, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.variable,)

    def evaluate_bindings(self, bindings: Bindings) -> BoolArray:
        return self.mask.take(bindings[self.variable])


@dataclass(frozen=True, eq=False)
class KeyPredicate:
    """The keys of two variables are equal if `is_equality`, and otherwise unequal. False for a negative key."""

    variables: tuple[Variable, Variable]
    keys: KeyPair
    is_equality: bool
    provenance: tuple[Provenance, ...] = ()

    def get_oriented_keys(self, first: Variable) -> KeyPair:
        """Return the two key arrays, starting with that of the variable `first`."""
        return self.keys if first is self.variables[0] else self.keys[::-1]

    def evaluate_bindings(self, bindings: Bindings) -> BoolArray:
        left, right = (keys.take(bindings[variable]) for keys, variable in zip(self.keys, self.variables, strict=True))
        if self.is_equality:
            return (left == right) & (left >= 0)
        return (left != right) & (left >= 0) & (right >= 0)


@dataclass(frozen=True, eq=False)
class ComparisonPredicate:
    """A numeric comparison of several variables that is not a key match."""

    operator: str
    left: Term
    right: Term
    provenance: tuple[Provenance, ...] = ()

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return collect_variables([self.left, self.right])

    def evaluate_bindings(self, bindings: Bindings) -> BoolArray:
        return COMPARISONS[self.operator](self.left.evaluate_bindings(bindings), self.right.evaluate_bindings(bindings))


@dataclass(frozen=True, eq=False)
class RelationPredicate:
    """The values of two or more variables are among the distinct `tuples` if `is_positive`, and otherwise are not."""

    tuples: Bindings
    is_positive: bool = True
    provenance: tuple[Provenance, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self.tuples.values)

    def evaluate_bindings(self, bindings: Bindings) -> BoolArray:
        if not self.tuples.count:
            return np.full(bindings.count, not self.is_positive)
        query_keys = self._pack_bindings(bindings)
        nearest_keys = self._sorted_keys.take(np.searchsorted(self._sorted_keys, query_keys), mode="clip")
        return (nearest_keys == query_keys) == self.is_positive

    @cached_property
    def _sorted_keys(self) -> NDArray[Any]:
        return np.sort(self._pack_bindings(self.tuples))

    def _pack_bindings(self, bindings: Bindings) -> NDArray[Any]:
        columns = [bindings[variable] for variable in self.variables]
        return pack_tuples(columns, [variable.size for variable in self.variables])


@dataclass(frozen=True, eq=False)
class NotExistsPredicate:
    """Given the values of the free `variables`, no values of the other variables satisfy `disjunction`."""

    variables: tuple[Variable, ...]
    disjunction: list[Conjunction]
    provenance: tuple[Provenance, ...] = ()


@dataclass(frozen=True, eq=False)
class ClusterPredicate:
    """Two nodes share a cluster if `is_positive`, and otherwise do not. It becomes a literal, and is never joined."""

    nodes: tuple[Variable | int, Variable | int]  # row variables or rows; the second may be an anchor, `n_rows + c`
    is_positive: bool
    provenance: tuple[Provenance, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Variable))

    def evaluate_bindings(self, bindings: Bindings) -> BoolArray:
        raise TypeError("a `ClusterPredicate` has no value before the rows are clustered")


Predicate = (
    ClusterPredicate | FilterPredicate | KeyPredicate | ComparisonPredicate | RelationPredicate | NotExistsPredicate
)
Conjunction = tuple[Predicate, ...]  # true if empty; variables other than the outputs are existentially quantified
Disjunction = list[Conjunction]  # false if empty


def build_constant_condition(is_true: bool) -> Disjunction:
    """Return the disjunction that is always `is_true`."""
    return [()] if is_true else []


def build_filter_condition(
    variable: Variable | None, mask: BoolArray, provenance: tuple[Provenance, ...] = ()
) -> Disjunction:
    """Return the condition `mask[variable]`, or the constant `mask[0]` if `variable` is None."""
    if variable is None:
        return build_constant_condition(bool(mask[0]))
    return [(FilterPredicate(variable, mask, provenance),)]


def build_row_inequality(first: Variable, second: Variable) -> KeyPredicate:
    """Return the predicate that the row variables `first` and `second` are different rows."""
    rows = np.arange(first.size, dtype=np.int32)
    return KeyPredicate((first, second), (rows, rows), False)


def has_cluster_predicate(disjunction: Disjunction) -> bool:
    return any(isinstance(predicate, ClusterPredicate) for conjunction in disjunction for predicate in conjunction)


def build_value_mask(variable: Variable, values: IndexArray) -> BoolArray:
    """Return a mask of shape (variable.size,) that is true at `values`."""
    mask = np.zeros(variable.size, np.bool_)
    mask[values] = True
    return mask


def compute_filter_mask(variable: Variable, predicates: Iterable[Predicate]) -> BoolArray:
    """Return the mask of the values of `variable` that satisfy all of its filters among `predicates`."""
    mask = np.ones(variable.size, np.bool_)
    for predicate in predicates:
        if isinstance(predicate, FilterPredicate) and predicate.variable is variable:
            mask &= predicate.mask
    return mask


def build_conjunction(operands: Iterable[Disjunction]) -> Disjunction:
    """Return the `and` of `operands`, distributed over their disjuncts. May raise `RuleSizeError`."""
    product: Disjunction = [()]
    for operand in operands:
        _validate_disjunction_size(len(product) * len(operand))
        product = [left + right for left, right in itertools.product(product, operand)]
    return product


def merge_disjunctions(operands: Iterable[Disjunction]) -> Disjunction:
    """Return the `or` of `operands`. May raise `RuleSizeError`.

    Disjuncts that only filter the same variable are merged into one, so an enclosing `and` does not multiply them.
    """
    other_disjuncts: Disjunction = []
    filters: dict[Variable, FilterPredicate] = {}
    for conjunction in itertools.chain.from_iterable(operands):
        variables = collect_variables(conjunction)
        if len(variables) != 1 or has_cluster_predicate([conjunction]):
            other_disjuncts.append(conjunction)
            _validate_disjunction_size(len(other_disjuncts))
            continue
        (variable,) = variables
        mask = compute_filter_mask(variable, conjunction)
        provenance = [source for predicate in conjunction for source in predicate.provenance]
        if variable in filters:
            mask |= filters[variable].mask
            # A cell's value is valid evidence whichever disjunct is true, but a relation's tuple is not.
            sources = (*filters[variable].provenance, *provenance)
            provenance = [source for source in sources if isinstance(source, CellProvenance)]
        filters[variable] = FilterPredicate(variable, mask, tuple(dict.fromkeys(provenance)))
    return [*other_disjuncts, *((predicate,) for predicate in filters.values())]


def _validate_disjunction_size(disjunct_count: int) -> None:
    if disjunct_count > size_limits.MAX_DISJUNCTS:
        raise size_limits.RuleSizeError("disjuncts", disjunct_count, size_limits.MAX_DISJUNCTS)
