"""Saved models and `predict`."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import clp
from clp.cli import main
from clp.prediction.serialization import load_model, serialize_model
from tests.support.paths import MODELS_DIRECTORY

RULES = """clusters 3
id name
missing "?"
features spend * 2, joined, region, location(lat, lon)
seed "vip": "p0"
label(x, "vip") if spend(x) > 900
not label(x, "vip") if region(x) = "west"
"""


def generate_people(n=60, seed=0):
    rng = np.random.default_rng(seed)
    group = np.arange(n) % 3
    return pl.DataFrame(
        {
            "name": [f"p{row}" for row in range(n)],
            "spend": (np.array([700, 400, 100])[group] + rng.normal(0, 20, n)).round(2),
            "joined": [f"{2012 + 4 * index}-0{rng.integers(1, 10)}-15" for index in group],
            "region": np.array(["north", "south", "west"])[group],
            "lat": 40.0 + 5 * group + rng.random(n),
            "lon": 10 * rng.random(n),
        }
    )


def list_cluster_names(result):
    return [result.names[label] for label in result.labels]


def solve_and_load_model(directory, data, rules, **options):
    result = clp.solve(data, rules, save=directory / "model.json", **{"method": "search"} | options)
    return result, load_model(directory / "model.json")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return solve_and_load_model(tmp_path_factory.mktemp("model"), generate_people(), RULES)


def test_training_rows_get_their_labels_singly_and_in_batch(fitted):
    result, model = fitted
    batch_prediction = clp.predict(model, generate_people())
    assert batch_prediction.to_frame().equals(result.to_frame())
    assert (batch_prediction.distances**2).sum() == pytest.approx(result.sse)
    for row in range(3):
        single_prediction = clp.predict(model, generate_people().row(row, named=True))
        assert (list_cluster_names(single_prediction), single_prediction.distances[0]) == (
            [list_cluster_names(result)[row]],
            pytest.approx(batch_prediction.distances[row]),
        )


def test_prediction_ignores_column_order_case_extra_columns_and_id(fitted):
    result, model = fitted
    changed = generate_people().select(
        "lon", "region", pl.col("spend").alias("SPEND"), "lat", "joined", extra=pl.lit("a")
    )
    prediction = clp.predict(model, changed)
    assert list_cluster_names(prediction) == list_cluster_names(result)
    assert prediction.to_frame(distances=True).columns == ["row", "cluster", "distance"]


def test_unseen_and_missing_cells_are_assigned_with_warnings(fitted):
    result, model = fitted
    rows = generate_people().head(3).to_dicts()
    rows[0]["region"], rows[1]["spend"] = "east", "?"
    prediction = clp.predict(model, rows)
    assert list_cluster_names(prediction) == list_cluster_names(result)[:3]
    assert [warning.code for warning in prediction.warnings] == ["W762", "W764"]


@pytest.mark.parametrize(("column", "cell"), [("region", None), ("region", "7"), ("lon", "NA"), ("joined", None)])
def test_single_row_uses_the_stored_column_kinds(fitted, column, cell):
    row = generate_people().row(0, named=True) | {column: cell}
    assert list_cluster_names(clp.predict(fitted[1], row)) == ["vip"]


def test_empty_table_gives_an_empty_prediction(fitted):
    assert clp.predict(fitted[1], generate_people().head(0)).to_frame().shape == (0, 2)


def test_hard_rules_override_distance_and_a_conflict_is_a_contradiction(fitted):
    rows = generate_people().head(2).to_dicts()
    rows[0]["region"], rows[1]["spend"] = "west", 901
    assert [name == "vip" for name in list_cluster_names(clp.predict(fitted[1], rows))] == [False, True]
    with pytest.raises(clp.Contradiction, match="leave no cluster for `p1`"):
        clp.predict(fitted[1], [rows[0], rows[1] | {"region": "west"}])


@pytest.mark.parametrize("objective", ["variance", "medoids"])
def test_soft_rule_penalties_match_the_solve(tmp_path, objective):
    rules = f"""clusters 3\nscale none\nfeatures a, b\nunit 0.7\nminimize {objective}\nseed "p": 0\nseed "q": 1
    label(x, "p") if c(x) > 0 weight 2\nnot label(x, "q") if c(x) < 1 soft\nnot label(x, "p") if c(x) > 1.5"""
    training_data, new_data = (
        dict(zip("abc", np.random.default_rng(s).normal(size=(3, n)), strict=True)) for s, n in [(2, 12), (1, 400)]
    )
    training_data["c"][0] = 0
    result, model = solve_and_load_model(tmp_path, training_data, rules)
    costs = ((np.column_stack([new_data["a"], new_data["b"]])[:, None] - model.prototypes) ** 2).sum(axis=2)
    costs = costs if objective == "variance" else np.sqrt(costs)
    is_p, is_q, c = np.array(result.names) == "p", np.array(result.names) == "q", new_data["c"][:, None]
    costs += 1.4 * ((c > 0) & ~is_p) + 0.7 * ((c < 1) & is_q) + 1e9 * ((c > 1.5) & is_p)
    prediction = clp.predict(model, new_data)
    assert prediction.reassigned_count
    assert np.array_equal(prediction.labels, costs.argmin(axis=1))


def test_single_linkage_model_predicts_concentric_rings(tmp_path):
    def generate_rings(n, shift):
        angles, radii = np.linspace(0, 2 * np.pi, n) + shift, 1 + 3 * (np.arange(n) % 2)
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])

    result, model = solve_and_load_model(tmp_path, generate_rings(600, 0), "clusters 2", method="single")
    for n in (20, 600):
        assert np.array_equal(clp.predict(model, generate_rings(n, 0.1)).labels, result.labels[:n])


@pytest.mark.parametrize("distance", ["euclidean", "cosine", "diagonal", "full"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_saved_model_matches_the_result(tmp_path, distance, form):
    rng = np.random.default_rng(0)
    group = np.arange(90) % 3
    points = rng.random((90, 80)) * (rng.random((90, 80)) < 0.2) + 3 * (np.arange(80) == group[:, None])
    links = {
        "must_link": [(row, row + 3) for row in range(30)],
        "cannot_link": [(row, row + 1) for row in range(30, 60)],
    }
    result, model = solve_and_load_model(
        tmp_path, form(points), f"clusters 3\nscale none\ndistance {distance}", **links
    )
    assert serialize_model(model) == serialize_model(result) == serialize_model(pickle.loads(pickle.dumps(model)))
    prediction = clp.predict(model, form(points))
    assert np.array_equal(prediction.labels, result.labels)
    assert (prediction.distances**2).sum() == pytest.approx(result.sse)


def test_rows_beyond_max_distance_get_a_warning(tmp_path):
    result, model = solve_and_load_model(tmp_path, [0, 1, 2, 10, 11, 12, 50], "clusters 2\nscale none\noutliers 1")
    assert result.labels[-1] == -1
    assert not clp.predict(model, [0, 12]).warnings
    assert [warning.code for warning in clp.predict(model, [0, 14]).warnings] == ["W761"]


def test_version_1_model_is_loaded():
    """These files represent those on users' disks, so they must never be regenerated."""
    for name in ("mixed", "text", "learned"):
        expected = pl.read_csv(MODELS_DIRECTORY / f"{name}_expected.csv", schema_overrides={"cluster": pl.String})
        prediction = clp.predict(MODELS_DIRECTORY / f"{name}.json", MODELS_DIRECTORY / "new.csv")
        assert list_cluster_names(prediction) == expected["cluster"].to_list()
        assert prediction.distances == pytest.approx(expected["distance"].to_numpy())


def list_json_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from list_json_paths(value[key], (*path, key))


@pytest.mark.parametrize("name", ["mixed", "text", "learned"])
def test_corrupted_model_is_rejected_or_gives_finite_distances(tmp_path, name):
    document = json.loads((MODELS_DIRECTORY / f"{name}.json").read_text())
    new_data = pl.read_csv(MODELS_DIRECTORY / "new.csv")
    rejected_count = 0
    for *path, last_key in list(list_json_paths(document))[1:]:
        for invalid_value in (None, -1, "x", [], float("nan")):
            damaged = parent = copy.deepcopy(document)
            for key in path:
                parent = parent[key]
            parent[last_key] = invalid_value
            (tmp_path / "model.json").write_text(json.dumps(damaged))
            try:
                assert np.isfinite(clp.predict(tmp_path / "model.json", new_data).distances).all(), (
                    path,
                    last_key,
                    invalid_value,
                )
            except clp.InputError:
                rejected_count += 1
    assert rejected_count > 100


def test_predict_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    generate_people().write_csv("data.csv")
    Path("rules.clp").write_text(RULES)
    assert main(["solve", "data.csv", "rules.clp", "--method", "search", "--save", "model.json", "-q"]) == 0
    solve_output = capfd.readouterr().out
    assert main(["predict", "model.json", "data.csv"]) == 0
    captured = capfd.readouterr()
    assert captured.out == solve_output
    assert captured.err.startswith("assigned: 60 rows to 3 of 3 clusters")
    assert main(["predict", "model.json", "data.csv", "--keep-columns", "--distances", "-o", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet").columns == [*generate_people().columns, "cluster", "distance"]
    assert main(["predict", "model.json", "data.csv", "-o", "data.csv"]) == 2
