"""The result of `clp.refine`."""

from dataclasses import dataclass

from clp.diagnostics.errors import Diagnostic
from clp.results.clustering import Result


@dataclass(frozen=True, slots=True, eq=False)
class Refinement:
    """The statements that implement a list of edit requests, and the resulting clustering."""

    statements: str  # the generated statements, with one comment per edit request
    rules: str | None  # the complete updated program; None if a setting in an included file would have to change
    result: Result  # the solution of the updated program
    warnings: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        return self.statements
