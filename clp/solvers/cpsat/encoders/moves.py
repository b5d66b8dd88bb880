"""The CP-SAT encoder for `moves`."""

from fractions import Fraction

import numpy as np

from clp.problem.moves import MoveLimit
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder


def encode_move_limit(constraint: MoveLimit, encoder: ConstraintEncoder) -> None:
    rows = np.flatnonzero(constraint.previous_labels >= 0)
    stay_literals = encoder.row_literals[rows, constraint.previous_labels[rows]]
    encoder.bound_sum(stay_literals, 1, lower_bound=Fraction(len(rows) - constraint.max_moves))
