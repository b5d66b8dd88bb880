"""Linear limits on the size, sum, mean or share of a cluster."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from clp.numerics.array_types import BoolArray, Float64Array
from clp.numerics.rationals import ExactFloat, Rational, RationalArray, format_rational, to_rational
from clp.problem.constraints import HARD

LimitKind = Literal["size", "balanced", "sum", "count", "mean", "share"]


class Balance(NamedTuple):
    """Bounds around the average per cluster of a size, count or sum, which depends on k."""

    total: Fraction  # over all rows
    tolerance: Fraction | None  # None means 0, except that a count may be rounded either way
    is_relative: bool  # `tolerance` is a fraction of the average
    k: int = 0  # the cluster count that the limit's bounds were computed for


@dataclass(frozen=True, slots=True, eq=False)
class Limit:
    """`lower_bound <= sum(values) <= upper_bound` over a cluster's rows.

    With `denominators`, both bounds are multiplied by their sum over the cluster. The floating-point fields
    guide heuristics. Whether a limit is satisfied is decided on `exact_values` and
    `compute_exact_bounds`, so a bound that is not a short decimal must be an `ExactFloat`.
    """

    statement: int
    kind: LimitKind
    subject: str  # what is limited, as written: `size`, `sum(demand)`
    values: Float64Array  # per row; 0 where the cell is missing
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    denominators: Float64Array | None = None  # for a mean or a share: 1 per row, or 0 where the cell is missing
    cluster: int | None = None  # an index into `Problem.names`, or None for every cluster
    weight: float = HARD
    step: float = 1.0  # a soft limit costs its weight for each step over or under
    rationals: RationalArray | None = None  # `values` without rounding, unless `from_floats` recovers them
    balance: Balance | None = None  # the source of the bounds; `Problem` recomputes them for its k

    @property
    def exact_values(self) -> RationalArray:
        return self.rationals or RationalArray.from_floats(self.values)

    @property
    def is_hard(self) -> bool:
        return self.weight == HARD

    def recompute_balance(self, k: int) -> Limit:
        """Return this limit with the bounds that `balance` gives for `k` clusters."""
        balance = self.balance
        if balance is None or balance.k == k:
            return self
        average = balance.total / k
        margin = (balance.tolerance or 0) * (abs(average) if balance.is_relative else 1)
        lower_bound: float
        upper_bound: float
        if self.kind == "sum":
            lower_bound, upper_bound = ExactFloat(average - margin), ExactFloat(average + margin)
        elif balance.tolerance is None:
            lower_bound, upper_bound = float(math.floor(average)), float(math.ceil(average))
        else:
            lower_bound, upper_bound = float(math.ceil(average - margin)), float(math.floor(average + margin))
        if math.isinf(self.lower_bound) != math.isinf(self.upper_bound):  # one side of a limit stays one-sided
            lower_bound = -math.inf if math.isinf(self.lower_bound) else lower_bound
            upper_bound = math.inf if math.isinf(self.upper_bound) else upper_bound
        return replace(self, lower_bound=lower_bound, upper_bound=upper_bound, balance=balance._replace(k=k))

    def select_rows(self, row_mask: BoolArray) -> Limit:
        """Return this limit on the rows in `row_mask`. Bounds that came from `balance` keep their values."""
        return replace(
            self,
            values=self.values[row_mask],
            denominators=None if self.denominators is None else self.denominators[row_mask],
            rationals=self.exact_values.take(row_mask) if self.kind in ("sum", "mean") else None,
            balance=None,
        )

    def compute_bounds(self, row_count: int, k: int) -> tuple[float, float]:
        """Return the lower and upper bound. For `balanced`, they follow from `row_count`, which excludes outliers."""
        if self.kind == "balanced":
            return row_count // k, -(-row_count // k)
        return self.lower_bound, self.upper_bound

    def compute_exact_bounds(self, row_count: int, k: int) -> tuple[Rational, Rational]:
        """Return the result of `compute_bounds` as fractions."""
        lower_bound, upper_bound = self.compute_bounds(row_count, k)
        return to_rational(lower_bound), to_rational(upper_bound)

    def format_amount(self, amount: Rational, digits: int, *references: Rational) -> str:
        """Format `amount` to `digits` significant digits, or more to tell it from the bounds and `references`."""
        references += (to_rational(self.lower_bound), to_rational(self.upper_bound))
        if self.kind == "share":
            return format_rational(100 * amount, digits, [100 * reference for reference in references]) + "%"
        return format_rational(amount, digits, references)

    def measure_rows(self, rows: NDArray[Any]) -> Fraction:
        """Return the exact sum, mean or share of `rows`, a mask or indices. The mean of no values is 0."""
        divisor = 1 if self.denominators is None else max(int(self.denominators[rows].sum()), 1)
        return self.exact_values.take(rows).sum() / divisor


def is_monotone_upper_limit(limit: Limit) -> bool:
    """Return whether `limit` only bounds a non-negative sum from above, so that it can be checked per merge."""
    return (
        limit.kind != "balanced"
        and limit.balance is None
        and limit.denominators is None
        and limit.lower_bound <= float(limit.values.min())
        and bool((limit.values >= 0).all())
    )
