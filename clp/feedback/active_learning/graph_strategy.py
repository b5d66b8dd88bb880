"""The default strategy for pair queries under a learned metric: compare the best row with each known cluster."""

from collections.abc import Iterator

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair, find_nearest_block_row
from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.feedback.active_learning.query_cost import compute_expected_query_counts
from clp.feedback.active_learning.row_ranking import RowRanker, RowRanking
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.probabilities import normalize_rows
from clp.runtime.context import RunContext


class GraphStrategy:
    """The known clusters are the neighborhoods, which differ pairwise, so one must-link assigns a row."""

    def __init__(self, pool: CandidatePool, k: int, context: RunContext) -> None:
        self._pool = pool
        self._ranker = RowRanker(pool, k, context)
        self._cached_ranking: tuple[Int64Array, RowRanking] | None = None

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        """Yield rows by gain per expected query, each with the known clusters in order of probability."""
        pool = self._pool
        blocks = closure.block_of_row[pool.rows]
        unknown_counts = closure.unknown_answer_counts[pool.rows]
        neighborhoods = sorted(block for block in closure.neighborhoods if block in blocks)
        if not neighborhoods:
            neighborhoods = [int(blocks[np.lexsort(((pool.points**2).sum(axis=1), unknown_counts))[0]])]
        cluster_of_block = np.full(len(closure.block_sizes), -1)
        cluster_of_block[neighborhoods] = np.arange(len(neighborhoods))
        clusters = cluster_of_block[blocks]
        ranking = self._get_ranking(clusters)
        is_excluded = np.column_stack([closure.get_cannot_link_mask(block)[blocks] for block in neighborhoods])
        probabilities = normalize_rows(np.where(is_excluded, 0, ranking.probabilities) + 1e-12)
        expected_query_counts = compute_expected_query_counts(probabilities, closure.problem.k)
        # The row of the latest answer comes first, so that the cannot-links that it has cost are not wasted.
        is_latest = np.isin(pool.rows, answered_pairs[-1:])
        order = np.lexsort((-ranking.gains / expected_query_counts, ~is_latest, unknown_counts))
        for index in order[clusters[order] < 0].tolist():
            row = int(pool.rows[index])
            for cluster in np.argsort(-probabilities[index], kind="stable"):
                if not is_excluded[index, cluster]:
                    yield row, find_nearest_block_row(closure, row, neighborhoods[cluster])

    def _get_ranking(self, clusters: Int64Array) -> RowRanking:
        """Return the ranking for `clusters`, which is -1 for an unassigned row. A cannot-link does not change it."""
        if self._cached_ranking is None or not np.array_equal(self._cached_ranking[0], clusters):
            labeled_indices = np.flatnonzero(clusters >= 0)
            self._cached_ranking = clusters, self._ranker.rank_rows(labeled_indices, clusters[labeled_indices])
        return self._cached_ranking[1]
