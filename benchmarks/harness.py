"""Command-line options, timing, memory measurement and table output shared by the benchmarks."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of a benchmark's output table."""

    workload: str
    target: str
    measured: str
    is_passed: bool


@dataclass(frozen=True)
class BenchmarkOptions:
    data_directory: Path  # contains col1/, exact/, large/ and classic/
    is_quick: bool  # run a small sample as a smoke test
    draw_count: int | None = None  # overrides the number of random draws, where a benchmark has them


Benchmark = Callable[[BenchmarkOptions], Iterator[BenchmarkResult]]


def run_benchmarks(*benchmarks: Benchmark) -> None:
    """Run the benchmarks named on the command line, or all, and print their results as a Markdown table."""
    benchmark_by_name = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("benchmarks", nargs="*", metavar="BENCHMARK", help=f"any of: {', '.join(benchmark_by_name)}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public benchmark data")
    parser.add_argument("--quick", action="store_true", help="run a small sample only")
    parser.add_argument("--draws", type=int, help="the number of random draws, where a benchmark has them")
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(benchmark_by_name):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")
    print("| Workload | Target | Measured | Passed |\n|---|---|---|---|")
    for name in arguments.benchmarks or benchmark_by_name:
        for result in benchmark_by_name[name](BenchmarkOptions(arguments.data, arguments.quick, arguments.draws)):
            print(
                f"| {result.workload} | {result.target} | {result.measured} | {'yes' if result.is_passed else 'NO'} |",
                flush=True,
            )


def time_call(run: Callable[[], Any]) -> tuple[float, Any]:
    """Return the wall-clock seconds of one call of `run`, and its return value."""
    start_time = time.perf_counter()
    value = run()
    return time.perf_counter() - start_time, value


def compare_timings(runs: Mapping[str, Callable[[], Any]], repeats: int = 3) -> dict[str, tuple[float, Any]]:
    """Return the median seconds and last return value of each run. Runs are interleaved to spread timing noise."""
    rounds = [{name: time_call(run) for name, run in runs.items()} for _ in range(repeats)]
    return {name: (statistics.median(r[name][0] for r in rounds), rounds[-1][name][1]) for name in runs}


def measure_peak_gigabytes(code: str) -> float:
    """Return the peak resident memory, in GB, of a new Python process that runs `code`. Requires Linux."""
    report = "\nprint(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    output = subprocess.run([sys.executable, "-c", code + report], check=True, capture_output=True, text=True)
    return int(output.stdout.split()[-1]) * 1024 / 1e9
