"""Arguments and entry point of `clp audit`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, add_progress_options, print_report, print_warnings
from clp.cli.terminal import Terminal
lazy from clp.api.audit import audit
lazy from clp.report.audit_text import format_audit

COMMAND_SPEC = specs.CommandSpec(
    "rank the statements most likely to be wrong",
    (
        specs.DATA,
        specs.RULES,
        specs.build_file_option("-o --output", "write a links table with the estimated confidence of each link"),
        specs.JSON,
        specs.REPORT,
        specs.K,
        *specs.RUN_OPTIONS,
    ),
    ("data.csv rules.clp", "data.csv rules.clp -o weighed_links.csv --report audit.html"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    audit_result = audit(**add_progress_options(options, terminal))
    print_warnings(audit_result.warnings, terminal)
    if not terminal.is_quiet:
        print_report(format_audit(audit_result), options, terminal)
    return 0
