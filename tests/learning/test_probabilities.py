"""Row probabilities of a result and of the estimator."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons

import clp
from clp.numerics.probabilities import Calibration

POINTS, TRUTH = make_blobs(900, centers=[[0, 0], [0, 2.5], [2.5, 0]], random_state=0)
SEEDS = np.where(np.arange(900) < 90, TRUTH, -1)


@pytest.mark.parametrize("distance", ["euclidean", "full", "per_cluster", "graph"])
def test_confidence_matches_accuracy(distance):
    result = clp.solve(POINTS, f"clusters 3\ndistance {distance}", seeds=SEEDS, method="search")
    assert result.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    confidences, is_correct = result.confidences, np.array(result.names).astype(int)[result.labels] == TRUTH
    assert confidences[:90].min() > 0.999
    assert confidences[90:].mean() == pytest.approx(is_correct[90:].mean(), abs=0.08)


@pytest.mark.parametrize("distance", ["euclidean", "full", "per_cluster", "graph"])
def test_wrong_rows_have_lower_confidence(distance):
    result = clp.solve(POINTS, f"clusters 3\ndistance {distance}", seeds=SEEDS, method="search")
    confidences, is_correct = result.confidences, np.array(result.names).astype(int)[result.labels] == TRUTH
    assert confidences[~is_correct].mean() < confidences[is_correct].mean() - 0.1


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), 1000)
    outcomes = rng.multinomial(1, probabilities).astype(float)
    overconfident = probabilities**2.5 / (probabilities**2.5).sum(axis=1, keepdims=True)
    assert np.abs(Calibration.from_evidence(overconfident, outcomes)(overconfident) - probabilities).mean() < 0.04


def test_confidence_column_is_empty_for_outliers(tmp_path):
    points, path = np.vstack([POINTS[:60], [[90, 90]]]), tmp_path / "clusters.csv"
    result = clp.solve(points, "clusters 2\noutliers 1", method="search", confidence=True, output=path)
    confidences = pl.read_csv(path)["confidence"]
    assert confidences[-1] is None and confidences[:-1].to_numpy() == pytest.approx(result.confidences[:-1])


def test_estimator_learns_only_when_asked():
    points, truth = make_moons(200, noise=0.05, random_state=0)
    seeds = np.where(np.arange(200) < 10, truth, -1)
    assert (clp.ConstrainedKMeans(2, method="auto").fit_predict(points, seeds) == truth).mean() < 0.9
    estimator = clp.ConstrainedKMeans(2, distance="auto").fit(points, seeds)
    new_points, new_truth = make_moons(50, noise=0.05, random_state=1)
    probabilities = estimator.predict_proba(new_points)
    assert np.array_equal(estimator.classes_[probabilities.argmax(axis=1)], new_truth)
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(new_points), probabilities)
    with pytest.raises(clp.InputError, match="distance must be"):
        clp.ConstrainedKMeans(2, distance="manhattan").fit(points)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_estimator_accepts_every_sparse_format(layout):
    matrix = sparse.coo_array(np.maximum(POINTS[:40], 0)).asformat(layout)
    estimator = clp.ConstrainedKMeans(3).fit(matrix)
    assert np.array_equal(estimator.predict_proba(matrix).argmax(axis=1), estimator.predict(matrix))
