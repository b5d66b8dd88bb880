"""The rows that a result reassigns, and the report's section on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import BoolArray
from clp.problem.definition import OUTLIER
from clp.report.html.markup import (
    Markup,
    render_cluster_name,
    render_collapsible_table,
    render_note,
    render_omitted_count,
    render_section,
    render_tag,
)
from clp.report.text_layout import join_truncated, truncate_text

if TYPE_CHECKING:
    from clp.results.clustering import Result

_MAX_SHOWN_TRANSFERS = 100
_MAX_ID_CHARACTERS = 500


class Moves(NamedTuple):
    """The name of the cluster that each reassigned row left."""

    source_by_row: Mapping[int, str]
    seed_mask: BoolArray  # over the violated label constraints: those that only restate a move


def find_moves(result: Result, include_seeds: bool) -> Moves:
    """Return `result.moved` and, if `include_seeds`, the rows that are outside the cluster of their soft seed."""
    problem = result.problem
    rows = result.job.row_ids.ignore_index().find_rows([move.row for move in result.moved]) if result.moved else ()
    source_by_row = {int(row): move.source or "" for row, move in zip(rows, result.moved, strict=True)}
    violated = problem.label_constraints.select_constraints(result.evaluation.violated_label_constraints)
    seed_mask = np.zeros(len(violated), np.bool_)
    for index in np.flatnonzero(violated.is_positive & (violated.weights > 0)).tolist():
        row, name = int(violated.rows[index]), problem.names[violated.clusters[index]]
        if include_seeds and problem.statements[violated.statements[index]].kind == "seed":
            source_by_row.setdefault(row, name)
        seed_mask[index] = source_by_row.get(row) == name
    return Moves(source_by_row, seed_mask)


def map_names_to_colors(names: Sequence[str], colors: Sequence[str], moves: Moves) -> dict[str, str]:
    """Return the color of each source of `moves`; a cluster that is no longer among `names` is gray."""
    return dict.fromkeys(moves.source_by_row.values(), colors[OUTLIER]) | dict(zip(names, colors, strict=False))


def render_moves(result: Result, moves: Moves, colors: Sequence[str]) -> Markup:
    """Return the section with the ids of `moves` for each source and target, the largest transfers first."""
    transfers = [(source, int(result.labels[row])) for row, source in moves.source_by_row.items()]
    counts = Counter(transfers)
    ids_by_transfer: dict[tuple[str, int], list[str]] = {key: [] for key, _ in counts.most_common(_MAX_SHOWN_TRANSFERS)}
    for row, transfer in zip(moves.source_by_row, transfers, strict=True):
        if transfer in ids_by_transfer:
            ids_by_transfer[transfer].append(truncate_text(result.job.row_ids.get_id(row), 40))
    color_by_name = map_names_to_colors(result.names, colors, moves)
    target_names = [*result.names, "no cluster"]
    rows = [
        (
            render_cluster_name(source, color_by_name[source]),
            render_cluster_name(target_names[target], colors[target]),
            f"{len(ids):,}",
            render_tag("span", join_truncated(ids, _MAX_ID_CHARACTERS), class_="note"),
        )
        for (source, target), ids in ids_by_transfer.items()
    ]
    share = len(transfers) / len(result.labels)
    return render_section(
        "Moves",
        render_note(f"{format_count(len(transfers), 'row')} of {len(result.labels):,} ({share:.1%}) changed cluster."),
        render_collapsible_table(("from", "to", "rows", "ids"), rows, right_aligned=[2]) if rows else None,
        render_omitted_count(len(counts) - len(rows), " pairs of clusters"),
    )
