"""Published query strategies. Each derives its state from the answers, so undo and resume need no bookkeeping."""

from collections.abc import Iterator

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair, find_nearest_block_row
from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
lazy from clp.solvers.hierarchical.build_tree import build_dendrogram


class ExploreConsolidateStrategy:
    """Basu et al. (2003): find k neighborhoods by farthest-first traversal, then assign random rows to them."""

    def __init__(self, pool: CandidatePool) -> None:
        self._pool = pool

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        pool = self._pool
        blocks = closure.block_of_row[pool.rows]
        unknown_counts = closure.unknown_answer_counts[pool.rows]
        start_index = pool.shuffled_indices[unknown_counts[pool.shuffled_indices].argmin()]
        neighborhoods = [block for block in closure.neighborhoods if block in blocks] or [int(blocks[start_index])]
        membership = blocks[:, None] == neighborhoods
        is_assigned = membership.any(axis=1)
        centers = membership.T @ pool.points / membership.sum(axis=0)[:, None]
        order = pool.shuffled_indices
        if len(neighborhoods) < closure.problem.k:
            order = np.argsort(-pool.squared_distances[is_assigned].min(axis=0), kind="stable").astype(np.int32)
        order = order[np.argsort(unknown_counts[order], kind="stable")]
        resolved_masks = [closure.compute_resolved_mask(block) for block in neighborhoods]
        for index in order[~is_assigned[order]]:
            row = int(pool.rows[index])
            for cluster in np.argsort(((centers - pool.points[index]) ** 2).sum(axis=1), kind="stable"):
                if not resolved_masks[cluster][blocks[index]]:
                    yield row, find_nearest_block_row(closure, row, neighborhoods[cluster])


class MergeQueryStrategy:
    """Klein et al. (2002): complete linkage up to a cut, and one query per merge above it."""

    def __init__(self, pool: CandidatePool, k: int, query_count: int, context: RunContext) -> None:
        unconstrained = Problem(pool.points, 1)
        self._pool = pool
        self._dendrogram = build_dendrogram("complete", unconstrained, contract_must_links(unconstrained), context)
        # A rejected merge uses a query without reducing the cluster count, so the queries cover half as many merges.
        self._group_count = k + (query_count + 1) // 2

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        """Yield the merges above the cut. When all are resolved, the cut moves down."""
        pool, group_count = self._pool, self._group_count
        while self._dendrogram is not None and group_count < 2 * max(len(pool), self._group_count):
            yield from self._iterate_merges(self._dendrogram.cut_tree(min(group_count, len(pool))), closure)
            group_count *= 2

    def _iterate_merges(self, labels: Int32Array, closure: ConstraintClosure) -> Iterator[RowPair]:
        """Yield the unresolved merges of the groups `labels` by linkage distance. A group's medoid represents it."""
        pool = self._pool
        groups = RaggedArray.from_keys(labels, int(labels.max()) + 1)
        squared_distances = pool.squared_distances[np.ix_(groups.indices, groups.indices)]
        distance_sums = np.where(groups.set_indices[:, None] == groups.set_indices, squared_distances, 0).sum(axis=1)
        unknown_counts = closure.unknown_answer_counts[pool.rows[groups.indices]]
        medoids = groups.indices[np.lexsort((distance_sums, unknown_counts, groups.set_indices))[groups.offsets[:-1]]]
        blocks, cluster_of_group = np.unique(closure.block_of_row[pool.rows[medoids]], return_inverse=True)
        clusters = RaggedArray.from_keys(cluster_of_group, len(blocks))
        linkages = _compute_complete_linkage(_compute_complete_linkage(pool.squared_distances, groups), clusters)
        is_resolved = np.array([closure.compute_resolved_mask(block)[blocks] for block in blocks])
        linkages[is_resolved | np.tri(len(blocks), dtype=bool)] = np.inf
        for flat_index in np.argsort(linkages, axis=None, kind="stable")[: np.isfinite(linkages).sum()]:
            first, second = (medoids[clusters[cluster]] for cluster in divmod(int(flat_index), len(blocks)))
            nearest_pair = int(pool.squared_distances[np.ix_(first, second)].argmin())
            first_index, second_index = divmod(nearest_pair, len(second))
            yield int(pool.rows[first[first_index]]), int(pool.rows[second[second_index]])


def _compute_complete_linkage(distances: Float64Array, groups: RaggedArray) -> Float64Array:
    """Return the maximum of `distances` between every two of `groups`, shape (groups, groups)."""
    for axis in (0, 1):
        distances = np.maximum.reduceat(distances.take(groups.indices, axis), groups.offsets[:-1], axis)
    return distances
