"""Every snippet of the language reference is solved, and every form in its tables is grounded."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clp
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import read_table
from tests.support.manual import read_language_reference

PAGE = read_language_reference()


def list_table_examples(column_name):
    """Return the code spans in the first column of the reference's table whose first header is `column_name`."""
    table = re.search(rf"^\| {column_name} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1]
    return [code for line in table.splitlines() for code in re.findall("`([^`]+)`", line.split("|")[1])]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, ids = np.random.default_rng(0), [f"c{row}" for row in range(1, 13)]
    spend = np.array([50, 80, 90, 400, 9500, 700, 650, 3000, 9900, 2800, 3100, 60])
    columns = {
        "id": ids,
        "customer": ids,
        "spend": spend,
        "visits": [1, 1, 2, 4, 9, 5, 5, 7, 12, 7, 8, 1],
        "region": ["north", "east", "south", "north"] * 3,
        "household": ["h1", "h1", "h2", "h3", "h4", None, "h5", "h6", "h4", None, "h7", "h8"],
        "joined": [f"2024-01-{day:02}" for day in range(1, 13)],
        "Postal Code": ["02134", "10001"] * 6,
        "lat": 48 + rng.random(12) / 5,
        "lon": 2 + rng.random(12) / 5,
        "emb_1": rng.random(12),
        "emb_2": rng.random(12),
        "notes": ["Urgent: call", None, "none"] * 4,
        "review": ["late again", "late and cold", "good food", "good and quick"] * 3,
        "plan": ["a", "b"] * 6,
        "active": ["yes", "no", None] * 4,
        "referrer": [None, *ids[:-1]],
        "segment": ["low", *[None] * 11],
    }
    pl.DataFrame(columns).write_csv("data.csv")
    np.savetxt("distances.csv", np.abs(spend[:, None] - spend), delimiter=",")
    files = dict(re.findall(r"```csv (\S+)\n(.*?)```", PAGE, re.DOTALL)) | {
        "shared.clp": 'must_link("c1", "c12")\n',
        "labels.csv": "id,cluster\nc1,low\n",
        "together.csv": "a,b\nc10,c11\n",
        "apart.csv": "a,b\nc1,c9\n",
        "orders.csv": "customer,product,amount\nc5,piano,4000\nc9,piano,900\nc2,pen,\n",
        "referrals.csv": "from,to\nc1,c2\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("snippet", re.findall(r"```clp\n(.*?)```", PAGE, re.DOTALL), ids=lambda text: text[:30])
def test_snippet_solves_without_warnings(snippet):
    k = None if snippet.startswith("clusters") else 4
    result = clp.solve("data.csv", snippet, k=k, method="auto" if "medoids" in snippet else "search")
    assert len(set(result.labels) - {-1}) == (k or len(result.clusters)) > 1
    assert [warning.code for warning in result.warnings] == []


def build_job(text, k=2):
    return ground_program(parse_text(text), read_table("data.csv"), k=k)


@pytest.mark.parametrize("setting", list_table_examples("Statement") + list_table_examples("Objective"))
def test_setting_grounds_without_warnings(setting):
    companions = {"distances": "minimize medoids", "fixed": 'clusters from "stores.csv"\nfeatures spend, visits'}
    lines = [setting, *(companions[word] for word in setting.split() if word in companions)]
    job = build_job("\n".join(lines), k=None if "fixed" in setting else 4)
    assert job.problem.n_rows == 12 and not job.warnings


@pytest.mark.parametrize("statement", list_table_examples("Constraint") + list_table_examples("Declaration"))
def test_indexed_statement_grounds(statement):
    assert build_job(statement, k=4).problem.n_rows == 12


@pytest.mark.parametrize("text", list_table_examples("Limit"))
def test_limit_grounds_without_warnings(text):
    job = build_job(text)
    assert len(job.problem.limits) + len(job.problem.global_constraints) == 1 and not job.warnings


@pytest.mark.parametrize("condition", list_table_examples("Condition"))
def test_condition_matches_some_pairs(condition):
    assert 0 < build_job(f"same(x, y) if {condition} and x != y").rule_stats[0].pair_count < 66


@pytest.mark.parametrize("value", list_table_examples("Value"))
def test_value_equals_itself_for_all_pairs(value):
    job = build_job(f"features location(lat, lon)\nsame(x, y) if {value} = {value} and x != y")
    assert job.rule_stats[0].pair_count == 66
