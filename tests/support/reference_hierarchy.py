"""Reference agglomerative clustering, computed from the linkage definitions in at least cubic time."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from clp.graph.contraction import contract_must_links
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.build_tree import build_constrained_dendrogram
from tests.support.small_problems import add_limit, generate_random_problem, list_constrained_pairs


def convert_to_distance_matrix(problem):
    """Return `problem` with its points replaced by their Euclidean distance matrix."""
    return replace(problem, points=problem.points[:, :0], distances=cdist(problem.points, problem.points))


def list_cluster_rows(labels):
    """Return the partition defined by `labels` as a sorted list of row index lists."""
    return sorted(np.flatnonzero(labels == label).tolist() for label in np.unique(labels))


def compute_squared_linkage(method, problem, distances, first, second):
    """Return the squared `method` linkage distance between the row lists `first` and `second`."""
    weights = np.ones(problem.n_rows) if problem.row_weights is None else problem.row_weights
    cross_distances = distances[np.ix_(first, second)]
    a, b = weights[first], weights[second]
    if method in ("single", "complete", "ccl"):
        return (cross_distances.min() if method == "single" else cross_distances.max()) ** 2
    if method == "average":
        return (a @ cross_distances @ b / a.sum() / b.sum()) ** 2
    squared_distance = ((a @ problem.points[first] / a.sum() - b @ problem.points[second] / b.sum()) ** 2).sum()
    return squared_distance if method == "centroid" else squared_distance * 2 * a.sum() * b.sum() / (a.sum() + b.sum())


def compute_limit_excess(problem, nodes):
    """Return the excess of a cluster over each upper limit, in steps. Nodes from `n_rows` up are cluster names."""
    rows = [node for node in nodes if node < problem.n_rows]
    return [
        max(limit.values[rows].sum() - limit.upper_bound, 0) / limit.step
        if limit.cluster is None or problem.n_rows + limit.cluster in nodes
        else 0
        for limit in problem.limits
    ]


def compute_reference_merges(method, problem):
    """Return (height, partition) after the hard must-links and after each further merge.

    Every cluster name must have a hard seed.
    """
    n = problem.n_rows
    label_constraints = problem.label_constraints
    pairs = [pair[:4] for pair in list_constrained_pairs(problem)]
    pairs += zip(
        label_constraints.rows,
        n + label_constraints.clusters,
        label_constraints.is_positive,
        label_constraints.weights,
        strict=True,
    )
    pairs += [(n + a, n + b, False, math.inf) for a, b in itertools.combinations(range(len(problem.names)), 2)]
    clusters = [{node} for node in range(n + len(problem.names))]
    for a, b, is_must_link, weight in pairs:
        if is_must_link and weight == math.inf:
            merged_cluster = set().union(*(cluster for cluster in clusters if cluster & {a, b}))
            clusters = [cluster for cluster in clusters if not cluster & merged_cluster] + [merged_cluster]

    def list_rows(cluster):
        return sorted(node for node in cluster if node < n)

    distances = cdist(problem.points, problem.points)
    if method == "ccl":
        for cluster in clusters:
            distances[np.ix_(list_rows(cluster), list_rows(cluster))] = 0
        for pivot in range(n):
            distances = np.minimum(distances, distances[:, [pivot]] + distances[pivot])

    def compute_merge_cost(first, second):
        crossing_pairs = [p for p in pairs if (p[0] in first and p[1] in second) or (p[1] in first and p[0] in second)]
        penalty_change = sum(-weight if is_must_link else weight for _, _, is_must_link, weight in crossing_pairs)
        excesses = (compute_limit_excess(problem, nodes) for nodes in (first | second, first, second))
        for limit, merged_excess, a, b in zip(problem.limits, *excesses, strict=True):
            penalty_change += limit.weight * (merged_excess - a - b) if merged_excess - a - b > 1e-9 else 0
        return (
            compute_squared_linkage(method, problem, distances, list_rows(first), list_rows(second))
            + 2 * (problem.unit or 1) * penalty_change
        )

    steps = [(0.0, sorted(map(list_rows, clusters)))]
    while len(clusters) > 1:
        first, second = min(itertools.combinations(clusters, 2), key=lambda pair: compute_merge_cost(*pair))
        if (min_cost := compute_merge_cost(first, second)) == math.inf:
            break
        clusters = [cluster for cluster in clusters if cluster not in (first, second)] + [first | second]
        steps.append((math.sqrt(max(min_cost, 0)), sorted(map(list_rows, clusters))))
    return steps


def iterate_constrained_problems():
    """Yield small problems with links, seeds and rules indefinitely; some have row weights or an upper limit."""
    for seed in itertools.count():
        problem = generate_random_problem(seed, row_range=(5, 11), soft_probability=0.6)
        rng = np.random.default_rng(seed)
        n = problem.n_rows
        problem = replace(problem, points=rng.normal(size=(n, 3)), k=len(problem.names) + 2)
        if seed % 3 == 0:
            problem = replace(problem, row_weights=rng.uniform(0.2, 4, n))
        if seed % 4 == 0:
            cluster = 0 if problem.names else None
            weight = 0.4 if seed % 8 else math.inf
            problem = add_limit(problem, "sum", rng.uniform(1, 2, n), high=5.0, weight=weight, cluster=cluster)
        contraction = contract_must_links(problem)
        if not contraction.has_internal_conflict and contraction.blocks.row_counts.all():
            yield problem


def matches_reference_tree(method, problem):
    """Return whether clp's tree matches for dense, sparse and matrix input, with groups as sets and as pairs."""
    heights, partitions = zip(*compute_reference_merges(method, problem), strict=True)
    # Shortest paths through a block tie exactly, so only the first `ccl` partition is unique.
    unambiguous_partitions = partitions[:1] if method == "ccl" else partitions
    representations = (problem, convert_to_distance_matrix(problem), replace(problem, sparse=csr_array(problem.points)))
    for representation, max_explicit_pairs in itertools.product(representations, (0, 1000)):
        tree = build_constrained_dendrogram(
            method, representation, contract_must_links(representation, max_explicit_pairs), RunContext(thread_count=1)
        )
        expected = [0.0] * tree.must_link_merge_count + list(heights[1:])
        if len(expected) != len(tree.heights) or not np.allclose(tree.heights, expected, rtol=0, atol=1e-7):
            return False
        if any(list_cluster_rows(tree.cut_tree(len(rows))) != rows for rows in unambiguous_partitions):
            return False
    return True
