"""`check` and `--relax` against brute force, on planted conflicts, and at a million rows."""

import io
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from tests.support.conflict_oracle import (
    find_check_errors,
    find_relaxation_errors,
    generate_conflict_case,
    generate_planted_conflict,
    is_minimal_conflict,
)
from tests.support.generators import generate_blobs

CONFLICT_PATTERNS = (("chain", (3, 10)), ("clique", (2, 3, 5, 10, 15, 20)), ("mycielski", (3, 4)))


def benchmark_small_check(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare `check` with brute force on 4 to 7 rows, with every kind of constraint and cluster count."""
    count, conflict_count, wrong_status_count, invalid_count = 100 if options.is_quick else 2_000, 0, 0, 0
    for seed in range(count):
        check_outcome, errors = find_check_errors(*generate_conflict_case(seed))
        conflict_count += len(check_outcome.conflicts)
        wrong_status_count += "wrong status" in errors
        invalid_count += bool(set(errors) - {"wrong status"})
    workload = f"`check` on {count:,} small problems"
    yield BenchmarkResult(
        workload, "the status of brute force on all", f"{count - wrong_status_count:,}", not wrong_status_count
    )
    measured = f"{conflict_count:,} conflicts; {invalid_count} problems with an invalid conflict"
    yield BenchmarkResult(workload, "every conflict infeasible alone, and minimal", measured, not invalid_count)


def benchmark_small_relax(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the number of constraints that `--relax` removes with the brute-force minimum."""
    counts: Counter[str] = Counter()
    for seed in range(40 if options.is_quick else 500):
        relaxed, errors = find_relaxation_errors(*generate_conflict_case(seed))
        if relaxed.dropped or errors:
            counts.update(all=1, right=not errors, proven=relaxed.is_proven_minimum)
    measured = f"{counts['right']} of {counts['all']}, proven on {counts['proven']}"
    yield BenchmarkResult(
        "`--relax` on infeasible small problems", "minimum removal count", measured, counts["right"] == counts["all"]
    )


def _build_arguments(problem: Any) -> dict[str, Any]:
    """Return the keyword arguments that pass `problem` to the public API."""
    links = problem.links
    pairs = {"must_link": links.rows[links.is_must_link], "cannot_link": links.rows[~links.is_must_link]}
    return {"data": problem.points, "rules": f"clusters {problem.k}\nscale none", **pairs}


def benchmark_planted(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time conflict extraction, with and without true must-links, which shorten the conflicts."""
    for name, counts in CONFLICT_PATTERNS:
        for has_must_links in (True, False):
            minimality_flags, ratios, max_seconds = [], [], 0.0
            for k in counts[:1] if options.is_quick else counts:
                feasible_problem, planted_problem = (
                    generate_planted_conflict(k, k, pattern_name, has_must_links) for pattern_name in (None, name)
                )
                runs = {
                    "solve": partial(clp.solve, **_build_arguments(feasible_problem)),
                    "check": partial(clp.check, **_build_arguments(planted_problem)),
                }
                times = compare_timings(runs, 1 if options.is_quick else 3)
                (solve_seconds, _), (check_seconds, check_result) = times["solve"], times["check"]
                is_minimal = (c.minimal and is_minimal_conflict(c, k) for c in check_result.conflicts)
                minimality_flags.append(bool(check_result.conflicts) and all(is_minimal))
                ratios.append(check_seconds / solve_seconds)
                max_seconds = max(max_seconds, check_seconds)
            link_kind = "links" if has_must_links else "cannot-links"
            workload = f"a {name.replace('mycielski', 'Mycielski graph')} among 20,000 true {link_kind}, k in {counts}"
            measured = f"{sum(minimality_flags)} of {len(minimality_flags)}, in at most {max_seconds:.2f} s"
            yield BenchmarkResult(workload, "a minimal conflict each time", measured, all(minimality_flags))
            if name != "mycielski":
                yield BenchmarkResult(
                    workload, "no slower than a clean solve", f"at most {max(ratios):.2f}x", max(ratios) <= 1
                )


def benchmark_million(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare the time of `check` with that of `solve` on a million rows and links."""
    row_count = 50_000 if options.is_quick else 1_000_000
    blobs = generate_blobs(row_count, 16, 20, row_count)
    inputs = {
        "data": blobs.points,
        "rules": "clusters 20",
        "must_link": blobs.must_links,
        "cannot_link": blobs.cannot_links,
    }
    runs = compare_timings(
        {name: partial(getattr(clp, name), **inputs) for name in ("solve", "check")}, 1 if options.is_quick else 3
    )
    (solve_seconds, _), (check_seconds, check_result) = runs["solve"], runs["check"]
    workload, measured = (
        f"`check` on {row_count:,} rows and as many true links",
        f"{check_seconds:.2f} s against {solve_seconds:.2f} s",
    )
    yield BenchmarkResult(
        workload,
        "no slower than `solve`",
        measured,
        check_result.status == "feasible" and check_seconds <= solve_seconds,
    )


def benchmark_report_size(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure HTML report size when 1% of the links are contradicted."""
    row_count = 50_000 if options.is_quick else 1_000_000
    blobs = generate_blobs(row_count, 16, 20, row_count)
    noisy = {
        "must_link": blobs.must_links,
        "cannot_link": np.concatenate([blobs.cannot_links, blobs.must_links[: row_count // 100]]),
    }
    for name, extra_options in (("solve", {"relax": True}), ("check", {}), ("audit", {})):
        report = io.BytesIO()
        seconds, _ = time_call(
            partial(getattr(clp, name), blobs.points, "clusters 20", report=report, **noisy, **extra_options)
        )
        megabytes, command = len(report.getvalue()) / 1e6, name + " --relax" * bool(extra_options)
        workload = f"`{command} --report` on {row_count:,} rows with {row_count // 100:,} conflicts"
        yield BenchmarkResult(
            workload,
            "a report under 5 MB",
            f"{megabytes:.2f} MB, in {seconds:.1f} s for the whole command",
            megabytes < 5,
        )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_small_check, benchmark_small_relax, benchmark_planted, benchmark_million, benchmark_report_size
    )
