"""The mutable state from which grounding builds a `Problem`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from clp.dataset.column import Column
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.grounding.orders import ColumnOrder
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.constraints import GroupConstraints, LabelConstraints, Links, Statement, StatementKind
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.job import RuleMatchStats
from clp.problem.limits import Limit
from clp.syntax.tokens import Token
from clp.tables.column_codes import find_similar_values
from clp.tables.readers import read_table, to_table


class SeedTable(NamedTuple):
    """Cluster names for some rows of the data."""

    table: Table
    names: Column  # missing where the cluster is unknown
    rows: Int32Array  # the data row of each line; -1 only where the name is missing


@dataclass(eq=False)
class ProblemBuilder:
    """Accumulates statements, constraints and warnings. Constraints of weight 0 have no effect and are omitted."""

    table: Table
    row_ids: RowIds
    input_paths: list[Path]
    warnings: list[Diagnostic]
    statements: list[Statement] = field(default_factory=list)
    links: list[Links] = field(default_factory=list)
    group_constraints: list[GroupConstraints] = field(default_factory=list)
    label_constraints: list[LabelConstraints] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    global_constraints: list[GlobalConstraint] = field(default_factory=list)
    cluster_of_name: dict[str, int] = field(default_factory=dict)
    cluster_table: Table | None = None  # of `clusters from`; row c has the attributes of cluster c
    name_spans: dict[str, Span] = field(default_factory=dict)  # the first statement that gives each name
    rule_stats: list[RuleMatchStats] = field(default_factory=list)
    orders: dict[str, ColumnOrder] = field(default_factory=dict)  # by column name as written
    ordinal_levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by column name in `table`
    argument_tables: dict[str, Any] = field(default_factory=dict)  # by source name, such as `<links>`
    seed_tables: dict[Token, SeedTable] = field(default_factory=dict)  # by the file name of `seeds from`
    required_ranges: set[Token] = field(default_factory=set)  # of the statements that end in `required`
    is_prediction: bool = False  # the rules come from a saved model, and were checked against the training data

    def add_statement(
        self,
        kind: StatementKind,
        source_range: Token,
        weight: float,
        table: str | None = None,
        format_evidence: Callable[[Sequence[int]], str] | None = None,
    ) -> int:
        """Record a statement and return its index. `table` is the file that holds its constraints, if any."""
        text, is_required = source_range.single_line_text, source_range in self.required_ranges
        self.statements.append(Statement(kind, source_range.span, text, weight, table, format_evidence, is_required))
        return len(self.statements) - 1

    def get_statement_line(self, statement: int) -> int:
        return self.statements[statement].span.line or 1

    def add_warning(self, code: str, message: str, span: Span | None, help: str | None = None) -> None:
        self.warnings.append(Diagnostic(code, message, span, help=help))

    def warn_similar_values(self, column: Column) -> None:
        """Warn about nearly identical values in `column`, whose equal cells constrain rows."""
        if self.table.matrix is None and column.integers is None:
            self.warnings += find_similar_values(column)

    def read_table(self, file: Token) -> Table:
        """Read the table at the path `file`, or the argument that it stands for, and record its path and warnings."""
        source = self.argument_tables.get(file.value)
        if source is None or isinstance(source, str | os.PathLike):
            path = file.path if source is None else Path(source)
            table = read_table(path, span=file.span if source is None else None)
            self.input_paths.append(path)
        else:
            table = to_table(source, file.value)
        self.warnings += table.warnings
        return table

    def resolve_row_tokens(self, tokens: Sequence[Token]) -> Int32Array:
        """Return the row of each id in `tokens`. Linear in the size of the table, so batch the calls."""
        rows = self.row_ids.find_rows([token.value.strip() for token in tokens])
        if len(unknown_indices := np.flatnonzero(rows < 0)):
            token = tokens[unknown_indices[0]]
            self._raise_unknown_row_error(token.value, token.span, [])
        return rows

    def resolve_row_column(self, column: Column, is_required: BoolArray) -> Int32Array:
        """Return the row that each cell of `column` identifies, or -1. Raises `InputError` for -1 in `is_required`."""
        rows = self.row_ids.find_rows(column)
        unknown_indices = np.flatnonzero((rows < 0) & is_required)
        if len(unknown_indices):
            first = int(unknown_indices[0])
            span = column.origin.get_span(first)
            if column.missing_mask[first]:
                raise_input_error("E203", f"column `{column.name}` is blank where a row id is required", span)
            self._raise_unknown_row_error(column.get_text(first), span, column.format_cell_notes(unknown_indices))
        return rows

    def _raise_unknown_row_error(self, name: str, span: Span, notes: list[str]) -> NoReturn:
        description = "row" if self.row_ids.ids is None else f"row whose `{self.row_ids.column_name}` is"
        message = f"{self.table.source} has no {description} `{name}`"
        raise_input_error("E202", message, span, notes=notes, help=self.row_ids.suggest_id(name))
