"""The names of the commands, and the lookup of their modules."""

from importlib import import_module
from types import ModuleType

COMMAND_NAMES = ("solve", "check", "audit", "why", "ask", "refine", "tree", "predict", "score", "init", "compile")


def import_command(name: str) -> ModuleType:
    """Return the module of `clp.cli.commands` that implements the command `name`."""
    return import_module(f"clp.cli.commands.{name}")
