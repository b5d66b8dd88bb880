"""Tests, on a bounded sample, of whether a Euclidean clustering leaves a learned distance nothing to gain."""

import math

import numpy as np

from clp.graph.supervision import draw_seed_pairs
from clp.numerics.array_types import Float64Array, Int32Array, PointArray
from clp.numerics.group_means import compute_group_means
from clp.numerics.nearest_neighbors import find_nearest_center
from clp.problem.definition import Problem

_MAX_PAIRS = 3000  # of each kind
_MAX_CENTER_ROWS = 20_000
_MAX_MUST_LINK_ERROR = 0.02
_MAX_CANNOT_LINK_ERROR = 0.1  # relative to random labels
_MIN_INFORMATIVE_PAIRS = 50  # a cannot-link counts 1 / k, since most labelings satisfy it
_MIN_PAIRS_PER_DIMENSION, _MIN_GAUSSIAN_PAIRS = 10, 300
_MAX_VARIANCE_RATIO = 1.2  # of the true clusters to those found
_MAX_ANISOTROPY = 1.5  # the factor by which a principal variance may differ from the mean, beyond sampling noise
_MAX_DISPERSION_RATIO = 1.35  # of the variance of the squared distances, to that of a Gaussian


def describe_euclidean_fit(problem: Problem, labels: Int32Array, rng: np.random.Generator) -> str | None:
    """Return the evidence that the Euclidean clusters `labels` need no learned distance, or None if there is none."""
    must_links, cannot_links = _sample_pairs(problem, rng)
    rows = rng.integers(problem.n_rows, size=_MAX_CENTER_ROWS)
    rows = rows[labels[rows] >= 0]
    clusters, sample_labels = np.unique(labels[rows], return_inverse=True)
    points, k = problem.points.take(rows, axis=0), len(clusters)
    centers = compute_group_means(points, sample_labels, k)
    must_errors = len(must_links) - _count_shared_centers(problem.points, must_links, centers)
    cannot_errors = _count_shared_centers(problem.points, cannot_links, centers)
    if (
        len(must_links) + len(cannot_links) / k >= _MIN_INFORMATIVE_PAIRS
        and must_errors <= _MAX_MUST_LINK_ERROR * len(must_links)
        and cannot_errors <= _MAX_CANNOT_LINK_ERROR * len(cannot_links) / k
    ):
        pair_count = len(must_links) + len(cannot_links)
        return (
            f"the nearest centers satisfy {pair_count - must_errors - cannot_errors:,} of {pair_count:,} sampled pairs"
        )
    differences = problem.points[must_links[:, 0]].astype(np.float64) - problem.points[must_links[:, 1]]
    if _is_spherical_gaussian(differences / math.sqrt(2), float(((points - centers[sample_labels]) ** 2).mean())):
        return f"{len(must_links):,} sampled must-links fit spherical Gaussian clusters of the variance found"
    return None


def _sample_pairs(problem: Problem, rng: np.random.Generator) -> tuple[Int32Array, Int32Array]:
    """Return up to `_MAX_PAIRS` must-links and as many cannot-links, from the links and the seeds."""
    sources = problem.links, draw_seed_pairs(problem.label_constraints, len(problem.names), rng)

    def sample_kind(is_must_link: bool) -> Int32Array:
        indices = [np.flatnonzero(links.is_must_link == is_must_link) for links in sources]
        stride = 1 + sum(map(len, indices)) // _MAX_PAIRS
        return np.concatenate([links.rows[kept[::stride]] for links, kept in zip(sources, indices, strict=True)])

    return sample_kind(True), sample_kind(False)


def _count_shared_centers(points: PointArray, pairs: Int32Array, centers: Float64Array) -> int:
    """Return the number of `pairs` whose rows have the same nearest center."""
    nearest = find_nearest_center(points.take(pairs.ravel(), axis=0), centers)[1]
    return int(np.count_nonzero(nearest[::2] == nearest[1::2]))


def _is_spherical_gaussian(residuals: Float64Array, max_variance: float) -> bool:
    """Return whether `residuals` are like draws from a spherical Gaussian with about `max_variance` per dimension."""
    count, dimensions = residuals.shape
    if count < max(_MIN_GAUSSIAN_PAIRS, _MIN_PAIRS_PER_DIMENSION * dimensions):
        return False
    variances = np.linalg.eigvalsh(residuals.T @ residuals / count)
    if not 0 < variances.mean() <= _MAX_VARIANCE_RATIO * max_variance:
        return False
    edge = math.sqrt(dimensions / count)  # the Marchenko-Pastur law bounds the sampled variances by (1 ± edge) ** 2
    dispersion = (residuals**2).sum(axis=1).var() / (2 * variances @ variances)
    return bool(
        variances[0] * _MAX_ANISOTROPY >= (1 - edge) ** 2 * variances.mean()
        and variances[-1] <= _MAX_ANISOTROPY * (1 + edge) ** 2 * variances.mean()
        and 1 / _MAX_DISPERSION_RATIO <= dispersion <= _MAX_DISPERSION_RATIO
    )
