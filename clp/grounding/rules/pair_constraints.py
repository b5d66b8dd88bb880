"""Conversion of a rule's plan to constraints, with the rule's weight divided among its pairs."""

import numpy as np

from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.planner import PairPlan
from clp.grounding.rules.signed_sets import build_signed_sets, count_neighbors
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints, Links
from clp.problem.job import RuleMatchStats

_MAX_COUNTING_WORK = 100_000_000  # steps for counting the distinct pairs of overlapping sets, used only in summaries


def add_pair_constraints(
    builder: ProblemBuilder, statement: int, plan: PairPlan, is_must_link: bool, is_per_pair: bool
) -> RuleMatchStats:
    """Add the links and group constraints of `plan` to `builder`, and return the rule's statistics.

    Unless `is_per_pair`, each row's weight is that of `statement` divided by its neighbor count. The weight of a
    pair is the mean of its two rows' weights.
    """
    weight = builder.statements[statement].weight
    n_rows = builder.table.n_rows
    pairs = plan.explicit_pairs
    neighbor_counts, is_exact = _count_set_neighbors(plan, n_rows)
    np.add.at(neighbor_counts, pairs.ravel(), 1)
    row_count = int(np.count_nonzero(neighbor_counts))

    member_weights = None
    link_weights = np.array(HARD)
    max_row_weight = HARD
    if weight != HARD:
        row_weights = np.full(n_rows, weight) if is_per_pair else weight / np.maximum(neighbor_counts, 1)
        member_weights = row_weights[plan.sets.indices]
        link_weights = (row_weights[pairs[:, 0]] + row_weights[pairs[:, 1]]) / 2
        max_row_weight = _compute_max_row_weight(plan, member_weights, link_weights, n_rows)
    if len(pairs) and weight > 0:
        line = builder.get_statement_line(statement)
        builder.links.append(Links.from_arrays(pairs, is_must_link, link_weights, statement, line))
    if len(plan.sets) and weight > 0:
        spanning_pairs = None
        if is_must_link and weight == HARD and (plan.signs < 0).any():
            spanning_pairs = np.concatenate([equi_join.list_spanning_pairs() for equi_join in plan.equi_joins])
        builder.group_constraints.append(
            GroupConstraints(statement, is_must_link, plan.sets, plan.signs, member_weights, spanning_pairs)
        )
    pair_count = min(int(neighbor_counts.sum()), row_count * (row_count - 1)) // 2
    return RuleMatchStats(statement, row_count, pair_count, max_row_weight, _find_example_pair(plan, n_rows), is_exact)


def _count_set_neighbors(plan: PairPlan, n_rows: int) -> tuple[Int64Array, bool]:
    """Return each row's neighbor count, and whether it is exact; for large overlapping sets it is an upper bound."""
    sets = plan.sets
    neighbor_counts = count_neighbors(sets, plan.signs, n_rows)
    if not plan.has_overlapping_sets:
        return neighbor_counts, True
    if neighbor_counts.sum() > _MAX_COUNTING_WORK:
        signed_sets = build_signed_sets(plan.equi_joins, n_rows) if plan.equi_joins else None
        return (count_neighbors(*signed_sets, n_rows), True) if signed_sets else (neighbor_counts, False)
    entries_by_row = RaggedArray.from_keys(sets.indices, n_rows)
    set_indices = sets.set_indices[entries_by_row.indices]
    visited_by = np.full(n_rows, -1, np.int32)
    _count_distinct_neighbors(
        entries_by_row.offsets, set_indices, sets.offsets, sets.indices, visited_by, neighbor_counts
    )
    return neighbor_counts, True


def _compute_max_row_weight(
    plan: PairPlan, member_weights: Float64Array, link_weights: Float64Array, n_rows: int
) -> float:
    """Return the largest total weight of the pairs that contain one row."""
    costs = np.zeros(n_rows)
    _add_set_costs(plan.sets.offsets, plan.sets.indices, plan.signs, member_weights, costs)
    if len(plan.explicit_pairs):
        for endpoints in plan.explicit_pairs.T:
            costs += np.bincount(endpoints, link_weights, n_rows)
    return float(costs.max())


def _find_example_pair(plan: PairPlan, n_rows: int) -> tuple[int, ...]:
    """Return the first row in a set with its first neighbor, or else the first explicit pair."""
    sets = plan.sets
    if not len(sets):
        return tuple(plan.explicit_pairs[:1].ravel().tolist())
    row = int(sets.indices.min())
    sign_totals = np.zeros(n_rows, np.int32)
    for set_index in np.searchsorted(sets.offsets, np.flatnonzero(sets.indices == row), "right") - 1:
        sign_totals[sets[set_index]] += plan.signs[set_index]
    sign_totals[row] = 0
    return row, int((sign_totals > 0).argmax())


@jit_kernel
def _add_set_costs(
    offsets: Int64Array, rows: Int32Array, signs: Int32Array, weights: Float64Array, costs: Float64Array
) -> None:
    """Add the signed weight of each row's pairs to `costs`; a pair has the mean of its two entries' `weights`."""
    for set_index in range(len(signs)):
        size = offsets[set_index + 1] - offsets[set_index]
        total_weight = 0.0
        for entry in range(offsets[set_index], offsets[set_index + 1]):
            total_weight += weights[entry]
        for entry in range(offsets[set_index], offsets[set_index + 1]):
            costs[rows[entry]] += signs[set_index] * ((size - 2) * weights[entry] + total_weight) / 2


@jit_kernel
def _count_distinct_neighbors(
    row_offsets: Int64Array,
    set_indices: Int32Array,
    set_offsets: Int64Array,
    rows: Int32Array,
    visited_by: Int32Array,
    neighbor_counts: Int64Array,
) -> None:
    """Write the number of other rows that share a set with each row to `neighbor_counts`.

    `row_offsets` and `set_indices` list the sets of each row, and `set_offsets` and `rows` the rows of each set.
    `visited_by` is a buffer of shape (n_rows,) filled with -1.
    """
    for row in range(len(neighbor_counts)):
        neighbor_counts[row] = 0
        visited_by[row] = row
        for membership in range(row_offsets[row], row_offsets[row + 1]):
            set_index = set_indices[membership]
            for entry in range(set_offsets[set_index], set_offsets[set_index + 1]):
                if visited_by[rows[entry]] != row:
                    visited_by[rows[entry]] = row
                    neighbor_counts[row] += 1
