"""For any table, `clp init` writes a program that grounds unchanged and with any one of its suggestions."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clp
from clp.cli import main
from clp.grounding.ground_program import ground_program
from clp.syntax import nodes
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.paths import REPOSITORY_ROOT

EXAMPLES = sorted((REPOSITORY_ROOT / "examples").glob("*/data.csv"))
SUGGESTION = re.compile(r"(?m)^# ((?:must_link|cannot_link|seed|same|share|size)[ (].*)")
SPECIAL_STRINGS = [
    'a"b', "a'b", "a`b", "a#b", "a*", "*", "a,b", "a b", "a\\", "“a”", "not", "soft", "if", "and", "weight", "x", "y",
    "same", "must-link", "distance", "abs", "missing", "true", "text", "1a", "2024-01-05", "é", "=1+1",
    "a\tb", "a\x1b[2J", 'a\ninclude "other.clp"', 'a\rinclude "other.clp"', "a\u2028b", '")\nclusters 9 #',
]  # fmt: skip


def ground_template(data):
    """Assert that the generated program and each suggestion ground on `data`, and return its text and job."""
    table = to_table(data)
    text = clp.init(data)
    program = parse_text(text)
    assert all(isinstance(statement, nodes.SettingNode | nodes.FeatureListNode) for statement in program.statements)
    assert all(line.isprintable() for line in text.split("\n"))
    assert SUGGESTION.search(text)
    for suggestion in SUGGESTION.findall(text):
        assert "W260" not in [warning.code for warning in ground_program(parse_text(text + suggestion), table).warnings]
    return text, ground_program(program, table)


@pytest.mark.parametrize("data", EXAMPLES, ids=lambda path: path.parent.name)
def test_template_grounds_for_every_example_table(data):
    _, job = ground_template(data)
    assert job.problem.k == 3 and job.row_ids.ids is not None


@pytest.mark.parametrize("special_string", SPECIAL_STRINGS)
def test_special_strings_in_names_and_cells_are_escaped(special_string):
    numbers, cells = np.arange(12.0) ** 2, [special_string + "!", "other"] * 6
    assert ground_template({special_string: numbers, "a1": -numbers})[1].problem.points.shape == (12, 2)
    assert ground_template({"n": numbers, special_string: cells})[1].problem.points.shape == (12, 3)
    ground_template({"n": numbers, special_string: [f"{special_string}{row}!" for row in range(12)]})
    ground_template({"id": [f"{row}{special_string}!" for row in range(12)], "n": numbers, "kind": cells})


def test_column_roles_are_inferred():
    rows = range(40)
    text, _ = ground_template(
        {
            "customer": [f"c{row}" for row in rows],
            "Latitude": [50 + row / 99 for row in rows],
            "Longitude": [4 + row % 7 / 9 for row in rows],
            "zip": [1000 + row % 5 for row in rows],
            "twins": ["a", "a", "b", "b", "c", "c", *[None] * 34],
            "review": [f"this is review number {row}" for row in rows],
            "country": ["nl"] * 40,
        }
    )
    assert re.findall(r"(?m)^(?:id|features) .*?(?=  |$)", text) == [
        "id customer",
        "features location(Latitude, Longitude)",
    ]
    assert "add text(review)" in text and "same(x, y) if zip(x) = zip(y)" in text


def test_warnings_about_the_table_become_comments():
    text, _ = ground_template({"plan": ["gold", "Gold", "basic"] * 4})
    assert "#   `gold` and `Gold` count as different values of `plan`" in text


def test_wide_table_uses_every_column():
    assert ground_template(np.random.default_rng(0).normal(size=(20, 300)))[1].problem.points.shape == (20, 300)


def test_init_command_writes_a_solvable_program_and_does_not_overwrite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"size": [1.5, 2, 9, 9.5], "Postal Code": list("aabb")}).write_csv("data.csv")
    assert main(["init", "data.csv", "-k", "2", "-o", "rules.clp"]) == 0
    original_text = Path("rules.clp").read_text()
    assert main(["init", "data.csv", "-o", "rules.clp"]) == 2 and Path("rules.clp").read_text() == original_text
    assert clp.solve("data.csv", "rules.clp", method="search").labels.tolist() == [0, 0, 1, 1]
