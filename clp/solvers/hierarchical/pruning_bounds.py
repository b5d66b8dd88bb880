"""Query bounds for `SpatialIndex`, widened so that its single precision never prunes a better merge."""

import math

from clp.numerics.array_types import Float32Array
from clp.numerics.jit import jit_inline
from clp.solvers.hierarchical.cluster_geometry import ClusterGeometry
from clp.solvers.hierarchical.merge_state import WARD
from clp.solvers.hierarchical.spatial_index import SLOTS_PER_LEAF, SpatialIndex

# If a distance D in the index has the error e, then (D + e)^2 <= D^2 (1 + 1/1000) + 1001 e^2. The error is at most
# 2^-23 of the query's norm, plus a fraction of D that grows with the dimensions.
_RELATIVE_MARGIN = 1.002
_MARGIN_PER_AXIS = 2e-7
_SQUARED_NORM_MARGIN = 2e-11
_UNDERFLOW_MARGIN = 1e-36
_MAX_FINITE_BOUND = 1e30


@jit_inline
def load_query_center(spatial_index: SpatialIndex, entry: int, query: Float32Array) -> float:
    """Copy the scaled center of `entry` into `query`, and return the rounding error of squared distances from it."""
    slot = spatial_index.slot_of_entry[entry]
    rounding_error = _UNDERFLOW_MARGIN
    for axis in range(len(query)):
        query[axis] = spatial_index.coordinates[slot // SLOTS_PER_LEAF, axis, slot % SLOTS_PER_LEAF]
        rounding_error += _SQUARED_NORM_MARGIN * query[axis] * query[axis]
    return rounding_error


@jit_inline
def compute_pruning_bound(
    geometry: ClusterGeometry, spatial_index: SpatialIndex, entry: int, best_cost: float, rounding_error: float
) -> tuple[float, float]:
    """Return the intercept and slope of a query that includes every merge of `entry` cheaper than `best_cost`."""
    margin = _RELATIVE_MARGIN + _MARGIN_PER_AXIS * geometry.points.shape[1]
    bound = best_cost * spatial_index.scale * spatial_index.scale * margin
    if bound > _MAX_FINITE_BOUND:
        return math.inf, 0.0
    bound_term = spatial_index.bound_terms[spatial_index.slot_of_entry[entry]]
    if geometry.linkage == WARD:
        return bound * bound_term + rounding_error, bound + _UNDERFLOW_MARGIN
    return bound + bound_term + rounding_error, 1.0
