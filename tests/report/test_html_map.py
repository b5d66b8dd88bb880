"""The map of the HTML report: areas, colors, names, ticks and moves."""

import itertools

import numpy as np
import pytest
import shapely

import clp
from clp.report.html import regions
from clp.report.html.axes import list_ticks
from clp.report.html.colors import assign_colors
from clp.report.html.page import render_page
from tests.support.html_reports import list_table_cells, parse_areas, parse_report
from tests.support.shapes import build_grid_cells, write_gdal_file, write_geojson_file

TOWNS = {"id": list("abcdef"), "lat": [52, 52.1, 52, 53, 53.1, 53], "lon": [5, 5, 5.1, 7, 7, 7.1]}


def solve_seeded(data, labels, rules="features location(geometry)"):
    return clp.solve(data, f"clusters {len(set(labels))}\n{rules}", seeds=list(map(str, labels)), method="search")


def list_sections(root):
    return [section.get("id") for section in root.iter("section")]


def list_texts(root, css_class):
    return [text.text for text in root.findall(f".//section[@id='map']//g[@class='{css_class}']/text")]


def list_tick_texts(root):
    return [text.text for text in root.findall(".//section[@id='map']//svg/text[@class='tick']")]


def test_each_point_lies_in_the_area_of_its_cluster_only():
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    labels = np.digitize(np.hypot(*points.T), [0.4, 0.9]) + 3 * (points[:, 0] > 0.7)  # one area has a hole
    table = {"north": points[:, 0], "east": (points[:, 1] + 360) % 360 - 180}  # across the antimeridian
    root = parse_report(solve_seeded(table, labels, "features location(north, east)"))
    areas = parse_areas(root)
    markers = root.findall(".//g[@class='rows']/circle")
    for marker, label in zip(markers, labels, strict=True):
        point = shapely.Point(float(marker.get("cx")), float(marker.get("cy")))
        assert [name for name, area in areas.items() if area.contains(point)] == [str(label)]
    assert np.corrcoef([float(marker.get("cx")) for marker in markers], points[:, 1])[0, 1] > 0.999
    assert {"179.5°E", "180.0°", "179.5°W", "0.5°S"} <= set(list_tick_texts(root))


def test_polygons_are_merged_named_and_colored_unlike_their_neighbors(tmp_path):
    rows, columns = np.divmod(np.arange(240), 20)
    labels = rows // 2 * 10 + columns // 2
    root = parse_report(solve_seeded(write_geojson_file(tmp_path / "cells.geojson", build_grid_cells(20, 12)), labels))
    areas = parse_areas(root)
    assert sorted(list_texts(root, "cluster-names")) == sorted(areas) == sorted(map(str, range(60)))
    assert {shapely.get_num_coordinates(area) for area in areas.values()} <= {5, 6}
    assert np.ptp([area.area for area in areas.values()]) < 0.02 * areas["0"].area
    assert len(root.findall(".//g[@class='cells']/path")) == 240
    colors = {path.findtext("title"): path.get("fill") for path in root.findall(".//g[@class='areas']/path")}
    for first, second in itertools.combinations(areas, 2):
        assert colors[first] != colors[second] or areas[first].distance(areas[second]) > 1
    swatches = root.findall(".//section[@id='clusters']//b")
    assert {swatch[0].tail: swatch[0].get("style").removeprefix("background:") for swatch in swatches} == colors


def test_overlapping_and_mixed_shapes(tmp_path):
    collection = shapely.GeometryCollection([shapely.box(3, 0, 4, 1), shapely.Point(4, 2)])
    shapes = [
        shapely.box(0, 0, 2, 1),
        shapely.box(1, 0.5, 3, 2),
        collection,
        shapely.LineString([(0, 3), (1, 3)]),
        None,
    ]
    data = write_geojson_file(tmp_path / "mixed.geojson", shapes, {"load": [1, 2, 3, 4, 5]})
    root = parse_report(solve_seeded(data, [0, 0, 1, 1, 1], "features load"))
    areas = parse_areas(root)
    assert areas["0"].area / areas["1"].area == pytest.approx(4.5, rel=0.01)
    assert [marker.findtext("title") for marker in root.findall(".//section[@id='map']//circle")] == ["3 in 1"]
    assert "1 row without a location" in root.findtext(".//section[@id='map']//p")
    assert list_sections(root)[:2] == ["map", "scatter-plot"]


def test_detailed_shapes_are_simplified_or_replaced_by_points(tmp_path, monkeypatch):
    circles = shapely.buffer(shapely.points([[1e5, 4e5], [1.1e5, 4e5]]), 4000, quad_segs=5000)
    result = solve_seeded(write_gdal_file(tmp_path / "circles.gpkg", circles, crs="EPSG:28992"), [0, 1])
    assert len(render_page(result)) < 30_000
    assert "100,000" in list_tick_texts(parse_report(result))
    monkeypatch.setattr(regions, "_MAX_PATH_VERTICES", 10)
    assert len(parse_report(result).findall(".//g[@class='rows']/circle")) == 2


@pytest.mark.parametrize(
    ("rules", "keyword"),
    [('distances from "minutes.csv"\nminimize medoids', "features"), ("features none", "describe by")],
)
def test_map_without_a_location_feature(tmp_path, monkeypatch, rules, keyword):
    monkeypatch.chdir(tmp_path)
    lines = (f"{name}," + ",".join(str(abs(row - column)) for column in range(6)) for row, name in enumerate("abcdef"))
    (tmp_path / "minutes.csv").write_text("id,a,b,c,d,e,f\n" + "\n".join(lines))
    renamed = {"id": TOWNS["id"], "north": TOWNS["lat"], "east": TOWNS["lon"]}
    for table, statement in ((TOWNS, ""), (renamed, f"{keyword} location(north, east)")):
        result = solve_seeded(table, [0, 0, 0, 1, 1, 1], f"{rules}\n{statement}")
        root = parse_report(result)
        assert not result.warnings
        assert list_sections(root)[0] == "map" and "scatter-plot" not in list_sections(root)
        assert "53.0°N" in list_tick_texts(root)


def test_check_draws_conflicts_on_the_map():
    check = clp.check(TOWNS, 'clusters 2\nfeatures location(lat, lon)\nsame("a", "f")\ndifferent("a", "f")')
    assert len(parse_report(check).findall(".//section[@id='map']//g[@class='overlay']/line")) == 2


@pytest.mark.parametrize("statement", ['previous from "last.csv" weight 0.001', 'seeds from "last.csv" weight 0.001'])
def test_reassigned_rows_are_moves(tmp_path, monkeypatch, statement):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "last.csv").write_text("id,cluster\na,west\nb,west\nc,east\nd,east\ne,east\nf,east\n")
    rules = f'clusters 2\nfeatures location(lat, lon)\n{statement}\nsame("a", "f") weight 0.001'
    root = parse_report(clp.solve(TOWNS, rules, method="search"))
    assert list_table_cells(root, "moves") == [["east", "west", "1", "c"]]
    assert [ring.findtext("title") for ring in root.findall(".//*[@class='ring']")] == ["c in west, moved from east"]
    assert [row[:2] for row in list_table_cells(root, "unmet-wishes")] == [["a with f", "west and east"]]
    assert len(root.find(".//g[@class='overlay']")) == 1


def test_size_of_a_map_is_bounded():
    points = np.random.default_rng(0).normal(size=(60_000, 2))
    table = {"lat": points[:, 0], "lon": points[:, 1]}
    result = clp.solve(table, "clusters 4\nfeatures location(lat, lon)", method="search", effort=0.01)
    assert len(render_page(result)) < 1.5e6


def test_neighbors_get_distinct_colors():
    rng = np.random.default_rng(0)
    for k, pair_count in ((1, 0), (5, 20), (20, 10), (40, 100), (30, 2000)):
        pairs = rng.integers(-1, k, size=(pair_count, 2))
        colors = assign_colors(k, pairs)
        assert all(colors[first] != colors[second] for first, second in pairs if first != second)
        assert k > 20 or len(set(colors)) == k + 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("number", -0.13, 0.31, 0.09), ["-0.1", "0.0", "0.1", "0.2", "0.3"]),
        (("number", 950, 7300, 1700), ["2,000", "4,000", "6,000"]),
        (("latitude", 20, 130, 25), ["30°N", "60°N", "90°N"]),
        (("longitude", 110, 250, 45), ["120°E", "180°", "120°W"]),
        (("date", 19700, 19900, 70), ["2024-01", "2024-04"]),
        (("date", 15000, 21000, 1500), ["2015", "2020", "2025"]),
        (("date", 19722.5, 19724.5, 0.3), ["2024-01-01", "2024-01-02"]),
    ],
)
def test_ticks_are_round(arguments, expected):
    assert [text for _, text in list_ticks(*arguments)] == expected


@pytest.mark.parametrize("depot_file", ["depots.csv", "depots.geojson"])
def test_fixed_centers_are_marked_on_projected_shapes(tmp_path, monkeypatch, depot_file):
    monkeypatch.chdir(tmp_path)
    write_gdal_file(tmp_path / "cells.gpkg", build_grid_cells(4, 1, 154_500, 462_500, 1000), crs="EPSG:28992")
    (tmp_path / "depots.csv").write_text("depot,lat,lon\nfree,,\nwest,52.15517,5.38721\n")  # the first centroid
    write_geojson_file(
        tmp_path / "depots.geojson", [None, shapely.Point(5.38721, 52.15517)], {"depot": ["free", "west"]}
    )
    rules = f'clusters from "{depot_file}"\nfeatures location(geometry)\ncenters fixed\nsize balanced'
    root = parse_report(clp.solve("cells.gpkg", rules, method="search"))
    [marker] = root.find(".//g[@class='centers']")
    assert marker.findtext("title") == "the center of west"
    left, _, right, _ = parse_areas(root)["west"].bounds
    assert float(marker.get("d")[1:].split()[0]) == pytest.approx(left + (right - left) / 4, abs=2)
