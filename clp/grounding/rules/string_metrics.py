"""The string functions of conditions, `jaro_winkler` and `levenshtein`, computed by rapidfuzz."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl
lazy from rapidfuzz.distance import JaroWinkler, Levenshtein
lazy from rapidfuzz.process import cpdist

from clp.dataset.row_ids import normalize_unicode
from clp.numerics.array_types import BoolArray, Float64Array
from clp.runtime.active_context import check_deadline

STRING_METRICS = ("jaro_winkler", "levenshtein")

_SIMILARITY_DECIMALS = 12  # so that a similarity of exactly 0.9 satisfies `>= 0.9`
_CHARACTER_PAIRS_PER_UNIT = 2_000  # up to this product of lengths, the overhead per comparison dominates
_UNITS_PER_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class StringArray:
    """Strings in the form that rapidfuzz reads. A null or empty string is missing."""

    texts: pl.Series

    @cached_property
    def strings(self) -> NDArray[np.object_]:
        return np.array(normalize_unicode(self.texts).fill_null("").to_list(), object)

    @cached_property
    def missing_mask(self) -> BoolArray:
        return (self.texts.fill_null("") == "").to_numpy()

    @cached_property
    def mean_length(self) -> float:
        return float(self.texts.str.len_chars().fill_null(0).to_numpy().mean()) if len(self.texts) else 0.0


def estimate_comparison_cost(left: StringArray, right: StringArray) -> int:
    """Return the mean cost of comparing a string of `left` with one of `right`; 1 for strings as short as names."""
    return 1 + int(left.mean_length * right.mean_length / _CHARACTER_PAIRS_PER_UNIT)


def compute_string_metric(
    name: str,
    left: StringArray,
    left_indices: NDArray[np.integer],
    right: StringArray,
    right_indices: NDArray[np.integer],
) -> Float64Array:
    """Return the metric `name` of the strings at each pair of indices, or NaN where either is missing."""
    scorer = JaroWinkler.similarity if name == "jaro_winkler" else Levenshtein.distance
    values = np.full(len(left_indices), np.nan)
    present = np.flatnonzero(~(left.missing_mask[left_indices] | right.missing_mask[right_indices]))
    chunk_size = max(_UNITS_PER_CHUNK // estimate_comparison_cost(left, right), 1)
    for start in range(0, len(present), chunk_size):
        check_deadline(_UNITS_PER_CHUNK)
        chunk = present[start : start + chunk_size]
        operands = left.strings[left_indices[chunk]].tolist(), right.strings[right_indices[chunk]].tolist()
        values[chunk] = cpdist(*operands, scorer=scorer, dtype=np.float64)
    return values.round(_SIMILARITY_DECIMALS)
