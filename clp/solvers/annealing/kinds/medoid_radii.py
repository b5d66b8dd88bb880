"""The `radius` limits of `extents` in clusters whose center is the medoid.

The medoids are tracked by a `Medoids` of their own, because the objective of a search may be another one.
"""

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.jit import jit_internal, to_int64
from clp.problem.definition import OUTLIER, Problem
from clp.problem.extents import DISTANCE_TOLERANCE, ExtentLimit
from clp.solvers.annealing.kinds.extents import Extents, is_pair_distant
from clp.solvers.annealing.kinds.medoids import Medoids, build_medoids
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work, get_member

_MAX_OPTIMISTIC_MEMBERS = 6  # in a larger cluster, one exchange rarely moves the medoid far


def build_radius_medoids(problem: Problem, blocks: Blocks, k: int) -> Medoids:
    for limit in problem.global_constraints:
        if isinstance(limit, ExtentLimit) and limit.medoid_points is not None:
            geometry = Problem(limit.medoid_points, k, distances=limit.distances, row_weights=problem.row_weights)
            return build_medoids(geometry, blocks, k, is_used=True)
    return build_medoids(problem, blocks, k, is_used=False)


@jit_internal
def _count_block_rows_beyond(extents: Extents, limit: int, block: int, site: int) -> float:
    """Count the rows of `block` that are beyond the radius of the row `site`."""
    row_count = 0.0
    if block != NO_BLOCK:
        for entry in range(extents.row_offsets[block], extents.row_offsets[block + 1]):
            row_count += is_pair_distant(extents, limit, to_int64(extents.rows[entry]), site)
    return row_count


@jit_internal
def _count_rows_beyond_medoid(
    extents: Extents, medoids: Medoids, limit: int, partition: Partition, cluster: int
) -> float:
    """Count the rows of `cluster` beyond the radius of its medoid; of several medoids, the one with the fewest."""
    best_count = np.float64(partition.row_counts[cluster])
    max_sum = medoids.costs[cluster] + DISTANCE_TOLERANCE * abs(medoids.costs[cluster])
    for index in range(partition.member_counts[cluster]):
        member = get_member(partition, cluster, index)
        for entry in range(extents.row_offsets[member], extents.row_offsets[member + 1]):
            site = to_int64(extents.rows[entry])
            if best_count > 0 and medoids.distance_sums[site] <= max_sum:
                row_count = 0.0
                for other_index in range(partition.member_counts[cluster]):
                    other_member = get_member(partition, cluster, other_index)
                    row_count += _count_block_rows_beyond(extents, limit, other_member, site)
                best_count = min(best_count, np.float64(row_count))
                add_work(partition, partition.row_counts[cluster] * (8 + extents.points.shape[1]))
    return best_count


@jit_internal
def estimate_medoid_radius_cost(
    extents: Extents, medoids: Medoids, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    """Assume that the medoid stays or, in a small cluster, that the exchange removes every violation."""
    cost = penalty = 0.0
    site = medoids.medoid_rows[cluster]
    for limit in range(len(extents.is_hard)):
        if extents.is_medoid[limit] and not extents.is_fixed[cluster]:
            change = -extents.amounts[limit, cluster]
            is_large = partition.member_counts[cluster] > _MAX_OPTIMISTIC_MEMBERS
            if is_large and medoids.block_of_row[site] != leaving:
                entering_count = _count_block_rows_beyond(extents, to_int64(limit), entering, site)
                change = entering_count - _count_block_rows_beyond(extents, to_int64(limit), leaving, site)
            if extents.is_hard[limit]:
                penalty += extents.weights[limit, cluster] * change
            else:
                cost += extents.weights[limit, cluster] * change
    add_work(partition, 20 + 2 * extents.points.shape[1])
    return cost, penalty


@jit_internal
def update_medoid_radii(
    extents: Extents, medoids: Medoids, partition: Partition, source: int, target: int
) -> tuple[float, float]:
    """Recount two clusters after a move has changed `medoids` and `partition`; return the change in (cost, penalty)."""
    cost = penalty = 0.0
    for limit in range(len(extents.is_hard)):
        for cluster in (source, target):
            if extents.is_medoid[limit] and cluster != OUTLIER and not extents.is_fixed[cluster]:
                amount = _count_rows_beyond_medoid(extents, medoids, to_int64(limit), partition, cluster)
                change = extents.weights[limit, cluster] * (amount - extents.amounts[limit, cluster])
                extents.amounts[limit, cluster] = amount
                if extents.is_hard[limit]:
                    penalty += change
                else:
                    cost += change
    return cost, penalty
