"""Arguments and entry point of `clp check`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import EXIT_CODES, CommandOptions, add_progress_options, print_report, print_warnings
from clp.cli.terminal import Terminal
lazy from clp.api.check import check
lazy from clp.problem.errors import format_conflicts
lazy from clp.report.check_text import format_check

COMMAND_SPEC = specs.CommandSpec(
    "find contradictions without clustering, and show what each rule matches",
    (
        specs.DATA,
        specs.RULES,
        specs.JSON,
        specs.REPORT,
        specs.build_file_option("--graph", "write the constraint graph as GraphML"),
        specs.K,
        *specs.RUN_OPTIONS,
    ),
    ("data.csv rules.clp", "data.csv rules.clp --report conflicts.html --graph conflicts.graphml"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    check_result = check(**add_progress_options(options, terminal))
    print_warnings(check_result.warnings, terminal)
    if check_result.status != "feasible":
        terminal.print_stderr(str(check_result.unknown_reason or format_conflicts(check_result.conflicts)))
    if not terminal.is_quiet:
        print_report(format_check(check_result), options, terminal)
    return EXIT_CODES[check_result.status]
