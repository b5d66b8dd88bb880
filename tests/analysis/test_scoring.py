"""`clp score`: evaluation of external clusterings."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import clp
from clp.analysis.scoring.metrics import compute_external_metrics

DATA = {"id": list("abcdef"), "x": [0, 1, 10, 11, 20, 21]}
RULES = "clusters 3\nscale none\nunit 2\n"


@pytest.mark.parametrize("seed", range(30))
def test_external_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(2, 40)
    labels, classes = (rng.integers(rng.choice([1, 2, 5, 100]), size=row_count, dtype=np.int32) for _ in range(2))
    actual = compute_external_metrics(labels, classes)
    (_, false_positives), (false_negatives, true_positives) = metrics.pair_confusion_matrix(classes, labels)
    assert actual.ari == pytest.approx(metrics.adjusted_rand_score(classes, labels))
    assert actual.nmi == pytest.approx(metrics.normalized_mutual_info_score(classes, labels), abs=1e-9)
    assert actual.purity == metrics.cluster.contingency_matrix(classes, labels).max(axis=0).sum() / row_count
    assert actual.precision * (true_positives + false_positives) == pytest.approx(true_positives)
    assert actual.recall * (true_positives + false_negatives) == pytest.approx(true_positives)


@pytest.mark.parametrize(
    "text",
    [
        "id,cluster\nf,z\na,x\nd,y\nb,x\ne,z\nc,y\n",
        "Cluster,note,ID\n7,,f\n-1,,a\n3,,d\n-1,,b\n7,,e\n3,,c\n",
        "customer_id,segment\nf,z\na,x\nd,y\nb,x\ne,z\nc,y\n",
        '"","x"\n"f",3\n"a",1\n"d",2\n"b",1\n"e",3\n"c",2\n',
        ",group\n0,5\n1,5\n2,6\n3,6\n4,7\n5,7\n",
        "row,cluster\n0,5\n1,5\n2,6\n3,6\n4,7\n5,7\n",
        "kmeans\n2\n2\n0\n0\n1\n1\n",
    ],
)
def test_file_is_matched_by_id_or_else_by_position(tmp_path, text):
    (tmp_path / "clusters.csv").write_text(text)
    score_result = clp.score(DATA, RULES, tmp_path / "clusters.csv", truth=list("ppqqrr"))
    assert (score_result.status, score_result.sse, score_result.truth.ari) == ("feasible", 1.5, 1)


def test_sorted_frame_is_matched_by_its_row_numbers_or_rejected(tmp_path):
    pd.DataFrame({"cluster": [2, 2, 0, 0, 1, 1]}).sort_values("cluster").to_csv(tmp_path / "clusters.csv")
    assert clp.score({"x": DATA["x"]}, RULES, tmp_path / "clusters.csv").sse == 1.5
    with pytest.raises(clp.InputError, match="E521"):
        clp.score(DATA, RULES, tmp_path / "clusters.csv")


def test_score_of_solve_output_matches_the_result(tmp_path):
    data = DATA | {"id": ["=A1+1", "007", "7", "d", "e", "f"]}
    rules = 'clusters 3\nseed "1": "f"\nseed "low": "007"\nmust_link("7", "e") weight 0.01'
    result = clp.solve(data, rules, method="search", output=tmp_path / "out.csv", keep_columns=True)
    for clusters in (tmp_path / "out.csv", result):
        score_result = clp.score(data, rules, clusters)
        assert (score_result.objective, score_result.violations) == (result.objective, result.violations)
        assert (score_result.clusters, score_result.notes) == (result.clusters, ())


def test_hard_and_soft_violations_are_both_reported():
    score_result = clp.score(DATA, RULES + 'must_link("a", "f")\ncannot_link("a", "b") weight 3', [0, 0, 1, 1, 2, 2])
    assert (score_result.status, score_result.objective) == ("invalid", 7.5)
    assert [violation[1:] for violation in score_result.violations] == [(4, 1, 0, True), (5, 1, 6, False)]


@pytest.mark.parametrize(
    ("labels", "expected_lines"),
    [
        ([5, 5, 0, 0, 1, 1], []),
        (["high", "high", "m", "m", "low", "low"], [4, 5]),
        (["low", "low", "m", "m", "n", "n"], []),
        ([0, 0, 0, 0, 0, 0], [4]),
        ([0, 1, 2, 3, 4, 5], []),
    ],
)
def test_clusters_are_matched_by_name_and_then_by_seeds(labels, expected_lines):
    score_result = clp.score(DATA, RULES + 'seed "low": "a" soft\nseed "high": "f"', labels)
    assert [violation.line for violation in score_result.violations] == expected_lines
    assert score_result.k == len(set(labels)) and score_result.evaluation.sizes.sum() == 6


def test_cluster_count_is_optional_and_truth_can_be_partial():
    truth = {"id": ["f", "a", "b", "c"], "species": ["r", "p", "p", None]}
    score_result = clp.score(DATA, "", [0, 0, 1, 1, 1, 1], truth=truth)
    assert (score_result.k, score_result.truth.row_count, score_result.truth.class_count, score_result.truth.ari) == (
        2,
        3,
        2,
        1,
    )
