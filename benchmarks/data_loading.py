"""Time and memory to convert a file or an array to features: `python -m benchmarks.data_loading`."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy from sklearn.preprocessing import OneHotEncoder, scale

from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from clp.dataset.row_ids import RowIds
from clp.features.fit import build_features
from clp.tables.readers import read_table, to_table
from tests.support.metrics import Array


def benchmark_csv(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time CSV reading, including type inference and conversion of every column to NumPy."""
    n_rows, rng = 100_000 if options.is_quick else 1_000_000, np.random.default_rng(0)
    normal = rng.normal(size=(n_rows, 16))
    tables = {
        "full floats": normal,
        "four decimals": normal.round(4),
        "integers": rng.integers(1000, size=normal.shape),
    }
    for name, array in tables.items():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "data.csv"
            pl.DataFrame(array).write_csv(path)
            timings = compare_timings(
                {"clp": partial(_read_numeric_columns, path), "polars": partial(pl.read_csv, path)}, repeats=5
            )
        (clp_seconds, columns), (baseline_seconds, _) = timings["clp"], timings["polars"]
        measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x"
        is_passed = clp_seconds <= 1.5 * baseline_seconds and np.array_equal(np.column_stack(columns), array)
        yield BenchmarkResult(
            f"read {n_rows:,} x 16 CSV, {name}", "at most 1.5x `polars.read_csv`", measured, is_passed
        )


def benchmark_links(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time reading a link table and resolving its row ids."""
    n_rows = 100_000 if options.is_quick else 1_000_000
    pairs = np.random.default_rng(0).integers(n_rows, size=(5 * n_rows, 2))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "links.csv"
        pl.DataFrame(pairs, schema=["a", "b"]).write_csv(path)
        timings = compare_timings(
            {"clp": partial(_read_link_rows, path, RowIds(n_rows)), "polars": partial(pl.read_csv, path)}
        )
    (clp_seconds, rows), (baseline_seconds, _) = timings["clp"], timings["polars"]
    measured = f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.1f}x `polars.read_csv`"
    yield BenchmarkResult(f"read {len(pairs):,} links", "the right rows", measured, np.array_equal(rows, pairs))


def benchmark_arrays(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare standardization time with scikit-learn's `scale`."""
    for shape in [(300, 10), (100_000 if options.is_quick else 1_000_000, 16), (20_000, 768)]:
        array = np.random.default_rng(0).normal(size=shape)
        timings = compare_timings({"clp": partial(_build_points, array), "sklearn": partial(scale, array)}, repeats=5)
        (clp_seconds, points), (baseline_seconds, expected) = timings["clp"], timings["sklearn"]
        measured = f"{1000 * clp_seconds:.2f} ms, {clp_seconds / baseline_seconds:.2f}x"
        is_passed = clp_seconds <= baseline_seconds and np.allclose(points, expected)
        yield BenchmarkResult(
            f"standardize {shape[0]:,} x {shape[1]}", "at most scikit-learn's `scale`", measured, is_passed
        )


def benchmark_large(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure feature construction from in-memory data. Peak memory counts NumPy allocations."""
    rng, size_divisor = np.random.default_rng(0), 50 if options.is_quick else 1
    for n_rows, width, cosine in [(10_000_000 // size_divisor, 16, False), (200_000 // size_divisor, 768, True)]:
        array = rng.random((n_rows, width), np.float32)
        for form, data in {"array": array, "vector column": pl.DataFrame({"emb": array})}.items():
            run = partial(build_features, to_table(data), is_cosine=cosine)
            seconds = min(time_call(run)[0] for _ in range(2))
            tracemalloc.start()
            run()
            _, peak_bytes = tracemalloc.get_traced_memory()
            copies = peak_bytes / array.nbytes
            tracemalloc.stop()
            workload = f"features of {n_rows:,} x {width} float32 {form}{', cosine' * cosine}"
            yield BenchmarkResult(workload, "one copy", f"{seconds:.2f} s, {copies:.2f} copies", copies < 1.2)


def benchmark_categories(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare one-hot encoding time with scikit-learn's `OneHotEncoder`."""
    n_rows, rng = 50_000 if options.is_quick else 1_000_000, np.random.default_rng(0)
    frame = pl.DataFrame(
        {f"c{index}": "value" + pl.Series(rng.integers(3 + index, size=n_rows)).cast(str) for index in range(10)}
    )
    run_baseline = partial(OneHotEncoder(sparse_output=False).fit_transform, frame)
    timings = compare_timings(
        {"clp": lambda: _build_points(frame).shape, "sklearn": lambda: run_baseline().shape}, repeats=2
    )
    (clp_seconds, shape), (baseline_seconds, expected) = timings["clp"], timings["sklearn"]
    measured, is_passed = (
        f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x",
        clp_seconds <= baseline_seconds and shape == expected,
    )
    yield BenchmarkResult(
        f"features of {n_rows:,} x 10 categories", "at most scikit-learn's `OneHotEncoder`", measured, is_passed
    )


def _read_numeric_columns(path: Path) -> list[Array]:
    table = read_table(path)
    return [table.get_column(name).numbers for name in table.names]


def _read_link_rows(path: Path, rows: RowIds) -> Array:
    table = read_table(path)
    return np.column_stack([rows.find_rows(table.get_column(name)) for name in table.names])


def _build_points(data: Array | pl.DataFrame) -> Array:
    return build_features(to_table(data)).points


if __name__ == "__main__":
    run_benchmarks(benchmark_csv, benchmark_links, benchmark_arrays, benchmark_large, benchmark_categories)
