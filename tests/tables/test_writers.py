"""Outputs are written atomically, never overwrite an input, and escape formulas."""

import errno
import io
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest

from clp.diagnostics.errors import InputError
from clp.tables.readers import read_table
from clp.tables.writers import write_file_atomically, write_table

FORMULAS = ["=1+1", "+cmd|' /c calc'!A0", "-2+3", "@SUM(A1)", '=HYPERLINK("x")', "{=1}"]
SAFE_TEXTS = ["@ann", "-7", "+1.5e-3", "007", "a=b", 'say "hi", twice', "é"]


@pytest.mark.parametrize("name", ["o.csv", "o.TSV", "o.csv.gz", "o.parquet", "o.xlsx"])
def test_written_table_round_trips(tmp_path, name):
    ids = FORMULAS + SAFE_TEXTS
    escaped_count = write_table(
        {"id": ids, "key": np.arange(len(ids)) + 2**60, "cluster": [None, *ids[1:]]}, tmp_path / name
    )
    table = read_table(tmp_path / name)
    assert table.get_column("id").texts.to_list() == ids
    assert table.get_column("key").integers.tolist() == [2**60 + row for row in range(len(ids))]
    assert table.get_column("cluster").missing_mask.tolist() == [True] + [False] * (len(ids) - 1)
    assert escaped_count == (0 if name.endswith(("parquet", "xlsx")) else 9)
    assert os.listdir(tmp_path) == [name]


def test_only_formulas_are_escaped():
    file = io.BytesIO()
    frame = pl.DataFrame({"=x": ["=1", "\t=1", "@ann", "-7"]}, schema={"=x": pl.Categorical})
    assert write_table(frame, file) == 3
    assert file.getvalue().decode().splitlines() == ["'=x", "'=1", "'\t=1", "@ann", "-7"]


def test_workbook_contains_no_formula_or_hyperlink(tmp_path):
    write_table({"=id": [*FORMULAS, "mailto:ann"]}, tmp_path / "o.xlsx")
    with zipfile.ZipFile(tmp_path / "o.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert sheet.count('t="s"') == len(FORMULAS) + 2
    assert "<f" not in sheet and "hyperlink" not in sheet


def test_table_larger_than_a_sheet_is_rejected(tmp_path):
    with pytest.raises(InputError, match="E463"):
        write_table({"x": np.arange(1_048_576)}, tmp_path / "o.xlsx")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_input_file_is_not_overwritten(tmp_path, link):
    data = tmp_path / "data.csv"
    data.write_text("x\n1\n")
    link(data, tmp_path / "other.csv")
    for name in ("data.csv", "other.csv", "absent/../data.csv"):
        with pytest.raises(InputError, match="E460"):
            write_table({"x": [2]}, tmp_path / name, [data])
    assert data.read_text() == "x\n1\n"


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_failed_write_preserves_the_old_file(tmp_path, error, expected_type):
    def write_content(file):
        file.write(b"half")
        raise error

    (tmp_path / "o.csv").write_text("old")
    with pytest.raises(expected_type):
        write_file_atomically(tmp_path / "o.csv", write_content)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"o.csv": "old"}


def test_symlinks_and_permissions_are_preserved(tmp_path):
    private = tmp_path / "private.csv"
    private.touch(0o600)
    (tmp_path / "o.csv").symlink_to(private)
    write_file_atomically(tmp_path / "o.csv", "new")
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("new", 0o600)


def test_closed_pipe_raises_broken_pipe_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as file, pytest.raises(BrokenPipeError):
        write_table({"x": [1]}, file)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_full_disk_or_fatal_signal_preserves_the_old_output(tmp_path):
    """RLIMIT_FSIZE simulates a full disk, and SIGXFSZ then terminates the process during a write."""
    names = ["o.csv", "o.csv.gz", "o.parquet", "o.xlsx"]
    script = f"""
import resource, signal, numpy as np
from clp import InputError
from clp.tables.writers import write_table
columns = {{"a": np.random.default_rng(0).random(5000)}}
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
for name in {names}:
    try:
        write_table(columns, name)
    except InputError as error:
        print(error.diagnostic.code, flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
write_table(columns, "o.csv")
"""
    for name in names:
        (tmp_path / name).write_text("old")
    process = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr, process.returncode) == (["E461"] * 4, "", -signal.SIGXFSZ)
    assert [(tmp_path / name).read_text() for name in names] == ["old"] * 4
