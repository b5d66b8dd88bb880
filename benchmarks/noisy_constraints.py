"""Noisy constraints: soft links, `--relax` and `audit`. ARI, precision and recall are computed independently of clp."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from benchmarks.instances import load_col1, read_points, read_truth
from tests.support.generators import Instance, sample_links
from tests.support.metrics import Array, compute_ari

TARGET_ARI_BY_ERROR_RATE = {0.1: 0.90, 0.2: 0.80}
PUBLISHED_TARGETS = {5: 0.57, 10: 0.68, 15: 0.79, 20: 0.86}


@dataclass(frozen=True)
class NoisyInstance:
    """An instance in which some links are reversed."""

    clean: Instance
    pairs: Array
    is_must_link: Array
    is_reversed: Array

    @staticmethod
    def from_instance(clean: Instance, error_rate: float, seed: int) -> NoisyInstance:
        """Return `clean` with a random fraction `error_rate` of its links reversed."""
        pairs = np.concatenate([clean.must_links, clean.cannot_links])
        is_reversed = np.random.default_rng([seed, len(pairs)]).permutation(len(pairs)) < round(error_rate * len(pairs))
        return NoisyInstance(clean, pairs, (np.arange(len(pairs)) < len(clean.must_links)) != is_reversed, is_reversed)

    def call_with_links(self, function: Any, strength: str = "", **options: Any) -> Any:
        """Call `function` with the links in a CSV file, where link n is on line n + 2."""
        table = pl.DataFrame({"a": self.pairs[:, 0], "b": self.pairs[:, 1]})
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "links.csv")
            table.with_columns(link=np.where(self.is_must_link, "must", "cannot")).write_csv(path)
            return function(self.clean.points, format_rules(self.clean.k, path, strength), **options)


def format_rules(k: int, links: Path, strength: str = "", distance: str = "euclidean") -> str:
    """Return a program with `k` clusters and `distance` that reads the table at `links` with `strength`."""
    return f'clusters {k}\nscale none\ndistance {distance}\nlinks from "{links.as_posix()}" {strength}'


def load_noisy_col1(options: BenchmarkOptions, error_rate: float) -> list[NoisyInstance]:
    """Return the COL1 instances at 20%, with a fraction `error_rate` of the links reversed."""
    dense = [instance for instance in load_col1(options.data_directory) if instance.published["percent"] == 20]
    return [
        NoisyInstance.from_instance(instance, error_rate, 0) for instance in dense[:: 12 if options.is_quick else 1]
    ]


def compute_kmeans_ari(instance: Instance) -> float:
    """Return the ARI of unconstrained k-means with ten restarts."""
    return compute_ari(instance.truth, KMeans(instance.k, n_init=10, random_state=0).fit_predict(instance.points))


def benchmark_soft(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure ARI when noisy links are declared at their true confidence."""
    for error_rate, target in TARGET_ARI_BY_ERROR_RATE.items():
        cases = load_noisy_col1(options, error_rate)
        mean_ari = np.mean(
            [
                compute_ari(c.clean.truth, c.call_with_links(clp.solve, f"confidence {1 - error_rate}").labels)
                for c in cases
            ]
        )
        measured = f"{mean_ari:.3f} (k-means {np.mean([compute_kmeans_ari(case.clean) for case in cases]):.3f})"
        workload = f"col1 at 20%, {error_rate:.0%} of links reversed, at their true confidence"
        yield BenchmarkResult(workload, f"mean ARI at least {target:.2f}", measured, bool(mean_ari >= target))


def benchmark_relax(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure ARI and removed links when noisy hard links are relaxed."""
    cases = load_noisy_col1(options, 0.1)
    results = [case.call_with_links(clp.solve, relax=True) for case in cases]
    mean_ari = np.mean(
        [compute_ari(case.clean.truth, result.labels) for case, result in zip(cases, results, strict=True)]
    )
    workload = "col1 at 20%, 10% of links reversed, hard, `--relax`"
    yield BenchmarkResult(workload, "mean ARI at least 0.88", f"{mean_ari:.3f}", bool(mean_ari >= 0.88))
    removed_counts, reversed_counts = (
        np.array([len(result.relaxed) for result in results]),
        np.array([c.is_reversed.sum() for c in cases]),
    )
    measured = (
        f"{removed_counts.sum():,} against {reversed_counts.sum():,} in all; "
        f"more on {(removed_counts > reversed_counts).sum()} of {len(cases)} sets"
    )
    yield BenchmarkResult(
        workload, "no more links removed than were reversed", measured, bool((removed_counts <= reversed_counts).all())
    )


def benchmark_audit(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the precision, recall and error rate estimate of `audit`."""
    for name, strength in (("hard", ""), ("at their true confidence", "confidence 0.9")):
        counts, errors = [], []
        for case in load_noisy_col1(options, 0.1):
            audit_result, is_flagged = case.call_with_links(clp.audit, strength), np.zeros(len(case.pairs), bool)
            is_flagged[[suspect.line - 2 for suspect in audit_result.suspects if suspect.probability >= 0.5]] = True
            counts.append([(is_flagged & case.is_reversed).sum(), is_flagged.sum(), case.is_reversed.sum()])
            errors.append(100 * abs(audit_result.error_rate - case.is_reversed.mean()))
        true_positives, *totals = np.transpose(counts)
        workload = f"`audit` on col1 at 20%, 10% of links reversed, {name}"
        for measure, total in zip(("precision", "recall"), totals, strict=True):
            mean, pooled = np.mean(true_positives / np.maximum(total, 1)), true_positives.sum() / total.sum()
            measured = f"mean {mean:.3f}; {pooled:.3f} over all links"
            yield BenchmarkResult(workload, f"{measure} at least 0.90", measured, bool(min(mean, pooled) >= 0.9))
        measured = f"off by {np.mean(errors):.1f} on average, {max(errors):.1f} at most"
        yield BenchmarkResult(workload, "error rate within 3 points", measured, bool(max(errors) <= 3))


def benchmark_published(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare ARI with PCCC-W on the published noisy instances."""
    published_results = pl.read_csv(options.data_directory / "col1/published_noisy.csv")
    for (percent, target), distance in itertools.product(PUBLISHED_TARGETS.items(), ("euclidean", "auto")):
        scores = []
        for path in sorted(options.data_directory.glob(f"col1/*/pairs_{percent:02}_noisy_*.csv"))[
            :: 9 if options.is_quick else 1
        ]:
            truth, points = read_truth(path.parent), read_points(path.parent / "data.csv")
            result = clp.solve(points, format_rules(truth.max() + 1, path, distance=distance))
            scores.append(compute_ari(truth, result.labels))
        baseline_ari = np.mean(published_results.filter(percent=percent)["ari_pccc_w"].to_numpy())
        workload = f"the published noisy files at {percent}%" + ", `distance auto`" * (distance == "auto")
        measured = f"{np.mean(scores):.3f} (PCCC-W {baseline_ari:.3f})"
        yield BenchmarkResult(workload, f"mean ARI at least {target}", measured, bool(np.mean(scores) >= target))


def generate_separated_blobs(
    dimensions: int, k: int, links: int, seed: int, separation: float, row_count: int = 600
) -> Instance:
    """Return spherical clusters whose two closest centers are `separation` standard deviations apart."""
    rng = np.random.default_rng([seed, dimensions, k])
    centers, truth = rng.normal(size=(k, dimensions)), rng.integers(k, size=row_count)
    centers *= separation / np.linalg.norm(centers[:, None] - centers, axis=2)[np.triu_indices(k, 1)].min()
    points = centers[truth] + rng.normal(size=(row_count, dimensions))
    return Instance("blobs", points, k, *sample_links(truth, links, seed), truth)


def benchmark_robustness(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the ARI that noisy soft links lose on well-separated blobs."""
    shapes = [(k, links, seed) for k in (3, 6) for links in (150, 600, 3000) for seed in range(2)]
    for separation, dimensions in itertools.product((6, 8), (2, 8, 192)):
        losses: dict[str, list[float]] = {"soft": [], "confidence 0.8": []}
        for k, links, seed in shapes[:: 12 if options.is_quick else 1]:
            blobs = generate_separated_blobs(dimensions, k, links, seed, separation)
            unconstrained_ari = compute_ari(blobs.truth, clp.solve(blobs.points, f"clusters {k}\nscale none").labels)
            for strength, ari_losses in losses.items():
                ari_losses.append(
                    unconstrained_ari
                    - compute_ari(
                        blobs.truth,
                        NoisyInstance.from_instance(blobs, 0.2, seed).call_with_links(clp.solve, strength).labels,
                    )
                )
        for strength, ari_losses in losses.items():
            workload = (
                f"blobs {separation} standard deviations apart in {dimensions} dimensions, "
                f"20% of links reversed, `{strength}`"
            )
            measured = f"{max(ari_losses):.3f} at worst, {np.mean(ari_losses):.3f} on average"
            yield BenchmarkResult(workload, "at most 0.01 ARI below no links", measured, max(ari_losses) <= 0.01)


if __name__ == "__main__":
    run_benchmarks(benchmark_soft, benchmark_relax, benchmark_audit, benchmark_published, benchmark_robustness)
