"""Frames, Arrow tables and Parquet files keep their index, their column types and all their rows."""

import datetime
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
lazy import dask.dataframe as dd

from clp.api.output_files import OutputFiles
from clp.diagnostics.errors import InputError
from clp.distributed.partitions import PartitionedTable
from clp.tables.readers import read_table, to_table
from tests.support.goldens import assert_golden

READERS = pytest.mark.parametrize("read", [read_table, PartitionedTable])


def get_texts(table):
    return {name: table.get_column(name).texts.to_list() for name in table.names}


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


@pytest.fixture(params=["pandas", "arrow", "parquet", "dask"])
def convert_frame(request, tmp_path):
    def convert(frame):
        if request.param in ("pandas", "arrow"):
            return to_table(frame if request.param == "pandas" else pa.Table.from_pandas(frame))
        frame.to_parquet(tmp_path / "t.parquet", row_group_size=2)
        return (read_table if request.param == "parquet" else PartitionedTable)(tmp_path / "t.parquet")

    return convert


@pytest.mark.parametrize("labels", [[1, 2, 3], [30, 20, 10], [5, 1, 9], ["a", "b", "c"]])
@pytest.mark.parametrize("name", ["id", "customer"])
def test_named_index_is_an_index_column(convert_frame, name, labels):
    table = convert_frame(pd.DataFrame({name: labels, "x": [7, 8, 9]}).set_index(name))
    assert table.names == (name, "x")
    assert get_texts(table) == {name: list(map(str, labels)), "x": ["7", "8", "9"]}
    assert table.index_names == {name}


def test_multi_index_levels_are_index_columns(convert_frame):
    table = convert_frame(pd.DataFrame({"a": [1, 1], "b": [1, 2], "x": [7, 8]}).set_index(["a", "b"]))
    assert (table.names, table.index_names) == (("a", "b", "x"), {"a", "b"})


def test_default_index_adds_no_column(convert_frame):
    assert convert_frame(pd.DataFrame({"x": [7, 8, 9]})).names == ("x",)


def test_index_that_is_also_a_column_stays_a_feature(convert_frame):
    table = convert_frame(pd.DataFrame({"x": [7, 3, 9]}).set_index("x", drop=False))
    assert set(table.names) - table.index_names == {"x"}


def test_numeric_categorical_is_a_category(convert_frame):
    column = convert_frame(pd.DataFrame({"store": pd.Categorical([10, None, 20])})).get_column("store")
    assert (column.kind, column.texts.to_list()) == ("text", ["10", None, "20"])


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame({"store": pl.Series(["10", "20"], dtype=pl.Enum(["10", "20"]))}),
        pl.DataFrame({"store": pl.Series(["10", "20"], dtype=pl.Categorical)}),
        pa.table({"store": pa.array([10, 20]).dictionary_encode()}),
    ],
)
def test_enum_and_dictionary_are_categories(data):
    assert to_table(data).get_column("store").kind == "text"


def test_period_interval_and_uuid_columns(convert_frame):
    keys = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    columns = {"month": pd.period_range("2020-01", periods=2, freq="M"), "band": pd.interval_range(0, 2), "key": keys}
    assert get_texts(convert_frame(pd.DataFrame(columns))) == {
        "month": ["2020-01-01", "2020-02-01"],
        "band": ["(0, 1]", "(1, 2]"],
        "key": list(map(str, keys)),
    }


def test_cut_column_is_a_category():
    column = to_table(pd.DataFrame({"band": pd.cut([1, 7, 20], [0, 5, 10])})).get_column("band")
    assert column.texts.to_list() == ["(0, 5]", "(5, 10]", None]


@READERS
def test_dask_index_is_an_index_column(tmp_path, read):
    frame = dd.from_pandas(pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5]}), npartitions=2)
    frame.to_parquet(tmp_path / "rows")
    table = read(tmp_path / "rows")
    assert set(table.names) - table.index_names == {"x"}
    assert to_table(frame).names == ("x",)


@READERS
def test_hive_partitions_are_columns(tmp_path, read):
    root = tmp_path / "outer=1"
    write_part(root / "year=2023/city=New%20York/day=2023-01-31/0.parquet", x=[1, 2])
    write_part(root / "year=2024/city=__HIVE_DEFAULT_PARTITION__/day=2024-01-31/0.parquet", x=[3])
    assert get_texts(read(root)) == {
        "x": ["1", "2", "3"],
        "year": ["2023", "2023", "2024"],
        "city": ["New York", "New York", None],
        "day": ["2023-01-31", "2023-01-31", "2024-01-31"],
    }
    assert read_table(root).to_frame().row(0) == (1, 2023, "New York", datetime.date(2023, 1, 31))


@READERS
def test_symlinked_directories_are_read_once(tmp_path, read):
    write_part(tmp_path / "rows/b/0.parquet", x=[1])
    write_part(tmp_path / "external/0.parquet", x=[2])
    for name, target in {"a": "rows/b", "c": "external", "cycle": "rows"}.items():
        (tmp_path / "rows" / name).symlink_to(tmp_path / target)
    assert get_texts(read(tmp_path / "rows")) == {"x": ["1", "2"]}
    with pytest.raises(InputError, match="E460"):
        OutputFiles([tmp_path / "rows"], output=tmp_path / "external/0.parquet")


def test_dangling_symlink_is_an_error(tmp_path):
    write_part(tmp_path / "0.parquet", x=[1])
    (tmp_path / "2024").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match=r"E401.*2024"):
        read_table(tmp_path)


@READERS
@pytest.mark.parametrize("dtype", [pl.Null, pl.Float64])
@pytest.mark.parametrize("null_part", [0, 1])
def test_all_null_column_takes_the_type_of_other_parts(tmp_path, read, dtype, null_part):
    write_part(tmp_path / f"{null_part}.parquet", x=[1], city=pl.Series([None], dtype=dtype))
    write_part(tmp_path / f"{1 - null_part}.parquet", x=[2], city=["Oslo"])
    assert get_texts(read(tmp_path))["city"] == (["Oslo", None] if null_part else [None, "Oslo"])


@READERS
@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("subdirectory", ["", "year=2024"])
def test_transactional_tables_are_rejected(tmp_path, monkeypatch, read, log, subdirectory):
    monkeypatch.chdir(tmp_path)
    write_part(tmp_path / "rows/year=2024/0.parquet", x=[1])
    (tmp_path / "rows" / log).parent.mkdir()
    (tmp_path / "rows" / log).touch()
    with pytest.raises(InputError, match="E416") as raised:
        read(f"rows/{subdirectory}")
    if log.startswith("_delta_log") and not subdirectory:
        assert_golden("E416_delta_table", f"{raised.value}\n")


def test_range_index_lost_by_partitioning_is_an_error():
    table = pa.Table.from_pandas(pd.DataFrame({"x": [7, 8, 9]}, pd.RangeIndex(1, 4, name="id")))
    with pytest.raises(InputError) as raised:
        to_table(table.slice(1))
    assert_golden("E417_unsaved_index", f"{raised.value}\n")
