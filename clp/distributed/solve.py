"""Solving and predicting over workers. The client reads only the ids and the columns that rules use."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from clp.conflicts.check import check_hard_constraints
from clp.dataset.column import Column
from clp.dataset.column_format import reconcile_formats
from clp.dataset.feature_encoding import FeatureEncoding, FeatureRequest, FeatureSpace, ScaleMode
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.distributed.client import WorkerPool
from clp.distributed.column_formats import detect_formats
from clp.distributed.partitions import PartitionedTable
from clp.distributed.search import run_distributed_search
from clp.distributed.worker_tasks import compute_partition_stats, predict_partition
from clp.evaluation.evaluator import evaluate_labels
from clp.features.fit import fit_features, merge_feature_stats, raise_no_features_error
from clp.features.selection import select_features
from clp.graph.contraction import contract_must_links
from clp.pipeline.result_builder import build_failure, build_result
from clp.problem.job import Job
from clp.problem.solver_result import SolverResult
from clp.results.check import Check
from clp.results.clustering import Result
from clp.results.fitted_model import Model
from clp.results.prediction import Prediction
from clp.runtime.context import RunContext

_MAX_SHOWN_WARNINGS = 3  # of one kind; every batch of rows may give its own


def fit_partitioned_features(
    worker_pool: WorkerPool,
    table: Table,
    requested: Sequence[FeatureRequest] = (),
    *,
    excluded_columns: Mapping[str, str] | None = None,
    scale: ScaleMode | None = None,
    is_cosine: bool = False,
    id_column: Column | None = None,
    ordinal_levels: Mapping[str, tuple[str, ...]] | None = None,
) -> FeatureSpace:
    """Like `build_features`, but the points stay on the workers. Column roles are inferred from the first batch."""
    assert isinstance(table, PartitionedTable)
    table.set_formats(detect_formats(worker_pool, table, table.names, table.missing_markers))
    scale = scale or ("none" if is_cosine else "standard")
    requests, excluded = select_features(
        table.head.add_missing_markers(table.missing_markers),
        requested,
        excluded_columns or {},
        id_column,
        ordinal_levels=ordinal_levels,
    )
    features = []
    if requests:
        partitions = table.select_partition_columns([name for request in requests for name in request.columns])
        partition_stats = worker_pool.map_tasks(
            "measuring the columns",
            compute_partition_stats,
            [(partition, requests, table.missing_markers) for partition in partitions],
        )
        batches = list(itertools.chain.from_iterable(partition_stats))
        feature_stats = [
            merge_feature_stats([(row_count, stats[index]) for row_count, stats in batches], request, table.source)
            for index, request in enumerate(requests)
        ]
        features = fit_features(table, requests, feature_stats, scale, excluded, False)
    if not features:
        raise_no_features_error(table, excluded)
    return FeatureSpace(
        np.empty((table.n_rows, 0)),
        FeatureEncoding(tuple(features), is_cosine, table.missing_markers),
        scale,
        tuple(excluded),
    )


def solve_partitions(job: Job, worker_pool: WorkerPool, context: RunContext) -> Result | Check:
    """Solve `job` on `worker_pool`. Constraints are evaluated on the client, and the sum of squares on the workers."""
    assert isinstance(job.table, PartitionedTable)
    encoding = job.features.encoding
    partitions = job.table.select_partition_columns([name for feature in encoding.features for name in feature.columns])
    problem, labels, cluster_stats, round_count = run_distributed_search(
        job.problem, encoding, partitions, worker_pool, context
    )
    job = replace(job, problem=problem)
    evaluation = None if labels is None else evaluate_labels(problem, labels)
    if (
        evaluation is None
        or cluster_stats is None
        or not evaluation.is_valid
        or (evaluation.sizes != cluster_stats.sizes).any()
    ):
        return build_failure(
            job,
            context,
            SolverResult("search", labels),
            check_hard_constraints(job, contract_must_links(problem), context),
        )
    evaluation = replace(
        evaluation,
        centers=cluster_stats.centers,
        cluster_sse=cluster_stats.cluster_sse,
        geometric_cost=float(cluster_stats.cluster_sse.sum()),
    )
    pass_count = round_count + 2  # one pass measures the columns, and one gathers the client's rows
    passes_text = format_count(pass_count, "pass", "passes")
    note = f"read in {format_count(len(partitions), 'part')} by Dask workers, in {passes_text}"
    return build_result(job, context, SolverResult("search", labels, notes=(note,)), evaluation)


def predict_partitions(model: Model, table: PartitionedTable, worker_pool: WorkerPool) -> Prediction:
    """Assign the rows of `table` to the clusters of `model`, with one task per partition."""
    row_ids = model.build_row_ids(table)
    used_names = dict.fromkeys(
        [*model.column_kinds, *(name for feature in model.encoding.features for name in feature.columns)]
    )
    table_names = {
        name: table_name
        for name in used_names
        if model.column_kinds.get(name) != "text" and (table_name := table.find_column_name(name))
    }
    detected = detect_formats(worker_pool, table, list(table_names.values()), model.encoding.missing_markers)
    observed = {name: detected[table_name] for name, table_name in table_names.items() if table_name in detected}
    model = replace(model, formats=reconcile_formats(model.formats, observed))
    arguments = [(partition, model) for partition in table.partitions]
    predictions = worker_pool.map_tasks("assigning", predict_partition, arguments)
    labels, distances, reassigned_counts, warnings = zip(*predictions, strict=True)
    warnings_by_code: dict[str, list[Diagnostic]] = {}
    for warning in dict.fromkeys(itertools.chain.from_iterable(warnings)):
        warnings_by_code.setdefault(warning.code, []).append(warning)
    shown_warnings = tuple(warning for group in warnings_by_code.values() for warning in group[:_MAX_SHOWN_WARNINGS])
    hidden_count = sum(map(len, warnings_by_code.values())) - len(shown_warnings)
    hidden_note = f"other parts of the table gave {format_count(hidden_count, 'more warning')} like these"
    return Prediction(
        table,
        row_ids,
        np.concatenate(labels),
        model.names,
        np.concatenate(distances),
        sum(reassigned_counts),
        shown_warnings,
        (hidden_note,) if hidden_count else (),
    )
