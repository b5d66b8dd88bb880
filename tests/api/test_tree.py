"""End-to-end tests of `clp tree` and `clp.tree`."""

import io
import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

import clp
from clp.cli import main
from clp.solvers.methods import HIERARCHICAL_METHODS

LINE_DATA = {"id": ["a", "b", "c", "d", "e"], "x": [0.0, 1, 3, 7, 15]}
POINTS = np.random.default_rng(0).normal(size=(90, 3))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def list_svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_must_links_merge_first_and_cannot_links_produce_a_forest():
    tree = clp.tree(LINE_DATA, 'scale none\nmust_link("d", "e")\ncannot_link("a", "e")', linkage="single")
    assert (tree.n_trees, tree.labels) == (2, None)
    assert tree.dendrogram.heights.tolist() == [0, 1, 2]
    assert hierarchy.is_valid_linkage(tree.linkage) and tree.linkage[-1, 2] > 2
    assert tree.newick() == "('d':0.0,'e':0.0);\n('c':2.0,('a':1.0,'b':1.0):1.0);\n"
    assert tree.cut(3).tolist() == tree.cut(height=1.5).tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("method", HIERARCHICAL_METHODS)
def test_cut_matches_solve(method):
    rules = "clusters 4\nmust_link(0, 1)\ncannot_link(2, 3, 4)\nmust_link(5, 6) soft\nsize 15..30"
    tree, result = clp.tree(POINTS, rules, linkage=method), clp.solve(POINTS, rules, method=method)
    assert (tree.labels == result.labels).all() and tree.result.method == method
    assert np.bincount(tree.labels).min() >= 15 and len(set(tree.labels[2:5])) == 3


def test_height_option_is_equivalent_to_within():
    expected = hierarchy.fcluster(hierarchy.linkage(POINTS, "average"), 1.2, "distance")
    by_option = clp.tree(POINTS, "scale none\nclusters 2", linkage="average", height=1.2).labels
    by_rule = clp.solve(POINTS, "scale none\nclusters any within 1.2", method="average").labels
    assert (by_option == by_rule).all()
    assert len(set(zip(by_rule, expected, strict=True))) == expected.max() == by_rule.max() + 1


def test_cut_of_a_distance_matrix_has_the_sse_of_its_points():
    np.savetxt("distances.csv", cdist(POINTS, POINTS), delimiter=",")
    matrix_result = clp.tree(POINTS, 'distances from "distances.csv"', linkage="ward", k=3).result
    feature_result = clp.tree(POINTS, "scale none", k=3).result
    assert (matrix_result.labels == feature_result.labels).all() and matrix_result.status == "feasible"
    assert matrix_result.objective == pytest.approx(feature_result.objective)


@pytest.mark.parametrize("rules", ["distance diagonal", "clusters 2..4"])
def test_metric_or_cluster_count_is_learned_before_merging(rules):
    classes = POINTS[:, 0] > 0
    pairs = np.random.default_rng(0).permutation(90).reshape(-1, 2)
    is_must_link = classes[pairs[:, 0]] == classes[pairs[:, 1]]
    tree = clp.tree(POINTS, rules, must_link=pairs[is_must_link], cannot_link=pairs[~is_must_link])
    assert tree.job.learned is not None and tree.dendrogram.must_link_merge_count == is_must_link.sum()


@pytest.mark.parametrize("k", [None, 2])
def test_contradiction_is_explained(k):
    with pytest.raises(clp.Contradiction, match="both together and apart"):
        clp.tree(POINTS, "must_link(0, 1)\nmust_link(1, 2)\ncannot_link(0, 2)", k=k)


def test_without_a_cut_only_upper_limits_apply():
    tree = clp.tree(POINTS, "size 10..30")
    assert tree.dendrogram.sizes.max() <= 30 and "lower bound" in tree.notes[0]


def test_tree_command_writes_each_format(capfd):
    pl.DataFrame(LINE_DATA).write_csv("line.csv")
    Path("rules.clp").write_text("scale none\n")
    expected = hierarchy.linkage(np.c_[LINE_DATA["x"]], "ward")
    assert main(["tree", "line.csv", "rules.clp", "-k", "2", "--clusters", "cut.csv", "--plot", "tree.svg"]) == 0
    output = capfd.readouterr()
    np.testing.assert_allclose(pl.read_csv(output.out.encode()).to_numpy(), expected)
    assert "tree: 5 rows" in output.err and pl.read_csv("cut.csv")["cluster"].to_list() == [0, 0, 0, 0, 1]
    assert {*LINE_DATA["id"], "cut", "0 (4 rows)"} <= set(list_svg_texts(Path("tree.svg").read_text()))
    assert [main(["tree", "line.csv", "rules.clp", "-o", name]) for name in ("t.npy", "t.nwk", "line.csv")] == [0, 0, 2]
    np.testing.assert_allclose(np.load("t.npy"), expected)
    assert Path("t.nwk").read_text() == clp.tree(LINE_DATA, "scale none").newick()


def test_tree_can_be_pickled():
    tree = clp.tree(LINE_DATA, 'must_link("a", "e")', k=2)
    assert pickle.loads(pickle.dumps(tree)).newick() == tree.newick()


def test_ids_are_escaped_in_newick_and_svg():
    ids, plot = ["<script>&", "it's (a:1,b);", "two\nlines"], io.BytesIO()
    tree = clp.tree({"id": ids, "x": [0, 1, 3]}, "scale none", linkage="single", plot=plot)
    assert tree.newick() == "('two lines':2.0,('<script>&':1.0,'it''s (a:1,b);':1.0):1.0);\n"
    assert set(ids[:2]) <= set(list_svg_texts(plot.getvalue()))


def test_maximally_deep_tree_is_serialized_and_truncated():
    plot = io.BytesIO()
    tree = clp.tree(np.arange(4000.0)[:, None] ** 2, linkage="single", k=3, plot=plot)
    assert tree.newick().count("(") == 3999
    assert "single: 4,000 rows, 3 clusters, truncated to 60 nodes" in list_svg_texts(plot.getvalue())


@pytest.mark.parametrize("row_count", [1, 2])
def test_tables_of_one_or_two_rows_are_drawn(row_count):
    plot = io.BytesIO()
    assert clp.tree(np.zeros((row_count, 1)), "scale none", k=1, plot=plot).labels.tolist() == [0] * row_count
    assert "0" in list_svg_texts(plot.getvalue())
