"""Satisfying limits that are too narrow for annealing: by an exact cover, or by exchanges of subsets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.runtime.work_budget import WorkBudget
from clp.solvers.annealing.formulation import Formulation
from clp.solvers.annealing.packing.cluster_enumeration import enumerate_clusters, measure_clusters
from clp.solvers.annealing.packing.narrow_limits import NarrowLimits
from clp.solvers.annealing.packing.pool import build_exchange_search
from clp.solvers.annealing.packing.subset_exchange import run_subset_exchanges
from clp.solvers.annealing.strategies import FEASIBLE_ONLY
from clp.solvers.annealing.worker import CALL_WORK, Solution, Worker
lazy from clp.solvers.annealing import set_partitioning

_DEVIATION_TOLERANCE = 1e-6  # as a fraction of the slack
_REDUCED_WIDTH_FRACTION = 1 / 8
_MAX_CLUSTERS_PER_BLOCK = 4  # CP-SAT rarely finds an exact cover among more


def close_surplus_clusters(formulation: Formulation, labels: Int32Array) -> Int32Array:
    """Return `labels` with no more clusters than the lower limits allow, by dissolving the smallest."""
    limits, sizes = formulation.linear_limits, np.bincount(labels[labels != OUTLIER], minlength=formulation.k)
    order = np.lexsort((-sizes, ~formulation.is_required))[: np.count_nonzero(sizes | formulation.is_required)]
    is_hard = limits.weights == HARD
    needed_totals = limits.lower_bounds[is_hard][:, order].clip(min=0).cumsum(axis=1)
    is_affordable = (needed_totals <= limits.coefficients[:, is_hard].clip(min=0).sum(axis=0)[:, None]).all(axis=0)
    kept_count = max(np.count_nonzero(is_affordable | formulation.is_required[order]), 1)
    is_moved, labels = np.isin(labels, order[kept_count:]), labels.copy()
    labels[is_moved] = np.resize(order[:kept_count][::-1], np.count_nonzero(is_moved))
    return labels


def repair_by_exchanges(worker: Worker, narrow: NarrowLimits, labels: Int32Array, work: float) -> Solution:
    """Return `labels` with their limits repaired within `work`, or else unchanged."""
    solution = worker.load_solution(labels)
    worker.reset_penalties(FEASIBLE_ONLY)
    search, end_work = build_exchange_search(narrow), worker.work + int(work)
    while worker.work < end_work and not worker.context.is_expired:
        if run_subset_exchanges(worker.state, search, min(worker.work + CALL_WORK, end_work)):
            return worker.polish_solution(worker.state.partition.labels.copy())
    return solution


def repair_by_exact_cover(
    worker: Worker, narrow: NarrowLimits, labels: Int32Array, budget: WorkBudget
) -> Solution | None:
    """Return the cheapest partition found among the clusters nearest to the targets, or None if there is none."""
    enumeration = enumerate_clusters(narrow, 1.0, budget.context)
    if enumeration is None and narrow.half_widths.any():
        enumeration = enumerate_clusters(narrow, _REDUCED_WIDTH_FRACTION, budget.context)
    for clusters in () if enumeration is None else _iterate_candidate_sets(*enumeration, len(labels)):
        if (solution := _solve_exact_cover(worker, clusters, labels, replace(budget))) is not None:
            return solution
    return None


def _solve_exact_cover(worker: Worker, clusters: Int32Array, labels: Int32Array, budget: WorkBudget) -> Solution | None:
    """Return the cheapest partition found among `clusters`, with the named clusters numbered as in `labels`."""
    block_count, partition = len(labels), worker.state.partition
    if budget.is_exhausted or worker.move_blocks(np.full(block_count, OUTLIER, np.int32)) is None:
        return None
    worker.reset_penalties(FEASIBLE_ONLY)
    changes = np.zeros((len(clusters), 2))
    measure_clusters(worker.state, clusters, changes)
    costs, penalties = changes.T
    is_valid = np.isclose(penalties, penalties.min()) & (partition.is_pinned[clusters].sum(axis=1) <= 1)
    matrix = set_partitioning.build_incidence_matrix(RaggedArray.from_arrays(clusters[is_valid]), block_count)
    costs = np.rint((costs - costs.min()) * (set_partitioning.COST_RESOLUTION / (np.ptp(costs) or 1.0)))
    new_labels = set_partitioning.solve_set_partitioning(matrix, costs[is_valid].astype(np.int64), None, None, budget)
    if new_labels is None:
        return None
    return worker.polish_solution(set_partitioning.restore_named_clusters(new_labels, labels, partition))


def _iterate_candidate_sets(clusters: Int32Array, deviations: Float64Array, block_count: int) -> Iterator[Int32Array]:
    """Yield as many `clusters` as CP-SAT can take, and then the fewest that cover every block; both by deviation."""
    block_deviations = np.full(block_count, np.inf)
    np.minimum.at(block_deviations, clusters, deviations[:, None])
    is_needed = deviations <= block_deviations.max() + _DEVIATION_TOLERANCE
    max_count = _MAX_CLUSTERS_PER_BLOCK * block_count
    is_affordable = deviations < (np.sort(deviations)[max_count] if len(clusters) > max_count else np.inf)
    if np.isfinite(block_deviations).all() and is_needed.sum() <= is_affordable.sum():
        yield clusters[is_affordable]
        if is_needed.sum() < is_affordable.sum():
            yield clusters[is_needed]
