"""Numbers and dates that Parquet files store as text, on Dask workers."""

import polars as pl
import pytest

import clp
from tests.distributed.test_solve import client  # noqa: F401
from tests.support.goldens import assert_golden

AMBIGUOUS = {"price": ["1.200", "1.300"], "joined": ["01/12/2024", "02/12/2024"]}
DECIMAL_COMMA = {"price": ["12,5", "15,5"], "joined": ["20/01/2024", "21/01/2024"]}
DECIMAL_POINT = {"price": ["12.5", "15.5"], "joined": ["01/20/2024", "01/21/2024"]}


@pytest.fixture
def write_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_directory(name, *parts):
        (tmp_path / name).mkdir()
        for index, columns in enumerate(parts):
            pl.DataFrame(columns).write_parquet(tmp_path / name / f"part-{index}.parquet")
        return name

    return write_directory


def test_all_parts_share_one_format(write_parts, client):  # noqa: F811
    data = write_parts("data", AMBIGUOUS, DECIMAL_COMMA)
    expected = clp.solve(data, k=2, method="search")
    result = clp.solve(data, k=2, scheduler=client, save="model.json")
    assert [feature.mean for feature in result.job.features.fitted_features] == [
        pytest.approx(feature.mean) for feature in expected.job.features.fitted_features
    ]
    for new in (write_parts("ambiguous", AMBIGUOUS), write_parts("other_locale", AMBIGUOUS, DECIMAL_POINT)):
        distances = clp.predict("model.json", new, scheduler=client).distances
        assert distances == pytest.approx(clp.predict(expected, new).distances)


def test_parts_with_different_formats_are_rejected(write_parts, client):  # noqa: F811
    with pytest.raises(clp.InputError) as raised:
        clp.solve(write_parts("data", DECIMAL_POINT, DECIMAL_COMMA), k=2, scheduler=client)
    assert_golden("E452_formats_differ", f"{raised.value}\n")
