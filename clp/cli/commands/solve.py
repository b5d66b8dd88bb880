"""Arguments and entry point of `clp solve`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, add_progress_options, print_warnings, set_default_output
from clp.cli.terminal import Terminal
lazy from clp.api.solve import solve
lazy from clp.report.result_text import format_result

COMMAND_SPEC = specs.CommandSpec(
    "cluster a table subject to the constraints",
    (
        specs.DATA,
        specs.RULES,
        specs.OUTPUT,
        specs.KEEP_COLUMNS,
        specs.build_flag_option("--confidence", "also write each row's probability of its cluster"),
        specs.JSON,
        specs.REPORT,
        specs.K,
        specs.METHOD,
        specs.RELAX,
        specs.EFFORT,
        specs.build_file_option("--start", "warm start from this result, and keep its cluster names"),
        specs.build_file_option("--save", "write a model for `clp predict`"),
        specs.SCHEDULER,
        *specs.RUN_OPTIONS,
    ),
    (
        "data.csv rules.clp -o clusters.csv",
        "data.csv rules.clp -k 5 --keep-columns --report report.html",
        "data.csv rules.clp --method exact --time-limit 300",
        "data.csv rules.clp --relax",
        "directory/ rules.clp --scheduler local -o clusters.parquet",
    ),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    set_default_output(options, terminal)
    result = solve(**add_progress_options(options, terminal))
    print_warnings(result.warnings, terminal)
    if not terminal.is_quiet:
        terminal.print_stderr(format_result(result))
    return 0
