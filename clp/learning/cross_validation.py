"""Scoring a model by constraints that it was not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clp.graph.blocks import find_blocks
from clp.learning.training_pairs import TrainingPairs
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.problem.constraints import HARD, Links
from clp.problem.definition import Problem

_FOLD_COUNT = 5
_SUFFICIENT_ROWS = 150  # once this many rows have been held out, further folds add little
_LARGE_BLOCK_FRACTION = 0.1  # of a cluster's linked rows
_MIN_LINKS_PER_KIND = 3
_RANDOM_PAIRS_PER_LINK = 4


@dataclass(frozen=True, slots=True)
class HeldOutScore:
    """How well a model predicts held-out constraints."""

    value: float  # 1 if all are predicted with certainty, and about 0 for guessing
    effective_count: float  # about how many independent observations `value` rests on
    constraint_count: int


@dataclass(frozen=True, slots=True, eq=False)
class CrossValidationFolds:
    """Each fold hides every constraint on some rows, and validates on those constraints."""

    training_pairs: TrainingPairs
    hidden_masks: tuple[BoolArray, ...]
    training_sets: tuple[TrainingPairs, ...]
    random_pairs: tuple[Links, ...]  # per fold, the substitutes for a kind of link that is missing

    def predict_links(self, links: Links, marginals: Sequence[Float64Array]) -> tuple[Links, Float64Array]:
        """Return the hidden `links`, each with its probability of one cluster in the first fold that hides it."""
        hidden_links, is_pending = [], np.ones(len(links), np.bool_)
        for mask in self.hidden_masks:
            is_hidden = mask[links.rows].any(axis=1) & is_pending
            hidden_links.append(links.select_constraints(is_hidden))
            is_pending &= ~is_hidden
        return _predict_pairs(hidden_links, marginals)

    def score_marginals(self, marginals: Sequence[Float64Array]) -> HeldOutScore:
        """Score a model by its `marginals` in each fold: the mean of its scores on the seeds and on the links."""
        scores = [self._score_seeds(marginals), self._score_links(marginals)]
        effective_count = sum(score.effective_count for score in scores)
        value = sum(score.value * score.effective_count for score in scores) / (effective_count or 1)
        return HeldOutScore(value, effective_count, sum(score.constraint_count for score in scores))

    def _score_seeds(self, marginals: Sequence[Float64Array]) -> HeldOutScore:
        """Return the mean probability of the hidden seeds' clusters, adjusted for chance."""
        labels = self.training_pairs.supervision.labels
        probabilities: list[float] = []
        for mask, fold_marginals in zip(self.hidden_masks, marginals, strict=True):
            is_hidden = mask[labels.rows] & labels.is_positive
            probabilities.extend(fold_marginals[labels.rows[is_hidden], labels.clusters[is_hidden]])
        if not probabilities or (k := marginals[0].shape[1]) == 1:
            return HeldOutScore(0.0, 0, 0)
        return HeldOutScore(float(np.mean(probabilities) * k - 1) / (k - 1), len(probabilities), len(probabilities))

    def _score_links(self, marginals: Sequence[Float64Array]) -> HeldOutScore:
        """Return the correlation between the hidden links and the predicted probabilities of one cluster."""
        links, probabilities = self.predict_links(self.training_pairs.supervision.links, marginals)
        if not (link_count := len(links)):
            return HeldOutScore(0.0, 0, 0)
        must_count = int(np.count_nonzero(links.is_must_link))
        effective_count: float = 2 * min(must_count, len(links) - must_count)
        if self.random_pairs:
            pairs, pair_probabilities = _predict_pairs(self.random_pairs, marginals)
            # Most random pairs are in different clusters, so cannot-links differ little from them.
            effective_count = must_count / 2 if 2 * must_count > len(links) else link_count / marginals[0].shape[1] ** 2
            links, probabilities = links.concatenate_constraints(pairs), np.append(probabilities, pair_probabilities)
        fractions = links.weights / links.weights.sum()
        predicted, observed = (values - fractions @ values for values in (probabilities, links.is_must_link))
        scale = math.sqrt((fractions @ predicted**2) * (fractions @ observed**2))
        correlation = float(fractions @ (predicted * observed) / scale) if scale > 1e-9 else 0.0
        return HeldOutScore(correlation, min(effective_count, int(np.sum(self.hidden_masks))), link_count)


def build_folds(
    training_pairs: TrainingPairs, k: int, rng: np.random.Generator, sufficient_rows: int = 0
) -> CrossValidationFolds:
    """Return up to five folds, or fewer if those hide `sufficient_rows` rows; none if nothing can be held out.

    Links of a single kind are satisfied by a trivial clustering, so random pairs then substitute for the other kind.
    """
    fold_of_row = _assign_folds(training_pairs, k, rng)
    hidden_masks: list[BoolArray] = []
    for fold in range(_FOLD_COUNT):
        if (mask := fold_of_row == fold).any() and np.sum(hidden_masks) < max(sufficient_rows, _SUFFICIENT_ROWS):
            hidden_masks.append(mask)
    links = training_pairs.supervision.links
    must_count = np.count_nonzero(links.is_must_link)
    random_pairs = []
    if len(links) and min(must_count, len(links) - must_count) < _MIN_LINKS_PER_KIND:
        for mask in hidden_masks:
            count = _RANDOM_PAIRS_PER_LINK * np.count_nonzero(mask[links.rows].any(axis=1))
            pairs = np.column_stack([rng.choice(np.flatnonzero(mask), count), rng.integers(len(mask), size=count)])
            weight = links.weights.mean() / _RANDOM_PAIRS_PER_LINK
            random_pairs.append(Links.from_arrays(pairs, must_count < len(links) / 2, weight))
    training_sets = tuple(map(training_pairs.hold_out_rows, hidden_masks))
    return CrossValidationFolds(training_pairs, tuple(hidden_masks), training_sets, tuple(random_pairs))


def _predict_pairs(links: Sequence[Links], marginals: Sequence[Float64Array]) -> tuple[Links, Float64Array]:
    probabilities = [
        np.einsum("ic,ic->i", fold_marginals[fold_links.rows[:, 0]], fold_marginals[fold_links.rows[:, 1]])
        for fold_links, fold_marginals in zip(links, marginals, strict=True)
    ]
    return Links.from_arrays().concatenate_constraints(*links), np.concatenate([np.zeros(0), *probabilities])


def _assign_folds(training_pairs: TrainingPairs, k: int, rng: np.random.Generator) -> Int32Array:
    """Return each row's fold, or -1 for a row that is never hidden.

    Must-linked rows are hidden as a block. A block that is much of a cluster is split, as a cluster's seeds are, or
    nothing would remain to learn that cluster from. A cluster's only seed is never hidden. Nothing leaks by
    transitivity, since a hidden row keeps no constraint.
    """
    supervision = training_pairs.supervision
    links, row_count = supervision.links, supervision.row_count
    fold_of_row = np.full(row_count, -1, np.int32)
    if len(links):
        hard_links = replace(links, weights=np.full(len(links), HARD))
        blocks = find_blocks(Problem(np.empty((row_count, 0)), k, links=hard_links))
        linked_rows = np.unique(links.rows)
        is_large = blocks.row_counts[blocks.block_of_row] > max(4, _LARGE_BLOCK_FRACTION * len(linked_rows) / k)
        keys = np.where(is_large, -1 - np.arange(row_count), blocks.block_of_row)[linked_rows]
        parts, part_of_row = np.unique(keys, return_inverse=True)
        fold_of_row[linked_rows] = (rng.permutation(len(parts)) % _FOLD_COUNT)[part_of_row]
    seeds = supervision.labels.select_constraints(supervision.labels.is_positive)
    order = rng.permutation(len(seeds))
    order = order[np.argsort(seeds.clusters[order], kind="stable")]
    has_other_seeds = np.bincount(seeds.clusters)[seeds.clusters[order]] > 1
    fold_of_row[seeds.rows[order]] = np.where(has_other_seeds, np.arange(len(order)) % _FOLD_COUNT, -1)
    return fold_of_row
