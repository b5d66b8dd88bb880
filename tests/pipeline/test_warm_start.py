"""Warm starts from a previous result."""

import numpy as np
import polars as pl
import pytest

import clp
from tests.support.small_problems import generate_blob_problem

NAMES = np.array(["north", "east", "7", "west"])


def build_tables(row_count):
    problem, truth = generate_blob_problem(row_count, 4, dimensions=6)
    data = pl.DataFrame(problem.points).with_columns(id=pl.format("r{}", pl.int_range(row_count)))
    return data, data.select("id", cluster=pl.Series(NAMES[truth]))


@pytest.mark.parametrize(("row_count", "method"), [(200, "auto"), (20_000, "search"), (200, "pck"), (200, "ward")])
def test_cluster_names_persist_with_added_removed_and_shuffled_rows(row_count, method):
    data, previous = build_tables(row_count)
    result = clp.solve(data[10:], "clusters 4", start=previous[:-20].reverse(), method=method)
    assert result.to_frame().equals(previous[10:])
    assert "ignored 10 rows" in result.notes[-2] and result.notes[-1].endswith("0 rows changed cluster")


@pytest.mark.parametrize("row_count", [200, 20_000])
@pytest.mark.parametrize("k", [3, 6])
def test_cluster_count_may_differ_from_warm_start(row_count, k):
    data, previous = build_tables(row_count)
    result = clp.solve(data, f"clusters {k}", start=previous)
    assert result.k == k and len(set(result.names) & set(NAMES)) == min(k, 4)
    assert result.sse <= 1.05 * clp.solve(data, f"clusters {k}", method="search").sse


def test_new_constraints_override_warm_start():
    data, previous = build_tables(200)
    first, second = previous.filter(cluster="east")["id"][:2]
    third = previous.filter(cluster="west")["id"][0]
    result = clp.solve(data, f'clusters 4\ncannot_link("{first}", "{second}")\nseed "vip": "{third}"', start=previous)
    cluster_of_id = dict(result.to_frame().iter_rows())
    assert cluster_of_id[first] != cluster_of_id[second] and cluster_of_id[third] == "vip"
    assert set(result.names) == {"north", "east", "7", "vip"}


def test_warm_start_with_unknown_ids_is_rejected():
    data, previous = build_tables(50)
    with pytest.raises(clp.InputError, match="the data has no row `xr0`"):
        clp.solve(data, "clusters 4", start=previous.with_columns(id="x" + pl.col("id")))
