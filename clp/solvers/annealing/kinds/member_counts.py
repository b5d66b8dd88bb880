"""Bounds on the members of a set that share a cluster with each of its subjects, from one total per set and cluster.

Every exchange is exact. The kind is not local only because a subject also has a cost in the cluster `OUTLIER`.
"""

from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.definition import OUTLIER, Problem
from clp.problem.literal_counts import NO_SET, LiteralCounts
from clp.solvers.annealing.cell_table import CellTable, add_to_cell, build_cell_table, find_slot
from clp.solvers.annealing.kinds.formula_counts import concatenate_parts
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work
from clp.solvers.annealing.penalties import adapt_weight


class MemberCounts(NamedTuple):
    """An *entry* is a block's share of one set."""

    is_used: bool
    offsets: Int64Array  # per block, into the entries
    set_of_entry: Int64Array  # ascending within a block
    subject_counts: Float64Array  # per entry
    member_counts: Float64Array  # per entry
    table: CellTable  # per set and cluster: the subjects plus the members, and the subjects
    self_counts: Float64Array  # per set, 1 if its subjects are members, and otherwise 0
    lower_bounds: Float64Array  # per set
    upper_bounds: Float64Array
    is_hard: BoolArray
    weights: Float64Array  # the cost per unit of excess if soft, else the adaptive penalty weight
    excess_totals: Float64Array  # per set, a buffer


def build_member_counts(problem: Problem, blocks: Blocks, k: int, unit: float) -> MemberCounts:
    constraints = [item for item in problem.global_constraints if isinstance(item, LiteralCounts) and len(item.sets)]
    sizes = [len(constraint.sets) for constraint in constraints]
    set_count = sum(sizes)
    self_counts, lower_bounds, upper_bounds = np.zeros(set_count), np.zeros(set_count), np.zeros(set_count)
    subject_cells, member_cells = [], []
    block_cells = blocks.block_of_row.astype(np.int64) * set_count
    for constraint, first_set in zip(constraints, np.cumsum([0, *sizes]), strict=False):
        counts = np.flatnonzero(constraint.set_of_count != NO_SET)
        sets = first_set + constraint.set_of_count[counts]
        self_counts[sets] = constraint.find_member_subjects()[counts]
        lower_bounds[sets], upper_bounds[sets] = constraint.lower_bounds[counts], constraint.upper_bounds[counts]
        subject_cells.append(block_cells[constraint.subjects[counts, 0]] + sets)
        member_cells.append(block_cells[constraint.sets.indices] + first_set + constraint.sets.set_indices)
    cells, entries = np.unique(concatenate_parts(subject_cells + member_cells, np.int64), return_inverse=True)
    subject_entries, member_entries = np.split(entries, [sum(map(len, subject_cells))])
    block_of_entry, set_of_entry = np.divmod(cells, max(set_count, 1))
    weights = [1.0 if constraint.is_hard else unit * constraint.weight for constraint in constraints]
    return MemberCounts(
        is_used=bool(constraints),
        offsets=np.append(0, np.cumsum(np.bincount(block_of_entry, minlength=len(blocks)))),
        set_of_entry=set_of_entry,
        subject_counts=np.bincount(subject_entries, minlength=len(cells)).astype(np.float64),
        member_counts=np.bincount(member_entries, minlength=len(cells)).astype(np.float64),
        table=build_cell_table(set_count, k, len(cells)),
        self_counts=self_counts,
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        is_hard=np.array([constraint.is_hard for constraint in constraints], np.bool_).repeat(sizes),
        weights=np.array(weights, np.float64).repeat(sizes),
        excess_totals=np.zeros(set_count),
    )


@jit_inline
def _get_totals(counts: MemberCounts, set_index: int, cluster: int) -> tuple[float, float]:
    """Return the subjects and the members of a set in `cluster`. Both are 0 for `OUTLIER`, which is not tracked."""
    slot = find_slot(counts.table, set_index, cluster)
    return counts.table.totals[slot, 1], counts.table.totals[slot, 0] - counts.table.totals[slot, 1]


@jit_inline
def _compute_excess(counts: MemberCounts, set_index: int, cluster: int, member_count: float) -> float:
    """Return the violation of one subject in `cluster`, which holds `member_count` members of the set."""
    other_count = 0.0 if cluster == OUTLIER else member_count - counts.self_counts[set_index]
    shortfall = counts.lower_bounds[set_index] - other_count
    return max(shortfall, other_count - counts.upper_bounds[set_index], 0.0)


@jit_internal
def compute_member_cost(
    counts: MemberCounts, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    """`cluster` may be `OUTLIER`."""
    entering_entry = entering_end = leaving_entry = leaving_end = to_int64(0)
    if entering != NO_BLOCK:
        entering_entry, entering_end = counts.offsets[entering], counts.offsets[entering + 1]
    if leaving != NO_BLOCK:
        leaving_entry, leaving_end = counts.offsets[leaving], counts.offsets[leaving + 1]
    add_work(partition, 10 + 15 * (entering_end - entering_entry + leaving_end - leaving_entry))
    cost = penalty = 0.0
    while entering_entry < entering_end or leaving_entry < leaving_end:
        entering_set = counts.set_of_entry[entering_entry] if entering_entry < entering_end else len(counts.weights)
        leaving_set = counts.set_of_entry[leaving_entry] if leaving_entry < leaving_end else len(counts.weights)
        set_index = min(entering_set, leaving_set)
        subject_count, member_count = _get_totals(counts, set_index, cluster)
        change = -subject_count * _compute_excess(counts, set_index, cluster, member_count)
        if entering_set == set_index:
            subject_count += counts.subject_counts[entering_entry]
            member_count += counts.member_counts[entering_entry]
            entering_entry += 1
        if leaving_set == set_index:
            subject_count -= counts.subject_counts[leaving_entry]
            member_count -= counts.member_counts[leaving_entry]
            leaving_entry += 1
        change += subject_count * _compute_excess(counts, set_index, cluster, member_count)
        if counts.is_hard[set_index]:
            penalty += counts.weights[set_index] * change
        else:
            cost += counts.weights[set_index] * change
    return cost, penalty


@jit_internal
def apply_member_move(
    counts: MemberCounts, partition: Partition, block: int, source: int, target: int
) -> tuple[float, float]:
    """Update the totals, and return the exact change in (cost, penalty)."""
    removal = compute_member_cost(counts, partition, source, to_int64(NO_BLOCK), block)
    insertion = compute_member_cost(counts, partition, target, block, to_int64(NO_BLOCK))
    for entry in range(counts.offsets[block], counts.offsets[block + 1]):
        subject_count = counts.subject_counts[entry]
        row_count = subject_count + counts.member_counts[entry]
        if source != OUTLIER:
            add_to_cell(counts.table, counts.set_of_entry[entry], source, -row_count, -subject_count)
        if target != OUTLIER:
            add_to_cell(counts.table, counts.set_of_entry[entry], target, row_count, subject_count)
    return removal[0] + insertion[0], removal[1] + insertion[1]


@jit_internal
def measure_member_counts(counts: MemberCounts, partition: Partition) -> tuple[float, float]:
    for block in range(len(partition.labels)):
        cluster = to_int64(partition.labels[block])
        for entry in range(counts.offsets[block], counts.offsets[block + 1]):
            if counts.subject_counts[entry]:
                set_index = counts.set_of_entry[entry]
                excess = _compute_excess(counts, set_index, cluster, _get_totals(counts, set_index, cluster)[1])
                counts.excess_totals[set_index] += counts.subject_counts[entry] * excess
                if excess > 0 and counts.is_hard[set_index]:
                    partition.is_violated[cluster] = True
    cost = violation = 0.0
    for set_index in range(len(counts.weights)):
        excess = counts.excess_totals[set_index]
        counts.excess_totals[set_index] = 0.0
        if counts.is_hard[set_index]:
            violation += excess
            counts.weights[set_index] = adapt_weight(partition, counts.weights[set_index], OUTLIER, excess > 0)
        else:
            cost += counts.weights[set_index] * excess
    add_work(partition, 2 * len(partition.labels) + 6 * len(counts.set_of_entry))
    return cost, violation
