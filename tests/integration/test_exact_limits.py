"""Limits are decided in exact arithmetic on the decimal text of the data and the rules."""

import pickle
import re
from fractions import Fraction

import numpy as np
import pytest

import clp
from clp.cli import main
from clp.numerics.rationals import ExactFloat, format_rational, to_rational
from clp.solvers.local_search import restarts
from tests.support.exact_limits import VARIANTS, run_instance


def write_table(directory, cells, positions=None):
    path = directory / "data.csv"
    positions = range(len(cells)) if positions is None else positions
    path.write_text("p,v\n" + "".join(f'{p},"{cell}"\n' for p, cell in zip(positions, cells, strict=True)))
    return path


@pytest.mark.parametrize("variant", VARIANTS)
def test_limits_match_brute_force_with_fractions(variant, tmp_path):
    results = {seed: run_instance(seed, variant, tmp_path) for seed in range(8)}
    assert {seed: errors for seed, (_, *errors) in results.items() if errors} == {}
    assert {status for status, *_ in results.values()} - {"infeasible"}


@pytest.mark.parametrize("method", ["auto", "search", "cpsat", "ward"])
@pytest.mark.parametrize("scale", [10**7, 10**15])
def test_sum_just_over_the_limit_separates_the_rows(method, scale, tmp_path):
    data = write_table(tmp_path, [5 * scale + 3, 5 * scale, 4 * scale, 4 * scale], [0, 1, 98, 99])
    labels = clp.solve(data, f"clusters 2\nsum(v) <= {10 * scale}\n", method=method).labels
    assert labels[0] != labels[1]


@pytest.mark.parametrize(
    ("cells", "limit", "is_satisfied"),
    [
        (["0.1", "0.2"], "sum(v) <= 0.3", True),
        (["0.1", "0.2"], "sum(v) = 0.3", True),
        (["0.1", "0.2"], "mean(v) = 0.15", True),
        (["0.1", "0.2"], "sum(v) <= 0.29999999999999999999", False),
        (["1e15", "1"], "sum(v) <= 1e15", False),
        (["1e15", "0.01", "-1e15"], "sum(v) <= 0", False),
        (["999999999999999.99", "0.01"], "sum(v) = 1e15", True),
        (["$999,999,999,999,999.99", "(0.02)"], "sum(v) = 999999999999999.97", True),
        (["1e15"] * 10 + ["1"], "sum(v) <= 1e16", False),
        (["1e15"] * 10 + ["1"], "sum(v) = 10000000000000001", True),
        (["1e15"] * 10 + ["1"], "sum(v) = 100%", True),
        (["1e15", "1e15", "999999999999999"], "mean(v) >= 1e15", False),
        (["1", "1", "1"], "sum(v(x) / 3) = 1", True),
        (["3", "3", "3"], "sum(1e15 / v(x)) <= 999999999999999.99", False),
        (["1.1", "2.2"], "sum(abs(-v(x) * v(x)) - 0.05) = 5.95", True),
        ([repr(1 / 3)] * 3, "sum(v) = 1", True),
        ([repr(1 / 3)] * 3, "sum(v) >= 1.000000000001", False),
        (["1", "0", "0"], "share(x if v(x) > 0) <= 33.3333333%", False),
        (["1", "0", "0"], "share(x if v(x) > 0) >= 33.3333333%", True),
        (["1", "0", "0"], "size <= 99.99999999%", False),
    ],
)
def test_score_and_check_are_exact(cells, limit, is_satisfied, tmp_path):
    data, rules = write_table(tmp_path, cells), f"clusters 1\nfeatures p\n{limit}\n"
    assert (clp.score(data, rules, [0] * len(cells)).status == "feasible") == is_satisfied
    assert clp.check(data, rules).status == ("feasible" if is_satisfied else "infeasible")


@pytest.mark.parametrize("method", ["auto", "search"])
@pytest.mark.parametrize("row_count", [24, 400])
def test_natural_clusters_one_unit_over_the_limit_are_repaired(method, row_count, tmp_path):
    half = row_count // 2
    values = [10**15 + 1] + [10**15] * (half - 1) + [10**14] * half
    data = write_table(tmp_path, values, [*range(half), *range(3 * half, 4 * half)])
    labels = clp.solve(data, f"clusters 2\nsum(v) <= {half * 10**15}\n", method=method).labels
    assert np.bincount(labels).min() == half - 1
    assert sum(value for value, label in zip(values, labels, strict=True) if label == labels[0]) <= half * 10**15


@pytest.mark.parametrize(
    ("command", "limit", "expected"),
    [
        ("check", "sum(v) <= 1e15", "1,000,000,000,000,000.01, but"),
        ("check", "mean(v) <= 5e14", "500,000,000,000,000.005, but"),
        ("solve", "sum(v) <= 1e15 soft", "per cluster 1,000,000,000,000,000.01"),
    ],
)
def test_output_has_enough_digits_to_show_a_violation(command, limit, expected, tmp_path, capfd):
    data, rules = write_table(tmp_path, ["1e15", "0.01"]), tmp_path / "rules.clp"
    rules.write_text(f"clusters 1\nunit 1\n{limit}\n")
    main([command, str(data), str(rules)])
    output = " ".join("".join(capfd.readouterr()).split())
    assert expected in output


@pytest.mark.parametrize(
    "limit",
    [
        "sum(v) <= 9",
        "mean(v) 1..9 weight 2",
        "sum( `v` ) <= 100%  # if blank",
        "sum(2 * (v(r) + 1)) <= 99",
        "sum(v(r) if (p(r) = 1)  # comment\n    or p(r) > 1) <= 9",
        "mean(v(x) / (p(x) - 2)) <= 9",
        "sum(p(x) / ((p(x) - 1) * (p(x) - 2))) <= 9",
    ],
)
def test_missing_value_error_shows_a_line_that_works(limit, tmp_path):
    data = write_table(tmp_path, ["1", "", "3", "4"])
    with pytest.raises(clp.InputError, match="E274") as raised:
        clp.check(data, f"clusters 2\nfeatures p\n{limit}\n")
    line = re.search(r"write (.*)", str(raised.value))[1]
    line = line[1:-1] if line.startswith("`") else line
    assert clp.check(data, f"clusters 2\nfeatures p\n{line}\n").status == "feasible"


@pytest.mark.parametrize(
    ("cells", "condition", "expected_count"),
    [
        (["9007199254740992", "9007199254740993", ""], "v(x) > 9007199254740992", 1),
        (["9007199254740992", "9007199254740993", ""], "not v(x) > 9007199254740992", 1),
        (["9007199254740992", "9007199254740993", "1"], "v(x) + 1 = 9007199254740993", 1),
        (["9007199254740992", "9007199254740993", "1"], "v(x) < v(y)", 2),
        (["999999999999999.99", "1e15", "1"], "v(x) < 1e15", 2),
        (["0.1", "0.2", "0.3"], "v(x) + 0.2 <= 0.3", 1),
    ],
)
def test_conditions_compare_large_numbers_exactly(cells, condition, expected_count, tmp_path):
    rules = f"clusters 1\nfeatures p\ncount(x if {condition}) = {expected_count}\n"
    assert clp.check(write_table(tmp_path, cells), rules).status == "feasible"


def test_search_returns_feasible_labels_that_rounding_makes_appear_infeasible(tmp_path):
    values = [-(10**15), 10**15 - 3, 10**15 - 7, 5 - 10**15, 10**15 - 2, 10**15]
    data = write_table(tmp_path, values, [33, 7, 24, 8, 5, 71])
    labels = clp.solve(data, f"clusters 2\nsum(v) <= {10**15 - 3}\n", method="search").labels
    assert np.bincount(labels, values).max() <= 10**15 - 3


def test_search_does_not_count_rounding_drift_as_progress(monkeypatch):
    """A round that lowers the limit excess extends the search, so rounding drift must not count as a decrease."""
    rounds, run_trials = [], restarts.run_trials
    monkeypatch.setattr(restarts, "run_trials", lambda *arguments: rounds.append(1) or run_trials(*arguments))
    data = {"p": range(6), "a": [7, 9, 2, 7, 9, 9], "b": [1, 1, 4, 6, 3, 3]}
    with pytest.raises(clp.Contradiction):
        clp.solve(data, "clusters 2\nsum(a) 45%..55%\nsum(b) 45%..55%\n")
    assert len(rounds) < 50


def test_exact_float_survives_pickling():
    assert to_rational(pickle.loads(pickle.dumps(ExactFloat(Fraction(1, 3))))) == Fraction(1, 3)


def test_format_rational_adds_digits_only_near_a_reference():
    assert format_rational(Fraction(1, 3), 2, [Fraction(1, 2)]) == "0.33"
    assert format_rational(Fraction(1, 3), 2, [Fraction("0.3333")]) == "0.33333"
