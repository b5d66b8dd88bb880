"""`seeds from "FILE"`, and the arguments `seeds=` and `links=`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clp

TABLE = {"id": list("abcdef"), "x": [0.0, 1, 2, 10, 11, 12]}
RULES = "clusters 2\ndistance euclidean"


def list_seeds(job):
    constraints = job.problem.label_constraints
    names = [job.problem.names[cluster] for cluster in constraints.clusters]
    return list(zip(constraints.rows.tolist(), names, strict=True))


@pytest.mark.parametrize(
    "seeds",
    [
        [None, "7", None, None, "8", None],
        np.array([-1, 7, -1, -1, 8, -1]),
        np.array([np.nan, 7, np.nan, np.nan, 8, np.nan]),
        pd.Series([None, 7, None, None, 8, None]),
        {"b": 7, "e": 8, "a": None},
        pl.DataFrame({"cluster": [7, 8], "id": ["b", "e"]}),
    ],
)
def test_forms_of_seeds_argument_are_equivalent(seeds):
    assert list_seeds(clp.check(TABLE, RULES, seeds=seeds).job) == [(1, "7"), (4, "8")]


def test_mapping_keys_are_row_numbers_without_ids():
    result = clp.solve(np.array(TABLE["x"]), RULES, seeds={0: "low", 5: "high"}, method="search")
    assert [result.names[label] for label in result.labels] == ["low"] * 3 + ["high"] * 3


@pytest.mark.parametrize("seeds", [{}, [None] * 6])
def test_empty_seeds_add_no_constraints(seeds):
    assert list_seeds(clp.check(TABLE, RULES, seeds=seeds).job) == []


def test_seed_file_has_weights_per_line_and_ignores_blank_clusters(tmp_path):
    (tmp_path / "seeds.csv").write_text("id,cluster,weight\na,low,\nb,,\nf,high,2\n")
    job = clp.check(TABLE, f'{RULES}\nseeds from "{tmp_path / "seeds.csv"}"').job
    assert list_seeds(job) == [(0, "low"), (5, "high")]
    assert job.problem.label_constraints.weights.tolist() == [np.inf, 2]


def test_conflicting_seeds_cite_their_lines(tmp_path):
    (tmp_path / "seeds.csv").write_text("id,cluster\na,low\nf,high\na,high\n")
    with pytest.raises(clp.Contradiction, match=r"seeds\.csv:4"):
        clp.solve(TABLE, RULES, seeds=tmp_path / "seeds.csv")


def test_every_function_takes_seeds_and_links():
    links = pl.DataFrame({"a": ["a", "e"], "b": ["d", "f"], "link": ["must", "cannot"], "weight": [None, 0.01]})
    options = {"seeds": {"a": "low"}, "links": links}
    result = clp.solve(TABLE, RULES, method="search", **options)
    assert result.labels[0] == result.labels[3] == result.names.index("low")
    results = [
        clp.check(TABLE, RULES, **options),
        clp.audit(TABLE, RULES, **options),
        clp.score(TABLE, RULES, result, **options),
        clp.why(TABLE, RULES, "a", clusters=result, **options).clustering,
        clp.tree(TABLE, RULES, **options).result,
    ]
    for function_result in results:
        assert len(function_result.job.problem.links) == 2 and list_seeds(function_result.job) == [(0, "low")]
