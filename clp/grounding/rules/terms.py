"""Variables, and numeric terms over them. NaN is a missing value."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clp.dataset.column import Column
from clp.dataset.feature_encoding import EARTH_RADIUS_KM
from clp.grounding.rules.decimals import Precision, combine_precisions, detect_precision
from clp.grounding.rules.string_metrics import StringArray, compute_string_metric, estimate_comparison_cost
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_kernel

IndexArray = NDArray[np.integer[Any]]

_MAX_MAGNITUDE = 1e300  # a larger product or quotient is treated as missing, so that no sum can overflow


@dataclass(eq=False)
class Variable:
    """A variable with values in `range(size)`: rows if `is_row`, and otherwise the distinct cells of `columns`."""

    name: str
    size: int = 0
    is_row: bool = False
    columns: list[Column] = field(default_factory=list)  # the relation columns where the variable is an argument
    codes: list[Int32Array] = field(default_factory=list)  # for each of `columns`, the value of each cell
    cell_indices: Int64Array | None = None  # the first cell with each value, in the concatenation of `columns`

    def get_text(self, value: int) -> str:
        """Return the text of the cell that `value` represents. The variable must not be a row."""
        assert self.cell_indices is not None
        cell_index = self.cell_indices[value]
        offsets = np.cumsum([0, *(len(column.missing_mask) for column in self.columns)])
        column_index = int(np.searchsorted(offsets, cell_index, "right")) - 1
        return self.columns[column_index].get_text(int(cell_index - offsets[column_index]))


@dataclass(frozen=True, slots=True, eq=False)
class Bindings:
    """Assignments of values to variables, as parallel arrays of length `count`; 0 or 1 if there are no variables."""

    count: int = 1
    values: Mapping[Variable, IndexArray] = field(default_factory=dict)
    is_full_domain: bool = False  # whether there is one variable, whose value at each index is that index

    @staticmethod
    def from_domain(variable: Variable) -> Bindings:
        return Bindings(variable.size, {variable: np.arange(variable.size, dtype=np.int32)}, is_full_domain=True)

    def __getitem__(self, variable: Variable) -> IndexArray:
        return self.values[variable]

    def select_bindings(self, indices: IndexArray) -> Bindings:
        if self.is_full_domain:
            return Bindings(len(indices), dict.fromkeys(self.values, indices))
        return Bindings(len(indices), {variable: values.take(indices) for variable, values in self.values.items()})


def collect_variables(expressions: Iterable[Any]) -> tuple[Variable, ...]:
    """Return the distinct variables of terms, predicates or nodes, in order of occurrence for reproducibility."""
    return tuple(dict.fromkeys(variable for expression in expressions for variable in expression.variables))


@dataclass(frozen=True, eq=False)
class VectorTerm:
    """A number for each value of `variable`, or a single constant if `variable` is None."""

    numbers: Float64Array
    variable: Variable | None = None

    @property
    def variables(self) -> tuple[Variable, ...]:
        return () if self.variable is None else (self.variable,)

    @cached_property
    def precision(self) -> Precision | None:
        return detect_precision(self.numbers)

    def evaluate_bindings(self, bindings: Bindings) -> Float64Array:
        return self.numbers if self.variable is None else self.numbers.take(bindings[self.variable])


@dataclass(frozen=True, eq=False)
class ArithmeticTerm:
    """One of `+`, `-`, `*`, `/` and `abs`, applied to `operands`."""

    operator: str
    operands: tuple[Term, ...]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return collect_variables(self.operands)

    @cached_property
    def _working_precision(self) -> Precision | None:
        return combine_precisions(self.operator, [operand.precision for operand in self.operands])

    @property
    def precision(self) -> Precision | None:
        return None if self.operator == "/" else self._working_precision

    def evaluate_bindings(self, bindings: Bindings) -> Float64Array:
        return self.apply_operator(*(operand.evaluate_bindings(bindings) for operand in self.operands))

    def apply_operator(self, *values: Float64Array) -> Float64Array:
        """Return the operator applied to the operands' `values`; for decimal operands, correctly rounded."""
        function = _OPERATORS[self.operator]
        precision = self._working_precision
        if precision is None or precision.decimals == 0 or self.operator == "abs":
            return function(*values)
        if self.operator == "/":
            return function(*(np.rint(operand * 10.0**precision.decimals) for operand in values))
        result = function(*values)
        return np.round(result, precision.decimals, out=result)


@dataclass(frozen=True, eq=False)
class RowMetric:
    """The distance between rows that the built-in function `name`, `distance` or `km`, computes."""

    name: str
    points: PointArray
    matrix: Float64Array | None = None  # precomputed distances, shape (n_rows, n_rows)
    sparse: Any = None  # the exact coordinates as a CSR array, if `points` only approximate them

    @property
    def is_bounded_by_euclidean(self) -> bool:
        """Whether the Euclidean distance between `points` is a lower bound of the metric."""
        return self.matrix is None and self.sparse is None

    @cached_property
    def _csr_arrays(self) -> tuple[Int64Array, Int64Array, Float64Array]:
        matrix = self.sparse.astype(np.float64)
        matrix.sum_duplicates()  # also sorts the indices of each row
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    def compute_distances(self, first: IndexArray, second: IndexArray) -> Float64Array:
        """Return the distance between the rows `first[i]` and `second[i]` for each i."""
        if self.matrix is not None:
            return self.matrix[first, second]
        distances = np.empty(len(first))
        endpoints = np.array(first, np.int64), np.array(second, np.int64)
        if self.sparse is None:
            _compute_dense_distances(self.points, *endpoints, distances)
        else:
            _compute_sparse_distances(*self._csr_arrays, *endpoints, distances)
        if self.name == "km":  # from chord length to great-circle distance
            return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(distances / (2 * EARTH_RADIUS_KM), 1))
        return distances


@dataclass(frozen=True, eq=False)
class DistanceTerm:
    """The distance between two row variables."""

    metric: RowMetric
    variables: tuple[Variable, Variable]
    precision = None

    def evaluate_bindings(self, bindings: Bindings) -> Float64Array:
        return self.metric.compute_distances(*(bindings[variable] for variable in self.variables))


@dataclass(frozen=True, eq=False)
class StringMetricTerm:
    """The string function `name` of two operands, each a string per value of one of `variables`."""

    name: str
    operands: tuple[StringArray, StringArray]
    variables: tuple[Variable, Variable]
    precision = None

    def evaluate_bindings(self, bindings: Bindings) -> Float64Array:
        (left, right), (first, second) = self.operands, self.variables
        return compute_string_metric(self.name, left, bindings[first], right, bindings[second])


Term = VectorTerm | ArithmeticTerm | DistanceTerm | StringMetricTerm


def estimate_string_cost(term: Term) -> int:
    """Return the cost of the string comparisons in one evaluation of `term`; 1 for one comparison of short strings."""
    if isinstance(term, StringMetricTerm):
        return estimate_comparison_cost(*term.operands)
    return sum(map(estimate_string_cost, term.operands)) if isinstance(term, ArithmeticTerm) else 0


def build_constant_term(number: float) -> VectorTerm:
    """Return the term that equals `number` for every binding."""
    return VectorTerm(np.array([number]))


def build_arithmetic_term(operator: str, *operands: Term) -> Term:
    """Return `operator` applied to `operands`, precomputed as a vector if it depends on at most one variable."""
    term = ArithmeticTerm(operator, operands)
    vectors = [operand.numbers for operand in operands if isinstance(operand, VectorTerm)]
    if len(vectors) < len(operands) or len(term.variables) > 1:
        return term
    return VectorTerm(term.apply_operator(*vectors), *term.variables)


def _mask_overflow(numbers: Float64Array) -> Float64Array:
    return np.where(np.abs(numbers) < _MAX_MAGNITUDE, numbers, np.nan)


_OPERATORS: dict[str, Callable[..., Float64Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": lambda left, right: _mask_overflow(left * right),
    "/": lambda left, right: _mask_overflow(left / right),
    "abs": np.abs,
}


@jit_kernel
def _compute_dense_distances(
    points: PointArray, first: Int64Array, second: Int64Array, distances: Float64Array
) -> None:
    """Write the Euclidean distance between the `points` of each pair to `distances`."""
    for pair in range(len(distances)):
        squared_distance = 0.0
        for axis in range(points.shape[1]):
            difference = np.float64(points[first[pair], axis]) - points[second[pair], axis]
            squared_distance += difference * difference
        distances[pair] = math.sqrt(squared_distance)


@jit_kernel
def _compute_sparse_distances(
    offsets: Int64Array,
    axes: Int64Array,
    values: Float64Array,
    first: Int64Array,
    second: Int64Array,
    distances: Float64Array,
) -> None:
    """Write the Euclidean distance of each pair of rows of a CSR matrix with sorted `axes` to `distances`."""
    for pair in range(len(distances)):
        left, left_end = offsets[first[pair]], offsets[first[pair] + 1]
        right, right_end = offsets[second[pair]], offsets[second[pair] + 1]
        squared_distance = 0.0
        while left < left_end or right < right_end:
            has_left = left < left_end and (right == right_end or axes[left] <= axes[right])
            has_right = right < right_end and (left == left_end or axes[right] <= axes[left])
            difference = (values[left] if has_left else 0.0) - (values[right] if has_right else 0.0)
            squared_distance += difference * difference
            left += has_left
            right += has_right
        distances[pair] = math.sqrt(squared_distance)
