"""Global constraints on the composition of clusters: alternative limits, distinct values and spread."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.limits import Limit


@dataclass(frozen=True, slots=True, eq=False)
class DistinctLimit:
    """Bounds on the number of different `codes` in a cluster."""

    codes: Int32Array  # per row, a value's index, or -1 for a row that does not count
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    subject: str = "distinct"  # the quantity as written

    def select_rows(self, row_mask: BoolArray) -> Self:
        return replace(self, codes=self.codes[row_mask])


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LimitDisjunction(GlobalConstraint):
    """Each cluster satisfies at least one of `alternatives`. Its violation is the smallest of theirs, in steps."""

    alternatives: tuple[Limit | DistinctLimit, ...]  # a `Limit` here has this weight and no cluster
    cluster: int | None = None  # an index into `Problem.names`, or None for every cluster

    def select_rows(self, row_mask: BoolArray) -> Self:
        return replace(self, alternatives=tuple(limit.select_rows(row_mask) for limit in self.alternatives))


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class SpreadLimit(GlobalConstraint):
    """Bounds on the number of clusters that hold a row of a group. An outlier is in no cluster."""

    violation_noun: ClassVar[str] = "group"

    groups: Int32Array  # per row, its group from 0 to `group_count` - 1, or -1
    group_count: int
    lower_bound: float = -math.inf
    upper_bound: float = math.inf

    def select_rows(self, row_mask: BoolArray) -> Self:
        return replace(self, groups=self.groups[row_mask])
