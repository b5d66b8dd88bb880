"""The base of constraints that range over whole clusters or over many rows at once."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from clp.numerics.array_types import BoolArray, Int64Array
from clp.problem.constraints import HARD


class GlobalViolation(NamedTuple):
    """How far a clustering is from satisfying one global constraint."""

    violation_count: int  # the clusters or rows that violate it; 0 exactly when it is satisfied
    amount: float  # a soft constraint costs its weight times this


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class GlobalConstraint:
    """A constraint that is not a link, a group, a label constraint or a linear limit.

    Each subclass has an evaluator in `clp.evaluation`, a term in the annealer and a CP-SAT encoder.
    """

    violation_noun: ClassVar[str] = "cluster"  # what the evaluator's violation count counts

    statement: int  # an index into `Problem.statements`
    weight: float = HARD  # the cost, in units, of each unit of violation

    @property
    def is_hard(self) -> bool:
        return self.weight == HARD

    def select_rows(self, row_mask: BoolArray) -> Self:
        """Return this constraint on the rows in `row_mask`, shape (n_rows,), renumbered in order.

        Raises `NotImplementedError` if the constraint has no meaning on a subset of the rows.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot be restricted to a subset of the rows")

    @property
    def fact_count(self) -> int:
        """The number of independent parts, such as one per row. A conflict cites only the parts that it needs."""
        return 1

    def select_facts(self, indices: Int64Array) -> Self:
        """Return the constraint that consists of the parts `indices`, which are ascending and not empty."""
        return self

    def get_fact_rows(self, index: int) -> tuple[int, ...]:
        """Return the rows that a conflict names when it cites the part `index`."""
        return ()
