"""Selection of the next row whose cluster is queried."""

from typing import NamedTuple

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool
from clp.feedback.active_learning.query_selection import build_query_problem, compute_sample_size
from clp.feedback.active_learning.row_ranking import MAX_RANKED_ROWS, RowRanker
from clp.graph.blocks import find_blocks
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext

_MAX_POOLED_LABELS = MAX_RANKED_ROWS // 2


class LabelQuery(NamedTuple):
    row: int
    likely_clusters: tuple[int, ...]  # the clusters with a labeled row, the most probable first


class LabelSelector:
    """Selects rows of `problem` that have no seed and no hard must-link to a labeled or queried row."""

    def __init__(self, problem: Problem, context: RunContext) -> None:
        self._problem = build_query_problem(problem)
        self._context = context.disable_progress()
        self._block_of_row = find_blocks(self._problem).block_of_row
        self._shuffled_rows = context.create_rng().permutation(problem.n_rows).astype(np.int32)
        self._sampled_count = 0
        self._pool: CandidatePool | None = None
        self._ranker: RowRanker | None = None

    def select_query(self, label_constraints: LabelConstraints, queried_rows: Int32Array) -> LabelQuery | None:
        """Return the unresolved row of the highest gain, or None if there is none.

        `label_constraints` include the answers, and `queried_rows` include the rows whose answer was "don't know".
        """
        seeds = label_constraints.select_constraints(label_constraints.is_positive)
        seeds = seeds.select_constraints(np.argsort(seeds.weights, kind="stable"))  # the last assignment wins
        cluster_of_block = np.full(self._block_of_row.max() + 1, -1)
        cluster_of_block[self._block_of_row[seeds.rows]] = seeds.clusters
        cluster_of_row = cluster_of_block[self._block_of_row]
        is_candidate = (cluster_of_row < 0) & ~np.isin(self._block_of_row, self._block_of_row[queried_rows])
        if not is_candidate.any():
            return None
        with limit_blas_threads():
            while self._pool is None or not is_candidate[self._pool.rows].any():
                self._sample_pool(cluster_of_row)
            assert self._ranker is not None
            rows = self._pool.rows
            labeled_indices = np.flatnonzero(cluster_of_row[rows] >= 0)
            known_clusters, clusters = np.unique(cluster_of_row[rows[labeled_indices]], return_inverse=True)
            ranking = self._ranker.rank_rows(labeled_indices, clusters)
        index = int(np.where(is_candidate[rows], ranking.gains, -np.inf).argmax())
        likely_clusters = known_clusters[np.argsort(-ranking.probabilities[index], kind="stable")]
        return LabelQuery(int(rows[index]), tuple(likely_clusters.tolist()))

    def _sample_pool(self, cluster_of_row: Int64Array) -> None:
        """Replace the pool by the next sample of rows, together with labeled rows of every cluster."""
        row_count = self._problem.n_rows
        start = self._sampled_count if self._sampled_count < row_count else 0  # an undo can reopen an earlier row
        self._sampled_count = start + compute_sample_size(row_count, MAX_RANKED_ROWS)
        labeled_rows = self._shuffled_rows[cluster_of_row[self._shuffled_rows] >= 0]
        first_indices = np.unique(cluster_of_row[labeled_rows], return_index=True)[1]
        parts = [
            self._shuffled_rows[start : self._sampled_count],
            labeled_rows[first_indices],
            labeled_rows[:_MAX_POOLED_LABELS],
        ]
        self._pool = CandidatePool.from_rows(self._problem, np.concatenate(parts))
        self._ranker = RowRanker(self._pool, self._problem.k, self._context)
