"""Reading a command's rules and data."""

import os
from typing import Any

from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.runtime.stage_timer import StageTimer
from clp.syntax.nodes import Program
from clp.syntax.program_loader import parse_file, parse_text
from clp.tables.readers import to_table

RulesSource = str | os.PathLike[str]


def read_inputs(data: Any, rules: RulesSource, timer: StageTimer) -> tuple[Program, Table]:
    """Parse `rules` and then read `data`, in that order so that a syntax error is reported before a slow read."""
    program = parse_rules(rules, timer)
    with timer.time_stage("read"):
        return program, to_table(data)


def parse_rules(rules: RulesSource, timer: StageTimer) -> Program:
    """Parse `rules`: a path object, a one-line string that ends in `.clp`, or otherwise the program's text."""
    if not isinstance(rules, str | os.PathLike):
        raise_input_error("E503", f"`rules` must be a path or the text of a program, got {type(rules).__name__}")
    is_text = isinstance(rules, str) and ("\n" in rules or not rules.lower().endswith(".clp"))
    with timer.time_stage("compile"):
        return parse_text(str(rules)) if is_text else parse_file(rules)
