"""Outputs that are redirected, closed or interrupted by a signal."""

import os
import signal
import subprocess
import sys

import pytest

from clp.tables.writers import write_file_atomically

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")


def run_solve(directory, arguments):
    (directory / "data.csv").write_text("x\n1\n2\n")
    (directory / "rules.clp").write_text("clusters 1\n")
    command = f'"$0" -m clp solve data.csv rules.clp --method search --quiet {arguments}'
    return subprocess.run(["sh", "-c", command, sys.executable], cwd=directory, capture_output=True, text=True)


def test_redirected_outputs_are_appended(tmp_path):
    for name in ("all.csv", "all.json", "model.json"):
        (tmp_path / name).write_text("earlier\n")
    arguments = "-o /dev/stdout --json /dev/stderr --save /dev/fd/3 >>all.csv 2>>all.json 3>>model.json"
    assert run_solve(tmp_path, arguments).returncode == 0
    assert (tmp_path / "all.csv").read_text() == "earlier\nrow,cluster\n0,0\n1,0\n"
    assert (tmp_path / "all.json").read_text().startswith("earlier\n{")
    assert (tmp_path / "model.json").read_text().startswith("earlier\n{")


def test_json_on_dev_stdout_replaces_the_table(tmp_path):
    assert run_solve(tmp_path, "--json /dev/stdout").stdout.startswith("{")


def test_symlink_to_a_descriptor_is_appended(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as file:
        file.write(b"a")
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        write_file_atomically(tmp_path / "link", "b")
    assert (tmp_path / "log").read_text() == "ab"


def test_closed_stdout_is_an_error_only_if_it_is_written(tmp_path):
    finished = run_solve(tmp_path, ">&-")
    assert (finished.returncode, finished.stderr) == (2, "error[E461]: cannot write to standard output: it is closed\n")
    assert run_solve(tmp_path, "-o out.csv <&- >&- 2>&-").returncode == 0
    assert (tmp_path / "out.csv").read_text() == "row,cluster\n0,0\n1,0\n"


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_leaves_no_temporary_file(tmp_path, name):
    (tmp_path / "out.csv").write_text("earlier")
    program = f"""
import signal
from clp.tables.writers import write_file_atomically
signal.signal(signal.{name}, signal.SIG_DFL)
write_file_atomically("out.csv", lambda file: signal.raise_signal(signal.{name}))
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -getattr(signal, name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "earlier"}
