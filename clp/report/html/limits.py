"""The report sections on cluster limits and outliers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clp.diagnostics.formatting import format_count, format_name_list
from clp.evaluation.limits import find_limit_extremes
from clp.numerics.nearest_neighbors import find_nearest_neighbors
from clp.problem.limits import Limit
from clp.report.html.markup import (
    HtmlContent,
    Markup,
    render_bar,
    render_collapsible_table,
    render_message,
    render_note,
    render_omitted_count,
    render_section,
    render_source,
    render_span,
    render_tag,
)
from clp.report.plan_sheets import compute_limit_loads
from clp.report.text_layout import format_short_number, truncate_text

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_SHOWN_ROWS = 100
_MAX_DISTANCE_COUNT = 20_000_000  # outliers times clusters


def render_limits(clustering: Clustering) -> Markup:
    """Return the section with one table row per statement and quantity, whose bounds may differ by cluster."""
    groups: dict[tuple[int, str], list[Limit]] = {}
    for limit in clustering.problem.limits:
        groups.setdefault((limit.statement, limit.subject), []).append(limit)
    rows = [_render_limit_cells(clustering, limits) for limits in list(groups.values())[:_MAX_SHOWN_ROWS]]
    table = render_collapsible_table(("location", "limit", "minimum", "maximum", "status"), rows, right_aligned=(2, 3))
    return render_section("Limits", table, render_omitted_count(len(groups) - len(rows), ""))


def _render_limit_cells(clustering: Clustering, limits: Sequence[Limit]) -> Sequence[HtmlContent]:
    """Return the source of `limits`, their extreme values over the clusters, and the clusters that violate them."""
    limit, labels = limits[0], clustering.labels
    statement = clustering.problem.statements[limit.statement]
    names = np.array(clustering.names, object)
    cluster_mask, is_violated = np.zeros((2, clustering.k), np.bool_)
    for loads in (compute_limit_loads(clustering, limit) for limit in limits):
        cluster_mask |= loads.cluster_mask
        is_violated |= loads.cluster_mask & ~loads.satisfied_mask
    digits = 3 if limit.kind == "share" else 6
    extremes = [
        render_message(f"{limit.format_amount(value, digits)} in `{truncate_text(names[cluster], 30)}`")
        for cluster, value in find_limit_extremes(limit, labels, cluster_mask)
    ]
    status = "satisfied"
    if violating_names := names[is_violated].tolist():
        status = render_tag("b", render_message(f"violated in {format_name_list(violating_names)}"), class_="violation")
    return render_span(statement.span), render_source(statement.text), *(extremes or ("", "")), status


def render_outliers(clustering: Clustering) -> Markup:
    """Return the section that lists the outliers."""
    outlier_count = len(clustering.outliers)
    note = render_note(f"{format_count(outlier_count, 'row')} in no cluster, drawn as hollow markers.")
    table = render_tag("div", _render_outlier_table(clustering), class_="narrow")
    return render_section("Outliers", note, table, render_omitted_count(outlier_count - _MAX_SHOWN_ROWS, ""))


def _render_outlier_table(clustering: Clustering) -> Markup:
    """Return the outliers by descending distance to the nearest center, or only their ids if that is unavailable."""
    problem, outliers, row_ids = clustering.problem, clustering.outliers, clustering.job.row_ids
    has_centers = problem.distances is None and problem.sparse is None
    if not has_centers or len(outliers) * clustering.k > _MAX_DISTANCE_COUNT:
        return render_collapsible_table(
            ("row",), [[row_ids.get_id(row)] for row in outliers[:_MAX_SHOWN_ROWS].tolist()]
        )
    squared_distances, nearest = find_nearest_neighbors(problem.points[outliers], clustering.evaluation.centers, 1)
    distances = np.sqrt(squared_distances[:, 0])
    max_distance = float(distances.max()) or 1.0
    rows = []
    for index in np.argsort(-squared_distances[:, 0], kind="stable")[:_MAX_SHOWN_ROWS].tolist():
        bar = render_bar(distances[index] / max_distance, format_short_number(distances[index]))
        rows.append((row_ids.get_id(outliers[index]), clustering.names[nearest[index, 0]], bar))
    return render_collapsible_table(("row", "nearest cluster", "distance to its center"), rows, right_aligned=[2])
