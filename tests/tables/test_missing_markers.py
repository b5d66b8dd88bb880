"""Markers such as `NA` in columns that identify rows or groups."""

import numpy as np
import pytest

import clp
from clp.analysis.scoring.partition import read_partition
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table

SAME_KEY = "same(x, y) if key(x) = key(y)\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def ground_keys(keys, rules, ids="abcdef"):
    data = {"id": list(ids)[: len(keys)], "spend": np.arange(len(keys)), "key": keys}
    return ground_program(parse_text(rules), to_table(data), k=3)


def count_matched_rows(keys, rules):
    return ground_keys(keys, rules).rule_stats[0].row_count


@pytest.mark.parametrize("marker", ["NA", "N/A", "NULL", "null", "#N/A", "NaN", "<NA>", "\\N"])
@pytest.mark.parametrize("rule", [SAME_KEY, "same(x, y) if lower(key(x)) = lower(key(y))"])
def test_markers_are_not_equal_keys(marker, rule):
    assert count_matched_rows(["h1", "h1", marker, marker, "h2"], rule) == 2


def test_markers_are_not_different_keys_and_are_missing():
    keys = ["h1", "h2", "NA", "NULL"]
    assert count_matched_rows(keys, "different(x, y) if key(x) != key(y)") == 2
    assert count_matched_rows(keys, 'label(x, "unknown") if missing(key(x))') == 2
    assert count_matched_rows(keys, 'label(x, "unknown") if key(x) = "NA"') == 1


def test_names_that_resemble_markers_are_values():
    assert count_matched_rows(["Nan", "Nan", "Null", "Null", "Nat", "Nat"], SAME_KEY) == 6


@pytest.mark.parametrize(("marker", "other"), [("NA", "US"), ("NA", "EMEA"), ("None", "mild"), ("na", "de")])
def test_ambiguous_marker_needs_a_missing_statement(marker, other):
    keys = [other, other, marker, marker]
    with pytest.raises(clp.InputError, match="E451"):
        ground_keys(keys, SAME_KEY)
    assert count_matched_rows(keys, SAME_KEY + f'missing "{marker}"') == 2
    assert count_matched_rows(keys, SAME_KEY + 'missing ""') == 4


def test_marker_in_seed_column_names_no_cluster_unless_the_rules_do():
    keys = ["low", "NA", "NULL", "high"]
    problem = ground_keys(keys, "seeds from key").problem
    assert (problem.names, problem.label_constraints.rows.tolist()) == (("low", "high"), [0, 3])
    assert ground_keys(keys, 'seeds from key\nseed "NA": "b"').problem.names == ("low", "NA", "high")


def test_markers_in_relations_match_nothing(working_directory):
    (working_directory / "homes.csv").write_text("person,home\na,h1\nb,h1\nc,NA\nd,NA\nNA,h1\n")
    rules = 'relation lives from "homes.csv"\nsame(x, y) if lives(x, home) and lives(y, home)'
    assert count_matched_rows(list("pqrs"), rules) == 2


def test_marker_in_links_table_is_blank_unless_it_is_an_id(working_directory):
    (working_directory / "links.csv").write_text("a,b,link\nUS,NA,must\nUS,DE,NA\n")
    job = ground_keys(list("pqr"), 'links from "links.csv"', ["US", "NA", "DE"])
    assert (job.problem.links.lines.tolist(), [warning.code for warning in job.warnings]) == ([2], ["W201"])
    with pytest.raises(clp.InputError, match="E203"):
        ground_keys(list("pqr"), 'links from "links.csv"', ["US", "FR", "DE"])


def test_marker_in_truth_file_is_unlabeled(working_directory):
    (working_directory / "truth.csv").write_text("id,truth\na,low\nb,NA\nc,NULL\nd,high\n")
    partition = read_partition(ground_keys(list("pqrs"), ""), "truth.csv", ("truth",))
    assert (partition.names, partition.labels.tolist()) == (("low", "high"), [0, -1, -1, 1])


def test_marker_is_not_an_id_unless_it_is_among_codes():
    assert ground_keys(list("pqr"), "", ["US", "NA", "DE"]).row_ids.get_id(1) == "NA"
    with pytest.raises(clp.InputError, match="E425"):
        ground_keys(list("pqr"), "", ["p01", "NA", "p03"])


def test_no_break_space_equals_a_space_in_keys():
    assert count_matched_rows(["Elm St", "Elm\u00a0St", "Oak St"], SAME_KEY) == 2
