"""The Dask execution of `solve` and `predict`, used when `scheduler` is given."""

import importlib.util
import os
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from clp.api.command_context import CommandContext, build_default_run_options, validate_cluster_count
from clp.api.output_files import OutputFiles
from clp.dataset.feature_encoding import FeatureSpace
from clp.diagnostics import raise_input_error
from clp.diagnostics.errors import NoSolution
from clp.distributed.validation import validate_distributed_statements
from clp.pipeline.inputs import RulesSource, parse_rules
from clp.results.check import Check
from clp.results.clustering import Result
from clp.results.fitted_model import Model
from clp.results.prediction import Prediction
from clp.runtime.context import ContextExpiredError, describe_expiry
from clp.runtime.run_options import READING_ACTIVITY
lazy from clp.distributed.client import connect_workers
lazy from clp.distributed.partitions import PartitionedTable
lazy from clp.distributed.solve import fit_partitioned_features, predict_partitions, solve_partitions


def solve_distributed(
    command: CommandContext,
    data: Any,
    rules: RulesSource,
    k: int | None,
    must_link: ArrayLike | None,
    cannot_link: ArrayLike | None,
    scheduler: Any,
) -> Result | Check:
    """Cluster the Parquet files at `data` on the workers of `scheduler`. Returns a `Check` on failure."""
    run_options = command.run_options
    k = validate_cluster_count(k)
    run_options.report_progress(READING_ACTIVITY, None)
    program = parse_rules(rules, command.timer)
    validate_distributed_statements(program, k)
    with command.timer.time_stage("read"):
        table = _open_partitioned_table(data, command.outputs)

    def report_reading(activity: str, fraction_done: float | None) -> None:
        run_options.report_progress(READING_ACTIVITY, fraction_done)

    with connect_workers(scheduler, run_options.thread_count, report_reading, run_options.time_limit) as worker_pool:
        reading_pool = replace(worker_pool, context=run_options.context)

        def fit_features(*arguments: Any, **options: Any) -> FeatureSpace:
            try:
                return fit_partitioned_features(reading_pool, *arguments, **options)
            except ContextExpiredError:
                raise NoSolution(describe_expiry(run_options.context)) from None

        job = command.build_job(program, table, k, must_link, cannot_link, fit_features)
        solving_pool = replace(reading_pool, report_progress=run_options.report_progress)
        return command.run_task("solving", lambda context: solve_partitions(job, solving_pool, context))


def predict_distributed(model: Model, data: Any, scheduler: Any, outputs: OutputFiles) -> Prediction:
    """Assign the rows of the Parquet files at `data` to the clusters of `model` on the workers of `scheduler`."""
    table = _open_partitioned_table(data, outputs)
    run_options = build_default_run_options()
    with connect_workers(scheduler, run_options.thread_count, run_options.report_progress) as worker_pool:
        return predict_partitions(model, table, worker_pool)


def _open_partitioned_table(data: Any, outputs: OutputFiles) -> Any:
    """Return the `PartitionedTable` at the path `data`, and protect its files from `outputs`."""
    if not all(map(importlib.util.find_spec, ("distributed", "pyarrow"))):
        help_text = 'in clp\'s source directory, run `pip install ".[dask]"`'
        raise_input_error("E809", "`--scheduler` needs the extra `dask`, which is not installed", help=help_text)
    if not isinstance(data, str | os.PathLike):
        message = f"with a scheduler, `data` must be the path of Parquet files, got {type(data).__name__}"
        raise_input_error("E503", message)
    table = PartitionedTable(data)
    outputs.protect_inputs(table.files)
    return table
