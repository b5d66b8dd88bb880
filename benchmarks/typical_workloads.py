"""Workloads without separated clusters, each against its fastest peer: `python -m benchmarks.typical_workloads`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
lazy import faiss
lazy import fast_hdbscan
lazy import kmedoids
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.metrics import pairwise_distances

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks
from benchmarks.labeled_sets import load_letter
from benchmarks.synthetic_data import generate_manifold, generate_uneven_locations
from tests.support.generators import sample_links
from tests.support.metrics import Array, compute_sse, count_violated_links

_DRAFT_EFFORT = 0.02
_WARM_UP_ROWS = 40_000


def _compare_labels(
    runs: dict[str, Callable[[Array], Array]], points: Array, repeats: int = 1
) -> list[tuple[Any, ...]]:
    """Return (seconds, SSE, labels) of each of `runs` on `points`, after a warm-up that loads kernels and libraries."""
    for run in runs.values():
        run(points[:_WARM_UP_ROWS])
    timings = compare_timings({name: partial(run, points) for name, run in runs.items()}, repeats)
    return [(seconds, compute_sse(points, labels), labels) for seconds, labels in timings.values()]


def _solve_labels(points: Array, k: int, rules: str = "", **options: Any) -> Array:
    return clp.solve(points, f"scale none\n{rules}", k=k, **options).labels


def _run_kmeans(points: Any, k: int, seed: int = 0) -> Array:
    return KMeans(k, n_init=1, random_state=seed).fit(points).labels_


def _run_faiss(points: Array, k: int) -> Array:
    model = faiss.Kmeans(points.shape[1], k)
    model.train(points)
    return model.index.search(points, 1)[1][:, 0]


def _describe_comparison(seconds: float, cost: float, peer_seconds: float, peer_cost: float) -> str:
    return f"{seconds:.2f} s against {peer_seconds:.2f} s ({peer_seconds / seconds:.1f}x); cost {cost / peer_cost:.4f}x"


def _generate_unclustered_tables() -> Iterator[tuple[str, Array, int]]:
    rng = np.random.default_rng(0)
    yield "1,000,000 x 8 uniform, k = 50", rng.random((1_000_000, 8)), 50
    yield "500,000 x 12 lognormal, k = 30", rng.lognormal(size=(500_000, 12)), 30


def benchmark_overlapping(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare overlapping clusters and as many links as rows with `KMeans` without links."""
    row_count, k = 100_000 if options.is_quick else 1_000_000, 50
    for deviation in (0.9, 1.5):
        rng = np.random.default_rng(0)
        truth = rng.integers(k, size=row_count)
        points = rng.normal(0, deviation, (k, 16))[truth] + rng.normal(size=(row_count, 16))
        must_links, cannot_links = sample_links(truth, row_count)

        def solve_linked(rows: Array, links: tuple[Array, ...] = (must_links, cannot_links)) -> Array:
            must_link, cannot_link = (
                pairs if len(rows) == row_count else pairs[pairs.max(axis=1) < len(rows)] for pairs in links
            )
            return _solve_labels(rows, k, must_link=must_link, cannot_link=cannot_link)

        runs = {"clp": solve_linked, "kmeans": partial(_run_kmeans, k=k)}
        (seconds, sse, labels), (peer_seconds, peer_sse, _) = _compare_labels(runs, points)
        yield BenchmarkResult(
            f"{row_count:,} x 16, k = {k}, {row_count:,} links, center deviation {deviation}",
            "4x faster than `KMeans(n_init=1)` without links",
            _describe_comparison(seconds, sse, peer_seconds, peer_sse),
            peer_seconds >= 4 * seconds and not count_violated_links(labels, must_links, cannot_links),
        )


def benchmark_unclustered(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare data without clusters with `KMeans`."""
    for workload, points, k in _generate_unclustered_tables():
        runs = {"clp": partial(_solve_labels, k=k), "kmeans": partial(_run_kmeans, k=k)}
        (seconds, sse, _), (peer_seconds, peer_sse, _) = _compare_labels(runs, points)
        yield BenchmarkResult(
            workload,
            "4x faster than `KMeans(n_init=1)`, SSE no higher",
            _describe_comparison(seconds, sse, peer_seconds, peer_sse),
            peer_seconds >= 4 * seconds and sse <= peer_sse,
        )


def benchmark_drafts(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare a low effort with the default k-means of faiss, both on float32."""
    tables = [*_generate_unclustered_tables(), ("200,000 x 256 near a manifold, k = 200", generate_manifold(), 200)]
    for workload, points, k in tables:
        runs = {"clp": partial(_solve_labels, k=k, effort=_DRAFT_EFFORT), "faiss": partial(_run_faiss, k=k)}
        (seconds, sse, _), (peer_seconds, peer_sse, _) = _compare_labels(runs, points.astype(np.float32), 3)
        yield BenchmarkResult(
            f"{workload}, effort {_DRAFT_EFFORT}",
            "the SSE of faiss in no more than its time",
            _describe_comparison(seconds, sse, peer_seconds, peer_sse),
            seconds <= peer_seconds and sse <= peer_sse,
        )


def benchmark_heavy_tails(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the SSE on Pareto-tailed data with that of `KMeans`."""
    for row_count, dimensions, k in ((5_000, 3, 10), (50_000, 5, 20), (200_000, 8, 50)):
        ratios = []
        for seed, shape in enumerate((1.1, 1.5, 2.0, 2.5, 3.0)):
            points = np.random.default_rng(seed).pareto(shape, (row_count, dimensions))
            sse, peer_sse = (compute_sse(points, run(points, k)) for run in (_solve_labels, _run_kmeans))
            ratios.append(sse / peer_sse)
        yield BenchmarkResult(
            f"{row_count:,} x {dimensions} Pareto, k = {k}, shapes 1.1 to 3",
            "SSE at most that of `KMeans(n_init=1)`",
            f"SSE {min(ratios):.4f}x to {max(ratios):.4f}x",
            max(ratios) <= 1 + 1e-9,
        )


def benchmark_medoids(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare with FasterPAM, whose time includes its distance matrix. It is faster on one thread than on two."""
    points = load_letter(options.data_directory).points[:10_000]

    def run_fasterpam(rows: Array, k: int) -> Array:
        return kmedoids.fasterpam(pairwise_distances(rows.astype(np.float32)), k, random_state=0, n_cpu=1).labels

    def compute_cost(labels: Array) -> float:
        clusters = (points[labels == label] for label in np.unique(labels))
        return sum(cdist(rows, rows).sum(axis=0).min() for rows in clusters)

    for k in (26, 200):
        runs = {"clp": partial(_solve_labels, k=k, rules="minimize medoids"), "peer": partial(run_fasterpam, k=k)}
        (seconds, _, labels), (peer_seconds, _, peer_labels) = _compare_labels(runs, points)
        cost, peer_cost = compute_cost(labels), compute_cost(peer_labels)
        yield BenchmarkResult(
            f"medoids of letter's first 10,000 rows, k = {k}",
            "2x faster than FasterPAM, cost no higher",
            _describe_comparison(seconds, cost, peer_seconds, peer_cost),
            peer_seconds >= 2 * seconds and cost <= peer_cost,
        )


def benchmark_text(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare `text()` with TF-IDF and `KMeans`. Both SSEs are measured on scikit-learn's matrix."""
    k = 77
    texts = pl.read_csv(options.data_directory / "text/banking77/data.csv").select("text")
    texts = texts.sample(fraction=1, shuffle=True, seed=0)
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    points = vectorizer.fit_transform(texts["text"]).toarray()
    for effort in (1, _DRAFT_EFFORT):
        runs = {
            "clp": lambda _, effort=effort: clp.solve(texts, "features text(text)", k=k, effort=effort).labels,
            "peer": lambda _: _run_kmeans(vectorizer.fit_transform(texts["text"]), k),
        }
        (seconds, sse, _), (peer_seconds, peer_sse, _) = _compare_labels(runs, points, 3)
        yield BenchmarkResult(
            f"`text()` of Banking77, k = {k}, effort {effort}",
            "no slower than TF-IDF with `KMeans(n_init=1)`, SSE no higher",
            _describe_comparison(seconds, sse, peer_seconds, peer_sse),
            seconds <= peer_seconds and sse <= peer_sse,
        )


def benchmark_sized_clusters(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare many clusters under a size range with `KMeans` without one."""
    points = generate_uneven_locations(350_000)

    def solve_sized(rows: Array) -> Array:
        return _solve_labels(rows, len(rows) // 700, "size 500..1000")

    runs = {"clp": solve_sized, "kmeans": lambda rows: _run_kmeans(rows, len(rows) // 700)}
    (seconds, sse, labels), (peer_seconds, peer_sse, _) = _compare_labels(runs, points)
    sizes = np.bincount(labels)
    yield BenchmarkResult(
        "350,000 uneven 2-D points, k = 500, `size 500..1000`",
        "at most 2x the time of `KMeans(n_init=1)` without limits",
        _describe_comparison(seconds, sse, peer_seconds, peer_sse),
        seconds <= 2 * peer_seconds and sizes.min() >= 500 and sizes.max() <= 1000,
    )


def benchmark_single_linkage(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the single-linkage tree with that of `fast_hdbscan`, and measure its growth."""
    points = generate_uneven_locations(2_000_000)
    runs = {
        "clp": lambda rows: clp.tree(rows, "scale none", linkage="single").linkage,
        "peer": lambda rows: fast_hdbscan.fast_hdbscan(rows, min_samples=1, return_trees=True)[2],
    }
    for run in runs.values():
        run(points[:5_000])
    (seconds, tree), (peer_seconds, peer_tree) = compare_timings(
        {name: partial(run, points[:200_000]) for name, run in runs.items()}
    ).values()
    large_seconds = compare_timings({"clp": partial(runs["clp"], points)}, 1)["clp"][0]
    description = _describe_comparison(seconds, tree[:, 2].sum(), peer_seconds, peer_tree[:, 2].sum())
    yield BenchmarkResult(
        "single linkage, 200,000 x 2",
        "10x faster than `fast_hdbscan`; at most 13x the time at 10x the rows",
        f"{description}; growth {large_seconds / seconds:.1f}x",
        peer_seconds >= 10 * seconds and large_seconds <= 13 * seconds,
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_overlapping,
        benchmark_unclustered,
        benchmark_drafts,
        benchmark_heavy_tails,
        benchmark_medoids,
        benchmark_text,
        benchmark_sized_clusters,
        benchmark_single_linkage,
    )
