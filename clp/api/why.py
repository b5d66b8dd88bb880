"""`clp.why`: explain the cluster of one row, or the relation between two rows."""

from dataclasses import replace
from threading import Event
from typing import Any

from numpy.typing import ArrayLike

from clp.analysis.explanation.explain_rows import explain_rows, resolve_row_ids
from clp.api.command_context import CommandContext, resolve_time_limit
from clp.api.output_files import OutputFiles, OutputTarget, raise_failure, write_check_outputs
from clp.api.score import score
from clp.diagnostics import raise_input_error
from clp.pipeline.inputs import RulesSource
from clp.pipeline.solve import solve_job
from clp.report.explanation_text import build_explanation_document
from clp.report.json_documents import serialize_document
from clp.results.check import Check
from clp.results.clustering import Clustering
from clp.results.explanation import Explanation
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions


@make_fork_safe
def why(
    data: Any,
    rules: RulesSource,
    a: str | int,
    b: str | int | None = None,
    *,
    clusters: Any = None,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    method: str = "auto",
    relax: bool = False,
    json: OutputTarget | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Explanation:
    """Explain why row ``a`` is in its cluster, or why ``a`` and ``b`` are in the same or different clusters.

    Rows are identified as in the rules: by id, or by number if the data has no ids. The clustering is ``clusters``
    (a table of ids and clusters, a label per row, or a `Result`), or by default the one that `solve` returns for the
    same parameters. Raises the exceptions of `solve`.
    """
    run_options = RunOptions.from_arguments(seed, threads, resolve_time_limit(method, time_limit), progress, stop)
    outputs = OutputFiles((data, rules, clusters), json=json)
    command = CommandContext(run_options, outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores})
    row_ids = [str(row_id) for row_id in (a, b) if row_id is not None]
    clustering: Clustering | Check
    if clusters is None:
        job = command.load_job(data, rules, k, must_link, cannot_link)
        rows = resolve_row_ids(job, row_ids)
        clustering = command.run_task("solving", lambda context: solve_job(job, context, method, relax))
        if isinstance(clustering, Check):
            raise_failure(write_check_outputs(clustering, command.timer, outputs))
    else:
        if relax or method != "auto":
            message = f"`--{'relax' if relax else 'method'}` is for solving, but `--clusters` gives the clustering"
            raise_input_error("E595", message, help="remove one of the two options")
        with command.timer.time_stage("read"):
            clustering = score(
                data,
                rules,
                clusters,
                k=k,
                must_link=must_link,
                cannot_link=cannot_link,
                seeds=seeds,
                links=links,
                scores=scores,
            )
        outputs.protect_inputs(clustering.job.input_paths)
        rows = resolve_row_ids(clustering.job, row_ids)
    with command.timer.time_stage("solve"):
        explanation = explain_rows(clustering, rows)
    explanation = replace(explanation, seconds=command.timer.seconds)
    outputs.write_text("json", lambda: serialize_document(build_explanation_document(explanation)))
    return explanation
