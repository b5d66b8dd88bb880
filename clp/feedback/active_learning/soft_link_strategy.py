"""The default strategy under `features none`: query the soft links and scored pairs that are least certain."""

from collections.abc import Iterator

import numpy as np

from clp.feedback.active_learning.baseline_strategies import ExploreConsolidateStrategy
from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair
from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links

_MAX_PAIRS = 100_000


class SoftLinkStrategy:
    """Proposes the soft `links` by increasing weight, and then assigns the rows of `pool` in random order."""

    def __init__(self, pool: CandidatePool, links: Links) -> None:
        soft_links = links.select_constraints(~links.is_hard)
        self._pairs = soft_links.rows[np.argsort(soft_links.weights, kind="stable")[:_MAX_PAIRS]]
        self._fallback = ExploreConsolidateStrategy(pool)

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        blocks = closure.block_of_row[self._pairs]
        for first, second in self._pairs[blocks[:, 0] != blocks[:, 1]]:
            yield int(first), int(second)
        yield from self._fallback.propose_pairs(closure, answered_pairs)
