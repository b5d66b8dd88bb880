"""CP-SAT encoders for alternative limits, distinct values and spread."""

import numpy as np

from clp.graph.linear_limits import iterate_linear_forms
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.rationals import to_rational
from clp.problem.composition import DistinctLimit, LimitDisjunction, SpreadLimit
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder


def encode_disjunction(constraint: LimitDisjunction, encoder: ConstraintEncoder) -> None:
    """Give each used cluster one literal per alternative, at least one of which is true and enforces its bounds."""
    model = encoder.model
    clusters = np.arange(model.k) if constraint.cluster is None else np.array([constraint.cluster])
    choice_literals = model.builder.add_variables(np.ones((len(clusters), len(constraint.alternatives))))
    model.builder.add_bool_or(np.column_stack([choice_literals, ~model.used_literals[clusters]]))
    for limit, literals in zip(constraint.alternatives, choice_literals.T, strict=True):
        if isinstance(limit, DistinctLimit):
            presence_literals = _add_presence_literals(limit.codes, int(limit.codes.max()) + 1, clusters, encoder)
            for terms, literal in zip(presence_literals.T, literals, strict=True):
                encoder.bound_sum(terms, 1, to_rational(limit.lower_bound), to_rational(limit.upper_bound), [literal])
            continue
        for coefficients, lower_bound, upper_bound, step in iterate_linear_forms(limit, encoder.problem):
            for cluster, literal in zip(clusters, literals, strict=True):
                terms = encoder.row_literals[:, cluster]
                encoder.bound_sum(terms, coefficients, lower_bound, upper_bound, [literal], float(step))


def encode_spread(constraint: SpreadLimit, encoder: ConstraintEncoder) -> None:
    """Bound the number of clusters in which each group is present."""
    clusters = np.arange(encoder.model.k)
    for terms in _add_presence_literals(constraint.groups, constraint.group_count, clusters, encoder):
        encoder.bound_sum(terms, 1, to_rational(constraint.lower_bound), to_rational(constraint.upper_bound))


def _add_presence_literals(
    codes: Int32Array, code_count: int, clusters: Int64Array, encoder: ConstraintEncoder
) -> Int64Array:
    """Return literals of shape (code_count, clusters) that are true exactly if the cluster has a row of the code."""
    model = encoder.model
    literals = np.full((code_count, len(clusters)), ~model.true_literal, np.int64)
    for code in np.unique(codes[codes >= 0]):
        literals[code] = model.add_or_literals(encoder.row_literals[codes == code][:, clusters].T)
    return literals
