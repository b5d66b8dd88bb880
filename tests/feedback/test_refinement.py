"""`refine`: solving with the generated statements applies the edits."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import clp
from clp.cli import main
from tests.support.metrics import compute_ari

POINTS, TRUTH = make_blobs(400, centers=[[0, 0], [0, 6], [20, 0], [20, 12]], random_state=0)
CLUSTERS = np.array(["left", "left", "low", "high"])[TRUTH]
RULES = "scale none\nclusters 3  # for now\n"


def refine_and_solve(rules=RULES, clusters=CLUSTERS, **edits):
    refinement = clp.refine(POINTS, rules, clusters, **edits)
    result = clp.solve(POINTS, refinement.rules, method="search")
    assert np.array_equal(result.labels, refinement.result.labels)
    return refinement, result


def test_split_recovers_both_blobs_with_few_statements():
    refinement, result = refine_and_solve(split="left")
    assert compute_ari(TRUTH, result.labels) > 0.98 and len(refinement.statements.splitlines()) == 5
    assert refinement.rules.startswith("scale none\nclusters 4  # for now\n\n# Split")


def test_split_of_one_blob_lists_more_rows():
    _, result = refine_and_solve(split="low")
    assert np.sort(np.bincount(result.labels[CLUSTERS == "low"]))[-2] > 25


def test_merge_combines_with_move():
    row = int(np.flatnonzero(CLUSTERS == "high")[0])
    _, result = refine_and_solve(merge=("left", "high"), move=(row, "low"))
    expected_mask = CLUSTERS == "low"
    expected_mask[row] = True
    assert result.k == 2 and (result.labels == result.labels[row])[expected_mask].all()
    assert compute_ari(expected_mask, result.labels) > 0.75


def test_kept_cluster_is_unchanged_by_granularity_steps():
    for step, k in (("finer", 4), ("coarser", 2)):
        _, result = refine_and_solve(keep=["left"], **{step: True})
        assert result.k == k and np.array_equal(result.labels == result.names.index("left"), CLUSTERS == "left")


def test_split_preserves_hard_must_links():
    first, second = (int(np.flatnonzero(blob == TRUTH)[0]) for blob in (0, 1))
    _, result = refine_and_solve(f"{RULES}must_link({first}, {second})", split="left")
    assert result.labels[first] == result.labels[second] and compute_ari(TRUTH, result.labels) > 0.95


def test_edit_that_violates_hard_constraints_raises_contradiction():
    first, second = (int(np.flatnonzero(name == CLUSTERS)[0]) for name in ("low", "high"))
    with pytest.raises(clp.Contradiction, match="`--keep low`"):
        clp.refine(POINTS, f"{RULES}cannot_link({first}, {second})", CLUSTERS, keep="low", move=(second, "low"))


@pytest.mark.parametrize(
    ("rules", "setting"),
    [("", "clusters 2\n"), ("clusters 2..8", "clusters 2 "), ("clusters any within 4", "clusters any within 5 ")],
)
def test_coarser_rewrites_each_form_of_clusters_setting(rules, setting):
    assert refine_and_solve(rules, coarser=True)[0].statements.startswith(setting)


def test_command_quotes_names_with_special_characters(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    ids = ['"a""b"', "#1", "007", "x)y", "é", "must_link(1"]
    (tmp_path / "data.csv").write_text("id,x\n" + "".join(f"{name},{x}\n" for x, name in enumerate(ids)), "utf-8")
    rows = "".join(f"{name},{cluster}\n" for name, cluster in zip(ids, ['"q""r"'] * 3 + ["s"] * 3, strict=True))
    (tmp_path / "clusters.csv").write_text("id,cluster\n" + rows, "utf-8")
    (tmp_path / "rules.clp").write_text("clusters 2\n")
    assert (
        main(["refine", "data.csv", "rules.clp", "clusters.csv", "--keep", 'q"r', "--split", "s", "-o", "new.clp"]) == 0
    )
    assert 'seed "q""r": "a""b", "#1", "007"\n' in capfd.readouterr().out
    result = clp.solve("data.csv", "new.clp", method="search")
    assert result.k == 3 and dict(result.clusters)['q"r'] == 3
    assert (tmp_path / "rules.clp").read_text() == "clusters 2\n"
