"""Rules over the clustering: generated schools in which every pupil must have a friend."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from tests.support.planted_schools import find_school_errors, generate_school, write_school

SCHOOL_COUNT = 50


def benchmark_schools(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Solve schools of 100 to 1,000 pupils, and check each result directly. `--quick` takes every fifth."""
    failed_seeds, granted_count, planted_count = [], 0, 0
    seeds = range(0, SCHOOL_COUNT, 5 if options.is_quick else 1)
    for seed in seeds:
        school = generate_school(seed, class_count=round(4 * 10 ** (seed / (SCHOOL_COUNT - 1))))
        with tempfile.TemporaryDirectory() as directory:
            try:
                labels = clp.solve(school.pupils, write_school(school, Path(directory)), method="search").labels
            except clp.NoSolution:
                labels = None
        if labels is None or find_school_errors(school, labels):
            failed_seeds.append(seed)
            continue
        granted_count += int((labels[school.wishes] == labels[:, None]).sum())
        planted_count += int((school.planted_labels[school.wishes] == school.planted_labels[:, None]).sum())
    measured = (
        f"{len(seeds) - len(failed_seeds)} of {len(seeds)} valid, with {granted_count:,} wishes granted "
        f"(planted: {planted_count:,}); failed seeds: {failed_seeds or 'none'}"
    )
    yield BenchmarkResult("planted schools", "every pupil has a friend in all", measured, not failed_seeds)


if __name__ == "__main__":
    run_benchmarks(benchmark_schools)
