"""The result of `clp.audit`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from clp.diagnostics.errors import Diagnostic, Span
from clp.diagnostics.formatting import format_name_list
from clp.numerics.array_types import Float64Array
from clp.problem.constraints import Links
from clp.results.clustering import Clustering
lazy from clp.report.audit_text import format_audit
lazy from clp.report.notebook import render_notebook_html

_MAX_CONFIDENCE = 0.999  # confidence 1 would make a link hard
_NEUTRAL_CONFIDENCE = 0.5  # equivalent to weight 0
_FLAG_THRESHOLD = 0.5  # at or above this probability, a statement is more likely wrong than right


class Suspect(NamedTuple):
    """A link, seed or rule with its error probability; for a rule, the probability applies to each match."""

    file: str
    line: int | None
    probability: float
    relation: str  # together, apart, inside or outside
    rows: tuple[str, ...]  # row ids; of a statement with several matches, the match most likely to be wrong
    cluster: str | None  # the cluster name, for `inside` and `outside`
    rule: str | None  # the source text, for a rule

    @property
    def span(self) -> Span:
        return Span(self.file, self.line)

    @property
    def description(self) -> str:
        """The constraint on `rows` as text, such as: `ann` and `bo` are together."""
        row_list = format_name_list(self.rows)
        if self.cluster is None:
            return f"{row_list} are {self.relation}"
        return f"{row_list} is {'in' if self.relation == 'inside' else 'not in'} `{self.cluster}`"


class SourceErrorRate(NamedTuple):
    """The estimated error rate of one kind of statement in one table or rules file."""

    file: str
    kind: str  # must-link, cannot-link or seed
    statement_count: int
    error_rate: float


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Clustering):
    """Constraints ranked by error probability, with the reference clustering, which may violate hard constraints."""

    # One per link, seed and rule, by descending probability. Node `n_rows + c` is the name `problem.names[c]`.
    ranked_links: Links
    probabilities: Float64Array  # the error probability of each of `ranked_links`
    link_probabilities: Float64Array  # the error probability of each of `problem.links`
    sources: tuple[SourceErrorRate, ...]
    geometry_agreement: float  # the fraction of constrained rows that belong to their nearest center
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def error_rate(self) -> float:
        """The expected fraction of links, seeds and rules that are wrong."""
        return float(self.probabilities.mean()) if len(self.probabilities) else 0.0

    @property
    def flagged_count(self) -> int:
        """The number of statements that are more likely wrong than right; they lead `suspects`."""
        return int(np.count_nonzero(self.probabilities >= _FLAG_THRESHOLD))

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        """Every link, seed and rule, by descending error probability."""
        return self.list_top_suspects(len(self.ranked_links))

    def list_top_suspects(self, count: int) -> tuple[Suspect, ...]:
        """Return `suspects[:count]` without building the other entries."""
        problem = self.problem
        links = self.ranked_links.select_constraints(slice(count))
        row_ids = pl.Series(self.job.row_ids.to_array())
        first_ids, second_ids = (
            row_ids.gather(np.minimum(nodes, problem.n_rows - 1)).cast(pl.String).to_list() for nodes in links.rows.T
        )
        columns = links.statements, links.lines, links.is_must_link, links.rows[:, 1], self.probabilities[:count]
        records = zip(first_ids, second_ids, *(column.tolist() for column in columns), strict=True)
        suspects = []
        for first_id, second_id, statement_index, table_line, is_must_link, second_node, probability in records:
            statement = problem.statements[statement_index]
            line = table_line if statement.table_file else statement.span.line
            rule = statement.text if statement.kind in ("rule", "label_rule") else None
            if second_node >= problem.n_rows:
                cluster = problem.names[second_node - problem.n_rows]
                relation = "inside" if is_must_link else "outside"
                suspects.append(Suspect(statement.file, line, probability, relation, (first_id,), cluster, rule))
            else:
                relation = "together" if is_must_link else "apart"
                suspects.append(Suspect(statement.file, line, probability, relation, (first_id, second_id), None, rule))
        return tuple(suspects)

    def to_links_frame(self) -> pl.DataFrame:
        """Return the explicit links, in source order, as a table for `links from`.

        A flagged link gets confidence 0.5, which is weight 0. No link becomes hard.
        """
        statements = self.problem.statements
        is_explicit = np.array([statement.kind in ("link", "link_table") for statement in statements], np.bool_)
        link_mask = is_explicit[self.problem.links.statements]
        links = self.problem.links.select_constraints(link_mask)
        probabilities = self.link_probabilities[link_mask]
        row_ids = pl.Series(self.job.row_ids.to_array())
        files = pl.Series([statement.file for statement in statements], dtype=pl.String)
        return pl.DataFrame(
            {
                "a": row_ids.gather(links.rows[:, 0]),
                "b": row_ids.gather(links.rows[:, 1]),
                "link": pl.Series(["cannot", "must"]).gather(links.is_must_link.astype(np.int32)),
                "confidence": np.clip(1 - probabilities, _NEUTRAL_CONFIDENCE, _MAX_CONFIDENCE).round(3),
                "probability_wrong": probabilities.round(3),
                "file": files.gather(links.statements),
                "line": links.lines,
            }
        )

    def _repr_html_(self) -> str:
        return render_notebook_html(format_audit(self), self.warnings)

    def __repr__(self) -> str:
        total_count = len(self.ranked_links)
        return f"<Audit: {self.flagged_count:,} of {total_count:,} flagged, about {self.error_rate:.1%} wrong>"
