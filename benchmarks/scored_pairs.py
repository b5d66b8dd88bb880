"""Record linkage from match probabilities and string rules, against Splink; run by `benchmarks.record_linkage`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components
lazy from splink import DuckDBAPI
lazy from splink.clustering import cluster_pairwise_predictions_at_threshold
lazy from splink.internals.one_to_one_clustering import one_to_one_clustering

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, measure_peak_gigabytes
from tests.support.metrics import Array, compute_pairwise_f1
from tests.support.scored_pairs import generate_scored_pairs

_RULES = "clusters any\nfeatures none\n"
_ONE_PER_SOURCE = "size <= 1 per source\n"
_CANNOT_LINK_WEIGHTS = (None, 1, 0.05, 0)  # None is the default
_PROGRAM_DIRECTORY = Path(__file__).with_name("entity_programs")


def _read_truth(directory: Path) -> Array:
    return pl.read_csv(directory / "truth.csv")["class"].to_numpy()


def _compute_component_f1(directory: Path) -> float:
    """Return the pairwise F1 of the connected components, at 0.5, of Splink's scores in `directory`."""
    truth, scores = _read_truth(directory), pl.read_csv(directory / "scored_pairs.csv.gz", infer_schema_length=None)
    pairs = scores.filter(pl.col("match_probability") >= 0.5).select("id_l", "id_r").to_numpy()
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), (len(truth),) * 2)
    return compute_pairwise_f1(truth, connected_components(graph, directed=False)[1])


def benchmark_scores(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Cluster Splink's scores of the public sets, at several weights of the scores below 0.5."""
    for name, statement in (
        ("geo_settlements", _ONE_PER_SOURCE),
        ("geo_settlements", ""),
        ("febrl3", ""),
        ("fake_1000", ""),
    ):
        directory = options.data_directory / "entity" / name
        baseline_f1 = _compute_component_f1(directory)
        for weight in _CANNOT_LINK_WEIGHTS[: 1 if options.is_quick else None]:
            option = "" if weight is None else f"cannot_link weight {weight}"
            rules = f'{_RULES}{statement}scores from "<scores>" {option}'
            result = clp.solve(directory / "data.csv.gz", rules, scores=directory / "scored_pairs.csv.gz")
            f1 = compute_pairwise_f1(_read_truth(directory), result.labels)
            workload = f"{name}{', one row per source' if statement else ''}, {option or 'default'}"
            target = f"F1 of connected components, {baseline_f1:.4f}"
            yield BenchmarkResult(workload, target, f"{f1:.4f}, {result.status}", f1 >= baseline_f1)


def benchmark_columns(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Link the public sets from their columns, by the programs in `entity_programs`."""
    for program in sorted(_PROGRAM_DIRECTORY.glob("fake*.clp" if options.is_quick else "*.clp")):
        directory = options.data_directory / "entity" / program.stem
        f1 = compute_pairwise_f1(_read_truth(directory), clp.solve(directory / "data.csv.gz", program).labels)
        measured = f"{f1:.4f}"
        if (directory / "scored_pairs.csv.gz").exists():
            measured += f", against Splink's {_compute_component_f1(directory):.4f}"
        yield BenchmarkResult(f"{program.stem}, from the columns", "F1 of at least 0.90", measured, f1 >= 0.9)


def _fetch_splink_labels(table: Any, id_name: str) -> Array:
    return table.as_duckdbpyrelation().pl().sort(id_name)["cluster_id"].to_numpy()


def _run_splink_components(records: Any, scores: Any) -> Array:
    table = cluster_pairwise_predictions_at_threshold(
        records, scores, DuckDBAPI(), "id", threshold_match_probability=0.5
    )
    return _fetch_splink_labels(table, "id")


def _run_splink_best_links(records: Any, scores: Any) -> Array:
    """Run the routine behind `cluster_using_single_best_links`, which needs a fitted linker, on integer ids."""
    database = DuckDBAPI()
    tables = database._create_backend_table(records, "records"), database._create_backend_table(scores, "scores")
    sources = records["source"].unique().to_pylist()
    table = one_to_one_clustering(*tables, "id", "source", "id_l", "id_r", sources, "lowest_id", database, 0.5)
    return _fetch_splink_labels(table, "id")


def benchmark_million(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Cluster five million scored pairs, from frames in memory to a label per row."""
    row_count = 100_000 if options.is_quick else 1_000_000
    rules, workload = _RULES + _ONE_PER_SOURCE, f"{row_count:,} rows, {5 * row_count:,} pairs"
    records, scores, entities = generate_scored_pairs(row_count, 5 * row_count)
    sources = {f"source_dataset_{side}": records["source"].gather(scores[f"id_{side}"]) for side in "lr"}
    splink_inputs = records.to_arrow(), scores.with_columns(**sources).to_arrow()
    warm_up_records, warm_up_scores, _ = generate_scored_pairs(50_000, 250_000)
    clp.solve(warm_up_records, rules, scores=warm_up_scores, effort=0.01)
    _run_splink_components(warm_up_records.to_arrow(), warm_up_scores.to_arrow())
    runs = {
        "clp": lambda: clp.solve(records, rules, scores=scores).labels,
        "one row per source": lambda: _run_splink_best_links(*splink_inputs),
        "connected components": lambda: _run_splink_components(*splink_inputs),
    }
    timings = compare_timings(runs, 1)
    seconds, labels = timings.pop("clp")
    for name, (splink_seconds, splink_labels) in timings.items():
        measured = f"{seconds:.2f} s, against {splink_seconds:.2f} s"
        yield BenchmarkResult(f"{workload}, time", f"half of Splink's {name}", measured, 2 * seconds <= splink_seconds)
        f1, splink_f1 = (compute_pairwise_f1(entities, item) for item in (labels, splink_labels))
        yield BenchmarkResult(
            f"{workload}, F1", f"above Splink's {name}", f"{f1:.4f}, against {splink_f1:.4f}", f1 > splink_f1
        )
    with tempfile.TemporaryDirectory() as directory:
        records_path, scores_path = f"{directory}/records.parquet", f"{directory}/scores.parquet"
        records.write_parquet(records_path)
        scores.write_parquet(scores_path)
        gigabytes = measure_peak_gigabytes(
            f"import clp\nclp.solve({records_path!r}, {rules!r}, scores={scores_path!r})"
        )
    yield BenchmarkResult(f"{workload}, peak memory", "under 2 GB", f"{gigabytes:.2f} GB", gigabytes < 2)
