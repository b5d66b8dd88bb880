"""`clp audit` on synthetic constraints with known errors."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import clp
from clp.cli import main
from tests.support.paths import REPOSITORY_ROOT

CROWD_EXAMPLE = REPOSITORY_ROOT / "examples/crowd"


def generate_simplex_blobs(row_count=150, k=3, separation=6.0, seed=0):
    """Return unit-variance Gaussian clusters whose centers are all `separation` apart, and the true labels."""
    rng = np.random.default_rng(seed)
    truth = np.arange(row_count) % k
    return separation / 2**0.5 * np.eye(k)[truth] + rng.normal(size=(row_count, k)), truth


def generate_noisy_links(truth, link_count, error_rate, seed=0):
    """Return keyword arguments with hard links, and a mask of the flipped links, must-links first."""
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.choice(len(truth), 2, replace=False) for _ in range(link_count)])
    is_flipped = np.arange(link_count) < error_rate * link_count
    is_must_link = (truth[pairs[:, 0]] == truth[pairs[:, 1]]) != is_flipped
    return {"must_link": pairs[is_must_link], "cannot_link": pairs[~is_must_link]}, np.append(
        is_flipped[is_must_link], is_flipped[~is_must_link]
    )


def assert_errors_detected(audit, is_flipped, min_fraction=0.9):
    is_flagged = audit.link_probabilities >= 0.5
    assert (is_flagged & is_flipped).sum() >= min_fraction * max(is_flagged.sum(), is_flipped.sum())
    assert audit.error_rate == pytest.approx(is_flipped.mean(), abs=0.03)


@pytest.mark.parametrize(("separation", "link_count"), [(6.0, 100), (0.0, 1500)], ids=["by geometry", "by other links"])
def test_flipped_links_are_detected(separation, link_count):
    points, truth = generate_simplex_blobs(separation=separation)
    links, is_flipped = generate_noisy_links(truth, link_count, 0.1)
    assert_errors_detected(clp.audit(points, "clusters 3", **links), is_flipped)


def test_correct_links_are_not_flagged_when_the_geometry_disagrees():
    """The unconstrained clusters are perfectly separated, but independent of the true classes."""
    rng = np.random.default_rng(0)
    points, truth = np.column_stack([np.arange(200) % 2, rng.normal(size=200)]), rng.integers(2, size=200)
    audit = clp.audit(points, "clusters 2", **generate_noisy_links(truth, 1000, 0)[0])
    assert audit.flagged_count == 0
    assert audit.geometry_agreement < 0.75


def test_seeds_and_rules_are_audited():
    points, truth = generate_simplex_blobs(30_000)
    table = {"a": points[:, 0], "b": points[:, 1], "c": points[:, 2], "kind": truth, "lot": np.arange(len(truth)) % 2}
    rules = """clusters 3
        features a, b, c
        same(x, y) if kind(x) = kind(y)
        same(x, y) if lot(x) = lot(y)
        different(x, y) if kind(x) != kind(y) soft
        label(x, "first") if kind(x) = 0 and a(x) > 6
        seed "first": 1"""
    probabilities = {suspect.line: suspect.probability for suspect in clp.audit(table, rules).suspects}
    assert probabilities[7] > 0.9
    assert probabilities[4] == pytest.approx(2 / 3, abs=0.05)  # of random pairs, a third are in one cluster
    assert max(probabilities[3], probabilities[5], probabilities[6]) < 0.03


@pytest.mark.parametrize(
    "setting",
    [
        "clusters 3\nsize <= 5",
        "clusters 3\nminimize diameter",
        "clusters 3\nminimize medoids",
        "clusters 3\noutliers 10",
        "clusters 3\nrows weighted by w",
        "clusters 3\ndistance full",
        "clusters 2..5",
    ],
    ids=lambda setting: setting.splitlines()[-1],
)
def test_flipped_links_are_detected_under_other_settings(setting):
    points, truth = generate_simplex_blobs()
    links, is_flipped = generate_noisy_links(truth, 300, 0.1)
    table = dict(zip("abc", points.T, strict=True)) | {"w": 1000.0 * (1 + np.arange(150) % 4)}
    audit = clp.audit(table, f"features a, b, c\n{setting}", **links)
    assert_errors_detected(audit, is_flipped)
    assert audit.k == 3


def test_flipped_links_are_detected_with_sparse_features():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    counts = rng.random((300, 600)) < np.where(np.arange(600) % 3 == truth[:, None], 0.12, 0.01)
    links, is_flipped = generate_noisy_links(truth, 300, 0.1)
    assert_errors_detected(clp.audit(sparse.csr_array(counts.astype(float)), "clusters 3", **links), is_flipped)


def test_flipped_links_are_detected_with_a_free_cluster_count():
    rng, truth = np.random.default_rng(0), np.arange(2400) // 3
    points = rng.normal(size=(800, 12))[truth] + 0.1 * rng.normal(size=(2400, 12))
    first = np.arange(0, 2400, 6)
    pairs = np.column_stack([first, first + np.where(np.arange(400) % 2, 1, 3)])
    is_flipped = np.arange(400) < 40
    is_must_link = (np.arange(400) % 2 == 1) != is_flipped
    rules = "clusters any within 1.2\nscale none"
    audit = clp.audit(points, rules, must_link=pairs[is_must_link], cannot_link=pairs[~is_must_link])
    assert_errors_detected(audit, np.append(is_flipped[is_must_link], is_flipped[~is_must_link]))
    assert audit.k == pytest.approx(800, abs=20)


def test_self_cannot_link_has_error_probability_one():
    [suspect] = clp.audit(generate_simplex_blobs()[0], "clusters 3\ncannot_link(4, 4)").suspects
    assert (suspect.line, suspect.probability, suspect.rows) == (2, 1.0, ("4", "4"))


def test_result_is_independent_of_thread_count():
    points, truth = generate_simplex_blobs(separation=2)
    links, _ = generate_noisy_links(truth, 200, 0.2)
    single_threaded, multi_threaded = (clp.audit(points, "clusters 3", threads=threads, **links) for threads in (1, 4))
    assert single_threaded.suspects == multi_threaded.suspects


def test_reweighted_links_improve_the_crowd_example(tmp_path, capfd):
    data, links_path, json_path = str(CROWD_EXAMPLE / "data.csv"), tmp_path / "links.csv", tmp_path / "audit.json"
    assert main(["audit", data, str(CROWD_EXAMPLE / "rules.clp"), "-o", str(links_path), "--json", str(json_path)]) == 0
    source_names = [Path(line.split()[0]).name for line in capfd.readouterr().out.splitlines() if "% wrong " in line]
    assert source_names == ["w3.csv", "w2.csv", "w1.csv"]
    probabilities = [suspect["probability"] for suspect in json.loads(json_path.read_text())["suspects"]]
    assert len(probabilities) == 1200
    assert probabilities == sorted(probabilities, reverse=True)
    assert pl.read_csv(links_path)["confidence"].is_between(0.5, 0.999).all()

    def compute_ari(rules):
        return clp.score(data, "", clp.solve(data, rules, method="search"), truth=CROWD_EXAMPLE / "truth.csv").truth.ari

    reweighted_rules = f'clusters 4\nlinks from "{links_path.as_posix()}"'
    assert compute_ari("clusters 4") < compute_ari(CROWD_EXAMPLE / "rules.clp") < compute_ari(reweighted_rules)


@pytest.mark.parametrize("strength", ["", "weight 2"])
@pytest.mark.parametrize(
    "rule",
    [
        "same(x, y) if KEY(x) = KEY(y)",
        "different(x, y) if KEY(x) != KEY(y)",
        "different(x, y) if KEY(x) = 0 and KEY(y) = 1",
        "same(x, y) if abs(KEY(x) + fraction(x) - KEY(y) - fraction(y)) < 0.05",
        "same(x, y) if KEY(x) = KEY(z) and KEY(z) = KEY(y) and fraction(z) > 0.49 or fraction(x) < 0",
        'label(x, "first") if KEY(x) = 0',
    ],
)
def test_every_rule_form_is_audited(rule, strength):
    """Each rule is applied to a column that equals the true class, and to one that is independent of it."""
    points, truth = generate_simplex_blobs(separation=9)
    rows = np.arange(len(truth))
    table = dict(zip("abc", points.T, strict=True)) | {"kind": truth, "lot": rows // 50, "fraction": rows % 49 / 96}
    correct_suspects, wrong_suspects = (
        clp.audit(table, f"clusters 3\nfeatures a, b, c\n{rule.replace('KEY', key)} {strength}").suspects
        for key in ("kind", "lot")
    )
    assert [len(correct_suspects), len(wrong_suspects)] == [1, 1]
    assert correct_suspects[0].probability < 0.03 < 0.1 < wrong_suspects[0].probability


def test_outlier_does_not_cause_correct_links_to_be_flagged():
    truth = np.arange(90) % 3
    points = np.array([0.0, 8, 16])[truth, None] + np.random.default_rng(0).normal(size=(90, 2))
    points[89] = 500
    pairs = np.column_stack([np.arange(0, 60), np.arange(1, 61)])
    audit = clp.audit(points, "clusters 3", cannot_link=pairs)
    assert max(suspect.probability for suspect in audit.suspects) < 0.5 and "excluded 1 outlier" in audit.notes[0]
