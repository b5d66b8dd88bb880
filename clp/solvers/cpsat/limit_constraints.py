"""Limits and outliers at block level: their penalties and their CP-SAT encoding.

Hard limits are encoded exactly. Rounding to integers only relaxes a soft limit, so lower bounds remain valid.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.evaluation.limits import compute_limit_excess
from clp.graph.contraction import Contraction
from clp.graph.linear_limits import IntegerLimit, LinearLimits, build_linear_limits
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.rationals import pack_integers, sum_by_label
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.problem.limits import Limit
from clp.solvers.cpsat.linear_sums import MAX_INTEGER_TOTAL, constrain_nonpositive
from clp.solvers.cpsat.model_builder import CpSatModelBuilder

_EXCESS_RESOLUTION = 2.0**30  # the incumbent's cost, in units of a soft limit's excess variable


class _Inequalities(NamedTuple):
    """One inequality `variables[c] @ coefficients <= 0` per cluster c."""

    weight: float
    variables: Int64Array
    coefficients: Int64Array
    hint_sums: Int64Array  # the left-hand sides at the solution hint
    enforcement_literals: Int64Array | None


@dataclass(frozen=True, slots=True, eq=False)
class LimitConstraints:
    """Limits for labels per block. A cluster has the limits of the name whose anchor it contains."""

    linear_limits: LinearLimits
    anchors: Int32Array
    row_counts: Float64Array  # per block
    is_outlier_candidate: BoolArray  # per block: a single row that no hard constraint protects
    max_outliers: int = 0
    balance_limits: tuple[Limit, ...] = ()  # not in `linear_limits`, since their bounds depend on the outlier count
    unit: float = 0.0

    @staticmethod
    def from_contraction(contraction: Contraction) -> LimitConstraints:
        """Return constraints that suffice to decide the feasibility of a problem without outliers."""
        blocks = contraction.blocks
        is_outlier_candidate = np.zeros(len(blocks), np.bool_)
        return LimitConstraints(contraction.linear_limits, blocks.anchors, blocks.row_counts, is_outlier_candidate)

    @staticmethod
    def from_problem(problem: Problem, contraction: Contraction) -> LimitConstraints:
        """Return the constraints of `problem`, including its outliers and penalty unit."""
        blocks = contraction.blocks
        constraints = replace(LimitConstraints.from_contraction(contraction), unit=problem.unit or 0.0)
        if not problem.max_outliers:
            return constraints
        constraints.is_outlier_candidate[blocks.block_of_row[~find_protected_rows(problem)]] = True
        fixed_limits = tuple(limit for limit in problem.limits if limit.kind != "balanced")
        return replace(
            constraints,
            linear_limits=build_linear_limits(replace(problem, limits=fixed_limits, max_outliers=0), blocks),
            max_outliers=problem.max_outliers,
            balance_limits=tuple(limit for limit in problem.limits if limit.kind == "balanced"),
        )

    @property
    def k(self) -> int:
        return self.linear_limits.lower_bounds.shape[1]

    @property
    def has_hard_limits(self) -> bool:
        return bool((self.linear_limits.weights == HARD).any()) or any(limit.is_hard for limit in self.balance_limits)

    @property
    def terms_per_variable(self) -> int:
        """The approximate number of terms that `add_limit_constraints` adds per membership variable."""
        return 2 * (len(self.linear_limits) + len(self.balance_limits))

    def merge_blocks(self, group_of_block: Int64Array, group_count: int) -> LimitConstraints:
        """Return the constraints on `group_count` merged blocks. Blocks in group `OUTLIER` are fixed as outliers."""
        sums = [
            _sum_by_group(group_of_block, values, group_count)
            for values in (self.row_counts, ~self.is_outlier_candidate, *self.linear_limits.coefficients.T)
        ]
        row_counts, protected_counts = sums[:2]
        integers = tuple(
            limit and limit._replace(coefficients=sum_by_label(group_of_block, limit.coefficients, group_count))
            for limit in self.linear_limits.integers
        )
        return replace(
            self,
            linear_limits=replace(self.linear_limits, coefficients=np.column_stack(sums)[:, 2:], integers=integers),
            anchors=group_of_block[self.anchors].astype(np.int32),
            row_counts=row_counts,
            is_outlier_candidate=(row_counts == 1) & (protected_counts == 0),
            max_outliers=self.max_outliers - int(np.count_nonzero(group_of_block == OUTLIER)),
        )

    def get_coefficients(self, resource: int) -> NDArray[Any]:
        """Return the per-block coefficients of `resource`: exact integers if the floats are rounded, else floats."""
        integer_limit = self.linear_limits.rounded.get(resource)
        return self.linear_limits.coefficients[:, resource] if integer_limit is None else integer_limit.coefficients

    def compute_resource_penalties(self, resource: int, totals: NDArray[Any], name_indices: Int64Array) -> Float64Array:
        """Return the penalties of clusters with `totals` of `get_coefficients(resource)`; name index -1 is unnamed."""
        limits = self.linear_limits
        if (integer_limit := limits.rounded.get(resource)) is not None:
            return np.where(integer_limit.mark_violations(totals, name_indices), HARD, 0.0)
        surplus = totals - limits.upper_bounds[resource, name_indices]
        deficit = limits.lower_bounds[resource, name_indices] - totals
        return self._penalize_excess(np.maximum(surplus, deficit), limits.weights[resource])

    def compute_penalties(self, labels: Int32Array | Int64Array) -> Float64Array:
        """Return each cluster's limit penalty, shape (k,); infinite if the cluster violates a hard limit."""
        k = self.k
        name_indices = np.full(k, -1)
        name_indices[labels[self.anchors]] = np.arange(len(self.anchors))
        penalties = np.zeros(k)
        for resource in range(len(self.linear_limits)):
            totals = sum_by_label(labels, self.get_coefficients(resource), k)
            penalties += self.compute_resource_penalties(resource, totals, name_indices)
        for limit in self.balance_limits:
            row_labels = np.repeat(labels, self.row_counts.astype(np.int64)).astype(np.int32)
            global_limit = replace(limit, values=np.ones(len(row_labels)), cluster=None)
            is_applicable = limit.cluster is None or name_indices == limit.cluster
            excess = np.abs(compute_limit_excess(global_limit, row_labels, k)) * is_applicable
            penalties += self._penalize_excess(excess, limit.weight)
        return penalties

    def _penalize_excess(self, excess: Float64Array, weight: float) -> Float64Array:
        return np.where(excess > 0, HARD if weight == HARD else excess * (weight * self.unit), 0.0)

    def add_outlier_variables(self, model: CpSatModelBuilder, labels: Int32Array | None) -> Int64Array:
        """Return one Boolean variable per block that is true for an outlier, with `labels` as the hint."""
        is_candidate = self.is_outlier_candidate
        outlier_variables = np.full(len(is_candidate), model.add_constant(0))
        if self.max_outliers:
            hint = None if labels is None else labels[is_candidate] == OUTLIER
            outlier_variables[is_candidate] = model.add_variables(np.ones(is_candidate.sum()), hint=hint)
            model.add_linear_constraints(outlier_variables[is_candidate], 1, upper_bound=self.max_outliers)
        return outlier_variables

    def add_limit_constraints(
        self,
        model: CpSatModelBuilder,
        membership: Int64Array,
        active_literals: Int64Array,
        hint: BoolArray | None,
        objective_scale: float = 0.0,
        scaled_hint_cost: float = 0,
    ) -> tuple[Int64Array, Int64Array, Int64Array]:
        """Add the limits of each cluster whose entry of `active_literals` is true.

        `membership` holds Boolean variables of shape (clusters, blocks). Soft limits are added only if
        `objective_scale`, the integer objective per unit of cost, is nonzero; `scaled_hint_cost` is the integer
        objective at `hint`. Returns their objective terms: variables, coefficients, and values at `hint`.
        """
        excess_coefficient = math.ceil(scaled_hint_cost / _EXCESS_RESOLUTION) or 1
        hint_values = np.zeros(membership.shape, np.int64) if hint is None else hint.astype(np.int64)
        for integer_limit in filter(None, self.linear_limits.integers):
            literals = np.column_stack([membership, active_literals])
            self._add_hard_limit(model, integer_limit, literals, None if hint is None else hint_values)
        excess_terms = [np.empty((2, 0), np.int64)]
        excess_scale = self.unit * objective_scale / excess_coefficient
        inequalities = self._iterate_inequalities(model, membership, active_literals, hint_values, excess_scale)
        for weight, variables, coefficients, hint_sums, conditions in inequalities:
            if weight != HARD:
                excess_hint = np.maximum(hint_sums, 0)
                excess = model.add_variables(np.maximum(excess_hint, 2 * _EXCESS_RESOLUTION), hint=excess_hint)
                variables = np.column_stack([variables, excess])
                coefficients = np.append(coefficients, -1)
                excess_terms.append(np.stack([excess, excess_hint]))
            model.add_linear_constraints(variables, coefficients, upper_bound=0, enforcement_literals=conditions)
        excess_variables, excess_hints = np.concatenate(excess_terms, axis=1)
        return excess_variables, np.full(len(excess_variables), excess_coefficient), excess_hints

    def _add_hard_limit(
        self, model: CpSatModelBuilder, limit: IntegerLimit, literals: Int64Array, hint: Int64Array | None
    ) -> None:
        """Bound each cluster's total exactly. A row of `literals` is a cluster's membership and active literal."""
        literal_hints = None if hint is None else np.column_stack([hint, hint.any(axis=1)])
        for values, bounds in ((limit.coefficients, limit.upper_bounds), (-limit.coefficients, -limit.lower_bounds)):
            if bounds.min() < math.inf:
                capacities = np.minimum(bounds, np.array(int(values[values > 0].sum()), object))
                coefficients = np.append(values.astype(object), -capacities[-1:])
                coefficients[self.anchors] -= (capacities - capacities[-1:])[: len(self.anchors)]
                constrain_nonpositive(model, literals, pack_integers(coefficients), literal_hints)

    def _iterate_inequalities(
        self,
        model: CpSatModelBuilder,
        membership: Int64Array,
        active_literals: Int64Array,
        hint: Int64Array,
        excess_scale: float,
    ) -> Iterator[_Inequalities]:
        """Yield each side of the soft linear limits and of the balance limits."""
        limits = self.linear_limits
        active_hint = hint.any(axis=1)
        for values, lower_bounds, upper_bounds, weight in zip(
            limits.coefficients.T, limits.lower_bounds, limits.upper_bounds, limits.weights, strict=True
        ):
            if weight == HARD or not excess_scale:
                continue
            empty_cluster_excess = max(lower_bounds.max(), -upper_bounds.min(), 0.0)
            max_scale = MAX_INTEGER_TOTAL / (np.abs(values).sum() + empty_cluster_excess + 1)
            scale = min(max_scale, weight * excess_scale)
            rounded = np.rint(values * scale)
            rounding_error = np.abs(rounded - values * scale).sum()
            for signed_values, bounds in ((rounded, upper_bounds), (-rounded, -lower_bounds)):
                if bounds.min() < np.inf:
                    capacities = np.ceil(bounds * scale + rounding_error)
                    capacities = np.minimum(capacities, np.maximum(signed_values, 0).sum())
                    coefficients = np.append(signed_values, -capacities[-1]).astype(np.int64)
                    coefficients[self.anchors] -= (capacities - capacities[-1]).astype(np.int64)[: len(self.anchors)]
                    hint_sums = np.column_stack([hint, active_hint]).astype(np.int64) @ coefficients
                    variables = np.column_stack([membership, active_literals])
                    yield _Inequalities(weight, variables, coefficients, hint_sums, None)
        row_counts = self.row_counts.astype(np.int64)
        for limit in self.balance_limits:
            if not (limit.is_hard or excess_scale):
                continue
            multiplier = 1 if limit.is_hard else int(min(limit.weight * excess_scale, 2 * _EXCESS_RESOLUTION))
            if limit.cluster is None:
                conditions, condition_hint = active_literals, active_hint
            else:
                anchor = self.anchors[limit.cluster]
                conditions, condition_hint = membership[:, anchor], hint[:, anchor].astype(np.bool_)
            bound_hints = limit.compute_bounds(int((hint @ row_counts).sum()), self.k)
            for sign, bound_hint in zip((-1, 1), bound_hints, strict=True):
                # The number of clustered rows divided by k, rounded down or up.
                size_bound = model.add_variables(row_counts.sum(), hint=bound_hint)
                division_coefficients = -sign * np.append(np.tile(row_counts, len(active_literals)), -self.k)
                model.add_linear_constraints(np.append(membership, size_bound), division_coefficients, 0, self.k - 1)
                variables = np.column_stack([membership, np.full(len(active_literals), size_bound)])
                coefficients = sign * multiplier * np.append(row_counts, -1)
                hint_sums = sign * multiplier * (hint @ row_counts - int(bound_hint)) * condition_hint
                yield _Inequalities(limit.weight, variables, coefficients, hint_sums, conditions)


def _sum_by_group(groups: Int32Array | Int64Array, values: NDArray[Any], group_count: int) -> Float64Array:
    """Return the sum of `values` per group, excluding group `OUTLIER`."""
    return np.bincount(groups - OUTLIER, values, group_count + 1)[1:].astype(np.float64)
