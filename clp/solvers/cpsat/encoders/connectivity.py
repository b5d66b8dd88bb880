"""The CP-SAT encoder for `connected by`: a spanning forest with one root per component of a cluster."""

import numpy as np

from clp.numerics.ragged_array import RaggedArray
from clp.problem.connectivity import Connectivity
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder


def encode_connectivity(constraint: Connectivity, encoder: ConstraintEncoder) -> None:
    """Each row is an outlier, a root, or the child of an adjacent row of its cluster that has a smaller depth."""
    model, builder, row_literals = encoder.model, encoder.model.builder, encoder.row_literals
    row_count = len(row_literals)
    children, parents = np.concatenate([constraint.edges, constraint.edges[:, ::-1]]).T
    model.reserve_constraints(row_literals.size + row_count + 2 * len(children))
    roots = builder.add_variables(np.ones(row_literals.shape))
    builder.add_bool_or(np.column_stack([~roots.ravel(), row_literals.ravel()]))
    arcs = builder.add_variables(np.ones(len(children)))
    if len(arcs):
        builder.add_bool_or(np.column_stack([~arcs, encoder.get_same_literals(children, parents)]))
        depths = builder.add_variables(np.full(row_count, row_count - 1))
        depth_pairs = np.column_stack([depths[children], depths[parents]])
        builder.add_linear_constraints(depth_pairs, [1, -1], lower_bound=1, enforcement_literals=arcs)
    arcs_of_row = RaggedArray.from_keys(children, row_count)
    for row, outlier_literal in enumerate(encoder.row_outlier_literals.tolist()):
        builder.add_exactly_one([outlier_literal, *roots[row], *arcs[arcs_of_row[row]]])
    for cluster_roots in roots.T:
        encoder.bound_sum(cluster_roots, 1, upper_bound=1)
