"""Descriptions and exemplars of clusters, and `describe by`."""

import json
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import clp
from clp.report.result_text import format_result

TEXTS = [
    *(f"I tried it but my card payment was declined {when}" for when in ("today", "again", "twice", "abroad")),
    *(f"What is the exchange rate for {currency} now" for currency in ("euros", "yen", "pounds", "pesos")),
]
LABELS = [0] * 4 + [1] * 4
EMBEDDING = np.random.default_rng(0).normal(size=(8, 40)) + 3 * np.array(LABELS)[:, None]
EMBEDDING_COLUMNS = {f"e{index}": values for index, values in enumerate(EMBEDDING.T)}


def list_descriptions(data, rules):
    return [cluster.description for cluster in clp.score(data, rules, LABELS).clusters]


@pytest.mark.parametrize(
    "rules",
    [
        "features text(body)",
        "features text(body, chars)",
        "describe by text(body)",
        "features none\ndescribe by text(body)",
    ],
)
def test_text_is_described_by_words_other_than_stop_words(rules):
    assert list_descriptions({"body": TEXTS, "x": range(8)}, rules) == [
        "card, declined, payment, tried",
        "exchange, rate, euros, pesos",
    ]


def test_embedding_is_described_by_exemplar():
    nearest = int(cdist(EMBEDDING[:4], EMBEDDING[:4].mean(axis=0, keepdims=True)).argmin())
    assert list_descriptions(EMBEDDING, "scale none")[0] == f"like row {nearest}"
    assert list_descriptions({"body": TEXTS} | EMBEDDING_COLUMNS, "scale none")[0] == f'like "{TEXTS[nearest]}"'


def test_described_column_is_not_a_default_feature():
    result = clp.solve(
        {"x": LABELS, "age": [20, 22] * 2 + [60, 62] * 2}, "clusters 2\ndescribe by age", method="search"
    )
    assert result.job.features.names == ("x",)
    assert [cluster.description for cluster in result.clusters] == ["low age (21)", "high age (61)"]


def test_describe_remains_a_valid_column_name():
    assert (
        list_descriptions({"describe": LABELS, "by": LABELS}, "features describe, by\ndescribe by by")[0]
        == "low by (0)"
    )


@pytest.mark.parametrize("is_sparse", [False, True])
def test_exemplars_are_nearest_to_cluster_mean(is_sparse):
    rng = np.random.default_rng(0)
    points, labels = rng.random((30, 5)), np.append(rng.integers(3, size=29), 3)
    data = pytest.importorskip("scipy.sparse").csr_array(points) if is_sparse else points
    for label, cluster in enumerate(clp.score(data, "scale none", labels).clusters):
        rows = np.flatnonzero(labels == label)
        order = np.argsort(((points[rows] - points[rows].mean(axis=0)) ** 2).sum(axis=1))
        assert cluster.exemplars == tuple(map(str, rows[order[:3]]))


def test_exemplar_under_distance_matrix_is_medoid(tmp_path):
    values = np.array([[0.0], [1], [5], [20], [24], [25]])
    np.save(tmp_path / "distances.npy", cdist(values, values))
    result = clp.score(values, f'distances from "{tmp_path / "distances.npy"}"', [0, 0, 0, 1, 1, 1])
    assert [cluster.exemplars[0] for cluster in result.clusters] == ["1", "4"]


def test_summary_json_and_python_agree(tmp_path):
    data = {"id": list("abcdef"), "x": [0, 1, 2, 10, 11, 12]}
    result = clp.solve(data, "clusters 2", method="search", json=tmp_path / "result.json")
    expected = {"name": "0", "size": 3, "description": "low x (1)", "exemplars": ["b", "a", "c"]}
    document = json.loads((tmp_path / "result.json").read_text())["clusters"][0]
    assert document | {"exemplars": document["exemplars"][:1] + sorted(document["exemplars"][1:])} == expected
    assert "0           3  b         low x (1)" in format_result(result)
    assert pickle.loads(pickle.dumps(result.clusters))[0].description == "low x (1)"


def test_cluster_is_a_pair_of_name_and_size():
    clusters = clp.score(EMBEDDING, "", LABELS).clusters
    assert clusters == (("0", 4), ("1", 4)) and dict(clusters) == {"0": 4, "1": 4}
