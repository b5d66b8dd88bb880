"""Grounded constraints on rows, each with the index of its statement.

A weight is the cost of violating the constraint, as a multiple of `Problem.unit`; `HARD` forbids a violation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from clp.diagnostics.errors import Span
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray

HARD = math.inf

StatementKind = Literal["link", "link_table", "seed", "rule", "label_rule", "limit", "global"]


def convert_confidence_to_weight(confidence: ArrayLike) -> Any:
    """Return the weight for the probability `confidence`: 0.5 gives 0, 0.9 gives 1, 1 is hard."""
    probability = np.asarray(confidence, np.float64)
    with np.errstate(divide="ignore"):
        return np.log(probability / (1 - probability)) / math.log(9)


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """The source of one or more constraints. A whole link table is one statement."""

    kind: StatementKind
    span: Span
    text: str
    weight: float = HARD
    table_file: str | None = None  # the file that its constraints' `lines` refer to, if not the span's
    format_evidence: Callable[[Sequence[int]], str] | None = None  # the cells that made a rule fire for these rows
    is_required: bool = False  # `--relax` never removes its hard constraints

    @property
    def file(self) -> str:
        return self.table_file or self.span.file


@dataclass(frozen=True, slots=True, eq=False)
class _ConstraintArrays:
    """Parallel arrays with one entry per constraint."""

    weights: Float64Array
    statements: Int32Array  # indices into `Problem.statements`
    lines: Int32Array  # 1-based line numbers in the statement's `file`

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_hard(self) -> BoolArray:
        return self.weights == HARD

    def select_constraints(self, selection: Any) -> Self:
        """Return the constraints at `selection`, a mask, slice or index array."""
        return type(self)(**{field.name: getattr(self, field.name)[selection] for field in fields(self)})

    def concatenate_constraints(self, *others: Self) -> Self:
        """Return these constraints followed by `others`. A single non-empty operand is not copied."""
        parts = [part for part in (self, *others) if len(part)] or [self]
        if len(parts) == 1:
            return parts[0]
        arrays = {field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(self)}
        return type(self)(**arrays)


def _broadcast_argument(value: ArrayLike, count: int, dtype: type) -> Any:
    array: Any = np.asarray(value, dtype)
    return np.full(count, array) if array.ndim == 0 else np.require(array, requirements=["C", "W"])


@dataclass(frozen=True, slots=True, eq=False)
class Links(_ConstraintArrays):
    """Explicit pairs of rows, from link statements, from tables, and from rules that are not groups."""

    rows: Int32Array  # (links, 2)
    is_must_link: BoolArray  # a must-link, else a cannot-link

    @staticmethod
    def from_arrays(
        rows: ArrayLike = (),
        is_must_link: ArrayLike = True,
        weights: ArrayLike = HARD,
        statements: ArrayLike = 0,
        lines: ArrayLike = 1,
    ) -> Links:
        """Build links, broadcasting scalar arguments to the length of `rows`."""
        pairs = np.require(rows, np.int32, ["C", "W"]).reshape(-1, 2)
        count = len(pairs)
        return Links(
            _broadcast_argument(weights, count, np.float64),
            _broadcast_argument(statements, count, np.int32),
            _broadcast_argument(lines, count, np.int32),
            pairs,
            _broadcast_argument(is_must_link, count, np.bool_),
        )


@dataclass(frozen=True, slots=True, eq=False)
class LabelConstraints(_ConstraintArrays):
    """Constraints that a row is in (positive) or not in (negative) a named cluster, from seeds and `label` rules."""

    rows: Int32Array
    clusters: Int32Array  # indices into `Problem.names`, which are also the cluster numbers
    is_positive: BoolArray

    @staticmethod
    def from_arrays(
        rows: ArrayLike = (),
        clusters: ArrayLike = 0,
        is_positive: ArrayLike = True,
        weights: ArrayLike = HARD,
        statements: ArrayLike = 0,
        lines: ArrayLike = 1,
    ) -> LabelConstraints:
        """Build label constraints, broadcasting scalar arguments to the length of `rows`."""
        row_indices = np.array(rows, np.int32)
        count = len(row_indices)
        return LabelConstraints(
            _broadcast_argument(weights, count, np.float64),
            _broadcast_argument(statements, count, np.int32),
            _broadcast_argument(lines, count, np.int32),
            row_indices,
            _broadcast_argument(clusters, count, np.int32),
            _broadcast_argument(is_positive, count, np.bool_),
        )

    def compute_cluster_costs(self, k: int, unit: float) -> Float64Array:
        """Return each constraint's cost with its row in each cluster, shape (constraints, k); infinite if forbidden."""
        is_violated = (np.arange(k) == self.clusters[:, None]) != self.is_positive[:, None]
        penalties = np.multiply(self.weights, unit, out=np.full(len(self), HARD), where=~self.is_hard)
        return np.where(is_violated, penalties[:, None], 0.0)


@dataclass(frozen=True, slots=True, eq=False)
class GroupConstraints:
    """The pairs of one statement, stored implicitly as signed sets of rows.

    Two distinct rows are a pair when the `signs` of the sets that hold both add up to 1; they add up to 0 for
    all other rows. Equal keys give one set per key. Unequal keys are one set of all rows, minus one set per key.
    Only a hard statement whose signs are all 1 may hold a pair in several sets.
    """

    statement: int
    is_must_link: bool
    sets: RaggedArray
    signs: Int32Array  # per set
    # Per entry of `sets.indices`, the same for a row in all its sets; a pair weighs the mean of its two rows'.
    # None when the statement is hard.
    weights: Float64Array | None = None
    # For a hard `same` with negative signs: a subset of its pairs, (n, 2), with the same connected components.
    spanning_pairs: Int32Array | None = None

    @property
    def is_hard(self) -> bool:
        return self.weights is None

    @property
    def has_only_positive_sets(self) -> bool:
        """Whether every two rows of a set are a pair."""
        return bool((self.signs == 1).all())
