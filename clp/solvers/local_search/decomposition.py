"""Many clusters under one limit in few dimensions, solved in groups of neighboring clusters.

Where the density is uneven, the multipliers of a limit span orders of magnitude and converge slowly. Recursive
bisection starts with about the right number of clusters in each region. Each group is then a small problem with its own
scale, and the groups change from round to round.
"""

import math
from dataclasses import replace

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.group_means import compute_group_means
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.context import RunContext
from clp.solvers.local_search.parallel_descent import ParallelDescent
from clp.solvers.local_search.sampling import initialize_from_samples
from clp.solvers.local_search.search_problem import SearchProblem, build_empty_limits, build_unconstrained_problem
from clp.solvers.local_search.state import LIMIT_VIOLATION
from clp.solvers.local_search.worker import SearchContext, SearchWorker

_MIN_CLUSTERS = 64
_MAX_DIMENSIONS = 4  # in more, a cluster has too many neighbors for one group
_MIN_BLOCKS_PER_CLUSTER = 25
_MAX_GROUP_CLUSTERS = 32
_DENSITY_EFFORT = 0.02  # of the unconstrained clustering that estimates the density
_ROUND_COUNT = 8
_MIN_ROUND_GAIN = 0.02  # as a fraction of the SSE


def is_decomposable(search_context: SearchContext) -> bool:
    """Return whether the only constraint is one hard limit on a non-negative sum, equal for many clusters."""
    search_problem = search_context.search_problem
    limits, constraints, k = search_problem.limits, search_problem.constraints, search_problem.k
    return (
        _MIN_CLUSTERS <= k <= len(search_problem.weights) / _MIN_BLOCKS_PER_CLUSTER
        and search_problem.points.shape[1] <= _MAX_DIMENSIONS
        and limits.unit_penalties.tolist() == [math.inf]
        and not constraints.has_links
        and not (len(limits.anchors) or len(search_context.initial_centers))
        and bool(search_problem.weights.min() > 0 <= limits.coefficients.min() and limits.coefficients.any())
    )


def search_in_groups(search_context: SearchContext, context: RunContext) -> SearchWorker:
    """Return a worker with the labels of a problem that `is_decomposable`. They may violate the limit."""
    search_problem = search_context.search_problem
    k = search_problem.k
    points = search_problem.get_block_points(np.arange(len(search_problem.weights)))
    worker = SearchWorker(search_context, context, context.seed)
    worker.set_labels(_bisect_blocks(search_problem, points, context))
    multipliers = np.zeros((2, 1, k))
    rng = context.create_rng()
    group_context = replace(context.disable_progress(), thread_count=1)
    round_count = math.ceil(_ROUND_COUNT * context.effort**0.5)
    for round_index in range(round_count):
        if context.is_expired:
            break
        context.report_progress("refining groups of clusters", round_index / round_count)
        previous_sse, was_valid = search_context.compute_sse(worker.state), worker.is_valid
        cluster_blocks = RaggedArray.from_keys(worker.labels, k)

        def improve_group(clusters: Int64Array, cluster_blocks: RaggedArray = cluster_blocks) -> bool:
            members = RaggedArray.from_arrays([cluster_blocks[cluster] for cluster in clusters])
            group = _select_group(search_problem, points, members.indices, clusters)
            descent = _descend_in_group(group, members.set_indices, multipliers[:, :, clusters], group_context)
            if descent is not None:
                worker.labels[members.indices] = clusters[descent.labels]
                multipliers[:, :, clusters] = descent.state.multipliers
            return descent is not None

        worker.optimized |= any(context.map_items(improve_group, _group_clusters(worker.centers, np.arange(k), rng)))
        worker.set_labels(worker.labels)
        gain = 1 - search_context.compute_sse(worker.state) / previous_sse
        if was_valid and round_index and gain < _MIN_ROUND_GAIN / context.effort**0.5:
            worker.optimized = True
            break
    worker.state.residuals[:] = ((points - worker.centers[worker.labels]) ** 2).sum(axis=1)
    return worker


def _bisect_blocks(search_problem: SearchProblem, points: PointArray, context: RunContext) -> Int32Array:
    """Return labels from recursive cuts that follow an unconstrained clustering and leave both sides within bounds."""
    k, limits = search_problem.k, search_problem.limits
    loads = limits.coefficients[:, 0]
    lower_bound, upper_bound = max(limits.lower_bounds[0, 0], 0), min(limits.upper_bounds[0, 0], loads.sum())
    no_limits = build_empty_limits(k)._replace(coefficients=np.empty((len(points), 0)))
    unconstrained = SearchContext.from_problem(search_problem._replace(limits=no_limits), points[:0])
    free_labels = initialize_from_samples(unconstrained, replace(context, effort=_DENSITY_EFFORT)).worker.labels
    free_centers = compute_group_means(points, free_labels, k)
    shares = _compute_cluster_shares(free_labels, loads, lower_bound, upper_bound, k)
    labels = np.empty(len(points), np.int32)
    pending = [(np.arange(len(points)), 0, k)]
    while pending:
        blocks, first_cluster, cluster_count = pending.pop()
        if cluster_count == 1:
            labels[blocks] = first_cluster
            continue
        # Sorting by the unconstrained center first keeps all but one of those clusters whole.
        axis = points[blocks[:: 1 + len(blocks) // 256]].var(axis=0).argmax()
        blocks = blocks[np.argsort(free_centers[free_labels[blocks], axis] + 1e-3 * points[blocks, axis])]
        left_count = cluster_count // 2
        right_count = cluster_count - left_count
        cumulative_shares, cumulative_loads = np.cumsum(shares[blocks]), np.cumsum(loads[blocks])
        total = cumulative_loads[-1]
        load = cumulative_loads[np.searchsorted(cumulative_shares, cumulative_shares[-1] * left_count / cluster_count)]
        load = max(load, left_count * lower_bound, total - right_count * upper_bound)
        load = min(load, left_count * upper_bound, total - right_count * lower_bound)
        cut = min(max(int(np.searchsorted(cumulative_loads, load)) + 1, left_count), len(blocks) - right_count)
        pending += [(blocks[:cut], first_cluster, left_count), (blocks[cut:], first_cluster + left_count, right_count)]
    return labels


def _compute_cluster_shares(
    free_labels: Int32Array, loads: Float64Array, lower_bound: float, upper_bound: float, k: int
) -> Float64Array:
    """Return each block's share of a cluster. They sum to about `k`, and are as equal per label as bounds allow."""
    totals = np.bincount(free_labels, loads, k)
    min_counts, max_counts = totals / upper_bound, totals / lower_bound if lower_bound else np.full(k, np.inf)
    candidates = np.geomspace(1e-2, 1e2, 200)
    counts = np.clip(candidates[:, None], min_counts, np.maximum(max_counts, 1e-6))
    return (counts[np.abs(counts.sum(axis=1) - k).argmin()] / np.bincount(free_labels, minlength=k).clip(1))[
        free_labels
    ]


def _group_clusters(centers: PointArray, clusters: Int64Array, rng: np.random.Generator) -> list[Int64Array]:
    """Partition `clusters` into groups of neighbors, by cuts of random position and direction."""
    if len(clusters) <= _MAX_GROUP_CLUSTERS:
        return [clusters]
    centered = centers[clusters] - centers[clusters].mean(axis=0)
    direction = (rng.standard_normal(len(clusters)) / (np.linalg.norm(centered, axis=1) + 1e-30)) @ centered
    group_count = -(-len(clusters) // _MAX_GROUP_CLUSTERS)
    cut = len(clusters) * int(rng.integers((group_count + 2) // 3, (2 * group_count) // 3 + 1)) // group_count
    ordered = clusters[np.argsort(centered @ direction, kind="stable")]
    return _group_clusters(centers, ordered[:cut], rng) + _group_clusters(centers, ordered[cut:], rng)


def _select_group(
    search_problem: SearchProblem, points: PointArray, blocks: Int32Array, clusters: Int64Array
) -> SearchContext:
    """Return the problem of assigning `blocks` to `clusters`, centered on those blocks."""
    limits = search_problem.limits
    group_limits = limits._replace(
        coefficients=limits.coefficients[blocks],
        lower_bounds=np.ascontiguousarray(limits.lower_bounds[:, clusters]),
        upper_bounds=np.ascontiguousarray(limits.upper_bounds[:, clusters]),
    )
    centered = points[blocks] - points[blocks[0]]
    group = build_unconstrained_problem(centered, search_problem.weights[blocks], len(clusters), group_limits)
    return SearchContext.from_problem(group, centered[:0])


def _descend_in_group(
    group: SearchContext, labels: Int32Array, multipliers: Float64Array, context: RunContext
) -> SearchWorker | None:
    """Return the result of a descent from `labels`, or None unless it has less violation or a lower SSE."""
    descent = ParallelDescent(group, context)
    worker = descent.worker
    worker.set_labels(labels)
    initial_rank = (worker.state.totals[LIMIT_VIOLATION], group.compute_sse(worker.state))
    worker.state.multipliers[:] = multipliers
    descent.run_descent()
    return worker if (worker.state.totals[LIMIT_VIOLATION], group.compute_sse(worker.state)) < initial_rank else None
