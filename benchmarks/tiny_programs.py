"""Generated programs that mix all kinds of statement, against brute force."""

import math
from collections.abc import Iterator

from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from tests.support.program_generator import generate_program
from tests.support.program_oracle import find_check_errors, find_solve_errors

_MIN_OPTIMAL_FRACTION = 0.98


def _list_seeds(options: BenchmarkOptions) -> range:
    return range(30 if options.is_quick else 3_000)


def _format_failures(failed_seeds: list[int], count: int) -> str:
    return f"{count - len(failed_seeds):,} of {count:,}" + (f"; not seeds {failed_seeds[:10]}" if failed_seeds else "")


def benchmark_check(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the verdict of `check` and its conflicts with brute force."""
    seeds = _list_seeds(options)
    failed_seeds = [seed for seed in seeds if find_check_errors(generate_program(seed))]
    target = "every verdict matches, and every conflict is minimal"
    yield BenchmarkResult(
        "`check` on tiny programs", target, _format_failures(failed_seeds, len(seeds)), not failed_seeds
    )


def benchmark_cpsat(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the verdict, optimum and bound of method `cpsat` with brute force."""
    seeds = _list_seeds(options)
    failed_seeds = [seed for seed in seeds if find_solve_errors(generate_program(seed), "cpsat")]
    target = "every verdict and optimum matches"
    yield BenchmarkResult(
        "`cpsat` on tiny programs", target, _format_failures(failed_seeds, len(seeds)), not failed_seeds
    )


def benchmark_search(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare method `search` with brute force on the feasible programs."""
    programs = ((seed, generate_program(seed)) for seed in _list_seeds(options))
    errors = {
        seed: set(find_solve_errors(program, "search")) for seed, program in programs if program.best_loss < math.inf
    }
    invalid_seeds = [seed for seed in errors if errors[seed] - {"search is not optimal"}]
    suboptimal_seeds = [seed for seed in errors if errors[seed]]
    workload = "`search` on feasible tiny programs"
    yield BenchmarkResult(workload, "valid on all", _format_failures(invalid_seeds, len(errors)), not invalid_seeds)
    is_passed = len(suboptimal_seeds) <= (1 - _MIN_OPTIMAL_FRACTION) * len(errors)
    yield BenchmarkResult(workload, "optimal on 98%", _format_failures(suboptimal_seeds, len(errors)), is_passed)


if __name__ == "__main__":
    run_benchmarks(benchmark_check, benchmark_cpsat, benchmark_search)
