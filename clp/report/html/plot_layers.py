"""The layers that the scatter plot and the map share: row markers, highlighted constraints and the legend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clp.diagnostics.errors import Span
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.report.html.axes import Viewport
from clp.report.html.colors import list_default_colors
from clp.report.html.markup import HtmlContent, Markup, render_note, render_tag
from clp.report.html.moves import Moves
from clp.report.text_layout import truncate_text

MAX_DRAWN_LINKS = 150
MAX_DRAWN_ROWS = 5000  # in expectation
_MIN_DRAWN_ROWS_PER_CLUSTER = 20  # a uniform sample could miss a small cluster
_NOUN_BY_CSS_CLASS = {"must-link": "must-link", "cannot-link": "cannot-link", "label-constraint": "seed or label"}


class Plot(NamedTuple):
    """A rendered plot with what the rest of the page needs to match it."""

    figure: Markup
    positions: Float64Array  # (rows, 2), in pixels; NaN for a row that has no position
    colors: Sequence[str]  # of each cluster, followed by that of the outliers


class HighlightedLink(NamedTuple):
    """A constraint to draw. A label constraint has its row at both endpoints."""

    span: Span
    first_row: int
    second_row: int
    is_must_link: bool

    @property
    def css_class(self) -> str:
        if self.first_row == self.second_row:
            return "label-constraint"
        return "must-link" if self.is_must_link else "cannot-link"


class LinkOverlay:
    """The first `links` of `total_count` constraints that `adjective`, such as "violated", describes."""

    def __init__(self, links: Sequence[HighlightedLink], total_count: int, adjective: str) -> None:
        self.links = links[:MAX_DRAWN_LINKS]
        self.total_count = total_count
        self.adjective = adjective
        self.endpoints = np.array([(link.first_row, link.second_row) for link in self.links], np.int64).reshape(-1, 2)

    def render_links(self, job: Job, positions: Float64Array) -> Markup:
        """Return the layer with a line or a circle for each link whose rows have `positions`, shape (rows, 2)."""
        elements = []
        for link, pixels in zip(self.links, positions[self.endpoints], strict=True):
            if np.isnan(pixels).any():
                continue
            (x1, y1), (x2, y2) = pixels.tolist()
            rows = dict.fromkeys((link.first_row, link.second_row))
            ids = " and ".join(truncate_text(job.row_ids.get_id(row), 40) for row in rows)
            tooltip = render_tag("title", f"{link.span}: {ids}")
            if len(rows) == 1:
                elements.append(render_tag("circle", tooltip, cx=x1, cy=y1, r=9, class_=link.css_class))
            else:
                elements.append(render_tag("line", tooltip, x1=x1, y1=y1, x2=x2, y2=y2, class_=link.css_class))
        return render_tag("g", elements, class_="overlay dense" if len(elements) > MAX_DRAWN_LINKS // 3 else "overlay")

    def list_legend_entries(self) -> list[Markup]:
        """Return an entry for each kind of link that is drawn, and the checkbox that hides them."""
        css_classes = {link.css_class for link in self.links}
        entries = [
            render_legend_entry(css_class, f"{self.adjective} {noun}")
            for css_class, noun in _NOUN_BY_CSS_CLASS.items()
            if css_class in css_classes
        ]
        checkbox = Markup('<input type="checkbox" class="link-toggle" checked>')
        return [*entries, render_tag("label", checkbox, " show constraints")] if entries else []


class RowStyle:
    """The colors and tooltips of the rows of `job`. Without `labels`, all rows are gray."""

    def __init__(
        self,
        job: Job,
        labels: Int32Array | None,
        names: Sequence[str],
        colors: Sequence[str] | None,
        moves: Moves | None = None,
    ) -> None:
        self._row_ids = job.row_ids
        self.labels = labels
        self.names = names
        self.colors = colors or list_default_colors(len(names))
        self.moves = moves

    def render_tooltip(self, row: int) -> Markup:
        """Return the `title` element with the id and the cluster of `row`."""
        text = truncate_text(self._row_ids.get_id(row), 40)
        if self.labels is not None:
            cluster = self.labels[row]
            text += ", an outlier" if cluster == OUTLIER else f" in {truncate_text(self.names[cluster], 30)}"
        if self.moves is not None and row in self.moves.source_by_row:
            text += f", moved from {truncate_text(self.moves.source_by_row[row], 30)}"
        return render_tag("title", text)

    def render_markers(self, rows: Int64Array, positions: Float64Array, radius: float) -> Markup:
        """Return the layer with a circle for each of `rows`. `positions` has the pixels of all rows."""
        markers = []
        for row, (x, y) in zip(rows.tolist(), positions[rows].tolist(), strict=True):
            cluster = OUTLIER if self.labels is None else self.labels[row]
            css_class = "outlier" if cluster == OUTLIER and self.labels is not None else None
            tooltip, color = self.render_tooltip(row), self.colors[cluster]
            markers.append(render_tag("circle", tooltip, cx=x, cy=y, r=radius, fill=color, class_=css_class))
        return render_tag("g", markers, class_="rows")


def compute_marker_radius(row_count: int) -> float:
    """Return the radius in pixels of the markers in a plot of `row_count` rows."""
    return float(np.clip(70 / row_count**0.42, 2, 6))


def sample_rows(labels: Int32Array) -> Int64Array:
    """Return a reproducible sample of the rows, stratified by `labels`."""
    if len(labels) <= MAX_DRAWN_ROWS:
        return np.arange(len(labels))
    sizes = np.bincount(labels - OUTLIER)
    sample_sizes = np.maximum(sizes * MAX_DRAWN_ROWS / len(labels), np.minimum(sizes, _MIN_DRAWN_ROWS_PER_CLUSTER))
    probabilities = sample_sizes * (MAX_DRAWN_ROWS / sample_sizes.sum()) / np.maximum(sizes, 1)
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < probabilities[labels - OUTLIER])


def list_cluster_medians(labels: Int32Array, positions: Float64Array, max_count: int) -> dict[int, Float64Array]:
    """Return the median of `positions` for each of the `max_count` largest clusters of `labels`, the largest first."""
    sizes = np.bincount(labels[labels != OUTLIER])
    clusters = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), max_count)].tolist()
    return {cluster: np.median(positions[labels == cluster], axis=0) for cluster in clusters}


def render_figure(
    viewport: Viewport,
    description: str,
    layers: HtmlContent,
    overlay: LinkOverlay,
    legend_entries: Sequence[Markup],
    notes: Sequence[str],
) -> Markup:
    """Return a figure of `layers` with its legend and caption, and the hidden pin that the search box moves."""
    entries = [*legend_entries, *overlay.list_legend_entries()]
    if len(overlay.links) < overlay.total_count:
        counts = f"{len(overlay.links):,} of the {overlay.total_count:,}"
        notes = [*notes, f"{counts} {overlay.adjective} links and seeds are drawn."]
    pin = render_tag("path", d="M0 0c-3-9-10-14-10-22a10 10 0 1 1 20 0c0 8-7 13-10 22z", class_="pin")
    return render_tag(
        "figure",
        render_tag("div", entries, class_="legend") if entries else None,
        viewport.render_svg(description, layers, pin),
        render_note(" ".join([*notes, "Hover over the plot for details."])),
        class_="plot",
    )


def render_legend_entry(css_class: str, label: str) -> Markup:
    """Return the legend symbol styled by `css_class`, followed by `label`."""
    return render_tag("span", render_tag("i", class_=f"legend-symbol {css_class}"), label)
