"""The labeled data sets, the sampled constraints and the peer methods of `benchmarks.learning`."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import graphlearning
lazy from sklearn.cluster import KMeans
lazy from sklearn.datasets import load_digits
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.neighbors import NearestNeighbors
lazy from sklearn.semi_supervised import LabelSpreading

from benchmarks.instances import read_points, read_truth
from tests.support.generators import split_by_truth
from tests.support.metrics import Array

NEIGHBOR_COUNT = 10


@dataclass(frozen=True)
class LabeledSet:
    """Points and their true classes, numbered from 0."""

    name: str
    points: Array
    truth: Array
    is_development: bool = False  # whether the constants of the learned model were chosen on it

    @property
    def k(self) -> int:
        return int(self.truth.max()) + 1


def load_banking77(data_directory: Path) -> tuple[pl.DataFrame, LabeledSet]:
    """Return the Banking77 texts, and their embeddings with the true intents."""
    table = pl.read_csv(data_directory / "text/banking77/data.csv")
    truth = np.unique(table["class"].to_numpy(), return_inverse=True)[1]
    embeddings = np.load(data_directory / "text/banking77/minilm.npy").astype(np.float64)
    return table.select("text"), LabeledSet("banking77", embeddings, truth)


def load_letter(data_directory: Path) -> LabeledSet:
    """Return the 20,000 rows of the letter recognition set."""
    directory = data_directory / "large/letter"
    return LabeledSet("letter", read_points(directory / "data.csv.gz"), read_truth(directory))


def load_labeled_sets(data_directory: Path) -> list[LabeledSet]:
    """Return digits, letter, Banking77 and the COL1 sets by name. Every second one is a development set."""
    sets = [LabeledSet("digits", *load_digits(return_X_y=True)), load_letter(data_directory)]
    sets.append(load_banking77(data_directory)[1])
    for directory in (data_directory / "col1").iterdir():
        if directory.is_dir():
            sets.append(LabeledSet(directory.name, read_points(directory / "data.csv"), read_truth(directory)))
    sets.sort(key=lambda item: item.name)
    return [LabeledSet(item.name, item.points, item.truth, index % 2 == 1) for index, item in enumerate(sets)]


def draw_seeds(truth: Array, seeds_per_class: int, draw: int) -> Array:
    """Return the true class of up to `seeds_per_class` random rows of each class, and -1 for the other rows."""
    rng, seeds = np.random.default_rng([draw, seeds_per_class, 1]), np.full(len(truth), -1)
    for label in range(truth.max() + 1):
        seeds[rng.permutation(np.flatnonzero(truth == label))[:seeds_per_class]] = label
    return seeds


def draw_links(truth: Array, count: int, draw: int, is_balanced: bool = False) -> tuple[Array, Array]:
    """Return `count` random pairs as must-links and cannot-links; with `is_balanced`, half of each kind."""
    rng = np.random.default_rng([draw, count, 2])
    pairs = rng.integers(len(truth), size=(count * (4 * int(truth.max() + 1) if is_balanced else 2), 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    must_links, cannot_links = split_by_truth(pairs if is_balanced else pairs[:count], truth)
    return (must_links[: count // 2], cannot_links[: count // 2]) if is_balanced else (must_links, cannot_links)


class Peers:
    """The peer methods on one data set. They share the neighbor search, and their results keep the seeds."""

    def __init__(self, points: Array) -> None:
        self._points = points
        search = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(points)
        self._connectivity = search.kneighbors_graph(points)
        distances, neighbors = search.kneighbors(points, NEIGHBOR_COUNT + 1)
        knn_data = (neighbors, distances + 1e-12)  # duplicate rows would give a bandwidth of 0
        self._weights = graphlearning.weightmatrix.knn(None, NEIGHBOR_COUNT, knn_data=knn_data)

    def predict_labels(self, seeds: Array) -> dict[str, Array]:
        """Return each peer's labels, given `seeds` with -1 for an unlabeled row."""
        points, rows = self._points, np.flatnonzero(seeds >= 0)
        centers = np.array([points[seeds == label].mean(axis=0) for label in range(seeds.max() + 1)])
        spreading: Any = LabelSpreading(kernel=lambda *_: self._connectivity.copy(), alpha=0.8)
        with warnings.catch_warnings(action="ignore"):
            predictions = {
                "LabelSpreading": spreading.fit(points, seeds).transduction_,
                "logistic regression": LogisticRegression().fit(points[rows], seeds[rows]).predict(points),
                "seeded k-means": KMeans(len(centers), init=centers, n_init=1).fit_predict(points),
                "Poisson learning": graphlearning.ssl.poisson(self._weights, solver="gradient_descent").fit_predict(
                    rows, seeds[rows]
                ),
            }
        return {name: np.where(seeds >= 0, seeds, labels) for name, labels in predictions.items()}
