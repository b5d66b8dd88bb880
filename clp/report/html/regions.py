"""The areas that clusters cover on a map: unions of the rows' polygons, or of the Voronoi cells of their points."""

import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np
lazy import shapely
lazy from scipy.spatial import Delaunay, KDTree

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.tables.geo.shape_column import ShapeArray

_SUBPIXELS = 5  # path coordinates are integers in this fraction of a pixel
PATH_TRANSFORM = f"scale({1 / _SUBPIXELS})"
_TOLERANCES = (0.3, 0.6, 1.2)  # in pixels, tried in order
_MAX_PATH_VERTICES = 120_000  # per layer; a vertex takes about 6 bytes
_MAX_SITES = 20_000
_BACKGROUND = -2  # the label of the sites that bound the outermost cells
_BACKGROUND_SPACING = 5.0
_REACH_RANGE = (14.0, 70.0)  # of the distance, in pixels, from a row to the nearest background site
MAX_CELL_OVERHANG = _REACH_RANGE[1] / 2 + _BACKGROUND_SPACING  # of a cell past the outermost row, in pixels
_REACH_NEIGHBOR_COUNT = 6
_MIN_AGREEMENT = 0.5  # with fewer neighboring sites in one cluster, borders would hide the rows
_SMALL_SITE_COUNT = 60  # so few sites have few borders, whatever their labels


class Region(NamedTuple):
    """The SVG path of one cluster's area under `PATH_TRANSFORM`, and a pixel far inside it."""

    path: str
    anchor: Float64Array


def format_rings(vertices: Float64Array, ring_indices: Int64Array) -> str:
    """Return the path of closed rings with the pixels `vertices`; `ring_indices` is ascending."""
    points = np.rint(vertices * _SUBPIXELS).astype(np.int64)
    commands = []
    for ring in np.split(points, np.flatnonzero(np.diff(ring_indices)) + 1) if len(points) else ():
        steps = np.diff(ring, axis=0)
        numbers = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())).replace(" -", "-")
        commands.append(f"M{ring[0, 0]} {ring[0, 1]}l{numbers or '0 0'}z")
    return "".join(commands)


def format_polygons(shapes: ShapeArray) -> list[str] | None:
    """Return the simplified path of each of `shapes`, which are in pixels; None if they stay too detailed."""
    for tolerance in _TOLERANCES:
        simplified = shapely.simplify(shapes, tolerance, preserve_topology=False)
        simplified = np.where(shapely.is_empty(simplified), shapely.envelope(shapes), simplified)
        if shapely.get_num_coordinates(simplified).sum() <= _MAX_PATH_VERTICES:
            rings = (shapely.get_rings(shapely.get_parts(shape)) for shape in simplified)
            return [format_rings(*shapely.get_coordinates(ring, return_index=True)) for ring in rings]
    return None


def build_polygon_regions(shapes: ShapeArray, labels: Int32Array) -> dict[int, Region] | None:
    """Return the union of the polygons `shapes`, in pixels, by label; None if the unions are too detailed to draw."""
    order = np.argsort(labels, kind="stable")
    clusters, starts = np.unique(labels[order], return_index=True)
    unions = np.array([_merge_polygons(shapes[rows]) for rows in np.split(order, starts[1:])], object)
    if (paths := format_polygons(unions)) is None:
        return None
    return {
        cluster: Region(path, _find_polygon_anchor(union))
        for cluster, path, union in zip(clusters.tolist(), paths, unions, strict=True)
    }


def _merge_polygons(shapes: ShapeArray) -> Any:
    """Return the union of `shapes`. The linear-time method requires that neighbors have identical vertices."""
    with contextlib.suppress(shapely.errors.GEOSException):
        if (union := shapely.coverage_union_all(shapes)).is_valid:
            return union
    return shapely.union_all(shapely.make_valid(shapes, method="structure"))


def _find_polygon_anchor(union: Any) -> Float64Array:
    """Return the point of the largest part of `union` that is farthest from its boundary."""
    parts = shapely.get_parts(union)
    largest = parts[shapely.area(parts).argmax()]
    return shapely.get_coordinates(shapely.maximum_inscribed_circle(largest, 1.0) if largest.area else largest)[0]


class VoronoiDiagram:
    """The Voronoi cells of the pixels `positions`, clipped near the outermost ones by a ring of background sites.

    Rows that are too close to tell apart share one site, so the size is bounded for any number of rows.
    """

    def __init__(self, positions: Float64Array, labels: Int32Array) -> None:
        rows = _thin_positions(positions)
        background = _place_background_sites(positions[rows])
        self._labels = np.append(labels[rows], np.full(len(background), _BACKGROUND)).astype(np.int64)
        self._sites = np.vstack([positions[rows], background])
        self._sites += np.random.default_rng(0).uniform(-0.01, 0.01, self._sites.shape)  # no four on one circle
        triangulation = Delaunay(self._sites)
        self._corners, self._neighbors = triangulation.simplices, triangulation.neighbors  # counterclockwise
        self._row_count = len(rows)

    @property
    def neighbor_pairs(self) -> Int64Array:
        """The labels of the rows of adjacent cells, shape (pairs, 2)."""
        pairs = self._labels[np.column_stack([self._corners.ravel(), np.roll(self._corners, 1, axis=1).ravel()])]
        return pairs[(pairs != _BACKGROUND).all(axis=1)]

    def build_regions(self) -> dict[int, Region]:
        """Return the union of the cells of each cluster; nothing if the clusters are too intermixed."""
        pairs = self.neighbor_pairs
        if self._row_count > _SMALL_SITE_COUNT and (pairs[:, 0] == pairs[:, 1]).mean() < _MIN_AGREEMENT:
            return {}
        # A border leaves a triangle through the edge from a corner of its cluster to the next corner, of another.
        corner_labels = self._labels[self._corners]
        triangles, corners = np.nonzero(
            (corner_labels != np.roll(corner_labels, -1, axis=1)) & (corner_labels > OUTLIER)
        )
        successors: dict[int, dict[int, int]] = {}
        next_triangles = self._neighbors[triangles, (corners + 2) % 3].tolist()
        for cluster, triangle, next_triangle in zip(
            corner_labels[triangles, corners].tolist(), triangles.tolist(), next_triangles, strict=True
        ):
            successors.setdefault(cluster, {})[triangle] = next_triangle
        circumcenters = _compute_circumcenters(self._sites[self._corners])
        regions = {}
        for cluster, successor_of in successors.items():
            ring_triangles, ring_indices = _trace_cycles(successor_of)
            vertices, sites = circumcenters[ring_triangles], self._sites[self._labels == cluster]
            distances = np.linalg.norm(sites - np.median(sites, axis=0), axis=1)
            sites = sites[distances <= np.median(distances)]  # an isolated row has a large cell, but is not typical
            anchor = sites[KDTree(vertices).query(sites)[0].argmax()]
            regions[cluster] = Region(format_rings(vertices, ring_indices), anchor)
        return regions


def _thin_positions(positions: Float64Array) -> Int64Array:
    """Return one row per occupied cell of the finest grid that leaves at most `_MAX_SITES`."""
    rows, cell_size = np.arange(len(positions)), 0.5
    while cell_size == 0.5 or len(rows) > _MAX_SITES:
        keys = (positions[rows] // cell_size).astype(np.int64) @ (1 << 20, 1)
        rows, cell_size = rows[np.unique(keys, return_index=True)[1]], cell_size * 1.5
    return rows


def _place_background_sites(sites: Float64Array) -> Float64Array:
    """Return the grid points just beyond the reach of `sites`, which grows with their spacing, and a distant frame."""
    tree = KDTree(sites)
    neighbor_ranks = list(range(1, min(len(sites), _REACH_NEIGHBOR_COUNT) + 1))
    reaches = np.clip(1.2 * tree.query(sites, neighbor_ranks)[0][:, -1], *_REACH_RANGE)
    margin = _REACH_RANGE[1] + 3 * _BACKGROUND_SPACING
    low, high = sites.min(axis=0) - margin, sites.max(axis=0) + margin
    grid = np.mgrid[low[0] : high[0] : _BACKGROUND_SPACING, low[1] : high[1] : _BACKGROUND_SPACING].reshape(2, -1).T
    distances, nearest = tree.query(grid, neighbor_ranks)
    clearances = (distances - reaches[nearest]).min(axis=1)
    frame = list(itertools.product(*zip(low - margin, high + margin, strict=True)))
    return np.vstack([grid[(clearances > 0) & (clearances < 2 * _BACKGROUND_SPACING)], frame])


def _compute_circumcenters(triangles: Float64Array) -> Float64Array:
    """Return the circumcenter of each of `triangles`, shape (n, 3, 2)."""
    edges = triangles[:, 1:] - triangles[:, :1]
    (ax, ay), (bx, by) = edges.transpose(1, 2, 0)
    a_squared, b_squared = (edges**2).sum(axis=2).T
    offsets = np.column_stack([by * a_squared - ay * b_squared, ax * b_squared - bx * a_squared])
    return triangles[:, 0] + offsets / np.maximum(2 * (ax * by - ay * bx), 1e-12)[:, None]


def _trace_cycles(successor_of: dict[int, int]) -> tuple[Int64Array, Int64Array]:
    """Consume the permutation `successor_of`, and return its nodes in cycle order, each with its cycle's index."""
    nodes, cycle_indices = [], []
    for cycle_index, node in enumerate(list(successor_of)):
        while node in successor_of:
            nodes.append(node)
            cycle_indices.append(cycle_index)
            node = successor_of.pop(node)
    return np.array(nodes), np.array(cycle_indices)
