"""Every directory of examples/ is solvable and listed in the index."""

import json
import re
from pathlib import Path

import polars as pl
import pytest

import clp
from clp.cli import main
from tests.support.paths import REPOSITORY_ROOT

EXAMPLES = sorted(path for path in (REPOSITORY_ROOT / "examples").iterdir() if path.is_dir())


@pytest.mark.parametrize("example_directory", EXAMPLES, ids=lambda path: path.name)
def test_example_solution_satisfies_its_constraints(example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(example_directory)
    clusters_path, solve_json_path, score_json_path = (
        str(tmp_path / name) for name in ("clusters.csv", "solve.json", "score.json")
    )
    assert main(["solve", "data.csv", "rules.clp", "-o", clusters_path, "--json", solve_json_path]) == 0
    assert main(["score", "data.csv", "rules.clp", clusters_path, "--json", score_json_path]) == 0
    solve_document, score_document = (json.loads(Path(name).read_text()) for name in (solve_json_path, score_json_path))
    assert solve_document["warnings"] == []
    assert pl.read_csv(clusters_path).height == pl.read_csv("data.csv", infer_schema=False).height
    assert (score_document["status"], score_document["k"]) == ("feasible", solve_document["k"])
    if solve_document["learned"] and solve_document["learned"]["distance"] != "euclidean":
        # `score` learns no distance, so it is compared with a solution in the scaled features.
        rules = re.sub(r"(?m)^distance .*", "", Path("rules.clp").read_text()) + "\ndistance euclidean"
        result = clp.solve("data.csv", rules, method="search")
        assert clp.score("data.csv", rules, result).objective == pytest.approx(result.objective)
    else:
        assert score_document["objective"] == pytest.approx(solve_document["objective"])


def test_every_example_is_listed():
    index_text = (EXAMPLES[0].parent / "README.md").read_text()
    assert [path.name for path in EXAMPLES if f"[{path.name}]({path.name})" not in index_text] == []
