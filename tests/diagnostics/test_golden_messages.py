"""Comparison of every diagnostic with its golden file.

A case is `golden/N00/CODE_name.clp`, and `CODE_name.txt` holds what the command prints on standard error. The command
is `clp solve people.csv CASE.clp --method search`, unless the case's first line is `# run: clp ...`; either runs
with `--quiet`. For an error that only the Python API can raise, the line is `# run: python EXPRESSION`.
A message that needs more setup has only its `.txt`, and is compared in the tests of its package.
"""

import re
import shlex
import shutil
import sys

import pytest

import clp
from clp.cli import main
from tests.support.goldens import assert_golden
from tests.support.paths import GOLDEN_DIRECTORY

CASES = sorted(path for path in GOLDEN_DIRECTORY.glob("*/*.clp") if re.match(r"[EW]\d{3}_", path.name))


def run_case(case):
    first_line = case.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
    if first_line.startswith("# run: python "):
        with pytest.raises(clp.InputError) as raised:
            eval(first_line.removeprefix("# run: python "), {"clp": clp})
        print(raised.value, file=sys.stderr)
        return 2
    if first_line.startswith("# run: clp "):
        return main([*shlex.split(first_line.removeprefix("# run: clp ")), "--quiet"])
    return main(["solve", "people.csv", case.name, "--method", "search", "--quiet"])


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    """A temporary copy of the cases, so that those that write files do not modify the checkout."""
    directory = tmp_path_factory.mktemp("cases") / "golden"
    for source_directory in GOLDEN_DIRECTORY.iterdir():
        shutil.copytree(source_directory, directory, dirs_exist_ok=True)
    return directory


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_message_matches_golden_file(case, case_directory, capfd, monkeypatch):
    monkeypatch.chdir(case_directory)
    exit_code = run_case(case)
    assert_golden(case.stem, capfd.readouterr().err)
    assert exit_code in (2, 3, 4) or case.name.startswith("W")


def test_every_code_has_a_case():
    sources = (GOLDEN_DIRECTORY.parents[1] / "clp").rglob("*.py")
    used = {code for path in sources for code in re.findall(r'"([EW]\d{3})"', path.read_text(encoding="utf-8"))}
    assert sorted(used - {case.name[:4] for case in GOLDEN_DIRECTORY.glob("*/*.txt")}) == []
