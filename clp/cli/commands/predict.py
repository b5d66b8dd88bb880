"""Arguments and entry point of `clp predict`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, print_warnings, set_default_output
from clp.cli.terminal import Terminal
lazy from clp.api.predict import predict
lazy from clp.report.prediction_text import format_prediction

COMMAND_SPEC = specs.CommandSpec(
    "assign new rows to the nearest cluster that the `label` rules allow",
    (
        specs.ArgumentSpec("model", "a file written by `clp solve --save`", metavar="MODEL"),
        specs.DATA,
        specs.OUTPUT,
        specs.KEEP_COLUMNS,
        specs.build_flag_option("--distances", "also write each row's distance from its cluster"),
        specs.SCHEDULER,
        specs.QUIET,
    ),
    ("model.json new.csv", "model.json new.csv --keep-columns -o clusters.xlsx"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    set_default_output(options, terminal)
    prediction = predict(**options)
    print_warnings(prediction.warnings, terminal)
    if not terminal.is_quiet:
        terminal.print_stderr(format_prediction(prediction))
    return 0
