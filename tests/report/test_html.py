"""The HTML report, read by a parser and by a browser."""

import io
import json
import re

import numpy as np
import pytest

import clp
from clp.report.html.page import render_page
from tests.support.browser import CHROMIUM, start_browser
from tests.support.html_reports import list_table_cells, parse_report
from tests.support.paths import PEOPLE_CSV
from tests.support.shapes import build_grid_cells, write_geojson_file

HTML_PAYLOAD = "</script><b id=injected>&lt;</b><img src=x>"
CONFLICTING_RULES = """clusters 3
features age, income
same(x, y) if household(x) = household(y)
must_link("bo", "cy")
cannot_link("ann", "di")
seed "old": "ida"
seed "young": "jo"
"""

LAYOUT_SCRIPT = """{
  const findVisible = (query) => [...document.querySelectorAll(query)].filter(
    (element) => element.getBoundingClientRect().width + element.getBoundingClientRect().height > 0);
  const boxes = findVisible('.cluster-names text').map((element) => element.getBBox());
  const measurements = {
    overflow: document.documentElement.scrollWidth > document.documentElement.clientWidth,
    injected: document.querySelectorAll('#injected, img').length,
    rows: findVisible('.rows circle, .cells path, .card li').length,
    highlights: findVisible('.overlay > *, .moves .ring').length,
    isSideBySide: findVisible('.columns').map(
      (e) => e.firstChild.getBoundingClientRect().right <= e.lastChild.offsetLeft),
    overlappingNames: boxes.filter((a) => boxes.some((b) => a !== b && a.x < b.x + b.width && b.x < a.x + a.width
      && Math.abs(a.y - b.y) < 0.8 * a.height)).length,
  };
  document.querySelectorAll('.plot input').forEach((checkbox) => checkbox.click());
  ({...measurements, hidden: findVisible('.overlay > *, .moves > *').length == 0});
}"""
SEARCH_SCRIPT = """new Promise((resolve) => {
  new MutationObserver(resolve).observe(document.querySelector('.matches'), {childList: true});
  Object.assign(document.querySelector('search input'), {value: QUERY}).dispatchEvent(new Event('input'));
}).then(() => {
  document.querySelector('search input').dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'}));
  return {
    matches: [...document.querySelector('.matches').children].map((element) => element.textContent),
    members: [...document.querySelectorAll('li.found')].map((element) => element.textContent),
    pinned: [...document.querySelectorAll('.pin.found')].map((pin) => {
      const tip = new DOMPoint().matrixTransform(pin.getScreenCTM());
      return document.elementFromPoint(tip.x, tip.y).textContent;
    }),
    injected: document.querySelectorAll('#injected, img').length,
  };
})"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with start_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def open_report(browser, directory, subject):
    (path := directory / "report.html").write_text(render_page(subject), encoding="utf-8")
    browser.open_page(path)
    assert [event["request"]["url"] for event in browser.list_events("Network.requestWillBeSent")] == [path.as_uri()]
    assert browser.list_events("Log.entryAdded") + browser.list_events("Runtime.exceptionThrown") == []


def search_report(browser, query):
    return browser.evaluate_script(SEARCH_SCRIPT.replace("QUERY", json.dumps(query)))


def build_payload_table():
    ids = [f"{HTML_PAYLOAD}{row}" for row in range(6)]
    return {"id": ids, HTML_PAYLOAD: [0, 1, 2, 50, 51, 52], "kind": [HTML_PAYLOAD] * 3 + ["plain"] * 3}, [
        f'"{name}"' for name in ids
    ]


def build_payload_subjects():
    table, ids = build_payload_table()
    soft = f'clusters 2\nseed "{HTML_PAYLOAD}": {ids[0]}\nmust_link({ids[0]}, {ids[5]}) weight 0.001'
    hard = f"{soft}\nsame(x, y) if kind(x) = kind(y)\ncannot_link({ids[0]}, {ids[1]})"
    return [clp.solve(table, soft, method="search"), clp.check(table, hard), clp.audit(table, hard)]


def test_result_page_shows_rows_violations_and_costs():
    rules = 'clusters 3\nfeatures age, income\nmust_link("ann", "jo") weight 0.01\nseed "young": "bo"\n'
    rules += "sum(age(x) if not missing(age(x))) <= 400"
    report_buffer = io.BytesIO()
    result = clp.solve(PEOPLE_CSV, rules, method="search", report=report_buffer)
    assert report_buffer.getvalue().decode() == render_page(result)
    root = parse_report(result)
    assert len(root.findall(".//g[@class='rows']/circle")) == 12
    [violated_link] = root.findall(".//g[@class='overlay']/line")
    assert violated_link.findtext("title").endswith(":3: ann and jo")
    assert [(row[0], int(row[1])) for row in list_table_cells(root, "clusters")] == list(result.clusters)
    assert sum(int(row[-1].removesuffix(" (at most 400)")) for row in list_table_cells(root, "loads")) == 476
    top_statement = list_table_cells(root, "cost-per-statement")[0]
    assert top_statement[1:4] == ['must_link("ann", "jo") weight 0.01', "1 pair", "1"]
    assert float(top_statement[4]) == pytest.approx(result.penalty, rel=0.01)


def test_removed_constraints_are_listed_and_drawn():
    result = clp.solve(PEOPLE_CSV, CONFLICTING_RULES, method="search", relax=True)
    root = parse_report(result)
    assert (
        [row[0] for row in list_table_cells(root, "removed-constraints")]
        == [str(fact.place) for fact in result.relaxed]
        != []
    )
    assert len(root.find(".//g[@class='overlay']")) == len(result.relaxed)


def test_each_conflict_has_a_graph_and_its_source_lines():
    check = clp.check(PEOPLE_CSV, CONFLICTING_RULES)
    cards = parse_report(check).findall(".//article")
    assert len(cards) == len(check.conflicts) == 2
    for card, conflict in zip(cards, check.conflicts, strict=True):
        assert {node.findtext("text") for node in card.findall(".//g[@class='row']")} == set(conflict.rows)
        assert len(card.findall(".//path")) == len(card.findall(".//li")) == len(conflict.facts)
        sources = {code.text for code in card.findall(".//code[@class='source']")}
        assert sources == {CONFLICTING_RULES.splitlines()[fact.place.line - 1] for fact in conflict.facts}


def test_limit_is_drawn_in_its_conflict():
    [card] = parse_report(clp.check(PEOPLE_CSV, 'clusters 6\nsize <= 2\nsame("ann", "bo", "cy")')).findall(".//article")
    assert card.findtext(".//g[@class='limit']/text") == "size <= 2"


def test_learned_importances_are_shown():
    result = clp.solve(PEOPLE_CSV, 'clusters 3\nfeatures age, income\ndistance diagonal\nsame("ann", "bo", "cy")')
    assert {row[0] for row in list_table_cells(parse_report(result), "model-selection")} == {"age", "income"}


def test_selection_of_k_is_shown():
    result = clp.solve(PEOPLE_CSV, "clusters 2..4\nfeatures age, income", method="search")
    assert parse_report(result).findtext(".//section[@id='model-selection']/pre").splitlines() == [
        *result.job.learned.notes
    ]


def test_limits_and_outliers_are_shown():
    table = {"id": list("abcdefg"), "x": [0, 1, 2, 3, 20, 21, 500], "load": [1, 1, 1, 1, 5, 5, 9]}
    rules = 'clusters 2\nscale none\noutliers 1\nseed "far": "e"\nsize <= 3 weight 0.001\nsum(load) <= 10 in "far"'
    root = parse_report(clp.solve(table, rules, method="search"))
    assert [row[1:] for row in list_table_cells(root, "limits")] == [
        ["size <= 3 weight 0.001", "2 in far", "4 in 0", "violated in 0"],
        ['sum(load) <= 10 in "far"', "10 in far", "10 in far", "satisfied"],
    ]
    assert list_table_cells(root, "outliers") == [["g", "far", "480"]]
    assert [marker.findtext("title") for marker in root.findall(".//circle[@class='outlier']")] == ["g, an outlier"]


@pytest.mark.parametrize(
    "settings",
    [
        "clusters 1\nfeatures age",
        "clusters 3\nfeatures age, joined",
        "clusters 3\nfeatures team",
        "clusters 3\nfeatures location(age, age)",
        "clusters 3\nfeatures age, income, team\ndistance cosine",
        "clusters 3\nfeatures age, text(team, chars)",
        "clusters 2\nfeatures age, income, joined\noutliers 2",
        "clusters any within 0.5\nfeatures age, income",
    ],
)
def test_every_marker_is_inside_the_plot_area(settings):
    root = parse_report(clp.solve(PEOPLE_CSV, settings, method="search"))
    frame = {key: float(value) for key, value in root.find(".//rect[@class='frame']").items() if key != "class"}
    positions = np.array(
        [(marker.get("cx"), marker.get("cy")) for marker in root.findall(".//g[@class='rows']/circle")], float
    )
    fractions = (positions - (frame["x"], frame["y"])) / (frame["width"], frame["height"])
    assert len(positions) == 12 - ("location" in settings)  # one age is missing, and a map imputes no location
    assert ((fractions > 0) & (fractions < 1)).all()


def test_html_in_data_is_escaped():
    for subject in build_payload_subjects():
        root = parse_report(subject)
        assert not root.findall(".//*[@id='injected']") + root.findall(".//img") + root.findall(".//script")
        assert HTML_PAYLOAD in "".join(root.itertext())
        assert not re.search(r"https?:|url\(|href=", render_page(subject))


def test_page_size_is_bounded_for_a_large_job():
    """The row count, violated link count and id length all exceed the page's limits, so this is the worst case."""
    rng = np.random.default_rng(0)
    row_count = 20_000
    table = {
        "id": [f"{row}{'&' * 200}" for row in range(row_count)],
        "a": rng.normal(size=row_count),
        "b": rng.normal(size=row_count),
    }
    table["a"] += 20 * (np.arange(row_count) % 3)
    audit = clp.audit(table, "clusters 3\nscale none", must_link=rng.integers(row_count, size=(2000, 2)))
    assert audit.flagged_count > 150
    assert len(render_page(audit).encode()) < 2.5e6


def test_layout_and_overlay_toggle_in_chromium(browser, tmp_path):
    measurements = []
    for subject in build_payload_subjects():
        open_report(browser, tmp_path, subject)
        measurements.append(browser.evaluate_script(LAYOUT_SCRIPT))
    result_page, check_page, audit_page = measurements
    expected = {"overflow": False, "injected": 0, "rows": 6, "hidden": True, "overlappingNames": 0}
    assert result_page == expected | {"highlights": 1, "isSideBySide": []}
    assert check_page == expected | {"highlights": 2, "isSideBySide": [True]}
    assert expected.items() <= audit_page.items()


def test_map_and_search_in_chromium(browser, tmp_path):
    ids = [f"{HTML_PAYLOAD}{row}" for row in range(36)]
    data = write_geojson_file(tmp_path / "cells.geojson", build_grid_cells(6, 6), {"id": ids})
    names = [f"{HTML_PAYLOAD[:11]} long name {row // 2}" for row in range(36)]
    start = {"id": ids, "cluster": [names[-1], *names[1:]]}
    result = clp.solve(data, "clusters 18", seeds=names, start=start, method="search")
    open_report(browser, tmp_path, result)
    found = search_report(browser, ids[1])
    assert found["matches"][0] == f"{ids[1]} {names[1]}"
    assert found["matches"][-1] == "and 5 more"
    assert (found["pinned"], found["injected"]) == ([f"{ids[1][:37]}... in {names[1]}"], 0)
    assert search_report(browser, ids[0])["matches"] == [f"{ids[0]} {names[0]}, moved from {names[-1]}"]
    expected = {"overflow": False, "injected": 0, "rows": 36, "hidden": True, "overlappingNames": 0, "highlights": 1}
    assert expected.items() <= browser.evaluate_script(LAYOUT_SCRIPT).items()


def test_search_highlights_a_member_in_chromium(browser, tmp_path):
    table = {"id": ["Zoë Ash", "Zoe", "Ann"]}
    open_report(browser, tmp_path, clp.solve(table, "clusters 2\nfeatures none", seeds=["A", "B", "B"]))
    expected = {"matches": ["Zoe B", "Zoë Ash A"], "members": ["Zoe"], "pinned": [], "injected": 0}
    assert search_report(browser, " zoe ") == expected
    assert search_report(browser, "bo") == expected | {"matches": ["No row has this id."], "members": []}
