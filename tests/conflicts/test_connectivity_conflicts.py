"""Conflicts of `connected by` on a graph that is far too large for CP-SAT."""

import numpy as np
import pytest

import clp
from tests.support.region_graphs import list_grid_edges, write_edges

SIDE = 60
ROW_COUNT = SIDE * SIDE + 3
EDGES = np.concatenate([list_grid_edges(SIDE, SIDE), [[3600, 3601]]])  # a grid, an island of 2 rows and one of 1


@pytest.mark.parametrize(
    ("rules", "expected_rows", "expected_lines"),
    [
        ("clusters 2", {0, 3600, 3602}, {2}),
        ("clusters 20\noutliers 1\nsize >= 3", {3600, 3601}, {2, 5}),
        ("clusters 20\nmust_link(5, 6)\nmust_link(6, 3601)", {6, 3601}, {2, 5}),
        ('clusters 20\nseed "a": 7\nseed "a": 8\nseed "a": 3602', {7, 3602}, {2, 4, 6}),
        ('clusters 20\nseed "a": 0, 99\nseed "b": 1\ncannot_link(0, 60)', {0, 1, 60, 99}, {2, 4, 5, 6}),
    ],
)
def test_conflict_names_its_rows_and_statements(rules, expected_rows, expected_lines, tmp_path):
    rules = f"{write_edges(tmp_path, EDGES)}connected by adjacent(x, y)\n{rules}"
    (conflict,) = clp.check({"value": np.arange(ROW_COUNT) % 7 / 2}, rules).conflicts
    assert set(map(int, conflict.rows)) == expected_rows
    assert {fact.place.line for fact in conflict.facts} == expected_lines


def test_islands_that_can_be_outliers_are_no_conflict(tmp_path):
    rules = f"{write_edges(tmp_path, EDGES)}connected by adjacent(x, y)\nclusters 2\noutliers 3\nsize >= 3"
    assert clp.check({"value": np.arange(ROW_COUNT) % 7 / 2}, rules).status == "feasible"
