"""Local search for the medoids objective, at any problem size."""

from dataclasses import replace
from functools import partial

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.evaluation.medoids import find_medoids
from clp.graph.contraction import Contraction
from clp.graph.linear_limits import LinearLimits, build_linear_limits
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.embedding import build_pairwise_distances
from clp.solvers.local_search.fixed_cost_assignment import (
    FixedCostAssigner,
    fill_empty_clusters,
    select_representatives,
)
from clp.solvers.medoids.swap_annealing import anneal_medoids, build_site_costs, compute_sample_size

_MAX_PERTURBED_ROWS = 2_000  # without constraints
_CELLS_PER_CHUNK = 2**20
_MAX_ALTERNATIONS = 20
_MIN_RELATIVE_GAIN = 1e-4  # a smaller gain ends an alternation
_MAX_STALL_TRIALS = 15  # per cluster


class MedoidSearch:
    """Searches over medoid sets. `labels`, `medoids` and `objective` describe the best feasible clustering."""

    def __init__(self, problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget) -> None:
        blocks = contraction.blocks
        self._problem = problem
        self._contraction = contraction
        self._budget = budget
        # Limits may not allow more outliers than `labels` has, and balanced sizes depend on the outlier count.
        self._outlier_count = int(np.count_nonzero(labels == OUTLIER)) if problem.limits else problem.max_outliers
        is_candidate = LimitConstraints.from_problem(problem, contraction).is_outlier_candidate
        self._outlier_candidates = np.flatnonzero(is_candidate).astype(np.int32)
        linear_limits = _build_limits_for_outlier_count(problem, contraction, self._outlier_count)
        self._distances = build_pairwise_distances(problem)
        self._assigner = FixedCostAssigner(contraction, problem.unit or 0.0, budget, linear_limits)
        self._rng = np.random.default_rng(budget.context.seed)
        self._rows_of_block = RaggedArray.from_keys(blocks.block_of_row, len(blocks))
        self._representatives = select_representatives(contraction, blocks.contract_labels(labels))
        self.labels = labels
        self.medoids = np.empty(0, np.int32)
        self.objective = np.inf
        self.update_incumbent(labels)

    def improve_medoids(self) -> None:
        """Alternate from the incumbent and from a sample's best medoids, then perturb one medoid at a time."""
        problem, context = self._problem, self._budget.context
        sample_medoids = [] if context.is_expired else self._find_sample_medoids()
        if sample_medoids and is_unconstrained_large(problem):
            for medoids in sample_medoids:
                self.run_alternation(medoids)
            return
        self.run_alternation(self.medoids, self.labels)
        for medoids in sample_medoids:
            self.run_alternation(medoids)
        all_rows = np.arange(problem.n_rows, dtype=np.int32)
        stall_count = 0
        while stall_count < _MAX_STALL_TRIALS * problem.k and not self._budget.is_exhausted:
            context.report_progress("moving medoids", None)
            previous_objective = self.objective
            medoids = self.medoids.copy()
            rows = self._rng.choice(all_rows, 2)
            min_distances = self._distances.compute_distances(medoids, rows).min(axis=0)
            medoids[self._rng.integers(problem.k)] = rows[min_distances.argmax()]
            self.run_alternation(medoids)
            stall_count = 0 if self.objective < previous_objective * (1 - _MIN_RELATIVE_GAIN) else stall_count + 1

    def run_alternation(self, medoids: Int32Array, row_labels: Int32Array | None = None) -> None:
        """Alternate assignment and medoid updates from `medoids`, and from feasible `row_labels` if provided."""
        blocks = self._contraction.blocks
        previous_objective = np.inf
        labels = np.zeros(len(blocks), np.int32) if row_labels is None else blocks.contract_labels(row_labels)
        for _ in range(_MAX_ALTERNATIONS):
            if self._outlier_count:
                labels = np.maximum(labels, 0)
                labels[self._select_outliers(medoids)] = OUTLIER
            should_restart = row_labels is None or bool(self._problem.limits)  # tight limits allow no single move
            compute_costs = partial(self._compute_assignment_costs, medoids)
            is_violated = self._assigner.assign_blocks(compute_costs, labels, labels != OUTLIER, 80, should_restart)
            if is_violated.any() or self._budget.context.is_expired:
                return
            row_labels = fill_empty_clusters(self._contraction, labels, self._representatives)
            medoids, objective = self.update_incumbent(row_labels)
            if objective >= previous_objective * (1 - _MIN_RELATIVE_GAIN):
                return
            labels = blocks.contract_labels(row_labels)
            previous_objective = objective

    def update_incumbent(self, labels: Int32Array) -> tuple[Int32Array, float]:
        """Make the row labels `labels` the incumbent if they improve it; return their medoids and objective."""
        problem = self._problem
        medoids, distance_sums = find_medoids(problem, labels)
        step_count = 5e5 + 1e5 * problem.k + 60 * problem.n_rows * self._distances.steps_per_distance
        self._budget.consume_work(WORK_PER_STEP * step_count)
        evaluation = evaluate_labels(replace(problem, objective="variance"), labels)
        objective = float(distance_sums.sum()) + evaluation.penalty if evaluation.is_valid else np.inf
        if objective < self.objective:
            self.labels, self.medoids, self.objective = labels, medoids, objective
        return medoids, objective

    def _select_outliers(self, medoids: Int32Array) -> Int32Array:
        """Return the blocks whose removal gains most, net of their soft must-link penalties."""
        contraction, candidates = self._contraction, self._outlier_candidates
        must_link_costs = np.bincount(
            contraction.neighbors.set_indices, np.minimum(contraction.edge_costs, 0), len(contraction.blocks)
        )
        chunks = np.array_split(candidates, 1 + len(candidates) * len(medoids) // _CELLS_PER_CHUNK)
        gains = np.concatenate([self._compute_assignment_costs(medoids, chunk).min(axis=1) for chunk in chunks])
        gains += (self._problem.unit or 0.0) * must_link_costs[candidates]
        selected = np.argsort(-gains, kind="stable")[: self._outlier_count]
        return candidates[selected if self._problem.limits else selected[gains[selected] > 0]]

    def _compute_assignment_costs(self, medoids: Int32Array, blocks: Int32Array) -> Float64Array:
        """Return the weighted distance sums, shape (blocks, medoids)."""
        offsets = self._rows_of_block.offsets
        sizes = offsets[blocks + 1] - offsets[blocks]
        entries = np.arange(sizes.sum()) + np.repeat(offsets[blocks] - np.cumsum(sizes) + sizes, sizes)
        self._budget.consume_work(WORK_PER_STEP * len(entries) * len(medoids) * self._distances.steps_per_distance)
        rows = RaggedArray.from_sizes(sizes, self._rows_of_block.indices[entries])
        return self._distances.sum_distances(medoids, rows, self._problem.row_weights).T

    def _find_sample_medoids(self) -> list[Int32Array]:
        """Return sets of medoids that swaps find on a row sample, ignoring all constraints but the blocks."""
        problem, context = self._problem, self._budget.context
        sample_size = compute_sample_size(self._distances, problem.k, _has_plain_rows(problem, self._contraction))
        if sample_size < 2 * problem.k < problem.n_rows:
            return []
        sample = self._rng.choice(problem.n_rows, min(problem.n_rows, sample_size), replace=False)
        if problem.max_outliers and (is_clustered := self.labels[sample] != OUTLIER).any():
            sample = sample[is_clustered]
        sites = np.union1d(sample, self.medoids).astype(np.int32)
        client_of_row = np.unique(self._contraction.blocks.block_of_row[sample], return_inverse=True)[1]
        clients = RaggedArray.from_keys(client_of_row, int(client_of_row.max()) + 1)
        client_rows = RaggedArray.from_sizes(clients.sizes, sample[clients.indices])
        site_costs = build_site_costs(self._distances, sites, client_rows, problem.row_weights, self.medoids, context)
        if site_costs is None:
            return []
        return [sites[medoids] for medoids in anneal_medoids(site_costs, np.searchsorted(sites, self.medoids), context)]


def is_unconstrained_large(problem: Problem) -> bool:
    """Return whether `problem` has many rows and only the medoids objective, so that the swaps alone solve it."""
    has_constraints = problem.has_pair_constraints or problem.limits
    return problem.n_rows > _MAX_PERTURBED_ROWS and not (has_constraints or problem.max_outliers)


def _has_plain_rows(problem: Problem, contraction: Contraction) -> bool:
    return problem.row_weights is None and len(contraction.blocks) >= problem.n_rows


def _build_limits_for_outlier_count(problem: Problem, contraction: Contraction, outlier_count: int) -> LinearLimits:
    """Return the limits that apply if exactly `outlier_count` rows are outliers."""
    if not problem.max_outliers:
        return contraction.linear_limits
    limits = []
    for limit in problem.limits:
        if limit.kind == "balanced":
            lower_bound, upper_bound = limit.compute_bounds(problem.n_rows - outlier_count, problem.k)
            limits.append(replace(limit, kind="size", lower_bound=lower_bound, upper_bound=upper_bound))
        else:
            limits.append(limit)
    return build_linear_limits(replace(problem, limits=tuple(limits), max_outliers=0), contraction.blocks)
