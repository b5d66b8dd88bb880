"""The feasibility check of the constraints together with the answers."""

from dataclasses import replace

from clp.conflicts.check import check_hard_constraints, find_quick_conflicts
from clp.diagnostics.errors import Diagnostic
from clp.graph.contraction import contract_must_links
from clp.problem.conflicts import Conflict
from clp.problem.job import Job
from clp.runtime.context import RunContext

_MAX_SEARCHED_ROWS = 2000  # beyond it, limits are checked by counting only, to keep the latency of a query low


def find_answer_conflicts(job: Job, context: RunContext) -> tuple[Conflict, ...]:
    """Return the conflicts among the hard constraints of `job`, which include the answers."""
    problem = job.problem
    if (problem.limits or problem.global_constraints) and problem.n_rows > _MAX_SEARCHED_ROWS:
        if conflicts := find_quick_conflicts(job, contract_must_links(problem), context):
            return conflicts
        job = replace(job, problem=replace(problem, limits=(), global_constraints=()))
    return check_hard_constraints(job, contract_must_links(job.problem), context).conflicts


def build_conflict_warning(subject: str, conflict: Conflict) -> Diagnostic:
    """Return W721 for the answer about the rows `subject`, which `conflict` rules out."""
    message = f"the answer about {subject} contradicts the hard constraints, so it counts as unknown"
    return Diagnostic("W721", message, None, (conflict.diagnostic.message, *conflict.diagnostic.notes))
