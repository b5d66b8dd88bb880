"""Conversion of constraints to `Fact` records, and their formatting."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from clp.diagnostics.formatting import format_name_list
from clp.problem.conflicts import Fact
from clp.problem.constraints import Links
from clp.problem.definition import build_anchor_links
from clp.problem.job import Job


def build_fact(job: Job, statement: int, line: int | None, is_must_link: bool, nodes: Sequence[int]) -> Fact:
    """Return the fact that `statement` asserts about `nodes`: rows, or a row and the anchor `n_rows + c`."""
    problem = job.problem
    rows = [node for node in nodes if node < problem.n_rows]
    span = problem.get_span(statement, line)
    row_ids = tuple(map(job.row_ids.get_id, rows))
    format_evidence = problem.statements[statement].format_evidence
    evidence = (format_evidence(rows[:2]) or None) if format_evidence else None
    if len(rows) == len(nodes):
        return Fact(span, "together" if is_must_link else "apart", row_ids, None, evidence)
    cluster_name = problem.names[max(nodes) - problem.n_rows]
    return Fact(span, "inside" if is_must_link else "outside", row_ids, cluster_name, evidence)


def build_link_facts(job: Job, links: Links) -> tuple[Fact, ...]:
    """Return one fact for each of `links`, whose endpoints are rows or anchors."""
    columns = links.statements.tolist(), links.lines.tolist(), links.is_must_link.tolist(), links.rows.tolist()
    return tuple(build_fact(job, *link) for link in zip(*columns, strict=True))


def build_label_facts(job: Job, indices: ArrayLike) -> tuple[Fact, ...]:
    """Return one fact for each of `indices` into `job.problem.label_constraints`."""
    return build_link_facts(job, build_anchor_links(job.problem).select_constraints(indices))


def describe_fact(fact: Fact) -> str:
    """Return a verb phrase for `fact`, such as: joins `ann` and `bo` (both have team "red")."""
    if fact.limit_description is not None:
        return fact.limit_description
    rows = format_name_list(fact.rows)
    action = {
        "together": f"joins {rows}",
        "apart": f"separates {rows}",
        "inside": f"puts {rows} in `{fact.cluster}`",
        "outside": f"keeps {rows} out of `{fact.cluster}`",
    }[fact.relation]
    return f"{action} ({fact.evidence})" if fact.evidence else action


def format_fact_lines(facts: Sequence[Fact], max_count: int | None = None) -> list[str]:
    """Return one aligned line per fact. Two or more facts beyond `max_count` are replaced by their count."""
    shown_facts = facts if max_count is None or len(facts) <= max_count + 1 else facts[:max_count]
    locations = [str(fact.place) for fact in shown_facts]
    width = max(map(len, locations), default=0)
    lines = [
        f"{location:<{width}}  {describe_fact(fact)}" for location, fact in zip(locations, shown_facts, strict=True)
    ]
    if len(shown_facts) < len(facts):
        lines.append(f"and {len(facts) - len(shown_facts):,} more")
    return lines
