"""Bounds on the number of clusters that hold a row of a group. An estimated kind, exact for a single move."""

from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array
from clp.numerics.jit import jit_inline, jit_internal
from clp.problem.composition import SpreadLimit
from clp.problem.definition import OUTLIER, Problem
from clp.solvers.annealing.incidences import (
    Incidences,
    add_incidence,
    build_incidences,
    count_blocks,
    get_entry_range,
    has_key,
)
from clp.solvers.annealing.partition import Partition, add_work
from clp.solvers.annealing.penalties import adapt_weight


class Spreads(NamedTuple):
    """Every array has one entry per group, which is a key of `incidences`."""

    is_used: bool
    incidences: Incidences
    lower_bounds: Float64Array
    upper_bounds: Float64Array
    is_hard: BoolArray
    weights: Float64Array  # the cost per cluster beyond a bound if soft, else the adaptive penalty weight
    cluster_counts: Float64Array


def build_spreads(problem: Problem, blocks: Blocks, k: int, unit: float) -> Spreads:
    limits = [constraint for constraint in problem.global_constraints if isinstance(constraint, SpreadLimit)]
    group_counts = np.array([limit.group_count for limit in limits], np.int64)
    return Spreads(
        is_used=bool(limits),
        incidences=build_incidences([(limit.groups, limit.group_count) for limit in limits], blocks, k),
        lower_bounds=np.array([limit.lower_bound for limit in limits], np.float64).repeat(group_counts),
        upper_bounds=np.array([limit.upper_bound for limit in limits], np.float64).repeat(group_counts),
        is_hard=np.array([limit.is_hard for limit in limits], np.bool_).repeat(group_counts),
        weights=np.array([1.0 if limit.is_hard else unit * limit.weight for limit in limits]).repeat(group_counts),
        cluster_counts=np.zeros(group_counts.sum()),
    )


@jit_inline
def _compute_excess(spreads: Spreads, group: int, cluster_count: float) -> float:
    shortfall = spreads.lower_bounds[group] - cluster_count
    return max(shortfall, cluster_count - spreads.upper_bounds[group], 0.0)


@jit_inline
def _weigh_change(spreads: Spreads, group: int, cluster_count: float, change: float) -> tuple[float, float]:
    """Return the change in (cost, penalty) if `group` spans `change` more clusters than `cluster_count`."""
    excess = _compute_excess(spreads, group, cluster_count + change) - _compute_excess(spreads, group, cluster_count)
    amount = spreads.weights[group] * excess
    return (0.0, amount) if spreads.is_hard[group] else (amount, 0.0)


@jit_internal
def estimate_spread_cost(
    spreads: Spreads, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    incidences = spreads.incidences
    cost = penalty = 0.0
    start, end = get_entry_range(incidences, entering)
    add_work(partition, 10 + 20 * (end - start))
    for entry in range(start, end):
        group = incidences.keys[entry]
        if count_blocks(incidences, group, cluster) == 0:
            # If the block is alone in its cluster, the exchange that it leaves by has already subtracted that cluster.
            source = partition.labels[entering]
            is_alone = source != OUTLIER and count_blocks(incidences, group, source) == 1
            change = _weigh_change(spreads, group, spreads.cluster_counts[group] - is_alone, 1.0)
            cost, penalty = cost + change[0], penalty + change[1]
    start, end = get_entry_range(incidences, leaving)
    add_work(partition, 20 * (end - start))
    for entry in range(start, end):
        group = incidences.keys[entry]
        if count_blocks(incidences, group, cluster) == 1 and not has_key(incidences, entering, group):
            change = _weigh_change(spreads, group, spreads.cluster_counts[group], -1.0)
            cost, penalty = cost + change[0], penalty + change[1]
    return cost, penalty


@jit_internal
def apply_spread_move(spreads: Spreads, block: int, source: int, target: int) -> tuple[float, float]:
    """Update the counts, and return the exact change in (cost, penalty)."""
    incidences = spreads.incidences
    cost = penalty = 0.0
    for entry in range(incidences.offsets[block], incidences.offsets[block + 1]):
        group = incidences.keys[entry]
        count_change = 0.0
        if source != OUTLIER:
            count_change += add_incidence(incidences, group, source, -1.0)
        if target != OUTLIER:
            count_change += add_incidence(incidences, group, target, 1.0)
        change = _weigh_change(spreads, group, spreads.cluster_counts[group], count_change)
        cost, penalty = cost + change[0], penalty + change[1]
        spreads.cluster_counts[group] += count_change
    return cost, penalty


@jit_internal
def measure_spreads(spreads: Spreads, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for group in range(len(spreads.weights)):
        excess = _compute_excess(spreads, group, spreads.cluster_counts[group])
        if spreads.is_hard[group]:
            violation += excess
            spreads.weights[group] = adapt_weight(partition, spreads.weights[group], OUTLIER, excess > 0)
        else:
            cost += spreads.weights[group] * excess
    add_work(partition, 5 * len(spreads.weights))
    return cost, violation
