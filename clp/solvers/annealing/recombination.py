"""A large-neighborhood step: CP-SAT selects the cheapest partition among the clusters that the runs have visited.

Runs differ in where they are good, and this takes the best of each. The model assumes that a solution costs the sum of
its clusters; where a constraint couples clusters that is only a guess, so the caller measures the result.
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, sparse

from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.work_budget import WorkBudget
from clp.solvers.annealing.cluster_pool import ClusterPool
from clp.solvers.annealing.partition import Partition
from clp.solvers.annealing.set_partitioning import (
    COST_RESOLUTION,
    build_incidence_matrix,
    restore_named_clusters,
    solve_set_partitioning,
)

_COLUMNS_PER_BLOCK = 1.5  # passed on to CP-SAT, in the order of their reduced costs
_MAX_LP_ITERATIONS = 100
_MIN_RELATIVE_GAIN = 1e-6


def recombine_clusters(
    pools: Sequence[ClusterPool], partition: Partition, labels: Int32Array, budget: WorkBudget
) -> Int32Array | None:
    """Return a label per block from the clusters in `pools`, which include those of `labels`, or None if none gains."""
    clusters = {key: cluster for pool in pools for key, cluster in pool.clusters.items()}
    is_incumbent = np.isin(list(clusters), pools[0].hash_clusters(labels))
    if is_incumbent.sum() < len(np.unique(labels)):
        return None
    columns = RaggedArray.from_arrays(cluster.blocks for cluster in clusters.values())
    costs = np.array([cluster.cost for cluster in clusters.values()])
    k = partition.k if partition.is_required[:-1].all() else None
    matrix = build_incidence_matrix(columns, len(labels))
    reduced_costs = _compute_reduced_costs(matrix, costs / (np.abs(costs).mean() or 1.0), k, budget)
    if reduced_costs is None or (gap := reduced_costs[is_incumbent].sum()) <= _MIN_RELATIVE_GAIN * is_incumbent.sum():
        return None
    max_reduced_cost = np.sort(reduced_costs)[min(int(_COLUMNS_PER_BLOCK * len(labels)), len(costs) - 1)]
    candidates = np.flatnonzero(is_incumbent | (reduced_costs <= min(max_reduced_cost, gap)))
    integer_costs = np.rint(reduced_costs[candidates] * (COST_RESOLUTION / gap)).astype(np.int64)
    new_labels = solve_set_partitioning(matrix[:, candidates], integer_costs, k, is_incumbent[candidates], budget)
    if new_labels is None or new_labels.max() >= partition.k:
        return None
    return restore_named_clusters(new_labels, labels, partition)


def _compute_reduced_costs(
    matrix: sparse.csc_array, costs: Float64Array, k: int | None, budget: WorkBudget
) -> Float64Array | None:
    """Return each column's reduced cost in the linear relaxation, or None if that was not solved."""
    totals = np.ones(matrix.shape[0])
    if k is not None:
        matrix, totals = sparse.vstack([matrix, np.ones((1, len(costs)))], format="csc"), np.append(totals, k)
    options = {"maxiter": _MAX_LP_ITERATIONS, "time_limit": budget.context.remaining_seconds}
    relaxation = optimize.linprog(costs, A_eq=matrix, b_eq=totals, method="highs-ipm", options=options)
    return np.maximum(costs - matrix.T @ relaxation.eqlin.marginals, 0) if relaxation.success else None
