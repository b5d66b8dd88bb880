"""The text summary of `clp check`."""

from typing import TYPE_CHECKING

from clp.diagnostics.formatting import format_count, format_name_list
from clp.report.result_text import format_feature_lines
from clp.report.text_layout import align_columns, join_sections, truncate_text

if TYPE_CHECKING:
    from clp.results.check import Check

_MAX_SHOWN_RULES = 50


def format_check(check: Check) -> str:
    """Return the status, rule matches and features. Conflicts are reported separately, as diagnostics."""
    headline = f"{check.status}: {format_check_headline(check)}"
    return join_sections([headline], _format_rule_lines(check), format_feature_lines(check.job))


def format_check_headline(check: Check) -> str:
    """Return a one-line description of `check.status`."""
    if check.status == "infeasible":
        return f"{format_count(len(check.conflicts), 'conflict')} in the hard constraints"
    problem = check.job.problem
    if problem.distance_threshold is not None:
        clusters = "clusters"
    elif check.job.count_objective and check.job.has_cluster_table:
        clusters = f"at most {format_count(problem.k, 'cluster')}"
    elif check.job.k_range:
        clusters = "{} to {} clusters".format(*check.job.k_range)
    else:
        clusters = format_count(problem.k, "cluster")
    partition = f"partition of the {format_count(problem.n_rows, 'row')} into {clusters}"
    if check.status == "feasible":
        return f"some {partition} satisfies all hard constraints"
    return f"no {partition} was found, nor a proof that there is none"


def _format_rule_lines(check: Check) -> list[str]:
    rows = []
    for stats, rule in zip(check.job.rule_stats[:_MAX_SHOWN_RULES], check.rules, strict=False):
        statement = check.job.problem.statements[stats.statement]
        matches = format_count(rule.row_count, "row")
        if statement.kind == "rule":
            matches += f", {format_count(rule.pair_count, 'pair')}"
        if rule.example:
            matches += f"; for example {format_name_list(rule.example)}"
        if rule.evidence:
            matches += f" ({truncate_text(rule.evidence, 100)})"
        rows += [(str(statement.span), truncate_text(statement.text, 90)), ("", matches)]
    lines = ["rules:", *align_columns(rows)] if rows else []
    if (omitted_count := len(check.job.rule_stats) - _MAX_SHOWN_RULES) > 0:
        lines.append(f"  and {omitted_count:,} more, which `--json` lists")
    return lines
