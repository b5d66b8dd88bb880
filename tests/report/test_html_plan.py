"""The sections of the HTML report on members, loads and unmet wishes, and the index of the search box."""

import base64
import json
import zlib

import pytest

import clp
from clp.report.html import search
from tests.support.html_reports import list_table_cells, parse_report

GUESTS = {"id": list("abcde"), "age": [30, 40, 8, None, None], "party": ["p", "q", "r", "s", "p"]}
RULES = """clusters 2
features none
seed "head": "a", "b", "c"
seed "side": "d", "e"
size >= 2
size <= 2 weight 3
size <= 4 in "side"
mean(age(x) if not missing(age(x))) <= 35
share(x if party(x) = "p") <= 50%
same("a", "d") weight 2
different("a", "b") soft
same("a", "c") soft
"""


@pytest.fixture(scope="module")
def result():
    return clp.solve(GUESTS, RULES, method="search")


def test_members_replace_the_plot(result):
    root = parse_report(result)
    assert root.find(".//svg") is None
    cards = root.findall(".//div[@class='card']")
    members = {"".join(card.find("h3/b").itertext()): [item.text for item in card.iter("li")] for card in cards}
    assert members == {"head": ["a", "b", "c"], "side": ["d", "e"]}
    assert [item.text for item in root.findall(".//li[@class='unmet']")] == ["a", "b", "d"]


def test_loads_have_the_tightest_bounds(result):
    root = parse_report(result)
    assert list_table_cells(root, "loads") == [
        ["head", "3 (exactly 2)", "26 (at most 35)", "33.3% (at most 50%)"],
        ["side", "2 (exactly 2)", "no values", "50% (at most 50%)"],
    ]
    assert [amount.text for amount in root.findall(".//section[@id='loads']//b[@class='violation']")] == ["3"]


def test_unmet_wishes_sum_to_the_penalty(result):
    rows = list_table_cells(parse_report(result), "unmet-wishes")
    assert [row[:2] for row in rows] == [
        ["size <= 2 weight 3", ""],
        ["a with d", "head and side"],
        ["a apart from b", "head"],
    ]
    assert sum(float(row[-1]) for row in rows) == result.penalty


def test_search_index_is_limited_with_a_note(result, monkeypatch):
    monkeypatch.setattr(search, "_MAX_INDEXED_ROWS", 4)
    box = parse_report(result).find(".//search")
    assert json.loads(zlib.decompress(base64.b64decode(box.get("data-index"))))["ids"] == list("abcd")
    assert box.findtext("p") == "The search covers the first 4 of the 5 rows."


def test_every_member_of_many_uneven_clusters_is_listed():
    names = [f"table {max(row - 119, 0)}" for row in range(200)]
    result = clp.solve({"id": range(200)}, "clusters 81\nfeatures none", seeds=names, method="search", effort=0.01)
    assert [item.text for item in parse_report(result).iter("li")] == list(map(str, range(200)))
