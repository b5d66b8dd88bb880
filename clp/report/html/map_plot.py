"""The map of the rows: each cluster's area, border and name, with fixed centers and moves."""

from collections.abc import Iterator, Sequence

import numpy as np
lazy import shapely

from clp.dataset.feature_encoding import EARTH_RADIUS_KM
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.report.html.axes import Viewport, compute_round_step
from clp.report.html.cluster_labels import render_cluster_labels
from clp.report.html.colors import assign_colors
from clp.report.html.map_plane import (
    MapPlane,
    Projection,
    build_axes,
    find_fixed_centers,
    fit_projection,
    project_polygons,
)
from clp.report.html.markup import Markup, render_tag
from clp.report.html.moves import Moves, map_names_to_colors
from clp.report.html.plot_layers import (
    MAX_DRAWN_ROWS,
    LinkOverlay,
    Plot,
    RowStyle,
    compute_marker_radius,
    list_cluster_medians,
    render_figure,
    render_legend_entry,
    sample_rows,
)
from clp.report.html.regions import (
    MAX_CELL_OVERHANG,
    PATH_TRANSFORM,
    Region,
    VoronoiDiagram,
    build_polygon_regions,
    format_polygons,
)
from clp.report.text_layout import truncate_text
from clp.tables.geo.shape_column import ShapeArray

_HEIGHT_RANGE = (320.0, 760.0)
_MAX_LABELED_CLUSTERS = 500  # more names would hide the map
_MAX_DRAWN_MOVES = 3000
_MAX_SCALE_BAR_LATITUDES = 40.0  # over a larger range of degrees, the horizontal scale varies too much


def render_map(
    job: Job,
    plane: MapPlane,
    labels: Int32Array | None,
    names: Sequence[str],
    overlay: LinkOverlay,
    moves: Moves | None = None,
) -> Plot:
    """Return the map of the rows at `plane`, colored by `labels`, or gray if that is None."""
    rows = np.flatnonzero(~np.isnan(plane.points[:, 0]))
    clusters = np.full(len(plane.points), OUTLIER, np.int32) if labels is None else labels
    projection = fit_projection(plane.points[rows]) if plane.has_degrees else Projection()
    center_names, center_points = find_fixed_centers(job, plane, names)
    center_points, points = projection.project_points(center_points), projection.project_points(plane.points)
    polygon_rows, polygons, vertices = project_polygons(plane, projection)
    extent_points = np.vstack([points[rows], center_points, vertices])
    padding = 16.0 if len(polygon_rows) else MAX_CELL_OVERHANG
    viewport = Viewport.fit_points(extent_points, build_axes(plane, projection), True, _HEIGHT_RANGE, padding)
    positions, center_positions = viewport.convert_to_pixels(points), viewport.convert_to_pixels(center_points)

    diagram = VoronoiDiagram(positions[rows], clusters[rows])
    neighbor_pairs, regions, cell_paths = diagram.neighbor_pairs, None, None
    if len(polygon_rows):
        polygons = shapely.set_coordinates(polygons, viewport.convert_to_pixels(vertices))
        regions = build_polygon_regions(polygons, clusters[polygon_rows])
    if regions is not None:
        neighbor_pairs = np.vstack([neighbor_pairs, _find_polygon_neighbors(polygons, clusters[polygon_rows])])
        cell_paths = format_polygons(polygons) if len(polygons) <= MAX_DRAWN_ROWS else None
    has_polygons = regions is not None
    regions = diagram.build_regions() if regions is None else regions
    style = RowStyle(job, labels, names, assign_colors(len(names), neighbor_pairs) if names else None, moves)

    point_rows = np.setdiff1d(rows, polygon_rows) if has_polygons else rows
    marker_rows = point_rows[sample_rows(clusters[point_rows])]
    marker_rows = np.union1d(marker_rows, np.intersect1d(overlay.endpoints, point_rows))
    radius = 0.8 * compute_marker_radius(len(rows))
    cells = (
        render_tag("path", style.render_tooltip(row), d=path)
        for row, path in zip(polygon_rows.tolist(), cell_paths or (), strict=False)
    )
    label_layer, unlabeled_count = _render_names(names, clusters, positions, regions, viewport, center_positions)
    layers = (
        _render_regions(regions, style, "areas" if has_polygons else "areas tinted"),
        render_tag("g", cells, class_="cells", transform=PATH_TRANSFORM),
        render_tag("g", _iterate_border_paths(regions), class_="borders", transform=PATH_TRANSFORM),
        style.render_markers(marker_rows, positions, radius),
        render_tag("g", _iterate_move_markers(style, positions, radius), class_="moves"),
        overlay.render_links(job, positions),
        render_tag("g", _iterate_center_markers(style, center_names, center_positions), class_="centers"),
        label_layer,
        _render_scale_bar(viewport) if plane.has_degrees else None,
    )

    legend_entries = [render_legend_entry("center", "fixed center")] if center_names else []
    notes = []
    if moves is not None and moves.source_by_row:
        checkbox = Markup('<input type="checkbox" class="move-toggle" checked>')
        entry = render_legend_entry("move", "moved row, ringed in its previous cluster's color")
        legend_entries.append(render_tag("label", checkbox, " ", entry))
        if len(moves.source_by_row) > _MAX_DRAWN_MOVES:
            notes.append(f"A sample of the {len(moves.source_by_row):,} moves is drawn.")
    if len(polygon_rows) and not has_polygons:
        notes.append("The shapes are too detailed to draw, so their centroids stand for them.")
    if regions and not has_polygons:
        notes.append("Borders run halfway between the rows of different clusters.")
    if len(marker_rows) < len(point_rows):
        notes.append(f"A sample of {len(marker_rows):,} of the {len(point_rows):,} rows is drawn.")
    if len(rows) < len(clusters):
        notes.append(f"Not drawn: {format_count(len(clusters) - len(rows), 'row')} without a location.")
    if unlabeled_count:
        notes.append(f"{unlabeled_count:,} of the {len(names):,} names do not fit; hover over a cluster for its name.")
    figure = render_figure(viewport, "A map of the rows", layers, overlay, legend_entries, notes)
    return Plot(figure, positions, style.colors)


def _find_polygon_neighbors(polygons: ShapeArray, labels: Int32Array) -> Int64Array:
    """Return the labels of the polygons that have a vertex in the same pixel, shape (pairs, 2)."""
    vertices, indices = shapely.get_coordinates(polygons, return_index=True)
    stride = int(labels.max()) + 2
    keys = np.unique((vertices.astype(np.int64) @ (1 << 12, 1)) * stride + labels[indices] + 1, sorted=True)
    pixels, vertex_labels = np.divmod(keys, stride)
    return np.vstack(
        [
            np.column_stack([vertex_labels[:-gap], vertex_labels[gap:]])[pixels[:-gap] == pixels[gap:]] - 1
            for gap in (1, 2, 3)  # up to four clusters meet in a corner
        ]
    )


def _render_regions(regions: dict[int, Region], style: RowStyle, css_class: str) -> Markup:
    paths = (
        render_tag(
            "path",
            None if cluster == OUTLIER else render_tag("title", truncate_text(style.names[cluster], 40)),
            d=region.path,
            fill=style.colors[cluster],
        )
        for cluster, region in regions.items()
    )
    return render_tag("g", paths, class_=css_class, transform=PATH_TRANSFORM)


def _iterate_border_paths(regions: dict[int, Region]) -> Iterator[Markup]:
    if regions:
        yield render_tag("path", d="".join(region.path for region in regions.values()))


def _render_names(
    names: Sequence[str],
    labels: Int32Array,
    positions: Float64Array,
    regions: dict[int, Region],
    viewport: Viewport,
    obstacles: Float64Array,
) -> tuple[Markup, int]:
    """Return the layer with the clusters' names, and the number of located clusters without a name."""
    is_located = ~np.isnan(positions[:, 0])
    label_count = len(names) if len(names) <= _MAX_LABELED_CLUSTERS else 0
    medians = list_cluster_medians(labels[is_located], positions[is_located], label_count)
    anchors = [regions[cluster].anchor if cluster in regions else median for cluster, median in medians.items()]
    layer, omitted_count = render_cluster_labels(
        [names[cluster] for cluster in medians], np.array(anchors), viewport, obstacles
    )
    return layer, omitted_count + len(np.setdiff1d(labels[is_located], [OUTLIER, *medians]))


def _iterate_move_markers(style: RowStyle, positions: Float64Array, radius: float) -> Iterator[Markup]:
    """Yield a marker per moved row, filled with the color of its cluster and ringed in that of its previous one."""
    if style.moves is None or style.labels is None:
        return
    color_by_name = map_names_to_colors(style.names, style.colors, style.moves)
    rows = np.random.default_rng(0).permutation(list(style.moves.source_by_row))[:_MAX_DRAWN_MOVES]
    for row in rows.tolist():
        x, y = positions[row]
        if not np.isnan(x):
            color = color_by_name[style.moves.source_by_row[row]]
            yield render_tag("circle", style.render_tooltip(row), cx=x, cy=y, r=radius + 3.6, fill=color, class_="ring")
            yield render_tag("circle", cx=x, cy=y, r=radius + 0.6, fill=style.colors[style.labels[row]], class_="core")


def _iterate_center_markers(style: RowStyle, names: Sequence[str], positions: Float64Array) -> Iterator[Markup]:
    color_by_name = dict(zip(style.names, style.colors, strict=False))
    for name, (x, y) in zip(names, positions.tolist(), strict=True):
        tooltip = render_tag("title", f"the center of {truncate_text(name, 40)}")
        yield render_tag("path", tooltip, d=f"M{x:.1f} {y - 8:.1f}l8 8-8 8-8-8z", fill=color_by_name[name])


def _render_scale_bar(viewport: Viewport) -> Markup | None:
    """Return a bar of a round length in the lower left corner of `viewport`, whose y is the latitude."""
    if viewport.extent[1] > _MAX_SCALE_BAR_LATITUDES:
        return None
    km_per_pixel = np.radians(viewport.extent[1]) * EARTH_RADIUS_KM / viewport.height
    length_km = compute_round_step(60 * km_per_pixel)
    x, y = viewport.left + 14, viewport.bounds[3] - 12
    text = f"{length_km:,g} km" if length_km >= 1 else f"{1000 * length_km:g} m"
    bar = render_tag("path", d=f"M{x:g} {y - 5:g}v5h{length_km / km_per_pixel:.1f}v-5")
    return render_tag("g", bar, render_tag("text", text, x=x + 5, y=y - 5, class_="tick"), class_="scale-bar")
