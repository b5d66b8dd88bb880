"""A bounded sample of the rows, and the constraints among them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clp.graph.supervision import MAX_LINK_WEIGHT, Supervision, draw_balanced_order, draw_seed_pairs
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.nearest_neighbors import find_nearest_neighbors
from clp.problem.constraints import Links
from clp.problem.definition import Problem

_SAMPLE_ROWS = 2000
_ROWS_PER_CLUSTER = 25
_MAX_SAMPLE_ROWS = 10_000
_CONSTRAINED_FRACTION = 0.7  # of a sample; the rest is uniform, so that clusters without constraints are represented
_PAIRS_PER_ROW = 5
_OUTLIER_NEIGHBORS = 6


@dataclass(frozen=True, slots=True, eq=False)
class TrainingPairs:
    """Constraints on indices into `rows`. Each link has a weight above 0 and at most `MAX_LINK_WEIGHT`."""

    rows: Int64Array  # indices into the problem, in increasing order
    row_weights: Float64Array  # with mean 1
    links: Links  # every constraint as pairs, seeds included
    supervision: Supervision  # the same constraints, with the seeds as such

    def hold_out_rows(self, is_hidden: BoolArray) -> Self:
        """Return the same rows without any constraint on those of the mask `is_hidden`."""
        links = self.links.select_constraints(~is_hidden[self.links.rows].any(axis=1))
        return replace(self, links=links, supervision=self.supervision.hide_rows(is_hidden))


def sample_training_pairs(problem: Problem, supervision: Supervision, rng: np.random.Generator) -> TrainingPairs:
    """Return a sample of the rows of `problem` with their part of `supervision`, in time linear in both."""
    seed_pairs = draw_seed_pairs(supervision.labels, len(problem.names), rng)
    size = min(max(_SAMPLE_ROWS, _ROWS_PER_CLUSTER * problem.k), max(_MAX_SAMPLE_ROWS, 2 * problem.k))
    rows = np.arange(problem.n_rows) if problem.n_rows <= size else _sample_rows(supervision, size, rng)
    if problem.max_outliers:
        rows = _drop_outlier_candidates(problem, rows)
    index_of_row = np.full(problem.n_rows, -1, np.int32)
    index_of_row[rows] = np.arange(len(rows))

    def restrict_links(links: Links) -> Links:
        pairs = index_of_row[links.rows]
        inside = np.flatnonzero((pairs >= 0).all(axis=1))
        retained = inside[draw_balanced_order(links.is_must_link[inside], rng)[: _PAIRS_PER_ROW * len(rows)]]
        return _merge_links(pairs[retained], links.is_must_link[retained], links.weights[retained], len(rows))

    links = restrict_links(supervision.links)
    labels = supervision.labels.select_constraints(index_of_row[supervision.labels.rows] >= 0)
    sample_supervision = Supervision(len(rows), links, replace(labels, rows=index_of_row[labels.rows]))
    weights = np.ones(len(rows)) if problem.row_weights is None else problem.row_weights[rows]
    weights = np.maximum(weights / (weights.mean() or 1.0), 1e-6)
    return TrainingPairs(rows, weights, links.concatenate_constraints(restrict_links(seed_pairs)), sample_supervision)


def _merge_links(pairs: Int32Array, is_must_link: BoolArray, weights: Float64Array, row_count: int) -> Links:
    """Return one link per pair: duplicates add up, and opposite links cancel."""
    codes = pairs.min(axis=1).astype(np.int64) * row_count + pairs.max(axis=1)
    codes, pair_of_link = np.unique(codes, return_inverse=True)
    signed_weights = np.minimum(weights, MAX_LINK_WEIGHT) * np.where(is_must_link, 1, -1)
    totals = np.bincount(pair_of_link, signed_weights, len(codes))
    rows = np.column_stack(np.divmod(codes, row_count))
    links = Links.from_arrays(rows, totals > 0, np.minimum(np.abs(totals), MAX_LINK_WEIGHT))
    return links.select_constraints(totals != 0)


def _sample_rows(supervision: Supervision, size: int, rng: np.random.Generator) -> Int64Array:
    """Return `size` rows: seeds in equal numbers per cluster, both ends of links, and then uniformly drawn rows."""
    links, quota = supervision.links, int(_CONSTRAINED_FRACTION * size)
    labels = supervision.labels
    seed_order = rng.permutation(len(labels))
    seed_order = seed_order[np.argsort(labels.clusters[seed_order], kind="stable")]
    clusters = labels.clusters[seed_order]
    ranks = np.arange(len(labels)) - np.searchsorted(clusters, clusters)
    seeds = labels.rows[seed_order[np.argsort(ranks, kind="stable")]][: max(quota // 2, quota - 2 * len(links))]
    linked = links.rows[draw_balanced_order(links.is_must_link, rng)[: 10 * size]].ravel()
    candidates = np.concatenate([seeds, linked])
    constrained = candidates[np.sort(np.unique(candidates, return_index=True)[1])][:quota]
    uniform = np.setdiff1d(rng.choice(supervision.row_count, size, replace=False), constrained)
    return np.sort(np.concatenate([constrained, rng.permutation(uniform)[: size - len(constrained)]]))


def _drop_outlier_candidates(problem: Problem, rows: Int64Array) -> Int64Array:
    """Return `rows` without the fraction that may be outliers: those farthest from their neighbors."""
    outlier_count = math.ceil(problem.max_outliers * len(rows) / problem.n_rows)
    retained_count = max(len(rows) - outlier_count, min(len(rows), problem.k))
    points = problem.points[rows]
    landmarks = points[:: 1 + len(points) // _SAMPLE_ROWS]
    squared_radii = find_nearest_neighbors(points, landmarks, min(_OUTLIER_NEIGHBORS, len(landmarks)))[0][:, -1]
    return np.sort(rows[np.argsort(squared_radii, kind="stable")[:retained_count]])
