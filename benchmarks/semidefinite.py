"""Optimality proofs by semidefinite branch-and-cut: `python -m benchmarks.semidefinite`."""

import functools
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import scs
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from benchmarks.instances import load_exact_sets, read_points, read_published
from tests.support.generators import Instance, generate_blobs, sample_links
from tests.support.metrics import compute_sse, count_violated_links

NO_LINKS = np.empty((0, 2), np.int64)
CLASS_SIZES = {"iris": (50, 50, 50), "wine": (59, 71, 48), "seeds": (70, 70, 70)}  # the rows are in class order


def _time_verified_proof(instance: Instance, time_limit: float) -> tuple[float, Any]:
    """Return (seconds, result) of search plus proof, after verifying the result independently of clp."""
    elapsed_seconds, result = time_call(lambda: instance.solve(method="exact", time_limit=time_limit))
    assert count_violated_links(result.labels, instance.must_links, instance.cannot_links) == 0, instance.name
    assert np.isclose(compute_sse(instance.points, result.labels), result.objective), instance.name
    return elapsed_seconds, result


@functools.cache
def _load_kernels() -> None:
    """Compile or load the kernels, to exclude that time from measurements."""
    generate_blobs(60, 2, 3, 20).solve(method="exact")


def benchmark_published(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Solve the six data sets with published PC-SOS-SDP means."""
    _load_kernels()
    sets = load_exact_sets(options.data_directory)
    rows = [
        row
        for row in read_published(options.data_directory / "exact/published.csv")
        if row["status"] == "exact_solver_mean"
    ]
    for row in rows[:1] if options.is_quick else rows:
        times, results = zip(*(_time_verified_proof(instance, 120) for instance in sets[row["dataset"]]), strict=True)
        proven_count = sum(result.status == "optimal" for result in results)
        mean = statistics.mean(result.objective for result in results)
        yield BenchmarkResult(
            f"{row['dataset']}, {len(results)} files",
            f"all optimal, mean {row['objective']:.7g} (PC-SOS-SDP, on other hardware: {row['seconds']:g} s)",
            (
                f"{proven_count} optimal, mean {mean:.7g}; "
                f"{statistics.mean(times):.2f} s on average, {max(times):.1f} s at most"
            ),
            proven_count == len(results) and mean <= row["objective"] * (1 + 1e-4),
        )


def benchmark_against_scs(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the time of complete proofs with that of SCS on the root relaxations."""
    _load_kernels()
    sets, seconds = load_exact_sets(options.data_directory), {}
    for name in ("iris",) if options.is_quick else ("iris", "wine", "seeds", "connectionist", "heart", "vertebral"):
        instance = next(instance for instance in sets[name] if instance.name.endswith("ml_50_cl_50_0"))
        runs = {
            "clp": functools.partial(instance.solve, method="exact"),
            "scs": functools.partial(_solve_root_with_scs, instance),
        }
        (clp_seconds, result), (baseline_seconds, root) = compare_timings(runs, 1 if options.is_quick else 3).values()
        assert result.status == "optimal" and root <= result.objective * 1.01, instance.name
        seconds[name] = (clp_seconds, baseline_seconds)
    clp_seconds, baseline_seconds = np.sum(list(seconds.values()), axis=0)
    speedups = ", ".join(
        f"{name} {scs_seconds / own_seconds:.1f}x" for name, (own_seconds, scs_seconds) in seconds.items()
    )
    yield BenchmarkResult(
        "one file of each set, with 50 links of each kind: whole proofs against SCS on the root relaxations",
        "at least 5x faster",
        (
            f"{clp_seconds:.2f} s against {baseline_seconds:.2f} s in all, "
            f"{baseline_seconds / clp_seconds:.1f}x ({speedups})"
        ),
        baseline_seconds >= 5 * clp_seconds,
    )


def _solve_root_with_scs(instance: Instance) -> float:
    """Return the Peng-Wei bound without cuts, on contracted must-links, from SCS at its default tolerance of 1e-4."""
    points = instance.points - instance.points.mean(axis=0)
    must_link_graph = sparse.coo_array(
        (np.ones(len(instance.must_links)), instance.must_links.T), shape=(len(points),) * 2
    )
    count, blocks = connected_components(must_link_graph, directed=False)
    sqrt_block_sizes, total_sse = np.sqrt(np.bincount(blocks)), float((points**2).sum())
    sums = np.eye(count)[blocks].T @ points / sqrt_block_sizes[:, None]
    cannot_links = np.zeros((count, count), bool)
    cannot_links[tuple(blocks[instance.cannot_links].T)] = True
    # The variables are SCS's packing of Z * roots roots': one triangle, times sqrt(2) off the diagonal.
    first, second = np.triu_indices(count)
    diagonal, is_fixed_zero, entries = (
        first == second,
        (cannot_links | cannot_links.T)[first, second],
        np.arange(len(first)),
    )
    packing_scales = np.where(diagonal, 0.5, 0.5**0.5)
    row_sums = sparse.coo_array(
        (
            np.r_[packing_scales * sqrt_block_sizes[second], packing_scales * sqrt_block_sizes[first]],
            (np.r_[first, second], np.r_[entries, entries]),
        )
    )
    identity = sparse.eye_array(len(first), format="csr")
    trace, positive = sparse.coo_array(diagonal[None].astype(float)), ~is_fixed_zero & ~diagonal
    matrix = sparse.vstack([row_sums, trace, identity[is_fixed_zero], -identity[positive], -identity], format="csc")
    data = {
        "A": matrix,
        "b": np.r_[sqrt_block_sizes, instance.k, np.zeros(matrix.shape[0] - count - 1)],
        "c": -2 * packing_scales * (sums @ sums.T)[first, second] / total_sse,
    }
    cone = {"z": count + 1 + int(is_fixed_zero.sum()), "l": int(positive.sum()), "s": [count]}
    return total_sse * (1 + float(scs.SCS(data, cone, verbose=False).solve()["info"]["pobj"]))


def benchmark_many_clusters(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the proof rate on glass, accent and ecoli."""
    _load_kernels()
    sets = load_exact_sets(options.data_directory)
    selected_instances = [
        instance for name in ("glass", "accent", "ecoli") for instance in sets[name] if instance.name.endswith("_0")
    ]
    times, results = zip(
        *(
            _time_verified_proof(instance, 120)
            for instance in (selected_instances[2:3] if options.is_quick else selected_instances)
        ),
        strict=True,
    )
    proven_count = sum(result.status == "optimal" for result in results)
    yield BenchmarkResult(
        "glass, accent and ecoli, one file per configuration",
        "90% optimal within 120 s",
        f"{proven_count} of {len(results)}; median {statistics.median(times):.1f} s, longest {max(times):.0f} s, "
        f"widest gap {max(result.gap for result in results):.3%}",
        proven_count >= 0.9 * len(results),
    )


def benchmark_soft_links(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time proofs with 100 soft links, ten of them reversed."""
    _load_kernels()
    for name, sizes in CLASS_SIZES.items():
        points, truth = (
            read_points(options.data_directory / "exact" / name / "data.csv"),
            np.repeat(np.arange(3), sizes),
        )
        runs = []
        for seed in range(1 if options.is_quick else 5):
            pairs = np.concatenate(sample_links(truth, 100, seed))
            is_must_link = truth[pairs[:, 0]] == truth[pairs[:, 1]]
            is_must_link[np.random.default_rng(seed).choice(100, 10, replace=False)] ^= True
            kinds = np.where(is_must_link, "must_link", "cannot_link")
            links = [f"{kind}({a}, {b}) soft" for kind, (a, b) in zip(kinds, pairs, strict=True)]
            rules = "\n".join(["clusters 3", "scale none", *links])
            runs.append(time_call(functools.partial(clp.solve, points, rules, method="exact")))
        proven_count = sum(result.status == "optimal" for _, result in runs)
        yield BenchmarkResult(
            f"{name}, 100 soft links of which 10 are reversed",
            "optimal within 60 s",
            f"{proven_count} of {len(runs)} trials; longest {max(seconds for seconds, _ in runs):.1f} s",
            proven_count == len(runs),
        )


def benchmark_no_links(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Prove the known unconstrained optima of iris and glass."""
    _load_kernels()
    for name, k, optimum in (("iris", 3, 78.8514), ("glass", 6, 72.9647)):
        points = read_points(options.data_directory / "exact" / name / "data.csv")
        seconds, result = _time_verified_proof(Instance(name, points, k, NO_LINKS, NO_LINKS), 120)
        yield BenchmarkResult(
            f"{name}, k = {k}, no links",
            f"{optimum}, proven",
            f"{result.objective:.4f}, {result.status}, {seconds:.1f} s",
            result.status == "optimal" and abs(result.objective - optimum) < 1e-4,
        )


def benchmark_thousand_rows(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the optimality gap after at most 60 seconds at 1,000 rows."""
    _load_kernels()
    for dimensions, spread in ((2, 1.0), (10, 3.0), (2, 2.0))[: 1 if options.is_quick else None]:
        instance = generate_blobs(1000, dimensions, 5, 500, spread)
        seconds, result = _time_verified_proof(instance, 60)
        yield BenchmarkResult(
            f"1,000 x {dimensions} {instance.name}, k = 5, 500 links",
            "gap at most 0.1% within 60 s",
            f"gap {result.gap:.4%}, {seconds:.1f} s",
            result.gap <= 1e-3,
        )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_published,
        benchmark_against_scs,
        benchmark_many_clusters,
        benchmark_soft_links,
        benchmark_no_links,
        benchmark_thousand_rows,
    )
