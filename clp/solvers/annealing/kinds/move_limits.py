"""Bounds on the number of rows outside their previous cluster. An estimated kind."""

from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.problem.moves import MoveLimit
from clp.solvers.annealing.partition import NO_BLOCK, Partition
from clp.solvers.annealing.penalties import adapt_weight


class MoveLimits(NamedTuple):
    """All limits of a problem share one previous assignment."""

    is_used: bool
    offsets: Int64Array  # per block, into `previous_labels`
    previous_labels: Int32Array  # of each block's rows that have one
    max_moves: Float64Array  # per limit
    is_hard: BoolArray
    weights: Float64Array  # the cost per excess row if soft, else the adaptive penalty weight
    move_count: Float64Array  # one entry


def build_move_limits(problem: Problem, blocks: Blocks, unit: float) -> MoveLimits:
    limits = [constraint for constraint in problem.global_constraints if isinstance(constraint, MoveLimit)]
    previous_labels = limits[0].previous_labels if limits else np.empty(0, np.int32)
    rows = np.flatnonzero(previous_labels >= 0)
    entries = RaggedArray.from_keys(blocks.block_of_row[rows], len(blocks))
    return MoveLimits(
        is_used=bool(limits),
        offsets=entries.offsets,
        previous_labels=previous_labels[rows[entries.indices]],
        max_moves=np.array([limit.max_moves for limit in limits], np.float64),
        is_hard=np.array([limit.is_hard for limit in limits], np.bool_),
        weights=np.array([1.0 if limit.is_hard else unit * limit.weight for limit in limits], np.float64),
        move_count=np.array([len(rows)], np.float64),
    )


@jit_inline
def _count_staying_rows(limits: MoveLimits, block: int, cluster: int) -> float:
    """Return the number of rows of `block`, which may be `NO_BLOCK`, whose previous cluster is `cluster`."""
    row_count = 0.0
    if block != NO_BLOCK:
        for entry in range(limits.offsets[block], limits.offsets[block + 1]):
            row_count += limits.previous_labels[entry] == cluster
    return row_count


@jit_inline
def _weigh_change(limits: MoveLimits, change: float) -> tuple[float, float]:
    """Return the change in (cost, penalty) if `change` more rows have moved."""
    cost = penalty = 0.0
    for index in range(len(limits.weights)):
        excess = limits.move_count[0] - limits.max_moves[index]
        amount = limits.weights[index] * (max(excess + change, 0.0) - max(excess, 0.0))
        if limits.is_hard[index]:
            penalty += amount
        else:
            cost += amount
    return cost, penalty


@jit_internal
def estimate_move_limit_cost(limits: MoveLimits, cluster: int, entering: int, leaving: int) -> tuple[float, float]:
    change = _count_staying_rows(limits, leaving, cluster) - _count_staying_rows(limits, entering, cluster)
    return _weigh_change(limits, change)


@jit_internal
def apply_move_limit_move(limits: MoveLimits, block: int, source: int, target: int) -> tuple[float, float]:
    """Update the count, and return the exact change in (cost, penalty)."""
    change = _count_staying_rows(limits, block, source) - _count_staying_rows(limits, block, target)
    cost, penalty = _weigh_change(limits, change)
    limits.move_count[0] += change
    return cost, penalty


@jit_internal
def measure_move_limits(limits: MoveLimits, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for index in range(len(limits.weights)):
        excess = max(limits.move_count[0] - limits.max_moves[index], 0.0)
        if limits.is_hard[index]:
            violation += excess
            limits.weights[index] = adapt_weight(partition, limits.weights[index], OUTLIER, excess > 0)
        else:
            cost += limits.weights[index] * excess
    return cost, violation
