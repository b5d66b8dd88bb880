"""Small record linkage problems, and their brute-force optimum over all set partitions."""

import functools
import itertools
from dataclasses import replace

import numpy as np
from scipy import sparse

from clp.problem.constraints import HARD
from tests.support.small_problems import add_limit, compute_penalties, generate_random_problem


def generate_linkage_problem(seed, row_range=(4, 8), soft_probability=0.6):
    """Return a random problem with a distance threshold; some have upper limits, row weights or sparse features."""
    problem = generate_random_problem(seed, row_range=row_range, soft_probability=soft_probability)
    rng = np.random.default_rng([seed, 2])
    n = problem.n_rows
    distance_threshold = float(rng.uniform(0.5, 3))
    problem = replace(problem, k=n, distance_threshold=distance_threshold, unit=distance_threshold**2 / 2)
    for _ in range(rng.choice([0, 0, 1, 2])):
        values = rng.integers(0, 4, n) + np.eye(n)[0] if rng.random() < 0.5 else np.ones(n)
        cluster = 0 if problem.names and rng.random() < 0.5 else None
        weight = float(rng.uniform(0.2, 2)) if rng.random() < soft_probability else HARD
        problem = add_limit(problem, "sum", values, high=float(rng.integers(2, 6)), cluster=cluster, weight=weight)
    if rng.random() < 0.3:
        problem = replace(problem, row_weights=rng.integers(0, 6, n) / 2 + np.eye(n)[0])
    if rng.random() < 0.3:
        features = rng.normal(size=(n, 6)) * (rng.random((n, 6)) < 0.4)
        problem = replace(problem, points=features[:, :1].copy(), sparse=sparse.csr_array(features))
    return problem


@functools.cache
def enumerate_partitions(row_count, name_count):
    """Return the labels of every set partition, once per assignment of `name_count` names to its first clusters."""
    partitions = [[]]
    for _ in range(row_count):
        partitions = [[*labels, label] for labels in partitions for label in range(max(labels, default=-1) + 2)]
    named = [
        np.argsort([*named_clusters, *(c for c in range(max(labels) + 1) if c not in named_clusters)])[labels]
        for labels in partitions
        for named_clusters in itertools.permutations(range(max(labels) + 1), name_count)
    ]
    return np.array(named, np.int32).reshape(-1, row_count)


def compute_linkage_objectives(problem, labelings):
    """Return SSE plus cluster count cost plus penalty for each labeling."""
    points = problem.points if problem.sparse is None else problem.sparse.toarray()
    weights = np.ones(problem.n_rows) if problem.row_weights is None else problem.row_weights
    membership = (labelings[:, None, :] == np.arange(problem.n_rows)[:, None]) * weights
    cluster_sums = membership @ points
    total_weights = np.maximum(membership.sum(axis=2), 1e-300)
    explained = (cluster_sums**2).sum(axis=2) / total_weights
    sse = weights @ (points**2).sum(axis=1) - explained.sum(axis=1)
    cluster_counts = labelings.max(axis=1) + 1
    cluster_count_costs = cluster_counts * problem.distance_threshold**2 / 2
    return sse + cluster_count_costs + compute_penalties(problem, labelings)


def compute_linkage_optimum(problem):
    """Return the minimum objective over all partitions; infinite if `problem` is infeasible."""
    labelings = enumerate_partitions(problem.n_rows, len(problem.names))
    return float(compute_linkage_objectives(problem, labelings).min(initial=np.inf))
