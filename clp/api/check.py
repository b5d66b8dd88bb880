"""`clp.check`: test the hard constraints for feasibility without clustering."""

from threading import Event
from typing import Any

from numpy.typing import ArrayLike

from clp.api.command_context import CommandContext
from clp.api.output_files import OutputFiles, OutputTarget, write_check_outputs
from clp.pipeline.inputs import RulesSource
from clp.pipeline.solve import check_job
from clp.results.check import Check
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions


@make_fork_safe
def check(
    data: Any,
    rules: RulesSource = "",
    *,
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    json: OutputTarget | None = None,
    report: OutputTarget | None = None,
    graph: OutputTarget | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Check:
    """Find conflicts among the hard constraints without clustering, and report what each rule matches.

    A conflict is returned, not raised: see ``status`` and ``conflicts``. ``graph`` is the target for the constraint
    graph as GraphML. The other parameters are those of `solve`.
    """
    run_options = RunOptions.from_arguments(seed, threads, time_limit, progress, stop)
    outputs = OutputFiles((data, rules), json=json, report=report, graph=graph)
    command = CommandContext(run_options, outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores})
    job = command.load_job(data, rules, k, must_link, cannot_link)
    check_result = command.run_task("checking", lambda context: check_job(job, context))
    return write_check_outputs(check_result, command.timer, outputs)
