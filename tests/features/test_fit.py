"""Fitting of feature encodings, and encoding of tables as points."""

import dataclasses
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from clp.dataset.feature_encoding import FeatureRequest
from clp.diagnostics.errors import InputError
from clp.features import fit
from clp.features.encode import encode_table
from clp.features.fit import build_features
from clp.tables.readers import to_table

PEOPLE = {
    "": [0, 1, 2, 3],
    "id": ["a", "b", "c", "d"],
    "name": ["Ann", "Bo", "Cy", "Di"],
    "age": [20, 30, None, 40],
    "team": ["red", "blue", "red", None],
    "joined": ["2024-01-01", "2024-01-03", "2024-01-01", "2024-01-03"],
    "year": [2024] * 4,
    "notes": [None] * 4,
}


def get_error_code(data, *arguments, **options):
    with pytest.raises(InputError) as caught:
        build_features(to_table(data), *arguments, **options)
    return caught.value.diagnostic.code


def test_default_features():
    features = build_features(to_table(PEOPLE), excluded_columns={"ID": "the id"})
    assert [(feature.name, feature.kind, feature.missing_count) for feature in features.fitted_features] == [
        ("age", "number", 1),
        ("team", "category", 1),
        ("joined", "date", 0),
    ]
    assert {item.column: item.reason for item in features.excluded_columns} == {
        "column_1": "an index column",
        "id": "the id",
        "name": "nearly every value differs",
        "year": "the same in every row",
        "notes": "empty",
    }
    age = 1.5**0.5
    np.testing.assert_allclose(features.points, [[-age, 1, 0, -1], [0, 0, 1, 1], [0, 1, 0, -1], [age, 2 / 3, 1 / 3, 1]])
    center = features.points[[0, 2]].mean(axis=0)
    assert features.encoding.describe_center(center) == {"age": "25", "team": "red 100%", "joined": "2024-01-01"}


def test_requests_patterns_and_multipliers():
    table = to_table({"e_id": [5, 6], "e_1": [0, 2], "E_2": [0, 4], "zip": [10, 99], "other": ["1", "?"]})
    requested = [FeatureRequest(("e_*",)), FeatureRequest(("e_2",), multiplier=3), FeatureRequest(("zip",), "category")]
    features = build_features(table, requested, excluded_columns={"e_id": "the id"})
    columns = {
        name: features.points[:, dimensions].tolist()
        for name, dimensions in zip(features.names, features.encoding.slices, strict=True)
    }
    assert columns == {"e_1": [[-1], [1]], "E_2": [[-3], [3]], "zip": [[1, 0], [0, 1]]}


@pytest.mark.parametrize("shape", [(1, 3), (7, 1), (5000, 16), (100, 768), (70_000, 3)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_and_columns_are_standardized_identically(shape, order):
    array = np.asarray(np.random.default_rng(0).normal(3, 2, shape), order=order)
    expected = (array - array.mean(axis=0)) / (array.std(axis=0) if len(array) > 1 else 1)
    for data in (array, {f"x{index}": values for index, values in enumerate(array.T)}):
        points = build_features(to_table(data)).points
        assert points.flags.c_contiguous
        np.testing.assert_allclose(points, expected, atol=1e-11)


@pytest.mark.parametrize(("factor", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_points_are_invariant_to_scale_and_offset(factor, offset):
    array = np.random.default_rng(0).normal(size=(50_000, 4))
    transformed_points = build_features(to_table(array * factor + offset)).points
    np.testing.assert_allclose(transformed_points, build_features(to_table(array)).points, atol=3e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("options", "copies"), [({"scale": "none"}, 0), ({}, 1), ({"is_cosine": True}, 1)])
def test_array_is_copied_at_most_once_and_not_modified(dtype, options, copies):
    array = np.random.default_rng(0).normal(size=(100_000, 16)).astype(dtype)
    array[:, 3] = 0.1
    array.flags.writeable = False
    tracemalloc.start()
    points = build_features(to_table(array), **options).points
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert points.dtype == dtype
    assert peak < (copies + 0.25) * array.nbytes


def test_array_input_does_not_import_polars():
    program = (
        "import sys, numpy, clp.features.fit as f, clp.tables.readers as r; f.build_features(r.to_table(numpy.eye(3)))"
    )
    subprocess.run([sys.executable, "-c", program + "; assert 'polars' not in sys.modules"], check=True)


def test_missing_array_values_are_imputed_with_the_mean():
    array = np.array([[1, np.nan], [3, 4], [np.nan, np.nan], [5, 8]], dtype=np.float32)
    features = build_features(to_table(array), scale="none")
    assert features.points.tolist() == [[1, 6], [3, 4], [3, 6], [5, 8]]
    assert [warning.code for warning in features.warnings] == ["W440"]
    assert np.isnan(array).sum() == 3


def test_cosine_rows_have_unit_length():
    features = build_features(to_table(np.array([[3, 4], [0, 0], [0, 2]])), is_cosine=True)
    assert features.points.tolist() == [[0.6, 0.8], [0, 0], [0, 1]]
    assert (features.scale, [warning.code for warning in features.warnings]) == ("none", ["W441"])


def test_location_features():
    table = to_table({"lat": [0, 0, 1, None], "lon": [179.5, -179.5, 179.5, 3]})
    requests = [FeatureRequest(("lat", "lon"), "location")]
    raw = build_features(table, requests, scale="none").points
    np.testing.assert_allclose(np.linalg.norm(raw[1:3] - raw[0], axis=1), 111.19, atol=0.01)
    features = build_features(table, requests)
    assert features.points[:3].var(axis=0).sum() == pytest.approx(1)
    assert features.encoding.describe_center(features.points[2]) == {"location(lat, lon)": "1.000, 179.500"}
    assert get_error_code(table, [FeatureRequest(("lon", "lat"), "location")]) == "E444"


def test_encoding_is_serializable_and_encodes_new_rows():
    features = build_features(to_table(PEOPLE).add_missing_markers(["?"]))
    json.dumps(dataclasses.asdict(features.encoding))
    np.testing.assert_array_equal(encode_table(to_table(PEOPLE), features.encoding), features.points)
    new_table = to_table({"JOINED": ["2024-01-02"], "team": ["green"], "age": ["?"]})
    assert encode_table(new_table, features.encoding).tolist() == [[0, 0, 0, 0]]
    with pytest.raises(InputError, match="E433"):
        encode_table(to_table({"joined": [5], "team": ["red"], "age": [1]}), features.encoding)


def test_near_duplicate_levels_require_an_explicit_category():
    data = {"c": ["north", "south", "north", "North"]}
    assert get_error_code(data) == get_error_code(data, [FeatureRequest(("c",))]) == "E446"
    features = build_features(to_table(data), [FeatureRequest(("c",), "category")])
    assert [warning.code for warning in features.warnings] == ["W442"]


def test_invalid_features_raise_input_errors(monkeypatch):
    assert get_error_code(np.zeros((0, 2))) == "E412"
    assert get_error_code(np.zeros((2, 0))) == get_error_code({"name": ["a", "b"]}) == "E440"
    assert get_error_code(np.array([[1.0], [np.inf]])) == get_error_code({"x": ["1", "-inf"]}, scale="none") == "E443"
    assert get_error_code(np.arange(1001), [FeatureRequest(("x0",), "category")]) == "E445"
    monkeypatch.setattr(fit, "MAX_INDICATOR_CELLS", 7)
    assert get_error_code({"c": list("abab")}) == "E445"
