"""Synthetic match probabilities between records from several sources."""

import numpy as np
import polars as pl

_SOURCE_COUNT = 5
_BLOCK_ROWS = 60  # non-matching candidates are about this near in entity order, as under a blocking key


def generate_scored_pairs(row_count, pair_count, seed=0):
    """Return the records (`id`, `source`), `pair_count` distinct scored pairs, and each record's entity.

    An entity has 1 to 5 records, from distinct sources. All its pairs are listed, and the other pairs are
    non-matches. About 4% of the matches score below 0.5, and 0.6% of the non-matches above. Rows are shuffled.
    """
    rng = np.random.default_rng(seed)
    entities = np.repeat(np.arange(row_count), rng.integers(1, _SOURCE_COUNT + 1, row_count))[:row_count]
    sources = (np.arange(row_count) + rng.integers(_SOURCE_COUNT, size=row_count)[entities]) % _SOURCE_COUNT
    matches = [np.flatnonzero(entities[:-gap] == entities[gap:]) * _BLOCK_ROWS + gap for gap in range(1, _SOURCE_COUNT)]
    match_codes = np.concatenate(matches)
    candidates = rng.choice((row_count - _BLOCK_ROWS) * _BLOCK_ROWS, 2 * pair_count, replace=False)
    first, gaps = np.divmod(candidates, _BLOCK_ROWS)
    codes = np.concatenate([match_codes, candidates[entities[first] != entities[first + gaps]]])[:pair_count]
    first, gaps = np.divmod(rng.permutation(codes), _BLOCK_ROWS)
    log_odds = rng.normal(np.where(entities[first] == entities[first + gaps], 3.5, -5.0), 2.0)
    ids = rng.permutation(row_count)
    order = np.argsort(ids)
    records = pl.DataFrame({"id": np.arange(row_count), "source": np.array(list("ABCDE"))[sources[order]]})
    scores = pl.DataFrame(
        {"id_l": ids[first], "id_r": ids[first + gaps], "match_probability": 1 / (1 + np.exp(-log_odds))}
    )
    return records, scores, entities[order]
