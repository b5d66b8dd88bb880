"""`clp.init`: generate a starter program for a table."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clp.api.output_files import OutputFiles, OutputTarget
from clp.dataset.table import Table
from clp.diagnostics import format_count, raise_input_error, replace_control_characters
from clp.features.column_roles import InferredColumn, infer_column_roles
from clp.features.selection import match_columns
from clp.grounding.ground_program import ground_program
from clp.problem.job import Job
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import validate_integer
from clp.syntax.program_loader import parse_text
from clp.syntax.tokens import format_identifier, quote_string
from clp.tables.geo.locations import find_location_columns
from clp.tables.readers import to_table

_DEFAULT_K = 3
_MAX_DESCRIBED_COLUMNS = 40  # more columns than this are listed or counted without descriptions
_FEATURES_PER_LINE = 8
_MAX_ALIGNMENT_WIDTH = 40
_MAX_SCANNED_ROWS = 100  # rows searched for printable ids to use in the examples


@make_fork_safe
def init(data: Any, *, k: int | None = None, output: OutputTarget | None = None) -> str:
    """Generate a commented starter program that can be solved without edits.

    Parameters
    ----------
    data : path, frame or array
        The table, as for `solve`.
    k : int, optional
        The number of clusters; 3 by default.
    output : path or binary file, optional
        A target to write the program to. An existing nonempty file is never overwritten.

    Returns
    -------
    str
        The program, which `solve` accepts as ``rules``.
    """
    outputs = OutputFiles([data], starter=output)
    if isinstance(output, str | os.PathLike) and os.path.isfile(output) and os.path.getsize(output):
        message = f"{os.fspath(output)} already exists and would be overwritten"
        raise_input_error("E295", message, help="choose another name, or delete the file first")
    table = to_table(data)
    k = max(1, min(_DEFAULT_K, table.n_rows)) if k is None else validate_integer("k", k, 1)
    columns = infer_column_roles(table) if table.n_rows else []
    setting_lines = list(_iterate_setting_lines(table, columns, k))
    job = ground_program(parse_text("\n".join(setting_lines)), table)  # raises now if `solve` would reject the table
    lines = (*setting_lines, *_iterate_warning_lines(job), *_iterate_example_lines(job, columns))
    text = "".join(f"{line}\n" for line in lines)
    outputs.write_text("starter", lambda: text)
    return text


def _format_comment(text: str) -> str:
    return f"# {replace_control_characters(text)}"


def _iterate_setting_lines(table: Table, columns: list[InferredColumn], k: int) -> Iterator[str]:
    """Yield the `clusters`, `id` and `features` statements, and comments on the excluded columns."""
    shape = f"{format_count(table.n_rows, 'row')} and {format_count(len(table.names), 'column')}"
    yield _format_comment(f"Rules for {Path(table.source).name}, which has {shape}.")
    yield ""
    yield f"clusters {k}  # or a range to choose from, such as 2..8"
    yield from (f"id {format_identifier(column.name)}" for column in columns if column.role == "id")
    description_by_feature, used_names = _select_features(table, columns)
    if description_by_feature:
        yield ""
        yield "# Features for the distance. Numbers are standardized; `* 2` after a feature doubles its scale."
        yield from _iterate_feature_lines(description_by_feature)
    if excluded_columns := [column for column in columns if column.role != "id" and column.name not in used_names]:
        yield ""
        yield "# Excluded columns:"
        for column in excluded_columns[:_MAX_DESCRIBED_COLUMNS]:
            identifier = format_identifier(column.name)
            help_text = f"; to use it, add text({identifier})" if column.role == "text" else ""
            yield _format_comment(f"  {identifier}: {column.description}{help_text}")
        if len(excluded_columns) > _MAX_DESCRIBED_COLUMNS:
            yield f"#   and {len(excluded_columns) - _MAX_DESCRIBED_COLUMNS:,} more"


def _select_features(table: Table, columns: list[InferredColumn]) -> tuple[dict[str, str], set[str]]:
    """Return the description of each feature by its source text, and the names of the columns used.

    Text columns, and then key columns, are selected only if there is no other feature.
    """
    location_names = [column.name for column in find_location_columns(table)]
    description_by_feature = {}
    if location_names:
        arguments = ", ".join(map(format_identifier, location_names))
        description_by_feature[f"location({arguments})"] = (
            "geographic coordinates" if location_names[1:] else "the centroid of each shape"
        )
    used_names = set(location_names)
    default_templates = {"number": "{}", "date": "{}", "category": "{}", "explicit_category": "category({})"}
    default_templates["tags"] = "tags({})"
    for template_by_role in (default_templates, {"text": "text({})"}, {"key": "category({})"}):
        for column in columns:
            if column.role not in template_by_role or column.name in used_names:
                continue
            if identifier := _format_feature_name(table, column.name):
                description_by_feature[template_by_role[column.role].format(identifier)] = column.description
                used_names.add(column.name)
        if description_by_feature:
            break
    return description_by_feature, used_names


def _format_feature_name(table: Table, name: str) -> str | None:
    """Return source text that selects column `name`, or None if there is none.

    A name with unprintable characters, such as a line break, becomes a wildcard pattern.
    """
    if name.isprintable():
        return format_identifier(name)
    pattern = "".join(character if character.isprintable() else "*" for character in name)
    return format_identifier(pattern) if match_columns(table, pattern) == (name,) else None


def _iterate_feature_lines(description_by_feature: dict[str, str]) -> Iterator[str]:
    """Yield one complete `features` statement per line, so that any line can be deleted."""
    features = list(description_by_feature)
    if len(features) > _MAX_DESCRIBED_COLUMNS:
        for start in range(0, len(features), _FEATURES_PER_LINE):
            yield f"features {', '.join(features[start : start + _FEATURES_PER_LINE])}"
        return
    width = min(max(map(len, features)), _MAX_ALIGNMENT_WIDTH)
    for feature, description in description_by_feature.items():
        yield f"features {feature:{width}}  {_format_comment(description)}"


def _iterate_warning_lines(job: Job) -> Iterator[str]:
    """Yield the warnings of `job` as comments, so that they are seen while the features are being chosen."""
    if job.warnings:
        yield ""
        yield "# Warnings:"
    for warning in job.warnings[:_MAX_DESCRIBED_COLUMNS]:
        yield _format_comment(f"  {warning.message}")


def _iterate_example_lines(job: Job, columns: list[InferredColumn]) -> Iterator[str]:
    """Yield commented-out example statements that are valid for the table of `job`."""
    table = job.table
    first_name_by_role = {column.role: column.name for column in reversed(columns) if column.name.isprintable()}
    row_ids = (job.row_ids.get_id(row) for row in range(min(table.n_rows, _MAX_SCANNED_ROWS)))
    rows = [row_id if job.row_ids.ids is None else quote_string(row_id) for row_id in row_ids if row_id.isprintable()]
    yield ""
    yield "# Example constraints: uncomment a line and edit it. A statement is hard unless it ends in"
    yield "# `soft`, `weight 2` or `confidence 0.9`."
    if len(rows) >= 3:
        yield f"# must_link({rows[0]}, {rows[1]})"
        yield f"# cannot_link({rows[0]}, {rows[2]})"
        yield f'# seed "first": {rows[0]}'
    yield '# links from "pairs.csv" confidence 0.9  # a table with the columns a, b and link (must or cannot)'
    if key := first_name_by_role.get("key") or first_name_by_role.get("category"):
        yield f"# same(x, y) if {format_identifier(key)}(x) = {format_identifier(key)}(y)  soft"
    if category := first_name_by_role.get("category"):
        level = next((level for level in table.get_column(category).levels if level.isprintable()), None)
        if level is not None:
            yield f"# share(x if {format_identifier(category)}(x) = {quote_string(level)}) <= 80%  soft"
    if table.shape_column_name is not None:
        yield "# connected by touches(x, y)  # for areas: each cluster is one piece"
    yield f"# size >= {max(1, table.n_rows // (2 * job.problem.k))}"
