"""Multi-hot encoding of cells that list options, such as `9AM;10AM`."""

from typing import NamedTuple

import numpy as np
lazy import polars as pl

from clp.dataset.column import Column
from clp.numerics.array_types import Int64Array
from clp.tables.ordinals import normalize_level

TAG_SEPARATORS = (";", "|", "\n", ",")  # by precedence, since an option may contain a comma

_MAX_SUGGESTED_TAGS = 50
_MIN_ROWS_PER_TAG = 3  # on average


class TagEntries(NamedTuple):
    """The distinct tags of each row, as coordinates."""

    rows: Int64Array
    tag_indices: Int64Array  # into `tags`
    tags: tuple[str, ...]  # by first appearance; tags that differ only in case or spacing are equal


def detect_tag_separator(column: Column) -> str:
    """Return the first of `TAG_SEPARATORS` that occurs in `column`, or an empty string if none does."""
    return next((text for text in TAG_SEPARATORS if column.texts.str.contains(text, literal=True).any()), "")


def split_tags(column: Column, separator: str) -> TagEntries:
    """Split the cells of `column` at `separator`, which is detected if it is empty. A blank cell has no tags."""
    separator = separator or detect_tag_separator(column) or TAG_SEPARATORS[0]
    entries = (
        pl.DataFrame({"tag": column.texts.str.split(separator)})
        .with_row_index("row")
        .explode("tag")
        .with_columns(pl.col("tag").str.strip_chars())
        .filter(pl.col("tag") != "")
    )
    spellings = entries["tag"].unique(maintain_order=True).to_list()
    index_of_key: dict[str, int] = {}
    tags: list[str] = []
    indices = []
    for spelling in spellings:
        indices.append(index_of_key.setdefault(_normalize_tag(spelling), len(tags)))
        if indices[-1] == len(tags):
            tags.append(spelling)
    entries = entries.with_columns(pl.col("tag").replace_strict(spellings, indices, return_dtype=pl.Int64))
    entries = entries.unique(maintain_order=True)
    return TagEntries(entries["row"].to_numpy().astype(np.int64), entries["tag"].to_numpy(), tuple(tags))


def find_tag_indices(tags: tuple[str, ...], known_tags: tuple[str, ...]) -> Int64Array:
    """Return the index of each of `tags` in `known_tags`, or -1."""
    index_of_key = {_normalize_tag(tag): index for index, tag in enumerate(known_tags)}
    return np.array([index_of_key.get(_normalize_tag(tag), -1) for tag in tags], np.int64)


def _normalize_tag(tag: str) -> str:
    return " ".join(normalize_level(tag).casefold().split())


def infer_tags(column: Column) -> tuple[str, ...]:
    """Return the tags of the text `column` if its cells are lists of varying length from a few options, else ()."""
    if not (separator := detect_tag_separator(column)):
        return ()
    entries = split_tags(column, separator)
    tag_counts = np.bincount(entries.rows)
    has_varying_length = len(np.unique(tag_counts[tag_counts > 0])) > 1
    max_tag_count = min(_MAX_SUGGESTED_TAGS, len(column.first_rows) - 1, len(entries.rows) // _MIN_ROWS_PER_TAG)
    return entries.tags if has_varying_length and len(entries.tags) <= max_tag_count else ()
