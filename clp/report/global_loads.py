"""The quantities that global constraints bound, as measured on a clustering."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clp.evaluation.composition import count_distinct_codes, count_group_clusters, measure_disjunction
from clp.evaluation.limits import compute_limit_amounts
from clp.evaluation.moves import count_moves
from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.composition import DistinctLimit, LimitDisjunction, SpreadLimit
from clp.problem.extents import ExtentLimit
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.limits import Limit
from clp.problem.literal_counts import LiteralCounts
from clp.problem.moves import MoveLimit
from clp.report.text_layout import format_number
lazy from clp.evaluation.extents import compute_cluster_extents

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_BOUND_DIGITS = 8  # fewer than those of `DISTANCE_TOLERANCE`, by which the bound of an extent is widened


class LimitLoads(NamedTuple):
    """The quantity of one limit in every cluster. The arrays have shape (k,)."""

    amounts: Float64Array
    lower_bound: float
    upper_bound: float
    cluster_mask: BoolArray  # the clusters that the limit applies to
    satisfied_mask: BoolArray


def mark_named_cluster(clustering: Clustering, cluster: int | None) -> BoolArray:
    """Return a mask of the cluster named `problem.names[cluster]`, or of all clusters if `cluster` is None."""
    if cluster is None:
        return np.ones(clustering.k, np.bool_)
    return np.asarray(np.array(clustering.names, object) == clustering.problem.names[cluster])


def compute_global_loads(clustering: Clustering, constraint: GlobalConstraint) -> dict[str, LimitLoads]:
    """Return, by name, the quantities per cluster of `constraint`. An alternative of several has no bounds."""
    labels, k = clustering.labels, clustering.k
    if isinstance(constraint, ExtentLimit):
        return _compute_extent_loads(clustering, constraint)
    if not isinstance(constraint, LimitDisjunction):
        return {}
    masks = mark_named_cluster(clustering, constraint.cluster), measure_disjunction(constraint, labels, k) == 0
    loads = {}
    for limit in constraint.alternatives:
        if isinstance(limit, Limit):
            amounts = compute_limit_amounts(limit, labels, k).astype(np.float64)
        else:
            amounts = count_distinct_codes(limit, labels, k).astype(np.float64)
        bounds = (limit.lower_bound, limit.upper_bound) if len(constraint.alternatives) == 1 else (-math.inf, math.inf)
        loads[limit.subject] = LimitLoads(amounts, float(bounds[0]), float(bounds[1]), *masks)
    return loads


def _compute_extent_loads(clustering: Clustering, limit: ExtentLimit) -> dict[str, LimitLoads]:
    labels = clustering.problem_labels
    extents = compute_cluster_extents(limit, clustering.problem, labels)
    if extents is None:
        return {}
    problem_clusters = np.zeros(clustering.k + 1, np.int32)  # the last entry is for the outliers
    problem_clusters[clustering.labels] = labels
    distances = np.append(extents[problem_clusters[:-1]], limit.max_distance)
    subject, is_satisfied = "radius" if limit.is_radius else "diameter", distances[:-1] <= limit.max_distance
    if diameter := 2 * limit.sphere_radius:
        subject, distances = f"{subject} in km", diameter * np.arcsin(np.minimum(distances / diameter, 1.0))
    upper_bound = float(f"{distances[-1]:.{_BOUND_DIGITS}g}")
    return {subject: LimitLoads(distances[:-1], -math.inf, upper_bound, np.ones(clustering.k, np.bool_), is_satisfied)}


def describe_global_amounts(clustering: Clustering, constraints: list[GlobalConstraint]) -> str:
    """Return the range of the one quantity that the `constraints` of a statement bound, or "" if there is none."""
    match constraints:
        case [MoveLimit() as limit]:
            return f"{count_moves(limit, clustering.problem_labels):,} moved"
        case [SpreadLimit() as limit] if limit.group_count:
            return f"value {_format_range(count_group_clusters(limit, clustering.labels, clustering.k))}"
        case [LiteralCounts() as counts] if counts.subjects.shape[1]:
            return f"{counts.fact_count:,} checked"
        case [ExtentLimit() | LimitDisjunction(alternatives=(DistinctLimit(),)) as first, *_]:
            loads = [item for part in constraints for item in compute_global_loads(clustering, part).values()]
            unit = " km" if isinstance(first, ExtentLimit) and first.sphere_radius else ""
            amounts = np.concatenate([[], *(item.amounts[item.cluster_mask] for item in loads)])
            return f"per cluster {_format_range(amounts)}{unit}" if len(amounts) else ""
        case _:
            return ""


def _format_range(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(format_number(float(value)) for value in (values.min(), values.max())))
