"""Arguments and entry point of `clp init`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, set_default_output
from clp.cli.terminal import Terminal
lazy from clp.api.init import init

COMMAND_SPEC = specs.CommandSpec(
    "print a commented starter .clp file for a table",
    (
        specs.DATA,
        specs.build_file_option("-o --output", "write the rules to this new file, not to standard output"),
        specs.ArgumentSpec("-k", "the number of clusters to start with (default: 3)", type=int),
        specs.QUIET,
    ),
    ("data.csv", "data.csv -o rules.clp"),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    set_default_output(options, terminal)
    init(**options)
    return 0
