"""The cheapest feasible change that joins or separates two rows: a move, a swap, or a short ejection chain."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from clp.analysis.explanation.counterfactual_moves import MoveEvaluator
from clp.evaluation.evaluator import Evaluation
from clp.graph.blocks import Blocks
from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER
from clp.results.explanation import PairChange
from clp.results.row_move import RowMove

_MAX_MOVES = 6
_MIN_EVALUATIONS, _MAX_EVALUATIONS = 30, 3_000
_MAX_EVALUATED_CELLS = 3e8  # evaluations times the size of the problem
_MAX_TARGETS = 8  # the nearest clusters that are tried as the target of a move

Change = tuple[tuple[int, int], ...]  # (block, target cluster) per move


def find_cheapest_change(move_evaluator: MoveEvaluator, blocks: Blocks, first: int, second: int) -> PairChange | None:
    """Return the cheapest change found that reverses whether rows `first` and `second` share a cluster.

    The evaluator checks every candidate. Returns None if none within the work limit satisfies the hard constraints.
    """
    search = _ChangeSearch(move_evaluator, blocks, first, second)
    change = search.find_change()
    if change is None:
        return None
    labels = search.apply_change(change)
    effects, omitted_count, geometric_cost, penalty = move_evaluator.describe_change(labels)
    names = {**dict(enumerate(move_evaluator.names)), len(move_evaluator.names): None}
    previous_labels = move_evaluator.labels
    moves = tuple(
        RowMove(move_evaluator.job.row_ids.get_id(row), names.get(previous_labels[row]), names[labels[row]])
        for block, _ in change
        for row in np.flatnonzero((blocks.block_of_row == block) & (labels != previous_labels)).tolist()
    )
    return PairChange(moves, geometric_cost, penalty, effects, omitted_count)


class _ChangeSearch:
    """Best-first search over sequences of block moves, which extends those with the fewest hard violations first."""

    def __init__(self, move_evaluator: MoveEvaluator, blocks: Blocks, first: int, second: int) -> None:
        problem, labels = move_evaluator.job.problem, move_evaluator.labels
        self._move_evaluator = move_evaluator
        self._blocks = blocks
        self._pair_blocks = (int(blocks.block_of_row[first]), int(blocks.block_of_row[second]))
        self._should_join = labels[first] != labels[second] or labels[first] == OUTLIER
        self._block_labels = blocks.contract_labels(labels)
        self._is_movable = blocks.row_counts > 0
        self._is_movable[blocks.anchors] = False
        self._cluster_count = len(move_evaluator.names)
        self._is_k_free = problem.distance_threshold is not None
        self._block_means = blocks.compute_means(problem.points)
        problem_size = problem.n_rows * (10 + problem.points.shape[1] + 20 * len(problem.limits)) + len(problem.links)
        if problem.objective in ("medoids", "diameter", "split"):
            problem_size *= 1 + problem.n_rows / self._cluster_count
        self._remaining_evaluations = int(
            np.clip(_MAX_EVALUATED_CELLS / problem_size, _MIN_EVALUATIONS, _MAX_EVALUATIONS)
        )
        self._seen: set[frozenset[tuple[int, int]]] = set()
        self._queue: list[tuple[int, int, float, Change]] = []  # (hard violations, moves, loss, change)
        self._best: tuple[float, Change] | None = None

    def apply_change(self, change: Change) -> Int32Array:
        labels = self._move_evaluator.labels.copy()
        for block, target in change:
            labels[self._blocks.block_of_row == block] = target
        return labels

    def find_change(self) -> Change | None:
        """Try the direct moves, then each of them as a swap, and then chains that repair hard violations."""
        direct_changes = list(self._iterate_direct_changes())
        for change in direct_changes:
            self._try_change(change)
        swaps = [self._iterate_swaps(change) for change in direct_changes if len(change) == 1]
        interleaved_swaps = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*swaps)))
        for change in itertools.islice(interleaved_swaps, max(self._remaining_evaluations // 2, 0)):
            self._try_change(change)
        while self._queue and self._remaining_evaluations > 0:
            *_, change = heapq.heappop(self._queue)
            if len(change) < (_MAX_MOVES if self._best is None else len(self._best[1]) + 1):
                for extension in itertools.islice(self._iterate_repairs(change), 1 + self._remaining_evaluations // 4):
                    self._try_change(extension)
        return None if self._best is None else self._best[1]

    def _try_change(self, change: Change) -> None:
        if (key := frozenset(change)) in self._seen:
            return
        self._seen.add(key)
        self._remaining_evaluations -= 1
        evaluation = self._move_evaluator.evaluate_labels(self.apply_change(change))
        if not evaluation.is_valid:
            heapq.heappush(self._queue, (_count_hard_violations(evaluation), len(change), evaluation.loss, change))
        elif self._best is None or evaluation.loss < self._best[0] - 1e-12 * abs(self._best[0]):
            self._best = (evaluation.loss, change)

    def _iterate_direct_changes(self) -> Iterator[Change]:
        """Yield the changes that move only the two rows' blocks."""
        first, second = self._pair_blocks
        for block, other in ((first, second), (second, first)):
            if not self._is_movable[block]:
                continue
            targets = [int(self._block_labels[other])] if self._should_join else self._list_targets(block)
            yield from (((block, target),) for target in targets if target != OUTLIER)
        if self._should_join and self._is_movable[first] and self._is_movable[second]:
            targets = [target for target in self._list_targets(first) if target != self._block_labels[second]]
            yield from (((first, target), (second, target)) for target in targets)

    def _iterate_swaps(self, change: Change) -> Iterator[Change]:
        """Yield `change` with one more block, which takes the place of the last one moved."""
        block, target = change[-1]
        source = int(self._block_labels[block])
        if source != OUTLIER:
            yield from ((*change, (other, source)) for other in self._rank_blocks(change, target, source))

    def _iterate_repairs(self, change: Change) -> Iterator[Change]:
        """Yield `change` with one more move, out of a cluster that gained a block or into one that lost a block."""
        sources = dict.fromkeys(int(self._block_labels[block]) for block, _ in change)
        sources.pop(OUTLIER, None)
        cluster_pairs = [(target, source) for _, target in reversed(change) for source in sources]
        for block, target in reversed(change):
            other_clusters = self._list_targets(block)
            cluster_pairs += [(target, other) for other in other_clusters]
            cluster_pairs += [(other, source) for other in other_clusters for source in sources]
        moves_by_pair = [
            [(block, target) for block in self._rank_blocks(change, source, target)]
            for source, target in dict.fromkeys(cluster_pairs)
            if source != target
        ]
        for moves in itertools.zip_longest(*moves_by_pair):
            yield from ((*change, move) for move in moves if move is not None)

    def _list_targets(self, block: int) -> list[int]:
        """Return the nearest clusters other than that of `block`, and a new one if k is free."""
        centers = self._move_evaluator.evaluation.centers
        nearest = np.argsort(((centers - self._block_means[block]) ** 2).sum(axis=1), kind="stable")
        targets = nearest[nearest != self._block_labels[block]].tolist()
        if centers.shape[1]:
            targets = targets[:_MAX_TARGETS]
        return [*targets, self._cluster_count] if self._is_k_free else targets

    def _rank_blocks(self, change: Change, source: int, target: int) -> list[int]:
        """Return the blocks of `source` that may still move, by the geometric cost of moving to `target`."""
        candidates = np.flatnonzero((self._block_labels == source) & self._is_movable)
        candidates = np.setdiff1d(candidates, [*self._pair_blocks, *(block for block, _ in change)])
        if len(candidates) and target < self._cluster_count:
            centers = self._move_evaluator.evaluation.centers
            projections = self._block_means[candidates] @ (centers[source] - centers[target])
            candidates = candidates[np.argsort(projections, kind="stable")]
        return candidates[: self._remaining_evaluations + 1].tolist()


def _count_hard_violations(evaluation: Evaluation) -> int:
    return int(evaluation.hard_violation_counts.sum()) + int(np.count_nonzero(evaluation.sizes == 0))
