"""Alternative limits: each non-empty cluster pays for the alternative that it violates least.

An alternative is a list of *forms*. A form bounds a sum over the cluster's blocks, or its number of distinct keys.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.graph.linear_limits import build_linear_limits
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.jit import jit_internal, to_int64
from clp.problem.composition import DistinctLimit, LimitDisjunction
from clp.problem.definition import OUTLIER, Problem
from clp.problem.limits import Limit
from clp.solvers.annealing.incidences import (
    Incidences,
    add_incidence,
    build_incidences,
    count_blocks,
    get_entry_range,
    has_key,
)
from clp.solvers.annealing.kinds.limits import compute_limit_scales
from clp.solvers.annealing.partition import Partition, add_work, append_zero_row, count_rows_after
from clp.solvers.annealing.penalties import adapt_weight

_EVERY_CLUSTER = -1


class Disjunctions(NamedTuple):
    is_used: bool
    alternative_offsets: Int64Array  # per disjunction, into `form_offsets`
    form_offsets: Int64Array  # per alternative, into the forms
    clusters: Int64Array  # per disjunction, the cluster that it applies to, or `_EVERY_CLUSTER`
    is_hard: BoolArray  # per disjunction
    penalty_weights: Float64Array  # (k, disjunctions)
    coefficients: Float64Array  # (blocks + 1, forms); zero for a form that counts keys
    lower_bounds: Float64Array  # per form
    upper_bounds: Float64Array
    scales: Float64Array  # per form, what converts an excess to a cost, or to a number of typical blocks
    incidences: Incidences
    form_of_key: Int64Array
    totals: Float64Array  # (k, forms)
    proposed_totals: Float64Array  # (1, forms), a buffer


class _Form(NamedTuple):
    coefficients: Float64Array  # per block
    lower_bound: float
    upper_bound: float
    scale: float


def build_disjunctions(problem: Problem, blocks: Blocks, k: int, unit: float) -> Disjunctions:
    constraints = [item for item in problem.global_constraints if isinstance(item, LimitDisjunction)]
    forms: list[_Form] = []
    form_offsets = [0]
    key_columns = []
    form_of_key: list[int] = []
    for constraint in constraints:
        for limit in constraint.alternatives:
            if isinstance(limit, DistinctLimit):
                code_count = int(limit.codes.max()) + 1
                key_columns.append((limit.codes, code_count))
                form_of_key += [len(forms)] * code_count
                scale = 1.0 if constraint.is_hard else unit * constraint.weight
                forms.append(_Form(np.zeros(len(blocks)), limit.lower_bound, limit.upper_bound, scale))
            else:
                forms += _build_linear_forms(replace(limit, weight=constraint.weight), problem, blocks, unit)
            form_offsets.append(len(forms))
    coefficients = np.array([form.coefficients for form in forms]).reshape(len(forms), len(blocks))
    clusters = [_EVERY_CLUSTER if constraint.cluster is None else constraint.cluster for constraint in constraints]
    return Disjunctions(
        is_used=bool(constraints),
        alternative_offsets=np.cumsum([0] + [len(constraint.alternatives) for constraint in constraints]),
        form_offsets=np.array(form_offsets),
        clusters=np.array(clusters, np.int64),
        is_hard=np.array([constraint.is_hard for constraint in constraints], np.bool_),
        penalty_weights=np.ones((k, len(constraints))),
        coefficients=append_zero_row(coefficients.T),
        lower_bounds=np.array([form.lower_bound for form in forms], np.float64),
        upper_bounds=np.array([form.upper_bound for form in forms], np.float64),
        scales=np.array([form.scale for form in forms], np.float64),
        incidences=build_incidences(key_columns, blocks, k),
        form_of_key=np.array(form_of_key, np.int64),
        totals=np.zeros((k, len(forms))),
        proposed_totals=np.zeros((1, len(forms))),
    )


def _build_linear_forms(limit: Limit, problem: Problem, blocks: Blocks, unit: float) -> list[_Form]:
    """Return forms whose floating-point bounds imply `limit`. There are none if no cluster can violate it."""
    linear_limits = build_linear_limits(replace(problem, k=1, limits=(limit,)), blocks).tighten_bounds()
    lower_bounds, upper_bounds = linear_limits.lower_bounds[:, 0], linear_limits.upper_bounds[:, 0]
    scales = compute_limit_scales(linear_limits, unit)
    return list(map(_Form, linear_limits.coefficients.T, lower_bounds, upper_bounds, scales, strict=True))


@jit_internal
def _compute_violation(disjunctions: Disjunctions, index: int, totals: Float64Array, row: int) -> float:
    """Return the smallest scaled violation among the alternatives of disjunction `index`, for `totals[row]`."""
    min_violation = np.inf
    for alternative in range(disjunctions.alternative_offsets[index], disjunctions.alternative_offsets[index + 1]):
        violation = 0.0
        for form in range(disjunctions.form_offsets[alternative], disjunctions.form_offsets[alternative + 1]):
            total = totals[row, form]
            excess = max(disjunctions.lower_bounds[form] - total, total - disjunctions.upper_bounds[form], 0.0)
            violation += disjunctions.scales[form] * excess
        min_violation = min(min_violation, violation)
    return min_violation


@jit_internal
def compute_disjunction_cost(
    disjunctions: Disjunctions, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    proposed_totals, incidences = disjunctions.proposed_totals, disjunctions.incidences
    for form in range(len(disjunctions.scales)):
        change = disjunctions.coefficients[entering, form] - disjunctions.coefficients[leaving, form]
        proposed_totals[0, form] = disjunctions.totals[cluster, form] + change
    start, end = get_entry_range(incidences, entering)
    for entry in range(start, end):
        key = incidences.keys[entry]
        if count_blocks(incidences, key, cluster) == 0:
            proposed_totals[0, disjunctions.form_of_key[key]] += 1
    start, end = get_entry_range(incidences, leaving)
    for entry in range(start, end):
        key = incidences.keys[entry]
        if count_blocks(incidences, key, cluster) == 1 and not has_key(incidences, entering, key):
            proposed_totals[0, disjunctions.form_of_key[key]] -= 1
    add_work(partition, 15 + 10 * len(disjunctions.scales) + 30 * (end - start))

    cost = penalty = 0.0
    for index in range(len(disjunctions.clusters)):
        if disjunctions.clusters[index] != _EVERY_CLUSTER and disjunctions.clusters[index] != cluster:
            continue
        change = 0.0
        if count_rows_after(partition, cluster, entering, leaving) > 0:
            change += _compute_violation(disjunctions, index, proposed_totals, to_int64(0))
        if partition.row_counts[cluster] > 0:
            change -= _compute_violation(disjunctions, index, disjunctions.totals, cluster)
        if disjunctions.is_hard[index]:
            penalty += disjunctions.penalty_weights[cluster, index] * change
        else:
            cost += change
    return cost, penalty


@jit_internal
def apply_disjunction_move(disjunctions: Disjunctions, block: int, source: int, target: int) -> None:
    incidences = disjunctions.incidences
    for cluster, sign in ((source, -1.0), (target, 1.0)):
        if cluster == OUTLIER:
            continue
        for form in range(len(disjunctions.scales)):
            disjunctions.totals[cluster, form] += sign * disjunctions.coefficients[block, form]
        for entry in range(incidences.offsets[block], incidences.offsets[block + 1]):
            key = incidences.keys[entry]
            disjunctions.totals[cluster, disjunctions.form_of_key[key]] += add_incidence(incidences, key, cluster, sign)


@jit_internal
def measure_disjunctions(disjunctions: Disjunctions, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for cluster in range(partition.k):
        for index in range(len(disjunctions.clusters)):
            amount = 0.0
            is_selected = disjunctions.clusters[index] == _EVERY_CLUSTER or disjunctions.clusters[index] == cluster
            if is_selected and partition.row_counts[cluster] > 0:
                amount = _compute_violation(disjunctions, index, disjunctions.totals, cluster)
            if disjunctions.is_hard[index]:
                violation += amount
                weight = disjunctions.penalty_weights[cluster, index]
                disjunctions.penalty_weights[cluster, index] = adapt_weight(partition, weight, cluster, amount > 0)
            else:
                cost += amount
    add_work(partition, 8 * disjunctions.totals.size)
    return cost, violation
