"""`connected by` against pygeoda and spopt, planted answers and brute force. This file checks every result itself."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
)
from tests.support.connectivity_programs import generate_connectivity_program
from tests.support.program_oracle import find_check_errors, find_solve_errors
from tests.support.region_graphs import count_components, generate_planted_map, list_grid_edges, write_edges
lazy from benchmarks.region_peers import PeerMap

_DRAFT_EFFORT = 0.005
_MAX_REASSIGNED_COUNTIES = 74
_MAX_GROWTH = 13


class _SpatialSet(NamedTuple):
    columns: str
    k: int
    min_ratio: float
    load: str | None  # the column that max-p bounds, or None for the row count
    min_load: float
    min_region_count: int


_SPATIAL_SETS = {
    "mexico": _SpatialSet(" ".join(f"PCGDP{year}" for year in range(1950, 2001, 10)), 5, 0.7531, None, 4, 8),
    "columbus": _SpatialSet("hoval inc crime open plumb", 5, 0.5262, None, 5, 9),
    "guerry": _SpatialSet("Crm_prs Crm_prp Litercy Donatns Infants Suicids", 5, 0.4370, "Pop1831", 3236.67, 9),
    "georgia": _SpatialSet("PctRural PctBach PctEld PctFB PctPov PctBlack", 5, 0.4747, "TotPop90", 300_000, 16),
    "nat": _SpatialSet("HR90 RD90 PS90 UE90 DV90 MA90", 20, 0.4850, "PO90", 2_500_000, 82),
}


class _SpatialJob:
    def __init__(self, options: BenchmarkOptions, name: str) -> None:
        directory, self.spec = (options.data_directory / "spatial" / name).resolve(), _SPATIAL_SETS[name]
        columns, load = self.spec.columns.split(), self.spec.load
        self.table = pl.read_csv(directory / "data.csv", infer_schema_length=None)
        self.edges = pl.read_csv(directory / "edges.csv")["a", "b"].to_numpy()
        values = self.table[columns].to_numpy()
        self.z_scores = (values - values.mean(axis=0)) / values.std(axis=0)
        self.loads = self.table[load].to_numpy().astype(float) if load else np.ones(len(values))
        self.limit = f"{f'sum({load})' if load else 'size'} >= {self.spec.min_load}"
        self._rules = f'id row\nfeatures {", ".join(columns)}\nrelation adjacent from "{directory / "edges.csv"}"\n'

    def solve_regions(self, rules: str, **options: float) -> np.ndarray:
        return clp.solve(self.table, f"{self._rules}connected by adjacent(x, y, _)\n{rules}", **options).labels

    def compute_ratio(self, labels: np.ndarray, min_load: float = 0.0) -> float:
        """Return between / total sum of squares, or 0 if a region is disconnected or its load is below `min_load`."""
        if set(count_components(self.edges, labels)) != {1} or np.bincount(labels, self.loads).min() < min_load:
            return 0.0
        sums = np.array([np.bincount(labels, column) for column in self.z_scores.T])
        return round(float((sums**2 / np.bincount(labels)).sum() / self.z_scores.size), 4)


def _list_spatial_jobs(options: BenchmarkOptions) -> Iterator[tuple[str, _SpatialJob]]:
    return ((name, _SpatialJob(options, name)) for name in _SPATIAL_SETS if name != "nat" or not options.is_quick)


def _is_balanced_and_connected(
    edges: np.ndarray, labels: np.ndarray, loads: np.ndarray, k: int, tolerance: float
) -> bool:
    totals = np.bincount(labels, loads)
    return count_components(edges, labels) == [1] * k and bool(np.abs(totals / totals.mean() - 1).max() <= tolerance)


def benchmark_fixed_k(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    for name, job in _list_spatial_jobs(options):
        k, min_ratio = job.spec.k, job.spec.min_ratio
        peer_labels = PeerMap(job.z_scores, job.edges).solve_fixed_k(k)
        peer_ratio, peer = max((job.compute_ratio(labels), peer) for peer, labels in peer_labels.items())
        seeds = range(options.draw_count or 1)
        ratios = [job.compute_ratio(job.solve_regions(f"clusters {k}", seed=seed)) for seed in seeds]
        measured = f"{', '.join(f'{ratio:.4f}' for ratio in ratios)}; {peer}: {peer_ratio:.4f}"
        is_passed = min(ratios) >= max(min_ratio, peer_ratio)
        yield BenchmarkResult(f"{name}, k = {k}", f"at least {min_ratio:.4f}", measured, is_passed)


def benchmark_draft(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    job = _SpatialJob(options, "nat")
    peer_map, k = PeerMap(job.z_scores, job.edges), job.spec.k
    runs = {
        "clp": lambda: job.solve_regions(f"clusters {k}", effort=_DRAFT_EFFORT, threads=1),
        "REDCAP": lambda: peer_map.run_redcap(k),
    }
    (seconds, labels), (peer_seconds, peer_labels) = compare_timings(runs).values()
    ratio, peer_ratio = job.compute_ratio(labels), job.compute_ratio(peer_labels)
    measured = f"{ratio:.4f} in {seconds:.2f} s; REDCAP: {peer_ratio:.4f} in {peer_seconds:.2f} s"
    is_passed = ratio > peer_ratio and seconds <= peer_seconds / 2
    yield BenchmarkResult(
        f"nat, effort {_DRAFT_EFFORT}, one thread", "above REDCAP in half its time", measured, is_passed
    )


def benchmark_max_p(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    for name, job in _list_spatial_jobs(options):
        min_load, min_count = job.spec.min_load, job.spec.min_region_count
        peer_count, peer_ratio, peer = max(
            (int(labels.max()) + 1, ratio, peer)
            for peer, labels in PeerMap(job.z_scores, job.edges).solve_max_p(job.loads, min_load).items()
            if (ratio := job.compute_ratio(labels, min_load))
        )
        labels = job.solve_regions(f"maximize clusters\n{job.limit}")
        count, ratio = int(labels.max()) + 1, job.compute_ratio(labels, min_load)
        measured, same_count_ratio = f"{count} regions, {ratio:.4f}", ratio
        if count != peer_count:
            same_count_ratio = job.compute_ratio(job.solve_regions(f"clusters {peer_count}\n{job.limit}"), min_load)
            measured += f" ({same_count_ratio:.4f} at {peer_count})"
        is_passed = ratio > 0 and count >= max(min_count, peer_count) and same_count_ratio >= peer_ratio
        target = f"at least {min_count} regions; no lower ratio at the peer's count"
        yield BenchmarkResult(
            f"{name}, max-p", target, f"{measured}; {peer}: {peer_count}, {peer_ratio:.4f}", is_passed
        )


def benchmark_territories(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Solve the US counties in `cases/jobs/territories`, next to the data directory."""
    directory = options.data_directory.parent / "cases/jobs/territories"
    table = pl.read_csv(directory / "data.csv", infer_schema=False)
    index_of_id = {county: index for index, county in enumerate(table["fips"])}
    pairs = pl.read_csv(directory / "adjacent.csv", infer_schema=False).rows()
    edges, revenues = np.vectorize(index_of_id.get)(pairs), table["revenue"].cast(float).to_numpy()
    for program, seed_columns in (("rules.clp", ["home_of", "key_rep"]), ("from_bases.clp", ["home_of"])):
        result = clp.solve(directory / "data.csv", directory / program)
        names = pl.Series(np.array(result.names)[result.labels])
        is_valid = _is_balanced_and_connected(edges, result.labels, revenues, 12, 0.05)
        is_valid &= all((names == table[column]).all() for column in seed_columns)
        measured, target = "valid" if is_valid else "invalid", "valid"
        if program == "rules.clp":
            count = (names != table["last_rep"]).sum()
            measured, target = (
                f"{measured}, {count} reassigned",
                f"valid, at most {_MAX_REASSIGNED_COUNTIES} reassigned",
            )
            is_valid &= count <= _MAX_REASSIGNED_COUNTIES
        yield BenchmarkResult(f"territories, {program}", target, measured, is_valid)


def benchmark_planted(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Run at a tenth of the default effort, which finding a valid answer must not depend on."""
    count, failed_seeds = options.draw_count or (5 if options.is_quick else 50), []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        row_count, k = round(500 * 10 ** rng.random()), int(rng.integers(2, 51))
        row_count, k = {0: (500, 50), 1: (5_000, 50)}.get(seed, (row_count, k))
        table, edges, _ = generate_planted_map(row_count, k, rng)
        with tempfile.TemporaryDirectory() as directory:
            rules = f"clusters {k}\nfeatures east, north\nsum(load) balanced within 2%\nconnected by adjacent(x, y)\n"
            try:
                labels = clp.solve(table, rules + write_edges(directory, edges), effort=0.1).labels
            except clp.NoSolution:
                labels = np.zeros(row_count, int)
        if not _is_balanced_and_connected(edges, labels, table["load"].to_numpy(), k, 0.02):
            failed_seeds.append(seed)
    measured = f"{count - len(failed_seeds)} of {count}" + (f"; not seeds {failed_seeds}" if failed_seeds else "")
    yield BenchmarkResult("planar graphs, a sum balanced within 2%", "all valid", measured, not failed_seeds)


def benchmark_tiny(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    count, failed_seeds, feasible_count = options.draw_count or (30 if options.is_quick else 1_000), [], 0
    for seed in range(count):
        program = generate_connectivity_program(seed)
        feasible_count += program.best_loss < math.inf
        if find_check_errors(program) or find_solve_errors(program, "cpsat"):
            failed_seeds.append(seed)
    measured = f"{count - len(failed_seeds):,} of {count:,} ({feasible_count:,} feasible)"
    measured += f"; not seeds {failed_seeds[:10]}" if failed_seeds else ""
    target = "the same verdicts and optima; minimal conflicts"
    yield BenchmarkResult("tiny graphs against brute force", target, measured, not failed_seeds)


def _solve_grid(height: int, width: int) -> tuple[bool, float, float]:
    """Solve a grid in a new process. Return whether that is valid, the seconds of the solve, and the peak GB."""
    north, east = np.divmod(np.arange(height * width), width)
    loads, edges = np.random.default_rng(0).integers(1, 100, len(east)), list_grid_edges(height, width)
    loads *= 1 + 4 * (np.hypot(north / height - 0.3, east / width - 0.6) < 0.2)  # a city
    with tempfile.TemporaryDirectory() as directory:
        data_path, result_path = Path(directory, "data.parquet"), Path(directory, "result.npz")
        pl.DataFrame({"east": east, "north": north, "load": loads}).write_parquet(data_path)
        rules = "clusters 100\nfeatures east, north\nsum(load) balanced within 5%\nconnected by adjacent(x, y)\n"
        gigabytes = measure_peak_gigabytes(
            "import time, clp, numpy\n"
            "start = time.perf_counter()\n"
            f"labels = clp.solve({str(data_path)!r}, {rules + write_edges(directory, edges)!r}).labels\n"
            f"numpy.savez({str(result_path)!r}, labels=labels, seconds=time.perf_counter() - start)"
        )
        with np.load(result_path) as result:
            return _is_balanced_and_connected(edges, result["labels"], loads, 100, 0.05), result["seconds"], gigabytes


def benchmark_grid(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    small, large = _solve_grid(250, 400), _solve_grid(*((400, 500) if options.is_quick else (1_000, 1_000)))
    is_valid, time_ratio, memory_ratio = small[0] and large[0], large[1] / small[1], large[2] / small[2]
    measured = f"{'valid' if is_valid else 'invalid'}; {small[1]:.1f} s to {large[1]:.1f} s ({time_ratio:.1f}x)"
    measured += f"; {small[2]:.2f} GB to {large[2]:.2f} GB ({memory_ratio:.1f}x)"
    target, is_passed = f"valid; at most {_MAX_GROWTH}x", is_valid and max(time_ratio, memory_ratio) <= _MAX_GROWTH
    yield BenchmarkResult("grids of 100,000 and 1M cells, k = 100, balanced within 5%", target, measured, is_passed)


if __name__ == "__main__":
    run_benchmarks(
        benchmark_fixed_k,
        benchmark_draft,
        benchmark_max_p,
        benchmark_territories,
        benchmark_planted,
        benchmark_tiny,
        benchmark_grid,
    )
