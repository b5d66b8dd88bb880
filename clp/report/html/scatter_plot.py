"""A two-dimensional scatter plot of the rows, with selected constraints highlighted."""

from collections.abc import Sequence

import numpy as np

from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.report.html.axes import Viewport
from clp.report.html.cluster_labels import render_cluster_labels
from clp.report.html.plot_layers import (
    LinkOverlay,
    Plot,
    RowStyle,
    compute_marker_radius,
    list_cluster_medians,
    render_figure,
    sample_rows,
)
from clp.report.html.projection import project_to_plane

_HEIGHT = 484.0
_MAX_LABELED_CLUSTERS = 30


def render_scatter_plot(
    job: Job, labels: Int32Array | None, names: Sequence[str], overlay: LinkOverlay, colors: Sequence[str] | None
) -> Plot:
    """Return a plot of a sample of the rows of `job` with `overlay`, colored by `labels`, or gray if that is None."""
    clusters = np.full(job.problem.n_rows, OUTLIER, np.int32) if labels is None else labels
    rows = np.union1d(sample_rows(clusters), overlay.endpoints)
    projection = project_to_plane(job, rows, clusters[rows])
    viewport = Viewport.fit_points(projection.points, projection.axes, projection.has_equal_aspect, (_HEIGHT, _HEIGHT))
    positions = np.full((len(clusters), 2), np.nan)
    positions[rows] = viewport.convert_to_pixels(projection.points)
    style = RowStyle(job, labels, names, colors)
    label_count = len(names) if len(names) <= _MAX_LABELED_CLUSTERS else 0
    medians = list_cluster_medians(clusters[rows], positions[rows], label_count)
    label_layer, _ = render_cluster_labels(
        [names[cluster] for cluster in medians], np.array([*medians.values()]), viewport, np.empty((0, 2))
    )
    markers = style.render_markers(rows, positions, compute_marker_radius(len(rows)))
    notes = [projection.caption]
    if len(rows) < len(clusters):
        notes.append(f"A sample of {len(rows):,} of the {len(clusters):,} rows is drawn.")
    layers = markers, overlay.render_links(job, positions), label_layer
    figure = render_figure(viewport, "The rows in two dimensions", layers, overlay, (), notes)
    return Plot(figure, positions, style.colors)
