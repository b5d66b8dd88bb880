"""Assembly of the HTML report from its sections."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, TypeIs

import numpy as np

from clp.diagnostics.errors import Diagnostic
from clp.numerics.array_types import Int32Array
from clp.problem.conflicts import Fact
from clp.problem.constraints import Links
from clp.problem.definition import build_anchor_links
from clp.problem.job import Job
from clp.report.audit_text import format_audit_headline, format_audit_notes
from clp.report.check_text import format_check_headline
from clp.report.html.colors import list_default_colors
from clp.report.html.constraints import (
    render_removed_constraints,
    render_rules,
    render_statement_costs,
    render_suspects,
)
from clp.report.html.limits import render_limits, render_outliers
from clp.report.html.map_plane import MapPlane, find_map_plane
from clp.report.html.map_plot import render_map
from clp.report.html.markup import (
    HtmlContent,
    Markup,
    render_message,
    render_omitted_count,
    render_preformatted,
    render_section,
    render_span,
    render_tag,
)
from clp.report.html.moves import Moves, find_moves, render_moves
from clp.report.html.plan import render_loads, render_members, render_unmet_wishes
from clp.report.html.plot_layers import MAX_DRAWN_LINKS, HighlightedLink, LinkOverlay, Plot
from clp.report.html.profiles import render_cluster_profiles, render_learning_result
from clp.report.html.scatter_plot import render_scatter_plot
from clp.report.html.search import format_script_hash, read_search_script, render_search_box
from clp.report.result_text import format_clustering_size, format_count_lines, format_feature_lines, format_objective
lazy from clp.report.html.conflicts import render_conflicts

if TYPE_CHECKING:
    from clp.results.audit import Audit
    from clp.results.check import Check
    from clp.results.clustering import Clustering, Result

_MAX_SHOWN_WARNINGS = 20
_MAX_LISTED_ROWS = 1000  # a larger job with features gets no lists of members
_META_TAGS = Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">')


def render_page(subject: Result | Check | Audit) -> str:
    """Return the HTML document of `subject`. Its size is bounded for any number of rows, clusters and statements."""
    job = subject.job
    status: str
    search_box: Markup | None
    sections: HtmlContent
    if _is_check(subject):
        status = subject.status
        headline = format_check_headline(subject)
        reason = subject.unknown_reason
        notes = [reason.message, *reason.notes, reason.help or ""] if reason else []
        search_box, sections = None, _render_check_sections(subject)
    elif _is_audit(subject):
        status = "audit"
        headline = format_audit_headline(subject)
        notes = format_audit_notes(subject)
        search_box, sections = _render_audit(subject)
    else:
        status = subject.status
        headline = format_clustering_size(subject)
        gap_note = "" if subject.gap is None else f"proven within {subject.gap:.3%} of the optimum"
        count_notes = format_count_lines(subject.cluster_count) if subject.cluster_count else []
        notes = [*count_notes, f"{format_objective(subject)} (method {subject.method})", gap_note, *subject.notes]
        search_box, sections = _render_result(subject)
    header = render_tag(
        "header",
        render_tag("p", "clp on ", render_span(job.table.source), class_="note"),
        render_tag("h1", render_tag("span", status, class_=f"status {status}"), headline),
        [render_tag("p", render_message(note.strip())) for note in notes if note],
    )
    feature_lines = format_feature_lines(job)
    features = render_section("Features", render_preformatted(feature_lines)) if feature_lines else None
    style = render_tag("style", Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8")))
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src {format_script_hash()}"
    policy_tag = Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">')
    head = render_tag("head", _META_TAGS, policy_tag, render_tag("title", f"clp: {job.table.source}, {status}"), style)
    main = render_tag("main", sections, features, _render_warnings(subject.warnings))
    script = None if search_box is None else render_tag("script", read_search_script())
    body = render_tag("body", header, search_box, main, script)
    return "<!DOCTYPE html>\n" + render_tag("html", head, body, lang="en") + "\n"


# These test attributes, not classes, because `clp.results` imports this package.
def _is_check(subject: Result | Check | Audit) -> TypeIs[Check]:
    return hasattr(subject, "conflicts")


def _is_audit(subject: Result | Audit) -> TypeIs[Audit]:
    return hasattr(subject, "ranked_links")


def _render_result(result: Result) -> tuple[Markup, HtmlContent]:
    """Return the search box and the sections of `result`."""
    job, problem, evaluation = result.job, result.problem, result.evaluation
    plane = find_map_plane(job)
    has_features = problem.objective != "penalty"
    moves = find_moves(result, include_seeds=plane is not None or not has_features)
    anchor_links = build_anchor_links(problem).select_constraints(
        evaluation.violated_label_constraints[~moves.seed_mask]
    )
    violated = problem.links.select_constraints(evaluation.violated_links).concatenate_constraints(anchor_links)
    violated = violated.select_constraints(np.flatnonzero(violated.weights > 0))
    top_violated = violated.select_constraints(np.argsort(-violated.weights, kind="stable")[:MAX_DRAWN_LINKS])
    highlights = [*_highlight_facts(job, result.relaxed), *_highlight_links(job, top_violated)]
    overlay = LinkOverlay(highlights, len(violated) + len(result.relaxed), "violated")
    plots = _render_plots(job, plane, result.labels, result.names, overlay, moves)
    search_box, colors = _render_search_box(result, plots, moves.source_by_row)
    has_members = not has_features or (bool(problem.limits) and problem.n_rows <= _MAX_LISTED_ROWS)
    members = render_members(result, colors, set(violated.rows.ravel().tolist())) if has_members else None
    return search_box, (
        _render_plot_sections(plots),
        render_cluster_profiles(result, colors) if has_features else members,
        render_loads(result, colors) if problem.limits else None,
        render_moves(result, moves, colors) if moves.source_by_row or job.previous else None,
        render_unmet_wishes(result, moves.seed_mask) if problem.has_soft_constraints else None,
        members if has_features else None,
        _render_detail_sections(result),
        render_limits(result) if problem.limits else None,
        render_removed_constraints(result.relaxed, result.is_proven_minimum) if result.relaxed else None,
        render_statement_costs(result) if problem.statements else None,
    )


def _render_audit(audit: Audit) -> tuple[Markup, HtmlContent]:
    """Return the search box and the sections of `audit`, which ignores limits."""
    flagged = audit.ranked_links.select_constraints(slice(min(audit.flagged_count, MAX_DRAWN_LINKS)))
    overlay = LinkOverlay(_highlight_links(audit.job, flagged), audit.flagged_count, "flagged")
    plots = _render_plots(audit.job, find_map_plane(audit.job), audit.labels, audit.names, overlay)
    search_box, colors = _render_search_box(audit, plots, {})
    return search_box, (
        render_suspects(audit),
        _render_plot_sections(plots),
        render_cluster_profiles(audit, colors),
        _render_detail_sections(audit),
        render_statement_costs(audit),
    )


def _render_detail_sections(clustering: Clustering) -> Iterator[HtmlContent]:
    if (learned := clustering.job.learned) is not None and (learned.importances or learned.notes):
        yield render_learning_result(learned)
    if len(clustering.outliers):
        yield render_outliers(clustering)


def _render_check_sections(check: Check) -> Iterator[HtmlContent]:
    if check.conflicts:
        yield render_conflicts(check)
    facts = [fact for conflict in check.conflicts for fact in conflict.facts if fact.rows]
    overlay = LinkOverlay(_highlight_facts(check.job, facts), len(facts), "conflicting")
    yield _render_plot_sections(_render_plots(check.job, find_map_plane(check.job), None, (), overlay))
    if check.job.rule_stats:
        yield render_rules(check)


def _render_plots(
    job: Job,
    plane: MapPlane | None,
    labels: Int32Array | None,
    names: Sequence[str],
    overlay: LinkOverlay,
    moves: Moves | None = None,
) -> dict[str, Plot]:
    """Return the plots by title: a map if the rows have a `plane`, and a scatter plot of any other geometry."""
    plots = {} if plane is None else {"Map": render_map(job, plane, labels, names, overlay, moves)}
    has_other_features = any(feature.kind != "location" for feature in job.features.fitted_features)
    if job.problem.objective != "penalty" and (has_other_features or not plots):
        colors = plots["Map"].colors if plots else None
        plots["Scatter plot"] = render_scatter_plot(job, labels, names, overlay, colors)
    return plots


def _render_plot_sections(plots: Mapping[str, Plot]) -> list[Markup]:
    return [render_section(title, plot.figure) for title, plot in plots.items()]


def _render_search_box(
    clustering: Clustering, plots: Mapping[str, Plot], source_by_row: Mapping[int, str]
) -> tuple[Markup, Sequence[str]]:
    """Return the search box, which points into the first of `plots`, and the colors that the page uses."""
    plot = next(iter(plots.values()), None)
    colors = list_default_colors(clustering.k) if plot is None else plot.colors
    return render_search_box(clustering, colors, None if plot is None else plot.positions, source_by_row), colors


def _highlight_links(job: Job, links: Links) -> list[HighlightedLink]:
    """Return one highlight per link; a link to a cluster name has its row at both endpoints."""
    problem = job.problem
    columns = links.statements.tolist(), links.lines.tolist(), links.rows.tolist(), links.is_must_link.tolist()
    highlights = []
    for statement, line, (first_row, second_node), is_must_link in zip(*columns, strict=True):
        second_row = second_node if second_node < problem.n_rows else first_row
        highlights.append(HighlightedLink(problem.get_span(statement, line), first_row, second_row, is_must_link))
    return highlights


def _highlight_facts(job: Job, facts: Sequence[Fact]) -> list[HighlightedLink]:
    """Return highlights for `facts`; a link among more than two rows becomes a path through them."""
    highlights: list[HighlightedLink] = []
    for fact in facts:
        matches = map(job.row_ids.ignore_index().find_row, fact.rows[:MAX_DRAWN_LINKS])
        rows = [row for row in matches if row is not None]
        is_link = len(rows) > 1 and fact.relation in ("together", "apart")
        pairs = zip(rows, rows[1:] if is_link else rows, strict=False)
        highlights += [HighlightedLink(fact.place, *pair, fact.relation == "together") for pair in pairs]
        if len(highlights) >= MAX_DRAWN_LINKS:
            break
    return highlights


def _render_warnings(warnings: Sequence[Diagnostic]) -> Markup | None:
    if not warnings:
        return None
    messages = [render_preformatted(str(warning).splitlines()) for warning in warnings[:_MAX_SHOWN_WARNINGS]]
    return render_section("Warnings", messages, render_omitted_count(len(warnings) - len(messages)))
