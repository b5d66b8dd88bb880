"""Problems where the constraints decide: clique partitioning, capacitated medoids, tight limits and anticlustering.

Every objective and every limit is recomputed here from the labels. `--quick` takes every fifth instance.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from benchmarks.small_problems import compare_with_brute_force
from clp.graph.contraction import contract_must_links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.annealing.solve import run_annealing
from clp.solvers.dispatch import run_heuristic
from tests.support.annealing import compute_least_loss, generate_annealing_problem, generate_planted_problem
from tests.support.metrics import Array, compute_sse
from tests.support.small_problems import add_limit, build_link_problem

PLANTED_COUNT = 200


def search_labels(problem: Problem) -> Array | None:
    """Return the labels that `--method search` finds for `problem` at the default effort."""
    return run_heuristic(problem, contract_must_links(problem), RunContext()).labels


def list_instances(options: BenchmarkOptions, name: str, condition: pl.Expr) -> list[dict[str, Any]]:
    """Return the rows of `published.csv` in the data set `name` that satisfy `condition`."""
    published = pl.read_csv(options.data_directory / name / "published.csv", infer_schema_length=None)
    return published.filter(condition).to_dicts()[:: 5 if options.is_quick else 1]


def compute_clique_gap(data_directory: Path, instance: dict[str, Any]) -> float:
    """Return the relative shortfall of the weight inside clusters from the best known, for a CP-Lib `instance`."""
    table = pl.read_csv(data_directory / "cplib" / instance["name"] / "pairs.csv.gz").to_numpy()
    pairs, weights, row_count = table[:, :2], table[:, 2], instance["n"]
    link_weights = np.abs(np.concatenate([weights[weights > 0], weights[weights < 0]]))
    settings = {"objective": "penalty", "unit": 1.0, "distance_threshold": 0.0}
    points = np.empty((row_count, 0))
    problem = build_link_problem(points, row_count, pairs[weights > 0], pairs[weights < 0], link_weights, **settings)
    labels = search_labels(problem)
    return 1 - weights[labels[pairs[:, 0]] == labels[pairs[:, 1]]].sum() / instance["best_known"]


def compute_capacitated_gap(data_directory: Path, instance: dict[str, Any]) -> float:
    """Return the relative excess of the summed distance over the best known; infinite if a capacity is exceeded."""
    table = pl.read_csv(data_directory / "capacitated" / instance["name"] / "data.csv", infer_schema_length=None)
    points, demands = np.ascontiguousarray(table["x", "y"].to_numpy(), float), table["demand"].to_numpy()
    round_distances = np.floor if instance["distance"] == "floor" else np.asarray
    problem = Problem(points, instance["k"], objective="medoids")
    if instance["distance"] == "floor":
        distances = np.floor(cdist(points, points))
        problem = Problem(np.empty((len(points), 0)), instance["k"], objective="medoids", distances=distances)
    labels = search_labels(add_limit(problem, "sum", demands, high=instance["capacity"]))
    if labels is None or np.bincount(labels, demands).max() > instance["capacity"]:
        return math.inf
    clusters = [points[labels == cluster] for cluster in range(instance["k"])]
    return sum(round_distances(cdist(rows, rows)).sum(axis=1).min() for rows in clusters) / instance["best_seen"] - 1


def solve_planted_problem(seed: int) -> tuple[str, float]:
    """Return a description of planted problem `seed`, and its SSE over the planted one's; infinite if invalid."""
    rng = np.random.default_rng([seed, 16])
    row_count = round(200 * 25 ** rng.random())
    cluster_size = round(2 * (row_count / 20) ** rng.random())  # k from 10 to half the rows
    limit_count, slack = 1 + seed % 3, int(rng.integers(11)) / 1000
    problem, planted_labels = generate_planted_problem(seed, row_count, cluster_size, limit_count, slack)
    description = f"{problem.n_rows} rows, clusters of {cluster_size}, {limit_count} limits, {slack:.1%} slack"
    if (labels := search_labels(problem)) is None:
        return description, math.inf
    for limit in problem.limits:
        totals = np.bincount(labels, limit.values, problem.k) / (cluster_size if limit.kind == "mean" else 1)
        if totals.min() < limit.lower_bound - 1e-9 or totals.max() > limit.upper_bound + 1e-9:
            return description, math.inf
    return description, compute_sse(problem.points, labels) / compute_sse(problem.points, planted_labels)


def summarize_gaps(workload: str, gaps: list[float], max_mean_gap: float) -> BenchmarkResult:
    gaps = [max(gap, 0.0) for gap in gaps]  # beating a reference does not offset missing another
    reached_count = sum(gap <= 1e-6 for gap in gaps)
    measured = f"{reached_count} of {len(gaps)} reached; mean gap {np.mean(gaps):.3%}, largest {max(gaps):.3%}"
    if not max_mean_gap:
        return BenchmarkResult(workload, "all optima", measured, reached_count == len(gaps))
    return BenchmarkResult(workload, f"mean gap at most {max_mean_gap:.2%}", measured, np.mean(gaps) <= max_mean_gap)


def benchmark_cplib_proven(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    instances = list_instances(options, "cplib", pl.col("proven_optimal") == "yes")
    gaps = [compute_clique_gap(options.data_directory, instance) for instance in instances]
    yield summarize_gaps("CP-Lib, proven optima", gaps, 0)


def benchmark_cplib_open(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    instances = list_instances(options, "cplib", pl.col("proven_optimal") == "no")
    gaps = [compute_clique_gap(options.data_directory, instance) for instance in instances]
    yield summarize_gaps("CP-Lib, best known values", gaps, 0.0005)


def benchmark_pmedcap(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    instances = list_instances(options, "capacitated", pl.col("name").str.starts_with("pmedcap"))
    gaps = [compute_capacitated_gap(options.data_directory, instance) for instance in instances]
    yield summarize_gaps("capacitated medoids, pmedcap", gaps, 0)


def benchmark_capacitated(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    instances = list_instances(options, "capacitated", ~pl.col("name").str.starts_with("pmedcap"))
    gaps = [compute_capacitated_gap(options.data_directory, instance) for instance in instances]
    yield summarize_gaps("capacitated medoids, 100 to 4,461 rows", gaps, 0.0025)


def benchmark_planted(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    results = [solve_planted_problem(seed) for seed in range(0, PLANTED_COUNT, 5 if options.is_quick else 1)]
    failures = [description for description, ratio in results if ratio > 1 + 1e-9]
    measured = f"{len(results) - len(failures)} of {len(results)}; failed: {'; '.join(failures) or 'none'}"
    target = "99% valid, with at most the planted sse"
    yield BenchmarkResult("planted tight limits", target, measured, len(failures) <= 0.01 * len(results))


def benchmark_anticlustering(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare with anticlust's published diversity on the batches, and with ABA's sum of squares on the others."""
    directory = options.data_directory / "anticlustering"
    samples = pl.read_csv(directory / "batches" / "data.csv").select("patient_id", "^z_.*$")
    points = samples.drop("patient_id").to_numpy()
    rules = f"clusters 20\nfeatures {', '.join(samples.columns[1:])}\nscale none\nmaximize variance\n"
    for rule, reference in (("", 45_701.2465), ("same(x, y) if patient_id(x) = patient_id(y)", 45_146.0703)):
        labels = clp.solve(samples, rules + rule, method="search").labels
        diversity = sum(cdist(*[points[labels == cluster]] * 2, "sqeuclidean").sum() / 2 for cluster in range(20))
        is_together = (
            not rule
            or samples.with_columns(label=labels).n_unique(["patient_id", "label"]) == samples["patient_id"].n_unique()
        )
        is_passed = is_together and np.ptp(np.bincount(labels)) == 0 and diversity >= reference - 1e-3
        workload = "batches, patients together" if rule else "batches"
        yield BenchmarkResult(workload, f"diversity at least {reference:,.2f}", f"{diversity:,.2f}", is_passed)
    for name, k, reference in (("abalone", 500, 41_609.70), ("npi", 1_000, 86_439.76)):
        table = pl.read_csv(directory / name / "data.csv.gz", infer_schema_length=None)
        points = table.select(r"^x\d+$").to_numpy().astype(float)
        labels = clp.solve(points, f"clusters {k}\nscale none\nmaximize variance", method="search").labels
        sse = compute_sse(points, labels)
        is_passed = sse > reference and np.ptp(np.bincount(labels)) <= 1
        yield BenchmarkResult(f"{name}, k = {k:,}", f"sse above {reference:,.2f}", f"{sse:,.2f}", is_passed)


def benchmark_small_problems(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the annealer with brute force, over all of its objectives and a fixed and a free k."""
    problems = map(generate_annealing_problem, range(200 if options.is_quick else 1000))
    yield compare_with_brute_force(
        "small problems against brute force", problems, run_annealing, compute_least_loss, "loss"
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small_problems,
        benchmark_cplib_proven,
        benchmark_cplib_open,
        benchmark_pmedcap,
        benchmark_capacitated,
        benchmark_planted,
        benchmark_anticlustering,
    )
