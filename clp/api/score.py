"""`clp.score`: evaluate an existing clustering."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from clp.api.command_context import CommandContext, build_default_run_options, validate_cluster_count
from clp.api.output_files import OutputFiles, OutputTarget
from clp.pipeline.inputs import RulesSource
from clp.report import json_documents
from clp.results.score import ScoreResult
from clp.runtime.fork_proxy import make_fork_safe
lazy from clp.analysis.scoring.partition import CLUSTER_COLUMN_NAMES, TRUTH_COLUMN_NAMES, read_partition
lazy from clp.analysis.scoring.score import score_partition
lazy from clp.grounding.settings import read_settings


@make_fork_safe
def score(
    data: Any,
    rules: RulesSource,
    clusters: Any,
    *,
    truth: Any = None,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    json: OutputTarget | None = None,
) -> ScoreResult:
    """Evaluate a clustering against the constraints, and against the ground-truth classes in ``truth``.

    ``clusters`` and ``truth`` are each a table of ids and groups (a path or a frame), a label per row, or a
    `Result`. They may have any names and any number of clusters; ``k`` is used only to compute the weight unit.
    """
    k = validate_cluster_count(k)
    outputs = OutputFiles((data, rules, clusters, truth), json=json)
    command = CommandContext(
        build_default_run_options(), outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores}
    )
    program, table = command.read_inputs(data, rules)
    settings = read_settings(program)
    # `clusters` determines the cluster count, so the rules may omit it and may use any number of cluster names.
    grounding_k = k if settings.distance_threshold or settings.outliers else max(table.n_rows, 1)
    if settings.cluster_file is not None:
        grounding_k = None
    job = command.build_job(program, table, grounding_k, must_link, cannot_link)
    with command.timer.time_stage("read"):
        partition = read_partition(job, clusters, CLUSTER_COLUMN_NAMES)
        classes = None if truth is None else read_partition(job, truth, TRUTH_COLUMN_NAMES)
    job = replace(job, warnings=job.warnings + partition.warnings + (classes.warnings if classes else ()))
    with command.timer.time_stage("solve"):
        score_result = score_partition(job, partition, classes, k or settings.fixed_k)
    score_result = replace(score_result, seconds=command.timer.seconds)
    outputs.write_text(
        "json", lambda: json_documents.serialize_document(json_documents.build_score_document(score_result))
    )
    return score_result
