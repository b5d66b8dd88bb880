"""The search for `centers fixed` at any size: constrained assignment to the centers, alternating with the free ones."""

from dataclasses import replace

import numpy as np
lazy from scipy.spatial.distance import cdist

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.group_means import compute_group_means
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.problem.extents import ExtentLimit
from clp.problem.fixed_centers import mark_fixed_clusters, overlay_fixed_centers
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.annealing.formulation import build_formulation
from clp.solvers.local_search.fixed_cost_assignment import FORBIDDEN_COST, FixedCostAssigner
from clp.solvers.local_search.solve import compute_seed_centers

_MAX_SWEEPS = 120
_MAX_ROUNDS = 12  # of constrained assignment, if a center is free
_MIN_RELATIVE_GAIN = 1e-4  # per round
_CELLS_PER_CHUNK = 2**18
_MIN_SAMPLE_SIZE, _SAMPLED_ROWS_PER_CLUSTER = 2_000, 20
_MAX_SEEDING_RESTARTS, _SEEDING_CELLS, _SEEDING_ITERATIONS = 20, 2e7, 20
_BOUND_TOLERANCE = 1e-10  # the relative rounding error of a sum of costs


def assign_to_centers(
    problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None = None
) -> SolverResult:
    """Optimize `problem` under all constraints but the global ones, of which only a `radius` is considered.

    The row labels `start` locate the free centers, and are returned if they are better. The result has a bound only if
    it is optimal, and `infeasible_labels` if it violates a constraint.
    """
    search = _CenterAssignment(problem, contraction, context)
    is_free = ~mark_fixed_clusters(problem.fixed_centers, problem.k)
    best_loss, best_labels, labels = np.inf, None, start
    if start is not None and (evaluation := evaluate_labels(problem, start)).is_valid:
        best_loss, best_labels = evaluation.loss, start
    centers = _draw_initial_centers(problem, context) if start is None else evaluation.centers
    previous_loss = np.inf
    for _ in range(_MAX_ROUNDS if is_free.any() else 1):
        labels, min_cost = search.assign_rows(centers)
        if context.is_expired:
            return SolverResult("search", best_labels)
        evaluation = evaluate_labels(problem, labels)
        if evaluation.is_valid and evaluation.loss < best_loss:
            best_loss, best_labels = evaluation.loss, labels
        if not is_free.any() and best_loss <= min_cost * (1 + _BOUND_TOLERANCE):
            return SolverResult("search", best_labels, best_loss)
        if evaluation.loss > previous_loss * (1 - _MIN_RELATIVE_GAIN):
            break
        centers, previous_loss = evaluation.centers, evaluation.loss
    return SolverResult("search", best_labels, infeasible_labels=labels if best_labels is None else None)


def compute_row_costs(problem: Problem, rows: Int32Array, centers: Float64Array) -> Float64Array:
    """Return the objective's cost of each of `rows` at each of `centers`, shape (rows, centers)."""
    costs = cdist(problem.points[rows], centers, "euclidean" if problem.objective == "medoids" else "sqeuclidean")
    return costs if problem.row_weights is None else costs * problem.row_weights[rows, None]


class _CenterAssignment:
    def __init__(self, problem: Problem, contraction: Contraction, context: RunContext) -> None:
        self._problem, self._blocks, self._context = problem, contraction.blocks, context
        self._rows_of_block = RaggedArray.from_keys(self._blocks.block_of_row, len(self._blocks))
        linear_limits = build_formulation(problem, contraction).linear_limits
        self._assigner = FixedCostAssigner(contraction, problem.unit or 0.0, WorkBudget(context, np.inf), linear_limits)

    def assign_rows(self, centers: Float64Array) -> tuple[Int32Array, float]:
        """Return row labels for `centers`, and a lower bound on the cost of any assignment to them."""
        problem, blocks = self._problem, self._blocks
        labels, is_movable = np.zeros(len(blocks), np.int32), blocks.row_counts > 0
        min_costs = np.zeros(len(blocks))
        for chunk in self._split_blocks(np.flatnonzero(is_movable).astype(np.int32)):
            min_costs[chunk] = self._compute_block_costs(chunk, centers).min(axis=1)
        labels[blocks.anchors], is_movable[blocks.anchors] = np.arange(len(blocks.anchors)), False
        if problem.max_outliers:
            candidates = blocks.block_of_row[~find_protected_rows(problem)]
            outliers = candidates[np.argsort(-min_costs[candidates], kind="stable")[: problem.max_outliers]]
            labels[outliers], is_movable[outliers], min_costs[outliers] = OUTLIER, False, 0.0
        self._assigner.assign_blocks(
            lambda chunk: self._compute_block_costs(chunk, centers), labels, is_movable, _MAX_SWEEPS
        )
        self._fill_empty_clusters(labels, np.flatnonzero(is_movable).astype(np.int32), min_costs, centers)
        return labels[blocks.block_of_row], float(min_costs.sum())

    def _split_blocks(self, blocks: Int32Array) -> list[Int32Array]:
        """Return `blocks` in chunks whose costs fit the CPU cache."""
        chunk_size = 1 + _CELLS_PER_CHUNK // self._problem.k
        return [blocks[start : start + chunk_size] for start in range(0, len(blocks), chunk_size)]

    def _compute_block_costs(self, blocks: Int32Array, centers: Float64Array, first_cluster: int = 0) -> Float64Array:
        """Return the cost of `blocks`, which have rows, at the `centers` of the clusters from `first_cluster` on."""
        problem, offsets = self._problem, self._rows_of_block.offsets
        sizes = offsets[blocks + 1] - offsets[blocks]
        starts = np.cumsum(sizes) - sizes
        rows = self._rows_of_block.indices[np.repeat(offsets[blocks] - starts, sizes) + np.arange(sizes.sum())]
        costs = compute_row_costs(problem, rows, centers)
        for limit in problem.global_constraints:
            if isinstance(limit, ExtentLimit) and limit.fixed_centers is not None:
                distances = cdist(limit.points[rows], limit.fixed_centers[first_cluster : first_cluster + len(centers)])
                cost = FORBIDDEN_COST if limit.is_hard else limit.weight * (problem.unit or 0.0)
                costs[:, : distances.shape[1]] += cost * (distances > limit.max_distance)
        return costs if len(rows) == len(blocks) else np.add.reduceat(costs, starts)

    def _fill_empty_clusters(
        self, labels: Int32Array, movable_blocks: Int32Array, min_costs: Float64Array, centers: Float64Array
    ) -> None:
        """Move into each empty cluster the block that loses least by it and leaves no cluster empty."""
        row_counts = self._blocks.row_counts
        sizes = np.bincount(labels - OUTLIER, row_counts, self._problem.k + 1)[1:]
        for cluster in np.flatnonzero(sizes == 0).tolist():
            blocks = movable_blocks[sizes[labels[movable_blocks]] > row_counts[movable_blocks]]
            if not len(blocks) or self._context.is_expired:
                return
            costs = self._compute_block_costs(blocks, centers[cluster : cluster + 1], cluster)[:, 0]
            block = blocks[(costs - min_costs[blocks]).argmin()]
            sizes[labels[block]] -= row_counts[block]
            labels[block], sizes[cluster] = cluster, row_counts[block]


def _draw_initial_centers(problem: Problem, context: RunContext) -> Float64Array:
    """Return the fixed centers, and free ones from their seeds or from k-means++, after k-means on a sample."""
    k, rng = problem.k, context.create_rng()
    centers = overlay_fixed_centers(np.zeros((k, problem.points.shape[1])), problem.fixed_centers)
    is_located = mark_fixed_clusters(problem.fixed_centers, k)
    if is_located.all():
        return centers
    seeds = problem.label_constraints
    seeded_clusters = np.setdiff1d(seeds.clusters[seeds.is_positive], np.flatnonzero(is_located))
    centers[seeded_clusters], is_located[seeded_clusters] = compute_seed_centers(problem)[seeded_clusters], True
    sample_size = min(max(_MIN_SAMPLE_SIZE, _SAMPLED_ROWS_PER_CLUSTER * k), problem.n_rows)
    rows = rng.choice(problem.n_rows, sample_size, replace=False).astype(np.int32)
    problem, points = replace(problem, objective="variance"), problem.points[rows]
    best_cost, best_centers = np.inf, centers
    for _ in range(int(np.clip(_SEEDING_CELLS / (sample_size * k * _SEEDING_ITERATIONS), 1, _MAX_SEEDING_RESTARTS))):
        centers = centers.copy()
        costs = compute_row_costs(problem, rows, centers[is_located]).min(axis=1)
        for cluster in np.flatnonzero(~is_located).tolist():
            centers[cluster] = points[rng.choice(sample_size, p=costs / costs.sum() if costs.any() else None)]
            costs = np.minimum(costs, compute_row_costs(problem, rows, centers[[cluster]])[:, 0])
        for _ in range(_SEEDING_ITERATIONS):
            labels = cdist(points, centers, "sqeuclidean").argmin(axis=1).astype(np.int32)
            is_updated = ~is_located & (np.bincount(labels, minlength=k) > 0)
            centers[is_updated] = compute_group_means(points, labels, k)[is_updated]
        if (cost := compute_row_costs(problem, rows, centers).min(axis=1).sum()) < best_cost:
            best_cost, best_centers = cost, centers
    return best_centers
