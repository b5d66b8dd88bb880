"""The minimum diameter, by bisection on a growing row sample.

At a threshold, rows farther apart are cannot-linked. If the sample has no coloring, the threshold is a lower bound.
Otherwise the coloring is extended to all rows, which either satisfies the threshold or identifies rows to add.
Limits apply only to the extension, so they may leave a gap.
"""

import itertools
from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.evaluation.extreme_pairs import compute_diameter
from clp.graph.contraction import Contraction, contract_must_links
from clp.graph.dense_costs import compute_pair_weights
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.pairwise_distances import PairwiseDistances, compute_distance
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, Links
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.embedding import build_pairwise_distances
from clp.solvers.feasibility.assignment_model import ColoringResult, decide_feasibility
from clp.solvers.local_search.fixed_cost_assignment import (
    FixedCostAssigner,
    fill_empty_clusters,
    select_representatives,
)

MAX_SAMPLE_SIZE = 3_000

_BISECTION_FRACTION = 0.4871  # on grid data, 0.5 would coincide with a distance, where rounding decides
_BOUND_TOLERANCE = 1e-12
_THRESHOLD_PENALTY = 100.0  # for exceeding the threshold; costs within it are at most 1
_SAMPLED_ROWS_PER_BLOCK = 4
_MAX_ROUNDS_WITH_LIMITS = 8  # the sample cannot prove that limits make a threshold infeasible


def minimize_diameter(
    problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget, should_prove: bool
) -> SolverResult:
    """Improve the feasible `labels`. If `should_prove`, CP-SAT decides the samples on which local search fails."""
    search = _SampleSearch(problem, contraction, labels, budget, should_prove)
    bound = 0.0
    low = 0.0  # no clustering was found below this, which is unproven where it exceeds `bound`
    tolerance = 1e-9 if should_prove else 1e-4
    while low < search.diameter * (1 - tolerance) and not budget.is_exhausted:
        threshold = low + _BISECTION_FRACTION * (search.diameter - low)
        coloring = search.solve_threshold(threshold)
        if coloring.is_infeasible:
            low = max(threshold, search.find_next_distance(threshold))
            bound = low * (1 - _BOUND_TOLERANCE)
        elif coloring.labels is None:
            low = threshold
        budget.report_gap(search.diameter, bound)
    note = f"gap not closed: the diameter proof reached its sample limit of {MAX_SAMPLE_SIZE:,} rows"
    notes = (note,) if should_prove and search.is_sample_full else ()
    return SolverResult("cpsat" if should_prove else "search", search.labels, min(bound, search.diameter), notes=notes)


class _SampleSearch:
    """Holds the row sample, and the incumbent as `labels` and `diameter`."""

    def __init__(
        self, problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget, should_prove: bool
    ) -> None:
        blocks = contraction.blocks
        self._problem = problem
        self._contraction = contraction
        self._budget = budget
        self._should_prove = should_prove
        self._distances = build_pairwise_distances(problem)
        self._assigner = FixedCostAssigner(contraction, 0.0, budget)
        self._rng = np.random.default_rng(budget.context.seed)
        self._rows_of_block = RaggedArray.from_keys(blocks.block_of_row, len(blocks))
        self._representatives = select_representatives(contraction, blocks.contract_labels(labels))
        farthest = compute_diameter(problem, labels, threshold=0.0)
        self.labels = labels
        self.diameter = farthest.distance
        self.is_sample_full = False
        self._sample = np.empty(0, np.int32)
        self._sample_distances = np.empty((0, 0))
        representative_rows = self._rows_of_block.indices[self._rows_of_block.offsets[self._representatives]]
        self._grow_sample(representative_rows, farthest.pairs.ravel())

    def find_next_distance(self, threshold: float) -> float:
        """Return the distance up to which the sample has the same cannot-links as at `threshold`."""
        return float(self._sample_distances.min(where=self._sample_distances > threshold, initial=self.diameter))

    def solve_threshold(self, threshold: float) -> ColoringResult:
        """Search for a clustering whose diameter is at most `threshold`."""
        blocks = self._contraction.blocks
        labels = blocks.contract_labels(self.labels)
        for _ in range(_MAX_ROUNDS_WITH_LIMITS) if len(self._contraction.linear_limits) else itertools.count():
            if self._budget.is_exhausted:
                break
            sampled_blocks = np.union1d(blocks.block_of_row[self._sample], blocks.anchors)
            coloring = self._color_sample(sampled_blocks, labels[sampled_blocks], threshold)
            if coloring.labels is None:
                return coloring
            labels[sampled_blocks] = coloring.labels
            if self._contraction.linear_limits.has_per_cluster_bounds:
                labels = blocks.contract_labels(blocks.expand_labels(labels, self._problem.k))
            violating_rows = self._extend_labels(labels, sampled_blocks, threshold)
            if self.diameter <= threshold:
                return ColoringResult(labels)
            if not self._grow_sample(violating_rows):
                break
        return ColoringResult()

    def _grow_sample(self, *rows: Int32Array) -> bool:
        """Add `rows` to the sample; return False if none is new or the sample would exceed `MAX_SAMPLE_SIZE`."""
        sample = np.union1d(self._sample, np.concatenate(rows)).astype(np.int32)
        self.is_sample_full |= len(sample) > MAX_SAMPLE_SIZE
        if len(sample) == len(self._sample) or len(sample) > MAX_SAMPLE_SIZE:
            return False
        self._sample = sample
        self._sample_distances = self._distances.compute_distances(sample, sample)
        self._budget.consume_work(WORK_PER_STEP * self._sample_distances.size * self._distances.steps_per_distance)
        return True

    def _color_sample(self, sampled_blocks: Int32Array, labels: Int32Array, threshold: float) -> ColoringResult:
        """Color `sampled_blocks`, starting at `labels`. Anchors count as rows; empty clusters are filled later."""
        vertices = np.searchsorted(sampled_blocks, self._contraction.blocks.block_of_row[self._sample])
        distant_pairs = vertices[np.argwhere(np.triu(self._sample_distances > threshold))]
        cannot_links = np.argwhere(np.triu(compute_pair_weights(self._contraction, sampled_blocks) == HARD))
        links = Links.from_arrays(np.concatenate([distant_pairs, cannot_links]), is_must_link=False)
        graph = contract_must_links(Problem(np.empty((len(sampled_blocks), 0)), self._problem.k, links=links))
        self._budget.consume_work(WORK_PER_STEP * (2e6 + 20 * self._sample_distances.size + 50 * len(links)))
        if not graph.has_internal_conflict:
            assigner = FixedCostAssigner(graph, 0.0, self._budget)
            if assigner.repair_coloring(labels, max_sweeps=200):
                return ColoringResult(labels)
        return decide_feasibility(graph, self._budget if self._should_prove else WorkBudget(self._budget.context, 0.0))

    def _extend_labels(self, labels: Int32Array, sampled_blocks: Int32Array, threshold: float) -> Int32Array:
        """Label the other blocks in place, update the incumbent, and return rows that violate `threshold` or a link."""
        problem, blocks, rows_of_block = self._problem, self._contraction.blocks, self._rows_of_block
        sample_of_cluster = RaggedArray.from_keys(labels[blocks.block_of_row[self._sample]], problem.k)
        sites = self._sample[sample_of_cluster.indices]
        min_distances = np.zeros(len(blocks))
        threshold_masks: list[tuple[Int32Array, BoolArray]] = []

        def compute_costs(batch: Int32Array) -> Float64Array:
            max_distances = np.empty((len(batch), problem.k))
            arrays = (rows_of_block.offsets, rows_of_block.indices, sample_of_cluster.offsets, sites)
            distance_count = _compute_max_distances(self._distances, *arrays, batch, labels, threshold, max_distances)
            self._budget.consume_work(WORK_PER_STEP * distance_count * self._distances.steps_per_distance)
            min_distances[batch] = max_distances.min(axis=1)
            is_above_threshold = max_distances > threshold
            threshold_masks.append((batch, is_above_threshold))
            return np.square(max_distances / self.diameter) + _THRESHOLD_PENALTY * is_above_threshold

        is_movable = np.ones(len(blocks), np.bool_)
        is_movable[sampled_blocks] = False
        has_violation = self._assigner.assign_blocks(compute_costs, labels, is_movable, max_sweeps=60)
        if self._budget.context.is_expired:
            return np.empty(0, np.int32)
        is_candidate = has_violation.copy()
        for batch, mask in threshold_masks:
            is_candidate[batch] |= mask[np.arange(len(batch)), labels[batch]]
        selected_blocks = self._select_blocks(np.flatnonzero(is_candidate), min_distances, labels)
        violating_rows = [rows_of_block[block][:_SAMPLED_ROWS_PER_BLOCK] for block in selected_blocks]
        if not has_violation.any():
            row_labels = fill_empty_clusters(self._contraction, labels, self._representatives)
            farthest = compute_diameter(problem, row_labels, threshold=threshold)
            distance_count = 10 * problem.n_rows + farthest.distance_count
            self._budget.consume_work(WORK_PER_STEP * distance_count * self._distances.steps_per_distance)
            if farthest.distance < self.diameter and (not problem.limits or self._is_feasible(row_labels)):
                self.labels, self.diameter = row_labels, farthest.distance
            violating_rows.append(farthest.pairs.ravel())
        return np.concatenate([np.empty(0, np.int32), *violating_rows])

    def _is_feasible(self, labels: Int32Array) -> bool:
        return evaluate_labels(replace(self._problem, objective="variance"), labels).is_valid

    def _select_blocks(self, candidates: Int64Array, min_distances: Float64Array, labels: Int32Array) -> Int64Array:
        """Return each cluster's farthest candidate, plus random ones, since the next farthest are its neighbors."""
        candidates = candidates[np.argsort(-min_distances[candidates], kind="stable")]
        farthest = candidates[np.unique(labels[candidates], return_index=True)[1]]
        return np.concatenate([farthest, self._rng.permutation(candidates)[: 2 + len(self._sample) // 16]])


@jit_kernel
def _compute_max_distances(
    distances: PairwiseDistances,
    row_offsets: Int64Array,
    rows: Int32Array,
    site_offsets: Int64Array,
    sites: Int32Array,
    blocks: Int32Array,
    labels: Int32Array,
    threshold: float,
    max_distances: Float64Array,
) -> int:
    """Fill `max_distances`, shape (blocks, k), with each cluster's farthest site distance; return the distance count.

    A cluster's scan stops above both `threshold` and the block's best distance, so its current cluster goes first.
    """
    k = max_distances.shape[1]
    distance_count = 0
    for index in range(len(blocks)):
        block = blocks[index]
        cutoff = np.inf
        for offset in range(k):
            cluster = (labels[block] + offset) % k
            max_distance = 0.0
            for entry in range(row_offsets[block], row_offsets[block + 1]):
                for site in range(site_offsets[cluster], site_offsets[cluster + 1]):
                    if max_distance > cutoff:
                        break
                    distance = compute_distance(distances.points, distances.matrix, sites[site], rows[entry])
                    max_distance = max(max_distance, distance)
                    distance_count += 1
            max_distances[index, cluster] = max_distance
            cutoff = min(cutoff, max(max_distance, threshold))
    return distance_count
