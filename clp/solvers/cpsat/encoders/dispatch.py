"""Dispatch from each kind of global constraint to its CP-SAT encoder."""

from clp.problem.composition import LimitDisjunction, SpreadLimit
from clp.problem.connectivity import Connectivity
from clp.problem.extents import ExtentLimit
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.literal_counts import LiteralCounts
from clp.problem.moves import MoveLimit
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder
from clp.solvers.cpsat.encoders.composition import encode_disjunction, encode_spread
from clp.solvers.cpsat.encoders.connectivity import encode_connectivity
from clp.solvers.cpsat.encoders.extents import encode_extent
from clp.solvers.cpsat.encoders.literal_counts import encode_literal_counts
from clp.solvers.cpsat.encoders.moves import encode_move_limit


def encode_global_constraint(constraint: GlobalConstraint, encoder: ConstraintEncoder) -> None:
    """Add `constraint` to the model of `encoder`."""
    match constraint:
        case LimitDisjunction():
            encode_disjunction(constraint, encoder)
        case SpreadLimit():
            encode_spread(constraint, encoder)
        case MoveLimit():
            encode_move_limit(constraint, encoder)
        case LiteralCounts():
            encode_literal_counts(constraint, encoder)
        case ExtentLimit():
            encode_extent(constraint, encoder)
        case Connectivity():
            encode_connectivity(constraint, encoder)
        case _:
            raise TypeError(f"no CP-SAT encoder for {type(constraint).__name__}")
