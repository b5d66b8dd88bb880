"""An externally provided clustering."""

from dataclasses import dataclass

from clp.diagnostics.errors import Diagnostic
from clp.numerics.array_types import Int32Array


@dataclass(frozen=True, slots=True, eq=False)
class Partition:
    """An assignment of the data's rows to named groups."""

    labels: Int32Array  # per row of the data, an index into `names`, or -1 if unlabeled
    names: tuple[str, ...]
    source: str
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
