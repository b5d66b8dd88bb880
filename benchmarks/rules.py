"""Rule grounding: speed at a million rows, agreement with a reference, fuzzing and input limits.

Violations and expected pair counts are computed independently of clp.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from sklearn.cluster import KMeans

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
    time_call,
)
from benchmarks.rule_tables import GROUP_PROGRAMS, RULES_BY_FORM, K, generate_people_table, ground_rules, write_relation
from tests.support.metrics import Array
from tests.support.program_fuzzer import fuzz_grounding
from tests.support.reference_rules import assert_program_matches_reference

_MEMORY_LIMITED_SCRIPT = """import os, sys, threading, time
def monitor_memory():
    while int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") < 2e9:
        time.sleep(0.01)
    os._exit(9)
threading.Thread(target=monitor_memory, daemon=True).start()
from clp.cli import main
code = main(sys.argv[1:])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
sys.exit(code)
"""  # limits resident memory, because polars reserves far more address space than it uses


def get_row_count(options: BenchmarkOptions) -> int:
    return 50_000 if options.is_quick else 1_000_000


def build_kmeans_call(table: pl.DataFrame) -> Any:
    """Return a callable that fits k-means once on the feature columns of `table`."""
    return partial(KMeans(K, n_init=1, random_state=0).fit, np.ascontiguousarray(table.select("^f\\d+$").to_numpy()))


def run_for_seeds(function: Any, seeds: range) -> tuple[list[Any], list[int]]:
    """Return the results of `function(seed, directory)`, and the seeds for which it raised."""
    values, failed_seeds = [], []
    with tempfile.TemporaryDirectory() as directory:
        for seed in seeds:
            try:
                values.append(function(seed, Path(directory)))
            except Exception as error:
                print(f"seed {seed}: {error!r}", file=sys.stderr)
                failed_seeds.append(seed)
    return values, failed_seeds


def benchmark_reference_agreement(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the grounding of random programs with the reference interpreter."""
    seeds = range(40 if options.is_quick else 2000)
    jobs, failed_seeds = run_for_seeds(assert_program_matches_reference, seeds)
    matching_rule_count = sum(bool(match_stats.row_count) for job in jobs for match_stats in job.rule_stats)
    measured = f"{len(failed_seeds)} differ; {matching_rule_count:,} of {3 * len(jobs):,} rules match something"
    yield BenchmarkResult(
        f"{len(seeds):,} random programs", "matches the reference interpreter", measured, not failed_seeds
    )


def benchmark_fuzzing(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Verify that mutated programs raise only `InputError`."""
    runs, failed_seeds = run_for_seeds(partial(fuzz_grounding, count=50), range(6 if options.is_quick else 100))
    codes = [code for run in runs for code in run]
    measured = (
        f"{len(failed_seeds)} tracebacks; {codes.count(None):,} ground, the rest give {len({*codes} - {None})} codes"
    )
    yield BenchmarkResult(
        f"{50 * (len(runs) + len(failed_seeds)):,} mutated programs", "only clp's errors", measured, not failed_seeds
    )


def count_hard_rule_violations(table: pl.DataFrame, rules: str, labels: Array) -> int:
    """Return the number of extra household clusters plus co-clustered team rows, for the rules in `rules`."""
    clustered = table.with_columns(cluster=labels)
    split_count = clustered.select("household", "cluster").n_unique() - table["household"].n_unique()
    duplicate_count = len(table) - clustered.select("team", "cluster").n_unique()
    return split_count * ("household" in rules) + duplicate_count * ("team" in rules)


def benchmark_million(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure time and peak memory of solving with group rules at a million rows."""
    row_count = get_row_count(options)
    table, small = generate_people_table(row_count), generate_people_table(20_000)
    build_kmeans_call(small)()
    for name, rules in GROUP_PROGRAMS.items():
        clp.solve(small, rules)
        runs = compare_timings(
            {"clp": partial(clp.solve, table, rules), "kmeans": build_kmeans_call(table)}, 1 if options.is_quick else 3
        )
        (clp_seconds, result), (baseline_seconds, _) = runs.values()
        violations, max_time_ratio = (
            count_hard_rule_violations(table, rules, result.labels),
            4 if name == "all four" else 2,
        )
        setup = (
            "import clp\nfrom benchmarks.rule_tables import "
            f"generate_people_table\ntable = generate_people_table({row_count})\n"
        )
        peak_gigabytes = measure_peak_gigabytes(f"{setup}clp.solve(table, {rules!r})")
        measured = (
            f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its "
            f"{baseline_seconds:.2f} s; {peak_gigabytes:.2f} GB; {violations} violations"
        )
        is_passed = clp_seconds <= max_time_ratio * baseline_seconds and peak_gigabytes < 2 and not violations
        yield BenchmarkResult(
            f"{row_count:,} x 16, k = {K}, {name}", f"at most {max_time_ratio}x KMeans; under 2 GB", measured, is_passed
        )


def count_overlapping_pairs(start_times: Array, end_times: Array) -> int:
    """Return the number of overlapping pairs among the intervals from `start_times` to `end_times`."""
    return (
        int((np.searchsorted(np.sort(start_times), end_times) - 1).sum())
        - len(start_times) * (len(start_times) - 1) // 2
    )


def benchmark_pair_enumeration(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time the grounding of band and overlap rules, and verify their pair counts."""
    table = generate_people_table(get_row_count(options))
    start_times = table["start"].to_numpy()
    for name, end_times in (("band", start_times + 5), ("overlap", table["end"].to_numpy())):
        ground_rules(table[:20_000], RULES_BY_FORM[name])
        runs = compare_timings(
            {"clp": partial(ground_rules, table, RULES_BY_FORM[name]), "kmeans": build_kmeans_call(table)},
            1 if options.is_quick else 3,
        )
        (clp_seconds, job), (baseline_seconds, _) = runs.values()
        pairs, expected_pair_count = len(job.problem.links), count_overlapping_pairs(start_times, end_times)
        measured = (
            f"{clp_seconds:.2f} s, {clp_seconds / baseline_seconds:.2f}x its {baseline_seconds:.2f} s; "
            f"{pairs:,} of {expected_pair_count:,} pairs"
        )
        is_passed = clp_seconds <= baseline_seconds and pairs == expected_pair_count
        yield BenchmarkResult(
            f"{len(table):,} rows, {name} rule", "compiled in at most the time of KMeans", measured, is_passed
        )


def measure_peak_allocation(run: Any) -> int:
    """Return the peak bytes allocated by Python and NumPy during `run`."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def benchmark_scaling(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the growth of grounding time and memory over ten times the rows."""
    sizes = (get_row_count(options) // 10, get_row_count(options))
    tables = [generate_people_table(row_count) for row_count in sizes]
    with tempfile.TemporaryDirectory() as directory:
        files = [write_relation(row_count, Path(directory)) for row_count in sizes]
        for name, rules in RULES_BY_FORM.items():
            runs = [partial(ground_rules, t, rules.replace("FILE", str(f))) for t, f in zip(tables, files, strict=True)]
            runs[0]()
            (small_seconds, _), (large_seconds, _) = compare_timings(
                dict(zip("ab", runs, strict=True)), 1 if options.is_quick else 3
            ).values()
            small_bytes, large_bytes = map(measure_peak_allocation, runs)
            measured = (
                f"{large_seconds / small_seconds:.1f}x the time ({large_seconds:.2f} s), "
                f"{large_bytes / small_bytes:.1f}x the memory ({large_bytes / 1e9:.2f} GB)"
            )
            is_passed = large_seconds <= 13 * small_seconds and large_bytes <= 13 * small_bytes
            yield BenchmarkResult(
                f"compiling {sizes[0]:,} to {sizes[1]:,} rows, {name}", "at most 13x", measured, is_passed
            )


def measure_rejection(name: str, directory: Path, rules: str, code: str) -> BenchmarkResult:
    """Run `rules` on `data.parquet` in `directory`, and expect the error `code` at line 3."""
    (directory / "rules.clp").write_text(rules)
    command = [sys.executable, "-c", _MEMORY_LIMITED_SCRIPT, "solve", "data.parquet", "rules.clp"]
    seconds, process = time_call(partial(subprocess.run, command, cwd=directory, capture_output=True, text=True))
    is_rejected = process.returncode == 2 and f"error[{code}]" in process.stderr and "rules.clp:3" in process.stderr
    measured = f"{code} in {seconds:.1f} s, {int(process.stdout) / 1e6:.2f} GB" if is_rejected else "not rejected"
    return BenchmarkResult(name, "rejected in 5 s, under a 2 GB limit", measured, is_rejected and seconds <= 5)


def benchmark_input_limits(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Verify that oversized and cyclic programs are rejected within 5 seconds and 2 GB."""
    programs = {
        "a product of two rows' values, 10^11 pairs": ("same(x, y) if start(x) * start(y) > 5", "E261"),
        "a wide band, 10^11 pairs": ("same(x, y) if abs(start(x) - start(y)) < 400000", "E261"),
        "a wide radius, 10^11 pairs": ("same(x, y) if distance(x, y) < 100", "E261"),
        "10,000 nested brackets": (f"same(x, y) if {'(' * 10_000}start(x) > 1{')' * 10_000}", "E105"),
        "an `include` cycle": ('include "rules.clp"', "E111"),
    }
    with tempfile.TemporaryDirectory() as directory:
        table = generate_people_table(450_000).select("f0", "f1", "household", "start")
        table.write_parquet(Path(directory, "data.parquet"))
        ground_rules(table[:20_000], "features f0, f1\n" + RULES_BY_FORM["band"] + " and distance(x, y) < 1")
        for name, (rule, code) in programs.items():
            yield measure_rejection(name, Path(directory), f"clusters {K}\nfeatures f0, f1\n{rule}\n", code)


def benchmark_link_lines(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the grounding time of inline links with that of a link table."""
    line_count = get_row_count(options) // 10
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"id": [f"r{row}" for row in range(line_count)], "f0": rng.normal(size=line_count)})
    first = rng.integers(line_count, size=line_count)
    pairs = np.column_stack([first, (first + rng.integers(1, line_count, size=line_count)) % line_count])
    statements = [f'must_link("r{a}", "r{b}") soft\n' for a, b in pairs]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "links.csv").write_text("a,b\n" + "".join(f"r{a},r{b}\n" for a, b in pairs))
        texts = (
            "".join(statements[: line_count // 10]),
            "".join(statements),
            f'must_link from "{directory}/links.csv" soft',
        )
        runs = compare_timings(
            {text: partial(ground_rules, table, text) for text in texts}, 1 if options.is_quick else 3
        )
    (tenth_seconds, _), (inline_seconds, job), (table_seconds, _) = runs.values()
    measured = (
        f"{inline_seconds:.2f} s, {inline_seconds / tenth_seconds:.1f}x a tenth of them; "
        f"{table_seconds:.2f} s from a table"
    )
    is_passed = inline_seconds <= min(table_seconds + 5, 13 * tenth_seconds) and np.array_equal(
        job.problem.links.rows, pairs
    )
    yield BenchmarkResult(
        f"{line_count:,} link lines", "linear, and at most 5 s more than a table", measured, is_passed
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_reference_agreement,
        benchmark_fuzzing,
        benchmark_million,
        benchmark_pair_enumeration,
        benchmark_scaling,
        benchmark_input_limits,
        benchmark_link_lines,
    )
