"""`clp.compile`: fill the kernel cache ahead of time."""

import subprocess
import sys

from clp.diagnostics.errors import ClpError
from clp.runtime.context import RunContext
from clp.runtime.run_options import ProgressCallback, RunOptions

# The functions of `clp.api.compile_jobs`, slowest first. Each compiles mostly different kernels.
_JOB_GROUPS = ("run_annealing_jobs", "run_search_jobs", "run_linkage_jobs", "run_free_k_jobs", "run_proof_jobs")


def compile(*, threads: int | None = None, progress: ProgressCallback | None = None) -> None:
    """Compile the kernels of every method into the cache, by solving small generated jobs.

    Parameters
    ----------
    threads : the number of processes that compile at once; by default one per core
    progress : called, from any thread, with an activity and the completed fraction
    """
    context = RunOptions.from_arguments(0, threads, None, progress, None).context
    context.map_items(lambda group: _run_job_group(group, context), _JOB_GROUPS)


def _run_job_group(group: str, context: RunContext) -> None:
    """Run `group` in a new process, because numba compiles under a process-wide lock."""
    context.report_progress("compiling", _JOB_GROUPS.index(group) / len(_JOB_GROUPS))
    code = f"import sys; sys.path[:] = {[*map(str, sys.path)]!r}; from clp.api.compile_jobs import {group}; {group}()"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    if process.returncode:
        raise ClpError(f"{group} ended with exit code {process.returncode}:\n{process.stderr}")
