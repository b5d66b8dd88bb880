"""Geographic inputs and outputs: formats, coordinate systems, `touches`, and their errors."""

import importlib.util
import itertools
import json
import math
from datetime import datetime

import geopandas
import numpy as np
import polars as pl
import pyogrio
import pyproj
import pytest
import shapely

import clp
from clp.tables.geo import shape_column
from clp.tables.geo.shape_column import find_shape_column
from clp.tables.readers import to_table
from tests.support.goldens import assert_golden
from tests.support.paths import PEOPLE_CSV
from tests.support.shapes import build_grid_cells, write_gdal_file, write_geojson_file

CELLS = build_grid_cells(6, 1)
COLUMNS = {"code": ["007", "Zoë", "c", "d", "e", "=f()"], "load": [1, 2, 3, 4, 5, 6]}
RULES = "clusters 2\nid code\nfeatures location(geometry)\nscale none\n"
DUTCH_GRID = "EPSG:28992"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solve_cells(data, rules=RULES, **options):
    return clp.solve(data, rules, method="search", **options)


def format_error(data, rules=RULES, **options):
    with pytest.raises(clp.InputError) as raised:
        solve_cells(data, rules, **options)
    return f"{raised.value}\n"


def project_shapes(shapes, crs):
    return shapely.transform(
        shapes, pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False
    )


def list_touching_pairs(data):
    return [(first, second) for first, second in find_shape_column(to_table(data)).touching_pairs.tolist()]


def test_every_format_and_coordinate_system_gives_the_same_result(tmp_path):
    projected = project_shapes(CELLS, DUTCH_GRID)
    crs_member = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::28992"}}
    sources = [
        write_geojson_file(tmp_path / "cells.geojson", CELLS, COLUMNS),
        write_geojson_file(tmp_path / "cells.json", projected, COLUMNS, crs=crs_member),
        write_gdal_file(tmp_path / "cells.gpkg", projected, COLUMNS, DUTCH_GRID),
        write_gdal_file(tmp_path / "etrs.gpkg", project_shapes(CELLS, 3035), COLUMNS, "EPSG:3035"),  # northing first
        write_gdal_file(tmp_path / "cells.shp", CELLS, COLUMNS),
        write_gdal_file(tmp_path / "plain.gpkg", CELLS, COLUMNS).rename(tmp_path / "a!b;c.GPKG"),
        geopandas.GeoDataFrame(COLUMNS, geometry=projected, crs=DUTCH_GRID),
    ]
    expected = solve_cells(
        COLUMNS | {"lat": [52.125] * 6, "lon": 5.125 + 0.25 * np.arange(6)}, RULES.replace("geometry", "lat, lon")
    )
    for source in sources:
        result = solve_cells(source)
        assert result.to_frame().equals(expected.to_frame())
        assert result.objective == pytest.approx(expected.objective, rel=1e-4)
        assert not result.warnings


def test_shapes_are_a_default_feature_only_without_other_features(tmp_path):
    cases = (
        (COLUMNS, "", "load"),
        (None, "", "location(geometry)"),
        (COLUMNS, "features geometry", "location(geometry)"),
    )
    for columns, rules, expected in cases:
        result = solve_cells(write_geojson_file(tmp_path / "cells.geojson", CELLS, columns), f"clusters 2\n{rules}")
        assert [feature.name for feature in result.job.features.fitted_features] == [expected]


def test_feature_ids_and_primary_keys_name_the_rows(tmp_path):
    document = json.loads(write_geojson_file(tmp_path / "cells.geojson", CELLS).read_text())
    for row, feature in enumerate(document["features"]):
        feature["id"] = 10 - row
    (tmp_path / "cells.geojson").write_text(json.dumps(document), encoding="utf-8-sig")
    write_gdal_file(tmp_path / "cells.gpkg", CELLS, {"id": np.arange(5, 11)}, layer_options={"FID": "id"})
    assert solve_cells("cells.geojson", "clusters 2").to_frame()["id"].to_list() == [10, 9, 8, 7, 6, 5]
    assert solve_cells("cells.gpkg", "clusters 2").to_frame()["id"].to_list() == [5, 6, 7, 8, 9, 10]


def test_touches_matches_brute_force():
    rng = np.random.default_rng(0)
    corners = rng.integers(12, size=(40, 2))
    shapes = shapely.box(*corners.T, *(corners + rng.integers(1, 3, size=(40, 2))).T)
    shapes[:5] = shapely.points(corners[:5])
    expected = [pair for pair in itertools.permutations(range(40), 2) if shapes[pair[0]].intersects(shapes[pair[1]])]
    assert list_touching_pairs(geopandas.GeoSeries(shapes)) == expected


@pytest.mark.parametrize(
    ("rule", "expected_row_count", "expected_pair_count"),
    [
        ("same(x, y) if touches(x, y)", 6, 5),
        ("same(x, y) if not touches(x, y)", 6, 10),
        ("same(x, y) if touches(x, z) and touches(z, y) and load(z) > 3", 4, 2),
        ("same(x, y) if km(x, y) < 18", 6, 5),
        ('label(x, "a") if touches(x, "c")', 2, 0),
        ('label(x, "a") if touches(_, x)', 6, 0),
        ('label(x, "a") if touches(x, x)', 0, 0),
        ("define touches(x, y) if load(x) + load(y) = 3\nsame(x, y) if touches(x, y)", 2, 1),
        ('relation touches from "pairs.csv"\nsame(x, y) if touches(x, y)', 2, 1),
    ],
)
def test_touches_in_rules(tmp_path, rule, expected_row_count, expected_pair_count):
    (tmp_path / "pairs.csv").write_text("a,b\nc,e\n")
    data = write_geojson_file(tmp_path / "cells.geojson", CELLS, COLUMNS)
    [stats] = clp.check(data, f"clusters 2\nid code\nfeatures load\n{rule} soft").job.rule_stats
    assert (stats.row_count, stats.pair_count) == (expected_row_count, expected_pair_count)


def test_shapes_across_the_antimeridian(tmp_path):
    split = shapely.MultiPolygon([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -179, 1)])
    unsplit = shapely.Polygon([(179, 1), (-179, 1), (-179, 2), (179, 2)])
    eastern, western = shapely.box(179, 5, 180, 6), shapely.box(-180, 5, -179, 6)
    shapes = [split, unsplit, shapely.box(-179, -1, -178, 0.5), eastern, western, shapely.box(0, 0, 1, 2)]
    data = write_geojson_file(tmp_path / "pacific.geojson", shapes)
    assert list_touching_pairs(data) == [(0, 1), (0, 2), (1, 0), (2, 0), (3, 4), (4, 3)]
    assert find_shape_column(to_table(data)).centroid_degrees[:2].tolist() == [[180, 0.5], [180, 1.5]]
    result = solve_cells(data, "clusters 2")
    assert (result.labels == result.labels[0]).tolist() == [True] * 5 + [False]
    assert not result.warnings


def test_wide_shapes_do_not_cross_the_antimeridian():
    shapes = geopandas.GeoSeries([shapely.box(-180, -90, 180, -70), shapely.box(-100, 10, 100, 20)], crs=4326)
    assert find_shape_column(to_table(shapes)).centroid_degrees.tolist() == [[0, -80], [0, 15]]


def test_geopackage_preserves_long_integers_and_times():
    frame = pl.DataFrame({"key": [None, 2**60 + 1], "seen": [datetime(2024, 1, 31, 10, 30), None], "lat": 52, "lon": 5})
    solve_cells(frame, "clusters 2\nfeatures location(lat, lon)", output="out.gpkg", keep_columns=True)
    assert to_table("out.gpkg").to_frame().select("key", "seen").rows() == frame.select("key", "seen").rows()


def test_outputs_keep_the_shapes_and_the_columns(tmp_path):
    projected = project_shapes(CELLS, DUTCH_GRID)
    columns = COLUMNS | {"Cluster": [None, 1, 1, 1, 1, 1], "fid": [True, None, True, True, True, True]}
    data = write_geojson_file(tmp_path / "cells.geojson", projected, columns, crs={"properties": {"code": 28992}})
    result = solve_cells(data, output="out.gpkg", keep_columns=True)
    solve_cells("out.gpkg", output="out.geojson", keep_columns=True)
    package, collection = geopandas.read_file("out.gpkg"), geopandas.read_file("out.geojson")
    assert (package.crs, collection.crs) == (DUTCH_GRID, "EPSG:4326")
    assert shapely.equals_exact(package.geometry.to_numpy(), projected).all()
    assert shapely.equals_exact(collection.geometry.to_numpy(), CELLS, 1e-7).all()
    assert list(package) == ["code", "load", "Cluster_input", "fid", "cluster", "geometry"]
    assert package["cluster"].tolist() == collection["cluster"].tolist() == result.labels.tolist()
    properties = json.loads((tmp_path / "out.geojson").read_text(encoding="utf-8"))["features"][0]["properties"]
    assert {"code": "007", "load": 1, "Cluster_input": None, "fid": True}.items() <= properties.items()
    assert result.to_frame(keep_columns=True)["geometry"].to_list() == [shape.wkt for shape in projected]


def test_coordinates_are_written_as_points(tmp_path):
    (tmp_path / "stops.csv").write_text("id,north,east,day\na,52,5,2024-01-31\nb,53,359,\nc,,,2024-02-01\n")
    for output in ("out.geojson", "out.gpkg"):
        solve_cells("stops.csv", "clusters 2\nfeatures location(north, east)", output=output, keep_columns=True)
        frame = geopandas.read_file(output)
        assert frame.geometry.tolist() == [shapely.Point(5, 52), shapely.Point(-1, 53), None]
        assert frame["day"].dt.day.fillna(0).tolist() == [31, 0, 1]


def test_init_and_saved_model(tmp_path):
    data = write_gdal_file(tmp_path / "cells.gpkg", project_shapes(CELLS, DUTCH_GRID), COLUMNS, DUTCH_GRID)
    program = clp.init(data)
    assert "features location(geometry)" in program
    assert solve_cells(data, program).k == 3
    result = solve_cells(data, f'{RULES}label(x, "west") if touches(x, "007")', save="model.json")
    new_rows = write_geojson_file(tmp_path / "new.geojson", shapely.points([[6.4, 52], [5, 52]]))
    prediction = clp.predict("model.json", new_rows, output="new.gpkg")
    assert prediction.labels.tolist() == result.labels[[-1, 0]].tolist()
    assert [warning.code for warning in prediction.warnings] == ["W760"]
    assert pyogrio.read_info("new.gpkg")["geometry_type"] == "Point"


def test_layers(tmp_path):
    write_gdal_file(tmp_path / "map.gpkg", CELLS, layer="wards")
    write_gdal_file(tmp_path / "map.gpkg", CELLS[:2], layer="parks")
    assert to_table("map.gpkg#parks").n_rows == 2
    assert_golden("E475_several_layers", format_error("map.gpkg"))
    assert_golden("E475_unknown_layer", format_error("map.gpkg#ward"))
    assert "E460" in format_error("map.gpkg#wards", output="map.gpkg")


def test_shapefile_with_missing_parts(tmp_path):
    write_gdal_file(tmp_path / "cells.shp", CELLS, COLUMNS, crs=None)
    assert_golden("E473_missing_prj", format_error("cells.shp"))
    assert "E473" in format_error("cells.shp", "clusters 2", output="out.geojson")
    assert "E460" in format_error("cells.shp", "clusters 2", report="cells.dbf")
    assert "location" not in clp.init("cells.shp")
    solve_cells("cells.shp", "clusters 2\nsame(x, y) if touches(x, y) soft", output="out.gpkg")
    assert pyogrio.read_info("out.gpkg")["crs"] is None
    (tmp_path / "cells.dbf").unlink()
    assert_golden("E471_missing_dbf", format_error("cells.shp"))


@pytest.mark.parametrize("name", ["cells.geojson", "cells.gpkg", "cells.shp", "cells.shx", "cells.dbf"])
def test_truncated_file_is_an_error(tmp_path, name):
    path = tmp_path / name
    data = path.with_suffix(".shp") if path.suffix in (".shx", ".dbf") else path
    (write_geojson_file if path.suffix == ".geojson" else write_gdal_file)(data, CELLS, COLUMNS)
    content = path.read_bytes()
    for length in (0, len(content) // 2, len(content) - 30 * (1 + 200 * (path.suffix == ".gpkg"))):
        path.write_bytes(content[:length])
        assert format_error(data.name).startswith(f"error[E402]: {data.name}")


def test_file_that_refers_to_another_source_is_rejected(tmp_path):
    """GDAL would open the source of a VRT document whatever its extension, and fetch a linked `crs`."""
    write_geojson_file(tmp_path / "cells.geojson", CELLS, COLUMNS)
    layer = '<OGRVRTLayer name="cells"><SrcDataSource>cells.geojson</SrcDataSource></OGRVRTLayer>'
    for name in ("virtual.geojson", "virtual.gpkg", "virtual.shp"):
        (tmp_path / name).write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
        assert "E402" in format_error(name)
    write_geojson_file(tmp_path / "linked.geojson", CELLS, crs={"type": "link", "properties": {"href": "cells.prj"}})
    assert_golden("E473_linked_crs", format_error("linked.geojson"))


def test_missing_malformed_and_misplaced_shapes(tmp_path):
    not_finite = {"type": "Point", "coordinates": [math.nan, 1]}
    write_geojson_file(tmp_path / "gaps.geojson", [CELLS[0], None, shapely.Polygon(), not_finite, *CELLS[:2]], COLUMNS)
    assert_golden("E472_missing_shapes", format_error("gaps.geojson"))
    assert "E472" in format_error("gaps.geojson", "clusters 2\nsame(x, y) if touches(x, y)")
    solve_cells("gaps.geojson", "clusters 2\nfeatures load", output="out.geojson")
    assert geopandas.read_file("out.geojson").geometry.isna().sum() == 3
    write_geojson_file(tmp_path / "malformed.geojson", [{"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}])
    assert "error[E472]: the shape of row 0 is malformed" in format_error("malformed.geojson")
    write_geojson_file(tmp_path / "meters.geojson", build_grid_cells(6, 1, 155_000, 463_000, 100), COLUMNS)
    assert_golden("E473_projected_as_degrees", format_error("meters.geojson"))


def test_self_intersection_is_repaired_with_a_warning(tmp_path):
    write_geojson_file(tmp_path / "cells.geojson", [*CELLS, shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])])
    result = solve_cells("cells.geojson", "clusters 2")
    assert_golden("W470_invalid_shape", f"{result.warnings[0]}\n")
    assert find_shape_column(result.job.table).centroid_degrees[-1].tolist() == [1, 1]


def test_too_many_overlaps_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(shape_column, "_MAX_TOUCHING_PAIRS", 20)
    write_geojson_file(tmp_path / "stack.geojson", [CELLS[0]] * 6, COLUMNS)
    assert_golden("E474_too_many_overlaps", format_error("stack.geojson", f"{RULES}same(x, y) if touches(x, y)"))


def test_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    write_geojson_file(tmp_path / "cells.geojson", CELLS)
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "pyogrio" else find_spec(name))
    assert_golden("E470_missing_extra", format_error("cells.geojson"))
    assert "E470" in format_error(PEOPLE_CSV, "clusters 2", output="out.gpkg")
