"""The record of a row that changes cluster."""

from typing import NamedTuple


class RowMove(NamedTuple):
    """One row's change of cluster."""

    row: str
    source: str | None  # None for an outlier
    target: str | None  # None for a new cluster in an explanation, and for an outlier in a result
