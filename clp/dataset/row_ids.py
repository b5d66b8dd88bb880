"""Row ids, and the lookup of row indices by id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
lazy import polars as pl

from clp.dataset.row_index import RowIndex
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count, suggest_close_match
from clp.numerics.array_types import Int32Array, Int64Array

if TYPE_CHECKING:
    import polars as pl

    from clp.dataset.column import Column
    from clp.dataset.table import Table

_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MAX_SCANNED_NAMES = 8  # up to this many names, a linear scan of the ids is faster than a join
_MAX_SUGGESTION_CANDIDATES = 200  # the number of ids that `suggest_close_match` compares


@dataclass(frozen=True, eq=False)
class RowIds:
    """The ids of the rows: the text of the column `ids`, or else row numbers that count from `first_number`."""

    n_rows: int
    ids: Column | None = None
    first_number: int = 0
    indexed_table: Table | None = None  # if set, a row number that could also be a label of its index is an error

    @classmethod
    def from_column(cls, ids: Column) -> RowIds:
        """Use the column `ids` as row ids. Raises E425 for a blank id and E426 for a duplicate."""
        blank_rows = np.flatnonzero(ids.missing_mask)
        if len(blank_rows):
            row = int(blank_rows[0])
            notes = [] if ids.origin.has_lines else [f"the first is {ids.origin.describe_row(row)}"]
            message = f"the id column `{ids.name}` is blank in {format_count(len(blank_rows), 'row')}"
            help_text = "give every row an id"
            if blank_rows.tolist() == [0] and ids.origin.has_lines:
                help_text += "; if that line holds units, remove it"
            raise_input_error("E425", message, ids.origin.get_span(row), notes=notes, help=help_text)
        row_ids = cls(len(ids.missing_mask), ids)
        if row_ids._has_duplicates():
            row = int(row_ids._keys.is_first_distinct().arg_min() or 0)
            duplicate_rows = np.flatnonzero((row_ids._keys == row_ids._keys[row]).to_numpy())
            rows_text = format_count(len(duplicate_rows), "row")
            message = f"the id `{ids.get_text(row)}` in column `{ids.name}` names {rows_text}"
            notes = ids.format_cell_notes(duplicate_rows)
            help_text = "make the ids differ, or name another column with `id`"
            raise_input_error("E426", message, ids.origin.get_span(row), notes=notes, help=help_text)
        return row_ids

    @property
    def column_name(self) -> str:
        """The name of the id column in a result table."""
        return "row" if self.ids is None else self.ids.name

    def get_id(self, row: int) -> str:
        return str(int(row) + self.first_number) if self.ids is None else self.ids.get_text(int(row))

    def to_array(self) -> Int64Array | pl.Series:
        """Return all ids in row order, as integers if that preserves their text."""
        if self.ids is None:
            return np.arange(self.first_number, self.first_number + self.n_rows, dtype=np.int64)
        return self.ids.texts if self.ids.integers is None else self.ids.integers

    def find_row(self, name: str) -> int | None:
        row = int(self.find_rows([name])[0])
        return None if row < 0 else row

    def find_rows(self, names: Column | Sequence[str]) -> Int32Array:
        """Return the row of each of `names`, or -1 if unknown or missing. A call may take O(rows), so batch names."""
        if self._row_index is not None and (not isinstance(names, Sequence) or names):
            self._row_index.validate_references(names, self.first_number)
        if isinstance(names, Sequence):
            return self._lookup_strings(names)
        if self._has_integer_ids and names.integers is not None:
            return self._lookup_integers(names.integers)
        return self._lookup_texts(names.texts)

    def ignore_index(self) -> RowIds:
        """Return a copy without the check against index labels, to look up ids that clp itself wrote."""
        return self if self.indexed_table is None else replace(self, indexed_table=None)

    def suggest_id(self, name: str) -> str | None:
        """Return a help text for the unknown id `name`, or None if no id is similar."""
        if self.ids is None:
            last_number = self.first_number + self.n_rows - 1
            return f"rows are numbered from {self.first_number} to {last_number}; `id COLUMN` names them"
        query = name.casefold()[:60]
        lowercase_ids = self.ids.texts.str.to_lowercase()
        # One typo preserves the prefix before it and the suffix after it, which are cheap to test on all ids.
        split_offsets = sorted({len(query) * step // 6 for step in range(7)})
        similarity = -np.abs(lowercase_ids.str.len_chars().to_numpy().astype(np.int64) - len(query))
        for offset in split_offsets:
            similarity += lowercase_ids.str.starts_with(query[:offset]).to_numpy()
            similarity += lowercase_ids.str.ends_with(query[offset:]).to_numpy()
        candidate_rows = np.argsort(-similarity, kind="stable")[:_MAX_SUGGESTION_CANDIDATES]
        candidates = self.ids.texts.gather(candidate_rows).to_list()
        zero_padded = [candidate for candidate in candidates if candidate.lstrip("0") == name.lstrip("0")]
        return f"did you mean `{zero_padded[0]}`?" if zero_padded else suggest_close_match(name, candidates)

    @cached_property
    def _row_index(self) -> RowIndex | None:
        return None if self.indexed_table is None else RowIndex.from_table(self.indexed_table)

    @property
    def _has_integer_ids(self) -> bool:
        return self.ids is None or self.ids.integers is not None

    @cached_property
    def _dense_lookup(self) -> tuple[int, Int32Array] | None:
        """The minimum id and an array that maps `id - minimum` to the row; None unless the ids are dense integers."""
        integers = None if self.ids is None else self.ids.integers
        if integers is None or not len(integers):
            return None
        min_id, max_id = int(integers.min()), int(integers.max())
        if max_id - min_id > 8 * len(integers):
            return None
        rows = np.full(max_id - min_id + 1, -1, np.int32)
        rows[integers - min_id] = np.arange(len(integers), dtype=np.int32)
        return min_id, rows

    @cached_property
    def _keys(self) -> pl.Series:
        assert self.ids is not None
        return normalize_unicode(self.ids.texts)

    def _has_duplicates(self) -> bool:
        if self._dense_lookup is not None:
            return int(np.count_nonzero(self._dense_lookup[1] >= 0)) < self.n_rows
        return self._keys.n_unique() < self.n_rows

    def _lookup_strings(self, names: Sequence[str]) -> Int32Array:
        if self._has_integer_ids:
            integer_mask = np.array([_CANONICAL_INTEGER.fullmatch(name) is not None for name in names], dtype=np.bool_)
            rows = np.full(len(names), -1, np.int32)
            integers = [int(name) for name, is_integer in zip(names, integer_mask, strict=True) if is_integer]
            rows[integer_mask] = self._lookup_integers(np.array(integers, dtype=np.int64))
            return rows
        return self._lookup_texts(pl.Series(list(names), dtype=pl.String))

    def _lookup_integers(self, integers: Int64Array) -> Int32Array:
        if self.ids is None:
            is_in_range = (integers >= self.first_number) & (integers < self.first_number + self.n_rows)
            return np.where(is_in_range, integers - self.first_number, -1).astype(np.int32)
        if self._dense_lookup is not None:
            min_id, rows = self._dense_lookup
            is_in_range = (integers >= min_id) & (integers < min_id + len(rows))
            return np.where(is_in_range, rows.take(integers - min_id, mode="clip"), np.int32(-1))
        return _find_indices(pl.Series(integers), pl.Series(self.ids.integers))

    def _lookup_texts(self, texts: pl.Series) -> Int32Array:
        if self._has_integer_ids:  # a column of integers that once held a blank is often saved as `7.0`
            texts = texts.str.replace(r"[.,]00?$", "")
        if self.ids is not None:
            return _find_indices(normalize_unicode(texts), self._keys)
        integers = texts.cast(int, strict=False)
        return self._lookup_integers(integers.fill_null(self.first_number - 1).to_numpy())


def normalize_unicode(texts: pl.Series) -> pl.Series:
    """Return `texts` in NFC and with no-break spaces replaced, since systems differ in which forms they write."""
    if not texts.str.contains(r"[^\x00-\x7f]").any():
        return texts
    return texts.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def _find_indices(queries: pl.Series, ids: pl.Series) -> Int32Array:
    """Return the index in the unique `ids` of each of `queries`, or -1."""
    if len(queries) <= _MAX_SCANNED_NAMES:
        matches = [None if name is None else ids.index_of(name) for name in queries]
        return np.array([-1 if row is None else row for row in matches], dtype=np.int32)
    rows = pl.DataFrame({"id": ids, "row": np.arange(len(ids), dtype=np.int32)})
    joined = queries.to_frame("id").join(rows, on="id", how="left", maintain_order="left")
    return joined["row"].fill_null(-1).to_numpy(writable=True)
