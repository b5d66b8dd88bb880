"""The hard limits that are nearly equalities, as coordinates on a grid. Subsets with equal sums share a grid cell."""

from typing import NamedTuple

import numpy as np

from clp.graph.linear_limits import LinearLimits
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.problem.constraints import HARD

AXIS_COUNT = 4
_MAX_HALF_WIDTH = 0.5  # in standard deviations of the coefficients; swaps satisfy a wider limit
_MIN_HALF_WIDTH = 2.0**-22  # coefficients are about 1
_CELL_WIDTH = 3  # at least, in half-widths; a match across the boundary of a cell is missed


class NarrowLimits(NamedTuple):
    """Up to `AXIS_COUNT` linearly independent resources. An unused axis has the scale 0."""

    resources: Int64Array  # per axis
    axis_scales: Float64Array  # per axis, cells per unit: a power of two, so that sums stay exact
    resource_scales: Float64Array  # the same for every resource; 0 unless it is narrow
    coordinates: Float64Array  # (blocks, axes), in cells
    targets: Float64Array  # (k, axes): the totals at which all clusters have the same slack
    half_widths: Float64Array  # per axis, that slack
    extremeness: Float64Array  # per block, its squared standardized distance from the mean


def find_narrow_limits(linear_limits: LinearLimits, is_open: BoolArray) -> NarrowLimits | None:
    """Return the hard resources that leave the clusters in `is_open` the least slack, or None if all leave much."""
    k = len(is_open)
    coefficients, lower, upper = (
        linear_limits.coefficients,
        linear_limits.lower_bounds[:, :k],
        linear_limits.upper_bounds[:, :k],
    )
    totals, deviations = coefficients.sum(axis=0), coefficients.std(axis=0)
    lower_slack = (totals - lower.sum(axis=1, where=is_open)) / max(int(is_open.sum()), 1)
    upper_slack = (upper.sum(axis=1, where=is_open) - totals) / max(int(is_open.sum()), 1)
    slack = np.minimum(lower_slack, upper_slack)
    is_narrow = is_open.any() & (linear_limits.weights == HARD) & (slack >= 0) & (slack < _MAX_HALF_WIDTH * deviations)
    candidates = np.flatnonzero(is_narrow)
    standardized = (coefficients - coefficients.mean(axis=0)) / np.where(is_narrow, deviations, 1)
    selected: list[int] = []
    for resource in candidates[np.argsort(slack[candidates] / deviations[candidates], kind="stable")].tolist():
        columns = standardized[:, [*selected, resource]]
        if len(selected) < AXIS_COUNT and np.linalg.matrix_rank(columns, rtol=1e-9) > len(selected):
            selected.append(resource)
    if not selected:
        return None
    slack = np.where(is_narrow, slack, 0)
    scales = is_narrow / 2 ** np.ceil(np.log2(_CELL_WIDTH * np.maximum(slack, _MIN_HALF_WIDTH)))
    targets = np.where((upper_slack <= lower_slack)[:, None], upper - slack[:, None], lower + slack[:, None])
    resources = np.resize(selected, AXIS_COUNT)
    axis_scales = scales[resources] * (np.arange(AXIS_COUNT) < len(selected))
    return NarrowLimits(
        resources=resources,
        axis_scales=axis_scales,
        resource_scales=scales,
        coordinates=np.ascontiguousarray(coefficients[:, resources] * axis_scales),
        targets=np.ascontiguousarray(targets[resources].T * axis_scales),
        half_widths=slack[resources] * axis_scales,
        extremeness=np.square(standardized[:, selected]).sum(axis=1),
    )
