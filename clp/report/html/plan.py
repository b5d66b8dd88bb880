"""The report's sections on the members of each cluster, its loads against the limits, and the unmet wishes."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from clp.diagnostics.errors import Span
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import BoolArray
from clp.report.html.markup import (
    HtmlContent,
    Markup,
    render_cluster_name,
    render_collapsible_table,
    render_note,
    render_omitted_count,
    render_section,
    render_source,
    render_span,
    render_table,
    render_tag,
)
from clp.report.html.profiles import render_omitted_clusters, select_shown_clusters
from clp.report.plan_sheets import build_unmet_constraints, compute_limit_loads, group_rows_by_cluster
from clp.report.text_layout import format_number, format_short_number, truncate_text

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_SHOWN_CLUSTERS = 300
_MAX_SHOWN_MEMBERS = 6000  # in all clusters together
_MAX_SHOWN_QUANTITIES = 20
_QUANTITIES_PER_TABLE = 5
_MAX_SHOWN_WISHES = 100
_PHRASE_BY_RELATION = {"together": " with ", "apart": " apart from ", "inside": " in ", "outside": " not in "}


class _Load(NamedTuple):
    """One cluster's `amount` of a quantity, with the tightest bounds of all limits on it."""

    amount: float
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    is_satisfied: bool = True


def render_members(clustering: Clustering, colors: Sequence[str], marked_rows: Collection[int]) -> Markup:
    """Return the section with a card of ids per cluster. `marked_rows` have an unmet wish."""
    clusters = select_shown_clusters(clustering, _MAX_SHOWN_CLUSTERS)
    rows_by_cluster = group_rows_by_cluster(clustering)
    is_complete = clustering.evaluation.sizes[clusters].sum() <= _MAX_SHOWN_MEMBERS
    max_count = _MAX_SHOWN_MEMBERS // (1 if is_complete else len(clusters))  # per cluster
    cards = []
    for cluster in clusters:
        rows = rows_by_cluster[cluster]
        items = (
            render_tag(
                "li",
                truncate_text(clustering.job.row_ids.get_id(row), 40),
                data_row=str(row),
                class_="unmet" if row in marked_rows else None,
            )
            for row in rows[:max_count].tolist()
        )
        size = render_tag("span", format_count(len(rows), "row"), class_="note")
        heading = render_tag("h3", render_cluster_name(clustering.names[cluster], colors[cluster]), size)
        content = heading, render_tag("ul", items), render_omitted_count(len(rows) - max_count, "")
        cards.append(render_tag("div", content, class_="card", style=f"border-top-color:{colors[cluster]}"))
    return render_section(
        "Members",
        render_note("An underlined row has an unmet wish.") if marked_rows else None,
        render_tag("div", cards, class_="cards"),
        render_omitted_clusters(clustering, clusters),
    )


def render_loads(clustering: Clustering, colors: Sequence[str]) -> Markup:
    """Return the section with a table of clusters by limited quantities."""
    clusters = select_shown_clusters(clustering, _MAX_SHOWN_CLUSTERS)
    problem, shown_names = clustering.problem, {clustering.names[cluster] for cluster in clusters}
    limits = [limit for limit in problem.limits if limit.cluster is None or problem.names[limit.cluster] in shown_names]
    subjects = list(dict.fromkeys(limit.subject for limit in limits))
    columns = {}
    for subject in subjects[:_MAX_SHOWN_QUANTITIES]:
        subject_limits = [limit for limit in limits if limit.subject == subject]
        load_by_cluster: dict[int, _Load] = {}
        for loads in (compute_limit_loads(clustering, limit) for limit in subject_limits):
            for cluster in clusters:
                load = load_by_cluster.setdefault(cluster, _Load(float(loads.amounts[cluster])))
                if loads.cluster_mask[cluster]:
                    bounds = max(load.lower_bound, loads.lower_bound), min(load.upper_bound, loads.upper_bound)
                    is_satisfied = load.is_satisfied and bool(loads.satisfied_mask[cluster])
                    load_by_cluster[cluster] = _Load(load.amount, *bounds, is_satisfied)
        values = [0, *(value for load in load_by_cluster.values() for value in load[:3] if math.isfinite(value))]
        scale, is_share = (min(values), max(values)), subject_limits[0].kind == "share"
        columns[subject] = [_render_load(load_by_cluster[index], scale, is_share, colors[index]) for index in clusters]
    names = [render_cluster_name(clustering.names[cluster], colors[cluster]) for cluster in clusters]
    tables = (
        render_table(
            ["cluster", *(truncate_text(subject, 60) for subject in batch)],
            zip(names, *(columns[subject] for subject in batch), strict=True),
        )
        for batch in itertools.batched(columns, _QUANTITIES_PER_TABLE, strict=False)
    )
    return render_section(
        "Loads",
        render_note("Each cluster's total and its limits, which the vertical marks show."),
        render_tag("div", tables, class_="loads"),
        render_omitted_count(len(subjects) - len(columns), " quantities, which a workbook output lists"),
        render_omitted_clusters(clustering, clusters),
    )


def _render_load(load: _Load, scale: tuple[float, float], is_share: bool, color: str) -> Markup:
    """Return the amount and the bounds of `load` above a bar that spans the values `scale`."""

    def format_value(value: float) -> str:
        return f"{100 * value:.3g}%" if is_share else format_number(value) if value % 1 == 0 else f"{value:,.{digits}f}"

    def format_position(value: float) -> str:
        return f"{100 * (value - scale[0]) / (scale[1] - scale[0] or 1):.1f}%"

    if math.isnan(load.amount):
        return render_tag("span", "no values", class_="note")
    digits = max(0, 3 - math.floor(math.log10(max(map(abs, scale)) or 1)))
    bounds = list(dict.fromkeys(filter(math.isfinite, (load.lower_bound, load.upper_bound))))
    prefix = "at most " if load.lower_bound == -math.inf else "at least " if load.upper_bound == math.inf else ""
    if load.lower_bound == load.upper_bound:
        prefix = "exactly "
    bound_text = prefix + " to ".join(map(format_value, bounds)) if bounds else "no limit"
    fill = f"width:{format_position(load.amount)};background:{color if load.is_satisfied else 'var(--error)'}"
    marks = (render_tag("u", style=f"left:{format_position(bound)}") for bound in bounds)
    return render_tag(
        "div",
        render_tag("b", format_value(load.amount), class_=None if load.is_satisfied else "violation"),
        " ",
        render_tag("span", f"({bound_text})", class_="note"),
        render_tag("span", render_tag("i", style=fill), marks, class_="track"),
        class_="load",
    )


def render_unmet_wishes(clustering: Clustering, omitted_seed_mask: BoolArray) -> Markup:
    """Return the section on violated soft constraints, the costliest first.

    `omitted_seed_mask` selects the violated label constraints that are shown elsewhere.
    """
    frame = build_unmet_constraints(clustering)
    is_omitted = np.zeros(frame.height, np.bool_)
    is_omitted[len(clustering.evaluation.violated_links) :][: len(omitted_seed_mask)] = omitted_seed_mask
    frame = frame.filter(pl.Series(~is_omitted), pl.col("cost") > 0).sort("cost", descending=True, maintain_order=True)
    rows = [_render_wish_cells(record) for record in frame.head(_MAX_SHOWN_WISHES).iter_rows(named=True)]
    table = render_collapsible_table(("wish", "assigned to", "stated at", "cost"), rows, right_aligned=[3])
    if not rows:
        return render_section(
            "Unmet wishes", render_note("None, apart from the moves." if is_omitted.any() else "None.")
        )
    note = render_note("The violated soft constraints, the costliest first.")
    return render_section("Unmet wishes", note, table, render_omitted_count(frame.height - len(rows)))


def _render_wish_cells(record: dict[str, Any]) -> Sequence[HtmlContent]:
    """Return the table cells of one row of `build_unmet_constraints`."""
    source, cost = render_span(Span(record["file"], record["line"])), format_short_number(record["cost"])
    if record["row"] is None:
        return render_source(record["constraint"]), "", source, cost
    if record["constraint"] not in _PHRASE_BY_RELATION:  # a rule over the clustering, for one row
        wish = render_tag("b", truncate_text(record["row"], 40)), ": ", render_source(record["constraint"])
        return wish, truncate_text(record["cluster"], 30), source, cost
    is_link = record["other row"] is not None
    first, second = (truncate_text(record[key], 40) for key in ("row", "other row" if is_link else "other cluster"))
    wish = render_tag("b", first), _PHRASE_BY_RELATION[record["constraint"]], render_tag("b", second)
    clusters = dict.fromkeys([record["cluster"], record["other cluster" if is_link else "cluster"]])
    return wish, " and ".join(truncate_text(name, 30) for name in clusters), source, cost
