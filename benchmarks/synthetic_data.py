"""Synthetic data sets with extreme shapes and true links."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tests.support.generators import Instance, sample_links
from tests.support.metrics import Array

_CHUNK_CELLS = 1 << 20


def sample_around_centers(centers: Array, truth: Array, spread: float | Array, rng: np.random.Generator) -> Array:
    """Return float32 Gaussian points around `centers[truth]`, in chunks to avoid a second full-size array."""
    points = np.empty((len(truth), centers.shape[1]), np.float32)
    step = max(1, _CHUNK_CELLS // centers.shape[1])
    for start in range(0, len(truth), step):
        chunk = points[start : start + step]
        rng.standard_normal(dtype=np.float32, out=chunk)
        chunk *= spread
        chunk += centers[truth[start : start + step]]
    return points


def generate_spherical_clusters(
    row_count: int,
    k: int = 20,
    link_count: int | None = None,
    spread: float = 3.0,
    fractions: Array | None = None,
    seed: int = 0,
) -> Instance:
    """Return `k` Gaussian clusters in 16 dimensions; `fractions` are the expected relative cluster sizes."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(k, row_count, p=fractions).astype(np.int16)
    points = sample_around_centers(rng.uniform(-10, 10, (k, 16)), truth, spread, rng)
    must_links, cannot_links = sample_links(truth, row_count // 2 if link_count is None else link_count, seed)
    return Instance("round clusters", points, k, must_links.astype(np.int32), cannot_links.astype(np.int32), truth)


def generate_embeddings(row_count: int, k: int = 100, dimensions: int = 768, seed: int = 0) -> Instance:
    """Return L2-normalized rows with a common direction, a slowly decaying spectrum and imbalanced topics."""
    rng = np.random.default_rng(seed)
    spectrum = (1 + np.arange(dimensions, dtype=np.float32) / 8) ** -0.6
    truth = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 3.0)))
    centers = (0.5 * rng.standard_normal((k, dimensions)) + 0.5 * rng.standard_normal(dimensions)) * spectrum
    points = sample_around_centers(centers, truth, spectrum, rng)
    rotation = np.linalg.qr(rng.standard_normal((dimensions, dimensions)))[0].astype(np.float32)
    for chunk in np.array_split(points, 1 + points.size // _CHUNK_CELLS):
        chunk[:] = chunk @ rotation / np.linalg.norm(chunk, axis=1, keepdims=True)
    return Instance("embeddings", points, k, *sample_links(truth, row_count // 2, seed), truth)


def generate_manifold(row_count: int = 200_000, dimensions: int = 256, seed: int = 0) -> Array:
    """Return float32 rows near a curved 12-dimensional manifold."""
    rng = np.random.default_rng(seed)
    latent = rng.standard_normal((row_count, 12), np.float32)
    points = np.tanh(latent @ rng.normal(0, 12**-0.5, (12, dimensions)).astype(np.float32))
    return points + 0.05 * rng.standard_normal(points.shape, np.float32)


def generate_uneven_locations(row_count: int, seed: int = 0) -> Array:
    """Return 2-D points: a tenth uniform, the rest in 60 Gaussian towns with lognormal sizes and radii."""
    rng = np.random.default_rng(seed)
    centers, radii, sizes = rng.random((60, 2)), rng.lognormal(-4, 0.6, 60), rng.lognormal(0, 1, 60)
    towns = rng.choice(60, row_count, p=sizes / sizes.sum())
    points = centers[towns] + radii[towns, None] * rng.standard_normal((row_count, 2))
    return np.where(rng.random((row_count, 1)) < 0.1, rng.random((row_count, 2)), points)


def generate_imbalanced_clusters(row_count: int) -> Instance:
    """Return 20 clusters whose expected sizes decay geometrically with ratio 0.6."""
    fractions = 0.6 ** np.arange(20)
    return generate_spherical_clusters(row_count, fractions=fractions / fractions.sum())


def generate_giant_block(row_count: int) -> Instance:
    """Return an instance in which one cluster has half of the rows, joined by a path of must-links."""
    instance = generate_spherical_clusters(row_count, fractions=np.append(0.5, np.full(19, 0.5 / 19)))
    path_rows = np.flatnonzero(instance.truth == 0)
    return replace(
        instance, must_links=np.vstack([instance.must_links, np.column_stack([path_rows[:-1], path_rows[1:]])])
    )


def generate_cannot_link_star(row_count: int) -> Instance:
    """Return an instance in which row 0 has cannot-links to up to 100,000 rows."""
    instance = generate_spherical_clusters(row_count, link_count=0)
    others = np.flatnonzero(instance.truth != instance.truth[0])[:100_000]
    return replace(instance, cannot_links=np.column_stack([np.zeros_like(others), others]))


def generate_duplicate_rows(row_count: int) -> Instance:
    """Return an instance in which each distinct row occurs about 100 times."""
    distinct = generate_spherical_clusters(max(40, row_count // 100), link_count=0)
    sampled_rows = np.random.default_rng(1).integers(len(distinct.truth), size=row_count)
    truth = distinct.truth[sampled_rows]
    return Instance("duplicates", distinct.points[sampled_rows], 20, *sample_links(truth, row_count // 2), truth)


GENERATOR_BY_SHAPE: dict[str, Callable[[int], Instance]] = {
    "768 columns": lambda row_count: generate_embeddings(row_count, 20),
    "k = 1,000": lambda row_count: generate_spherical_clusters(row_count, min(1000, row_count // 4)),
    "very uneven clusters": generate_imbalanced_clusters,
    "one giant block": generate_giant_block,
    "one row with 100,000 cannot-links": generate_cannot_link_star,
    "many duplicates": generate_duplicate_rows,
}
