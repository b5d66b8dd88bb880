"""The report sections on statement costs, removed constraints, suspects and rule matches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clp.diagnostics.formatting import format_count, format_name_list
from clp.problem.conflicts import Fact
from clp.problem.facts import describe_fact
from clp.report.audit_text import MIN_REPORTED_PROBABILITY, compute_file_error_rates, format_probability
from clp.report.html.markup import (
    HtmlContent,
    Markup,
    render_bar,
    render_collapsible_table,
    render_message,
    render_note,
    render_omitted_count,
    render_section,
    render_source,
    render_span,
    render_tag,
)
from clp.report.text_layout import format_short_number

if TYPE_CHECKING:
    from clp.results.audit import Audit
    from clp.results.check import Check
    from clp.results.clustering import Clustering

_MAX_SHOWN_ROWS = 100
_NOUN_OF_KIND = {"link": "pair", "rule": "pair", "link_table": "link", "limit": "cluster"}


def render_statement_costs(clustering: Clustering) -> Markup:
    """Return the section that lists the statements by descending cost, hard violations first."""
    problem, evaluation = clustering.problem, clustering.evaluation
    hard_counts, penalties = evaluation.hard_violation_counts, evaluation.statement_penalties
    violation_counts = hard_counts + evaluation.soft_violation_counts
    constraint_counts = _count_constraints(clustering)
    rows: list[Sequence[HtmlContent]] = []
    for index in np.lexsort((-violation_counts, -penalties, -hard_counts))[:_MAX_SHOWN_ROWS].tolist():
        statement = problem.statements[index]
        status: HtmlContent = "" if violation_counts[index] else "satisfied"
        if cost := float(penalties[index]):
            status = render_bar(cost / penalties.max(), format_short_number(cost))
        if hard_counts[index]:
            status = render_tag("b", f"{hard_counts[index]:,} hard", class_="violation"), status
        total = format_count(constraint_counts[index], _NOUN_OF_KIND.get(statement.kind, "row"))
        rows.append(
            (render_span(statement.span), render_source(statement.text), total, f"{violation_counts[index]:,}", status)
        )
    unit_note = None
    if problem.unit is not None and problem.has_soft_constraints:
        unit_note = render_note(f"Weight 1 costs {format_short_number(problem.unit)}.")
    table = render_collapsible_table(
        ("location", "statement", "applies to", "violated", "cost"), rows, right_aligned=(2, 3, 4)
    )
    omitted_note = render_omitted_count(len(problem.statements) - len(rows), ", with equal or lower cost")
    return render_section("Cost per statement", unit_note, table, omitted_note)


def _count_constraints(clustering: Clustering) -> list[int]:
    """Return the number of pairs, rows or clusters that each statement constrains."""
    problem = clustering.problem
    counts = np.bincount(problem.links.statements, minlength=len(problem.statements))
    counts += np.bincount(problem.label_constraints.statements, minlength=len(problem.statements))
    for stats in clustering.job.rule_stats:
        counts[stats.statement] = stats.pair_count or stats.row_count
    for groups in problem.group_constraints:
        if problem.statements[groups.statement].kind == "link":
            counts[groups.statement] = (groups.sets.sizes * (groups.sets.sizes - 1)).sum() // 2
    for limit in problem.limits:
        counts[limit.statement] = clustering.k if limit.cluster is None else 1
    return counts.tolist()


def render_removed_constraints(facts: Sequence[Fact], is_proven_minimum: bool) -> Markup:
    """Return the section on the `facts` that relaxation removed."""
    rows = [(render_span(fact.place), render_message(describe_fact(fact))) for fact in facts[:_MAX_SHOWN_ROWS]]
    minimality = "no smaller set suffices" if is_proven_minimum else "a smaller set may suffice"
    note = render_note(f"The hard constraints that `--relax` removed; {minimality}.")
    table = render_collapsible_table(("location", "constraint"), rows)
    return render_section("Removed constraints", note, table, render_omitted_count(len(facts) - len(rows)))


def render_suspects(audit: Audit) -> Markup:
    """Return the section with the error rate per file and the top suspects."""
    flagged_count = audit.flagged_count
    rows: list[Sequence[HtmlContent]] = []
    for rank, suspect in enumerate(audit.list_top_suspects(_MAX_SHOWN_ROWS)):
        if suspect.probability < MIN_REPORTED_PROBABILITY:
            continue
        description: HtmlContent = render_message(suspect.description)
        if suspect.rule:
            example = render_note(f"The probability per match; most probable error: {suspect.description}")
            description = render_source(suspect.rule), example
        color = "var(--error)" if rank < flagged_count else "var(--accent)"
        bar = render_bar(suspect.probability, format_probability(suspect.probability), color)
        rows.append((bar, render_span(suspect.span), description))
    file_rows = [
        (render_bar(error_rate, f"{error_rate:.1%}"), render_span(file), breakdown)
        for file, error_rate, breakdown in compute_file_error_rates(audit)[:_MAX_SHOWN_ROWS]
    ]
    empty_note = render_note(f"No statement has an error probability of {MIN_REPORTED_PROBABILITY:.0%} or more.")
    return render_section(
        "Suspects",
        render_collapsible_table(("error rate", "source", "by kind"), file_rows) if file_rows else None,
        render_collapsible_table(("error probability", "location", "constraint"), rows) if rows else empty_note,
        render_omitted_count(flagged_count - len(rows), " at 50% or more, which `--json` lists"),
    )


def render_rules(check: Check) -> Markup:
    """Return the section with each rule's match counts and an example match."""
    rows = []
    for stats, rule in zip(check.job.rule_stats[:_MAX_SHOWN_ROWS], check.rules, strict=False):
        statement = check.job.problem.statements[stats.statement]
        example = render_message(format_name_list(rule.example) + (f" ({rule.evidence})" if rule.evidence else ""))
        pairs = f"{rule.pair_count:,}" if statement.kind == "rule" else ""
        rows.append((render_span(statement.span), render_source(statement.text), f"{rule.row_count:,}", pairs, example))
    table = render_collapsible_table(("location", "rule", "rows", "pairs", "example"), rows, right_aligned=(2, 3))
    return render_section("Rules", table, render_omitted_count(len(check.job.rule_stats) - len(rows)))
