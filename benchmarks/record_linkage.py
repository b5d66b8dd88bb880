"""Record linkage against connected components and Splink: `python -m benchmarks.record_linkage`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from benchmarks.scored_pairs import benchmark_columns, benchmark_million, benchmark_scores
from tests.support.generators import generate_misspelled_names, generate_records
from tests.support.metrics import Array, compute_pairwise_f1
from tests.support.partitions import compute_linkage_objectives, compute_linkage_optimum, generate_linkage_problem
lazy from clp.graph.contraction import contract_must_links
lazy from clp.runtime.context import RunContext
lazy from clp.solvers.dp_means.solve import solve_dp_means


def find_best_component_threshold(points: Array, pairs: Array, truth: Array) -> tuple[float, float]:
    """Return (pairwise F1, threshold) for the distance threshold at which connected components score highest."""
    lengths, scores = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1), []
    for threshold in np.linspace(0.2, 1, 41) * lengths.max():
        close_pairs = pairs[lengths <= threshold]
        graph = sparse.coo_array((np.ones(len(close_pairs)), close_pairs.T), (len(points),) * 2)
        scores.append((compute_pairwise_f1(truth, connected_components(graph, directed=False)[1]), float(threshold)))
    return max(scores)


def benchmark_small_problems(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the exact method and the search with brute force."""
    matches_by_method: dict[str, list[bool]] = {"exact": [], "search": []}
    for seed in range(50 if options.is_quick else 1_000):
        problem = generate_linkage_problem(seed)
        if np.isfinite(optimum := compute_linkage_optimum(problem)):
            for method, matches in matches_by_method.items():
                labels = solve_dp_means(
                    method, problem, contract_must_links(problem), RunContext(thread_count=1)
                ).labels
                matches.append(
                    labels is not None and abs(compute_linkage_objectives(problem, labels[None])[0] - optimum) < 1e-7
                )
    for (method, matches), fraction in zip(matches_by_method.items(), (1, 0.98), strict=True):
        workload, measured = f"small problems, method {method}", f"{sum(matches)} of {len(matches)}"
        yield BenchmarkResult(workload, f"optimal on {fraction:.0%}", measured, sum(matches) >= fraction * len(matches))


def benchmark_sources(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Link records from five sources. The threshold, 5.5 times the noise, covers 94% of within-entity distances."""
    row_count = 20_000 if options.is_quick else 200_000
    for noise in (0.1, 0.15):
        points, source, truth = generate_records(row_count, row_count * 2 // 5, noise)
        distance_threshold = round(5.5 * noise, 3)
        table = {f"x{axis}": column for axis, column in enumerate(points.T)} | {"source": source}
        rules = f"clusters any within {distance_threshold}\nscale none\ndifferent(x, y) if source(x) = source(y)"
        clp.solve({name: column[:2_000] for name, column in table.items()}, rules)
        radius_query = partial(
            lambda data, radius: KDTree(data).query_pairs(radius, output_type="ndarray"), points, distance_threshold
        )
        runs = compare_timings(
            {"clp": partial(clp.solve, table, rules), "tree": radius_query}, 1 if options.is_quick else 3
        )
        (clp_seconds, result), (baseline_seconds, pairs) = runs["clp"], runs["tree"]
        workload, violations = (
            f"{row_count:,} records, noise {noise}",
            row_count - len(np.unique(result.labels * 5 + source)),
        )
        f1, (baseline_f1, threshold) = (
            compute_pairwise_f1(truth, result.labels),
            find_best_component_threshold(points, pairs, truth),
        )
        yield BenchmarkResult(workload, "no violations", str(violations), violations == 0)
        measured = f"{f1:.4f}, against {baseline_f1:.4f} at {threshold:.3f}"
        yield BenchmarkResult(
            f"{workload}, pairwise F1", "above connected components at their best", measured, f1 > baseline_f1
        )
        measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s"
        yield BenchmarkResult(
            f"{workload}, time", "at most 5x a k-d tree's radius query", measured, clp_seconds <= 5 * baseline_seconds
        )


def benchmark_scaling(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure time growth on text, and on inputs with quadratically many pairs within the threshold."""

    def time_solve(name: str, row_count: int) -> float:
        points = generate_records(row_count, row_count * 2 // 5)[0]
        data, rules = {
            "identical rows": (points[np.arange(row_count) % 3], "clusters any within 0.5\nscale none"),
            "a D that spans the data": (points, "clusters any within 30\nscale none"),
            "misspelled names": (
                {"name": generate_misspelled_names(row_count, row_count * 2 // 5)[0]},
                "clusters any within 1.15\nfeatures text(name, chars)",
            ),
        }[name]
        return time_call(partial(clp.solve, data, rules))[0]

    row_count = 2_000 if options.is_quick else 20_000
    for name in ("identical rows", "a D that spans the data", "misspelled names"):
        _, small_seconds, large_seconds = (time_solve(name, size) for size in (500, row_count, 10 * row_count))
        measured = f"{small_seconds:.2f} s to {large_seconds:.2f} s, {large_seconds / small_seconds:.1f}x"
        yield BenchmarkResult(
            f"{name}, {row_count:,} rows to {10 * row_count:,}",
            "subquadratic: under 30x",
            measured,
            large_seconds < 30 * small_seconds,
        )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small_problems,
        benchmark_sources,
        benchmark_scaling,
        benchmark_scores,
        benchmark_columns,
        benchmark_million,
    )
