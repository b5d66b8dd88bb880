"""Arguments and entry point of `clp compile`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions
from clp.cli.terminal import Terminal
lazy from clp.api.compile import compile as compile_kernels

COMMAND_SPEC = specs.CommandSpec(
    "compile the solvers ahead of time, for example in a container image",
    (specs.THREADS, specs.QUIET),
    ("--threads 2",),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    compile_kernels(**options, progress=terminal.report_progress)
    return 0
