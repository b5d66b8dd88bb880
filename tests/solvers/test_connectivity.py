"""`connected by` from text to result: against brute force, and on maps that need each part of the search."""

import math

import numpy as np
import polars as pl
import pytest

import clp
from clp.report.score_text import format_score
from clp.solvers.annealing.regions import levels
from tests.support.connectivity_programs import generate_connectivity_program
from tests.support.program_oracle import find_check_errors, find_solve_errors
from tests.support.region_graphs import count_components, generate_planted_map, list_grid_edges, write_edges

HEIGHT, WIDTH = 12, 15
GRID_EDGES = list_grid_edges(HEIGHT, WIDTH)
NORTH, EAST = np.divmod(np.arange(HEIGHT * WIDTH), WIDTH)
GRID = pl.DataFrame({"east": EAST, "north": NORTH, "value": np.random.default_rng(0).normal(size=len(EAST))})


def solve_graph(table, edges, rules, directory, strength="", **options):
    rules = f"{write_edges(directory, edges)}connected by adjacent(x, y) {strength}\n{rules}"
    return clp.solve(table, rules, **{"effort": 0.02, "threads": 1} | options)


@pytest.mark.parametrize("seed", range(16))
def test_check_and_cpsat_match_brute_force(seed):
    program = generate_connectivity_program(seed)
    assert find_check_errors(program) + find_solve_errors(program, "cpsat") == [], program.text


@pytest.mark.parametrize("seed", range(16, 32))
def test_search_is_valid(seed):
    program = generate_connectivity_program(seed)
    if program.best_loss == math.inf:
        assert find_check_errors(program) == [], program.text
    else:
        assert set(find_solve_errors(program, "search")) <= {"search is not optimal"}, program.text


@pytest.mark.parametrize(
    "condition",
    [
        "abs(east(x) - east(y)) + abs(north(x) - north(y)) = 1",
        "east(x) = east(y) and north(x) + 1 = north(y) or north(x) = north(y) and abs(east(x) - east(y)) = 1",
        "distance(x, y) < 1.1",
    ],
)
def test_any_condition_defines_the_graph(condition):
    rules = f"clusters 2\nfeatures east, north\nscale none\nconnected by {condition}"
    (constraint,) = clp.score(GRID, rules, EAST // 8).problem.global_constraints
    assert constraint.edges.tolist() == sorted(GRID_EDGES.tolist())


def test_connected_is_still_a_name(tmp_path):
    table = pl.DataFrame({"connected": [0.0, 0.1, 5.0, 5.1], "by": [1, 1, 2, 2]})
    relation = write_edges(tmp_path, [[0, 3]], "connected")
    rules = "clusters 2\nfeatures connected, by\nsum(connected) >= 0\n"
    assert clp.solve(table, rules + "same(x, y) if\n  connected(x) = connected(y) + 5").k == 2
    labels = clp.solve(table.rename({"connected": "a"}), f"clusters 2\n{relation}same(x, y) if connected(x, y)").labels
    assert labels[0] == labels[3]


def test_narrow_balance_is_reached_on_small_regions(tmp_path):
    table, edges, _ = generate_planted_map(200, 16, np.random.default_rng(0))
    rules = "clusters 16\nfeatures east, north\nsum(load) balanced within 2%"
    labels = solve_graph(table, edges, rules, tmp_path, effort=0.1).labels
    totals = np.bincount(labels, table["load"])
    assert count_components(edges, labels) == [1] * 16
    assert np.abs(totals / totals.mean() - 1).max() <= 0.02


def test_distant_seeds_and_links_are_joined_by_paths(tmp_path):
    rules = 'clusters 4\nfeatures value\nseed "a": 0, 179\nseed "b": 14, 44\nmust_link(165, 105)\ncannot_link(165, 0)'
    result = solve_graph(GRID, GRID_EDGES, rules, tmp_path, method="search")
    assert count_components(GRID_EDGES, result.labels) == [1] * 4
    assert [result.names[label] for label in result.labels[[0, 179, 14, 44]]] == ["a", "a", "b", "b"]
    assert result.labels[165] == result.labels[105] != result.labels[0]


def test_islands_get_clusters_in_proportion_or_become_outliers(tmp_path):
    edges = GRID_EDGES[(EAST[GRID_EDGES] < 5).sum(axis=1) != 1]
    edges = edges[(edges != 0).all(axis=1)]
    rules = "clusters 6\nfeatures value\nsize 29..31\noutliers 1"
    labels = solve_graph(GRID, edges, rules, tmp_path, effort=0.1).labels
    assert count_components(edges, labels) == [1] * 6
    assert (labels[0], len(set(labels[EAST < 5]) - {-1})) == (-1, 2)


@pytest.mark.parametrize(("weight", "component_counts"), [(0.01, [2, 1]), (1000, [1, 1])])
def test_soft_constraint_costs_its_weight_per_extra_component(weight, component_counts, tmp_path):
    table = pl.DataFrame({"value": 1.0 * (EAST // 5 == 1)})
    result = solve_graph(table, GRID_EDGES, "clusters 2\nscale none\nunit 1", tmp_path, f"weight {weight}")
    assert sorted(count_components(GRID_EDGES, result.labels), reverse=True) == component_counts
    assert result.objective - result.sse == pytest.approx(weight * (sum(component_counts) - 2))


def test_move_limit_bounds_the_repair_of_a_previous_plan(tmp_path):
    previous = np.where(EAST < 7, "west", "east")
    previous[[0, 14]] = "east", "west"
    pl.DataFrame({"id": range(len(EAST)), "cluster": previous}).write_csv(tmp_path / "previous.csv")
    rules = f'clusters 2\nfeatures value\nprevious from "{tmp_path / "previous.csv"}"\nmoves <= 2'
    result = solve_graph(GRID, GRID_EDGES, rules, tmp_path)
    assert np.flatnonzero(np.array(result.names)[result.labels] != previous).tolist() == [0, 14]


def test_max_p_reaches_the_bound(tmp_path):
    result = solve_graph(GRID, GRID_EDGES, "maximize clusters\nfeatures value\nsize >= 17", tmp_path)
    assert count_components(GRID_EDGES, result.labels) == [1] * 10
    assert np.bincount(result.labels).min() >= 17
    assert result.cluster_count.is_proven_optimal


def test_coarse_levels_are_refined_to_an_exact_balance(tmp_path, monkeypatch):
    monkeypatch.setattr(levels, "_MIN_COARSE_BLOCKS", 10)
    monkeypatch.setattr(levels, "_MIN_BLOCKS_PER_CLUSTER", 4)
    rules = 'clusters 3\nfeatures east, north\nsize balanced\ncannot_link(90, 91)\nseed "a": 0, 5'
    labels = solve_graph(GRID, GRID_EDGES, rules, tmp_path, method="search", effort=0.3).labels
    assert count_components(GRID_EDGES, labels) == [1] * 3
    assert (np.bincount(labels).tolist(), labels[90] != labels[91], labels[0] == labels[5]) == ([60] * 3, True, True)


def test_result_does_not_depend_on_threads(tmp_path):
    rules = "clusters 5\nfeatures value\nsize >= 20"
    first, second = (solve_graph(GRID, GRID_EDGES, rules, tmp_path, threads=count).labels for count in (1, 2))
    assert first.tolist() == second.tolist()


def test_score_and_why_report_a_cut(tmp_path):
    rules = f"clusters 2\nfeatures value\n{write_edges(tmp_path, GRID_EDGES)}connected by adjacent(x, y)"
    assert "violated by 1 cluster" in format_score(clp.score(GRID, rules, EAST // 5 % 2))
    assert "connected by adjacent(x, y)" in str(clp.why(GRID, rules, 0, 14, clusters=EAST // 8))
