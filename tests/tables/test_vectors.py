"""Large numeric tables: vector columns, Parquet directories, copy counts and the memory check."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clp
from clp.dataset.feature_encoding import FeatureRequest
from clp.features.encode import encode_table
from clp.features.fit import build_features
from clp.runtime.memory import get_available_memory
from clp.tables import memory_check, readers
from clp.tables.readers import read_table, to_table

ARRAY = np.random.default_rng(0).random((3000, 100), np.float32)
FORMS = {
    "array": lambda: ARRAY,
    "columns": lambda: pl.DataFrame(ARRAY),
    "pandas": lambda: pd.DataFrame(ARRAY),
    "polars arrays": lambda: pl.DataFrame({"emb": ARRAY}),
    "polars lists": lambda: pl.DataFrame({"emb": ARRAY}).select(pl.col("emb").arr.to_list()),
    "pandas lists": lambda: pd.DataFrame({"emb": list(ARRAY)}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cosine", [False, True])
def test_every_input_type_gives_the_same_points_with_one_copy(form, cosine):
    original = ARRAY.copy()
    table = to_table(FORMS[form]())
    build_features(to_table(ARRAY[:10]))  # resolves the lazy imports, which are not part of the peak
    tracemalloc.start()
    features = build_features(table, is_cosine=cosine)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    float64_array = ARRAY.astype(float)
    expected = (
        float64_array / np.linalg.norm(float64_array, axis=1)[:, None]
        if cosine
        else (float64_array - float64_array.mean(axis=0)) / float64_array.std(axis=0)
    )
    assert features.points.dtype == np.float32 and np.allclose(features.points, expected, atol=1e-6)
    assert peak < 1.9 * ARRAY.nbytes
    assert np.array_equal(encode_table(table, features.encoding), features.points)
    assert np.array_equal(ARRAY, original)


def test_vector_column_is_selected_by_name_and_written_unchanged():
    frame = pl.DataFrame({"Emb": [[0.0, 1.0], None, [8.0, None], [9.0, 9.0]], "age": [1, 2, 3, 5]})
    points = build_features(to_table(frame), [FeatureRequest(("emb",), multiplier=2)], scale="none").points
    assert points == pytest.approx(2 * np.array([[0, 1], [17 / 3, 5], [8, 5], [9, 9]]))
    result = clp.solve(frame, "clusters 2\nignore emb", method="search")
    assert result.job.features.names == ("age",)
    assert result.to_frame(keep_columns=True).select(frame.columns).equals(frame)
    with pytest.raises(clp.InputError, match="E434"):
        clp.solve(pl.DataFrame({"ragged": [[1.0], [2.0, 3.0]]}), k=2)


def test_directory_is_read_in_order_and_never_overwritten(tmp_path):
    for part in (10, 9):
        frame = pl.DataFrame({"a": [part + 0.0, part + 0.5], "b": ["x", "y"]})
        frame.select(sorted(frame.columns, reverse=part == 10)).write_parquet(tmp_path / f"part-{part}.parquet")
    assert read_table(tmp_path).get_column("a").numbers.tolist() == [9, 9.5, 10, 10.5]
    with pytest.raises(clp.InputError, match="E460"):
        clp.solve(tmp_path, k=2, output=tmp_path / "part-9.parquet")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.npy", "t.parquet", "."])
def test_table_larger_than_memory_is_rejected(tmp_path, monkeypatch, name):
    frame = pl.DataFrame(ARRAY.reshape(-1, 20).astype(float))
    writers = {
        "t.csv": frame.write_csv,
        "t.csv.gz": lambda path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
        "t.npy": lambda path: np.save(path, frame.to_numpy()),
    }
    writers.get(name, frame.write_parquet)(tmp_path / ("t.parquet" if name == "." else name))
    monkeypatch.setattr(readers, "LARGE_FILE_THRESHOLD", 1 << 16)
    monkeypatch.setattr(memory_check, "_NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(memory_check, "get_available_memory", lambda: 6 * frame.estimated_size())
    assert read_table(tmp_path / name).n_rows == len(frame)
    monkeypatch.setattr(memory_check, "get_available_memory", lambda: 1.5 * frame.estimated_size())
    with pytest.raises(clp.InputError, match="E413"):
        read_table(tmp_path / name)


def test_available_memory_is_in_a_plausible_range():
    assert 1e6 < get_available_memory() < 1e15
