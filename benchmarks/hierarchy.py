"""Hierarchical clustering against SciPy, fastcluster and a reference: `python -m benchmarks.hierarchy`."""

import functools
import itertools
from collections.abc import Iterator
from unittest import mock

import numpy as np
import polars as pl
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
lazy import fastcluster
lazy from sklearn.datasets import make_circles, make_moons

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
    time_call,
)
from clp.solvers.hierarchical import agglomerate
from clp.solvers.methods import HIERARCHICAL_METHODS, LINKAGES
from tests.support.generators import Instance, generate_blobs, sample_links
from tests.support.metrics import Array
from tests.support.reference_hierarchy import iterate_constrained_problems, matches_reference_tree

# Well-separated clusters are the best case for nearest-neighbor pruning; a single blob is the worst.
SPREADS = {"20 separate blobs": 1.0, "one blob": 1000.0}
LINK_COUNTS = (0, 10, 25, 50, 100, 200, 400)
_VECTOR_LINKAGES = ("single", "centroid", "ward")


def _compute_linkage(instance: Instance, method: str) -> Array:
    """Return the SciPy linkage matrix of `instance` through the public API."""
    links = {"must_link": instance.must_links, "cannot_link": instance.cannot_links}
    return clp.tree(instance.points, "scale none", linkage=method, **links).linkage


@functools.cache
def _load_kernels() -> None:
    """Compile or load the kernels, to exclude that time from measurements."""
    for method in HIERARCHICAL_METHODS:
        _compute_linkage(generate_blobs(4000, 16, 3, 50, 1000.0), method)


def _is_same_tree(clp_seconds: Array, baseline_timings: Array) -> bool:
    """Return whether two linkage matrices have the same merges, and heights within a relative 1e-7."""
    return np.allclose(clp_seconds[:, 2], baseline_timings[:, 2], rtol=1e-7, atol=0) and np.array_equal(
        clp_seconds[:, :2], baseline_timings[:, :2]
    )


def benchmark_scipy_agreement(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare heights and cuts with SciPy. Unconstrained problems of up to 3,000 rows are delegated to SciPy."""
    generators = [np.random.default_rng(seed) for seed in range(1 if options.is_quick else 3)]
    families = {
        "4,000 rows": [rng.normal(size=(4000, dimensions)) for rng in generators for dimensions in (2, 16)],
        "4,000 rows, many of them duplicates": [
            rng.normal(size=(900, 3))[rng.integers(900, size=4000)] for rng in generators
        ],
        "500 rows of a grid, full of ties": [rng.integers(7, size=(500, 3)).astype(float) for rng in generators],
    }
    for family, tables in families.items():
        match_count = 0
        for points, method in itertools.product(tables, LINKAGES):
            tree, expected = clp.tree(points, "scale none", linkage=method), hierarchy.linkage(points, method)
            heights = np.quantile(expected[:, 2], [0.8, 0.99, 0.999]) * (1 + 1e-6)
            cuts = [(tree.cut(height=height), hierarchy.fcluster(expected, height, "distance")) for height in heights]
            same_cuts = all(len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b)) for a, b in cuts)
            match_count += same_cuts and np.allclose(tree.linkage[:, 2], expected[:, 2], rtol=1e-7, atol=0)
        total = len(tables) * len(LINKAGES)
        workload = f"no constraints, five linkages, {family}"
        yield BenchmarkResult(
            workload, "SciPy's heights and cuts", f"{match_count} of {total} trees", match_count == total
        )


def benchmark_reference_agreement(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare each linkage with the reference implementation on small constrained problems."""
    problems = list(itertools.islice(iterate_constrained_problems(), 20 if options.is_quick else 1000))
    for method in HIERARCHICAL_METHODS:
        with mock.patch.object(agglomerate, "_SMALL_ROW_COUNT_THRESHOLD", 0):  # forces the feature-based code path
            match_count = sum(matches_reference_tree(method, problem) for problem in problems)
        workload = f"{len(problems):,} small problems with hard and soft constraints: `{method}`"
        yield BenchmarkResult(
            workload, "matches the reference tree", f"{match_count:,} match", match_count == len(problems)
        )


def benchmark_twenty_thousand(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare time with fastcluster and SciPy at 20,000 rows, with and without links."""
    _load_kernels()
    row_count = 4000 if options.is_quick else 20_000
    for (shape, spread), method in itertools.product(SPREADS.items(), LINKAGES):
        unconstrained, constrained = (
            generate_blobs(row_count, 16, 20, 0, spread),
            generate_blobs(row_count, 16, 20, row_count, spread),
        )
        baselines = {"fastcluster": fastcluster.linkage, "SciPy": hierarchy.linkage}
        if method in _VECTOR_LINKAGES:
            baselines["fastcluster.linkage_vector"] = fastcluster.linkage_vector
        baseline_timings = compare_timings(
            {name: functools.partial(baseline, unconstrained.points, method) for name, baseline in baselines.items()}, 1
        )
        fastest_baseline = min(baseline_timings, key=lambda name: baseline_timings[name][0])
        runs = {
            name: functools.partial(_compute_linkage, instance, method)
            for name, instance in (("unconstrained", unconstrained), ("linked", constrained))
        }
        (clp_seconds, tree), (with_links, _) = compare_timings(runs).values()
        seconds, expected = baseline_timings[fastest_baseline]
        workload = f"{row_count:,} x 16, {shape}, {method}"
        measured = f"{clp_seconds:.2f} s against {seconds:.2f} s for {fastest_baseline}, {seconds / clp_seconds:.1f}x"
        is_passed = seconds >= 2 * clp_seconds and _is_same_tree(tree, expected)
        yield BenchmarkResult(workload, "the same tree, 2x faster than the fastest baseline", measured, is_passed)
        measured = f"{with_links:.2f} s, {with_links / clp_seconds:.2f}x"
        yield BenchmarkResult(
            f"{workload}, {row_count:,} links",
            "at most 1.5x the time without",
            measured,
            with_links <= 1.5 * clp_seconds,
        )


def benchmark_hundred_thousand(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure time and peak memory of single and Ward linkage at 100,000 rows."""
    _load_kernels()
    row_count = 5000 if options.is_quick else 100_000
    for (shape, spread), method in itertools.product(SPREADS.items(), ("single", "ward")):
        instance = generate_blobs(row_count, 8, 20, 0, spread)
        clp_seconds, tree = compare_timings({"clp": functools.partial(_compute_linkage, instance, method)})["clp"]
        seconds, expected = time_call(functools.partial(fastcluster.linkage_vector, instance.points, method))
        peak_gigabytes = measure_peak_gigabytes(
            "import clp\nfrom tests.support.generators import generate_blobs\n"
            f"clp.tree(generate_blobs({row_count}, 8, 20, 0, {spread}).points, 'scale none', linkage='{method}')"
        )
        yield BenchmarkResult(
            f"{row_count:,} x 8, {shape}, {method}",
            "the same tree, under 1 GB, 2x faster than `fastcluster.linkage_vector`",
            f"{peak_gigabytes:.2f} GB; {clp_seconds:.2f} s against {seconds:.1f} s, {seconds / clp_seconds:.1f}x",
            peak_gigabytes < 1 and seconds >= 2 * clp_seconds and _is_same_tree(tree, expected),
        )


def compute_unimplied_rand_index(truth: Array, labels: Array, must_links: Array, cannot_links: Array) -> float:
    """Return the Rand index over the row pairs outside the transitive closure of the links."""
    count, blocks = connected_components(
        coo_array((np.ones(len(must_links)), must_links.T), (len(truth),) * 2), directed=False
    )
    implied = np.eye(count, dtype=bool)
    implied[tuple(blocks[cannot_links].T)] = True
    unknown = ~(implied | implied.T)[np.ix_(blocks, blocks)]
    return float(((truth[:, None] == truth) == (labels[:, None] == labels))[unknown].mean())


def _load_labeled_datasets(options: BenchmarkOptions) -> Iterator[tuple[str, object, Array]]:
    """Yield (name, data, truth) for two synthetic and three classic data sets."""
    yield "circles", *make_circles(300, noise=0.05, factor=0.5, random_state=0)
    yield "moons", *make_moons(300, noise=0.05, random_state=0)
    for name in ("iris", "crabs", "soybean-large"):
        table = pl.read_csv(options.data_directory / "classic" / name / "data.csv")
        yield name, table.drop("class"), np.unique(table["class"].to_numpy(), return_inverse=True)[1]


def benchmark_learning_curves(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare `ccl` with `cop`. Failed `cop` trials are excluded, which biases its score upward."""
    trial_count = 2 if options.is_quick else 20
    for name, data, truth in _load_labeled_datasets(options):
        scores: dict[str, list[list[float]]] = {method: [[] for _ in LINK_COUNTS] for method in ("ccl", "cop")}
        for (step, count), seed, method in itertools.product(enumerate(LINK_COUNTS), range(trial_count), scores):
            must_links, cannot_links = sample_links(truth, count, seed)
            try:
                result = clp.solve(
                    data, k=truth.max() + 1, must_link=must_links, cannot_link=cannot_links, method=method, seed=seed
                )
            except clp.NoSolution:
                continue
            scores[method][step].append(compute_unimplied_rand_index(truth, result.labels, must_links, cannot_links))
        curves = {
            method: [np.mean(result) if result else np.nan for result in steps] for method, steps in scores.items()
        }
        measured = [
            f"`{method}` {' '.join('-' if np.isnan(score) else f'{score:.2f}' for score in curves[method])}, "
            f"no solution in {sum(trial_count - len(result) for result in scores[method])} runs"
            for method in scores
        ]
        has_half_error = [
            np.isnan(cop) or 1 - ccl <= (1 - cop) / 2
            for count, ccl, cop in zip(LINK_COUNTS, *curves.values(), strict=True)
            if count >= 25
        ]
        is_nonconvex = name in ("circles", "moons")
        yield BenchmarkResult(
            f"{name}: Rand index on unimplied pairs at {', '.join(map(str, LINK_COUNTS))} links, {trial_count} trials",
            "at most half of `cop`'s errors from 25 links" if is_nonconvex else "`ccl` always finds a clustering",
            "; ".join(measured),
            all(len(result) == trial_count for result in scores["ccl"]) and (all(has_half_error) or not is_nonconvex),
        )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_scipy_agreement,
        benchmark_reference_agreement,
        benchmark_twenty_thousand,
        benchmark_hundred_thousand,
        benchmark_learning_curves,
    )
