"""Every constraint as a link or a label constraint, which is what the probabilistic models read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.sparse import csc_array

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints, LabelConstraints, Links
from clp.problem.definition import Problem

# A hard link is trusted only up to this weight, so that one wrong link cannot move a whole block.
MAX_LINK_WEIGHT = 3.0
_NEIGHBORS_PER_ROW = 3  # drawn for each row of a group
_MAX_DRAWS = 30_000
_MAX_MESSAGE_CELLS = 1 << 24  # links times clusters; beyond it, the links are sampled


@dataclass(frozen=True, eq=False)
class Supervision:
    """The links and label constraints among `row_count` rows. A weight w stands for odds of 9 ** w."""

    row_count: int
    links: Links
    labels: LabelConstraints

    @cached_property
    def is_constrained(self) -> BoolArray:
        """Whether each row is in some link or label constraint."""
        mask = np.zeros(self.row_count, np.bool_)
        mask[self.links.rows] = mask[self.labels.rows] = True
        return mask

    @cached_property
    def seeded_clusters(self) -> Int32Array:
        """The clusters that have a seed, in increasing order."""
        return np.unique(self.labels.clusters[self.labels.is_positive])

    def hide_rows(self, is_hidden: BoolArray) -> Self:
        """Return the supervision without any constraint on the rows of the mask `is_hidden`."""
        links = self.links.select_constraints(~is_hidden[self.links.rows].any(axis=1))
        return replace(self, links=links, labels=self.labels.select_constraints(~is_hidden[self.labels.rows]))


def build_supervision(problem: Problem, rng: np.random.Generator, max_links: int | None = None) -> Supervision:
    """Return the constraints of `problem`, with at most `max_links` links. The pairs of a group are sampled."""
    drawn = [_draw_group_pairs(groups, problem.n_rows, rng) for groups in problem.group_constraints]
    links = _drop_vacuous_links(problem.links.concatenate_constraints(*drawn))
    max_links = max_links or _MAX_MESSAGE_CELLS // problem.k
    if len(links) > max_links:
        links = links.select_constraints(np.sort(draw_balanced_order(links.is_must_link, rng)[:max_links]))
    return Supervision(problem.n_rows, links, problem.label_constraints)


def draw_balanced_order(is_must_link: BoolArray, rng: np.random.Generator) -> Int64Array:
    """Return a random order in which must-links and cannot-links are equally frequent while both last."""
    must_count = np.count_nonzero(is_must_link)
    return np.argsort(
        rng.random(len(is_must_link)) * np.where(is_must_link, must_count, len(is_must_link) - must_count)
    )


def _drop_vacuous_links(links: Links) -> Links:
    return links.select_constraints((links.weights > 0) & (links.rows[:, 0] != links.rows[:, 1]))


def _draw_neighbors(sets: RaggedArray, entries: Int64Array, rng: np.random.Generator) -> Int64Array:
    """Return, for each of `entries`, another entry of the same set, or itself if it is alone."""
    set_indices = np.searchsorted(sets.offsets, entries, side="right") - 1
    offsets, sizes = sets.offsets[set_indices], sets.sizes[set_indices]
    return (offsets + (entries - offsets + rng.integers(1, np.maximum(sizes, 2))) % sizes).astype(np.int64)


def _repeat_entries(entries: Int64Array, rng: np.random.Generator) -> Int64Array:
    """Return each of `entries` once per partner; a sample of them if that would exceed `_MAX_DRAWS`."""
    if len(entries) * _NEIGHBORS_PER_ROW > _MAX_DRAWS:
        entries = rng.choice(entries, _MAX_DRAWS // _NEIGHBORS_PER_ROW, replace=False)
    return np.repeat(entries, _NEIGHBORS_PER_ROW)


def _draw_group_pairs(groups: GroupConstraints, n_rows: int, rng: np.random.Generator) -> Links:
    """Return a few pairs for each row of `groups`, which together carry the weight of all its pairs."""
    sets = groups.sets
    neighbor_counts = np.repeat((sets.sizes - 1) * groups.signs, sets.sizes)
    first = _repeat_entries(np.flatnonzero(neighbor_counts > 0), rng)
    second = _draw_neighbors(sets, first, rng)
    weights: Float64Array | float = MAX_LINK_WEIGHT
    if groups.weights is not None:
        weights = (
            (groups.weights[first] + groups.weights[second]) / 2 * neighbor_counts[first] / (2 * _NEIGHBORS_PER_ROW)
        )
    links = Links.from_arrays(sets.indices[np.column_stack([first, second])], groups.is_must_link, weights)
    if groups.has_only_positive_sets:
        return links
    membership = csc_array((np.ones(len(sets.indices)), sets.indices, sets.offsets), shape=(n_rows, len(sets))).tocsr()
    shared_sets = membership[links.rows[:, 0]].multiply(membership[links.rows[:, 1]])
    return links.select_constraints(shared_sets @ groups.signs > 0)


def draw_seed_pairs(labels: LabelConstraints, name_count: int, rng: np.random.Generator) -> Links:
    """Return pairs of a labeled row with seeds of the same cluster, and pairs of seeds of any two clusters."""
    seeds = RaggedArray.from_keys(np.where(labels.is_positive, labels.clusters, -1), name_count)
    if not len(seeds.indices):
        return Links.from_arrays()
    first = _repeat_entries(np.flatnonzero(seeds.sizes[labels.clusters] > 0), rng)
    clusters = labels.clusters[first]
    second = seeds.indices[seeds.offsets[clusters] + rng.integers(seeds.sizes[clusters])]
    mixed = _repeat_entries(seeds.indices.astype(np.int64), rng)
    endpoints = np.column_stack([np.append(first, mixed), np.append(second, rng.choice(seeds.indices, len(mixed)))])
    is_must_link = labels.is_positive[endpoints[:, 0]] & (
        labels.clusters[endpoints[:, 0]] == labels.clusters[endpoints[:, 1]]
    )
    weights = labels.weights[endpoints].min(axis=1) / _NEIGHBORS_PER_ROW
    return _drop_vacuous_links(Links.from_arrays(labels.rows[endpoints], is_must_link, weights))
