"""Time of every statement, method and command at three row counts, relative to scikit-learn's k-means.

A cell is `API seconds (ratio to k-means) / CLI seconds`. CLI time includes start-up and reading a Parquet file.
A row passes if ten times the rows take at most 13 times as long, or 130 times for a quadratic method.
"""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from benchmarks.rule_tables import K, generate_people_table
from benchmarks.search import compute_sse_and_violations, run_kmeans
from benchmarks.synthetic_data import GENERATOR_BY_SHAPE
from tests.support.generators import Instance, sample_links
from tests.support.metrics import compute_sse

SIZES = (1_000, 100_000, 1_000_000)
QUADRATIC_SIZES = (1_000, 2_000, 20_000)
LINKS = 'links from "LINKS"'


@dataclass(frozen=True)
class Case:
    rules: str = LINKS
    command: str = "solve"
    options: dict[str, Any] = field(default_factory=dict)
    operands: tuple[str, ...] = ()
    sizes: tuple[int, ...] = SIZES


def build_method_case(name: str, rules: str = LINKS, sizes: tuple[int, ...] = SIZES) -> Case:
    """Return the case that solves `rules` with method `name` at each of `sizes` rows."""
    return Case(rules, options={"method": name}, sizes=sizes)


STATEMENTS = {
    "no constraints": Case(""),
    "hard links": Case(),
    "soft links": Case(f"{LINKS} confidence 0.9"),
    "seeds": Case("seeds from known"),
    "`same` rule": Case("same(x, y) if household(x) = household(y)"),
    "soft `same` rule": Case("same(x, y) if region(x) = region(y) soft"),
    "`different` rule": Case("different(x, y) if team(x) = team(y)"),
    "band rule": Case("same(x, y) if abs(start(x) - start(y)) < 1 weight 0.5"),
    "`label` rules": Case('label(x, "a") if f0(x) > 10\nnot label(x, "a") if f0(x) < 0'),
    "`size` range": Case("size 4.9%..5.1%"),
    "`sum` limit": Case("sum(start) <= 5.2%"),
    "`share` limit": Case("share(x if east(x) < north(x)) 45%..55%"),
    "row weights": Case("rows weighted by east"),
    "`outliers 2%`": Case("outliers 2%"),
    "`clusters any`": Case("clusters any within 0.3\nfeatures east, north"),
    "`clusters 18..22`": Case(f"clusters 18..22\n{LINKS}"),
    "cosine": Case(f"distance cosine\n{LINKS}"),
    "`distance diagonal`": Case(f"distance diagonal\n{LINKS}"),
    "`distance full`": Case(f"distance full\n{LINKS}"),
    "`distance auto`": Case(f"distance auto\n{LINKS}"),
    "mostly categories": Case(f"features f0, category(region), category(category), category(shade)\n{LINKS} soft"),
    "`text()`": Case(f"features text(words)\n{LINKS}"),
}
METHODS = {
    "`minimize medoids`": Case(f"minimize medoids\n{LINKS}"),
    "`minimize diameter`": Case(f"minimize diameter\n{LINKS}"),
    "`maximize split`": Case(f"maximize split\n{LINKS}"),
    "`cop`": build_method_case("cop"),
    "`pck`": build_method_case("pck", f"{LINKS} soft"),
    "`mpck`": build_method_case("mpck", f"{LINKS} soft", (1_000, 10_000, 100_000)),
    "`seeded`": build_method_case("seeded", "seeds from known soft"),
    "`constrained`": build_method_case("constrained", "seeds from known"),
    **{f"`{name}`": build_method_case(name, sizes=QUADRATIC_SIZES) for name in ("single", "average", "ward", "ccl")},
}
COMMANDS = {
    "`check`": Case(command="check"),
    "`audit`": Case(command="audit"),
    "`why`": Case(command="why", operands=("0", "1")),
    "`ask`, 10 questions": Case("", "ask", {"truth": "TRUTH", "budget": 10, "output": "ANSWERS"}),
    "`tree`": Case(command="tree", sizes=QUADRATIC_SIZES),
    "`predict`": Case(command="predict"),
    "`score`": Case(command="score", operands=("TRUTH",)),
    "`solve --report`": Case(options={"report": "PAGE"}),
}


@dataclass(frozen=True)
class Dataset:
    """One table in memory, the paths of its input and output files, and its k-means time."""

    table: pl.DataFrame
    files: dict[str, str]
    baseline_seconds: float  # the time of `KMeans(n_init=1)` on its 16 features


@functools.cache
def get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return the temporary directory shared by all cases."""
    return tempfile.TemporaryDirectory()


@functools.cache
def prepare_dataset(row_count: int) -> Dataset:
    """Generate a table of `row_count` rows, write its input files and time k-means on it."""
    directory, rng, table = (
        Path(get_temporary_directory().name),
        np.random.default_rng(1),
        generate_people_table(row_count),
    )
    truth = (table["household"] % K).to_numpy()
    terms = pl.DataFrame(
        np.where(rng.random((row_count, 8)) < 0.5, truth[:, None] * 20, 400) + rng.zipf(1.5, (row_count, 8)) % 20
    )
    table = table.with_columns(
        known=pl.Series(truth).cast(pl.String).scatter(np.flatnonzero(np.arange(row_count) % 10), None),
        shade=rng.integers(8, size=row_count),
        words=terms.select(
            pl.concat_str(["w" + column.cast(pl.String) for column in terms], separator=" ")
        ).to_series(),
    )
    extensions = {"DATA": "parquet", "LINKS": "parquet", "TRUTH": "parquet", "MODEL": "json", "OUT": "parquet"}
    extensions |= {"PAGE": "html", "ANSWERS": "csv", "RULES": "clp"}
    files = {name: str(directory / f"{name.lower()}{row_count}.{extension}") for name, extension in extensions.items()}
    must_links, cannot_links = sample_links(truth, row_count // 2)
    kinds = pl.Series(["must", "cannot"]).gather(np.repeat([0, 1], [len(must_links), len(cannot_links)]))
    pl.DataFrame(np.vstack([must_links, cannot_links]), ["a", "b"]).with_columns(link=kinds).write_parquet(
        files["LINKS"]
    )
    pl.DataFrame({"cluster": truth}).write_parquet(files["TRUTH"])
    table.write_parquet(files["DATA"])
    clp.solve(table, f"clusters {K}\nfeatures `f*`", save=files["MODEL"])
    unconstrained = Instance("", table.select(pl.col("^f\\d+$")).to_numpy(order="c"), K, must_links, cannot_links)
    return Dataset(table, files, compare_timings({"kmeans": partial(run_kmeans, unconstrained, 1)})["kmeans"][0])


def run_case(case: Case, row_count: int, use_cli: bool) -> float:
    """Return the seconds of `case` at `row_count` rows, through the CLI if `use_cli` and otherwise the Python API."""
    table, files = prepare_dataset(row_count).table, prepare_dataset(row_count).files
    defaults = [
        command_line for command_line in (f"clusters {K}", "features `f*`") if command_line.split()[0] not in case.rules
    ]
    Path(files["RULES"]).write_text("\n".join([*defaults, case.rules.replace("LINKS", files["LINKS"])]))
    Path(files["ANSWERS"]).unlink(missing_ok=True)
    inputs = ["MODEL", "DATA"] if case.command == "predict" else ["DATA", "RULES"]
    arguments = [files.get(name, name) for name in (*inputs, *case.operands)]
    options = {option: files.get(value, value) for option, value in case.options.items()}
    if not use_cli:
        python_arguments = [table if argument == files["DATA"] else argument for argument in arguments]
        return time_call(partial(getattr(clp, case.command), *python_arguments, **options))[0]
    options |= {"output": files["OUT"]} if case.command in ("solve", "predict") else {}
    flags = [f"--{option}={value}" for option, value in options.items()]
    command_line = [Path(sys.executable).with_name("clp"), case.command, *arguments, *flags]
    return time_call(partial(subprocess.run, command_line, check=True, capture_output=True))[0]


def run_cases(cases: dict[str, Case], options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Yield one result per case, with its time at each row count."""
    for name, case in cases.items():
        sizes, cells, seconds = case.sizes[:2] if options.is_quick else case.sizes, [], []
        run_case(case, case.sizes[1] // 3 if case.sizes == SIZES else sizes[0], False)  # loads the kernels
        run_case(case, sizes[0], False)
        for row_count in sizes:
            seconds.append(run_case(case, row_count, False))
            command = run_case(case, row_count, True)
            cells.append(
                f"{seconds[-1]:.2f} ({seconds[-1] / prepare_dataset(row_count).baseline_seconds:.1f}x) / {command:.1f}"
            )
        time_ratio, max_growth = seconds[-1] / seconds[-2], 130 if case.sizes == QUADRATIC_SIZES else 13
        measured = f"{'; '.join(cells)}; grows {time_ratio:.1f}x"
        yield BenchmarkResult(
            name, ", ".join(f"{row_count:,}" for row_count in sizes), measured, time_ratio <= max_growth
        )


def benchmark_statements(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    return run_cases(STATEMENTS, options)


def benchmark_methods(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    return run_cases(METHODS, options)


def benchmark_commands(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    return run_cases(COMMANDS, options)


def benchmark_shapes(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Time the estimator on extreme data shapes. A cell is `seconds (time ratio, SSE ratio to k-means)`."""

    def fit_labels(instance: Instance) -> Any:
        model = clp.ConstrainedKMeans(instance.k, random_state=0)
        return model.fit(instance.points, must_link=instance.must_links, cannot_link=instance.cannot_links).labels_

    for name, generate_instance in GENERATOR_BY_SHAPE.items():
        sizes, cells, seconds = SIZES[:2] if options.is_quick else SIZES, [], []
        fit_labels(generate_instance(30_000))
        for row_count in sizes:
            instance = generate_instance(row_count)
            runs = compare_timings(
                {"clp": partial(fit_labels, instance), "kmeans": partial(run_kmeans, instance, 1)},
                1 + 2 * (row_count < 1e4),
            )
            (clp_seconds, labels), (baseline_seconds, baseline_labels) = runs["clp"], runs["kmeans"]
            sse, violations = compute_sse_and_violations(instance, labels)
            assert not violations
            seconds.append(clp_seconds)
            cells.append(
                f"{clp_seconds:.2f} ({clp_seconds / baseline_seconds:.2f}x, "
                f"sse {sse / compute_sse(instance.points, baseline_labels):.3f}x)"
            )
        time_ratio = seconds[-1] / seconds[-2]
        measured = f"{'; '.join(cells)}; grows {time_ratio:.1f}x"
        yield BenchmarkResult(name, ", ".join(f"{row_count:,}" for row_count in sizes), measured, time_ratio <= 13)


if __name__ == "__main__":
    run_benchmarks(benchmark_statements, benchmark_methods, benchmark_commands, benchmark_shapes)
