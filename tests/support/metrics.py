"""Clustering metrics computed independently of clp."""

from typing import Any

import numpy as np
lazy from sklearn.metrics import adjusted_rand_score

Array = np.ndarray[Any, Any]


def compute_sse(points: Array, labels: Array) -> float:
    """Return the within-cluster sum of squared distances, in float64."""
    clusters = (points[labels == label].astype(np.float64) for label in np.unique(labels))
    return float(sum(((rows - rows.mean(axis=0)) ** 2).sum() for rows in clusters))


def count_violated_links(labels: Array, must_links: Array, cannot_links: Array) -> int:
    """Return the number of separated must-links plus co-clustered cannot-links."""
    is_separated = labels[must_links[:, 0]] != labels[must_links[:, 1]]
    is_coclustered = labels[cannot_links[:, 0]] == labels[cannot_links[:, 1]]
    return int(is_separated.sum() + is_coclustered.sum())


def compute_ari(truth: Array, labels: Array) -> float:
    """Return the adjusted Rand index of `labels` against `truth`."""
    return float(adjusted_rand_score(truth, labels))


def compute_pairwise_f1(truth: Array, labels: Array) -> float:
    """Return the F1 score of the co-clustered pairs of `labels` against those of `truth`."""

    def count_pairs(keys: Array) -> float:
        sizes = np.unique(keys, return_counts=True)[1]
        return float(sizes @ (sizes - 1))

    true_positive_count = count_pairs(truth.astype(np.int64) * len(labels) + labels)
    return 2 * true_positive_count / (count_pairs(truth) + count_pairs(labels))


def is_same_partition(first: Array, second: Array) -> bool:
    """Return whether two labelings are equal up to a renumbering of the clusters."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
