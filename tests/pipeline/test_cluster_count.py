"""`clusters from`, its attributes, and `minimize clusters`, against the direct meaning of the statements."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clp
from clp.distributed.validation import validate_distributed_statements
from clp.syntax.program_loader import parse_text

DATA = {"id": list("abcdef"), "v": [0, 1, 2, 10, 11, 12], "kg": [3, 3, 3, 2, 2, 2], "cold": [1, 0, 0, 0, 0, 0]}
VANS = "van,max_kg,fridge,cost\nbig,9,no,5\nmid,6,yes,2.5\nsmall,5,no,1\nspare,5,no,1\n"
TABLE_RULES = 'clusters from "vans.csv"\nfeatures v\nsum(kg) <= max_kg(cluster)\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vans.csv").write_text(VANS)


def compute_best_plan(data, vans, objective):
    """Return the least (count or cost, objective) by brute force, where `vans` has a column per attribute."""
    best = (math.inf, math.inf)
    for labels in map(np.array, itertools.product(range(len(vans["cost"])), repeat=len(data["v"]))):
        used = np.unique(labels)
        loads, sizes = np.bincount(labels, data["kg"])[used], np.bincount(labels)[used]
        is_feasible = (loads <= vans["max_kg"][used]).all() and (sizes >= vans["min_size"][used]).all()
        if is_feasible and labels[0] != labels[1] and not (data["cold"] & ~vans["fridge"][labels]).any():
            sse = sum(data["v"][labels == van].var() * size for van, size in zip(used, sizes, strict=True))
            values = {"minimize clusters": len(used), "maximize clusters": -len(used)}
            best = min(best, (values.get(objective, vans["cost"][used].sum()), sse + 2 * (labels[2] != 2)))
    return best


@pytest.mark.parametrize("seed", range(18))
def test_table_program_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    data = {"v": rng.integers(20, size=5), "kg": rng.integers(1, 5, 5), "cold": rng.random(5) < 0.25}
    vans = {"van": list("pqr"), "max_kg": rng.choice([5, 9], 3), "min_size": rng.integers(1, 3, 3)}
    vans |= {"fridge": rng.random(3) < 0.6, "cost": rng.integers(1, 4, 3)}
    pl.DataFrame(vans).write_csv("vans.csv")
    objective = ("minimize clusters", "maximize clusters", "minimize clusters by cost")[seed % 3]
    rules = TABLE_RULES + f"{objective}\nscale none\nunit 1\nsize >= min_size(cluster)\ncannot_link(0, 1)\n"
    rules += 'not label(x, c) if cold(x) and not fridge(c)\nseed "r": 2 weight 2'
    value, expected_objective = compute_best_plan(data, vans, objective)
    assert clp.check(data, rules).status == ("infeasible" if value == math.inf else "feasible")
    if value < math.inf:
        result = clp.solve(data, rules)
        assert result.cluster_count.value == result.cluster_count.bound == abs(value)
        assert result.objective == pytest.approx(expected_objective)
        assert result.status == "optimal"
        assert clp.score(data, rules, result).objective == pytest.approx(expected_objective)


@pytest.mark.parametrize(
    ("rules", "count"),
    [
        ("minimize clusters", 1),
        ("minimize clusters\nsum(kg) <= 5", 3),
        ("minimize clusters\nclusters 4..6\nsum(kg) <= 5", 4),
        ('minimize clusters\ncannot_link("a", "b", "c", "d", "e")', 5),
        ('minimize clusters\nseed "p": "a"\nseed "q": "b"', 2),
        ("minimize clusters\nsize <= 5\noutliers 1", 1),
        ("maximize clusters\nsum(kg) >= 6", 2),
        ('maximize clusters\nmust_link("a", "b")', 5),
    ],
)
def test_count_is_proven_without_a_table(rules, count):
    result = clp.solve(DATA, f"features v\n{rules}")
    assert result.k == result.cluster_count.bound == count


@pytest.mark.parametrize("rules", ["size = 4", "sum(kg) <= 2", 'must_link("a", "b")\ncannot_link("a", "b")'])
def test_infeasible_for_every_count(rules):
    with pytest.raises(clp.Contradiction):
        clp.solve(DATA, f"features v\nminimize clusters\n{rules}")


def test_conflict_suggests_no_bound_that_needs_more_clusters_than_the_table_has():
    (conflict,) = clp.check(DATA, TABLE_RULES + "minimize clusters\nsum(kg) <= 2.5").conflicts
    assert conflict.suggestion is None


def test_json_reports_the_bound():
    clp.solve(DATA, TABLE_RULES + "minimize clusters", json="result.json", report="report.html", save="model.clpm")
    expected = {"by": None, "value": 2, "lower_bound": 2, "proven": True, "unused": ["small", "spare"]}
    assert json.loads(Path("result.json").read_text())["cluster_count"] == expected


def test_model_ignores_exclusions_from_unused_clusters():
    rules = TABLE_RULES + 'minimize clusters\nnot label(x, "spare") if cold(x)\nnot label(x, "small") if cold(x)'
    result = clp.solve(DATA, rules, save="model.clpm")
    assert list(clp.predict("model.clpm", DATA).labels) == list(result.labels)


@pytest.mark.parametrize(
    ("condition", "allowed_names"),
    [
        ("3 * kg(x) > max_kg(c)", {"big"}),
        ('cold(x) and c != "small"', {"small"}),
        ("cold(x) and not serves(c, x)", {"spare"}),
        ("cold(x) and is_warm(c)", {"mid"}),
    ],
)
def test_cluster_variable_in_conditions(condition, allowed_names):
    Path("serves.csv").write_text("van,stop\ngone,b\nspare,a\n")
    rules = 'clusters from "vans.csv"\nfeatures v\nrelation serves from "serves.csv"\n'
    rules += f"define is_warm(van) if not fridge(van)\nnot label(x, c) if {condition}"
    problem = clp.check(DATA, rules).job.problem
    excluded = problem.label_constraints.clusters[problem.label_constraints.rows == 0]
    assert set(problem.names) - {problem.names[cluster] for cluster in excluded} == allowed_names


def test_score_applies_each_cluster_its_own_bound():
    rules = TABLE_RULES + "minimize clusters"
    assert clp.score(DATA, rules, ["big"] * 3 + ["mid"] * 3).evaluation.is_valid
    assert not clp.score(DATA, rules, ["mid"] * 3 + ["big"] * 3).evaluation.is_valid


def test_new_keywords_remain_column_names():
    data = {"cluster": [1, 2, 3], "by": [1, 2, 4], "clusters": [0, 0, 1]}
    assert clp.solve(data, "clusters 2\nfeatures cluster, by, clusters\nsum(cluster) <= 3").k == 2


@pytest.mark.parametrize("statement", ["centers fixed", "minimize clusters", "size <= seats(cluster) per zone"])
def test_distributed_solving_rejects_statement_by_name(statement):
    with pytest.raises(clp.InputError, match=r"E806"):
        validate_distributed_statements(parse_text(statement), 2)


def test_previous_assignment_keeps_its_subset_of_the_table():
    Path("twins.csv").write_text("van\np\nq\nr\n")
    Path("previous.csv").write_text("id,cluster\na,r\nb,r\nc,r\nd,q\ne,q\nf,q\n")
    rules = 'clusters from "twins.csv"\nminimize clusters\nfeatures v\nsize <= 3\nprevious from "previous.csv"'
    assert clp.solve(DATA, rules).moved == ()
