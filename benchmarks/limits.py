"""Size limits, capacities and outliers in the search. Sizes, totals and SSE are recomputed independently of clp."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs
lazy from k_means_constrained import KMeansConstrained

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
    time_call,
)
from benchmarks.search import load_kernels, run_kmeans
from benchmarks.small_problems import compare_with_brute_force
from clp.solvers.local_search.solve import run_search
from tests.support.generators import (
    generate_blobs,
    generate_blobs_with_outliers,
    generate_capacity_instance,
)
from tests.support.metrics import Array, compute_sse, count_violated_links
from tests.support.small_problems import compute_optimum, generate_limit_problem


def solve_labels(points: Any, rules: str, **options: Any) -> Array:
    """Return the labels that the search finds for unscaled `points` under `rules`."""
    return clp.solve(points, f"scale none\n{rules}", method="search", **options).labels


def benchmark_small_problems(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the search with brute force on small problems with limits."""
    problems = map(generate_limit_problem, range(100 if options.is_quick else 1000))
    yield compare_with_brute_force(
        "1,000 small problems with limits, search", problems, run_search, compute_optimum, "objective"
    )


def benchmark_sizes(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare time and SSE with `k-means-constrained` under size bounds."""
    row_count, k = 10_000 if options.is_quick else 50_000, 20
    min_size, max_size = math.ceil(0.9 * row_count / k), math.floor(1.1 * row_count / k)
    solve_labels(make_blobs(20_000, 4)[0], "clusters 3\nsize balanced")
    imbalanced_sizes = np.random.default_rng(0).multinomial(row_count, np.arange(1, k + 1) / (k * (k + 1) / 2))
    for name, counts in (("even", [row_count // k] * k), ("uneven", imbalanced_sizes.tolist())):
        points = make_blobs(counts, 16, cluster_std=2, random_state=0)[0]
        clp_seconds, labels = compare_timings(
            {"clp": partial(solve_labels, points, f"clusters {k}\nsize {min_size}..{max_size}")}
        )["clp"]
        baseline_seconds, baseline_labels = time_call(
            partial(KMeansConstrained(k, min_size, max_size, n_init=1, random_state=0).fit_predict, points)
        )
        ratio, cluster_sizes = compute_sse(points, labels) / compute_sse(points, baseline_labels), np.bincount(labels)
        is_passed = (
            baseline_seconds >= 10 * clp_seconds
            and ratio <= 1 + 1e-12
            and min_size <= cluster_sizes.min()
            and cluster_sizes.max() <= max_size
        )
        workload = f"{row_count:,} x 16, k = {k}, sizes within 10% of even, {name} true clusters"
        measured = f"{clp_seconds:.2f} s, {baseline_seconds / clp_seconds:.0f}x faster, sse {ratio:.4f}x"
        yield BenchmarkResult(workload, "10x faster than `k-means-constrained`, sse no higher", measured, is_passed)


def benchmark_balanced(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure time and peak memory of `size balanced` at a million rows."""
    load_kernels()
    row_count, rules = 100_000 if options.is_quick else 1_000_000, "clusters 50\nsize balanced"
    for spread in (1, 4):
        instance = generate_blobs(row_count, 16, 50, 0, spread)
        runs = compare_timings(
            {"clp": partial(solve_labels, instance.points, rules), "kmeans": partial(run_kmeans, instance, 1)}
        )
        (clp_seconds, labels), baseline_seconds = runs["clp"], runs["kmeans"][0]
        workload, is_balanced = (
            f"{row_count:,} x 16, k = 50, `size balanced`, {instance.name}",
            np.ptp(np.bincount(labels)) <= 1,
        )
        measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s"
        yield BenchmarkResult(
            workload, "at most 3x `KMeans(n_init=1)`", measured, clp_seconds <= 3 * baseline_seconds and is_balanced
        )
    setup_code = (
        "from tests.support.generators import generate_blobs\npoints "
        f"= generate_blobs({row_count}, 16, 50, 0, 4).points"
    )
    peak = measure_peak_gigabytes(f"import clp\n{setup_code}\nclp.solve(points, {rules!r})")
    yield BenchmarkResult(f"{row_count:,} x 16, `size balanced`, peak memory", "under 2 GB", f"{peak:.2f} GB", peak < 2)


def benchmark_capacity(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the feasibility rate on planted capacity instances with 2% slack."""
    runs, valid_count, seconds = 5 if options.is_quick else 100, 0, 0.0
    for seed in range(runs):
        table, capacity, must_links, cannot_links = generate_capacity_instance(seed)
        try:
            rules = f"clusters 20\nsum(demand) <= {capacity}"
            elapsed_seconds, labels = time_call(
                partial(solve_labels, table, rules, must_link=must_links, cannot_link=cannot_links)
            )
        except clp.NoSolution:
            continue
        valid_count += np.bincount(labels, table["demand"]).max() <= capacity + 1e-6 and not count_violated_links(
            labels, must_links, cannot_links
        )
        seconds += elapsed_seconds
    workload = "planted capacities, 2,000 rows, k = 20, 2% slack, 500 links"
    yield BenchmarkResult(
        workload, "valid on all", f"{valid_count} of {runs}, {seconds / runs:.1f} s each", valid_count == runs
    )


def benchmark_outliers(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the recall of planted outliers."""
    shapes = [(1000, 2, 3), (5000, 2, 10), (5000, 16, 10), (100_000, 8, 20)][: 2 if options.is_quick else None]
    fractions = []
    for shape in shapes:
        for seed in range(5):
            points, noise = generate_blobs_with_outliers(*shape, seed)
            fractions.append((solve_labels(points, f"clusters {shape[2]}\noutliers 5%")[noise] < 0).mean())
    measured = f"{np.mean(fractions):.1%} on average, {min(fractions):.1%} at least, in {len(fractions)} trials"
    yield BenchmarkResult(
        "blobs with 5% far noise, `outliers 5%`",
        "95% of the noise labeled as outliers",
        measured,
        min(fractions) >= 0.95,
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small_problems, benchmark_sizes, benchmark_balanced, benchmark_capacity, benchmark_outliers
    )
