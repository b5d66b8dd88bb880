"""Linear limits: bounds on a sum over each cluster's blocks. A cluster that is empty, and may be, is exempt."""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.linear_limits import LinearLimits
from clp.numerics.array_types import BoolArray, Float64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work, append_zero_row, count_rows_after
from clp.solvers.annealing.penalties import adapt_weight

_LOWER, _UPPER, _LOWER_WEIGHT, _UPPER_WEIGHT, _TOTAL = range(5)
_MAX_SCANNED_BLOCKS = 2_048


class Limits(NamedTuple):
    is_used: bool
    coefficients: Float64Array  # (blocks + 1, resources)
    is_hard: BoolArray  # per resource
    scales: Float64Array  # per resource, what converts an excess to a cost, or to a number of typical blocks
    cells: Float64Array  # (k, resources, 5): the two bounds, their penalty weights, and the cluster's total


def compute_limit_scales(linear_limits: LinearLimits, unit: float) -> Float64Array:
    """Return, per resource, what converts an excess to a cost if it is soft, else to a number of typical blocks."""
    coefficients, is_hard = linear_limits.coefficients, linear_limits.weights == HARD
    magnitudes = np.abs(coefficients).sum(axis=0) / np.maximum(np.count_nonzero(coefficients, axis=0), 1)
    scales = 1 / np.where(magnitudes > 0, magnitudes, 1)
    scales[~is_hard] = unit * linear_limits.weights[~is_hard]
    return scales


def build_limits(linear_limits: LinearLimits, k: int, unit: float, row_penalty: float) -> Limits:
    """`row_penalty` is the violation that a hard limit reports for an excess of one typical block."""
    coefficients, is_hard = linear_limits.coefficients, linear_limits.weights == HARD
    cells = np.ones((k, len(linear_limits), 5))
    cells[..., _LOWER], cells[..., _UPPER] = linear_limits.lower_bounds.T[:k], linear_limits.upper_bounds.T[:k]
    cells[..., _TOTAL] = 0
    scales = compute_limit_scales(linear_limits, unit) * np.where(is_hard, row_penalty, 1.0)
    return Limits(bool(len(linear_limits)), append_zero_row(coefficients), is_hard, scales, cells)


@jit_inline
def get_limit_total(limits: Limits, cluster: int, resource: int) -> float:
    return limits.cells[cluster, resource, _TOTAL]


@jit_inline
def get_limit_margins(limits: Limits, cluster: int, resource: int) -> tuple[float, float]:
    """Return the least and the greatest change of the total of `cluster` after which its limit holds."""
    total = get_limit_total(limits, cluster, resource)
    return limits.cells[cluster, resource, _LOWER] - total, limits.cells[cluster, resource, _UPPER] - total


@jit_inline
def _weigh_excess(limits: Limits, cluster: int, resource: int, total: float) -> float:
    cells = limits.cells
    if total > cells[cluster, resource, _UPPER]:
        excess, weight = total - cells[cluster, resource, _UPPER], cells[cluster, resource, _UPPER_WEIGHT]
    else:
        excess, weight = cells[cluster, resource, _LOWER] - total, cells[cluster, resource, _LOWER_WEIGHT]
    return weight * max(excess, 0.0)


@jit_inline
def compute_limit_cost(
    limits: Limits, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    applies_before = partition.is_required[cluster] | (partition.row_counts[cluster] > 0)
    applies_after = partition.is_required[cluster] | (count_rows_after(partition, cluster, entering, leaving) > 0)
    cost = penalty = 0.0
    for resource in range(len(limits.scales)):
        total = limits.cells[cluster, resource, _TOTAL]
        change = limits.coefficients[entering, resource] - limits.coefficients[leaving, resource]
        if change == 0 and applies_before == applies_after:
            continue
        before = _weigh_excess(limits, cluster, resource, total) if applies_before else 0.0
        after = _weigh_excess(limits, cluster, resource, total + change) if applies_after else 0.0
        if limits.is_hard[resource]:
            penalty += limits.scales[resource] * (after - before)
        else:
            cost += limits.scales[resource] * (after - before)
    add_work(partition, 6 + 7 * len(limits.scales))
    return cost, penalty


@jit_internal
def find_repairing_partner(limits: Limits, partition: Partition, block: int, first_candidate: int) -> int:
    """Return the block whose swap with `block` lowers the excess in the cluster of `block`, and is best for the limits.

    Scans `_MAX_SCANNED_BLOCKS` from `first_candidate`, far faster than proposals could. May return `NO_BLOCK`.
    """
    coefficients, cells, scales, source = limits.coefficients, limits.cells, limits.scales, partition.labels[block]
    best_swap_block, best_change, source_excess = to_int64(NO_BLOCK), math.inf, 0.0
    if source == OUTLIER:
        return best_swap_block
    for resource in range(len(scales)):
        source_excess += scales[resource] * _weigh_excess(limits, source, resource, cells[source, resource, _TOTAL])
    if source_excess == 0:
        return best_swap_block
    swap_block, step_count = first_candidate, 0
    for _ in range(min(len(partition.labels), _MAX_SCANNED_BLOCKS)):
        swap_block = swap_block + 1 if swap_block + 1 < len(partition.labels) else 0
        change, resource, target = -source_excess, 0, partition.labels[swap_block]
        while resource < len(scales) and change < 0:
            total = cells[source, resource, _TOTAL] + coefficients[swap_block, resource] - coefficients[block, resource]
            change += scales[resource] * _weigh_excess(limits, source, resource, total)
            resource += 1
        step_count += resource + 1
        if change >= 0 or partition.is_pinned[swap_block] or target == source or target < 0:
            continue
        for resource in range(len(scales)):
            total = cells[target, resource, _TOTAL]
            swapped_total = total + coefficients[block, resource] - coefficients[swap_block, resource]
            after = _weigh_excess(limits, target, resource, swapped_total)
            change += scales[resource] * (after - _weigh_excess(limits, target, resource, total))
        step_count += 2 * len(scales)
        if change < best_change:
            best_swap_block, best_change = swap_block, change
    add_work(partition, 3 * step_count)
    return best_swap_block


@jit_internal
def apply_limit_move(limits: Limits, block: int, source: int, target: int) -> None:
    for resource in range(len(limits.scales)):
        if source != OUTLIER:
            limits.cells[source, resource, _TOTAL] -= limits.coefficients[block, resource]
        if target != OUTLIER:
            limits.cells[target, resource, _TOTAL] += limits.coefficients[block, resource]


@jit_internal
def measure_limits(limits: Limits, partition: Partition) -> tuple[float, float]:
    cells, cost, violation = limits.cells, 0.0, 0.0
    for cluster in range(partition.k):
        if partition.row_counts[cluster] == 0 and not partition.is_required[cluster]:
            continue
        for resource in range(len(limits.scales)):
            for side in range(2):
                excess = (2 * side - 1) * (cells[cluster, resource, _TOTAL] - cells[cluster, resource, _LOWER + side])
                if limits.is_hard[resource]:
                    violation += limits.scales[resource] * max(excess, 0.0)
                    weight = adapt_weight(
                        partition, cells[cluster, resource, _LOWER_WEIGHT + side], cluster, excess > 0
                    )
                    cells[cluster, resource, _LOWER_WEIGHT + side] = weight
                else:
                    cost += limits.scales[resource] * max(excess, 0.0)
        add_work(partition, 12 * len(limits.scales))
    return cost, violation
