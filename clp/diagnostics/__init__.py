"""Errors and warnings as data, and their rendering for a terminal."""

from clp.diagnostics.errors import ClpError, Diagnostic, InputError, Span, raise_input_error, render_diagnostic
from clp.diagnostics.formatting import format_count, format_name_list, replace_control_characters, suggest_close_match

__all__ = [
    "ClpError",
    "Diagnostic",
    "InputError",
    "Span",
    "format_count",
    "format_name_list",
    "raise_input_error",
    "render_diagnostic",
    "replace_control_characters",
    "suggest_close_match",
]
