"""The words that distinguish each cluster of texts from all rows."""

from typing import Any

import numpy as np
import polars as pl

from clp.dataset.feature_encoding import Feature
from clp.dataset.table import Table
from clp.features.tfidf import count_terms, find_stop_words
from clp.numerics.array_types import Int32Array
from clp.numerics.group_means import build_averaging_matrix

_MIN_KEYWORDS, _MAX_KEYWORDS = 3, 4
_MIN_RELATIVE_SCORE = 0.2  # beyond `_MIN_KEYWORDS`, as a fraction of the cluster's best score


class KeywordRanking:
    """Ranks words by p log(p / q), where p and q are the fractions of a cluster's rows and of all rows with the word.

    `coordinates` is the CSR array of the text `feature` of `table`. Trigrams are unreadable, so a `chars` feature
    is split into words again.
    """

    def __init__(self, table: Table, feature: Feature, coordinates: Any, labels: Int32Array, k: int) -> None:
        if feature.term_kind == "chars":
            coordinates, self._vocabulary = count_terms(table, feature.columns, "words")
        else:
            self._vocabulary = pl.Series(feature.levels, dtype=pl.String)
        occurrences = (coordinates != 0).astype(np.float64)
        scores = build_averaging_matrix(labels, k) @ occurrences
        scores.sort_indices()
        if k > 1:
            scores.data *= np.log(scores.data / occurrences.mean(axis=0)[scores.indices])
        self._scores = scores
        self._is_stop_word = find_stop_words(self._vocabulary)

    def list_keywords(self, cluster: int) -> list[str]:
        """Return the best words of `cluster` in order. Stop words are used only if it has no other."""
        entries = slice(*self._scores.indptr[cluster : cluster + 2])
        terms, scores = self._scores.indices[entries], self._scores.data[entries]
        is_candidate = scores > 1e-12
        if (is_content_word := is_candidate & ~self._is_stop_word[terms]).any():
            is_candidate = is_content_word
        terms, scores = terms[is_candidate], scores[is_candidate]
        order = np.argsort(-scores, kind="stable")[:_MAX_KEYWORDS]
        strong_count = int(np.count_nonzero(scores >= _MIN_RELATIVE_SCORE * scores.max(initial=0)))
        return [self._vocabulary[int(term)] for term in terms[order[: max(strong_count, _MIN_KEYWORDS)]]]
