"""Relaxation (`--relax`), against brute force and on flipped links."""

import numpy as np
import pytest

import clp
from tests.support.conflict_oracle import find_relaxation_errors, generate_conflict_case
from tests.support.generators import generate_records
from tests.support.metrics import compute_ari, compute_pairwise_f1

TWO_CLUSTER_POINTS = np.array([[0.0], [0.1], [0.2], [10.0], [10.1], [10.2]])


def solve_with_relaxation(data, rules, **options):
    return clp.solve(data, rules, relax=True, method="search", **options)


def test_relaxation_removes_minimum_fact_count_on_tiny_problems():
    relaxed_case_count = 0
    for seed in range(64):
        relaxed, errors = find_relaxation_errors(*generate_conflict_case(seed))
        assert not errors, seed
        relaxed_case_count += bool(relaxed.removed_facts)
    assert relaxed_case_count > 20


@pytest.mark.parametrize("settings", ["clusters 2", "clusters 2..3", "clusters any within 2", "clusters 2\nsize <= 5"])
@pytest.mark.parametrize(
    ("links", "expected_rows"),
    [
        ("same(0, 1)\nsame(1, 3)\ndifferent(0, 3)", ("1", "3")),
        ("same(0, 1)\nsame(1, 2)\ndifferent(0, 2)", ("0", "2")),
    ],
)
def test_distances_break_ties_between_minimum_removals(settings, links, expected_rows):
    result = solve_with_relaxation(TWO_CLUSTER_POINTS, f"{settings}\nscale none\n{links}")
    assert (result.status, result.is_proven_minimum) == ("relaxed", True)
    assert [fact.rows for fact in result.relaxed] == [expected_rows]


def test_removal_count_has_priority_over_distances():
    links = "same(0, 3)\nsame(0, 4)\nsame(3, 1)\nsame(4, 1)\ndifferent(0, 1)"
    result = solve_with_relaxation(TWO_CLUSTER_POINTS, f"clusters 2\n{links}")
    assert [fact.rows for fact in result.relaxed] == [("0", "1")]


def test_feasible_problem_is_not_relaxed():
    result = solve_with_relaxation(TWO_CLUSTER_POINTS, "clusters 2\nsame(0, 3)")
    assert (result.status, result.relaxed, result.warnings) == ("feasible", (), ())


def test_relaxation_removes_links_but_never_limits():
    result = solve_with_relaxation(TWO_CLUSTER_POINTS, "clusters 2\nsize <= 3\nsame(0, 1)\nsame(1, 2)\nsame(2, 3)")
    assert [fact.rows for fact in result.relaxed] == [("2", "3")]
    with pytest.raises(clp.Contradiction, match="E312"):
        clp.solve(TWO_CLUSTER_POINTS, "clusters 2\nsize <= 2\nsame(0, 1)", relax=True)


def test_name_with_fewest_seeds_is_removed_unless_a_limit_refers_to_it():
    rules = 'clusters 2\nseed "a": 0, 1\nseed "b": 2\nseed "c": 3, 4, 5'
    assert solve_with_relaxation(TWO_CLUSTER_POINTS, rules).names == ("a", "c")
    limited_result = solve_with_relaxation(TWO_CLUSTER_POINTS, f'{rules}\nsize <= 2 in "b"')
    assert limited_result.clusters == (("b", 2), ("c", 4))


def test_relaxation_recovers_clusters_from_flipped_links():
    row_count, link_count, flipped_count = 150, 900, 90
    true_labels = np.arange(row_count) % 3
    points = 2.5 / 2**0.5 * np.eye(3)[true_labels] + np.random.default_rng(0).normal(size=(row_count, 3))
    rng = np.random.default_rng(0)
    pairs = np.array([rng.choice(row_count, 2, replace=False) for _ in range(link_count)])
    is_flipped = np.arange(link_count) < flipped_count
    is_must_link = (true_labels[pairs[:, 0]] == true_labels[pairs[:, 1]]) != is_flipped
    result = solve_with_relaxation(
        points, "clusters 3", must_link=pairs[is_must_link], cannot_link=pairs[~is_must_link]
    )
    assert len(result.relaxed) <= flipped_count
    assert compute_ari(true_labels, result.labels) > 0.95


def test_links_are_removed_instead_of_splitting_large_must_link_groups():
    rows = np.arange(35_000)
    table = {"a": np.random.default_rng(0).normal(size=len(rows)), "g": rows % 7}
    rules = "clusters 7\nsame(x, y) if g(x) = g(y)\ncannot_link(0, 7)\nmust_link(1, 2)"
    result = solve_with_relaxation(table, rules)
    assert [fact.place.line for fact in result.relaxed] == [3, 4]


def test_only_conflicting_pairs_are_removed_with_large_cannot_link_group():
    points, sources, entity_labels = generate_records(10_000, 4_000, noise=0.05, dimensions=6)
    table = dict(zip("abcdef", points.T, strict=True)) | {"source": sources}
    same_source_pairs = np.flatnonzero(sources == 0)[:6].reshape(-1, 2)
    rules = "clusters any within 0.4\nscale none\ndifferent(x, y) if source(x) = source(y)"
    result = clp.solve(table, rules, must_link=same_source_pairs, relax=True)
    assert [fact.relation for fact in result.relaxed] == ["together"] * 3
    assert result.is_proven_minimum
    assert compute_pairwise_f1(entity_labels, result.labels) > 0.97
