"""Arguments and entry point of `clp score`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, print_report, print_warnings
from clp.cli.terminal import Terminal
lazy from clp.api.score import score
lazy from clp.report.score_text import format_score

COMMAND_SPEC = specs.CommandSpec(
    "evaluate any clustering against the constraints, and against known classes",
    (
        specs.DATA,
        specs.RULES,
        specs.ArgumentSpec("clusters", "a table of ids and their clusters", metavar="CLUSTERS"),
        specs.TRUTH,
        specs.JSON,
        specs.ArgumentSpec("-k", "the number of clusters that the unit of weight is computed for", type=int),
        specs.QUIET,
    ),
    ("data.csv rules.clp clusters.csv", "data.csv rules.clp clusters.csv --truth species.csv --json -"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    score_result = score(**options)
    print_warnings(score_result.warnings, terminal)
    print_report(format_score(score_result), options, terminal)
    return 0
