"""The exception for infeasible hard constraints."""

from clp.diagnostics.errors import ClpError, Diagnostic
from clp.diagnostics.formatting import format_count
from clp.problem.conflicts import Conflict

_MAX_SHOWN_CONFLICTS = 10


class Contradiction(ClpError):
    """The hard constraints are proven infeasible; `conflicts` holds the explanations."""

    def __init__(self, conflicts: tuple[Conflict, ...], warnings: tuple[Diagnostic, ...] = ()) -> None:
        super().__init__(conflicts, warnings)
        self.conflicts = conflicts
        self.warnings = warnings

    def __str__(self) -> str:
        return format_conflicts(self.conflicts)


def format_conflicts(conflicts: tuple[Conflict, ...]) -> str:
    """Format the first `_MAX_SHOWN_CONFLICTS` of `conflicts` in full, followed by a count of the rest."""
    parts = [str(conflict) for conflict in conflicts[:_MAX_SHOWN_CONFLICTS]]
    if len(conflicts) > _MAX_SHOWN_CONFLICTS:
        parts.append(f"and {format_count(len(conflicts) - _MAX_SHOWN_CONFLICTS, 'more conflict')}")
    return "\n\n".join(parts)
