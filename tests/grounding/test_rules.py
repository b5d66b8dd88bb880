"""Type checking, planning and execution of rules."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from clp.diagnostics.errors import InputError
from clp.grounding.ground_program import ground_program
from clp.grounding.rules import pair_constraints, range_predicates, size_limits
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.paths import PEOPLE_CSV
from tests.support.program_fuzzer import fuzz_grounding
from tests.support.reference_rules import assert_groups_consistent, assert_program_matches_reference
from tests.support.small_problems import list_constrained_pairs

ROW_COUNT = 40_000  # their cross product exceeds `MAX_CANDIDATES`, so a rule compiles only with a selective plan

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def large_table():
    rng = np.random.default_rng(0)
    start = rng.uniform(0, ROW_COUNT, ROW_COUNT)
    columns = {
        "key": rng.integers(0, 3, ROW_COUNT),
        "other": rng.integers(0, 3, ROW_COUNT),
        "shop": np.arange(ROW_COUNT) // 4,
    }
    columns |= {
        "start": start,
        "end": start + np.where(np.arange(ROW_COUNT) == 0, ROW_COUNT, rng.uniform(0, 3, ROW_COUNT)),
    }
    return columns | {"lat": rng.uniform(-60, 60, ROW_COUNT), "lon": rng.uniform(-180, 180, ROW_COUNT)}


def build_job(text, data=PEOPLE_CSV):
    return ground_program(parse_text(text), to_table(data), k=2)


def get_error(text, data=PEOPLE_CSV):
    with pytest.raises(InputError) as raised:
        build_job(text, data)
    return raised.value.diagnostic


def list_matched_pairs(body, declarations="", **columns):
    data = columns | {"value": np.arange(len(next(iter(columns.values()))), dtype=float)}
    job = build_job(f"features value\n{declarations}\nsame(x, y) if {body}", data)
    return sorted((min(a, b), max(a, b)) for a, b, *_ in list_constrained_pairs(job.problem))


@pytest.mark.parametrize("first_seed", range(0, 150, 25))
def test_random_programs_match_nested_loops(first_seed, tmp_path, monkeypatch):
    if first_seed:  # so that tiny tables take the paths of large ones
        monkeypatch.setattr(range_predicates, "SMALL_CANDIDATES_PER_ITEM_THRESHOLD", 0)
        monkeypatch.setattr(size_limits, "CANDIDATE_BATCH_SIZE", 7 if first_seed % 50 else 1000)
    jobs = [assert_program_matches_reference(seed, tmp_path) for seed in range(first_seed, first_seed + 25)]
    assert sum(bool(stats.row_count) for job in jobs for stats in job.rule_stats) > 50


def test_mutated_programs_raise_only_input_errors(tmp_path):
    codes = {code for seed in range(12) for code in fuzz_grounding(seed, tmp_path, 40)}
    assert {None, "E101", "E250"} <= codes


@pytest.mark.parametrize(
    "body",
    [
        "key(x) = key(y)",
        "key(x) != key(y)",
        "key(x) = other(y)",
        "key(x) + 1 = key(y) and other(x) != other(y)",
        "start(x) < 9000 and end(y) > 5000",
        "key(x) = key(y) or other(x) != other(y) or lat(x) > 0 and lon(y) > 0",
        " or ".join(
            f"{low} < start(x) < {low + 3000} and {low + 3000} < start(y) < {low + 6000}"
            for low in range(0, 36_000, 6000)
        ),
        "key(x) = key(y) and other(x) = other(z) and z != x and lat(z) > 0",
    ],
)
@pytest.mark.parametrize("weight_clause", ["", "soft"])
def test_equality_rules_compile_to_group_constraints(large_table, body, weight_clause):
    job = build_job(f"same(x, y) if {body} {weight_clause}", large_table)
    (groups,) = job.problem.group_constraints
    assert job.rule_stats[0].pair_count > size_limits.MAX_PAIRS and not len(job.problem.links)
    assert len(groups.sets.indices) <= 12 * ROW_COUNT
    assert groups.spanning_pairs is None or len(groups.spanning_pairs) <= 12 * ROW_COUNT


@pytest.mark.parametrize(
    ("body", "is_match"),
    [
        ("abs(start(x) - start(y)) < 2", lambda a, b: abs(a["start"] - b["start"]) < 2),
        ("0 < (start(y) - end(x)) / 60 <= 0.05", lambda a, b: (b["start"] > a["end"]) & (b["start"] - a["end"] <= 3)),
        ("start(x) < end(y) and start(y) < end(x)", lambda a, b: (a["start"] < b["end"]) & (b["start"] < a["end"])),
        ("start(x) < start(y) and end(y) < end(x)", lambda a, b: (a["start"] < b["start"]) & (b["end"] < a["end"])),
        (
            "abs(lat(x) - lat(y)) + abs(lon(x) - lon(y)) < 1.5",
            lambda a, b: abs(a["lat"] - b["lat"]) + abs(a["lon"] - b["lon"]) < 1.5,
        ),
        (
            "distance(x, y) < 2 and key(x) = key(y)",
            lambda a, b: (np.hypot(a["lat"] - b["lat"], a["lon"] - b["lon"]) < 2) & (a["key"] == b["key"]),
        ),
        (
            "shop(x) = shop(y) and lat(x) * lat(y) > 9",
            lambda a, b: (a["shop"] == b["shop"]) & (a["lat"] * b["lat"] > 9),
        ),
    ],
)
def test_candidate_count_is_close_to_the_match_count(large_table, body, is_match, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_CANDIDATES", 20 * ROW_COUNT)
    pairs = build_job(f"scale none\nfeatures lat, lon\ndifferent(x, y) if {body}", large_table).problem.links.rows
    for row in range(0, ROW_COUNT, 1000):
        cells = {name: column[row] for name, column in large_table.items()}
        expected = set(np.flatnonzero(is_match(cells, large_table) | is_match(large_table, cells))) - {row}
        assert set(pairs[(pairs == row).any(axis=1)].ravel()) - {row} == expected


def test_radius_search_matches_brute_force_in_high_dimensions():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(100, 30)), 3, axis=0) + rng.normal(size=(300, 30)) * 0.1
    pairs = build_job("scale none\nsame(x, y) if distance(x, y) < 0.8", points.astype(np.float32)).problem.links.rows
    is_near = np.linalg.norm(points[:, None] - points, axis=2) < 0.8
    assert pairs.tolist() == np.argwhere(np.triu(is_near, 1)).tolist() != []


def test_existential_join_compiles_to_groups_when_large(large_table):
    Path("one.csv").write_text("row,club\n" + "".join(f"{row},c{row % 2}\n" for row in range(ROW_COUNT)))
    Path("two.csv").write_text(Path("one.csv").read_text() + "0,c1\n")
    rule = 'relation member from "{}.csv"\nsame(x, y) if member(x, c) and member(y, c) {}'
    soft, hard = build_job(rule.format("one", "soft"), large_table), build_job(rule.format("two", ""), large_table)
    assert soft.problem.group_constraints[0].sets.sizes.tolist() == [ROW_COUNT // 2] * 2
    assert hard.problem.group_constraints[0].sets.sizes.tolist() == [ROW_COUNT // 2, ROW_COUNT // 2 + 1]
    assert soft.rule_stats[0].is_exact and not hard.rule_stats[0].is_exact
    assert get_error(rule.format("two", "soft"), large_table).code == "E261"


def test_overlapping_keys_are_counted_once(monkeypatch):
    rule = "different(x, y) if team(x) = team(y) or household(x) = household(y)"
    job = build_job(rule)
    monkeypatch.setattr(pair_constraints, "_MAX_COUNTING_WORK", 0)
    assert job.problem.group_constraints[0].has_only_positive_sets
    assert job.rule_stats == build_job(rule).rule_stats
    assert job.rule_stats[0].pair_count == len(list_constrained_pairs(job.problem))


@pytest.mark.parametrize("seed", range(30))
def test_spanning_pairs_preserve_components_under_several_inequalities(seed):
    columns = dict(zip("abcdef", np.random.default_rng(seed).integers(0, 2 + seed % 2, (6, 9)), strict=True))
    problem = build_job("features a\nsame(x, y) if a(x) != b(y) and c(x) != d(y) and e(x) != f(y)", columns).problem
    a, b, c, d, e, f = columns.values()
    expected = {
        (min(x, y), max(x, y))
        for x, y in itertools.permutations(range(9), 2)
        if a[x] != b[y] and c[x] != d[y] and e[x] != f[y]
    }
    assert {(x, y) for x, y, *_ in list_constrained_pairs(problem)} == expected
    for groups in problem.group_constraints:
        assert_groups_consistent(groups, problem)


@pytest.mark.parametrize("body", ["start(x) * start(y) > 5", "abs(start(x) - start(y)) < 30000", "km(x, y) < 15000"])
def test_oversized_rule_is_rejected_with_help(large_table, body):
    rule = f"features location(lat, lon)\nsame(x, y) if {body}"
    error = get_error(rule, large_table)
    assert (error.code, error.span.line) == ("E261", 2)
    assert build_job(f"{rule} {error.help.split('`')[1]}", large_table).rule_stats[0].pair_count > 0


def test_explicit_pair_limit_is_exact(monkeypatch):
    rule = "same(x, y) if abs(age(x) - age(y)) < 30"
    count = build_job(rule).rule_stats[0].pair_count
    monkeypatch.setattr(size_limits, "MAX_PAIRS", count)
    assert build_job(rule).rule_stats[0].pair_count == count
    monkeypatch.setattr(size_limits, "MAX_PAIRS", count - 1)
    assert get_error(rule).code == "E261"


@pytest.mark.parametrize("body_template", ["d{0}(x) and d{0}(x)", "not d{0}(x)"])
def test_oversized_definition_expansions_are_rejected(body_template):
    definitions = "".join(
        f"define d{level + 1}(x) if {body_template.format(level)}\n"
        for level in range(20 if "and" in body_template else 2000)
    )
    assert get_error(f"define d0(x) if age(x) > 1\n{definitions}").code == "E260"


def test_single_row_predicates_form_one_disjunct():
    ages = " or ".join(f"age(x) = {age}" for age in range(30, 600))
    job = build_job(f"same(x, y) if ({ages}) and team(x) = team(y)")
    assert job.rule_stats[0].pair_count == 5 + 3 + 3  # blue, green, red


def test_numeric_codes_match_as_text():
    assert list_matched_pairs("k(x) = k(y)", k=["007", "7", "7.0", "12345678901234567890", "12345678901234567891"]) == [
        (1, 2)
    ]
    assert list_matched_pairs('k(x) = "02134" and k(y) = 2134', k=["02134", "2134", "1"]) == [(0, 1)]
    assert list_matched_pairs("k(x) = 9007199254740993 and k(y) = 1", k=[9007199254740993, 9007199254740992, 1]) == [
        (0, 2)
    ]
    assert list_matched_pairs('k(x) = k(y) and k(x) = "K1A"', k=["K1A", "K1A", *map(str, range(30))]) == [(0, 1)]


def test_column_names_can_shadow_builtin_functions():
    body = "abs(abs(x)) = distance(y) and not missing(x)"
    assert list_matched_pairs(body, abs=[-1, 5], distance=[7, 1], missing=[0, 1]) == [(0, 1)]
    assert list_matched_pairs("vip(x) and vip(y)", 'define vip(c) if vip(c) = "si"', vip=["si", "no", "si"]) == [(0, 2)]


def test_blank_column_matches_nothing():
    assert list_matched_pairs('k(x) = "a" or k(x) + 1 > 2 or k(x) != k(y) or k(x) < "2024-01-01"', k=[None] * 3) == []


def test_wide_and_empty_relations_are_joined():
    Path("wide.csv").write_text(
        "a,b,c,d,e,f\n" + "".join(f"{n % 3},{n},{n},{n},{n},{n}\n" for n in range(9000)) + "3,0,0,0,0,0\n"
    )
    Path("none.csv").write_text("a,b\n")
    declarations = 'relation wide from "wide.csv"\nrelation none from "none.csv"'
    body = "wide(x, b, c, d, e, f) and wide(y, b, c, d, e, f) and not none(x, y)"
    assert list_matched_pairs(body, declarations, k=[1] * 4) == [(0, 3)]
    assert list_matched_pairs("none(x, p) and none(y, p)", declarations, k=[1] * 4) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        *((body, "E250") for body in ["age(x) > team(y)", 'age(x) = "old"', "team(x) = 3", "team(x) + 1 > 2", "x < y"]),
        *((body, "E250") for body in ["joined(x) * 2 > 1", "joined(x) + joined(y) > 1", 'lower(age(x) + 1) = "a"']),
        *((body, "E243") for body in ["(age(x) > 1) + 1 > 0", "age(age(x)) > 1", "1", "missing(age(x)) > 1"]),
        ("age > 30", "E241"),
        ("not friend(x, _)", "E242"),
        ("friend(x)", "E246"),
        ("friend(x, y)", "E202"),
        ('age("zed") > 1', "E202"),
    ],
)
def test_invalid_rules_raise_the_expected_error(body, code):
    Path("friends.csv").write_text("a,b\nann,zed\n")
    assert get_error(f'relation friend from "friends.csv"\nsame(x, y) if {body}').code == code


@pytest.mark.parametrize(
    ("rule", "rows", "evidence"),
    [
        ("same(x, y) if team(x) = team(y)", [0, 1], 'both have team "red"'),
        ("same(x, y) if team(x) = team(y) and age(x) != age(y)", [0, 1, 2], 'all have team "red"'),
        ("same(x, y) if age(x) > 60 and missing(age(y))", [7, 8], "`ida` has age 62; `hal` has no age"),
        ("same(x, y) if wrote(x, p) and wrote(y, p)", [0, 2], 'wrote("ann", "p2"); wrote("cy", "p2")'),
        ("same(x, y) if wrote(x, p) and wrote(y, p)", [0, 1, 2], 'wrote(each, "p2")'),
        ("same(x, y) if age(x) = age(y) or household(x) = household(y)", [0, 1], 'both have household "h1"'),
        (
            'label(x, "a") if household(x) = household(z) and age(z) = 25',
            [0],
            'it has household "h1"; `bo` has household "h1"; `bo` has age 25',
        ),
        ("same(x, y) if team(x) = team(y)", [0, 3], ""),
    ],
)
def test_evidence_lists_the_matching_cells(rule, rows, evidence):
    Path("wrote.csv").write_text("who,paper\nann,p1\nbo,p1\nann,p2\nbo,p2\ncy,p2\n")
    assert build_job(f'relation wrote from "wrote.csv"\n{rule}').problem.statements[0].format_evidence(rows) == evidence
