"""Active learning accuracy and query latency of `clp ask`: `python -m benchmarks.active_learning`."""

import functools
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
lazy from active_semi_clustering.active import pairwise_constraints as active
lazy from active_semi_clustering.semi_supervised.pairwise_constraints import PCKMeans
lazy from sklearn.datasets import load_digits

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from benchmarks.instances import load_col1, read_points, read_truth
from benchmarks.labeled_sets import load_banking77
from tests.support.generators import Instance, generate_blobs, sample_links
from tests.support.metrics import compute_ari
from tests.support.processes import count_saved_answers_after_kill

_QUERY_BUDGET = 100
_BASELINE_TIMEOUT_SECONDS = 60


def compute_ari_with_links(instance: Instance, must_links: Any, cannot_links: Any, distance: str = "auto") -> float:
    """Return the ARI of clustering `instance` with the provided links, at a low effort."""
    rules = f"clusters {instance.k}\nscale none\ndistance {distance}"
    result = clp.solve(
        instance.points, rules, must_link=must_links, cannot_link=cannot_links, method="search", effort=0.1
    )
    return compute_ari(instance.truth, result.labels)


def query_links(instance: Instance, strategy: str = "auto", distance: str = "auto") -> tuple[Any, Any]:
    """Return the must-links and cannot-links that `clp.ask` collects with `strategy`, for a solve with `distance`."""
    rules = f"clusters {instance.k}\nscale none\ndistance {distance}"
    answers = clp.ask(instance.points, rules, truth=instance.truth, budget=_QUERY_BUDGET, strategy=strategy)
    return answers.must_link, answers.cannot_link


@functools.cache
def query_datasets(options: BenchmarkOptions) -> list[tuple[Instance, tuple[Any, Any]]]:
    """Return each COL1 data set with the links of the default query strategy."""
    datasets = {instance.published["dataset"]: instance for instance in load_col1(options.data_directory)}
    return [(instance, query_links(instance)) for instance in list(datasets.values())[:: 12 if options.is_quick else 1]]


def benchmark_col1(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the default query strategy with random pairs and the other strategies on COL1."""
    instances, selected_links = zip(*query_datasets(options), strict=True)
    links_by_peer = {f"`{name}`": [query_links(item, name) for item in instances] for name in ("explore", "merges")}
    links_by_peer["random pairs"] = [sample_links(item.truth, _QUERY_BUDGET) for item in instances]

    def compute_mean_ari(link_sets: Any, distance: str) -> float:
        pairs = zip(instances, link_sets, strict=True)
        return float(np.mean([compute_ari_with_links(instance, *links, distance) for instance, links in pairs]))

    euclidean_links = [query_links(item, distance="euclidean") for item in instances]
    for distance, link_sets in (("auto", selected_links), ("euclidean", euclidean_links)):
        clp_ari = compute_mean_ari(link_sets, distance)
        ari_by_peer = {name: compute_mean_ari(peer_links, distance) for name, peer_links in links_by_peer.items()}
        measured = f"{clp_ari:.3f}; " + ", ".join(f"{name} {ari:.3f}" for name, ari in ari_by_peer.items())
        workload = f"`ask --truth` on `col1`, {_QUERY_BUDGET} queries, `distance {distance}`"
        yield BenchmarkResult(workload, "mean ARI above the peers", measured, clp_ari > max(ari_by_peer.values()))


def query_with_baseline(name: str, instance: Instance) -> tuple[Any, Any] | None:
    """Return the links selected by baseline `name`, or None on error or timeout.

    Call in a subprocess: importing the baseline turns NumPy warnings into errors.
    """

    def raise_timeout(*_: Any) -> None:
        raise TimeoutError

    learner = active.NPU(PCKMeans(instance.k)) if name == "NPU" else getattr(active, name)(instance.k)
    np.random.seed(0)
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(_BASELINE_TIMEOUT_SECONDS)
    try:
        learner.fit(instance.points, active.ExampleOracle(instance.truth, _QUERY_BUDGET))
    except Exception as error:
        print(f"{name} on {instance.published['dataset']}: {type(error).__name__}", file=sys.stderr)
        return None
    finally:
        signal.alarm(0)
    must_links, cannot_links = (np.array(pairs, int).reshape(-1, 2) for pairs in learner.pairwise_constraints_)
    return must_links, cannot_links


def compare_with_baseline(name: str, options: BenchmarkOptions) -> BenchmarkResult:
    """Compare query selection with baseline `name`; clp clusters with both sets of answers."""
    scores = []
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        for instance, selected_links in query_datasets(options):
            if (links := process.submit(query_with_baseline, name, instance).result()) is not None:
                scores.append([compute_ari_with_links(instance, *pairs) for pairs in (selected_links, links)])
    clp_ari, baseline_ari = np.mean(scores, axis=0) if scores else (np.nan, np.nan)
    wins, losses = (sum(sign * (a - b) > 0.005 for a, b in scores) for sign in (1, -1))
    measured = (
        f"{clp_ari:.3f} against {baseline_ari:.3f} on the {len(scores)} sets it finishes; "
        f"better on {wins}, worse on {losses}"
    )
    return BenchmarkResult(
        f"`ask --truth` on `col1`, {_QUERY_BUDGET} queries",
        f"mean ARI above {name}",
        measured,
        clp_ari > baseline_ari,
    )


def benchmark_baselines(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare with the ExploreConsolidate and MinMax query strategies."""
    for name in ("ExploreConsolidate", "MinMax"):
        yield compare_with_baseline(name, options)


def benchmark_npu(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare with NPU, which reaches its timeout on most data sets."""
    yield compare_with_baseline("NPU", options)


def benchmark_pair_queries(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the ARI after 200 pair queries, with default settings apart from `scale`."""
    directory = options.data_directory / "col1/vehicle"
    datasets = [
        ("digits", *load_digits(return_X_y=True), 0.97),
        ("vehicle", read_points(directory / "data.csv"), read_truth(directory), 0.58),
    ]
    for name, points, truth, min_ari in datasets:
        rules = f"clusters {truth.max() + 1}\nscale none"
        scores = []
        for seed in range(1 if options.is_quick else 3):
            answers = clp.ask(points, rules, truth=truth, budget=200, seed=seed)
            result = clp.solve(points, rules, must_link=answers.must_link, cannot_link=answers.cannot_link, seed=seed)
            scores.append(compute_ari(truth, result.labels))
        measured = f"{np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f} over {len(scores)} seeds)"
        yield BenchmarkResult(
            f"{name}, 200 pair queries", f"ARI at least {min_ari}", measured, np.mean(scores) >= min_ari
        )


def benchmark_label_queries(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the accuracy on the Banking77 embeddings after 300 label queries, and with 300 random labels."""
    dataset = load_banking77(options.data_directory)[1]
    points, classes, rules = dataset.points, dataset.truth.astype(str), f"clusters {dataset.k}\nscale none"
    random_rows = np.random.default_rng(0).choice(len(points), 300, replace=False).tolist()
    accuracies = []
    for seeds in (
        clp.ask(points, rules, truth=dataset.truth, kind="label", budget=300).seeds,
        {row: classes[row] for row in random_rows},
    ):
        result = clp.solve(points, rules, seeds=seeds)
        accuracies.append(np.mean(np.array(result.names)[result.labels] == classes))
    measured = f"{accuracies[0]:.3f}; random labels {accuracies[1]:.3f}"
    yield BenchmarkResult("Banking77, 300 label queries", "accuracy at least 0.82", measured, accuracies[0] >= 0.82)


def benchmark_large(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure query latency, and the answers saved when the process is killed."""
    row_count, query_count = (10_000, 20) if options.is_quick else (100_000, 100)
    instance = generate_blobs(row_count, 16, 10, 0, spread=5)
    clp.ask(instance.points[:300], "clusters 10", truth=instance.truth[:300], budget=30)
    for strategy in ("auto", "explore", "merges"):
        timestamps = [time.perf_counter()]

        def answer_query(a: int, b: int, timestamps: list[float] = timestamps) -> bool:
            timestamps.append(time.perf_counter())
            return bool(instance.truth[a] == instance.truth[b])

        with tempfile.TemporaryDirectory() as directory:
            clp.ask(
                instance.points,
                "clusters 10",
                answer_query,
                output=f"{directory}/a.csv",
                budget=query_count,
                strategy=strategy,
            )
        first_latency, *latencies = np.diff(timestamps)
        measured = (
            f"at most {max(latencies):.3f} s, median {np.median(latencies):.3f} s; "
            f"the first after {first_latency:.2f} s"
        )
        yield BenchmarkResult(
            f"`ask` at {row_count:,} rows, `{strategy}`", "next query in 0.5 s", measured, max(latencies) < 0.5
        )
    saved_count = count_saved_answers_after_kill(instance, query_count)
    yield BenchmarkResult(
        "the same, killed", "no answer lost", f"{saved_count} of {query_count} in the file", saved_count == query_count
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_col1,
        benchmark_pair_queries,
        benchmark_label_queries,
        benchmark_large,
        benchmark_baselines,
        benchmark_npu,
    )
