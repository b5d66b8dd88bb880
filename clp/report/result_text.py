"""The text summary of a clustering. Its length is bounded for any number of clusters, features and violations."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clp.dataset.feature_encoding import ExcludedColumn, Feature
from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import Evaluation
from clp.evaluation.limits import find_limit_extremes
from clp.problem.cluster_count import CountResult
from clp.problem.constraints import HARD, Statement
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.job import Job, RuleMatchStats
from clp.report.global_loads import describe_global_amounts
from clp.report.text_layout import (
    align_columns,
    format_number,
    format_short_number,
    join_sections,
    join_truncated,
    truncate_text,
)

if TYPE_CHECKING:
    from clp.results.clustering import Clustering, Result
    from clp.results.row_move import RowMove

_MAX_SHOWN_CLUSTERS = 20
_MAX_SHOWN_MOVES = 10
_MAX_SHOWN_STATEMENTS = 12
_MAX_SHOWN_LINE_NUMBERS = 5
_EXCLUSION_LINE_WIDTH = 86
_OBJECTIVE_NAMES = {
    "variance": "sse",
    "diversity": "sse",
    "medoids": "distance to medoids",
    "diameter": "diameter",
    "split": "split",
}
_PLURAL_OF_KIND = {
    "number": "numbers",
    "log": "logarithms",
    "date": "dates",
    "ordinal": "ordinals",
    "category": "categories",
    "tags": "tags",
    "location": "locations",
    "text": "texts",
}


def format_result(result: Result) -> str:
    """Return the summary of `result`: status, clusters, features and constraints."""
    duration = f", {result.seconds['total']:.2f} s" if result.seconds else ""
    header = [
        f"{result.status}: {format_clustering_size(result)} (method {result.method}{duration})",
        *(format_count_lines(result.cluster_count) if result.cluster_count else ()),
        f"  {format_objective(result)}",
    ]
    if result.bound is not None and result.gap is not None:
        bound_kind = "lower" if result.upper_bound is None else "upper"
        header.append(f"  proven {bound_kind} bound {format_number(result.bound)}, gap {result.gap:.3%}")
    learning_notes = result.job.learned.notes if result.job.learned else ()
    header += [f"  {note}" for note in (*learning_notes, *result.notes)]
    header += [f"  {line}" for line in format_move_lines(result.moved, "the outliers")]
    constraint_lines = format_constraint_lines(result, len(result.relaxed))
    return join_sections(header, format_cluster_lines(result), format_feature_lines(result.job), constraint_lines)


def format_count_lines(count: CountResult) -> list[str]:
    """Return the number or cost of the clusters in use with its bound, and the unused clusters."""
    subject = "cluster count" if count.cost_attribute is None else f"total {truncate_text(count.cost_attribute, 40)}"
    if count.is_proven_optimal:
        proof = f"proven {'maximum' if count.is_maximized else 'minimum'}"
    else:
        proof = f"proven {'upper' if count.is_maximized else 'lower'} bound {count.bound:,.15g}"
    lines = [f"  {subject} {count.value:,.15g}, {proof}"]
    if count.unused_names:
        lines.append(f"  unused: {join_truncated([truncate_text(name, 30) for name in count.unused_names], 80)}")
    return lines


def format_move_lines(moves: Sequence[RowMove], default_target: str) -> list[str]:
    """Return a line for each of the first `moves`. `default_target` describes a target that has no name."""
    lines = []
    for row, source, target in moves[:_MAX_SHOWN_MOVES]:
        source_text = "the outliers" if source is None else f"`{source}`"
        target_text = default_target if target is None else f"`{target}`"
        lines.append(f"  `{row}` from {source_text} to {target_text}")
    if len(moves) > _MAX_SHOWN_MOVES:
        lines.append(f"  and {format_count(len(moves) - _MAX_SHOWN_MOVES, 'more row')}, which `--json` lists")
    return lines


def format_clustering_size(clustering: Clustering) -> str:
    """Return the row and cluster counts, and the outlier count if the problem allows outliers."""
    assigned_count = int(clustering.evaluation.sizes.sum())
    text = f"{format_count(assigned_count, 'row')} in {format_count(clustering.k, 'cluster')}"
    if clustering.problem.max_outliers:
        text += f", and {format_count(len(clustering.labels) - assigned_count, 'outlier')}"
    return text


def format_objective(clustering: Clustering) -> str:
    """Return the objective value as a sum of its terms."""
    problem, evaluation = clustering.problem, clustering.evaluation
    if problem.objective == "penalty":
        return f"penalty {format_number(evaluation.penalty)}"
    terms = [f"{_OBJECTIVE_NAMES[problem.objective]} {format_number(evaluation.geometric_cost)}"]
    unit_text = ""
    if problem.distance_threshold is not None:
        terms.append(f"clusters {format_number(evaluation.cluster_count_cost)}")
    if problem.unit is not None and problem.has_soft_constraints:
        terms.append(f"penalty {format_number(evaluation.penalty)}")
        unit_text = f"; weight 1 costs {format_short_number(problem.unit)}"
    if len(terms) == 1:
        return terms[0]
    operator = " - " if problem.is_maximized else " + "
    return f"objective {format_number(evaluation.objective)} = {operator.join(terms)}{unit_text}"


def format_cluster_lines(clustering: Clustering) -> list[str]:
    """Return a table of the size, exemplar and description of each cluster, or of the largest if there are many."""
    sizes, describer = clustering.evaluation.sizes, clustering.describer
    if len(sizes) <= _MAX_SHOWN_CLUSTERS:
        order, row_count = np.arange(len(sizes)), len(sizes)
    else:
        order, row_count = np.argsort(-sizes, kind="stable"), _MAX_SHOWN_CLUSTERS // 2
    rows = [("cluster", "rows", "exemplar", "description")]
    for cluster in order[:row_count].tolist():
        exemplar = truncate_text("".join(describer.list_exemplars(cluster)[:1]), 20)
        name = truncate_text(clustering.names[cluster], 30)
        rows.append((name, f"{sizes[cluster]:,}", exemplar, describer.describe_cluster(cluster)))
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    lines = align_columns(list(zip(*columns, strict=True)), right_aligned=[1], indent="")
    omitted_sizes = sizes[order[row_count:]]
    if len(omitted_sizes):
        min_size, max_size = int(omitted_sizes.min()), int(omitted_sizes.max())
        range_start = f"{min_size:,} to " if min_size < max_size else ""
        lines.append(f"and {len(omitted_sizes):,} more, of {range_start}{format_count(max_size, 'row')} each")
    return lines


def format_feature_lines(job: Job) -> list[str]:
    """Return the features by kind, the excluded columns with their reasons, and the imputed value counts."""
    if job.problem.distances is not None:
        return ["features: none, since the distances are given"]
    if job.problem.objective == "penalty":
        return ["features: none"]
    features = job.features
    rows = []
    for kind, plural in _PLURAL_OF_KIND.items():
        if names := [_format_feature_name(feature) for feature in features.fitted_features if feature.kind == kind]:
            rows.append((plural, join_truncated(names, 80)))
    for index, line in enumerate(_format_exclusions(features.excluded_columns)):
        rows.append(("" if index else "excluded", line))
    if imputed_features := [feature for feature in features.fitted_features if feature.missing_count]:
        imputed_features.sort(key=lambda feature: -feature.missing_count)
        counts = [f"{truncate_text(feature.name, 40)} ({feature.missing_count:,})" for feature in imputed_features]
        total = format_count(sum(feature.missing_count for feature in imputed_features), "missing value")
        rows.append(("imputed", f"{total} with the mean, in {join_truncated(counts, 50)}"))
    if job.problem.fixed_centers is not None:
        fixed_count = np.count_nonzero(mark_fixed_clusters(job.problem.fixed_centers, job.problem.k))
        rows.append(("centers", f"fixed for {fixed_count:,} of {format_count(job.problem.k, 'cluster')}"))
    scaling = {"standard": "standardized", "none": "unscaled", "l2": "L2-normalized"}[features.scale]
    metric = ", by cosine" if features.encoding.is_cosine and features.scale != "l2" else ""
    return [f"features: {len(features.fitted_features):,}, {scaling}{metric}", *align_columns(rows)]


def _format_exclusions(excluded_columns: Sequence[ExcludedColumn]) -> list[str]:
    """Return the excluded columns grouped by reason. Inferred exclusions are listed in full; others are truncated."""
    names_by_reason: dict[tuple[str, bool], list[str]] = {}
    for exclusion in excluded_columns:
        names = names_by_reason.setdefault((exclusion.reason, exclusion.is_inferred), [])
        names.append(truncate_text(exclusion.column, 40))
    lines = []
    for (reason, is_inferred), names in names_by_reason.items():
        if is_inferred:
            lines += textwrap.wrap(f"{', '.join(names)}: {reason}", _EXCLUSION_LINE_WIDTH, break_on_hyphens=False)
        else:
            lines.append(f"{join_truncated(names, 50)}: {reason}")
    return lines


def _format_feature_name(feature: Feature) -> str:
    multiplier = f" * {feature.multiplier:g}" if feature.multiplier != 1 else ""
    noun = "term" if feature.kind == "text" else "value"
    level_count = f" ({format_count(len(feature.levels), noun)})" if feature.levels else ""
    return truncate_text(feature.name, 40) + multiplier + level_count


def format_constraint_lines(clustering: Clustering, removed_count: int = 0) -> list[str]:
    """Return the status of each rule, table, limit, soft statement and violated statement, or of the costliest.

    `removed_count` is the number of constraints that relaxation removed.
    """
    problem, evaluation = clustering.problem, clustering.evaluation
    if not problem.statements:
        return []
    constraint_counts = np.bincount(problem.links.statements, minlength=len(problem.statements))
    constraint_counts += np.bincount(problem.label_constraints.statements, minlength=len(problem.statements))
    violation_counts = evaluation.hard_violation_counts + evaluation.soft_violation_counts
    stats_of_statement = {stats.statement: stats for stats in clustering.job.rule_stats}
    indices = [
        index
        for index, statement in enumerate(problem.statements)
        if statement.weight != HARD
        or statement.table_file
        or statement.kind in ("limit", "global")
        or index in stats_of_statement
        or violation_counts[index]
    ]
    hard_counts, penalties = evaluation.hard_violation_counts, evaluation.statement_penalties
    indices.sort(key=lambda index: (-hard_counts[index], -penalties[index], index not in stats_of_statement))
    rows = []
    for index in _sort_by_source(problem.statements, indices[:_MAX_SHOWN_STATEMENTS]):
        statement = problem.statements[index]
        status = _format_statement_status(
            clustering,
            index,
            stats_of_statement.get(index),
            int(constraint_counts[index]),
            int(violation_counts[index]),
        )
        rows += [(str(statement.span), truncate_text(statement.text, 90)), ("", status)]
    lines = [f"constraints: {_format_overall_status(evaluation, removed_count)}", *align_columns(rows)]
    if omitted := indices[_MAX_SHOWN_STATEMENTS:]:
        cost = format_short_number(penalties[omitted].sum())
        status = f"{np.count_nonzero(violation_counts[omitted]):,} violated, cost {cost}"
        lines.append(f"  and {format_count(len(omitted), 'more statement')}: {status}")
    return lines


def _sort_by_source(statements: Sequence[Statement], indices: list[int]) -> list[int]:
    """Return the `indices` of `statements` by line, in the files' order of first appearance."""
    spans = {index: statements[index].span for index in sorted(indices)}
    files = [span.file for span in spans.values()]
    return sorted(spans, key=lambda index: (files.index(spans[index].file), spans[index].line or 0))


def _format_overall_status(evaluation: Evaluation, removed_count: int) -> str:
    hard_count = int(evaluation.hard_violation_counts.sum())
    soft_count = int(evaluation.soft_violation_counts.sum())
    if not (hard_count or soft_count or removed_count):
        return "all satisfied"
    status = "all hard constraints satisfied"
    if hard_count:
        status = f"{format_count(hard_count, 'hard constraint')} violated"
    elif removed_count:
        status += f", except {removed_count:,} removed"
    if soft_count:
        status += f"; {format_count(soft_count, 'soft constraint')} violated"
    return status


def _format_statement_status(
    clustering: Clustering, index: int, stats: RuleMatchStats | None, constraint_count: int, violation_count: int
) -> str:
    """Return the constraint count, violation count and cost of statement `index`; `stats` is set for a rule."""
    statement, evaluation = clustering.problem.statements[index], clustering.evaluation
    if statement.kind == "global":
        return _format_global_status(clustering, index, violation_count)
    if statement.kind == "limit":
        return _format_limit_status(clustering, index, violation_count)
    noun = {"link": "pair", "rule": "pair", "link_table": "link"}.get(statement.kind, "row")
    if stats is not None:
        constraint_count = stats.pair_count if noun == "pair" else stats.row_count
    total = format_count(constraint_count, noun)
    if violation_count:
        status = f"{violation_count:,} of {total}" if constraint_count else format_count(violation_count, noun)
        status += " violated"
        if statement.kind == "link_table":
            status += f" ({_format_violated_lines(clustering, index)})"
        if evaluation.hard_violation_counts[index]:
            status += f", {evaluation.hard_violation_counts[index]:,} hard"
        if evaluation.soft_violation_counts[index]:
            status += f", cost {format_short_number(evaluation.statement_penalties[index])}"
    elif constraint_count:
        status = f"{total}, {'all satisfied' if constraint_count > 1 else 'satisfied'}"
    else:
        status = "no constraints"
    if stats is not None and constraint_count and stats.max_row_weight != HARD and clustering.unit is not None:
        status += f"; can cost a row at most {format_short_number(stats.max_row_weight * clustering.unit)}"
    return status


def _format_global_status(clustering: Clustering, index: int, violation_count: int) -> str:
    """Return the status of the global constraints that statement `index` was grounded to."""
    constraints = [constraint for constraint in clustering.problem.global_constraints if constraint.statement == index]
    noun = constraints[0].violation_noun if constraints else "pair"
    status = f"violated by {format_count(violation_count, noun)}" if violation_count else "satisfied"
    if clustering.evaluation.soft_violation_counts[index]:
        status += f", cost {format_short_number(clustering.evaluation.statement_penalties[index])}"
    amounts = describe_global_amounts(clustering, constraints)
    return f"{status}; {amounts}" if amounts else status


def _format_limit_status(clustering: Clustering, index: int, violation_count: int) -> str:
    """Return the status of the limit in statement `index` and the range of its quantity over the clusters."""
    problem = clustering.problem
    limits = [limit for limit in problem.limits if limit.statement == index]
    if not limits:
        return "no constraints"
    limit = limits[0]
    status = f"violated by {format_count(violation_count, 'cluster')}" if violation_count else "satisfied"
    if violation_count > 1 and len(limits) > 1:  # one cluster may violate it for several values of a `per` column
        status = f"violated {violation_count:,} times"
    if violation_count and not limit.is_hard:
        status += f", cost {format_short_number(clustering.evaluation.statement_penalties[index])}"
    labels = clustering.problem_labels
    limit_values = [
        amount
        for part in limits
        for _, amount in find_limit_extremes(
            part, labels, (np.arange(clustering.k) == part.cluster) | (part.cluster is None)
        )
    ]
    extremes = (min(limit_values), max(limit_values)) if limit_values else ()
    digits = 2 if limit.kind == "share" else 6
    if value_range := " to ".join(dict.fromkeys(limit.format_amount(value, digits) for value in extremes)):
        status += f"; {'per cluster' if limit.cluster is None or len(limits) > 1 else 'value'} {value_range}"
    return status


def _format_violated_lines(clustering: Clustering, index: int) -> str:
    """Return the first violated line numbers of the links table that statement `index` reads."""
    links, violated_links = clustering.problem.links, clustering.evaluation.violated_links
    line_numbers = links.lines[violated_links[links.statements[violated_links] == index]]
    noun = "lines" if len(line_numbers) > 1 else "line"
    ellipsis = ", ..." if len(line_numbers) > _MAX_SHOWN_LINE_NUMBERS else ""
    return f"{noun} {', '.join(map(str, line_numbers[:_MAX_SHOWN_LINE_NUMBERS]))}{ellipsis}"
