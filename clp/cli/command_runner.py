"""Behavior that all commands share: output redirection, warnings and exit codes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clp.cli.command_registry import import_command
from clp.cli.terminal import Terminal
from clp.diagnostics import Diagnostic, format_count, raise_input_error
lazy from clp.diagnostics.errors import NoSolution
lazy from clp.problem.errors import Contradiction
lazy from clp.tables.paths import find_descriptor

CommandOptions = dict[str, Any]

EXIT_CODES = {"feasible": 0, "infeasible": 3, "unknown": 4}
_MAX_SHOWN_WARNINGS = 20


def dispatch_command(command: str, options: CommandOptions, terminal: Terminal) -> int:
    """Run `command` and return its exit code. An infeasible or unsolved problem is reported on standard error."""
    redirect_dash_to_stdout(options, terminal, ("output", "json", "report", "graph", "save"))
    if "rules" in options:
        options["rules"] = Path(options["rules"])
    try:
        return import_command(command).run_command(options, terminal)
    except (Contradiction, NoSolution) as error:
        print_warnings(error.warnings, terminal)
        terminal.print_stderr(str(error))
        return EXIT_CODES["infeasible" if isinstance(error, Contradiction) else "unknown"]


def add_progress_options(options: CommandOptions, terminal: Terminal) -> CommandOptions:
    """Return `options` plus the progress callback and the stop event that Ctrl-C sets."""
    return options | {"progress": terminal.report_progress, "stop": terminal.stop_event}


def redirect_dash_to_stdout(options: CommandOptions, terminal: Terminal, output_options: Sequence[str]) -> None:
    """Replace `-` or a path such as `/dev/stdout` by the stdout writer; at most one of `output_options` may be one."""
    stdout_options = [option for option in output_options if _is_stdout(options.get(option), terminal)]
    if len(stdout_options) > 1:
        raise_input_error(
            "E504", f"`--{stdout_options[0]}` and `--{stdout_options[1]}` would both write to standard output"
        )
    options |= dict.fromkeys(stdout_options, terminal.stdout)


def _is_stdout(target: object, terminal: Terminal) -> bool:
    return target in ("-", terminal.stdout) or (isinstance(target, str) and find_descriptor(target) == 1)


def set_default_output(options: CommandOptions, terminal: Terminal) -> None:
    """Default `output` to standard output, unless another option writes there."""
    if terminal.stdout not in options.values():
        options.setdefault("output", terminal.stdout)


def print_warnings(warnings: Sequence[Diagnostic], terminal: Terminal) -> None:
    """Print `warnings` to standard error, truncating a long list."""
    terminal.clear_progress()
    # The last warning is always shown, because it reports the constraints that relaxation removed.
    shown_warnings = (
        warnings if len(warnings) <= _MAX_SHOWN_WARNINGS + 1 else [*warnings[: _MAX_SHOWN_WARNINGS - 1], warnings[-1]]
    )
    for warning in shown_warnings:
        terminal.print_stderr(f"{warning}\n")
    if len(shown_warnings) < len(warnings):
        terminal.print_stderr(
            f"and {format_count(len(warnings) - len(shown_warnings), 'more warning')}, which `--json` lists\n"
        )


def print_report(text: str, options: CommandOptions, terminal: Terminal) -> None:
    """Print `text` to standard output, unless one of `options` writes there."""
    if terminal.stdout not in options.values():
        terminal.print_stdout(text)
