"""Arguments and entry point of `clp why`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, add_progress_options, print_report, print_warnings
from clp.cli.terminal import Terminal
lazy from clp.api.why import why

COMMAND_SPEC = specs.CommandSpec(
    "explain why a row is where it is, or why two rows are together or apart",
    (
        specs.DATA,
        specs.RULES,
        specs.ArgumentSpec("a", "a row's id", metavar="A"),
        specs.ArgumentSpec("b", "a second row's id", metavar="B", nargs="?"),
        specs.build_file_option("--clusters", "explain the clustering in this table instead of solving"),
        specs.JSON,
        specs.K,
        specs.METHOD,
        specs.RELAX,
        *specs.RUN_OPTIONS,
    ),
    ("data.csv rules.clp c17", "data.csv rules.clp c17 c42 --clusters clusters.csv"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    explanation = why(**add_progress_options(options, terminal))
    print_warnings(explanation.warnings, terminal)
    print_report(str(explanation), options, terminal)
    return 0
