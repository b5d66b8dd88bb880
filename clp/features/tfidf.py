"""TF-IDF encoding of text over words or character trigrams."""

import functools
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from clp.dataset.feature_encoding import Feature
from clp.dataset.table import Table
from clp.features.scaling import normalize_sparse_rows
from clp.numerics.array_types import BoolArray, Int64Array
from clp.tables.column_codes import factorize_texts

TermKind = Literal["words", "chars"]

_WORD_PATTERN = r"[\p{L}\p{M}\p{N}]+"
_MIN_PROSE_WORDS = 20  # different words in the median text
_MIN_PROSE_ROWS = 50
_STOP_WORDS = """
    about above across after again against all almost along already also although always am among an and another any
    anyone anything anyway are aren around as at be became because become been before behind being below between both
    but by can cannot could couldn did didn do does doesn doing don done down during each either else enough etc even
    ever every everyone everything few for from further get got had hadn has hasn have haven having he her here hers
    herself him himself his how however if in indeed into is isn it its itself just least less ll many may me might
    mine more most much must my myself neither never no nobody none nor not nothing now of off often on once one only
    onto or other others otherwise our ours ourselves out over own per perhaps please quite rather re really same seem
    seems several shall she should shouldn since so some someone something sometimes still such than that the their
    theirs them themselves then there therefore these they this those though through thus to together too toward
    towards under until up upon us ve very via was wasn we well were weren what whatever when where whether which while
    who whom whose why will with within without won would wouldn yes yet you your yours yourself
"""


def fit_tfidf(table: Table, columns: tuple[str, ...], terms: TermKind, multiplier: float) -> tuple[Feature, Any]:
    """Return the feature for `columns` and its coordinates. The IDF is `ln((rows + 1) / document frequency)`."""
    counts, vocabulary = count_terms(table, columns, terms)
    document_frequencies = np.bincount(counts.indices, minlength=len(vocabulary))
    if terms == "words" and len(selected_terms := _select_informative_terms(counts, vocabulary, document_frequencies)):
        counts = counts[:, selected_terms]
        vocabulary = vocabulary.gather(selected_terms)
        document_frequencies = document_frequencies[selected_terms]
    weights = np.log((counts.shape[0] + 1) / document_frequencies)
    name = f"text({', '.join((*columns, terms) if terms == 'chars' else columns)})"
    levels = tuple(vocabulary.to_list())
    feature = Feature(
        name, "text", columns, (), False, multiplier, multiplier, levels, 0, terms, tuple(weights.tolist())
    )
    return feature, _apply_tfidf_weights(counts, feature)


def encode_tfidf(table: Table, feature: Feature) -> Any:
    """Encode `table` with the fitted `feature`. Out-of-vocabulary terms are ignored."""
    assert feature.term_kind in ("words", "chars")
    counts, vocabulary = count_terms(table, feature.columns, feature.term_kind)
    term_indices = factorize_texts(pl.concat([pl.Series(feature.levels, dtype=pl.String), vocabulary]))[feature.width :]
    known_terms = np.flatnonzero(term_indices < feature.width)
    term_mapping = csr_array(
        (np.ones(len(known_terms)), (known_terms, term_indices[known_terms])), shape=(len(vocabulary), feature.width)
    )
    return _apply_tfidf_weights(counts @ term_mapping, feature)


def find_stop_words(vocabulary: pl.Series) -> BoolArray:
    """Return the mask of the English stop words and single ASCII characters in `vocabulary`."""
    return (vocabulary.is_in(_STOP_WORDS.split()) | (vocabulary.str.len_bytes() == 1)).to_numpy()


def format_text_source(feature: Feature) -> str:
    """Return the subject of a message about the cells of the text `feature`."""
    return f"column `{feature.columns[0]}`" if len(feature.columns) == 1 else f"`{feature.name}`"


def _select_informative_terms(counts: Any, vocabulary: pl.Series, document_frequencies: Int64Array) -> Int64Array:
    """Return the indices of the terms to use. Prose loses stop words and single-row terms; short texts lose none."""
    lengths = np.diff(counts.indptr)
    if not lengths.any() or np.median(lengths[lengths > 0]) < _MIN_PROSE_WORDS:
        return np.arange(len(vocabulary))
    min_document_frequency = 2 if len(lengths) >= _MIN_PROSE_ROWS else 1
    return np.flatnonzero(~find_stop_words(vocabulary) & (document_frequencies >= min_document_frequency))


def _apply_tfidf_weights(counts: Any, feature: Feature) -> Any:
    """Convert `counts` in place to L2-normalized, sublinear TF-IDF, scaled by `feature.factor`."""
    counts.sort_indices()
    counts.data = (1 + np.log(counts.data)) * np.array(feature.weights)[counts.indices]
    normalize_sparse_rows(counts)
    counts.data *= feature.factor
    return counts


def count_terms(table: Table, columns: tuple[str, ...], terms: TermKind) -> tuple[Any, pl.Series]:
    """Return the term counts of the joined `columns` as a CSR array, shape (rows, terms), and the sorted vocabulary."""
    parts = [table.get_column(name).texts.fill_null("") for name in columns]
    texts = functools.reduce(lambda text, part: text + " " + part, parts).str.normalize("NFKC").str.to_lowercase()
    counts, words = _build_count_matrix(texts.str.extract_all(_WORD_PATTERN))
    if terms == "words":
        return counts, words
    # Padding with spaces marks word boundaries, and gives a one-letter word a trigram.
    padded = pl.DataFrame({"word": " " + words + " "}).with_row_index("index")
    offsets = padded.with_columns(start=pl.int_ranges(pl.col("word").str.len_chars() - 2)).explode("start")
    trigrams = offsets.group_by("index", maintain_order=True).agg(pl.col("word").str.slice(pl.col("start"), 3))
    trigrams_of_words, vocabulary = _build_count_matrix(trigrams["word"])
    return counts @ trigrams_of_words, vocabulary


def _build_count_matrix(lists: pl.Series) -> tuple[Any, pl.Series]:
    items = lists.explode().drop_nulls()
    vocabulary = items.unique().sort()
    term_indices = factorize_texts(pl.concat([vocabulary, items]))[len(vocabulary) :]
    offsets = np.concatenate([[0], np.cumsum(lists.list.len().to_numpy(), dtype=np.int64)])
    counts = csr_array((np.ones(len(items)), term_indices.copy(), offsets), shape=(len(lists), len(vocabulary)))
    counts.sum_duplicates()
    return counts, vocabulary
