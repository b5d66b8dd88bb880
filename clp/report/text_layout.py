"""Number formatting, truncation and column alignment for terminal output."""

from collections.abc import Iterable, Sequence

lazy from rich.cells import cell_len

from clp.diagnostics.formatting import replace_control_characters
from clp.numerics.array_types import BoolArray
lazy from clp.problem.limits import Limit

LINE_WIDTH = 100


def format_number(value: float) -> str:
    """Return `value` with at least six significant digits and thousands separators."""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


def format_short_number(value: float) -> str:
    """Return `value`, a cost or weight, with at least three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def format_limit_value(limit: Limit, row_mask: BoolArray) -> str:
    """Return the quantity that `limit` constrains, measured over the rows in `row_mask`."""
    return limit.format_amount(limit.measure_rows(row_mask), 3 if limit.kind == "share" else 10)


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters."""
    text = " ".join(text[: 20 * max_length].split())
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def join_truncated(items: Sequence[str], max_width: int = LINE_WIDTH, separator: str = ", ") -> str:
    """Join the `items` that fit in `max_width` characters, and append the count of the others."""
    width = 0
    for index, item in enumerate(items):
        width += len(item) + len(separator)
        if width > max_width and 0 < index < len(items) - 1:
            return f"{separator.join(items[:index])} and {len(items) - index:,} more"
    return separator.join(items)


def measure_width(text: str) -> int:
    """Return the number of terminal cells that `text` fills. ASCII text needs no import of rich."""
    return len(text) if text.isascii() else cell_len(text)


def align_columns(rows: Sequence[Sequence[str]], right_aligned: Iterable[int] = (), indent: str = "  ") -> list[str]:
    """Return one line per row with padded cells; `right_aligned` holds the indices of the right-aligned columns."""
    right_aligned_columns = set(right_aligned)
    widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - measure_width(cell))
        return padding + cell if column in right_aligned_columns else cell + padding

    return [(indent + "  ".join(map(pad_cell, range(len(row)), row, strict=True))).rstrip() for row in rows]


def join_sections(*sections: Sequence[str]) -> str:
    """Join the nonempty `sections` with blank lines, replacing control characters in their lines."""
    return "\n\n".join("\n".join(map(replace_control_characters, lines)) for lines in sections if lines)
