"""Annealing over medoid swaps, against enumeration and on truncated costs."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import clp
from clp.numerics.pairwise_distances import PairwiseDistances, build_singleton_sets
from clp.runtime.context import RunContext
from clp.solvers.medoids.swap_annealing import anneal_medoids, build_site_costs


def find_swap_costs(points, k):
    rows = np.arange(len(points), dtype=np.int32)
    distances = PairwiseDistances(points, np.empty((0, 0)))
    site_costs = build_site_costs(distances, rows, build_singleton_sets(rows), None, rows[:k], RunContext())
    medoid_sets = anneal_medoids(site_costs, np.arange(k), RunContext())
    return [cdist(points[medoids], points).min(axis=0).sum() for medoids in medoid_sets]


def test_swaps_reach_the_optimum_of_tiny_problems():
    optimal_count = 0
    for seed in range(40):
        points, k = np.random.default_rng(seed).normal(size=(12, 2)), 1 + seed % 4
        matrix = cdist(points, points)
        optimum = min(matrix[list(medoids)].min(axis=0).sum() for medoids in combinations(range(12), k))
        optimal_count += min(find_swap_costs(points, k)) == pytest.approx(optimum)
    assert optimal_count >= 38


@pytest.mark.parametrize("spread", [0.05, 1e-7])
def test_truncated_costs_recover_planted_clusters(spread):
    rng = np.random.default_rng(0)
    truth = np.arange(2_400) % 12
    points = rng.normal(size=(12, 6))[truth] + spread * rng.normal(size=(2_400, 6))
    labels = clp.solve(points, "minimize medoids", k=12).labels
    assert len(set(zip(labels, truth, strict=True))) == 12
