"""The choice among optional clusters with fixed centers: which must be used, and which serve the rows best."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.spatial.distance import cdist

from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit, is_fixed_radius
from clp.solvers.cluster_count.candidates import Candidate, CandidateModel
from clp.solvers.cluster_count.capacities import DEMAND, ClusterType

_MAX_CELLS = 2e7  # rows times types; more rows are sampled
_MAX_COVER_CONDITIONS = 2_000
_MAX_SWAP_CELLS = 2e9  # summed over all steps of the descent
_MIN_RELATIVE_GAIN = 1e-9


def sample_rows(row_count: int, type_count: int) -> Int64Array:
    """Return evenly spaced row indices, few enough for a matrix with `type_count` columns."""
    return np.arange(0, row_count, 1 + int(row_count * type_count / _MAX_CELLS))


def build_cover_conditions(problem: Problem, types: list[ClusterType]) -> Int64Array:
    """Return rows of `CapacityConditions.capacities` that require a center within the hard `radius` of each row."""
    limits = [item for item in problem.global_constraints if item.is_hard and is_fixed_radius(item, problem.k)]
    conditions: list[BoolArray] = []
    if limits and not problem.max_outliers and all(item.clusters for item in types):
        rows, clusters = sample_rows(problem.n_rows, len(types)), [item.clusters[0] for item in types]
        is_near = np.ones((len(rows), len(types)), np.bool_)
        for limit in limits:
            assert isinstance(limit, ExtentLimit) and limit.fixed_centers is not None
            is_near &= cdist(limit.points[rows], limit.fixed_centers[clusters]) <= limit.max_distance
        patterns = np.packbits(is_near[np.argsort(is_near.sum(axis=1), kind="stable")], axis=1)
        while len(patterns) and len(conditions) < _MAX_COVER_CONDITIONS:
            conditions.append(np.unpackbits(patterns[0], count=len(types)).astype(np.bool_))
            patterns = patterns[(patterns[0] & ~patterns).any(axis=1)]  # a superset is implied
    return DEMAND * np.array(conditions, np.int64).reshape(-1, len(types))


def iterate_center_swaps(model: CandidateModel, candidate: Candidate, costs: Float64Array) -> Iterator[Candidate]:
    """Yield candidates that cost as much as `candidate` and satisfy the conditions of `model`, most promising first.

    `costs` is each row's cost at each type's center. The first is the local optimum of Teitz and Bart's interchange on
    the nearest centers, and the others are its neighbors.
    """
    counts = np.array(candidate.counts)
    for _ in range(1 + int(_MAX_SWAP_CELLS / costs.size / 4)):
        total_cost, swap_costs = _compute_swap_costs(costs, counts)
        neighbors = _iterate_neighbors(model, counts, swap_costs)
        if (best := next(neighbors, None)) is None or best[0] >= total_cost * (1 - _MIN_RELATIVE_GAIN):
            break
        counts = best[1]
    yield Candidate(candidate.cost, tuple(counts.tolist()))
    for _, neighbor in _iterate_neighbors(model, counts, _compute_swap_costs(costs, counts)[1]):
        yield Candidate(candidate.cost, tuple(neighbor.tolist()))


def _compute_swap_costs(costs: Float64Array, counts: Int64Array) -> tuple[float, Float64Array]:
    """Return the rows' cost at their nearest centers, now and after each swap: shape (closed type, opened type)."""
    open_types = np.repeat(np.arange(len(counts)), np.minimum(counts, 2))
    open_costs = np.column_stack([costs[:, open_types], np.full(len(costs), np.inf)])
    nearest_types = open_types[open_costs.argmin(axis=1)]
    first_costs, second_costs = np.partition(open_costs, 1, axis=1)[:, :2].T
    costs_after_opening = np.minimum(costs, first_costs[:, None])
    closing_losses = np.minimum(costs, second_costs[:, None]) - costs_after_opening
    swap_costs = np.full((len(counts), len(counts)), np.inf)
    total_costs = costs_after_opening.sum(axis=0)
    for closed_type in np.flatnonzero(counts).tolist():
        swap_costs[closed_type] = total_costs + closing_losses[nearest_types == closed_type].sum(axis=0)
    return float(first_costs.sum()), swap_costs


def _iterate_neighbors(
    model: CandidateModel, counts: Int64Array, swap_costs: Float64Array
) -> Iterator[tuple[float, Int64Array]]:
    """Yield the cost and counts after each allowed swap, cheapest first."""
    min_counts, max_counts, prices = np.array([(item.min_count, item.max_count, item.cost) for item in model.types]).T
    is_allowed = (counts > min_counts)[:, None] & (counts < max_counts) & (prices[:, None] == prices)
    np.fill_diagonal(is_allowed, False)
    capacities, loads = model.conditions.capacities, model.conditions.minimum_loads
    total_capacities, total_loads = capacities @ counts, loads @ counts
    for closed, opened in np.argwhere(is_allowed)[np.argsort(swap_costs[is_allowed], kind="stable")].tolist():
        has_capacity = (total_capacities - capacities[:, closed] + capacities[:, opened] >= DEMAND).all()
        if has_capacity and (total_loads - loads[:, closed] + loads[:, opened] <= DEMAND).all():
            neighbor = counts.copy()
            neighbor[[closed, opened]] += -1, 1
            yield float(swap_costs[closed, opened]), neighbor
