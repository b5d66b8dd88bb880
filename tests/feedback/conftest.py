import io

import pytest

from clp.cli import main

PEOPLE_CSV = 'id,age,note\nann,20,=1+1\n"b,o",22,\x1b[2J\n=cy,41,\n007,43,\ned,60,\nflo,64,\n'


@pytest.fixture
def run_ask(tmp_path, monkeypatch, capfd):
    """Return a function that runs `clp ask` with space-separated replies, and returns its exit code and stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text(PEOPLE_CSV)

    def run_command(replies, rules="", *options):
        (tmp_path / "rules.clp").write_text(f"clusters 3\nfeatures age\n{rules}")
        monkeypatch.setattr("sys.stdin", io.StringIO(replies.replace(" ", "\n") + "\n"))
        return main(["ask", "people.csv", "rules.clp", *options]), capfd.readouterr().err

    return run_command
