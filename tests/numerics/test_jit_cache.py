"""The kernel cache returns the right machine code or none, whatever happened to its files."""

import os
import subprocess
import sys

import pytest

CONSTANTS = "OFFSET = {offset}\n"
CALLEE = """
from clp.numerics.jit import jit_internal
from constants import OFFSET

@jit_internal
def scale_value(value):
    return {factor} * value + OFFSET
"""
PROGRAM = """
import sys
from typing import NamedTuple
from clp.numerics.jit import jit_kernel
from callee import scale_value

class Pair(NamedTuple):
    {first_field}: float
    {second_field}: float

@jit_kernel
def scale_left(pair):
    return scale_value(pair.left)

results = [scale_left(Pair(left=eval(value), right=eval(value) * 0)) for value in sys.argv[1:]]
print(*results, "compiled" if scale_left.stats.cache_misses else "loaded")
"""


class KernelProject:
    """A kernel, its callee and a constant in three modules, run in processes that share one cache directory."""

    def __init__(self, directory):
        self.directory = directory
        self.cache_directory = directory / "cache"
        self.write_sources()

    def write_sources(self, offset=1, factor=2, fields=("left", "right")):
        (self.directory / "constants.py").write_text(CONSTANTS.format(offset=offset))
        (self.directory / "callee.py").write_text(CALLEE.format(factor=factor))
        (self.directory / "main.py").write_text(PROGRAM.format(first_field=fields[0], second_field=fields[1]))

    def start_process(self, *values):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(self.cache_directory)}
        command = [sys.executable, "-B", "main.py", *values]
        return subprocess.Popen(command, cwd=self.directory, env=environment, stdout=subprocess.PIPE, text=True)

    def run_program(self, *values):
        return self.start_process(*values or ["10"]).communicate()[0].strip()

    def list_entries(self):
        return sorted((self.cache_directory / "clp").iterdir())


@pytest.fixture
def project(tmp_path):
    return KernelProject(tmp_path)


def test_damaged_entry_is_recompiled_and_replaced(project):
    assert project.run_program() == "21 compiled"
    (entry,) = project.list_entries()
    intact = entry.read_bytes()
    middle = len(intact) // 2
    flipped_bit = intact[:middle] + bytes([intact[middle] ^ 1]) + intact[middle + 1 :]
    for content in (b"", intact[:middle], flipped_bit):
        entry.write_bytes(content)
        assert project.run_program() == "21 compiled"
    assert project.run_program() == "21 loaded"


def test_edit_to_imported_module_or_tuple_layout_invalidates_entry(project):
    assert project.run_program() == "21 compiled"
    project.write_sources(offset=2)
    assert project.run_program() == "22 compiled"
    project.write_sources(factor=3)
    assert project.run_program() == "31 compiled"
    project.write_sources(fields=("right", "left"))
    assert project.run_program() == "21 compiled"


def test_unwritable_cache_never_serves_previous_version(project):
    assert project.run_program() == "21 compiled"
    (entry,) = project.list_entries()
    project.write_sources(factor=3)
    assert project.run_program() == "31 compiled"
    (new_entry,) = set(project.list_entries()) - {entry}
    new_entry.unlink()
    new_entry.mkdir()  # makes reads and writes fail, for root too
    assert project.run_program() == "31 compiled"
    assert project.list_entries() == sorted([entry, new_entry])


def test_cache_directory_that_cannot_be_created_costs_only_compilation(project):
    project.cache_directory.write_text("a file")
    assert project.run_program() == "21 compiled"


def test_concurrent_first_runs_store_each_signature_under_its_own_name(project):
    processes = [project.start_process("10", "0.25"), project.start_process("0.25", "10")]
    assert [process.communicate()[0].split()[:2] for process in processes] == [["21", "1.5"], ["1.5", "21"]]
    assert project.run_program("10", "0.25") == "21 1.5 loaded"
