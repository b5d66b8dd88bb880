"""Targets, seeds, row ids, pandas indexes and thresholds in the estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import clp
from clp import ConstrainedAgglomerativeClustering, ConstrainedKMeans
from tests.support.goldens import assert_golden

FOR_EACH_ESTIMATOR = pytest.mark.parametrize("estimator_class", [ConstrainedKMeans, ConstrainedAgglomerativeClustering])
X, TRUTH = make_blobs(30, centers=[[0, 0], [20, 0], [0, 30]], shuffle=False, random_state=0)
FRAME = pd.DataFrame(X, columns=["a", "b"])
SEEDED_ROWS = [0, 10, 20]


def get_error_text(data=X, **arguments):
    with pytest.raises(clp.InputError) as raised:
        ConstrainedKMeans(3).fit(data, **arguments)
    return f"{raised.value}\n"


@FOR_EACH_ESTIMATOR
@pytest.mark.parametrize(
    "y", [np.arange(30) % 3, np.array(["NA", "N/A", "EU"] * 10), np.linspace(0, 1, 30), np.eye(30)[:, :3] - 1]
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_supervised_target_is_ignored(estimator_class, y):
    assert np.array_equal(make_pipeline(StandardScaler(), estimator_class(3)).fit_predict(X, y), TRUTH)


def test_fit_transform_ignores_supervised_target():
    expected = ConstrainedKMeans(3).fit_transform(X)
    assert np.array_equal(ConstrainedKMeans(3).fit_transform(X, np.arange(30) % 3), expected)


def test_signed_binary_target_is_ambiguous():
    y = np.where(np.arange(30) % 2, 1, -1)
    assert_golden("E772_signed_binary_y", get_error_text(y=y))
    assert (ConstrainedKMeans(3).fit(X, seeds=y).labels_[y == 1] == 1).all()


def test_signed_target_cannot_leak_through_a_pipeline():
    assert_golden("E772_signed_ternary_y", get_error_text(y=np.arange(30) % 3 - 1))
    y = np.full(30, -1)
    y[SEEDED_ROWS] = 2, 0, 1
    pipeline = make_pipeline(ConstrainedKMeans(3), StandardScaler())
    with pytest.raises(clp.InputError) as raised:
        pipeline.fit(X, y)
    assert_golden("E772_transformer_y", f"{raised.value}\n")
    assert pipeline.fit(X, y, constrainedkmeans__seeds=y)[0].labels_[SEEDED_ROWS].tolist() == [2, 0, 1]
    assert ConstrainedKMeans(3).fit_predict(X, np.where(y == 2, -1, y))[[15, 25]].tolist() == [0, 1]


@FOR_EACH_ESTIMATOR
def test_seeds_may_label_every_row_and_override_y(estimator_class):
    seeds = np.arange(30) % 3
    assert np.array_equal(estimator_class(3).fit_predict(X, np.where(TRUTH, -1, 0), seeds=seeds), seeds)


@FOR_EACH_ESTIMATOR
@pytest.mark.parametrize("classes", [(3, 1, 2), (70, 5, 2**40), (3.0, 1.0, 2.0), (2, -7, 0)])
def test_integer_classes_are_the_labels(estimator_class, classes):
    seeds = np.full(30, np.nan if isinstance(classes[0], float) else -1)
    seeds[SEEDED_ROWS] = classes
    for seed_argument in (seeds, seeds.tolist(), pl.Series(seeds), dict(zip(SEEDED_ROWS, classes, strict=True))):
        model = estimator_class().set_params(n_clusters=3).fit(X, seeds=seed_argument)
        assert model.labels_.tolist() == np.array(classes)[TRUTH].tolist()
        assert model.cluster_names_.tolist() == [str(value) for value in model.classes_]


@pytest.mark.parametrize("classes", [("west", "east", "north"), ("3", "1", "2"), (0.5, 1.5, 2.5)])
def test_classes_attribute_maps_other_classes(classes):
    model = ConstrainedKMeans(3).fit(X, seeds=dict(zip(SEEDED_ROWS, classes, strict=True)))
    assert tuple(model.classes_[model.predict(X[SEEDED_ROWS])]) == classes


def test_predict_returns_integer_classes_after_pickling():
    model = pickle.loads(pickle.dumps(ConstrainedKMeans(3).fit(X, seeds={0: 3, 10: 1, 20: 2})))
    assert model.predict(X[SEEDED_ROWS]).tolist() == [3, 1, 2]
    assert np.array_equal(model.classes_[model.transform(X).argmin(axis=1)], model.labels_)
    assert not hasattr(clone(model), "classes_")


def test_clusters_without_integer_seeds_take_unused_labels():
    model = ConstrainedKMeans(3, rules='seed "far": 20').fit(X, seeds={0: 5})
    assert model.labels_[SEEDED_ROWS].tolist() == [5, 0, 1]
    frame = FRAME.assign(grade=pd.Series({0: 3, 10: 1, 20: 2}))
    assert ConstrainedKMeans(3, rules="seeds from grade").fit_predict(frame)[SEEDED_ROWS].tolist() == [3, 1, 2]


def test_seed_mapping_keys():
    with_ids = FRAME.assign(id=[f"r{row}" for row in range(30)])
    assert ConstrainedKMeans(3).fit_predict(with_ids, seeds={"r20": 9})[25] == 9
    assert "E202" in get_error_text(with_ids, seeds={"r99": 9})
    assert "E771" in get_error_text(seeds={"far": [20, 21]})
    reversed_frame = FRAME[::-1]
    assert_golden("E774_seed_key", get_error_text(reversed_frame, seeds={20: 9}))
    assert ConstrainedKMeans(3).fit_predict(reversed_frame, seeds={20: 9}, row_ids=reversed_frame.index)[0] == 9
    assert ConstrainedKMeans(3).fit_predict(reversed_frame, seeds={20: 9}, row_ids=range(30))[25] == 9


@FOR_EACH_ESTIMATOR
@pytest.mark.filterwarnings("ignore:.*W772")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("row_ids", [np.arange(30), np.array([f"r{row}" for row in range(30)])])
def test_links_by_row_id_survive_cross_validation(estimator_class, routing, row_ids):
    arguments = {"must_link": row_ids[[[3, 27]]], "cannot_link": [tuple(row_ids[[14, 15]])], "row_ids": row_ids}
    with sklearn.config_context(enable_metadata_routing=routing):
        model = estimator_class(3)
        if routing:
            model.set_fit_request(**dict.fromkeys(arguments, True))
        options = {"return_estimator": True, "return_indices": True, "error_score": "raise"}
        splitter = KFold(4, shuffle=True, random_state=0)
        folds = cross_validate(model, X, cv=splitter, scoring=lambda *_: 0, params=arguments, **options)
    for fitted, rows in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        expected = [pair for pair in ([3, 27], [14, 15]) if np.isin(pair, rows).all()]
        assert rows[fitted.result_.problem.links.rows].tolist() == expected


def test_skipped_pairs_are_reported_and_keep_their_numbers():
    with pytest.warns(UserWarning) as caught:
        model = ConstrainedKMeans(3, link_weight=0.01).fit(X, must_link=[(0, 99), (0, 29)], row_ids=range(30))
    assert_golden("W772_skipped_pair", f"{caught[0].message}\n")
    assert [violation.line for violation in model.result_.violations] == [2]


def test_pairs_that_were_split_with_the_rows_are_rejected():
    pairs = [(row, row + 1) for row in range(30)]
    assert_golden("E773_split_pairs", get_error_text(must_link=pairs, row_ids=range(30)))


@FOR_EACH_ESTIMATOR
def test_pipeline_routes_seeds(estimator_class):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), estimator_class(3).set_fit_request(seeds=True))
        assert pipeline.fit_predict(X, seeds={0: 7})[5] == 7


@FOR_EACH_ESTIMATOR
@pytest.mark.parametrize("index_names", [["customer"], ["shop", "customer"]])
def test_named_index_on_per_row_arguments(estimator_class, index_names):
    frame = FRAME.assign(shop=np.arange(30) % 2, customer=np.arange(30)[::-1]).set_index(index_names)[["a", "b"]]
    y, weights = pd.Series([4] + [-1] * 29, frame.index), pd.Series(2.0, frame.index)
    labels = estimator_class(3).fit_predict(frame, y, sample_weight=weights, must_link=[(0, 29)])
    assert labels[0] == labels[29] == 4


@pytest.mark.filterwarnings("ignore:.*feature names")
def test_named_index_in_predict_transform_and_score(tmp_path):
    inputs = [X, FRAME, FRAME.rename_axis("customer"), pd.DataFrame(X).rename_axis("x0")]
    expected = ConstrainedKMeans(3).fit(X)
    for training_data in inputs:
        model = ConstrainedKMeans(3).fit(training_data)
        model.save(tmp_path / "model.json")
        assert np.array_equal(clp.predict(tmp_path / "model.json", X).labels, TRUTH)
        for data in inputs:
            assert np.array_equal(model.predict(data), TRUTH)
            assert model.transform(data) == pytest.approx(expected.transform(X))
            assert model.score(data) == pytest.approx(-expected.inertia_)


def test_numeric_columns_are_features_whatever_their_names():
    frame = FRAME.assign(customer_id=np.arange(30), zip=np.arange(30) + 10_001)
    assert ConstrainedKMeans(3).fit(frame).cluster_centers_.shape == (3, 4)


def test_arrow_table_keeps_column_names():
    table = pa.table({"a": X[:, 0], "b": X[:, 1], "team": ["red", "blue"] * 15})
    model = ConstrainedKMeans(3, rules="features a, b").fit(table)
    assert np.array_equal(model.predict(table), TRUTH)


def test_score_validates_sample_weight():
    model = ConstrainedKMeans(3).fit(X)
    assert model.score(X, sample_weight=np.full((30, 1), 2)) == pytest.approx(2 * model.score(X))
    for weights in ([1, 2], np.full(30, -1), np.full(30, np.nan)):
        with pytest.raises(clp.InputError):
            model.score(X, sample_weight=weights)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
@pytest.mark.parametrize("threshold", [0, 1e-200, 1, 3, 3.0001, 7, 1e200])
def test_distance_threshold_is_exclusive(linkage, threshold):
    points = np.array([[0.0], [0], [20], [21], [50], [53], [100], [107], [333]])
    options = {"n_clusters": None, "linkage": linkage, "distance_threshold": threshold}
    actual, expected = ConstrainedAgglomerativeClustering(**options), AgglomerativeClustering(**options)
    assert adjusted_rand_score(actual.fit_predict(points), expected.fit_predict(points)) == 1
    assert actual.n_clusters_ == expected.n_clusters_


def test_zero_threshold_keeps_must_links():
    assert ConstrainedAgglomerativeClustering(distance_threshold=0).fit(X, must_link=[(0, 29)]).n_clusters_ == 29


@pytest.mark.parametrize("rules", [None, "scale standard"])
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, pl.DataFrame, csr_array])
def test_cluster_centers_have_one_column_per_input_feature(rules, convert):
    empty = np.full(30, 0 if convert is csr_array else np.nan)
    points = np.column_stack([np.full(30, 7), X[:, 0], empty, X[:, 1]])
    centers = ConstrainedKMeans(3, rules=rules).fit(convert(points)).cluster_centers_
    np.testing.assert_allclose(centers, points.reshape(3, 10, 4).mean(axis=1))
