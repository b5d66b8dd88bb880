"""Cliques and counted sets: pairs that are never listed, and cost through totals per set and cluster."""

from typing import NamedTuple

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.jit import jit_internal, to_int64
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.cell_table import CellTable, add_to_cell, build_cell_table, find_slot
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work
from clp.solvers.annealing.penalties import adapt_weight


class SetCounts(NamedTuple):
    """The entries of `CountedSets`, ordered by block and then by set. A clique is a hard set with the sign 1."""

    is_used: bool
    offsets: Int64Array  # per block, into the entries
    sets: Int64Array  # per entry
    counts: Float64Array
    weights: Float64Array
    factors: Float64Array  # per set: half its sign, times the unit if it is soft
    is_hard: BoolArray
    table: CellTable  # per set and cluster, the totals of `counts` and `weights`
    cluster_costs: Float64Array
    cluster_violations: Float64Array  # per cluster, the violated hard pairs
    penalty_weights: Float64Array


def build_set_counts(contraction: Contraction, k: int, unit: float) -> SetCounts:
    counted_sets, cliques = contraction.counted_sets, contraction.cliques
    member_indices = np.concatenate([counted_sets.sets.indices, cliques.indices])
    sets = np.concatenate([counted_sets.sets.set_indices, len(counted_sets.sets) + cliques.set_indices])
    order, ones = np.argsort(member_indices, kind="stable"), np.ones(len(cliques.indices))
    is_hard = np.concatenate([counted_sets.is_hard, np.ones(len(cliques), np.bool_)])
    return SetCounts(
        bool(len(member_indices)),
        np.append(0, np.cumsum(np.bincount(member_indices, minlength=len(contraction.blocks)))),
        sets[order].astype(np.int64),
        np.concatenate([counted_sets.counts, ones])[order],
        np.concatenate([counted_sets.weights, ones])[order],
        np.concatenate([counted_sets.signs, np.ones(len(cliques))]) * np.where(is_hard, 0.5, unit / 2),
        is_hard,
        build_cell_table(len(is_hard), k, len(member_indices)),
        np.zeros(k + 1),
        np.zeros(k + 1),
        np.ones(k + 1),
    )


@jit_internal
def _sum_pairs(
    set_counts: SetCounts, partition: Partition, block: int, cluster: int, excluded: int
) -> tuple[float, float]:
    """Return the cost and the hard violations of `block` with the members of `cluster` other than `excluded`."""
    cost = violation = 0.0
    if block == NO_BLOCK:
        return cost, violation
    other_entry = other_end = 0
    if excluded != NO_BLOCK:
        other_entry, other_end = set_counts.offsets[excluded], set_counts.offsets[excluded + 1]
    for entry in range(set_counts.offsets[block], set_counts.offsets[block + 1]):
        set_index = set_counts.sets[entry]
        slot = find_slot(set_counts.table, set_index, cluster)
        count, weight = set_counts.table.totals[slot, 0], set_counts.table.totals[slot, 1]
        while other_entry < other_end and set_counts.sets[other_entry] < set_index:
            other_entry += 1
        if other_entry < other_end and set_counts.sets[other_entry] == set_index:
            count, weight = count - set_counts.counts[other_entry], weight - set_counts.weights[other_entry]
        total = set_counts.factors[set_index] * (set_counts.counts[entry] * weight + set_counts.weights[entry] * count)
        if set_counts.is_hard[set_index]:
            violation += total
        else:
            cost += total
        add_work(partition, 15)
    return cost, violation


@jit_internal
def compute_set_cost(
    set_counts: SetCounts, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    added_cost, added_violation = _sum_pairs(set_counts, partition, entering, cluster, leaving)
    removed_cost, removed_violation = _sum_pairs(set_counts, partition, leaving, cluster, leaving)
    return added_cost - removed_cost, set_counts.penalty_weights[cluster] * (added_violation - removed_violation)


@jit_internal
def apply_set_move(set_counts: SetCounts, partition: Partition, block: int, source: int, target: int) -> None:
    for cluster, sign, excluded in ((source, -1.0, block), (target, 1.0, to_int64(NO_BLOCK))):
        if cluster == OUTLIER:
            continue
        cost, violation = _sum_pairs(set_counts, partition, block, cluster, excluded)
        set_counts.cluster_costs[cluster] += sign * cost
        set_counts.cluster_violations[cluster] += sign * violation
        for entry in range(set_counts.offsets[block], set_counts.offsets[block + 1]):
            count, weight = sign * set_counts.counts[entry], sign * set_counts.weights[entry]
            add_to_cell(set_counts.table, set_counts.sets[entry], cluster, count, weight)


@jit_internal
def measure_sets(set_counts: SetCounts, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for cluster in range(partition.k):
        cost += set_counts.cluster_costs[cluster]
        violation += set_counts.cluster_violations[cluster]
        weight, is_violated = set_counts.penalty_weights[cluster], set_counts.cluster_violations[cluster] > 0
        set_counts.penalty_weights[cluster] = adapt_weight(partition, weight, cluster, is_violated)
    return cost, violation
