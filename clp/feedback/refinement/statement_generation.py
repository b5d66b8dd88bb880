"""Generation of the statements that enforce a set of edits, with as few listed rows as suffice."""

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clp.dataset.row_ids import RowIds
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list, replace_control_characters
from clp.feedback.refinement.cluster_count import GENERATED_SOURCE_NAME
from clp.feedback.refinement.edits import ClusterEdit
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.conflicts import Conflict
from clp.results.check import Check
from clp.results.clustering import Result
from clp.syntax.tokens import quote_string

_INITIAL_LISTED_ROWS = 3  # per row group
_MIN_COHESION = 0.9  # the fraction of a row group that must share the cluster of its listed rows
_GROWTH_FACTOR = 3
_LINE_WIDTH = 100


def generate_statements(
    edits: Sequence[ClusterEdit], row_ids: RowIds, solve_statements: Callable[[str], Result | Check]
) -> tuple[str, Result | Check]:
    """Return the statements for `edits`, and their result under `solve_statements`.

    While a row group falls short of `_MIN_COHESION`, more of its rows are listed and the problem is solved again.
    """
    listed_groups = [
        [group if edit.kind == "keep" else group[:_INITIAL_LISTED_ROWS] for group in edit.row_groups] for edit in edits
    ]
    while True:
        text = "".join(_format_edit(edit, groups, row_ids) for edit, groups in zip(edits, listed_groups, strict=True))
        result = solve_statements(text)
        if isinstance(result, Check):
            return text, result
        has_grown = False
        for edit, groups in zip(edits, listed_groups, strict=True):
            for index, group in enumerate(edit.row_groups):
                added_rows = _select_added_rows(group, groups[index], result.labels)
                groups[index] = np.append(groups[index], added_rows)
                has_grown |= len(added_rows) > 0
        if not has_grown:
            return text, result


def attribute_conflict_to_options(
    conflict: Conflict, text: str, edits: Sequence[ClusterEdit], row_ids: RowIds
) -> Conflict:
    """Return `conflict` citing the options of `edits` instead of lines of the generated `text`, which is not shown."""
    comment_lines = [number for number, line in enumerate(text.split("\n"), 1) if line.startswith("#")]

    def format_option(citation: re.Match[str]) -> str:
        edit_number = bisect.bisect(comment_lines, int(citation[1]))
        if not edit_number:
            return "the new number of clusters"
        edit = edits[edit_number - 1]
        moved_ids = [row_ids.get_id(edit.row_groups[0][0])] if edit.kind == "move" else []
        return f"`--{' '.join([edit.kind, *moved_ids, *edit.clusters])}`"

    diagnostic = conflict.diagnostic
    pattern = rf"{GENERATED_SOURCE_NAME}:(\d+)"
    message, *notes = (re.sub(pattern, format_option, line) for line in (diagnostic.message, *diagnostic.notes))
    help_text = "remove that edit, or change the constraints that conflict with it"
    return replace(conflict, diagnostic=replace(diagnostic, message=message, notes=tuple(notes), help=help_text))


def _select_added_rows(group: Int64Array, listed_rows: Int64Array, labels: Int32Array) -> Int64Array:
    """Return evenly spaced rows of `group` that `labels` separates from `listed_rows`; none if those are few."""
    is_separated = (labels[group] != labels[listed_rows[0]]) & (labels[group] >= 0) & ~np.isin(group, listed_rows)
    separated_rows = group[is_separated]
    if len(separated_rows) <= (1 - _MIN_COHESION) * len(group):
        return group[:0]
    return separated_rows[:: 1 + len(separated_rows) // ((_GROWTH_FACTOR - 1) * len(listed_rows) + 1)]


def _format_edit(edit: ClusterEdit, listed_groups: Sequence[Int64Array], row_ids: RowIds) -> str:
    """Return one comment line and the statements for `edit`, which name the rows of `listed_groups`."""
    names = replace_control_characters(format_name_list(edit.clusters, len(edit.clusters)))
    if edit.kind == "keep":
        (rows,) = listed_groups
        name = _quote_name(edit.clusters[0])
        seeds = _wrap_items(f"seed {name}: ", [_format_row(row_ids, row) for row in np.sort(rows)])
        return f"# Keep cluster {names}: these rows, and no others.\n{seeds}\nsize <= {len(rows)} in {name}\n"
    if edit.kind == "split":
        sizes = f"{len(edit.row_groups[0]):,} and {format_count(len(edit.row_groups[1]), 'row')}"
        must_links = "".join(_format_link("must_link", group, row_ids) for group in listed_groups)
        cannot_link = _format_link("cannot_link", np.array([group[0] for group in listed_groups]), row_ids)
        return f"# Split cluster {names} into {sizes}, by representative rows.\n{must_links}{cannot_link}"
    must_link = _format_link("must_link", np.concatenate(listed_groups), row_ids)
    if edit.kind == "merge":
        return f"# Merge clusters {names}, by representative rows.\n{must_link}"
    moved_id = replace_control_characters(row_ids.get_id(listed_groups[0][0]))
    return f"# Move `{moved_id}` to cluster {names}, which the other rows represent.\n{must_link}"


def _format_link(keyword: str, rows: Int64Array, row_ids: RowIds) -> str:
    """Return the statement `keyword(rows)`, or nothing for a single row."""
    if len(rows) < 2:
        return ""
    return _wrap_items(f"{keyword}(", [_format_row(row_ids, row) for row in rows]) + ")\n"


def _format_row(row_ids: RowIds, row: int) -> str:
    return row_ids.get_id(row) if row_ids.ids is None else _quote_name(row_ids.get_id(row))


def _quote_name(name: str) -> str:
    if "\n" in name or "\r" in name:
        message = f"the name `{name[:60]}` contains a line break, so no statement can refer to it"
        raise_input_error("E734", message, help="rename it")
    return quote_string(name)


def _wrap_items(prefix: str, items: list[str]) -> str:
    """Return `prefix` and the comma-separated `items`, with line breaks after commas, where a statement continues."""
    lines = [prefix + items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) + 3 > _LINE_WIDTH:
            lines[-1] += ","
            lines.append(f"    {item}")
        else:
            lines[-1] += f", {item}"
    return "\n".join(lines)
