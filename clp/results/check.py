"""The result of `clp.check`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.problem.conflicts import Conflict
from clp.problem.job import Job
lazy from clp.report.check_text import format_check
lazy from clp.report.notebook import render_notebook_html


class RuleMatchSummary(NamedTuple):
    """The match counts of one rule, with an example."""

    file: str
    line: int | None
    row_count: int
    pair_count: int
    example: tuple[str, ...]  # the ids of one matching pair or row
    evidence: str | None  # the cells that made the rule match `example`


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """Whether any clustering satisfies all hard constraints."""

    job: Job
    status: Literal["feasible", "infeasible", "unknown"]
    conflicts: tuple[Conflict, ...] = ()
    unknown_reason: Diagnostic | None = None
    method: str | None = None  # the method that found no solution, if this is the result of a solve
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.job.warnings

    @property
    def rules(self) -> tuple[RuleMatchSummary, ...]:
        """One summary per entry of `job.rule_stats`."""
        summaries = []
        for stats in self.job.rule_stats:
            statement = self.job.problem.statements[stats.statement]
            example = tuple(map(self.job.row_ids.get_id, stats.example))
            evidence = statement.format_evidence(stats.example) if example and statement.format_evidence else None
            span = statement.span
            summaries.append(
                RuleMatchSummary(span.file, span.line, stats.row_count, stats.pair_count, example, evidence or None)
            )
        return tuple(summaries)

    def _repr_html_(self) -> str:
        return render_notebook_html(format_check(self), self.warnings)

    def __repr__(self) -> str:
        return f"<Check {self.status}: {format_count(len(self.conflicts), 'conflict')}>"
