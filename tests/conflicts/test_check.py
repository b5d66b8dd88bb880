"""The feasibility check, against brute force and on conflicts planted among true links."""

import io
import subprocess
import sys
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import clp
from clp.runtime.context import RunContext
from tests.support.conflict_oracle import (
    find_check_errors,
    generate_conflict_case,
    generate_planted_conflict,
    is_minimal_conflict,
    run_check,
)
from tests.support.paths import GOLDEN_DIRECTORY, PEOPLE_CSV

CONFLICT_RULE_FILES = [
    path
    for path in sorted(GOLDEN_DIRECTORY.glob("*/E3*.clp"))
    if not path.read_text().startswith(("# run", "clusters from"))
]


def test_check_matches_brute_force_on_tiny_problems():
    counts = Counter()
    for seed in range(320):
        check_outcome, errors = find_check_errors(*generate_conflict_case(seed))
        assert not errors, seed
        counts.update([check_outcome.status, *(conflict.kind for conflict in check_outcome.conflicts)])
    assert min(counts["feasible"], counts["infeasible"]) > 100
    assert {"chain", "two_names", "blocks", "group", "clique", "cycle", "overload", "total", "general"} <= set(counts)


@pytest.mark.parametrize(("pattern", "k"), [("chain", 5), ("clique", 2), ("clique", 12), ("mycielski", 3)])
@pytest.mark.parametrize("has_must_links", [True, False])
def test_planted_conflict_is_found_and_minimal(pattern, k, has_must_links):
    check_outcome = run_check(generate_planted_conflict(k, 0, pattern, has_must_links, row_count=1000, link_count=2000))
    assert check_outcome.status == "infeasible"
    assert check_outcome.conflicts[0].minimal
    assert is_minimal_conflict(check_outcome.conflicts[0], k)


def test_check_returns_feasible_labels_for_true_links():
    problem = generate_planted_conflict(4, 0, has_must_links=False, row_count=1000, link_count=4000)
    labels = run_check(problem).labels
    assert (np.diff(labels[problem.links.rows]) != 0).all()


def test_timeout_returns_unknown():
    problem = generate_planted_conflict(4, 0, "mycielski", has_must_links=False, row_count=1000, link_count=2000)
    assert run_check(problem, context=RunContext(deadline=0)).status == "unknown"


@pytest.mark.parametrize("rule_file", CONFLICT_RULE_FILES, ids=lambda path: path.stem)
def test_suggested_edits_resolve_conflict(rule_file):
    """Softening any one line of a conflict resolves it, and so does the suggested number of clusters."""
    lines = rule_file.read_text().splitlines()
    conflict = clp.check(PEOPLE_CSV, "\n".join(lines)).conflicts[0]
    assert conflict.minimal

    def has_conflict(rule_lines, k=None):
        return conflict.facts in [other.facts for other in clp.check(PEOPLE_CSV, "\n".join(rule_lines), k=k).conflicts]

    if conflict.feasible_k is not None:
        assert not has_conflict(lines, conflict.feasible_k)
    for line_number in {fact.place.line for fact in conflict.facts if conflict.kind != "names"}:
        softened_lines = lines.copy()
        softened_lines[line_number - 1] += " soft"
        assert not has_conflict(softened_lines)


def test_error_counts_all_disjoint_conflicts_and_shows_ten():
    pairs = np.arange(50).reshape(-1, 2)
    with pytest.raises(clp.Contradiction) as error:
        clp.solve(np.arange(60.0)[:, None], "clusters 3", must_link=pairs, cannot_link=pairs)
    assert len(error.value.conflicts) == 25
    assert str(error.value).count("error[E301]") == 10
    assert str(error.value).endswith("and 15 more conflicts")


@pytest.mark.parametrize(
    ("rule_body", "expected_evidence"),
    [
        ("team(x) != team(y)", "team"),
        ("abs(age(x) - age(y)) <= 18", "age"),
        ("age(x) < 30 and age(y) > 40", "age"),
        ('household(x) = household(y) or (team(x) = "red" and team(y) = "blue")', "team"),
        ("age(x) < age(z) and age(z) < age(y) and income(z) < 35000", "age"),
        ("distance(x, y) < 3", "2.581 apart"),
    ],
)
def test_conflict_shows_evidence_for_every_rule_form(rule_body, expected_evidence):
    for rule_head, link, expected_lines in (("same", "cannot_link", [3, 4]), ("different", "must_link", [4, 3])):
        rules = f'clusters 1..12\nfeatures age, income\n{rule_head}(x, y) if {rule_body}\n{link}("ann", "ed")'
        [conflict] = [conflict for conflict in clp.check(PEOPLE_CSV, rules).conflicts if conflict.kind == "chain"]
        assert [fact.place.line for fact in conflict.facts] == expected_lines
        assert expected_evidence in str(conflict)


def test_path_crosses_group_of_billions_of_pairs_in_one_step():
    rows = np.arange(200_000)
    rules = "clusters 2\nfeatures a\nsame(x, y) if g(x) = g(y)\nmust_link(10, 11)\ncannot_link(100000, 199999)"
    [conflict] = clp.check({"a": rows, "g": rows % 2}, rules).conflicts
    assert [fact.rows for fact in conflict.facts] == [
        ("100000", "10"),
        ("10", "11"),
        ("11", "199999"),
        ("100000", "199999"),
    ]


def export_graph(data, rules):
    buffer = io.BytesIO()
    clp.check(data, rules, graph=buffer)
    return nx.read_graphml(io.BytesIO(buffer.getvalue()), force_multigraph=True)


def test_graph_contains_only_conflict_facts():
    rules = (GOLDEN_DIRECTORY / "300/E301_chain.clp").read_text() + 'must_link("ida", "kit")'
    graph = export_graph(PEOPLE_CSV, rules)
    edges = {
        (*sorted(graph.nodes[node]["label"] for node in endpoints), attributes["relation"], attributes["line"])
        for *endpoints, attributes in graph.edges.data()
    }
    expected_must_links = {("ann", "bo", "together", 2), ("bo", "cy", "together", 3), ("cy", "di", "together", 2)}
    assert edges == expected_must_links | {("ann", "di", "apart", 4)}
    assert {attributes["conflict"] for *_, attributes in graph.edges.data()} == {1}


def test_graph_connects_limit_to_conflict_rows():
    graph = export_graph(PEOPLE_CSV, 'clusters 6\nsize <= 2\nsame("ann", "bo", "cy")')
    assert Counter(node_type for _, node_type in graph.nodes.data("type"))["limit"] == 1
    assert nx.is_connected(graph)


def test_graph_contains_all_hard_constraints_if_feasible():
    row_ids = ["<a&b>", 'say "c"', "d e", "f", "g"]
    rules = 'clusters 3\nfeatures a\nsame(x, y) if g(x) = g(y)\nseed "top": "f"\ncannot_link("f", "g") soft'
    graph = export_graph({"id": row_ids, "a": range(5), "g": [0, 0, 0, 1, 2]}, rules)
    labels_of_type = {
        node_type: {attributes["label"] for _, attributes in graph.nodes.data() if attributes["type"] == node_type}
        for node_type in ("row", "cluster")
    }
    assert labels_of_type == {"row": set(row_ids[:4]), "cluster": {"top"}}
    assert graph.number_of_edges() == 4


def test_feasible_solve_imports_no_conflict_modules():
    code = f"""import sys, clp
clp.solve({str(PEOPLE_CSV)!r}, 'clusters 3\\nsame("ann", "bo")\\ndifferent("ann", "ed")', method="search")
slow_modules = ("networkx", "ortools", "clp.conflicts.core_search", "clp.conflicts.messages")
print([name for name in slow_modules if name in sys.modules])"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
