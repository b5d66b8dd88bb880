"""Scaling to ten million rows, 768 columns and out-of-core tables."""

import os
import signal
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import faiss
lazy from distributed import Client, LocalCluster

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
    time_call,
)
from benchmarks.search import compute_sse_and_violations, run_kmeans
from benchmarks.synthetic_data import generate_embeddings, generate_spherical_clusters, sample_around_centers
from tests.support.generators import Instance, sample_links
from tests.support.metrics import compute_sse, count_violated_links

_FAISS_ITERATIONS_PER_CHECK = 5  # iterations between untimed SSE evaluations


def benchmark_ten_million(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure time and peak memory at ten million rows."""
    row_count = 500_000 if options.is_quick else 10_000_000
    generate_spherical_clusters(30_000).solve()
    instance = generate_spherical_clusters(row_count, 100)
    runs = compare_timings({"clp": instance.solve, "kmeans": partial(run_kmeans, instance, 1)}, 1)
    (clp_seconds, result), (baseline_seconds, baseline_labels) = runs["clp"], runs["kmeans"]
    sse, violations = compute_sse_and_violations(instance, result.labels)
    workload, ratio = (
        f"{row_count:,} x 16, k = 100, {row_count // 2:,} links",
        sse / compute_sse(instance.points, baseline_labels),
    )
    measured = (
        f"{clp_seconds:.1f} s, {baseline_seconds / clp_seconds:.1f}x faster, sse {ratio:.3f}x, {violations} violations"
    )
    yield BenchmarkResult(
        workload,
        "no violations, 2x faster than `KMeans(n_init=1)`",
        measured,
        baseline_seconds >= 2 * clp_seconds and not violations,
    )
    max_gigabytes = (3 * instance.points.nbytes + instance.must_links.nbytes + instance.cannot_links.nbytes) / 1e9
    peak = measure_peak_gigabytes(
        "from benchmarks.synthetic_data import "
        f"generate_spherical_clusters\ngenerate_spherical_clusters({row_count}, 100).solve()"
    )
    target = f"at most 3x the matrix plus the links, {max_gigabytes:.2f} GB"
    yield BenchmarkResult(f"{workload}, peak memory with the input", target, f"{peak:.2f} GB", peak <= max_gigabytes)


def run_faiss_to_target(instance: Instance, target_sse: float, timeout: float) -> tuple[float, float]:
    """Run faiss k-means on all rows until `target_sse` or `timeout` seconds; return (seconds, SSE)."""
    points, seconds, centers = instance.points, 0.0, None
    while True:
        model = faiss.Kmeans(
            points.shape[1], instance.k, niter=_FAISS_ITERATIONS_PER_CHECK, max_points_per_centroid=len(points)
        )
        seconds += time_call(partial(model.train, points, init_centroids=centers))[0]
        centers = model.centroids
        assignment_seconds, (_, labels) = time_call(partial(model.index.search, points, 1))
        sse = compute_sse(points, labels[:, 0])
        if sse <= target_sse or seconds > timeout:
            return seconds + assignment_seconds, sse


def benchmark_embeddings(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare time on 768-dimensional embeddings with scikit-learn and faiss."""
    generate_embeddings(30_000).solve()
    instance = generate_embeddings(40_000 if options.is_quick else 200_000)
    links = {"must_link": instance.must_links, "cannot_link": instance.cannot_links}
    solve = partial(clp.solve, instance.points, "clusters 100\ndistance cosine", **links)
    (clp_seconds, result), (baseline_seconds, baseline_labels) = (
        compare_timings({"clp": solve})["clp"],
        time_call(partial(run_kmeans, instance, 1)),
    )
    sse, violations = compute_sse_and_violations(instance, result.labels)
    workload = f"{len(instance.points):,} x 768, k = 100, cosine, {len(instance.points) // 2:,} links"
    measured = (
        f"{clp_seconds:.1f} s, {baseline_seconds / clp_seconds:.1f}x faster, "
        f"sse {sse / compute_sse(instance.points, baseline_labels):.4f}x"
    )
    yield BenchmarkResult(
        workload, "2x faster than `KMeans(n_init=1)`", measured, baseline_seconds >= 2 * clp_seconds and not violations
    )
    elapsed_seconds, faiss_sse = run_faiss_to_target(instance, sse, 4 * clp_seconds)
    description = "reached it" if faiss_sse <= sse else f"was still {faiss_sse / sse - 1:.2%} above it"
    measured = f"faiss {description} after {elapsed_seconds:.1f} s, {elapsed_seconds / clp_seconds:.1f}x our time"
    yield BenchmarkResult(
        workload, "no slower than `faiss-cpu` run to the same sse", measured, elapsed_seconds >= clp_seconds
    )


def write_parquet_dataset(directory: Path, file_count: int, rows_per_file: int, dimensions: int, k: int) -> Any:
    """Write overlapping, imbalanced clusters as float32 Parquet files, and return the true classes."""
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((k, dimensions)) * 6 / dimensions**0.5
    truth = rng.choice(k, file_count * rows_per_file, p=rng.dirichlet(np.full(k, 5.0))).astype(np.int16)
    for file_index, classes in enumerate(truth.reshape(file_count, -1)):
        frame = pl.DataFrame(
            sample_around_centers(centers, classes, 1.0, rng), [f"e{axis}" for axis in range(dimensions)]
        )
        frame.write_parquet(directory / f"part-{file_index}.parquet", compression="uncompressed")
    return truth


def start_memory_limited_cluster() -> Any:
    """Return a loopback Dask cluster of two single-threaded workers with 1 GB each."""
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    return LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **loopback_options)


def benchmark_out_of_core(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare a memory-limited distributed solve with an in-memory one, and repeat it with a worker failure."""
    generate_spherical_clusters(30_000).solve()
    with tempfile.TemporaryDirectory() as name, start_memory_limited_cluster() as cluster, Client(cluster) as client:
        truth = write_parquet_dataset(Path(name), 4 if options.is_quick else 32, 250_000, 128, 50)
        must_links, cannot_links = sample_links(truth, len(truth) // 100)
        solve = partial(clp.solve, name, "clusters 50", must_link=must_links, cannot_link=cannot_links)
        gigabytes = sum(file.stat().st_size for file in Path(name).iterdir()) / 1e9
        clp_seconds, distributed_result = time_call(partial(solve, scheduler=client))
        baseline_seconds, in_memory_result = time_call(solve)
        violations, excess = (
            count_violated_links(distributed_result.labels, must_links, cannot_links),
            distributed_result.sse / in_memory_result.sse - 1,
        )
        del in_memory_result
        workload = f"{gigabytes:.1f} GB of Parquet ({len(truth):,} x 128, k = 50), two workers limited to 1 GB"
        measured = (
            f"{violations} violations, sse {excess:+.3%}, {clp_seconds:.0f} s, "
            f"{clp_seconds / baseline_seconds:.1f}x its {baseline_seconds:.0f} s"
        )
        is_passed = not violations and excess <= 0.005 and clp_seconds <= 4 * baseline_seconds
        yield BenchmarkResult(
            workload, "no violations, sse within 0.5% of the in-memory run, at most 4x its time", measured, is_passed
        )

        worker_pids = list(client.run(os.getpid).values())[:1]

        def kill_worker(activity: str, fraction_done: float | None) -> None:
            if activity == "round 1" and (fraction_done or 0) >= 0.5 and worker_pids:
                os.kill(worker_pids.pop(), signal.SIGKILL)

        is_identical = (
            solve(scheduler=client, progress=kill_worker).labels == distributed_result.labels
        ).all() and not worker_pids
        yield BenchmarkResult(
            "the same, with a worker killed midway",
            "the same result",
            "the same" if is_identical else "other",
            is_identical,
        )


if __name__ == "__main__":
    run_benchmarks(benchmark_ten_million, benchmark_embeddings, benchmark_out_of_core)
