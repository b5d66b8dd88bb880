"""Conversion of cores to conflicts: facts with row ids and source locations, a headline, and help text."""

from dataclasses import replace

from clp.conflicts.global_messages import build_global_facts, format_global_headline
from clp.conflicts.hard_constraints import Core
from clp.conflicts.k_range_cores import get_k_range
from clp.conflicts.limit_messages import build_limit_fact, format_limit_headline
from clp.conflicts.name_cores import find_name_facts
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count, format_name_list
from clp.problem.conflicts import BoundSuggestion, Conflict, Fact
from clp.problem.facts import build_fact, build_link_facts, format_fact_lines
from clp.problem.job import Job

_MAX_SHOWN_FACTS = 30
_GENERAL_LIMIT_CODE = "E315"
_GLOBAL_CODE = "E316"
_CODE_OF_KIND = {
    "chain": "E301",
    "two_names": "E302",
    "names": "E303",
    "blocks": "E304",
    "group": "E305",
    "clique": "E306",
    "cycle": "E307",
    "general": "E308",
    "overload": "E311",
    "total": "E312",
    "limits": "E313",
    "starved": "E314",
}


def build_conflict(job: Job, core: Core, suggestion: BoundSuggestion | None = None) -> Conflict:
    """Return `core` as a conflict with a diagnostic, worded for the k in the job's range nearest to feasibility."""
    k_range = get_k_range(job)
    problem = replace(job.problem, k=k_range[0] if core.kind == "blocks" else k_range[-1])
    job = replace(job, problem=problem)

    pair_facts = _build_pair_facts(job, core)
    limit_facts = tuple(build_limit_fact(job, bound) for bound in core.bounds) + build_global_facts(job, core)
    facts = pair_facts + limit_facts
    name_facts, are_names_minimal = find_name_facts(job, core)
    core = replace(core, is_minimal=core.is_minimal and are_names_minimal)

    row_ids = tuple(dict.fromkeys(row_id for fact in facts for row_id in fact.rows))
    if core.kind == "overload" and not row_ids:
        row_ids = tuple(map(job.row_ids.get_id, core.subject_nodes[:_MAX_SHOWN_FACTS]))
    feasible_k = core.feasible_k if len(problem.names) <= (core.feasible_k or 0) <= problem.n_rows else None

    if core.global_constraints:
        headline = format_global_headline(job, core, facts, row_ids, _format_cluster_count(job, core))
    elif core.bounds or core.kind == "unlisted":
        headline = format_limit_headline(job, core, facts, row_ids, _format_cluster_count(job, core))
    else:
        headline = _format_pair_headline(job, core, facts, row_ids)
    if name_facts:
        help_text = f"{_format_help(job, core, facts, None)}; or use fewer cluster names"
    else:
        help_text = _format_help(job, core, facts, feasible_k)
    if suggestion is not None:
        help_text += f"; {_format_suggestion(suggestion, facts)}"
    notes = _format_notes(pair_facts, limit_facts, name_facts, core.is_minimal)
    diagnostic = Diagnostic(_get_diagnostic_code(core), headline, None, notes, help_text)
    kind = "global" if core.global_constraints else core.kind
    return Conflict(kind, core.is_minimal, row_ids, facts + name_facts, diagnostic, feasible_k, suggestion)


def _format_suggestion(suggestion: BoundSuggestion, facts: tuple[Fact, ...]) -> str:
    location = f" at {suggestion.place}" if len({fact.place for fact in facts}) > 1 else ""
    return f"`{suggestion.text}`{location} would do{'' if suggestion.is_nearest else ', and a tighter bound might'}"


def _get_diagnostic_code(core: Core) -> str:
    if core.global_constraints:
        return _GLOBAL_CODE
    if core.kind == "unlisted" or (core.kind == "general" and core.bounds):
        return _GENERAL_LIMIT_CODE
    return _CODE_OF_KIND[core.kind]


def _build_pair_facts(job: Job, core: Core) -> tuple[Fact, ...]:
    hard_pairs = core.hard_pairs
    if core.kind == "group":
        return (build_fact(job, int(hard_pairs.statements[0]), None, False, core.subject_nodes),)
    if core.kind != "blocks" and not (core.bounds or core.global_constraints):
        return build_link_facts(job, hard_pairs)
    # The pairs by which one rule links one row to many others become a single fact.
    is_group_must_link = (hard_pairs.source_indices < 0) & hard_pairs.is_must_link
    group_pairs = hard_pairs.select_constraints(is_group_must_link)
    rows_of_star: dict[tuple[int, int], list[int]] = {}
    for statement, (center_row, row) in zip(group_pairs.statements.tolist(), group_pairs.rows.tolist(), strict=True):
        rows_of_star.setdefault((statement, center_row), [center_row]).append(row)
    star_facts = (build_fact(job, statement, None, True, rows) for (statement, _), rows in rows_of_star.items())
    return (*build_link_facts(job, hard_pairs.select_constraints(~is_group_must_link)), *star_facts)


def _format_notes(
    pair_facts: tuple[Fact, ...], limit_facts: tuple[Fact, ...], name_facts: tuple[Fact, ...], is_minimal: bool
) -> tuple[str, ...]:
    """Return one line per fact. Each of the three lists is truncated separately."""
    if max(len(pair_facts), len(limit_facts)) <= _MAX_SHOWN_FACTS:
        notes = format_fact_lines(pair_facts + limit_facts)
    else:
        notes = format_fact_lines(pair_facts, _MAX_SHOWN_FACTS) + format_fact_lines(limit_facts, _MAX_SHOWN_FACTS)
    if name_facts:
        notes += format_fact_lines(name_facts, _MAX_SHOWN_FACTS)
        notes.append("each name needs a cluster of its own, which excludes the low end of the range")
    if not is_minimal:
        notes.append("this conflict is not proven minimal: some of these constraints may be redundant")
    return tuple(notes)


def _has_optional_names(job: Job) -> bool:
    return job.count_objective is not None and job.count_objective.has_optional_names


def _format_cluster_count(job: Job, core: Core) -> str:
    """Return the cluster counts for which `core` is infeasible, as in `2 to 5 clusters`."""
    k_range = get_k_range(job)
    if job.problem.distance_threshold is not None:
        return "any number of clusters"
    if _has_optional_names(job) and core.kind == "general":
        return f"any allowed subset of the {format_count(job.problem.k, 'cluster')}"
    if len(k_range) > 1 and core.kind != "total":
        return f"{k_range[0]:,} to {k_range[-1]:,} clusters"
    return format_count(k_range[0] if core.is_shortfall else k_range[-1], "cluster")


def _format_pair_headline(job: Job, core: Core, facts: tuple[Fact, ...], row_ids: tuple[str, ...]) -> str:
    """Return the headline of a core without limits."""
    problem = job.problem
    is_k_variable = problem.distance_threshold is not None or len(get_k_range(job)) > 1 or _has_optional_names(job)
    if core.kind == "general" and is_k_variable:
        cluster_count_text = _format_cluster_count(job, core)
        return f"no partition into {cluster_count_text} satisfies the constraints on {format_name_list(row_ids)}"
    last_fact = facts[-1]
    k_clause = "there is only 1 cluster" if problem.k == 1 else f"there are only {problem.k:,} clusters"
    match core.kind:
        case "chain" if last_fact.relation == "outside":
            return f"`{last_fact.rows[0]}` must be both in and out of `{last_fact.cluster}`"
        case "chain" if len(row_ids) == 1:
            return f"`{row_ids[0]}` cannot be apart from itself"
        case "chain":
            return f"{format_name_list(last_fact.rows)} must be both together and apart"
        case "two_names":
            return f"`{facts[0].rows[0]}` must be in both `{facts[0].cluster}` and `{last_fact.cluster}`"
        case "names":
            return f"{format_name_list(problem.names)} name {len(problem.names):,} clusters, but {k_clause}"
        case "blocks" if core.feasible_k is None:
            return f"the constraints leave at least one of {format_count(problem.k, 'cluster')} empty"
        case "blocks":
            max_count_text = format_count(core.feasible_k or 0, "cluster")
            return f"the must-link constraints allow at most {max_count_text}, not {problem.k:,}"
        case "group":
            return f"{core.feasible_k:,} rows must all be apart, but {k_clause}"
        case "clique" if last_fact.relation == "outside" and problem.k == 1:
            return f"`{last_fact.rows[0]}` must not be in `{last_fact.cluster}`, but {k_clause}"
        case "clique":
            node_names = [_get_node_name(job, node) for node in core.subject_nodes]
            verb = "be" if len(node_names) == 2 else "all be"
            return f"{format_name_list(node_names)} must {verb} apart, but {k_clause}"
        case "cycle":
            return f"{format_name_list(row_ids)} form a cycle with an odd number of cannot-links, but {k_clause}"
    return f"the links between {format_name_list(row_ids)} need more than {format_count(problem.k, 'cluster')}"


def _get_node_name(job: Job, node: int) -> str:
    """Return the id of a row node, or the cluster name of an anchor node."""
    problem = job.problem
    return job.row_ids.get_id(node) if node < problem.n_rows else problem.names[node - problem.n_rows]


def _format_help(job: Job, core: Core, facts: tuple[Fact, ...], feasible_k: int | None) -> str:
    """Return the edits that resolve `core`, including a change to `feasible_k` clusters if that is not None."""
    if core.kind == "names":
        return f"use at least {feasible_k:,} clusters, or fewer names" if feasible_k else "use fewer names"
    if len({fact.place for fact in facts}) == 1:
        edit = "loosen this limit" if core.bounds else "correct this line"
        help_text = f"{edit}, remove it, or give it a weight"
    else:
        edit = "loosen or remove" if core.bounds else "remove"
        quantifier = "one" if core.is_minimal else "at least one"
        help_text = f"{edit} {quantifier} of these lines, or give it a weight"
    if feasible_k is None:
        return help_text
    comparison = "at most" if feasible_k < job.problem.k else "at least"
    return f"{help_text}; or use {comparison} {format_count(feasible_k, 'cluster')}"
