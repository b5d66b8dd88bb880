"""Parsing of the command line into a command name and its options."""

import argparse
from typing import Any, NoReturn
lazy from importlib.metadata import version

from clp.cli.command_registry import COMMAND_NAMES, import_command
from clp.cli.completion import SHELLS, build_completion_script
from clp.diagnostics import raise_input_error, suggest_close_match

_HELP_EPILOG = """\
a rules file:
  clusters 4
  id customer
  must_link("c17", "c42")
  seed "vip": "c5", "c19"
  same(x, y) if household(x) = household(y)
  links from "reviewed.csv" confidence 0.9

examples:
  clp init customers.csv -o rules.clp
  clp solve customers.csv rules.clp -o clusters.csv
  clp check customers.csv rules.clp
  clp why customers.csv rules.clp c17 c42
  clp solve --help

exit codes:
  0 done, 2 bad input, 3 the hard constraints are contradictory, 4 no clustering and no proof within the time limit"""


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that raises `InputError` on a usage error."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise_input_error("E500", message, help=f"see `{self.prog} --help`")


class _VersionAction(argparse.Action):
    """Looks up the version on demand; argparse's own action needs it on every run."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"clp {version('clp-cluster')}")
        parser.exit()


def parse_arguments(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command name and its options. Raise `InputError`, or `SystemExit` after printing help."""
    if not arguments or arguments[0] in ("help", "-h", "--help"):
        arguments = [*arguments[1:2], "--help"]
    command = arguments[0]
    if command not in COMMAND_NAMES:
        _handle_global_options(command, arguments[1:])
    return command, _parse_options(command, arguments[1:])


def _handle_global_options(first_argument: str, remaining_arguments: list[str]) -> NoReturn:
    """Print the help, the version or a completion script and exit, or raise E501 for an unknown command."""
    command_list = "\n".join(f"  {name:<9}{import_command(name).COMMAND_SPEC.description}" for name in COMMAND_NAMES)
    parser = _ArgumentParser(
        prog="clp",
        usage="clp COMMAND DATA RULES [options]",
        description=f"Cluster a table subject to constraints.\n\ncommands:\n{command_list}",
        epilog=_HELP_EPILOG,
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    parser.add_argument("--completion", choices=SHELLS, help="print the script with which this shell completes clp")
    global_options = [first_argument, *remaining_arguments] if first_argument.startswith("-") else []
    namespace, _ = parser.parse_known_args(global_options)
    if shell := namespace.completion:
        print(build_completion_script(shell))
        parser.exit()
    hint = (
        suggest_close_match(first_argument, COMMAND_NAMES)
        or f"start with one of {', '.join(COMMAND_NAMES)}; see `clp --help`"
    )
    raise_input_error("E501", f"`{first_argument}` is not a command", help=hint)


def _parse_options(command: str, arguments: list[str]) -> dict[str, Any]:
    """Parse the `arguments` of `command`. Options whose value is None are omitted, so that API defaults apply."""
    description, argument_specs, examples = import_command(command).COMMAND_SPEC
    example_text = "\n".join(f"  clp {command} {example}" for example in examples)
    parser = _ArgumentParser(
        prog=f"clp {command}",
        description=f"{description[0].upper()}{description[1:]}.",
        epilog=f"examples:\n{example_text}",
    )
    known_flags = []
    for argument in argument_specs:
        parser.add_argument(*argument.flags, **argument.settings)
        known_flags += argument.flags
    namespace, remaining_arguments = parser.parse_known_intermixed_args(arguments)
    if remaining_arguments:
        unknown_argument = remaining_arguments[0].partition("=")[0]
        hint = suggest_close_match(unknown_argument, known_flags) if unknown_argument.startswith("-") else None
        raise_input_error(
            "E502", f"`clp {command}` does not take `{unknown_argument}`", help=hint or f"see `clp {command} --help`"
        )
    if (
        "rules" in namespace
        and namespace.data.lower().endswith(".clp")
        and not namespace.rules.lower().endswith(".clp")
    ):
        parser.error(f"the table comes before the rules, so swap `{namespace.data}` and `{namespace.rules}`")
    return {name: value for name, value in vars(namespace).items() if value is not None}
