"""Detecting where a frame's index labels and its row positions could be confused."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
lazy import polars as pl

from clp.diagnostics.errors import Span, raise_input_error
from clp.numerics.array_types import Int64Array

if TYPE_CHECKING:
    from clp.dataset.column import Column
    from clp.dataset.table import Table


@dataclass(frozen=True, slots=True, eq=False)
class RowIndex:
    """Distinct integer labels of a table's rows: a pandas index, or an index column of a file."""

    source: str
    labels: Int64Array
    column_name: str | None  # None for a pandas index that is no column

    @classmethod
    def from_table(cls, table: Table) -> RowIndex | None:
        """Return the first index of `table` whose labels are distinct integers, or None."""
        names = [name for name in table.names if name in table.index_names] if table.index_names else []
        candidates: list[tuple[Int64Array | None, str | None]] = [
            (table.get_column(name).integers, name) for name in names
        ]
        if (index := table.pandas_index) is not None and index.dtype.kind in "iu" and not index.hasnans:
            candidates.append((index.to_numpy(np.int64), None))
        for labels, name in candidates:
            if labels is not None and len(np.unique(labels)) == len(labels) > 0:
                return cls(table.source, labels, name)
        return None

    def validate_references(self, names: Column | Sequence[str], first_number: int) -> None:
        """Raise E415 if one of `names` means one row as an index label and another, or none, as a row number.

        Rows are numbered from `first_number`. A number that is no label is accepted only if the labels lie entirely
        outside the row numbers; otherwise it may be the label of a row that was filtered out.
        """
        row_numbers = np.arange(first_number, first_number + len(self.labels))
        differs = self.labels != row_numbers
        if not differs.any():
            return
        ambiguous = self.labels[differs]
        if self.labels.min() <= row_numbers[-1] and self.labels.max() >= first_number:
            ambiguous = np.concatenate([ambiguous, row_numbers[differs]])
        texts = pl.Series(list(names), dtype=pl.String) if isinstance(names, Sequence) else names.texts
        numbers = texts.str.replace(r"[.,]00?$", "").cast(pl.Int64, strict=False)
        matches = np.flatnonzero(np.isin(numbers.fill_null(0).to_numpy(), ambiguous) & numbers.is_not_null().to_numpy())
        if not len(matches):
            return
        number: int = numbers[int(matches[0])]
        labeled_rows = row_numbers[self.labels == number]
        notes = [
            f"row {labeled_rows[0]} has the label {number}" if len(labeled_rows) else f"no row has the label {number}"
        ]
        if first_number <= number <= row_numbers[-1]:
            notes.append(f"row {number} has the label {self.labels[number - first_number]}")
        if self.column_name is None:
            label_hint = 'pass `frame.rename_axis("id")`'
        else:
            quoted = self.column_name if self.column_name.isidentifier() else f"`{self.column_name}`"
            label_hint = f"add the line: id {quoted}"
        help_text = f"for row numbers, add `rows from {first_number}` to the rules; for labels, {label_hint}"
        span = Span(self.source) if isinstance(names, Sequence) else names.origin.get_span(int(matches[0]))
        message = f"`{number}` could be a row number or a label in the index of {self.source}"
        raise_input_error("E415", message, span, notes=notes, help=help_text)


def validate_same_order(data: Table, labels: Table) -> None:
    """Raise E423 if `labels`, about to be matched to `data` by position, has its pandas index in another order."""
    expected, actual = data.pandas_index, labels.pandas_index
    if expected is None or actual is None or actual.equals(expected):
        return
    if expected.is_unique and actual.is_unique and actual.isin(expected).all():
        help_text = "pass `labels.reindex(data.index)` to match by index, or `labels.to_numpy()` to match by position"
        raise_input_error(
            "E423", "the labels have the index of the data in a different order", Span(labels.source), help=help_text
        )
