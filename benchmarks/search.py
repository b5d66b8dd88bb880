"""The search at default effort against baselines. SSE and violations are computed independently of clp."""

import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
lazy from active_semi_clustering.semi_supervised.pairwise_constraints import PCKMeans

from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
    time_call,
)
from benchmarks.instances import generate_col3, load_col1, load_col4, load_exact_sets
from tests.support.generators import Instance, generate_blobs
from tests.support.metrics import compute_ari, compute_sse, count_violated_links
lazy import clp

PCCC_VARIANTS = ("pccc", "pccc_n2_s", "pccc_n5_s", "pccc_n2_s_rd")


def run_kmeans(instance: Instance, restart_count: int) -> Any:
    """Return scikit-learn's k-means labels after `restart_count` restarts."""
    return KMeans(instance.k, n_init=restart_count, random_state=0).fit(instance.points).labels_


def compute_sse_and_violations(instance: Instance, labels: Any) -> tuple[float, int]:
    """Return the SSE of `labels` and the number of violated links."""
    return compute_sse(instance.points, labels), count_violated_links(
        labels, instance.must_links, instance.cannot_links
    )


def load_kernels() -> None:
    """Compile or load the kernels, to exclude that time from measurements."""
    for row_count in (200, 20_000):
        instance = generate_blobs(row_count, 4, 3, row_count)
        instance.solve()
        run_kmeans(instance, 1)


def time_pck_means(instance: Instance) -> float:
    """Return the seconds of one PCKMeans fit. Call in a subprocess: its import turns NumPy warnings into errors."""

    def fit_baseline() -> None:
        try:
            PCKMeans(instance.k).fit(
                instance.points, ml=instance.must_links.tolist(), cl=instance.cannot_links.tolist()
            )
        except Exception as error:  # raised on an empty cluster; the elapsed time still counts
            print(f"PCKMeans on {instance.name}: {type(error).__name__}", file=sys.stderr)

    np.random.seed(0)
    return time_call(fit_baseline)[0]


def benchmark_col1(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare SSE with PCCC, and time with k-means and PCKMeans, on COL1."""
    load_kernels()
    selected_instances = list(load_col1(options.data_directory))[:: 20 if options.is_quick else 1]
    clp_seconds = baseline_seconds = pck_seconds = 0.0
    violations = compared_count = no_worse_count = better_count = pck_instance_count = 0
    for instance in selected_instances:
        runs = compare_timings({"clp": instance.solve, "kmeans": partial(run_kmeans, instance, 10)})
        clp_seconds, baseline_seconds = clp_seconds + runs["clp"][0], baseline_seconds + runs["kmeans"][0]
        sse, instance_violations = compute_sse_and_violations(instance, runs["clp"][1].labels)
        violations += instance_violations
        if instance.published["same_pairs"] == "yes":
            best_published_sse = min(instance.published["inertia_pccc"], instance.published["inertia_pccc_r"])
            compared_count += 1
            no_worse_count += round(sse, 1) <= best_published_sse
            better_count += round(sse, 1) < best_published_sse
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        while (
            pck_instance_count < len(selected_instances) and pck_seconds < 20 * clp_seconds
        ):  # stop once the target ratio is reached
            pck_seconds += process.submit(time_pck_means, selected_instances[pck_instance_count]).result()
            pck_instance_count += 1
    yield BenchmarkResult("col1, violated links", "none", str(violations), violations == 0)
    measured = f"{no_worse_count} of {compared_count}; below on {better_count}"
    yield BenchmarkResult(
        "col1, sse", "at most the better of PCCC and PCCC-R", measured, no_worse_count == compared_count
    )
    measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s"
    yield BenchmarkResult("col1, time", "at most 5x `KMeans(n_init=10)`", measured, clp_seconds <= 5 * baseline_seconds)
    measured = (
        f"it took {pck_seconds:.0f} s on the first {pck_instance_count} instances, "
        f"{pck_seconds / clp_seconds:.0f}x our time on all"
    )
    yield BenchmarkResult("col1, time", "20x less than `PCKMeans`", measured, pck_seconds >= 20 * clp_seconds)


def benchmark_exact(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare mean SSE with S-MDEClust on the instances of Piccialli et al. (2022)."""
    for name, files in load_exact_sets(options.data_directory).items():
        seconds, scores = time_call(
            lambda files=files: [compute_sse_and_violations(file, file.solve().labels) for file in files]
        )
        mean, published = float(np.mean([sse for sse, _ in scores])), files[0].published["objective"]
        is_passed = round(mean, 3) <= published and not any(violations for _, violations in scores)
        measured = f"{mean:.3f}, {seconds / len(files):.2f} s a file"
        yield BenchmarkResult(f"exact/{name}, mean sse", f"at most S-MDEClust's {published}", measured, is_passed)
        if options.is_quick:
            return


def benchmark_col4(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure ARI and time on the letter and shuttle instances of COL4."""
    load_kernels()
    for name, min_ari in (("letter", 0.85), ("shuttle", 0.999)):
        instance = load_col4(options.data_directory, name, 5)
        runs = compare_timings({"clp": instance.solve, "kmeans": partial(run_kmeans, instance, 10)}, 5)
        (clp_seconds, result), baseline_seconds = runs["clp"], runs["kmeans"][0]
        violations, ari = (
            compute_sse_and_violations(instance, result.labels)[1],
            compute_ari(instance.truth, result.labels),
        )
        measured = f"{violations} violations, ARI {ari:.4f}"
        yield BenchmarkResult(
            instance.name, f"no violations, ARI at least {min_ari}", measured, not violations and ari >= min_ari
        )
        measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s"
        yield BenchmarkResult(
            f"{instance.name}, time", "at most `KMeans(n_init=10)`", measured, clp_seconds <= baseline_seconds
        )


def benchmark_col3(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare ARI and SSE with the PCCC variants on COL3."""
    selected_instances = list(generate_col3(options.data_directory))[:: 10 if options.is_quick else 1]
    for percent, group in itertools.groupby(selected_instances, lambda instance: instance.published["percent"]):
        clp_aris, baseline_aris, violations, worse_count, seconds = [], [], 0, 0, 0.0
        for instance in group:
            elapsed_seconds, result = time_call(instance.solve)
            sse, instance_violations = compute_sse_and_violations(instance, result.labels)
            row = instance.published
            worse_count += any(
                round(sse, 1) > row[f"inertia_{v}"] for v in PCCC_VARIANTS if row[f"violations_{v}"] == 0
            )
            violations, seconds = violations + instance_violations, seconds + elapsed_seconds
            clp_aris.append(compute_ari(instance.truth, result.labels))
            baseline_aris.append(row["ari_pccc_n2_s_rd"])
        target = f"no violations, mean ARI at least {np.mean(baseline_aris):.3f}, sse never above a valid PCCC's"
        measured = (
            f"{violations} violations, ARI {np.mean(clp_aris):.3f}, "
            f"above on {worse_count} of {len(clp_aris)}, {seconds:.1f} s in all"
        )
        yield BenchmarkResult(
            f"COL3 {percent}%",
            target,
            measured,
            not (violations or worse_count) and np.mean(clp_aris) >= np.mean(baseline_aris),
        )


def benchmark_tight(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Solve with cannot-link densities across the 3-coloring phase transition, at three levels of cluster overlap."""
    runs, feasible_count, max_seconds = 10 if options.is_quick else 100, 0, 0.0
    for run, count in enumerate(np.geomspace(500, 20_000, runs).astype(int)):
        row_count = int(count / (1.5, 2.2, 2.5, 3, 8)[run % 5])
        instance = generate_blobs(row_count, 2, 3, 2 * count, (2, 6, 100)[run % 3], run)
        instance = replace(instance, must_links=instance.must_links[:0], cannot_links=instance.cannot_links[:count])
        try:
            seconds, result = time_call(partial(instance.solve, seed=run))
        except clp.NoSolution:
            print(f"no solution for {count} links on {row_count} rows", file=sys.stderr)
            continue
        feasible_count, max_seconds = (
            feasible_count + (compute_sse_and_violations(instance, result.labels)[1] == 0),
            max(max_seconds, seconds),
        )
    measured = f"{feasible_count} of {runs}; the slowest took {max_seconds:.1f} s"
    yield BenchmarkResult("k = 3, 500-20,000 true cannot-links", "always feasible", measured, feasible_count == runs)


def benchmark_million(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare time and SSE with k-means at a million rows, and measure peak memory."""
    load_kernels()
    row_count = 100_000 if options.is_quick else 1_000_000
    for spread in (1, 4, 8):
        instance = generate_blobs(row_count, 16, 50, row_count, spread)
        unconstrained = replace(instance, must_links=instance.must_links[:0], cannot_links=instance.cannot_links[:0])
        runs = compare_timings(
            {"clp": instance.solve, "unconstrained": unconstrained.solve, "kmeans": partial(run_kmeans, instance, 1)}
        )
        clp_seconds, baseline_seconds = runs["clp"][0], runs["kmeans"][0]
        workload, violations = (
            f"{row_count:,} x 16, k = 50, {instance.name}",
            compute_sse_and_violations(instance, runs["clp"][1].labels)[1],
        )
        measured = f"{clp_seconds:.2f} s, {baseline_seconds / clp_seconds:.1f}x faster, {violations} violations"
        target = "2x faster than `KMeans(n_init=1)` without links"
        yield BenchmarkResult(
            f"{workload}, {row_count:,} links", target, measured, baseline_seconds >= 2 * clp_seconds and not violations
        )
        ratio = (
            compute_sse_and_violations(unconstrained, runs["unconstrained"][1].labels)[0]
            / compute_sse_and_violations(unconstrained, runs["kmeans"][1])[0]
        )
        measured = f"{ratio:.6f}x, {baseline_seconds / runs['unconstrained'][0]:.1f}x faster"
        yield BenchmarkResult(f"{workload}, no links", "sse at most that of k-means", measured, ratio <= 1 + 1e-12)
    peak = measure_peak_gigabytes(
        f"from tests.support.generators import generate_blobs\ngenerate_blobs({row_count}, "
        f"16, 50, {row_count}, 4).solve()"
    )
    yield BenchmarkResult(
        f"{row_count:,} x 16, {row_count:,} links, peak memory", "under 1.5 GB", f"{peak:.2f} GB", peak < 1.5
    )


def benchmark_startup(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time `clp solve` on iris with compiled kernels."""
    iris = Path(__file__).parent.parent / "examples/iris"
    solve = [
        Path(sys.executable).with_name("clp"),
        "solve",
        iris / "data.csv",
        iris / "rules.clp",
        "--method",
        "search",
    ]
    # Enable bytecode caching for both commands, as in an installed package.
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    run(solve)
    runs = compare_timings(
        {"clp": partial(run, solve), "import": partial(run, [sys.executable, "-c", "import sklearn.cluster"])}, 7
    )
    warm_seconds, baseline_seconds = runs["clp"][0], runs["import"][0]
    measured = f"{warm_seconds:.2f} s, {warm_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s"
    yield BenchmarkResult(
        "`clp solve` on iris, whole process",
        "at most 0.8x `import sklearn.cluster`",
        measured,
        warm_seconds <= 0.8 * baseline_seconds,
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_col1,
        benchmark_exact,
        benchmark_col4,
        benchmark_col3,
        benchmark_tight,
        benchmark_million,
        benchmark_startup,
    )
