"""Adaptive penalty weights for hard constraints.

A kind keeps one weight per constraint, or per cluster, starting at 1. Its penalty is the weight times the violation,
in units where one misplaced row is about 1. The driver converts penalties to the scale of the costs.
"""

from clp.numerics.jit import jit_inline
from clp.solvers.annealing.partition import Partition

RESET_FACTOR = 0.0  # as the factor for violated constraints, this restores every weight
_MIN_WEIGHT, _MAX_WEIGHT = 1e-3, 1e9


@jit_inline
def adapt_weight(partition: Partition, weight: float, cluster: int, is_violated: bool) -> float:
    """Return `weight` raised if its constraint is violated, else lowered.

    A violation also directs proposals to `cluster`; pass `OUTLIER` if no cluster is responsible.
    """
    if partition.penalty_factors[1] == RESET_FACTOR:
        return 1.0
    if is_violated:
        partition.is_violated[cluster] = True
        return min(weight * partition.penalty_factors[1], _MAX_WEIGHT)
    return max(weight * partition.penalty_factors[0], _MIN_WEIGHT)
