"""Limit penalties of every subset of the blocks."""

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.numerics.subset_sums import compute_subset_sums
from clp.solvers.cpsat.limit_constraints import LimitConstraints


def compute_subset_limit_penalties(limit_constraints: LimitConstraints) -> Float64Array:
    """Return each subset's limit penalty, indexed by bit mask; infinite if the subset violates a hard limit."""
    anchor_numbers = np.zeros(len(limit_constraints.row_counts))
    anchor_numbers[limit_constraints.anchors] = 1 + np.arange(len(limit_constraints.anchors))
    # A subset with two anchors gets an arbitrary name, but its cost is already infinite.
    name_indices = np.minimum(compute_subset_sums(anchor_numbers), limit_constraints.k).astype(np.int64) - 1
    penalties = np.zeros(len(name_indices))
    for resource in range(len(limit_constraints.linear_limits)):
        totals = compute_subset_sums(limit_constraints.get_coefficients(resource))
        penalties += limit_constraints.compute_resource_penalties(resource, totals, name_indices)
    return penalties
