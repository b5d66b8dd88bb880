"""Bounded counts of formulas over `same` and `label` literals. An estimated kind, exact for a single move.

A move changes literals, which change conjunctions, formulas and counts in turn; each level keeps a counter. The whole
effect of a move is attributed to the exchange by which the block enters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.literal_counts import NO_SET, LiteralCounts
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work
from clp.solvers.annealing.penalties import adapt_weight


class FormulaCounts(NamedTuple):
    """An *entry* is a literal as seen from one of its two blocks."""

    is_used: bool
    offsets: Int64Array  # per block, into the entries
    other_blocks: Int32Array  # per entry
    conjunction_of_entry: Int32Array
    is_positive: BoolArray  # per entry
    false_literal_counts: Int32Array  # per conjunction
    formula_of_conjunction: Int32Array
    true_conjunction_counts: Int32Array  # per formula
    count_of_formula: Int32Array
    is_guard: BoolArray  # per formula
    totals: Float64Array  # per count, its true formulas
    is_exempt: BoolArray  # per count, whether its guard is false
    lower_bounds: Float64Array
    upper_bounds: Float64Array
    subject_blocks: Int32Array
    is_hard: BoolArray
    weights: Float64Array  # the cost per unit of excess if soft, else the adaptive penalty weight


def concatenate_parts[T: np.generic](parts: list[NDArray[T]], dtype: DTypeLike) -> NDArray[T]:
    """Return the one-dimensional `parts`, of which there may be none, as one new array of `dtype`."""
    return np.concatenate([np.empty(0, dtype), *parts]).astype(dtype, copy=False)


def _concatenate_indices(parts: list[Int32Array], sizes: list[int]) -> Int32Array:
    """Concatenate `parts`, each of which indexes the segment of that size in another concatenation."""
    starts = np.cumsum([0, *sizes])[:-1]
    return concatenate_parts([part + start for part, start in zip(parts, starts, strict=True)], np.int32)


def build_formula_counts(problem: Problem, blocks: Blocks, unit: float) -> FormulaCounts:
    constraints = [
        constraint.select_facts(indices)
        for constraint in problem.global_constraints
        if isinstance(constraint, LiteralCounts) and len(indices := np.flatnonzero(constraint.set_of_count == NO_SET))
    ]
    parts = [constraint.formulas for constraint in constraints]
    sizes = [constraint.fact_count for constraint in constraints]
    count_of_formula = _concatenate_indices([part.count_of_formula for part in parts], sizes)
    formula_of_conjunction = _concatenate_indices(
        [part.formula_of_conjunction for part in parts], [len(part.count_of_formula) for part in parts]
    )
    conjunction_of_literal = _concatenate_indices(
        [part.conjunction_of_literal for part in parts], [len(part.formula_of_conjunction) for part in parts]
    )
    is_positive = concatenate_parts([part.is_positive for part in parts], np.bool_)
    is_guard = concatenate_parts([part.is_guard for part in parts], np.bool_)
    endpoints = blocks.block_of_node[concatenate_parts([part.nodes.ravel() for part in parts], np.int32)]
    owners = endpoints.copy()
    owners[1::2][endpoints[::2] == endpoints[1::2]] = NO_BLOCK  # a literal within one block has one entry
    entries = RaggedArray.from_keys(owners, len(blocks))

    # While all blocks are outliers, exactly the positive literals are false.
    false_literal_counts = np.bincount(conjunction_of_literal[is_positive], minlength=len(formula_of_conjunction))
    true_conjunction_counts = np.bincount(formula_of_conjunction[false_literal_counts == 0], minlength=len(is_guard))
    is_true = true_conjunction_counts > 0
    is_exempt = np.zeros(sum(sizes), np.bool_)
    is_exempt[count_of_formula[is_guard & ~is_true]] = True
    weights = [1.0 if constraint.is_hard else unit * constraint.weight for constraint in constraints]
    return FormulaCounts(
        is_used=bool(constraints),
        offsets=entries.offsets,
        other_blocks=endpoints[entries.indices ^ 1],
        conjunction_of_entry=conjunction_of_literal[entries.indices // 2],
        is_positive=is_positive[entries.indices // 2],
        false_literal_counts=false_literal_counts.astype(np.int32),
        formula_of_conjunction=formula_of_conjunction,
        true_conjunction_counts=true_conjunction_counts.astype(np.int32),
        count_of_formula=count_of_formula,
        is_guard=is_guard,
        totals=np.bincount(count_of_formula[is_true & ~is_guard], minlength=sum(sizes)).astype(np.float64),
        is_exempt=is_exempt,
        lower_bounds=concatenate_parts([constraint.lower_bounds for constraint in constraints], np.float64),
        upper_bounds=concatenate_parts([constraint.upper_bounds for constraint in constraints], np.float64),
        subject_blocks=blocks.block_of_row[concatenate_parts([item.subjects[:, 0] for item in constraints], np.int32)],
        is_hard=np.array([constraint.is_hard for constraint in constraints], np.bool_).repeat(sizes),
        weights=np.array(weights, np.float64).repeat(sizes),
    )


def list_attracting_pairs(problem: Problem) -> Int32Array:
    """Return the pairs of nodes, shape (pairs, 2), for which sharing a cluster brings a count toward its bounds."""
    pairs = [np.empty((0, 2), np.int32)]
    for constraint in problem.global_constraints:
        if isinstance(constraint, LiteralCounts):
            formulas = constraint.formulas
            should_be_true = (constraint.lower_bounds[formulas.count_of_formula] > 0) & ~formulas.is_guard
            formula_of_literal = formulas.formula_of_conjunction[formulas.conjunction_of_literal]
            pairs.append(formulas.nodes[should_be_true[formula_of_literal] == formulas.is_positive])
    return np.concatenate(pairs)


@jit_inline
def _compute_excess(counts: FormulaCounts, count: int) -> float:
    if counts.is_exempt[count]:
        return 0.0
    shortfall = counts.lower_bounds[count] - counts.totals[count]
    return max(shortfall, counts.totals[count] - counts.upper_bounds[count], 0.0)


@jit_internal
def _update_literals(
    counts: FormulaCounts, partition: Partition, block: int, target: int, leaving: int, direction: int
) -> tuple[float, float]:
    """Update the counters for a move of `block` to `target`, or undo that if `direction` is -1 instead of 1.

    The block `leaving` counts as having left `target`. Returns the change in (cost, penalty).
    """
    source = partition.labels[block]
    cost = penalty = 0.0
    work = 4 * (counts.offsets[block + 1] - counts.offsets[block])
    for entry in range(counts.offsets[block], counts.offsets[block + 1]):
        other = counts.other_blocks[entry]
        was_same = source != OUTLIER and partition.labels[other] == source
        is_same = target != OUTLIER and other != leaving and (other == block or partition.labels[other] == target)
        if was_same == is_same:
            continue
        work += 12
        step = direction if is_same == counts.is_positive[entry] else -direction  # 1 if the literal becomes true
        conjunction = counts.conjunction_of_entry[entry]
        counts.false_literal_counts[conjunction] -= step
        if counts.false_literal_counts[conjunction] != (0 if step > 0 else 1):
            continue
        formula = counts.formula_of_conjunction[conjunction]
        counts.true_conjunction_counts[formula] += step
        if counts.true_conjunction_counts[formula] != (1 if step > 0 else 0):
            continue
        count = counts.count_of_formula[formula]
        previous_excess = _compute_excess(counts, count)
        if counts.is_guard[formula]:
            counts.is_exempt[count] = step < 0
        else:
            counts.totals[count] += step
        change = counts.weights[count] * (_compute_excess(counts, count) - previous_excess)
        if counts.is_hard[count]:
            penalty += change
        else:
            cost += change
    add_work(partition, work)
    return cost, penalty


@jit_internal
def estimate_formula_cost(
    counts: FormulaCounts, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    """`cluster` may be `OUTLIER`."""
    if entering == NO_BLOCK:
        return 0.0, 0.0
    change = _update_literals(counts, partition, entering, cluster, leaving, to_int64(1))
    _update_literals(counts, partition, entering, cluster, leaving, to_int64(-1))
    return change


@jit_inline
def apply_formula_move(counts: FormulaCounts, partition: Partition, block: int, target: int) -> tuple[float, float]:
    """Update the counters, and return the exact change in (cost, penalty)."""
    return _update_literals(counts, partition, block, target, to_int64(NO_BLOCK), to_int64(1))


@jit_internal
def measure_formula_counts(counts: FormulaCounts, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for count in range(len(counts.weights)):
        excess = _compute_excess(counts, count)
        if counts.is_hard[count]:
            violation += excess
            cluster = partition.labels[counts.subject_blocks[count]]
            counts.weights[count] = adapt_weight(partition, counts.weights[count], cluster, excess > 0)
        else:
            cost += counts.weights[count] * excess
    add_work(partition, 5 * len(counts.weights))
    return cost, violation
