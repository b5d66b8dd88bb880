"""`clp.solve`: cluster a table under constraints."""

from dataclasses import replace
from threading import Event
from typing import Any

from numpy.typing import ArrayLike

from clp.api.command_context import CommandContext, resolve_time_limit
from clp.api.output_files import OutputFiles, OutputTarget, raise_failure, write_check_outputs
from clp.pipeline.inputs import RulesSource
from clp.pipeline.solve import solve_job
from clp.problem.job import Job
from clp.report import json_documents
from clp.results.check import Check
from clp.results.clustering import Result
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions
lazy from clp.analysis.scoring.partition import CLUSTER_COLUMN_NAMES, read_partition
lazy from clp.analysis.scoring.score import raise_unlabeled_rows_error
lazy from clp.api.distributed import solve_distributed
lazy from clp.distributed.validation import validate_distributed_options
lazy from clp.prediction.model_builder import validate_model_support
lazy from clp.prediction.serialization import serialize_model
lazy from clp.problem.partition import Partition
lazy from clp.report.html.page import render_page
lazy from clp.results.probabilities import validate_has_probabilities


@make_fork_safe
def solve(
    data: Any,
    rules: RulesSource = "",
    *,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    method: str = "auto",
    relax: bool = False,
    start: Any = None,
    scheduler: Any = None,
    output: OutputTarget | None = None,
    save: OutputTarget | None = None,
    keep_columns: bool = False,
    confidence: bool = False,
    json: OutputTarget | None = None,
    report: OutputTarget | None = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Result:
    """Cluster a table, satisfying all hard constraints and optimizing the objective.

    Parameters
    ----------
    data : path, pandas or polars frame, NumPy or SciPy sparse array, or mapping of columns
    rules : path, name ending in ``.clp``, or program text
    k : the number of clusters, overriding ``clusters`` in the rules
    must_link, cannot_link : hard links as pairs of zero-based row positions, shape (links, 2)
    seeds : a cluster name per row (None, NaN or -1 if unknown), a mapping from row id to name, or a seeds table
    links : a frame like a links table, with row ids in ``a`` and ``b``, and ``must`` or ``cannot`` in ``link``
    scores : a frame of match probabilities, like the file of ``scores from``
    method : ``auto``, ``search``, ``exact``, ``cpsat``, or a published algorithm
    relax : resolve a contradiction by removing few hard links and seeds, listed in ``Result.relaxed``
    start : a warm start (a `Result`, a table or its path), whose cluster names are preserved
    output, json, report : targets for the clusters, the JSON and the HTML page; paths or open binary files
    scheduler : ``local``, an address or a Dask client, whose workers read partitions of the Parquet files at ``data``
    save : the target for a model that `predict` can load
    keep_columns : write all of the data's columns to ``output``
    confidence : write each row's probability of its cluster to ``output``
    effort : multiplies the default work; 0.1 is a draft and 10 is thorough
    time_limit : seconds after reading the input; none by default, and 60 for ``exact`` and ``cpsat``
    seed, threads : the result depends on the seed, and never on the number of threads
    progress : called, from any thread, with an activity and the completed fraction or None
    stop : an event that, when set, ends the run early with the best clustering so far

    Raises
    ------
    InputError
        The data, the rules or an option is invalid.
    Contradiction
        The hard constraints are proven infeasible.
    NoSolution
        Neither a feasible clustering nor a proof of infeasibility was found.
    """
    run_options = RunOptions.from_arguments(
        seed, threads, resolve_time_limit(method, time_limit), progress, stop, effort
    )
    outputs = OutputFiles((data, rules, start), output=output, save=save, json=json, report=report)
    command = CommandContext(run_options, outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores})
    if scheduler is None:
        job = command.load_job(data, rules, k, must_link, cannot_link)
        outputs.select_shapes(job.table, job.location_names)
        if "save" in outputs:
            validate_model_support(job)
        if confidence:
            validate_has_probabilities(job.problem)
        with command.timer.time_stage("read"):
            warm_start = None if start is None else _read_warm_start(job, start)
        result = command.run_task("solving", lambda context: solve_job(job, context, method, relax, warm_start))
    else:
        validate_distributed_options(
            method, relax=relax, start=start, keep_columns=keep_columns, report=report, confidence=confidence
        )
        result = solve_distributed(command, data, rules, k, must_link, cannot_link, scheduler)
    if isinstance(result, Check):
        raise_failure(write_check_outputs(result, command.timer, outputs))
    notes: tuple[str, ...] = ()
    if "output" in outputs:
        frame = result.to_frame(keep_columns, confidence)
        notes = outputs.write_clusters(frame, result.job.table, result.job.row_ids, keep_columns, result)
    result = replace(result, notes=result.notes + notes, seconds=command.timer.seconds)
    outputs.write_text("json", lambda: json_documents.serialize_document(json_documents.build_result_document(result)))
    outputs.write_text("report", lambda: render_page(result))
    outputs.write_text("save", lambda: serialize_model(result))
    return result


def _read_warm_start(job: Job, start: Any) -> Partition:
    """Return the partition in `start`. Raises `InputError` if it labels no row of `job`."""
    warm_start = read_partition(job, start, CLUSTER_COLUMN_NAMES, allow_unknown_rows=True)
    if (warm_start.labels < 0).all():
        raise_unlabeled_rows_error(job, warm_start)
    return warm_start
