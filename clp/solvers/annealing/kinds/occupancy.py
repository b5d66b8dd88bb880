"""Which clusters are open: a cost per open cluster, and a penalty for a required cluster that is empty."""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.numerics.jit import jit_inline, jit_internal
from clp.solvers.annealing.partition import Partition, count_rows_after
from clp.solvers.annealing.penalties import adapt_weight

_EMPTY_CLUSTER_VIOLATION = 10.0  # in misplaced rows


class Occupancy(NamedTuple):
    opening_costs: Float64Array  # per cluster
    penalty_weights: Float64Array


def build_occupancy(opening_costs: Float64Array) -> Occupancy:
    return Occupancy(opening_costs, np.ones(len(opening_costs)))


@jit_inline
def compute_occupancy_cost(
    occupancy: Occupancy, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    is_open = count_rows_after(partition, cluster, entering, leaving) > 0
    if is_open == (partition.row_counts[cluster] > 0):
        return 0.0, 0.0
    sign = 1.0 if is_open else -1.0
    penalty = _EMPTY_CLUSTER_VIOLATION * occupancy.penalty_weights[cluster] if partition.is_required[cluster] else 0.0
    return sign * occupancy.opening_costs[cluster], -sign * penalty


@jit_internal
def measure_occupancy(occupancy: Occupancy, partition: Partition) -> tuple[float, float]:
    cost = violation = 0.0
    for cluster in range(partition.k):
        if partition.row_counts[cluster]:
            cost += occupancy.opening_costs[cluster]
        elif partition.is_required[cluster]:
            violation += _EMPTY_CLUSTER_VIOLATION
            weight = occupancy.penalty_weights[cluster]
            occupancy.penalty_weights[cluster] = adapt_weight(
                partition, weight, cluster, not partition.row_counts[cluster]
            )
    return cost, violation
