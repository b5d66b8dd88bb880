"""Optimality proofs by CP-SAT and by method `auto`: `python -m benchmarks.exact_solvers`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks, time_call
from benchmarks.instances import read_points
from tests.support.brute_force import (
    EXACT_SOLVERS,
    generate_edge_case_problem,
    generate_limit_outlier_problem,
    is_optimum_proven,
)
from tests.support.generators import Instance, generate_blobs, sample_links
from tests.support.metrics import Array, compute_sse, count_violated_links

IRIS_CLASSES = np.repeat(np.arange(3), 50)
STATEMENTS = {"diameter": "minimize diameter", "split": "maximize split", "medoids": "minimize medoids"}


def _load_iris(options: BenchmarkOptions) -> Array:
    return read_points(options.data_directory / "exact/iris/data.csv")


def _time_verified_solve(instance: Instance, objective: str = "variance", **options: Any) -> tuple[float, Any]:
    """Return (seconds, result), after verifying the links and the objective independently of clp."""
    rules = f"clusters {instance.k}\nscale none\ndistance euclidean\n{STATEMENTS.get(objective, '')}\n"
    links = {"must_link": instance.must_links, "cannot_link": instance.cannot_links}
    seconds, result = time_call(lambda: clp.solve(instance.points, rules, **links, **options))
    assert count_violated_links(result.labels, instance.must_links, instance.cannot_links) == 0, instance.name
    assert np.isclose(_compute_objective(instance.points, result.labels, objective), result.objective), instance.name
    return seconds, result


def _compute_objective(points: Array, labels: Array, objective: str) -> float:
    """Return the value of `objective` for `labels`, computed independently of clp."""
    clusters = [points[labels == label] for label in np.unique(labels)]
    if objective == "split":
        return float(min(cdist(first, second).min() for first, second in itertools.combinations(clusters, 2)))
    if objective == "diameter":
        return float(max(cdist(rows, rows).max() for rows in clusters))
    if objective == "medoids":
        return float(sum(cdist(rows, rows).sum(axis=0).min() for rows in clusters))
    return compute_sse(points, labels)


@functools.cache
def _load_kernels(objective: str = "variance") -> None:
    """Compile or load the kernels, to exclude that time from measurements."""
    for rows in (12, 60):
        _time_verified_solve(generate_blobs(rows, 2, 3, 6), objective)


def _summarize_proofs(
    workload: str, target: str, runs: list[tuple[float, Any]], seconds: float, method: str = ""
) -> BenchmarkResult:
    """Return a result that passes if every run is proven optimal within `seconds`, by `method` if provided."""
    proven_count = sum(result.status == "optimal" and method in ("", result.method) for _, result in runs)
    times = [elapsed_seconds for elapsed_seconds, _ in runs]
    measured = f"{proven_count} of {len(runs)} optimal; median {np.median(times):.2f} s, longest {max(times):.2f} s"
    return BenchmarkResult(workload, target, measured, proven_count == len(runs) and max(times) <= seconds)


def benchmark_small_problems(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare each exact solver with brute force, starting from labels that ignore the geometry."""

    count = 20 if options.is_quick else 1000
    families: dict[str, Callable[..., Any]] = {
        "links, seeds and rules": generate_edge_case_problem,
        "limits, row weights and outliers too": generate_limit_outlier_problem,
    }
    for (family, generate_problem), solver_name in itertools.product(families.items(), EXACT_SOLVERS):
        match_count = sum(is_optimum_proven(solver_name, generate_problem, seed) for seed in range(count))
        workload = f"{count:,} small problems with {family}: {solver_name}"
        yield BenchmarkResult(
            workload, "matches brute force, with no bound beyond it", f"{match_count:,} match", match_count == count
        )


def benchmark_defaults(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Count the optimality proofs under default options."""
    _load_kernels()
    seeds, runs = range(1 if options.is_quick else 10), []
    for seed, k, spread in itertools.product(seeds, (2, 3, 4), (2.0, 30.0)):
        runs += [
            _time_verified_solve(generate_blobs(16, dimensions, k, links, spread, seed))
            for dimensions, links in ((2, 0), (8, 4))
        ]
    yield _summarize_proofs("default solve, up to 16 blocks, k up to 4", "optimal, by CP-SAT", runs, np.inf, "cpsat")
    runs = [
        _time_verified_solve(Instance("iris", _load_iris(options), 3, *sample_links(IRIS_CLASSES, 50, seed)))
        for seed in seeds
    ]
    yield _summarize_proofs("default solve, iris with 50 links", "optimal", runs, np.inf)


def benchmark_fifty_blocks(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time CP-SAT proofs on 50-row samples of iris."""
    _load_kernels()
    runs = []
    for seed in range(1 if options.is_quick else 5):
        rows = np.random.default_rng(seed).choice(150, 50, replace=False)
        subset = Instance("iris", _load_iris(options)[rows], 3, *sample_links(IRIS_CLASSES[rows], 0))
        runs.append(_time_verified_solve(subset, method="cpsat", time_limit=30))
    yield _summarize_proofs("`cpsat`, 50 rows of iris, k = 3", "proven within 30 s", runs, 30, "cpsat")


def benchmark_objectives(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time proofs of the diameter, split and medoids objectives."""
    shapes = list(itertools.product((5, 3), ((2, 2.0), (2, 1.0), (10, 3.0))))[: 1 if options.is_quick else None]
    for objective, rows, links in (("diameter", 5000, 1000), ("split", 5000, 1000), ("medoids", 300, 60)):
        _load_kernels(objective)
        instances = [generate_blobs(rows, dimensions, k, links, spread) for k, (dimensions, spread) in shapes]
        runs = [_time_verified_solve(instance, objective, method="exact", time_limit=30) for instance in instances]
        yield _summarize_proofs(
            f"{objective}, blobs, N = {rows:,}, k = 3 and 5, {links:,} links", "proven within 10 s", runs, 10
        )


def benchmark_balanced_iris(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Prove the optimum of iris with equal cluster sizes."""
    _load_kernels()
    points = _load_iris(options)
    seconds, result = time_call(lambda: clp.solve(points, "clusters 3\nscale none\nsize balanced", method="exact"))
    objective, is_balanced = compute_sse(points, result.labels), np.bincount(result.labels).tolist() == [50] * 3
    measured = f"{objective:.4f}, {result.status}, {seconds:.2f} s"
    is_passed = result.status == "optimal" and is_balanced and abs(objective - 81.2778) < 1e-4
    yield BenchmarkResult("iris, `size balanced`, `scale none`", "81.2778, proven", measured, is_passed)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small_problems,
        benchmark_defaults,
        benchmark_fifty_blocks,
        benchmark_objectives,
        benchmark_balanced_iris,
    )
