"""JSON keys are fixed, and GraphML and Newick output is valid."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import clp

DATA = {"id": list("abcdef"), "x": [0.0, 1, 2, 10, 11, 12], "team": list("ppqqrr")}
RULES = 'clusters 2\nfeatures x\nsame(u, v) if team(u) = team(v) soft\ncannot_link("a", "f") soft'
LABELS = [0, 0, 0, 1, 1, 1]


def test_nested_json_keys(tmp_path):
    def get_document(command, *arguments, **options):
        command(DATA, RULES, *arguments, json=tmp_path / "out.json", **options)
        return json.loads((tmp_path / "out.json").read_text())

    score, audit = get_document(clp.score, LABELS, truth=LABELS), get_document(clp.audit)
    row_explanation = get_document(clp.why, "c", clusters=LABELS)["standings"][0]
    for record, expected_keys in [
        (get_document(clp.check)["rules"][0], "file line rows pairs example evidence"),
        (score["clusters"][0], "name size description exemplars"),
        (score["violations"][0], "file line broken cost hard"),
        (score["truth"], "rows classes ari nmi purity precision recall f1"),
        (audit["suspects"][0], "file line probability relation rows cluster rule"),
        (audit["sources"][0], "file kind statements share_wrong"),
        (row_explanation, "row cluster distance typical_distance size n_tied tied anchoring moves contrasts"),
        (row_explanation["moves"][0], "cluster distance geometry penalty allowed reasons more_reasons cost"),
        (row_explanation["moves"][0]["reasons"][0], "file line says cost"),
        (row_explanation["contrasts"][0], "feature value own other pull"),
    ]:
        assert " ".join(record) == expected_keys


@pytest.mark.parametrize("limit", ["", "size <= 1"])
def test_graphml_ids_are_unique_nmtokens(limit, tmp_path):
    ids = ["a b", "a_20_b", "a:b", "é/%~"]
    rules = f'clusters 2\nmust_link("a b", "a_20_b", "a:b")\nseed "north east": "é/%~"\n{limit}'
    clp.check({"id": ids, "x": [0, 1, 2, 3]}, rules, graph=tmp_path / "out.graphml")
    root = ElementTree.parse(tmp_path / "out.graphml")
    element_ids = [element.get("id") for tag in ("node", "edge") for element in root.iterfind(f".//{{*}}{tag}")]
    assert element_ids and len(set(element_ids)) == len(element_ids)
    assert all(re.fullmatch(r"[A-Za-z0-9._:-]+", element_id) for element_id in element_ids)
    if not limit:
        assert set(ids) <= {element.text for element in root.iterfind(".//{*}data")}


def test_newick_branch_lengths_are_non_negative_under_centroid_inversions():
    tree = clp.tree(np.array([[0.0, 0], [1, 0], [0.5, 0.9]]), "scale none", linkage="centroid")
    assert tree.dendrogram.heights.tolist() == pytest.approx([1.0, 0.9])
    assert sorted(map(float, re.findall(r":([^,)]+)", tree.newick()))) == pytest.approx([0, 1, 1, 1])
