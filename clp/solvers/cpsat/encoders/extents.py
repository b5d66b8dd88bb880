"""The CP-SAT encoder for `diameter` and `radius`."""

import numpy as np
lazy from scipy.spatial.distance import cdist

from clp.evaluation.extents import compute_mean_distances, compute_medoid_distances
from clp.problem.extents import ExtentLimit, is_fixed_radius
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.solvers.cpsat.assignment import ModelTooLargeError
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder

_MAX_DIAMETER_ROWS = 2_000
_MAX_RADIUS_ROWS = 12  # a mean or medoid is not linear in the assignment, so every subset of the rows is listed


def encode_extent(limit: ExtentLimit, encoder: ConstraintEncoder) -> None:
    if limit.fixed_centers is not None:
        rows, clusters = np.nonzero(cdist(limit.points, limit.fixed_centers[: encoder.model.k]) > limit.max_distance)
        if len(rows):
            encoder.require_clauses(~encoder.row_literals[rows, clusters, None])
        if is_fixed_radius(limit, encoder.model.k):
            return
    max_rows = _MAX_RADIUS_ROWS if limit.is_radius else _MAX_DIAMETER_ROWS
    if len(limit.points) > max_rows:
        subject = "radius" if limit.is_radius else "diameter"
        raise ModelTooLargeError(f"CP-SAT supports `{subject}` for at most {max_rows:,} rows")
    if limit.is_radius:
        _encode_radius(limit, encoder)
        return
    distances = cdist(limit.points, limit.points) if limit.distances is None else limit.distances
    first_rows, second_rows = np.nonzero(np.triu(distances > limit.max_distance, 1))
    encoder.model.reserve_constraints(len(first_rows) * encoder.model.k)
    if len(first_rows):
        literals = encoder.row_literals
        encoder.require_clauses(np.column_stack([~literals[first_rows].ravel(), ~literals[second_rows].ravel()]))


def _encode_radius(limit: ExtentLimit, encoder: ConstraintEncoder) -> None:
    """Forbid each cluster with a free center to equal a subset of the rows that violates `limit`."""
    row_count = len(limit.points)
    is_member = (np.arange(1, 2**row_count)[:, None] >> np.arange(row_count) & 1).astype(np.bool_)
    subsets, rows = np.nonzero(is_member)
    weights = encoder.problem.effective_row_weights
    if limit.medoid_points is None:
        distances = compute_mean_distances(limit, limit.points[rows], weights[rows], subsets.astype(np.int32))
    else:
        members = (np.flatnonzero(mask).astype(np.int32) for mask in is_member)
        distances = np.concatenate([compute_medoid_distances(limit, subset, weights) for subset in members])
    amounts = np.bincount(subsets, distances > limit.max_distance)
    is_free = ~mark_fixed_clusters(limit.fixed_centers, encoder.model.k)
    for literals in encoder.row_literals.T[is_free] if amounts.any() else ():
        encoder.require_clauses(np.where(is_member[amounts > 0], ~literals, literals), amounts[amounts > 0])
