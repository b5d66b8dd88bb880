"""The cluster `OUTLIER`, where no other kind costs anything. A move that would overfill it is never proposed."""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray
from clp.numerics.jit import jit_inline, to_int64
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.solvers.annealing.partition import Partition, count_rows_after


class Outliers(NamedTuple):
    max_count: int  # of rows
    is_protected: BoolArray  # (blocks + 1,): whether the block must be in a cluster


def build_outliers(problem: Problem, blocks: Blocks) -> Outliers:
    is_protected = np.zeros(len(blocks) + 1, np.bool_)
    if problem.max_outliers:
        is_protected[blocks.block_of_row[find_protected_rows(problem)]] = True
    return Outliers(int(problem.max_outliers), is_protected)


@jit_inline
def compute_outlier_penalty(outliers: Outliers, partition: Partition, entering: int, leaving: int) -> float:
    """Return infinity if this exchange with the cluster `OUTLIER` is not allowed, else 0."""
    is_overfull = count_rows_after(partition, to_int64(OUTLIER), entering, leaving) > outliers.max_count
    return math.inf if is_overfull or outliers.is_protected[entering] else 0.0


@jit_inline
def measure_outliers(outliers: Outliers, partition: Partition) -> float:
    """Return the number of outliers above the maximum."""
    return float(max(partition.row_counts[OUTLIER] - outliers.max_count, 0))
