"""A bound on the number of rows that leave their previous cluster."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.global_constraints import GlobalConstraint


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class MoveLimit(GlobalConstraint):
    """At most `max_moves` rows are outside their previous cluster. Each further row is one unit of violation."""

    violation_noun: ClassVar[str] = "row"

    previous_labels: Int32Array  # per row, an index into `Problem.names`, or -1 for a row that may go anywhere
    max_moves: int

    def select_rows(self, row_mask: BoolArray) -> Self:
        return replace(self, previous_labels=self.previous_labels[row_mask])
