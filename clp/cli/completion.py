"""Static shell completion scripts for commands, options and file names. They never start Python."""

import argparse

lazy import shtab

from clp.cli.command_registry import COMMAND_NAMES, import_command

SHELLS = ("bash", "zsh", "fish", "tcsh")
_PATH_METAVARS = ("FILE", "DATA", "RULES", "CLUSTERS", "MODEL")


def build_completion_script(shell: str) -> str:
    """Return the completion script for `shell`, one of `SHELLS`."""
    # This parser is only for shtab: the real one has no `choices`, because the API validates with better errors.
    parser = argparse.ArgumentParser(prog="clp")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("--completion", choices=SHELLS, help="print a completion script")
    subparsers = parser.add_subparsers(dest="command")
    for name in COMMAND_NAMES:
        command_spec = import_command(name).COMMAND_SPEC
        command_parser = subparsers.add_parser(name, help=command_spec.description)
        for argument in command_spec.arguments:
            action = command_parser.add_argument(*argument.flags, **argument.settings)
            action.choices = argument.completions or None
            if action.metavar in _PATH_METAVARS:
                vars(action)["complete"] = shtab.FILE
    return shtab.complete(parser, shell)
