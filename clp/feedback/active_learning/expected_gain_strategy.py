"""The default strategy for pair queries under a fixed metric: assign the rows that correct the clustering most.

It reclusters before every query and selects an anchor row per cluster. The anchors are compared with each other
first, so that one must-link to an anchor assigns a row.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair, find_nearest_block_row
from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.feedback.active_learning.expected_gain import SoftAssignment
from clp.feedback.active_learning.gaussian_process import GaussianProcessEnsemble
from clp.feedback.active_learning.query_cost import compute_expected_query_counts
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import compute_softmax, normalize_rows
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND

_SEARCH_LIMITS = SearchLimits(
    max_restart_work=2 * WORK_PER_MILLISECOND,
    max_stall_work=0.1 * WORK_PER_MILLISECOND,
    max_work=40 * WORK_PER_MILLISECOND,
    failure_factor=0.4,
    worker_count=1,
)
_MAX_TRAINING_ROWS = 300  # fitting a Gaussian process takes cubic time
_ANSWERS_PER_ANCHOR_NEIGHBOR = 3  # times k: after so many more answers, each anchor is compared with one more anchor
_MIN_PROBABILITY = 1e-9


class ExpectedGainStrategy:
    """Selects rows of `pool` by their expected gain for k-means, under a Gaussian process model of the clusters."""

    def __init__(self, pool: CandidatePool, context: RunContext) -> None:
        self._pool = pool
        self._context = context
        self._ensemble = GaussianProcessEnsemble(pool)

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        """Yield pairs of nearby anchors, then rows by gain per expected query, then the other pairs of anchors."""
        pool, problem = self._pool, _build_subproblem(self._pool, closure)
        solver_result = run_search(problem, contract_must_links(problem), self._context, search_limits=_SEARCH_LIMITS)
        labels = solver_result.labels if solver_result.labels is not None else solver_result.infeasible_labels
        if labels is None:
            return
        assignment = SoftAssignment(pool.points, np.eye(problem.k)[labels])
        blocks = closure.block_of_row[pool.rows]
        anchor_indices, cluster_order = _select_anchors(closure, blocks, assignment)
        anchor_blocks = blocks[anchor_indices]
        is_resolved = np.column_stack([closure.compute_resolved_mask(block)[blocks] for block in anchor_blocks])

        def build_pair(index: int, cluster: int) -> RowPair:
            row = int(pool.rows[index])
            return row, find_nearest_block_row(closure, row, anchor_blocks[cluster])

        center_distances = compute_squared_distances(assignment.centers, assignment.centers)
        max_neighbor_rank = len(answered_pairs) // (_ANSWERS_PER_ANCHOR_NEIGHBOR * problem.k)
        deferred_queries = []
        for rank, cluster in enumerate(cluster_order):
            neighbors = cluster_order[:rank]
            neighbors = neighbors[np.argsort(center_distances[cluster, neighbors], kind="stable")]
            for neighbor_rank in np.flatnonzero(~is_resolved[anchor_indices[cluster], neighbors]):
                if neighbor_rank <= max_neighbor_rank:
                    yield build_pair(anchor_indices[cluster], neighbors[neighbor_rank])
                else:
                    deferred_queries.append((anchor_indices[cluster], neighbors[neighbor_rank]))

        is_assigned = np.isin(blocks, anchor_blocks)
        is_excluded = np.column_stack([closure.get_cannot_link_mask(block)[blocks] for block in anchor_blocks])
        probabilities = self._predict_clusters(assignment, labels, is_assigned, is_excluded)
        gains = assignment.align_clusters(probabilities, is_assigned).compute_expected_gain(probabilities, is_assigned)
        gains_per_query = gains / compute_expected_query_counts(probabilities, problem.k)
        order = np.lexsort((-gains_per_query, closure.unknown_answer_counts[pool.rows]))
        for index in order[~is_assigned[order]]:
            clusters = np.argsort(-probabilities[index], kind="stable")
            yield from (build_pair(index, cluster) for cluster in clusters if not is_resolved[index, cluster])
        yield from (build_pair(index, cluster) for index, cluster in deferred_queries)

    def _predict_clusters(
        self, assignment: SoftAssignment, labels: Int32Array, is_assigned: BoolArray, is_excluded: BoolArray
    ) -> Float64Array:
        """Return the probabilities of each row's true cluster, shape (rows, k), trained on the assigned rows.

        `is_excluded`, of the same shape, marks the clusters to whose anchor a row has a cannot-link.
        """
        shuffled_indices = self._pool.shuffled_indices
        training_indices = shuffled_indices[is_assigned[shuffled_indices]][:_MAX_TRAINING_ROWS]
        priors = compute_softmax(-assignment.squared_distances / assignment.boundary_width)
        probabilities = self._ensemble.predict_probabilities(training_indices, labels[training_indices], priors)
        probabilities = (probabilities + _MIN_PROBABILITY) * np.where(is_excluded, _MIN_PROBABILITY, 1)
        return np.where(is_assigned[:, None], assignment.memberships, normalize_rows(probabilities))


def _select_anchors(
    closure: ConstraintClosure, blocks: Int32Array, assignment: SoftAssignment
) -> tuple[Int64Array, Int64Array]:
    """Return the pool index of each cluster's anchor, and the clusters by decreasing priority of their anchors.

    An anchor is the most constrained row of its cluster, and among those the nearest to the center.
    """
    residuals = (assignment.squared_distances * assignment.memberships).sum(axis=1)
    block_sizes = closure.block_sizes[blocks]
    tie_breakers = residuals / (residuals.max() + 1e-300) / 2
    priorities = block_sizes + np.minimum(closure.degrees[blocks], closure.problem.k) - tie_breakers
    priorities += closure.problem.n_rows * (np.isin(blocks, closure.neighborhoods) & (block_sizes > 1))
    anchor_indices = np.where(assignment.memberships > 0, priorities[:, None], -np.inf).argmax(axis=0)
    return anchor_indices, np.argsort(-priorities[anchor_indices], kind="stable")


def _build_subproblem(pool: CandidatePool, closure: ConstraintClosure) -> Problem:
    """Return the dense problem on the rows of `pool`. A sample keeps blocks, links and seeds, but no other rules."""
    problem = closure.problem
    if len(pool) == problem.n_rows:
        return replace(problem, sparse=None)
    # A block that intersects the pool is represented by one of its rows there.
    indices = np.arange(len(pool))
    index_of_block = np.full(len(closure.block_sizes), -1, np.int32)
    index_of_block[closure.block_of_row[pool.rows]] = indices
    index_of_row = index_of_block[closure.block_of_row]
    links = replace(problem.links, rows=index_of_row[problem.links.rows])
    links = links.select_constraints((links.rows >= 0).all(axis=1) & (links.rows[:, 0] != links.rows[:, 1]))
    block_links = Links.from_arrays(np.column_stack([indices, index_of_row[pool.rows]]))
    label_constraints = replace(problem.label_constraints, rows=index_of_row[problem.label_constraints.rows])
    return Problem(
        pool.points,
        problem.k,
        problem.statements,
        links.concatenate_constraints(block_links),
        label_constraints=label_constraints.select_constraints(label_constraints.rows >= 0),
        names=problem.names,
        unit=problem.unit,
    )
