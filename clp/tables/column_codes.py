"""Factorization of column values into integer codes, and detection of near-duplicate levels."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from clp.dataset.column import Column
from clp.diagnostics.errors import Diagnostic
from clp.numerics.array_types import BoolArray, Int32Array


def parse_numeric_markers(markers: Sequence[str]) -> list[float]:
    """Return the missing `markers` that are numbers, so that `-999` also matches `-999.0`."""
    numbers = []
    for marker in markers:
        with contextlib.suppress(ValueError):
            numbers.append(float(marker))
    return numbers


def factorize_values(values: NDArray[Any], missing: BoolArray) -> Int32Array:
    """Return a code per element of `values`, numbered by first appearance; -1 where `missing` is set."""
    if missing.any():
        codes = np.full(len(values), -1, np.int32)
        codes[~missing] = factorize_values(values[~missing], missing[~missing])
        return codes
    row_count = len(values)
    if row_count and values.dtype.kind == "i" and int(values.max()) - int(values.min()) <= 8 * row_count:
        slots = values.astype(np.int64) - int(values.min())  # a narrow integer range needs no sort
    else:
        slots = np.unique(values, return_inverse=True)[1]
    first_row_of_slot = np.full(int(slots.max(initial=0)) + 1, row_count, np.int64)
    np.minimum.at(first_row_of_slot, slots, np.arange(row_count))
    first_rows = first_row_of_slot[slots]
    code_of_first_row = np.cumsum(first_rows == np.arange(row_count), dtype=np.int32) - np.int32(1)
    return code_of_first_row[first_rows]


def factorize_texts(texts: pl.Series) -> Int32Array:
    """Return a code per element of `texts`, numbered by first appearance; null is -1."""
    levels = texts.drop_nulls().unique(maintain_order=True).to_frame("text").with_row_index("code")
    joined = texts.to_frame("text").join(levels, on="text", how="left", maintain_order="left")
    return joined["code"].cast(pl.Int32).fill_null(-1).to_numpy()


def build_numeric_keys(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a canonical string per number. Integers keep their text, so leading zeros and precision survive."""
    integer_text = pl.col("text").str.extract(r"^\+?(-?\d+)(?:\.0*)?$")
    by_value = pl.col("number").cast(pl.String).str.strip_suffix(".0")
    key = pl.when(pl.col("text").is_not_null()).then(integer_text.fill_null(by_value).replace("-0", "0"))
    return pl.DataFrame({"text": texts, "number": numbers}).select(key).to_series()


def find_similar_values(column: Column) -> list[Diagnostic]:
    """Return W442 if two levels of `column` differ only in case, whitespace or a trailing period."""
    texts = column.texts.gather(column.first_rows)
    normalized = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars_end(".")
    repeated = np.flatnonzero(~normalized.is_first_distinct().to_numpy())
    if not len(repeated):
        return []
    second = int(repeated[0])
    first = int((normalized == normalized[second]).arg_max() or 0)
    message = f"`{texts[first][:60]}` and `{texts[second][:60]}` count as different values of `{column.name}`"
    span = column.origin.get_span(int(column.first_rows[second]))
    return [Diagnostic("W442", message, span, help="if they mean the same, spell them the same")]
