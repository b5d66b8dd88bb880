"""Estimation of a table's memory use, so that an oversized table is rejected before it is read."""

from clp.diagnostics.errors import Span, raise_input_error
from clp.runtime.memory import get_available_memory

_MIN_COPY_COUNT = 2  # solving holds at least the table and its points
_NEGLIGIBLE_BYTES = 32 << 20


def validate_table_memory(table_bytes: float, source: str) -> None:
    """Raise E413 if the available memory is too small to cluster a table that occupies `table_bytes` bytes."""
    if table_bytes <= _NEGLIGIBLE_BYTES:
        return
    required_bytes = _MIN_COPY_COUNT * table_bytes
    free_bytes = get_available_memory()
    if required_bytes > free_bytes:
        message = (
            f"{source} needs about {required_bytes / 1e9:,.1f} GB of memory, and {free_bytes / 1e9:,.1f} GB is free"
        )
        help_text = "save it as a directory of Parquet files, install the extra `dask`, and pass `--scheduler local`"
        raise_input_error("E413", message, Span(source), help=help_text)


def estimate_csv_memory(head: bytes, size: int) -> float:
    """Estimate the memory in bytes for a CSV file of `size` bytes that starts with `head`: 8 per cell, plus text."""
    cell_count = max(map(head.count, (b",", b";", b"\t", b"|"))) + head.count(b"\n")
    text_bytes = len(head.translate(None, b"0123456789.,;-\t|\r\n"))
    return (8 * cell_count + text_bytes) * size / max(1, len(head))
