"""`clp.audit`: estimate which constraints are wrong."""

from dataclasses import replace
from threading import Event
from typing import Any

from numpy.typing import ArrayLike

from clp.analysis.auditing.audit_job import audit_job
from clp.api.command_context import CommandContext
from clp.api.output_files import OutputFiles, OutputTarget
from clp.pipeline.inputs import RulesSource
from clp.report.audit_text import build_audit_document
from clp.report.json_documents import serialize_document
from clp.results.audit import Audit
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions
lazy from clp.report.html.page import render_page


@make_fork_safe
def audit(
    data: Any,
    rules: RulesSource = "",
    *,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    output: OutputTarget | None = None,
    json: OutputTarget | None = None,
    report: OutputTarget | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Audit:
    """Estimate the probability that each link, seed and rule is wrong, from the other constraints and the geometry.

    Hard constraints are audited too, so they may be contradictory. ``output`` is the target for a links table with
    the estimated confidences. The other parameters are those of `solve`.
    """
    run_options = RunOptions.from_arguments(seed, threads, time_limit, progress, stop)
    outputs = OutputFiles((data, rules), output=output, json=json, report=report)
    command = CommandContext(run_options, outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores})
    job = command.load_job(data, rules, k, must_link, cannot_link)
    result = command.run_task("auditing", lambda context: audit_job(job, context))
    notes = outputs.write_table(result.to_links_frame()) if "output" in outputs else ()
    result = replace(result, notes=result.notes + notes, seconds=command.timer.seconds)
    outputs.write_text("json", lambda: serialize_document(build_audit_document(result)))
    outputs.write_text("report", lambda: render_page(result))
    return result
