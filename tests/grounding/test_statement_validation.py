"""Statements and links tables whose literal interpretation would differ from their intent."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clp
from clp.diagnostics.errors import InputError
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.small_problems import list_constrained_pairs

DATA = {
    "id": ["p", "q", "r", "s"],
    "value": [1.0, 1.1, 1.3, 9.0],
    "discount": ["7%", "50%", "60%", "10%"],
    "Annual Spend": [1, 9, 5, 7],
    "city": ["Oslo", "Rome", "Bern", "Riga"],
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_job(rules, k=2):
    return ground_program(parse_text(rules), to_table(DATA), k=k)


def get_error(rules):
    with pytest.raises(InputError) as raised:
        build_job(rules)
    return raised.value.diagnostic


def get_matching_rows(condition):
    return build_job(f'features value\nlabel(x, "a") if {condition}').problem.label_constraints.rows.tolist()


@pytest.mark.parametrize("column", ["confidence", "weight"])
@pytest.mark.parametrize("marker", ["NaN", "nan", "NA", "N/A", "null", "None", "#N/A"])
@pytest.mark.parametrize("other_cell", ["0.9", ""])
def test_missing_value_marker_does_not_make_a_link_hard(column, marker, other_cell):
    Path("links.csv").write_text(f"a,b,link,{column}\np,q,must,{other_cell}\np,r,must,{marker}\n")
    error = get_error('links from "links.csv"')
    assert (error.code, error.span.line) == ("E213", 3)


def test_parquet_nan_is_rejected_and_null_is_empty():
    links = {"a": ["p", "p"], "b": ["q", "r"]}
    pl.DataFrame(links | {"confidence": [0.9, np.nan]}).write_parquet("links.parquet")
    assert get_error('must_link from "links.parquet"').code == "E213"
    pl.DataFrame(links | {"confidence": [0.9, None]}).write_parquet("links.parquet")
    assert build_job('must_link from "links.parquet"').problem.links.is_hard.tolist() == [False, True]


def test_empty_cell_uses_the_statement_strength_and_unknown_lines_are_not_validated():
    Path("links.csv").write_text("a,b,link,confidence\np,q,must, \np,r,must,90%\np,s,unknown,NaN\nq,s,unknown,0\n")
    assert build_job('links from "links.csv" weight 3').problem.links.weights == pytest.approx([3, 1])


@pytest.mark.parametrize(
    "header",
    ["confidnce", "Confidence (%)", "conf", "confidence_score", "wieght", "weights", "link_weight", "probability"],
)
def test_misnamed_strength_column_is_rejected(header):
    Path("links.csv").write_text(f"a,b,{header}\np,q,0.8\n")
    error = get_error('must_link from "links.csv"')
    assert error.code == "E214" and header in error.message


@pytest.mark.parametrize(("header", "cell"), [("lnk", "different"), ("type", "cannot")])
def test_misnamed_link_column_is_rejected(header, cell):
    Path("links.csv").write_text(f"a,b,{header}\np,q,{cell}\n")
    assert get_error('must_link from "links.csv"').code == "E214"


def test_unrelated_columns_are_ignored():
    Path("links.csv").write_text("a,b,height,line,weight_kg,address,note\np,q,170,4,60,same,seen\n")
    assert build_job('must_link from "links.csv"').problem.links.is_hard.tolist() == [True]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ('sum(value) <= 5 in "small"', ("small",)),
        ('seed "north": "p"\nsize <= 1 in "south"', ("north", "south")),
        ('seed "van1": "p"\nsize <= 1 in "van2"', ("van1", "van2")),
        ('seed "class A": "p"\nsize <= 1 in "class B"', ("class A", "class B")),
        ('size <= 1 in "small"\nnot label("p", "small")', ("small",)),
    ],
)
def test_name_in_a_limit_names_a_cluster(rules, expected):
    problem = build_job(rules).problem
    assert problem.names == expected and problem.limits[0].cluster == len(expected) - 1


def test_help_for_a_misspelled_limit_name_can_be_pasted():
    rules = 'seed "red": "p"\nsize <= 1 in "bed"\n'
    declaration = re.search("add the line `(.*)`", get_error(rules).help)[1]
    problem = build_job(rules + declaration).problem
    assert problem.names == ("red", "bed") and problem.label_constraints.rows.tolist() == [0]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("discount(x) > 50%", [2]),
        ("discount(x) = 7 %", [0]),
        ("discount(x) in (.7e1%, 60.%, -5%)", [0, 2]),
        ("-discount(x) < -50%", [2]),
        ("value(x) * 110% = 1.21", [1]),
        ("value(x) - 1 <= 0.1", [0, 1]),
        ("value(x) / 0.1 = 11", [1]),
        ("value(x) = 1.1 + 0.2", [2]),
        ("value(x) - value(z) = 0.2", [2]),
        ('city(x) in ("Oslo", "oslo")', [0]),
    ],
)
def test_condition_matches_expected_rows(condition, expected):
    assert get_matching_rows(condition) == expected


def test_confidence_accepts_a_percentage():
    assert build_job('must_link("p", "q") confidence 90%').problem.links.weights == pytest.approx([1])


@pytest.mark.parametrize(
    ("condition", "expected_code"),
    [
        ("discount(x) < 50", "E256"),
        ("value(x) > 50%", "E256"),
        ('city(x) != "oslo"', "E255"),
        ('city(x) in ("Rome", "Oslo ")', "E255"),
        ('lower(city(x)) = "OSLO"', "E255"),
        ("value(z) > 5", "E262"),
    ],
)
def test_ambiguous_condition_is_rejected(condition, expected_code):
    assert get_error(f'label(x, "a") if {condition}').code == expected_code


def test_help_for_a_bare_column_can_be_pasted():
    call = get_error('label(row, "vip") if `Annual Spend` > 5').help.partition("write ")[2]
    assert build_job(f'label(row, "vip") if {call} > 5').problem.label_constraints.rows.tolist() == [1, 3]


def test_help_for_an_unused_head_variable_can_be_pasted():
    rule = "different(x, y) if value(x) > 5 "
    condition = re.search("add `(.*)`", get_error(rule).help)[1]
    assert sorted(sorted(pair[:2]) for pair in list_constrained_pairs(build_job(rule + condition).problem)) == [
        [0, 3],
        [1, 3],
        [2, 3],
    ]


@pytest.mark.parametrize(
    ("rules", "expected_lines"),
    [
        ('clusters 1..3\nseed "A": "p"\nseed "B": "q" soft\nmust_link("p", "q", "r", "s")', [2, 3]),
        ('clusters 2..3\nseed "A": "p"\nseed "B": "q" soft\nmust_link("p", "q", "r", "s")', []),
        ('clusters 1..3\nseed "A": "p" soft\nseed "B": "q" soft\nsize >= 3', [2, 3]),
        ('clusters 1..3\nseed "A": "p" soft\nseed "B": "q" soft\nsize >= 5', []),
    ],
)
def test_conflict_cites_the_names_that_exclude_small_cluster_counts(rules, expected_lines):
    conflict = clp.check(DATA, f"{rules}\nfeatures value").conflicts[0]
    assert [fact.place.line for fact in conflict.facts if fact.relation == "name"] == expected_lines
    assert conflict.minimal


def test_symmetric_distances_are_the_mean_of_both_directions():
    matrix = np.arange(16.0).reshape(4, 4) * (1 - np.eye(4))
    np.savetxt("minutes.csv", matrix, delimiter=",")
    rules = 'minimize medoids\ndistances from "minutes.csv"'
    assert get_error(rules).code == "E231"
    assert build_job(rules + " symmetric").problem.distances.tolist() == ((matrix + matrix.T) / 2).tolist()
    matrix[0, 1] = -1
    np.savetxt("minutes.csv", matrix, delimiter=",")
    assert "negative" in get_error(rules + " symmetric").message


def test_distance_labels_are_matched_to_a_column_other_than_the_id():
    Path("minutes.csv").write_text("bern,oslo,riga,rome\n0,1,2,3\n1,0,4,5\n2,4,0,6\n3,5,6,0\n")
    assert build_job('minimize medoids\ndistances from "minutes.csv"').problem.distances[0].tolist() == [0, 5, 1, 4]


def test_relation_values_that_differ_only_in_case_are_reported():
    Path("orders.csv").write_text("customer,product\np,piano\nq,Piano\nr,piano\n")
    job = build_job('relation bought from "orders.csv"\nsame(x, y) if bought(x, p) and bought(y, p)')
    assert [warning.code for warning in job.warnings] == ["W442"]


def test_help_for_text_in_a_confidence_column_applies_to_links_tables():
    Path("links.csv").write_text("a,b,confidence\np,q,0.9\np,r,0.8\np,s,high\n")
    assert get_error('must_link from "links.csv"').help == "write a number in each of these cells"
