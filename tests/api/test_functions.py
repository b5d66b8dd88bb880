"""The Python functions, and the pipeline behind them."""

import contextlib
import io
import json
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.pipeline import solve as pipeline
from clp.pipeline.result_builder import InvalidBoundWarning
from clp.problem.solver_result import SolverResult
from tests.support.paths import GOLDEN_DIRECTORY, PEOPLE_CSV

LINE_POINTS = np.array([[0.0], [1.0], [10.0], [11.0], [20.0], [21.0]])
UNCONSTRAINED_RULES = "clusters 3\nscale none\n"
CONFLICTING_RULES = (
    'clusters 3\nfeatures age, income\nmust_link("ann", "bo")\nmust_link("bo", "jo")\ncannot_link("ann", "jo")\n'
)


@pytest.fixture
def mock_solver(monkeypatch):
    """Return a function that makes every method return the given labels and fields."""

    def set_result(labels, **fields):
        solver_result = SolverResult("mock", None if labels is None else np.array(labels, np.int32), **fields)
        monkeypatch.setattr(pipeline, "run_method", lambda *_: solver_result)

    return set_result


@pytest.mark.parametrize("convert_data", [np.asarray, pd.DataFrame, pl.DataFrame, lambda x: {"x": x[:, 0]}])
def test_every_data_type_gives_the_same_result(convert_data):
    result = clp.solve(convert_data(LINE_POINTS), UNCONSTRAINED_RULES, method="search")
    assert result.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert (result.objective, result.sse, result.penalty, result.violations) == (1.5, 1.5, 0, ())


def test_rules_can_be_a_path_a_file_name_or_text(tmp_path):
    rules = tmp_path / "rules.clp"
    rules.write_text("clusters 2\nmust_link(0, 5)  # from rules.clp")
    results = [clp.solve(LINE_POINTS, form, method="search") for form in (rules, str(rules), rules.read_text())]
    assert all(result.labels[0] == result.labels[5] and result.k == 2 for result in results)


def test_link_arrays_contain_row_positions():
    labels = clp.solve(LINE_POINTS, k=2, must_link=[(0, 5)], cannot_link=np.array([[2, 3]]), method="search").labels
    assert labels[0] == labels[5] and labels[2] != labels[3]


@pytest.mark.parametrize(
    ("seeds", "column"),
    [
        ('seed "vip": 2', ["0", "0", "vip", "vip", "1", "1"]),
        ('seed "0": 4', [1, 1, 2, 2, 0, 0]),
        ('seed "10": 0\nseed "9": 2', [10, 10, 9, 9, 0, 0]),
        ('seed "00": 4', ["0", "0", "1", "1", "00", "00"]),
    ],
)
def test_unnamed_clusters_are_numbered_by_first_appearance_and_skip_used_names(seeds, column):
    result = clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + seeds, method="search")
    assert result.to_frame().to_dict(as_series=False) == {"row": list(range(6)), "cluster": column}
    assert [result.names[label] for label in result.labels] == [str(name) for name in column]
    assert evaluate_labels(result.problem, result.problem_labels).is_valid
    assert result.evaluation.centers[result.labels[4], 0] > result.evaluation.centers[result.labels[0], 0]


def test_clusters_that_first_appear_late_are_numbered_in_order(mock_solver):
    labels = np.repeat([1, 2, 0], [500, 5, 5])
    mock_solver(labels)
    assert np.array_equal(clp.solve(np.arange(510.0), k=3).labels, np.repeat([0, 1, 2], [500, 5, 5]))


def test_keep_columns_preserves_columns_with_colliding_names():
    data = {
        "row": ["a", "b", "c"],
        "cluster": ["x", "y", "z"],
        "cluster_input": ["p", "q", "r"],
        "v": LINE_POINTS[:3, 0],
    }
    frame = clp.solve(data, "clusters 2\nfeatures v", method="search").to_frame(keep_columns=True)
    assert frame.columns == ["row", "row_input", "cluster_input_input", "cluster_input", "v", "cluster"]
    assert frame.row(2) == (2, "c", "z", "r", 10, 1)


def test_violations_are_reported_per_line_of_a_links_table(tmp_path):
    (tmp_path / "links.csv").write_text("a,b,link,weight\n0,1,must,1\n0,5,must,2\n2,3,cannot,3\n")
    (tmp_path / "rules.clp").write_text(
        UNCONSTRAINED_RULES + 'unit 0.5\nlinks from "links.csv"\nmust_link(0, 2, 4) weight 2\n'
    )
    result = clp.solve(LINE_POINTS, tmp_path / "rules.clp", method="search")
    assert "violations" not in vars(result)
    actual = [
        (Path(violation.file).name, violation.line, violation.broken, violation.cost) for violation in result.violations
    ]
    assert actual == [("links.csv", 3, 1, 1.0), ("links.csv", 4, 1, 1.5), ("rules.clp", 5, 3, 1.5)]
    assert result.objective == 1.5 + 4.0


@pytest.mark.parametrize(
    ("bound", "status", "expected_bound"),
    [
        (None, "feasible", None),
        (1.5 * (1 - 0.9e-4), "optimal", 1.5 * (1 - 0.9e-4)),
        (1.5 * (1 - 1.1e-4), "feasible", 1.5 * (1 - 1.1e-4)),
        (1.5 + 1e-12, "optimal", 1.5),
        (2.0, "feasible", None),
        (-3.0, "feasible", 0.0),
    ],
)
def test_optimal_status_requires_a_valid_bound_within_the_gap_tolerance(mock_solver, bound, status, expected_bound):
    mock_solver([0, 0, 1, 1, 2, 2], bound=bound)
    with pytest.warns(InvalidBoundWarning) if bound == 2 else contextlib.nullcontext():
        result = clp.solve(LINE_POINTS, UNCONSTRAINED_RULES)
    assert (result.status, result.lower_bound, result.upper_bound) == (status, expected_bound, None)


@pytest.mark.parametrize(
    ("bound", "status", "gap"), [(9.0, "optimal", 0), (10.0, "feasible", 0.1), (8.0, "feasible", None)]
)
def test_split_objective_has_an_upper_bound(mock_solver, bound, status, gap):
    mock_solver([0, 0, 1, 1, 2, 2], bound=bound)
    with pytest.warns(InvalidBoundWarning) if gap is None else contextlib.nullcontext():
        result = clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + "maximize split")
    assert (result.objective, result.status, result.lower_bound) == (9, status, None)
    assert result.gap == pytest.approx(gap)


def test_zero_objective_is_optimal():
    result = clp.solve(np.repeat([0.1, 0.7, 1e-3], 7), k=3, method="search")
    assert (result.status, result.gap) == ("optimal", 0)


@pytest.mark.parametrize("labels", [None, [0, 0, 1, 1, 2, 2], [0, 0, 0, 0, 0, 0]])
def test_missing_or_invalid_labels_are_never_returned(mock_solver, labels):
    mock_solver(labels)
    result = clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + "must_link(0, 5)")
    assert result.labels[0] == result.labels[5] and len(set(result.labels)) == 3 and result.method == "search"
    with pytest.raises(clp.NoSolution, match="E511"):
        clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + "must_link(0, 5)", method="cop")


@pytest.mark.parametrize("method", ["search", "cop"])
def test_infeasibility_is_proven_by_search_after_the_method_fails(method):
    pairs = np.loadtxt(GOLDEN_DIRECTORY / "500/E510_out_of_time.csv", str, delimiter=",", skiprows=1)
    rules = "clusters 3\n" + "".join(f'cannot_link("{a}", "{b}")\n' for a, b in pairs)
    with pytest.raises(clp.Contradiction) as raised:
        clp.solve(PEOPLE_CSV, rules, method=method)
    assert len(raised.value.conflicts[0].facts) == len(pairs)
    with pytest.raises(clp.NoSolution, match="time limit"):
        clp.solve(PEOPLE_CSV, rules, method=method, time_limit=1e-9)


def test_check_returns_conflicts_where_solve_raises():
    check = clp.check(PEOPLE_CSV, CONFLICTING_RULES)
    with pytest.raises(clp.Contradiction) as raised:
        clp.solve(PEOPLE_CSV, CONFLICTING_RULES)
    assert (check.status, check.conflicts) == ("infeasible", raised.value.conflicts)
    assert clp.check(PEOPLE_CSV, "clusters 3").status == "feasible"


def test_check_reports_rule_match_statistics():
    (rule,) = clp.check(PEOPLE_CSV, "clusters 3\nsame(x, y) if household(x) = household(y)").rules
    assert (rule.line, rule.row_count, rule.pair_count) == (2, 8, 4)
    assert set(rule.example) in ({"ann", "bo"}, {"cy", "di"}, {"ed", "flo"}, {"ida", "jo"})


def test_relax_removes_only_necessary_constraints():
    result = clp.solve(PEOPLE_CSV, CONFLICTING_RULES, relax=True, method="search")
    assert (result.status, [set(fact.rows) for fact in result.relaxed]) == ("relaxed", [{"bo", "jo"}])
    assert clp.solve(LINE_POINTS, UNCONSTRAINED_RULES, relax=True, method="search").status == "feasible"


def test_exceptions_and_results_survive_pickling():
    calls = [
        lambda: clp.solve(PEOPLE_CSV, "clusters three"),
        lambda: clp.solve(PEOPLE_CSV, CONFLICTING_RULES),
        lambda: clp.solve(PEOPLE_CSV, GOLDEN_DIRECTORY / "500/E511_dead_end.clp", method="cop"),
    ]
    for call, error_type in zip(calls, (clp.InputError, clp.Contradiction, clp.NoSolution), strict=True):
        with pytest.raises(error_type) as raised:
            call()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), str(copy), vars(copy)) == (error_type, str(raised.value), vars(raised.value))
    result = clp.solve(PEOPLE_CSV, "clusters 3\nsame(x, y) if team(x) = team(y) soft", method="search")
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_frame().equals(result.to_frame()) and copy.violations == result.violations


@pytest.mark.parametrize(
    "option", [{"k": 0}, {"k": 2.5}, {"seed": -1}, {"threads": 0}, {"time_limit": float("nan")}, {"json": True}]
)
def test_invalid_options_are_rejected(option):
    with pytest.raises(clp.InputError, match="E503"):
        clp.solve(LINE_POINTS, UNCONSTRAINED_RULES, **option)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({"method": "exact"}, 60), ({"method": "cpsat"}, 60), ({}, np.inf), ({"method": "exact", "time_limit": 900}, 900)],
)
def test_only_exact_methods_have_a_default_time_limit(monkeypatch, options, seconds):
    def run_method(method, problem, contraction, context):
        assert seconds - 30 <= context.remaining_seconds <= seconds
        return SolverResult(method, np.arange(6, dtype=np.int32) // 2)

    monkeypatch.setattr(pipeline, "run_method", run_method)
    assert clp.solve(LINE_POINTS, UNCONSTRAINED_RULES, **options).k == 3


def test_stop_event_returns_a_valid_result_with_a_warning():
    stop, json_buffer = threading.Event(), io.BytesIO()
    stop.set()
    result = clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + "must_link(0, 5)", stop=stop, json=json_buffer)
    assert result.labels[0] == result.labels[5]
    assert "interrupted" in json.loads(json_buffer.getvalue())["notes"][-1]


@pytest.mark.skipif(not callable(signal.getsignal(signal.SIGINT)), reason="this process ignores Ctrl-C")
def test_keyboard_interrupt_stops_every_thread(monkeypatch):
    def run_method(method, problem, contraction, context):
        def wait_for_stop(worker_index):
            if worker_index and not context.stop_event.wait(0.2):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            stop_flags.append(context.stop_event.wait(60))

        context.map_items(wait_for_stop, range(2))
        return SolverResult(method, np.arange(6, dtype=np.int32) // 2)

    monkeypatch.setattr(pipeline, "run_method", run_method)
    stop_flags, initial_threads = [], set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        clp.solve(LINE_POINTS, UNCONSTRAINED_RULES, threads=2)
    assert stop_flags == [True, True] and set(threading.enumerate()) <= initial_threads


def test_api_writes_nothing_to_stdout_or_stderr(capfd):
    assert clp.solve(LINE_POINTS, UNCONSTRAINED_RULES + "must_link(1, 1) soft", method="search").warnings
    assert capfd.readouterr() == ("", "")
