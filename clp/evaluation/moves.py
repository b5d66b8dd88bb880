"""Evaluation of `moves`."""

import numpy as np

from clp.numerics.array_types import Int32Array
from clp.problem.global_constraints import GlobalViolation
from clp.problem.moves import MoveLimit


def count_moves(constraint: MoveLimit, labels: Int32Array) -> int:
    """Count the rows that left their previous cluster. A row that becomes an outlier has moved."""
    return int(np.count_nonzero((constraint.previous_labels >= 0) & (labels != constraint.previous_labels)))


def evaluate_move_limit(constraint: MoveLimit, labels: Int32Array) -> GlobalViolation:
    """Count the moved rows beyond the limit."""
    excess = max(count_moves(constraint, labels) - constraint.max_moves, 0)
    return GlobalViolation(excess, excess)
