"""Rejection of the objectives under which nearby rows are no likelier to share a cluster."""

from clp.diagnostics.errors import raise_input_error
from clp.problem.definition import Problem

_STATEMENT_BY_OBJECTIVE = {"penalty": "features none", "diversity": "maximize variance"}


def validate_geometric_objective(problem: Problem, subject: str, reason: str, help_text: str) -> None:
    """Raise E665 if `problem` does not cluster similar rows, which the command or option `subject` relies on."""
    if statement := _STATEMENT_BY_OBJECTIVE.get(problem.objective):
        raise_input_error("E665", f"{subject} cannot be used with `{statement}`", notes=[reason], help=help_text)
