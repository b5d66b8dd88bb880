"""Diagnostic records, the exceptions that carry them, and their rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from clp.diagnostics.formatting import replace_control_characters


@dataclass(frozen=True, slots=True)
class Span:
    """A location in a file. Lines and columns count from 1, as an editor shows them."""

    file: str
    line: int | None = None
    column: int | None = None
    width: int = 1
    source: str | None = None  # the whole line, for showing with a caret under it

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One error (its code starts with E) or warning (W)."""

    code: str
    message: str
    span: Span | None = None
    notes: tuple[str, ...] = ()
    help: str | None = None

    def __str__(self) -> str:
        return render_diagnostic(self)


class ClpError(Exception):
    """The base of everything that clp raises on purpose."""


class InputError(ClpError, ValueError):
    """The data, the rules or an option cannot be used; `diagnostic` says where and why."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic


def raise_input_error(
    code: str, message: str, span: Span | None = None, *, notes: Sequence[str] = (), help: str | None = None
) -> NoReturn:
    """Raise an `InputError`."""
    raise InputError(Diagnostic(code, message, span, tuple(notes), help))


_MAX_SHOWN_COLUMNS = 100


def render_diagnostic(diagnostic: Diagnostic) -> str:
    """Return `diagnostic` as text: the message, the source line with a caret, the notes and the help."""
    severity = "warning" if diagnostic.code.startswith("W") else "error"
    lines = [f"{severity}[{diagnostic.code}]: {diagnostic.message}"]
    if diagnostic.span is not None:
        lines += _format_source_excerpt(diagnostic.span)
    lines += [f"  {note}" for note in diagnostic.notes]
    if diagnostic.help:
        lines.append(f"help: {diagnostic.help}")
    return "\n".join(replace_control_characters(line) for line in lines)


def _format_source_excerpt(span: Span) -> list[str]:
    """Return the location line and, if `span` has source text, that line with a caret under the span."""
    gutter = " " * len(str(span.line or ""))
    lines = [f"{gutter}--> {span}" + (f":{span.column}" if span.column else "")]
    if span.source is None:
        return lines
    source = span.source.rstrip()
    start = (span.column or 1) - 1
    if len(source) > _MAX_SHOWN_COLUMNS and start > _MAX_SHOWN_COLUMNS // 2:
        omitted_count = start - _MAX_SHOWN_COLUMNS // 2
        source = "..." + source[omitted_count:]
        start = start - omitted_count + 3
    if len(source) > _MAX_SHOWN_COLUMNS + 3:
        source = source[:_MAX_SHOWN_COLUMNS] + "..."
    lines += [f"{gutter} |", f"{span.line or ''} | {source}"]
    if span.column:
        lines.append(f"{gutter} | {' ' * start}{'^' * max(1, min(span.width, len(source) - start))}")
    return lines


class NoSolution(ClpError):
    """Neither a clustering nor a proof that none exists was found; `diagnostic` says what stopped the work."""

    def __init__(self, diagnostic: Diagnostic, warnings: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(diagnostic, warnings)
        self.diagnostic = diagnostic
        self.warnings = warnings

    def __str__(self) -> str:
        return str(self.diagnostic)
