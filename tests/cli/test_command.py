"""Streams, output files, exit codes and signal handling of the `clp` command."""

import contextlib
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import clp
from clp.cli import arguments, main
from tests.support.paths import GOLDEN_DIRECTORY, PEOPLE_CSV, REPOSITORY_ROOT

JSON_KEYS = {"status", "method", "k", "rows", "features", "objective", "sse", "unit", "penalty", "lower_bound", "gap"}
JSON_KEYS |= {"seconds", "clusters", "violations", "conflicts", "relaxed", "suspects", "warnings"}
SOLVE = ["solve", "people.csv", "rules.clp", "--method", "search"]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    shutil.copy(PEOPLE_CSV, tmp_path)
    (tmp_path / "rules.clp").write_text('clusters 3\ninclude "more.clp"\nseed "young": "ann"\n')
    (tmp_path / "more.clp").write_text('features age, income\nlinks from "links.csv"\n')
    (tmp_path / "links.csv").write_text("a,b,link\nann,bo,must\nann,jo,cannot\n")
    monkeypatch.chdir(tmp_path)


def write_contradiction():
    with open("links.csv", "a") as links:
        links.write("bo,jo,must\n")


def read_json(name="out.json"):
    document = json.loads(Path(name).read_text())
    assert document.keys() >= JSON_KEYS and document["seconds"].keys() == {"read", "compile", "solve", "total"}
    return document


def test_clusters_go_to_standard_output_and_the_summary_to_standard_error(capfd):
    assert main([*SOLVE, "--json", "out.json"]) == 0
    out, err = capfd.readouterr()
    assert out.splitlines()[:2] == ["id,cluster", "ann,young"] and len(out.splitlines()) == 13
    assert err.startswith("feasible: 12 rows in 3 clusters (method search")
    document = read_json()
    assert (document["status"], document["k"], document["rows"], document["features"]) == (
        "feasible",
        3,
        12,
        ["age", "income"],
    )
    assert [(cluster["name"], cluster["size"]) for cluster in document["clusters"]] == [
        ("0", 4),
        ("1", 4),
        ("young", 4),
    ]
    assert document["lower_bound"] is document["gap"] is None


def test_quiet_with_a_file_prints_nothing(capfd):
    assert main([*SOLVE, "-q", "-k", "2", "--keep-columns", "-o", "out.parquet"]) == 0
    assert capfd.readouterr() == ("", "")
    written = pl.read_parquet("out.parquet")
    assert written.columns == [*pl.read_csv("people.csv").columns, "cluster"] and written["cluster"].n_unique() == 2


def test_dash_selects_standard_output(capfd):
    assert main(["solve", "people.csv", "rules.clp", "--json", "-"]) == 0
    document = json.loads(capfd.readouterr().out)
    assert (
        document["status"] == "optimal" and document["lower_bound"] <= document["objective"] and document["gap"] <= 1e-4
    )


@pytest.mark.parametrize("command", ["solve", "check"])
def test_contradiction_exits_3_with_json_and_no_clusters(command, capfd):
    write_contradiction()
    Path("out.csv").write_text("old")
    assert (
        main([command, "people.csv", "rules.clp", "--json", "out.json", *["-o", "out.csv"] * (command == "solve")]) == 3
    )
    document = read_json()
    (conflict,) = document["conflicts"]
    assert (document["status"], document["objective"], conflict["kind"], conflict["minimal"]) == (
        "infeasible",
        None,
        "chain",
        True,
    )
    assert sorted(statement["line"] for statement in conflict["statements"] if statement["file"] == "links.csv") == [
        2,
        3,
        4,
    ]
    assert "error[E301]" in capfd.readouterr().err and Path("out.csv").read_text() == "old"


def test_relax_exits_0_and_lists_removed_constraints():
    write_contradiction()
    assert main([*SOLVE, "--relax", "--json", "out.json"]) == 0
    document = read_json()
    (removed,) = document["relaxed"]
    assert (document["status"], removed["file"], removed["line"], removed["rows"]) == (
        "relaxed",
        "links.csv",
        4,
        ["bo", "jo"],
    )


def test_unknown_status_exits_4_with_json(capfd):
    rules = str(GOLDEN_DIRECTORY / "500/E511_dead_end.clp")
    assert main(["solve", "people.csv", rules, "--method", "cop", "--json", "out.json"]) == 4
    assert (read_json()["status"], read_json()["method"], capfd.readouterr().out) == ("unknown", "cop", "")


def test_json_has_no_infinity():
    Path("rules.clp").write_text("maximize split\n")
    Path("one.csv").write_text("cluster\n" + "all\n" * 12)
    assert main(["score", "people.csv", "rules.clp", "one.csv", "--json", "out.json"]) == 0
    assert json.loads(Path("out.json").read_text(), parse_constant=pytest.fail)["objective"] is None


@pytest.mark.parametrize("option", ["-o", "--json", "--report"])
@pytest.mark.parametrize("name", ["people.csv", "rules.clp", "more.clp", "links.csv", "alias.csv", "nowhere/out.csv"])
def test_invalid_output_paths_are_rejected_before_solving(option, name, monkeypatch):
    Path("alias.csv").symlink_to("links.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("clp.api.solve.solve_job", lambda *_: pytest.fail("the work began"))
    assert main([*SOLVE, option, name]) == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_check_shows_each_rule_with_an_example_and_writes_a_graph(capfd):
    Path("rules.clp").write_text("clusters 3\nsame(x, y) if household(x) = household(y)\n")
    assert main(["check", "people.csv", "rules.clp", "--graph", "out.graphml"]) == 0
    assert "8 rows, 4 pairs; for example `ann` and `bo`" in capfd.readouterr().out
    assert "<graphml" in Path("out.graphml").read_text()


@pytest.mark.parametrize("command", ["solve", "check", "audit", "why", "score"])
def test_every_option_is_a_keyword_in_python_and_is_documented(command, capfd):
    assert main([command, "--help"]) == 0
    text = capfd.readouterr().out
    flags = {word.rstrip(",") for word in text.partition("options:")[2].split() if word.startswith("--")}
    keywords = {flag[2:].replace("-", "_") for flag in flags} - {"help", "quiet"}
    assert keywords and keywords <= inspect.signature(getattr(clp, command)).parameters.keys()
    manual = (REPOSITORY_ROOT / "docs" / "commands.md").read_text()
    assert [flag for flag in flags - {"--help"} if flag not in manual] == []
    for example in text.partition("examples:")[2].strip().splitlines():
        assert arguments.parse_arguments(example.split()[1:])[0] == command


def start_process(*arguments, prelude="", **streams):
    """Start `clp` in a subprocess that first executes the Python code `prelude`."""
    script = f"import signal, sys\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n{prelude}\n"
    script += "from clp.cli import main\nsys.exit(main())"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([sys.executable, "-c", script, *arguments], text=True, **streams)


def list_imported_modules(*arguments):
    prelude = "import atexit\natexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    return {name.partition(".")[0] for name in start_process(*arguments, prelude=prelude).communicate()[1].split()}


def test_help_does_not_import_numerical_libraries():
    modules = list_imported_modules("--help") | list_imported_modules("solve", "--help")
    assert "argparse" in modules and not modules & {"numpy", "numba", "polars", "lark", "rich"}


def test_basic_solve_imports_only_required_modules():
    modules = list_imported_modules(*SOLVE)
    assert "numba" in modules and not modules & {"sklearn", "pandas", "ortools", "networkx", "rich"}


@posix_only
def test_closed_pipe_prints_no_error_and_files_are_written():
    reader, writer = os.pipe()
    os.close(reader)
    process = start_process(*SOLVE, "-q", "--json", "out.json", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode, read_json()["status"]) == ("", 0, "feasible")


# Wraps `run_method` so that it waits for a stop request after solving, and then sleeps for `delay` seconds.
SLOW_METHOD = """
import time, clp.solvers.dispatch
original_run_method = clp.solvers.dispatch.run_method
def run_method(method, problem, contraction, context):
    solver_result = original_run_method(method, problem, contraction, context)
    context.report_progress("polishing [slowly]", 0.5)
    print("working", flush=True)
    context.stop_event.wait(60)
    print("stopping", flush=True)
    time.sleep({delay})
    return solver_result
clp.solvers.dispatch.run_method = run_method
"""


@posix_only
def test_ctrl_c_on_a_terminal_keeps_the_best_result_after_showing_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    process = start_process(*SOLVE, "-o", "out.csv", prelude=SLOW_METHOD.format(delay=0), stderr=terminal)
    os.close(terminal)
    displayed = b""
    while b"polishing [slowly]" not in displayed:
        displayed += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            displayed += chunk
    os.close(screen)
    process.communicate()
    assert process.returncode == 0 and pl.read_csv("out.csv").height == 12
    assert b"the work was interrupted" in displayed and b"Traceback" not in displayed


@posix_only
def test_second_ctrl_c_exits_immediately():
    process = start_process(*SOLVE, "-q", "-o", "out.csv", prelude=SLOW_METHOD.format(delay=1000))
    for expected in ("working\n", "stopping\n"):
        assert process.stdout.readline() == expected
        process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=100)[1], process.returncode) == ("interrupted\n", 130)
    assert not Path("out.csv").exists()


def test_compiling_is_announced_once():
    prelude = "import numba, clp.api.solve\n"
    prelude += "clp.api.solve.solve_job = lambda *_: [numba.njit(lambda: 1)() for _ in range(2)] and sys.exit()"
    assert start_process(*SOLVE, prelude=prelude).communicate()[1].count("compiling") == 1
