"""Facts and headlines of conflicts that involve global constraints."""

from collections.abc import Sequence

from clp.conflicts.hard_constraints import Core
from clp.diagnostics.formatting import format_count, format_name_list
from clp.problem.conflicts import Fact
from clp.problem.job import Job


def build_global_facts(job: Job, core: Core) -> tuple[Fact, ...]:
    """Return one fact per part of each global constraint of `core`. Parts that read the same are listed once."""
    facts = []
    for constraint in core.global_constraints:
        statement = job.problem.statements[constraint.statement]
        for index in range(constraint.fact_count):
            row_ids = tuple(map(job.row_ids.get_id, constraint.get_fact_rows(index)))
            subject = f" for {format_name_list(row_ids)}" if row_ids else ""
            description = f"requires `{' '.join(statement.text.split())}`{subject}"
            facts.append(Fact(statement.span, "statement", row_ids, limit_description=description))
    return tuple(dict.fromkeys(facts))


def format_global_headline(
    job: Job, core: Core, facts: Sequence[Fact], row_ids: Sequence[str], cluster_count_text: str
) -> str:
    """Return the headline for the `facts` of `core`, which mention `row_ids`."""
    has_one_source = len({fact.place for fact in facts}) == 1
    subject = "this statement" if has_one_source else "these statements"
    scope = f" for {format_name_list(row_ids)}" if row_ids else ""
    explanation = f": {core.explanation}" if core.explanation else ""
    rows = format_count(job.problem.n_rows, "row")
    return f"no partition of the {rows} into {cluster_count_text} satisfies {subject}{scope}{explanation}"
