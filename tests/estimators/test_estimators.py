"""Compatibility of the estimators with scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_matrix
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import clp
from clp import ConstrainedAgglomerativeClustering, ConstrainedKMeans
from tests.support.goldens import assert_golden

FOR_EACH_ESTIMATOR = pytest.mark.parametrize("estimator_class", [ConstrainedKMeans, ConstrainedAgglomerativeClustering])
X, TRUTH = make_blobs(90, centers=[[0, 0, 50], [8, 0, 50], [0, 30, 50]], shuffle=False, random_state=0)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@FOR_EACH_ESTIMATOR
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_estimator_checks_pass(estimator_class):
    # scikit-learn exempts its KMeans from these two as well. The next test compares the partitions instead.
    names = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]
    exempt = dict.fromkeys(
        names if estimator_class is ConstrainedKMeans else [], "cluster numbers depend on the row order"
    )
    # The sparse checks expect `predict_proba` to return four columns.
    estimator = ConstrainedKMeans(4) if estimator_class is ConstrainedKMeans else estimator_class()
    statuses = [check["status"] for check in check_estimator(estimator, expected_failed_checks=exempt)]
    assert statuses.count("passed") > 45
    check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class(2))


@pytest.mark.parametrize("convert", [np.asarray, csr_matrix])
def test_sample_weight_equals_repetition_up_to_cluster_numbers(convert):
    rng = np.random.default_rng(0)
    points, weights, order = rng.random((15, 30)), rng.integers(5, size=15), rng.permutation(15)
    repeated = ConstrainedKMeans(4).fit(convert(points.repeat(weights, axis=0)))
    weighted = ConstrainedKMeans(4).fit(convert(points[order]), sample_weight=weights[order])
    assert adjusted_rand_score(repeated.predict(convert(points)), weighted.predict(convert(points))) == 1
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


def test_unconstrained_fit_matches_k_means():
    weights = np.random.default_rng(0).random(90)
    actual, expected = (model.fit(X, sample_weight=weights) for model in (ConstrainedKMeans(3), KMeans(3, n_init=10)))
    order = expected.labels_[[0, 30, 60]]
    assert actual.inertia_ == pytest.approx(expected.inertia_)
    assert actual.cluster_centers_ == pytest.approx(expected.cluster_centers_[order])
    assert actual.transform(X + 1) == pytest.approx(expected.transform(X + 1)[:, order])
    assert actual.score(X + 1, sample_weight=weights) == pytest.approx(expected.score(X + 1, sample_weight=weights))
    assert np.array_equal(order[actual.predict(X + 3)], expected.predict(X + 3))


@pytest.mark.parametrize("name", ["ward", "average", "complete", "single"])
@pytest.mark.parametrize("cut", [{"n_clusters": 5}, {"n_clusters": None, "distance_threshold": 1.5}])
def test_unconstrained_fit_matches_agglomerative_clustering(name, cut):
    actual = ConstrainedAgglomerativeClustering(linkage=name, **cut).fit(X)
    assert adjusted_rand_score(actual.labels_, AgglomerativeClustering(linkage=name, **cut).fit_predict(X)) == 1
    assert actual.linkage_matrix_[:, 2:] == pytest.approx(linkage(X, name)[:, 2:], rel=1e-5)
    assert actual.children_.shape == (89, 2)


@FOR_EACH_ESTIMATOR
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, csr_matrix, pd.DataFrame, pl.DataFrame])
def test_constraints_are_satisfied_for_every_input_type(estimator_class, form):
    y = np.full(90, -1)
    y[[1, 61]] = 2, 0
    labels = estimator_class(3, size_min=25, size_max=31).fit_predict(
        form(X), y, must_link=[(0, 89)], cannot_link=[(30, 31)]
    )
    assert labels[0] == labels[89] and labels[30] != labels[31]
    assert labels[[1, 61]].tolist() == [2, 0]
    assert 25 <= np.bincount(labels).min() <= np.bincount(labels).max() <= 31


@FOR_EACH_ESTIMATOR
def test_conflicting_links_are_violated_if_soft_and_raise_if_hard(estimator_class):
    links = {"must_link": [(0, 89), (1, 2)], "cannot_link": [(0, 89)]}
    with pytest.raises(clp.Contradiction):
        estimator_class(3).fit(X, **links)
    model = estimator_class(3, link_weight=0.1).fit(X, **links)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert [(violated.file, violated.line) for violated in model.result_.violations] == [("<must_link>", 1)]


@pytest.mark.filterwarnings("ignore:.*matches nothing")
def test_rules_match_solve_and_apply_to_new_rows(tmp_path):
    frame = FRAME.assign(team=np.array(["red", "blue"])[np.arange(90) % 2], id=[f"r{row}" for row in range(90)])
    rules = tmp_path / "rules.clp"
    rules.write_text('clusters 3\nscale standard\nignore c\nseed "far": "r70"\nlabel(x, "far") if c(x) > 60\n')
    model = ConstrainedKMeans(rules=rules).fit(frame)
    assert np.array_equal(model.labels_, clp.solve(frame, rules, method="search").labels)
    assert model.cluster_centers_[model.labels_[70]] == pytest.approx([*X[60:, :2].mean(axis=0), 0.5, 0.5])
    restored = pickle.loads(pickle.dumps(model))
    new = frame.head(2).assign(c=[50, 70])
    assert not hasattr(restored, "result_") and hasattr(model, "result_")
    assert restored.cluster_names_[restored.predict(new)].tolist() == ["0", "far"]
    restored.save(tmp_path / "model.json")
    assert np.array_equal(clp.predict(tmp_path / "model.json", new).labels, model.predict(new))


def test_seeds_may_be_names():
    y = pd.Series(["left", *[None] * 88, "top"])
    model = ConstrainedKMeans(3).fit(FRAME, y)
    assert model.cluster_names_[model.labels_[[5, 35, 65]]].tolist() == ["left", "0", "top"]


def test_estimator_works_in_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), ConstrainedKMeans(3)).set_output(transform="pandas")
    labels = pipeline.fit_predict(FRAME, constrainedkmeans__must_link=[(0, 89)])
    assert labels[0] == labels[89]
    assert list(pipeline.transform(FRAME).columns) == [f"constrainedkmeans{c}" for c in range(3)]
    assert make_pipeline(ConstrainedKMeans(5), LogisticRegression()).fit(X, TRUTH).score(X, TRUTH) == 1
    shuffled = np.random.default_rng(0).permutation(X)
    assert GridSearchCV(ConstrainedKMeans(), {"n_clusters": [1, 3]}, cv=2).fit(shuffled).best_params_["n_clusters"] == 3


@FOR_EACH_ESTIMATOR
@pytest.mark.parametrize(
    "parameters", [{"n_clusters": 0}, {"size_min": 1.5}, {"link_weight": -1}, {"rules": 3}, {"n_jobs": 0}]
)
def test_invalid_parameters_are_rejected(estimator_class, parameters):
    with pytest.raises(clp.InputError):
        estimator_class(**parameters).fit(X)


def test_notebook_display_escapes_html():
    frame = FRAME.rename(columns={"b": "<script>"})
    rules = 'clusters 3\nseed "<b>": 0\nsame(x, y) if a(x) > a(y) + 999'
    result = clp.solve(frame, rules, method="search")
    results = [result, clp.check(frame, rules), clp.score(frame, rules, result), clp.predict(result, frame)]
    results += [clp.audit(frame, rules), clp.why(frame, rules, 0, clusters=result), clp.tree(frame, rules)]
    pages = [result._repr_html_() for result in results]
    assert all(page.startswith("<div><strong>") and "<script>" not in page and "<b>" not in page for page in pages)
    assert "&lt;script&gt;" in pages[0] and "W260" in pages[0]
    assert "<img" in pages[-1]


@pytest.mark.parametrize(
    ("name", "data", "y"),
    [("W770_signed_y", X, np.arange(90) - 5), ("W771_missing", [[0, 1], [np.nan, 2], [5, 5]], None)],
)
def test_warnings_match_golden_files_and_point_to_the_caller(name, data, y):
    with pytest.warns(UserWarning) as caught:
        ConstrainedKMeans(2).fit(data, y)
    assert_golden(name, f"{caught[0].message}\n")
    assert caught[0].filename == __file__
