"""The statements for planners on large tables: growth of a whole solve, stable starts, covers and refusals."""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from benchmarks.rules import measure_rejection

_MAX_GROWTH = 13
_GROWTH_EFFORT = 0.1  # at the default, the annealer's work budget would hide the growth of everything else
_K = 10
_TABLE = 'clusters from "{directory}/clusters.csv"\n'
# `{directory}` holds the tables.
STATEMENTS = {
    "balanced within": "sum(load) balanced within 2%\nmean(load) balanced within 0.1",
    "per": "size balanced within 10% per zone",
    "!=, or": "count(x if rare(x)) != 1\nsize <= 9% or count(x if rare(x)) >= 2",
    "distinct": "distinct(strip) <= 6",
    "clusters(...)": "clusters(x if strip(x) = 0) <= 3",
    "for each, a filter": "for each x: count(y if rare(y) and same(x, y)) >= 1",
    "for each, a pair": "for each x: count(y if pal(x) = y and same(x, y)) >= 1 soft",
    "same in a condition": "different(x, z) if pal(x) = y and pal(y) = z and same(x, y) soft",
    "diameter": "diameter <= 0.62",
    "radius": "radius <= 0.32",
    "clusters from": _TABLE + "sum(load) <= capacity(cluster)\nnot label(x, c) if rare(x) and not cold(c)",
    "centers fixed": _TABLE + "centers fixed\nsum(load) <= capacity(cluster)\nradius <= 0.7",
    "minimize clusters": _TABLE + "minimize clusters\nsum(load) <= capacity(cluster)",
    "previous from, moves": 'previous from "{directory}/previous.csv"\nmoves <= 5%\nsize balanced',
}


def generate_rows(row_count: int) -> pl.DataFrame:
    """Return uniform points in the unit square, with the columns that `STATEMENTS` use."""
    rng = np.random.default_rng(0)
    u, v = rng.random((2, row_count))
    columns = {"id": np.arange(row_count), "u": u, "v": v, "strip": (12 * u).astype(int)}
    columns |= {"load": rng.integers(1, 10, row_count), "zone": rng.integers(4, size=row_count)}
    return pl.DataFrame(columns | {"rare": rng.random(row_count) < 0.01, "pal": rng.permutation(row_count)})


def write_tables(rows: pl.DataFrame, directory: Path) -> None:
    """Write a table of clusters with 25% spare capacity, and a previous assignment in strips."""
    u, v = np.random.default_rng(1).random((2, _K))
    capacities = np.linspace(0.1, 0.15, _K) * rows["load"].sum()
    clusters = {"name": list("abcdefghij"), "u": u, "v": v, "capacity": capacities.astype(int), "cold": u < 0.6}
    pl.DataFrame(clusters).write_csv(directory / "clusters.csv")
    rows.select("id", cluster=(_K * pl.col("v")).floor().cast(int)).write_csv(directory / "previous.csv")


def measure_solve(row_count: int, statements: str) -> tuple[float, float]:
    """Return the processor seconds and the peak allocation in bytes of one solve. Raises `NoSolution`."""
    rows = generate_rows(row_count)
    with tempfile.TemporaryDirectory() as directory:
        write_tables(rows, Path(directory))
        settings = "features u, v\nscale none\n" + (
            "" if statements.startswith("clusters from") else f"clusters {_K}\n"
        )
        tracemalloc.start()
        start_time = time.process_time()
        try:
            clp.solve(rows, settings + statements.format(directory=directory), effort=_GROWTH_EFFORT, threads=1)
            return time.process_time() - start_time, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def benchmark_growth(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure how a solve grows with ten times the rows."""
    row_counts = (25_000, 250_000) if options.is_quick else (100_000, 1_000_000)
    for name, statements in STATEMENTS.items():
        try:
            measure_solve(2_000, statements)  # loads the kernels
            small, large = (np.array(measure_solve(row_count, statements)) for row_count in row_counts)
        except clp.NoSolution:
            yield BenchmarkResult(name, "valid", "no result", False)
            continue
        growth = large / small
        measured = (
            f"{growth[0]:.1f}x the time ({large[0]:.1f} s), {growth[1]:.1f}x the memory ({large[1] / 1e9:.2f} GB)"
        )
        yield BenchmarkResult(name, f"at most {_MAX_GROWTH}x", measured, growth.max() <= _MAX_GROWTH)


def benchmark_stable_start(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Restart from a result on overlapping clusters, with another seed."""
    row_count, rng = 10_000 if options.is_quick else 100_000, np.random.default_rng(0)
    points = rng.normal(size=(20, 8))[rng.integers(20, size=row_count)] + rng.normal(0, 1.5, (row_count, 8))
    for rules in ("clusters 20", "clusters 20\nsize balanced"):
        moved = clp.solve(points, rules, start=clp.solve(points, rules), seed=1).moved
        workload = f"`--start`, {row_count:,} overlapping rows, `{'; '.join(rules.splitlines())}`"
        yield BenchmarkResult(workload, "no row moves", f"{len(moved):,} moved", not moved)


def benchmark_cover(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Minimize the number of clusters under a diameter, for locations spread evenly over about 220 by 140 km."""
    row_count = 25_000 if options.is_quick else 100_000
    latitudes, longitudes = 2 * np.random.default_rng(0).random((2, row_count))
    rules = "minimize clusters\nfeatures location(lat, lon)\ndiameter <= 8 km"
    result = clp.solve({"lat": 50 + latitudes, "lon": 8 + longitudes}, rules)
    measured = f"{result.k:,} clusters, proven bound {result.cluster_count.bound:,.0f}"
    is_passed = result.evaluation.is_valid and not len(result.problem.links)
    yield BenchmarkResult(f"`diameter`, {row_count:,} locations", "valid, with no pairs listed", measured, is_passed)


def benchmark_refusals(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Exceed each stated limit on a million rows."""
    programs = {
        "`per`, a million values": ("clusters 10", "size >= 1 per pal", "E276"),
        "`clusters from`, 20,000 rows": ("scale none", 'clusters from "many.csv"', "E282"),
        "a `label` rule on 10^9 pairs": ('clusters from "some.csv"', "not label(x, c) if u(x) > v(c)", "E285"),
        "`for each` on 10^11 pairs": (
            "clusters 10",
            "for each x: count(y if u(x) * u(y) > 0.1 and same(x, y)) >= 1",
            "E264",
        ),
        "`same` in a condition, 10^11 pairs": ("clusters 10", "different(y, z) if same(x, y) and pal(x) = z", "E264"),
    }
    with tempfile.TemporaryDirectory() as directory:
        rows = generate_rows(1_000_000)
        rows.write_parquet(Path(directory, "data.parquet"))
        for name, count in (("many.csv", 20_000), ("some.csv", 1_000)):
            rows[:count].select("id", "v").write_csv(Path(directory, name))
        for name, (setting, statement, code) in programs.items():
            yield measure_rejection(name, Path(directory), f"features u, v\n{setting}\n{statement}\n", code)


if __name__ == "__main__":
    run_benchmarks(benchmark_growth, benchmark_stable_start, benchmark_cover, benchmark_refusals)
