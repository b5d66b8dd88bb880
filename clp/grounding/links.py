"""Grounding of explicit links: inline statements, links tables and arrays of row positions."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list, suggest_close_match
from clp.grounding.link_columns import validate_column_names
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.weights import is_per_pair, parse_weight, read_link_weights
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints, Links, Statement
from clp.syntax import nodes
from clp.tables.keys import mask_id_markers, mask_reference_markers

_MAX_EXPLICIT_LINK_ROWS = 8  # a link between more rows is stored as a group constraint
_MUST, _CANNOT, _UNKNOWN, _BLANK = 1, 0, -1, -2
_LINK_TYPE_BY_VALUE = {
    **dict.fromkeys(("must", "must_link", "must-link", "must link", "same"), _MUST),
    **dict.fromkeys(("cannot", "cannot_link", "cannot-link", "cannot link", "different"), _CANNOT),
    "unknown": _UNKNOWN,
}


class InlineLinkBuffer:
    """Buffers inline links in a list, because allocating arrays per statement is slow for large programs."""

    def __init__(self, builder: ProblemBuilder) -> None:
        self._builder = builder
        self._entries: list[tuple[int, int, bool, float, int, int]] = []

    def add_link(self, node: nodes.LinkNode, rows: list[int]) -> None:
        """Add the links of `node`, whose row ids resolve to `rows`."""
        builder = self._builder
        weight = parse_weight(node.weight_clause)
        statement = builder.add_statement("link", node.source_range, weight)
        line = builder.get_statement_line(statement)
        distinct_rows = list(dict.fromkeys(rows))
        if len(distinct_rows) < len(rows):
            repeated_rows = [row for row, count in Counter(rows).items() if count > 1]
            if weight == HARD and not node.is_must_link:
                self._entries += [(row, row, False, HARD, statement, line) for row in repeated_rows]
            else:
                message = f"the link from `{builder.row_ids.get_id(repeated_rows[0])}` to itself is ignored"
                builder.add_warning("W200", message, node.source_range.span)
        if weight == 0 or len(distinct_rows) < 2:
            return
        pair_weight = weight if is_per_pair(node.weight_clause) else weight / (len(distinct_rows) - 1)
        if len(distinct_rows) > _MAX_EXPLICIT_LINK_ROWS:
            weights = None if weight == HARD else np.full(len(distinct_rows), pair_weight)
            sets = RaggedArray.from_arrays([distinct_rows])
            signs = np.ones(1, np.int32)
            builder.group_constraints.append(GroupConstraints(statement, node.is_must_link, sets, signs, weights))
            return
        for first, second in itertools.combinations(distinct_rows, 2):
            self._entries.append((first, second, node.is_must_link, pair_weight, statement, line))

    def flush_links(self) -> None:
        """Insert the buffered links before all other links of the builder. Call once."""
        if self._entries:
            first, second, *other_fields = zip(*self._entries, strict=True)
            self._builder.links.insert(0, Links.from_arrays(np.column_stack([first, second]), *other_fields))


def add_link_table(builder: ProblemBuilder, node: nodes.LinkTableNode) -> None:
    """Add the links of the table that `node` names. Raises `InputError` for a missing column or an invalid cell."""
    table = builder.read_table(node.file)
    default_weight = parse_weight(node.weight_clause)
    validate_column_names(table, default_weight == HARD, _LINK_TYPE_BY_VALUE)
    required_names = ["a", "b", "link"] if node.is_must_link is None else ["a", "b"]
    if absent_names := [name for name in required_names if table.find_column_name(name) is None]:
        help_text = f"add a header line with {format_name_list(required_names)}"
        if absent_names == ["link"]:
            help_text = "add a `link` column of `must` and `cannot`, or write `must_link from` or `cannot_link from`"
        notes = [f"its columns are {format_name_list(table.names)}"]
        message = f"{table.source} has no column `{absent_names[0]}`"
        raise_input_error("E204", message, node.file.span, notes=notes, help=help_text)
    statement = builder.add_statement("link_table", node.source_range, default_weight, table.source)
    link_types = _read_link_types(builder, table, node.is_must_link)
    is_used = link_types >= 0
    is_must_link = link_types == _MUST
    weights = read_link_weights(table, default_weight, is_used)
    rows, is_used = resolve_link_rows(builder, table, ("a", "b"), is_used, node.skips_unknown)
    first, second = rows.T
    self_links = np.flatnonzero(is_used & (first == second) & (is_must_link | (weights != HARD)))
    if len(self_links):
        message = f"the link from `{builder.row_ids.get_id(first[self_links[0]])}` to itself is ignored"
        suffix = f", with {len(self_links) - 1:,} more like it" if len(self_links) > 1 else ""
        builder.add_warning("W200", message + suffix, table.get_span(int(self_links[0])))
    is_used &= weights > 0
    is_used[self_links] = False
    links = Links.from_arrays(rows, is_must_link, weights, statement, table.lines)
    builder.links.append(links if is_used.all() else links.select_constraints(is_used))


def resolve_link_rows(
    builder: ProblemBuilder, table: Table, column_names: tuple[str, str], is_used: BoolArray, skips_unknown: bool
) -> tuple[Int32Array, BoolArray]:
    """Return the two rows of each line of `table`, shape (lines, 2), and the mask of the lines that remain in use.

    An unknown id on a line in `is_used` raises `InputError`, or with `skips_unknown` is counted in a warning.
    """
    columns = [mask_reference_markers(table.get_column(name), builder.row_ids) for name in column_names]
    is_required = np.zeros_like(is_used) if skips_unknown else is_used
    rows = np.column_stack([builder.resolve_row_column(column, is_required) for column in columns])
    if not skips_unknown:
        return rows, is_used
    is_skipped = is_used & (rows < 0).any(axis=1)
    if skipped_count := int(is_skipped.sum()):
        message = f"skipped {format_count(skipped_count, 'line')} with an id that the data lacks"
        builder.add_warning("W210", message, table.get_span(int(is_skipped.argmax())))
    return rows, is_used & ~is_skipped


def _read_link_types(builder: ProblemBuilder, table: Table, is_must_link: bool | None) -> Any:
    """Return the link type of each line, from its `link` cell or else from `is_must_link`; shape (lines,)."""
    stated_type = _BLANK if is_must_link is None else _MUST if is_must_link else _CANNOT
    if table.find_column_name("link") is None:
        return np.full(table.n_rows, stated_type, np.int8)
    column = mask_id_markers(table.get_column("link"), ())
    for level, row in zip(column.levels, column.first_rows, strict=True):
        link_type = _LINK_TYPE_BY_VALUE.get(level.lower())
        if link_type is None:
            help_text = suggest_close_match(level, ("must", "cannot", "unknown"))
            message = f"`link` must be `must`, `cannot` or `unknown`, got `{level[:40]}`"
            raise_input_error("E205", message, table.get_span(row), help=help_text)
        if is_must_link is not None and link_type not in (stated_type, _UNKNOWN):
            message = f"this line says `{level}`, but the table is read as {'must' if is_must_link else 'cannot'}-links"
            help_text = "write `links from` to use the `link` column"
            raise_input_error("E205", message, table.get_span(row), help=help_text)
    type_of_code = np.array([*(_LINK_TYPE_BY_VALUE[level.lower()] for level in column.levels), stated_type], np.int8)
    link_types = type_of_code[column.codes]
    if len(blank_rows := np.flatnonzero(link_types == _BLANK)):
        message = f"{format_count(len(blank_rows), 'line')} with a blank `link` ignored"
        builder.add_warning(
            "W201", message, table.get_span(int(blank_rows[0])), help="write `must`, `cannot` or `unknown`"
        )
    return link_types


def add_link_arrays(builder: ProblemBuilder, must_link: ArrayLike | None, cannot_link: ArrayLike | None) -> None:
    """Add hard links between row positions. Diagnostics refer to pair i (from 1) as line i of `<must_link>`."""
    provided_pairs = {"must_link": must_link, "cannot_link": cannot_link}
    arrays = {
        name: _validate_row_pairs(name, pairs, builder.table.n_rows)
        for name, pairs in provided_pairs.items()
        if pairs is not None
    }
    arrays = {name: pairs for name, pairs in arrays.items() if len(pairs)}
    if not arrays:
        return
    counts = [len(pairs) for pairs in arrays.values()]
    statements = np.arange(len(arrays), dtype=np.int32) + len(builder.statements)
    builder.statements += [Statement("link_table", Span(f"<{name}>"), name, table_file=f"<{name}>") for name in arrays]
    builder.links.append(
        Links.from_arrays(
            np.concatenate(list(arrays.values()), dtype=np.int32, casting="unsafe"),
            np.repeat([name == "must_link" for name in arrays], counts),
            HARD,
            np.repeat(statements, counts),
            np.concatenate([np.arange(1, count + 1, dtype=np.int32) for count in counts]),
        )
    )


def _validate_row_pairs(name: str, provided_pairs: Any, n_rows: int) -> Any:
    """Return the argument `name` as an array of shape (links, 2) with values in [0, `n_rows`)."""
    help_text = "pass pairs of row positions, such as [(0, 5), (2, 7)]"
    try:
        is_array_like = isinstance(provided_pairs, Sequence) or hasattr(provided_pairs, "__array__")
        pairs = np.asarray(provided_pairs if is_array_like else list(provided_pairs))
    except TypeError, ValueError:
        raise_input_error("E204", f"`{name}` is not a list of pairs", help=help_text)
    if pairs.size == 0:
        return np.empty((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise_input_error("E204", f"`{name}` must have the shape (links, 2), not {pairs.shape}", help=help_text)
    if not (pairs.dtype.kind in "iu" or (pairs.dtype.kind == "f" and (pairs == np.floor(pairs)).all())):
        raise_input_error("E204", f"`{name}` must contain integers", help=f"{help_text}; ids belong in the rules")
    if pairs.min() < 0 or pairs.max() >= n_rows:
        index = int(((pairs < 0) | (pairs >= n_rows)).any(axis=1).argmax())
        message = f"`{name}[{index}]` is {pairs[index].tolist()}, but row positions must be from 0 to {n_rows - 1}"
        raise_input_error("E202", message)
    return pairs
