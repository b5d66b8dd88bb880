"""Settings, links, seeds and distances."""

import math
from pathlib import Path

import numpy as np
import pytest

from clp.diagnostics.errors import InputError
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.paths import PEOPLE_CSV
from tests.support.small_problems import list_constrained_pairs

POINTS = np.random.default_rng(0).normal(size=(12, 2))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_job(text, data=PEOPLE_CSV, k=3, **arrays):
    return ground_program(parse_text(text), to_table(data), k=k, **arrays)


def get_error_code(text, data=PEOPLE_CSV, **options):
    with pytest.raises(InputError) as raised:
        build_job(text, data, **options)
    return raised.value.diagnostic.code


def list_weighted_pairs(job):
    return sorted((a, b, is_must_link, weight) for a, b, is_must_link, weight, _ in list_constrained_pairs(job.problem))


def test_settings_are_applied_to_the_problem():
    job = build_job(
        "clusters 5\nclusters 5\nunit 0.25\nmaximize split\nfeatures age * 2\nscale none\nmissing 23", k=None
    )
    assert (job.problem.k, job.problem.unit, job.problem.objective) == (5, 0.25, "split")
    assert job.problem.points[1, 0] == 50
    assert job.features.fitted_features[0].missing_count == 2
    assert job.input_paths == (PEOPLE_CSV,)
    assert build_job("clusters 5", k=2).problem.k == 2


@pytest.mark.parametrize(
    ("text", "expected_exclusions"),
    [
        ("", []),
        ("ignore AGE, `in*`", ["age", "income"]),
        ("seeds from team", ["team"]),
        ("same(x, y) if household(x) = household(y) and lower(team(x)) != lower(team(y))", ["team", "household"]),
        ("define kin(a, b) if household(a) = household(b)\nsame(x, y) if kin(x, y)", ["household"]),
        ('same(x, y) if team(x) = team(y) and team(x) = "red"', []),
        ("order team alphabetical\nsame(x, y) if age(x) = income(x) and team(x) < team(y)", []),
        ("same(x, y) if age(x) = age(y)\nsame(x, y) if abs(age(x) - age(y)) < 2", []),
    ],
)
def test_default_features_exclude_ignored_seed_and_key_columns(text, expected_exclusions):
    assert [item.column for item in build_job(text).features.excluded_columns] == ["id", *expected_exclusions]


def test_rows_are_referenced_by_id_or_by_number():
    assert list_weighted_pairs(build_job("must_link(1, 12)\nrows from 1", POINTS)) == [(0, 11, True, math.inf)]
    assert get_error_code("must_link(1, 12)", POINTS) == "E202"
    data = {"id": ["7", "007", "0"], "value": [1.0, 2.0, 4.0]}
    assert list_weighted_pairs(build_job("cannot_link(007, '0')", data)) == [(1, 2, False, math.inf)]
    assert get_error_code("must_link(1, 2)", data) == "E202"


@pytest.mark.parametrize("row_count", [2, 3, 8, 9, 12])
@pytest.mark.parametrize("is_per_pair", [False, True])
def test_link_weight_is_divided_among_its_pairs(row_count, is_per_pair):
    job = build_job(f"cannot_link({', '.join(map(str, range(row_count)))}) weight 3 {'per pair' * is_per_pair}", POINTS)
    weights = [weight for *_, weight in list_weighted_pairs(job)]
    assert weights == pytest.approx([3 if is_per_pair else 3 / (row_count - 1)] * math.comb(row_count, 2))
    assert len(job.problem.group_constraints) == (row_count > 8)


def test_self_links_are_ignored_unless_they_are_hard_cannot_links():
    job = build_job("must_link(1, 1) soft\ncannot_link(2, 2) soft\ncannot_link(3, 4, 3)", POINTS)
    assert list_weighted_pairs(job) == [(3, 3, False, math.inf), (3, 4, False, math.inf)]
    assert [(warning.code, warning.span.line) for warning in job.warnings] == [("W200", 1), ("W200", 2)]


def test_confidence_one_is_hard_and_one_half_has_no_effect():
    job = build_job(
        "must_link(0, 1) confidence 1\nmust_link(0, 2) confidence .5\nmust_link(0, 3) confidence 0.9", POINTS
    )
    assert list_weighted_pairs(job) == [(0, 1, True, math.inf), (0, 3, True, pytest.approx(1))]


def test_links_table_gives_one_link_per_line():
    lines = ["Link;B;A;weight;confidence;note", "Must;bo;ann;;;x", "", "cannot-link;cy;ann;2,5;;", "unknown;?;;;;"]
    lines += ["same;di;ann;;1;", "must;ed;ann;0;;", "must;ed;ed;;;"]
    Path("links.csv").write_text("\n".join(lines))
    job = build_job('# reviewed\nlinks from "links.csv" weight 3')
    links = job.problem.links
    assert list_weighted_pairs(job) == [(0, 1, True, 3), (0, 2, False, 2.5), (0, 3, True, math.inf)]
    spans = [str(job.problem.get_span(*entry)) for entry in zip(links.statements, links.lines, strict=True)]
    assert spans == ["links.csv:2", "links.csv:4", "links.csv:6"]
    assert [str(warning.span) for warning in job.warnings] == ["links.csv:8"]
    assert Path("links.csv") in job.input_paths


def test_links_table_can_be_empty():
    Path("links.csv").write_text("a,b,link,confidence\n")
    assert list_weighted_pairs(build_job('links from "links.csv"\ncannot_link from "links.csv"')) == []


def test_soft_link_in_a_table_is_rejected_under_diameter():
    Path("links.csv").write_text("a,b,weight\nann,bo,\nann,cy,2\n")
    with pytest.raises(InputError) as raised:
        build_job('minimize diameter\nmust_link from "links.csv"')
    assert (raised.value.diagnostic.code, str(raised.value.diagnostic.span)) == ("E233", "links.csv:3")


def test_link_arrays_contain_row_positions():
    job = build_job("rows from 1", must_link=zip([0, 1], [2, 3], strict=True), cannot_link=np.array([[4.0, 5.0]]))
    links = job.problem.links
    assert list_weighted_pairs(job) == [(0, 2, True, math.inf), (1, 3, True, math.inf), (4, 5, False, math.inf)]
    assert str(job.problem.get_span(links.statements[2], links.lines[2])) == "<cannot_link>:1"
    assert build_job("", must_link=[], cannot_link=np.empty((0, 2))).problem.statements == ()


@pytest.mark.parametrize(
    "pairs",
    [
        [(0, 12)],
        [(-1, 0)],
        [(0, 2**32)],
        [(0, 0.5)],
        [(0, np.nan)],
        [(0, np.inf)],
        [0, 1],
        [(0, 1, 2)],
        [(0, 1), (2,)],
        [("ann", "bo")],
        [(True, False)],
        3,
        "links.csv",
    ],
)
def test_invalid_link_arrays_are_rejected(pairs):
    assert get_error_code("", must_link=pairs) in ("E202", "E204")


def test_cluster_names_are_indexed_in_order_of_appearance():
    job = build_job('not label("bo", "blue")\nseed "gold": "kit", "kit" soft\nseeds from team', k=None)
    constraints = job.problem.label_constraints
    assert (job.problem.names, job.problem.k) == (("gold", "red", "blue", "green"), 4)
    assert constraints.rows[:3].tolist() == [1, 10, 0]
    assert constraints.clusters[:3].tolist() == [2, 0, 1]
    assert constraints.is_positive[:3].tolist() == [False, True, True]
    assert job.problem.get_span(constraints.statements[-1], constraints.lines[-1]).line == 13


def test_excess_names_are_an_input_error_unless_hard_seeds_cause_them():
    assert len(build_job("seeds from team", k=2).problem.names) == 3
    assert get_error_code('seeds from team\nseed "gold": "kit" soft') == "E224"


def test_minus_one_in_a_seed_column_is_unlabeled():
    job = build_job("seeds from known", {"value": [1.0, 2.0, 3.0], "known": [-1.0, 1.0, np.nan]})
    assert (job.problem.names, job.problem.label_constraints.rows.tolist()) == (("1",), [1])


@pytest.mark.parametrize("layout", ["bare", "spaces", "top", "side", "both", "r", "semicolons", "npy"])
def test_distance_matrix_file_formats(layout):
    ids, matrix = ["a", "b", "c"], np.array([[0, 1.5, 4], [1.5, 0, 2], [4, 2, 0]])
    permuted_matrix = [["", "c", "a", "b"], ["c", 0, 4, 2], ["a", 4, 0, 1.5], ["b", 2, 1.5, 0]]
    lines = {
        "top": [line[1:] for line in permuted_matrix],
        "side": permuted_matrix[1:],
        "both": permuted_matrix,
        "r": [['"V1"', '"V2"', '"V3"'], *([f'"{row + 1}"', *matrix[row]] for row in range(3))],
    }.get(layout, matrix)
    text = "\n".join((" " if layout == "spaces" else ",").join(map(str, line)) for line in lines)
    name = "d.npy" if layout == "npy" else "d.csv"
    Path("d.csv").write_text(text.replace(",", ";").replace(".", ",") if layout == "semicolons" else text + "\n\n")
    np.save("d.npy", matrix)
    job = build_job(f'minimize medoids\ndistances from "{name}"\nsame(x, y) if distance(x, y) < 2', {"id": ids}, k=2)
    assert job.problem.distances.tolist() == matrix.tolist()
    assert job.problem.points.shape == (3, 0)
    assert list_weighted_pairs(job) == [(0, 1, True, math.inf)]
    assert Path(name) in job.input_paths


@pytest.mark.parametrize("text", ["0,1\n2,0", "0,-1\n-1,0", "0,nan\nnan,0", "0,x\nx,0", "0,1\n1", "", "a,z\n0,1\n1,0"])
def test_invalid_distance_matrices_are_rejected(text):
    Path("d.csv").write_text(text)
    assert get_error_code('minimize medoids\ndistances from "d.csv"', {"id": ["a", "b"]}, k=2) in ("E230", "E231")
