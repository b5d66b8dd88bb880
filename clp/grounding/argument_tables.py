"""Statements for the tables that are passed as arguments, such as `seeds=` and `links=`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clp.syntax import nodes
from clp.syntax.tokens import SourceText
lazy from clp.syntax.parser import parse_source


def format_argument_source(argument: str) -> str:
    """Return the file name that stands for the table of `argument` in statements and diagnostics."""
    return f"<{argument}>"


def append_argument_statements(program: nodes.Program, tables: Mapping[str, Any]) -> nodes.Program:
    """Return `program` with the statement `NAME from "<NAME>"` for each argument name in `tables`.

    A program may state `scores from "<scores>"` itself, to give it options.
    """
    statements = list(program.statements)
    stated_sources = {node.file.value for node in statements if isinstance(node, nodes.ScoreTableNode)}
    for argument in tables:
        source = format_argument_source(argument)
        if source in stated_sources:
            continue
        parsed = parse_source(SourceText(source, f'{argument} from "{source}"', Path()))
        statements += [node for node in parsed if not isinstance(node, nodes.IncludeNode)]
    return replace(program, statements=tuple(statements))
