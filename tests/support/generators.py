"""Seeded generators of synthetic data sets and pairwise constraints."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs

from tests.support.metrics import Array
lazy import clp

_LETTERS = np.array(list("etaoinshrdlcumwfgypbvkjxqz"))


@dataclass(frozen=True)
class Instance:
    """A data set with a cluster count, pairwise constraints and optional ground truth."""

    name: str
    points: Array
    k: int
    must_links: Array  # row indices, shape (pairs, 2)
    cannot_links: Array
    truth: Array = field(default_factory=lambda: np.empty(0, int))
    published: dict[str, Any] = field(default_factory=dict)  # the matching row of the published results

    def solve(self, **options: Any) -> Any:
        """Return clp's result with all links hard; `method` defaults to `search`."""
        options = {"method": "search", "must_link": self.must_links, "cannot_link": self.cannot_links, **options}
        return clp.solve(self.points, f"clusters {self.k}\nscale none", **options)


def split_by_truth(pairs: Array, truth: Array) -> tuple[Array, Array]:
    """Split `pairs`, shape (pairs, 2), into must-links and cannot-links according to `truth`."""
    is_same_class = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return pairs[is_same_class], pairs[~is_same_class]


def sample_links(truth: Array, count: int, seed: int = 0) -> tuple[Array, Array]:
    """Return the true must-links and cannot-links among `count` uniformly sampled pairs of distinct rows."""
    rng = np.random.default_rng(seed)
    first = rng.integers(len(truth), size=count)
    second = (first + rng.integers(1, len(truth), size=count)) % len(truth)
    return split_by_truth(np.column_stack([first, second]), truth)


def generate_blobs(
    row_count: int, dimensions: int, k: int, link_count: int, spread: float = 1.0, seed: int = 0
) -> Instance:
    """Return `k` Gaussian blobs with standard deviation `spread` and `link_count` true links."""
    points, truth = make_blobs(row_count, dimensions, centers=k, cluster_std=spread, random_state=seed)
    return Instance(f"blobs of spread {spread:g}", points, k, *sample_links(truth, link_count, seed), truth)


def generate_records(
    row_count: int, entity_count: int, noise: float = 0.15, dimensions: int = 8
) -> tuple[Array, Array, Array]:
    """Return (points, sources, entities) for noisy copies of standard normal entities, each in 1 to 5 sources."""
    rng = np.random.default_rng(0)
    sort_keys = rng.random((entity_count, 5))
    sort_keys[np.arange(entity_count), rng.integers(5, size=entity_count)] = -1
    selected_cells = np.argsort(sort_keys, axis=None)[:row_count]
    entity_of_row, source = np.divmod(rng.permutation(selected_cells), 5)
    return (
        rng.normal(size=(entity_count, dimensions))[entity_of_row] + noise * rng.normal(size=(row_count, dimensions)),
        source,
        entity_of_row,
    )


def generate_misspelled_names(row_count: int, entity_count: int) -> tuple[list[str], Array]:
    """Return synthetic two-word names, each with one letter replaced, and the entity index of each."""
    rng = np.random.default_rng(0)
    _, _, entity_of_row = generate_records(row_count, entity_count, dimensions=1)
    letter_frequencies = 1 / (np.arange(26) + 3)
    letters = rng.choice(_LETTERS, (entity_count, 18), p=letter_frequencies / letter_frequencies.sum())
    letters[np.arange(entity_count), rng.integers(5, 10, entity_count)] = " "
    letters = letters[entity_of_row]
    letters[np.arange(row_count), rng.integers(18, size=row_count)] = rng.choice(_LETTERS, row_count)
    return ["".join(name) for name in letters.tolist()], entity_of_row


def generate_capacity_instance(
    seed: int, rows: int = 2000, k: int = 20
) -> tuple[dict[str, Array], float, Array, Array]:
    """Return (table, capacity, must-links, cannot-links) with a planted solution of equal demand per cluster."""
    rng = np.random.default_rng(seed)
    fractions = rng.dirichlet(np.full(k, 8.0))
    points, truth = make_blobs(
        (1 + rng.multinomial(rows - k, fractions)).tolist(), 2, cluster_std=1.5, random_state=seed
    )
    demand = rng.lognormal(0, 0.7, rows)
    demand *= 1000 / np.bincount(truth, demand)[truth]
    table = {"x": points[:, 0], "y": points[:, 1], "demand": demand}
    return table, 1020.0, *sample_links(truth, rows // 4, seed)


def generate_blobs_with_outliers(rows: int, dimensions: int, k: int, seed: int) -> tuple[Array, Array]:
    """Return (points, outlier rows): the last 5% of rows are uniform, over 6 standard deviations from all centers."""
    rng = np.random.default_rng(seed)
    outlier_count = rows // 20
    points, _, centers = make_blobs(rows - outlier_count, dimensions, centers=k, random_state=seed, return_centers=True)
    candidates = rng.uniform(-40, 40, (2 * outlier_count + 50, dimensions))
    outlier_points = candidates[np.linalg.norm(candidates[:, None] - centers, axis=2).min(axis=1) > 6][:outlier_count]
    return np.vstack([points, outlier_points]), np.arange(rows - outlier_count, rows)


def generate_topic_matrix(n_rows: int, k: int, width: int = 50_000, length: int = 60) -> tuple[Any, Array]:
    """Return a sparse TF-IDF matrix and its topics. Terms follow Zipf's law; 20% use a topic-specific ranking."""
    rng = np.random.default_rng(0)
    truth = rng.integers(k, size=n_rows)
    ranks = (width ** rng.random((n_rows, length))).astype(np.int32) - 1
    rankings = np.array([rng.permutation(width) for _ in range(k)], np.int32)
    words = np.where(rng.random(ranks.shape) < 0.2, rankings[truth[:, None], ranks], ranks).ravel()
    matrix = csr_array((np.ones(len(words)), words, np.arange(n_rows + 1, dtype=np.int32) * length), (n_rows, width))
    matrix.sum_duplicates()
    matrix.data = (1 + np.log(matrix.data)) * np.log(n_rows / np.bincount(matrix.indices)[matrix.indices])
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return matrix, truth
