"""The `size`, `count` and `sum` limits of a problem as fixed bounds on a few columns of integers."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.rationals import ExactFloat
from clp.problem.definition import Problem
from clp.problem.limits import Limit


@dataclass(frozen=True, slots=True, eq=False)
class Resources:
    """A resource is the numerators of a limit's values, whose partial sums are exact in floating point up to 2**53."""

    values: list[Float64Array]  # per resource, shape (n_rows,)
    limits: list[Limit]  # with their bounds and steps in the units of `values`
    resource_of_limit: list[int]

    @staticmethod
    def from_problem(problem: Problem) -> Resources:
        resources = Resources([], [], [])
        found: dict[int, tuple[int, int]] = {}  # by the identity of a limit's values: the resource and its denominator
        for limit in problem.limits:
            if id(limit.values) not in found:
                values, denominator = limit.values, 1
                if limit.kind == "sum":
                    exact_values = limit.exact_values
                    values, denominator = exact_values.numerators.astype(np.float64), exact_values.denominator
                found[id(limit.values)] = len(resources.values), denominator
                resources.values.append(values)
            resource, denominator = found[id(limit.values)]
            lower_bound, upper_bound = (
                float(bound) if math.isinf(bound) else ExactFloat(Fraction(bound) * denominator)
                for bound in limit.compute_exact_bounds(problem.n_rows, problem.k)
            )
            scaled_limit = replace(
                limit,
                kind="size" if limit.kind == "balanced" else limit.kind,
                values=resources.values[resource],
                lower_bound=lower_bound,
                upper_bound=upper_bound,
                step=limit.step * denominator,
                rationals=None,
                balance=None,
            )
            resources.limits.append(scaled_limit)
            resources.resource_of_limit.append(resource)
        return resources

    def compute_loads(self, labels: Int32Array, k: int, rows: Int64Array | slice = slice(None)) -> Float64Array:
        """Return each resource's total per cluster, shape (resources, k), over `rows`, which have the `labels`."""
        return np.array([np.bincount(labels, values[rows], k) for values in self.values]).reshape(-1, k)

    def build_limits(self, values: list[Float64Array]) -> tuple[Limit, ...]:
        """Return the limits on other rows, which have the `values` of each resource."""
        return tuple(
            replace(limit, values=values[resource])
            for limit, resource in zip(self.limits, self.resource_of_limit, strict=True)
        )
