"""The answers of previous runs, and the statements of a program that read them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clp.dataset.row_ids import RowIds
from clp.diagnostics.errors import Diagnostic
from clp.feedback.active_learning.answer_file import AnswerFile
from clp.grounding.links import add_link_table
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.seed_tables import SEED_COLUMN_NAMES, find_seed_columns
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.job import Job
from clp.syntax import nodes
from clp.syntax.program_loader import parse_text
from clp.syntax.tokens import quote_string

_LINK_COLUMN_NAMES = ("a", "b", "link")

type TableStatement = nodes.LinkTableNode | nodes.SeedTableNode


class PreviousLinks(NamedTuple):
    """The content of a links table."""

    links: Links
    unknown_pairs: Int32Array  # (pairs, 2): the lines that state no link
    warnings: tuple[Diagnostic, ...]


def open_links_file(path: Path) -> AnswerFile:
    """Return the links table at `path`, which need not exist. Raises `InputError` for any other file."""
    return AnswerFile(
        path, "links", _LINK_COLUMN_NAMES, lambda table: [table.find_column_name(name) for name in _LINK_COLUMN_NAMES]
    )


def open_seeds_file(path: Path, row_ids: RowIds) -> AnswerFile:
    """Like `open_links_file`, for a seeds table whose id column is named like that of `row_ids`."""
    cluster_name = next(name for name in SEED_COLUMN_NAMES if name != row_ids.column_name.casefold())
    return AnswerFile(
        path, "seeds", (row_ids.column_name, cluster_name), lambda table: find_seed_columns(table, row_ids)
    )


def parse_table_statement(keyword: str, path: Path) -> TableStatement:
    """Return the statement `links from` or `seeds from`, by `keyword`, for the file at `path`."""
    (statement,) = parse_text(f"{keyword} from {quote_string(str(path))}").statements
    assert isinstance(statement, nodes.LinkTableNode | nodes.SeedTableNode)
    return statement


def find_table_statements(program: nodes.Program, keyword: str, path: Path | None) -> list[TableStatement]:
    """Return the `links from` or `seeds from` statements, by `keyword`, that read `path`, which need not exist."""
    statements: list[TableStatement]
    if keyword == "seeds":
        statements = [node for node in program.statements if isinstance(node, nodes.SeedTableNode)]
    else:
        statements = [
            node for node in program.statements if isinstance(node, nodes.LinkTableNode) and node.is_must_link is None
        ]
    real_path = None if path is None else os.path.realpath(path)
    return [node for node in statements if os.path.realpath(node.file.path) == real_path]


def remove_statements(program: nodes.Program, statements: list[TableStatement]) -> nodes.Program:
    removed_ids = set(map(id, statements))
    return replace(program, statements=tuple(node for node in program.statements if id(node) not in removed_ids))


def read_previous_links(answer_file: AnswerFile | None, job: Job) -> PreviousLinks:
    """Return the links in `answer_file`, which are hard unless a line has its own weight."""
    table = None if answer_file is None else answer_file.previous_table
    if answer_file is None or table is None or not table.n_rows:
        return PreviousLinks(Links.from_arrays(), np.empty((0, 2), np.int32), ())
    builder = ProblemBuilder(job.table, job.row_ids, [], [])
    statement = parse_table_statement("links", answer_file.path)
    assert isinstance(statement, nodes.LinkTableNode)
    add_link_table(builder, statement)
    (links,) = builder.links
    pairs = np.column_stack([job.row_ids.find_rows(table.get_column(name)) for name in "ab"])
    is_unknown = ~np.isin(table.lines, links.lines) & (pairs >= 0).all(axis=1)
    return PreviousLinks(links, pairs[is_unknown], tuple(builder.warnings))


def read_previous_rows(answer_file: AnswerFile | None, row_ids: RowIds) -> Int32Array:
    """Return the rows that the seeds table `answer_file` lists, with or without a cluster."""
    if answer_file is None or (table := answer_file.previous_table) is None:
        return np.empty(0, np.int32)
    rows = row_ids.find_rows(table.get_column(str(find_seed_columns(table, row_ids)[0])))
    return rows[rows >= 0]
