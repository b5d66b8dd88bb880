"""Learned distances, row probabilities and the choice of k: `python -m benchmarks.learning`.

The peers need `pip install graphlearning`. With `--quick`, two draws replace ten and the large sets are left out.
The runs for quality state `distance auto` and the method `search`, which is the default without its attempt at a proof.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.semi_supervised import LabelSpreading

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from benchmarks.instances import load_col1
from benchmarks.labeled_sets import (
    NEIGHBOR_COUNT,
    LabeledSet,
    Peers,
    draw_links,
    draw_seeds,
    load_banking77,
    load_labeled_sets,
    load_letter,
)
from tests.support.generators import generate_blobs
from tests.support.metrics import Array, compute_ari

_MAX_LOSS = 0.03  # in mean ARI against `distance euclidean`, on any one set
_PEER_MARGINS = {1: 0.03, 5: 0.06}  # by seeds per class
_BANKING_TARGETS = {1: 0.59, 5: 0.76}
_COL1_TARGETS = {5: 0.64, 10: 0.85, 15: 0.95, 20: 0.975}
_LINKS_PER_CLASS = (5, 25)
_WARMUP_ROWS = 21_000  # enough to load the kernels of large tables
_LEARNED, _EUCLIDEAN = "distance auto", "distance euclidean"


def solve_with_seeds(points: Array, seeds: Array, statement: str = _LEARNED, method: str = "search") -> Any:
    """Return the result for `points` and `seeds`, in which -1 marks an unlabeled row."""
    return clp.solve(points, f"clusters {seeds.max() + 1}\nscale none\n{statement}", seeds=seeds, method=method)


def solve_with_links(points: Array, clusters: int | str, links: tuple[Array, Array], statement: str = _LEARNED) -> Any:
    """Return the result for `points` and the must-links and cannot-links `links`."""
    return clp.solve(
        points,
        f"clusters {clusters}\nscale none\n{statement}",
        must_link=links[0],
        cannot_link=links[1],
        method="search",
    )


def is_learned(result: Any) -> bool:
    """Return whether `result` differs from that of `distance euclidean` in its space."""
    return result.job.learned is not None and bool(result.job.learned.transforms)


def get_classes(result: Any) -> Array:
    """Return the class number that names each row's cluster."""
    return np.array(result.names).astype(int)[result.labels]


def compute_calibration_error(confidences: Array, is_correct: Array) -> float:
    """Return the expected calibration error over ten bins of equal width."""
    bins = np.minimum((10 * confidences).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins))


def count_draws(options: BenchmarkOptions) -> int:
    return options.draw_count or (2 if options.is_quick else 10)


def list_sets(options: BenchmarkOptions) -> list[LabeledSet]:
    return [
        item for item in load_labeled_sets(options.data_directory) if len(item.truth) < 1000 or not options.is_quick
    ]


def report_worst_loss(workload: str, gains: dict[str, float]) -> BenchmarkResult:
    """Return the row for the least of `gains`, the mean differences in ARI from `distance euclidean` by set."""
    worst = min(gains, key=gains.__getitem__)
    measured = f"{gains[worst]:+.3f} ({worst}); mean {np.mean(list(gains.values())):+.3f}"
    return BenchmarkResult(
        f"{workload}, worst set", f"at most {_MAX_LOSS} below Euclidean", measured, gains[worst] >= -_MAX_LOSS
    )


def evaluate_seeds(options: BenchmarkOptions, seeds_per_class: int) -> Iterator[BenchmarkResult]:
    """Compare the default with the best peer of each set, and with `distance euclidean`."""
    sets, scores, calibration_errors = list_sets(options), {}, []
    accuracies = defaultdict(list)
    for item in sets:
        peers, runs, confidences, is_correct = Peers(item.points), defaultdict(list), [], []
        for draw in range(count_draws(options)):
            seeds = draw_seeds(item.truth, seeds_per_class, draw)
            result = solve_with_seeds(item.points, seeds)
            euclidean_labels = result.labels
            if is_learned(result):
                euclidean_labels = solve_with_seeds(item.points, seeds, _EUCLIDEAN).labels
            for name, labels in (
                peers.predict_labels(seeds) | {"clp": result.labels, "euclidean": euclidean_labels}
            ).items():
                runs[name].append(compute_ari(item.truth, labels))
            constrained = solve_with_seeds(item.points, seeds, _EUCLIDEAN, "constrained")
            accuracies[item.name].append([(get_classes(run) == item.truth).mean() for run in (result, constrained)])
            confidences.append(result.probabilities[np.arange(len(seeds)), result.labels][seeds < 0])
            is_correct.append((get_classes(result) == item.truth)[seeds < 0])
        means = {name: float(np.mean(values)) for name, values in runs.items()}
        scores[item.name] = (means.pop("clp"), means.pop("euclidean"), max(means.values()))
        calibration_errors.append(compute_calibration_error(np.concatenate(confidences), np.concatenate(is_correct)))
        details = "clp {:.3f}, Euclidean {:.3f}, best peer {:.3f}".format(*scores[item.name])
        print(f"{item.name}: {details}, calibration error {calibration_errors[-1]:.3f}", file=sys.stderr)
    workload, margin = f"{seeds_per_class} seed{'s' * (seeds_per_class > 1)} per class", _PEER_MARGINS[seeds_per_class]
    for part, flags in (("all", (True, False)), ("development", (True,)), ("held-out", (False,))):
        values = [scores[item.name] for item in sets if item.is_development in flags]
        learned, euclidean, peer = np.mean(values, axis=0)
        measured = f"{learned - peer:+.3f}: {learned:.3f} against {peer:.3f} (Euclidean {euclidean:.3f})"
        yield BenchmarkResult(
            f"{workload}, {part} {len(values)} sets",
            f"mean ARI {margin} above the peers",
            measured,
            learned - peer >= margin,
        )
    yield report_worst_loss(workload, {name: values[0] - values[1] for name, values in scores.items()})
    accuracy, constrained_accuracy = np.mean([np.mean(values, axis=0) for values in accuracies.values()], axis=0)
    measured = f"{accuracy:.3f} against {constrained_accuracy:.3f}"
    yield BenchmarkResult(
        f"{workload}, accuracy", "that of `--method constrained`", measured, accuracy >= constrained_accuracy
    )
    if "banking77" in scores:
        target, (learned, _, peer) = _BANKING_TARGETS[seeds_per_class], scores["banking77"]
        yield BenchmarkResult(
            f"{workload}, Banking77 embeddings", f"ARI {target}", f"{learned:.3f} (peers {peer:.3f})", learned >= target
        )
    error = float(np.mean(calibration_errors))
    measured = f"mean {error:.3f}, worst set {max(calibration_errors):.3f}"
    yield BenchmarkResult(f"{workload}, row probabilities", "calibration error at most 0.08", measured, error <= 0.08)


def benchmark_one_seed(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    return evaluate_seeds(options, 1)


def benchmark_five_seeds(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    return evaluate_seeds(options, 5)


def benchmark_links(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the default with `distance euclidean` on random pairs."""
    for links_per_class in _LINKS_PER_CLASS:
        gains = {}
        for item in list_sets(options):
            differences = []
            for draw in range(count_draws(options)):
                links = draw_links(item.truth, links_per_class * item.k, draw)
                result = baseline = solve_with_links(item.points, item.k, links)
                if is_learned(result):
                    baseline = solve_with_links(item.points, item.k, links, _EUCLIDEAN)
                differences.append(compute_ari(item.truth, result.labels) - compute_ari(item.truth, baseline.labels))
            gains[item.name] = float(np.mean(differences))
            print(f"{item.name}: {gains[item.name]:+.3f}", file=sys.stderr)
        yield report_worst_loss(f"{links_per_class} random links per class", gains)


def benchmark_col1(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the default on the published links of COL1."""
    scores = defaultdict(list)
    for instance in list(load_col1(options.data_directory))[: 8 if options.is_quick else None]:
        result = solve_with_links(instance.points, instance.k, (instance.must_links, instance.cannot_links))
        scores[instance.published["percent"]].append(compute_ari(instance.truth, result.labels))
        print(f"{instance.name}: {scores[instance.published['percent']][-1]:.3f}", file=sys.stderr)
    for percent, target in _COL1_TARGETS.items():
        mean = float(np.mean(scores[percent]))
        yield BenchmarkResult(f"`col1` at {percent}%", f"mean ARI {target}", f"{mean:.3f}", mean >= target)


def benchmark_letter(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    item, scores = load_letter(options.data_directory), []
    for draw in range(count_draws(options)):
        seeds = draw_seeds(item.truth, 50, draw)
        spreading = LabelSpreading(kernel="knn", n_neighbors=NEIGHBOR_COUNT).fit(item.points, seeds)
        predictions = solve_with_seeds(item.points, seeds).labels, spreading.transduction_
        scores.append([compute_ari(item.truth, labels) for labels in predictions])
    learned, peer = np.mean(scores, axis=0)
    yield BenchmarkResult(
        "letter, 50 seeds per class", "ARI 0.76", f"{learned:.3f} (LabelSpreading {peer:.3f})", learned >= 0.76
    )


def benchmark_text(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    (table, item), scores = load_banking77(options.data_directory), []
    for draw in range(count_draws(options)):
        seeds = draw_seeds(item.truth, 5, draw)
        rules = f"clusters {item.k}\nfeatures text(text)"
        result = clp.solve(table, rules, seeds=seeds)
        features, is_seed = result.job.features.sparse, seeds >= 0
        regression = LogisticRegression().fit(features[is_seed], seeds[is_seed])
        predictions = get_classes(result), regression.predict(features)
        scores.append([(labels == item.truth)[~is_seed].mean() for labels in predictions])
    learned, peer = np.mean(scores, axis=0)
    workload, measured = "Banking77 `text()`, 5 seeds per class", f"{learned:.3f} (logistic regression {peer:.3f})"
    yield BenchmarkResult(workload, "accuracy 0.64 on unseeded rows", measured, learned >= 0.64)


def benchmark_k_banking(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    item = load_banking77(options.data_directory)[1]
    for is_balanced in (False, True):
        draws = (draw_links(item.truth, 2000, draw, is_balanced) for draw in range(count_draws(options)))
        k_values = sorted(solve_with_links(item.points, "20..150", links).k for links in draws)
        workload = f"`clusters 20..150`, Banking77, 2,000 links, {'half must-links' if is_balanced else 'random'}"
        yield BenchmarkResult(
            workload, "60 to 95", ", ".join(map(str, k_values)), k_values[0] >= 60 and k_values[-1] <= 95
        )


def benchmark_k_blobs(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Choose k on scikit-learn's blobs. In two dimensions some overlap, and only the links can separate those."""
    draw_count = 5 * count_draws(options)
    for dimensions in (2, 5):
        correct_count = 0
        for seed in range(draw_count):
            instance = generate_blobs(600, dimensions, 2 + seed % 9, 200, seed=seed)
            links = instance.must_links, instance.cannot_links
            correct_count += solve_with_links(instance.points, "2..12", links).k == instance.k
        workload = f"`clusters 2..12` on 2 to 10 blobs, 600 x {dimensions}, 200 links"
        measured = f"{correct_count} of {draw_count}"
        yield BenchmarkResult(workload, "the true k in 90% of draws", measured, correct_count >= 0.9 * draw_count)


def generate_curved_classes(row_count: int) -> tuple[Array, Array]:
    """Return 10 classes in 32 dimensions, each a noisy curved surface, which k-means cannot separate."""
    rng = np.random.default_rng(0)
    frequencies, phases = rng.normal(size=(10, 3, 32)), rng.uniform(0, 2 * np.pi, (10, 32))
    truth, points = rng.integers(10, size=row_count), rng.normal(0, 0.2, (row_count, 32))
    for label in range(10):
        is_member = truth == label
        points[is_member] += np.sin(rng.normal(size=(is_member.sum(), 3)) @ frequencies[label] + phases[label])
    return points, truth


def time_default(row_count: int) -> tuple[float, str]:
    """Return the seconds and a description of the default on data for which it builds the graph of all rows."""
    points, truth = generate_curved_classes(row_count)
    seeds = draw_seeds(truth, 10, 0)
    seconds, result = time_call(lambda: solve_with_seeds(points, seeds, "", "auto"))
    return seconds, f"{seconds:.1f} s ({result.job.learned.distance}, ARI {compute_ari(truth, result.labels):.3f})"


def benchmark_speed(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the default with LabelSpreading, whose time is quadratic in the rows."""
    time_default(_WARMUP_ROWS)
    row_count = 30_000 if options.is_quick else 100_000
    seconds, description = time_default(row_count)
    points, truth = generate_curved_classes(row_count)
    seeds = draw_seeds(truth, 10, 0)
    peer_seconds, peer = time_call(lambda: LabelSpreading(kernel="knn", n_neighbors=NEIGHBOR_COUNT).fit(points, seeds))
    peer_ari = compute_ari(truth, peer.transduction_)
    measured = f"{peer_seconds / seconds:.1f}x: {description} against {peer_seconds:.1f} s (ARI {peer_ari:.3f})"
    workload = f"{row_count:,} x 32, 10 seeds per class"
    yield BenchmarkResult(workload, "2x faster than LabelSpreading", measured, 2 * seconds <= peer_seconds)


def benchmark_growth(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time the default on ten times the rows."""
    time_default(_WARMUP_ROWS)
    row_count = 30_000 if options.is_quick else 100_000
    (seconds, description), (large_seconds, large_description) = map(time_default, (row_count, 10 * row_count))
    measured = f"{large_seconds / seconds:.1f}x: {large_description} against {description}"
    workload = f"{10 * row_count:,} x 32 against {row_count:,} x 32"
    yield BenchmarkResult(workload, "at most 13x the time", measured, large_seconds <= 13 * seconds)


def benchmark_screening(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time the default against `distance euclidean` on blobs, where learning has nothing to gain."""
    row_count = 100_000 if options.is_quick else 1_000_000
    generate_blobs(_WARMUP_ROWS, 16, 50, _WARMUP_ROWS).solve(method="auto")
    for spread in (1, 4):
        instance = generate_blobs(row_count, 16, 50, row_count, spread)
        links = {"must_link": instance.must_links, "cannot_link": instance.cannot_links}
        timings = compare_timings(
            {
                statement: partial(clp.solve, instance.points, f"clusters 50\nscale none\n{statement}", **links)
                for statement in ("", _EUCLIDEAN)
            }
        )
        ratio = timings[""][0] / timings[_EUCLIDEAN][0]
        workload = f"{row_count:,} x 16, k = 50, {instance.name}, {row_count:,} links"
        yield BenchmarkResult(
            workload, "at most 1.05x the time of `distance euclidean`", f"{ratio:.2f}x", ratio <= 1.05
        )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_five_seeds,
        benchmark_one_seed,
        benchmark_links,
        benchmark_col1,
        benchmark_letter,
        benchmark_text,
        benchmark_k_banking,
        benchmark_k_blobs,
        benchmark_speed,
        benchmark_growth,
        benchmark_screening,
    )
