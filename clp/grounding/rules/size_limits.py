"""Limits on the work of one rule. Rules that compile to group constraints stay far below them."""

from typing import Literal

MAX_PAIRS = 20_000_000  # explicit pairs of one rule; about 1 GB, including the solver's copy
MAX_CANDIDATES = 400_000_000  # pairs tested in one join step: all ordered pairs of 20,000 rows
MAX_STRING_COMPARISONS = 51_000_000  # of short strings in one join step: all unordered pairs of 10,000 rows
MAX_LITERALS = 10_000_000  # `same` and `label` literals, or set members, of one rule over the clustering
MAX_DISJUNCTS = 256  # in disjunctive normal form
MAX_EXPRESSION_NODES = 10_000  # of a condition, after expanding its definitions
MAX_EXPANSION_DEPTH = 100  # nesting levels of a condition, after expanding its definitions
CANDIDATE_BATCH_SIZE = 1 << 16  # small enough for the CPU cache

type Quantity = Literal["pairs", "candidates", "literals", "disjuncts", "nodes", "depth"]


class RuleSizeError(Exception):
    """The `quantity` of a rule exceeds `limit`. `count` is a lower bound or an estimate of it."""

    def __init__(self, quantity: Quantity, count: int, limit: int) -> None:
        super().__init__(quantity, count, limit)
        self.quantity = quantity
        self.count = count
        self.limit = limit
