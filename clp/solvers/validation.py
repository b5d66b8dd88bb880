"""Rejection of a problem that needs more than its method declares in the method table."""

from typing import NoReturn

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.problem.definition import Problem
from clp.solvers.methods import METHOD_SPECS, METHODS, Capability, MethodSpec
from clp.solvers.requirements import Requirement, list_requirements
lazy from clp.solvers.hierarchical.memory_check import MAX_LINKAGE_ROWS

_USE_SEARCH = "use `clp solve --method search`"
_OBJECTIVE_STATEMENTS = {
    "variance": "minimize variance",
    "medoids": "minimize medoids",
    "diameter": "minimize diameter",
    "split": "maximize split",
    "diversity": "maximize variance",
    "penalty": "features none",
}
_CAPABILITY_DESCRIPTIONS = {
    Capability.HARD_LINKS: "hard links",
    Capability.SOFT_LINKS: "soft links",
    Capability.HARD_SEEDS: "hard seeds",
    Capability.SOFT_SEEDS: "soft seeds",
    Capability.HARD_LABEL_EXCLUSIONS: "hard `not label` rules",
    Capability.SOFT_LABEL_EXCLUSIONS: "soft `not label` rules",
    Capability.UPPER_LIMITS: "cluster limits",
    Capability.HARD_LIMITS: "cluster limits",
    Capability.SOFT_LIMITS: "this soft limit",
    Capability.FREE_K_LIMITS: "this limit when the number of clusters is free",
    Capability.FREE_K_BALANCE: "this limit when the number of clusters is free",
    Capability.HARD_CONNECTIVITY: "`connected by`",
    Capability.MIXED_CONNECTIVITY: "a soft or a second `connected by`",
    Capability.OUTLIERS: "`outliers`",
    Capability.FREE_K_OUTLIERS: "`outliers` when the number of clusters is free",
    Capability.FREE_K: "`clusters any`",
    Capability.FIXED_CENTERS: "`centers fixed`",
    Capability.DISTANCE_MATRIX_VARIANCE: "`distances from` under an objective of variance",
}


def get_method_spec(method: str) -> MethodSpec:
    """Return the entry of the method table for `method`, or raise E550."""
    if method not in METHODS:
        notes = [f"the methods are {format_name_list(METHODS, len(METHODS))}"]
        raise_input_error("E550", f"unknown method `{method}`", notes=notes, help=suggest_close_match(method, METHODS))
    return METHOD_SPECS[method]


def validate_method(method: str, problem: Problem) -> MethodSpec:
    """Return the spec of `method`. Raises `InputError` for the first requirement of `problem` that it lacks."""
    spec = get_method_spec(method)
    objective = f"`{_OBJECTIVE_STATEMENTS[problem.objective]}`"
    if problem.objective not in spec.objectives:
        message = f"method `{method}` does not support {objective}"
        raise_input_error("E552", message, help="use method `auto`, `search` or `exact`")
    for requirement in list_requirements(problem):
        if requirement.capability not in spec.capabilities:
            _raise_unsupported_error(spec, problem, requirement)
    if problem.objective == "split" and problem.k == 1:
        notes = ["the split is the minimum distance between rows of different clusters"]
        raise_input_error("E553", f"{objective} needs at least 2 clusters, got 1", notes=notes)
    if spec.family == "hierarchical" and problem.n_rows > MAX_LINKAGE_ROWS:
        message = f"method `{method}` supports at most {MAX_LINKAGE_ROWS:,} rows, got {problem.n_rows:,}"
        raise_input_error("E602", message, help=f"cluster a sample, or {_USE_SEARCH}")
    return spec


def _raise_unsupported_error(spec: MethodSpec, problem: Problem, requirement: Requirement) -> NoReturn:
    capability = requirement.capability
    description = _CAPABILITY_DESCRIPTIONS.get(capability, "this statement")
    code, note, help_text = _classify_unsupported(spec, capability)
    message = f"method `{spec.name}` does not support {description}"
    raise_input_error(code, message, requirement.get_span(problem), notes=[note] if note else [], help=help_text)


def _classify_unsupported(spec: MethodSpec, capability: Capability) -> tuple[str, str | None, str]:
    """Return the diagnostic code, a note and the help text for a method that lacks `capability`."""
    match capability, spec.family:
        case Capability.DISTANCE_MATRIX_VARIANCE, _:
            note = "a cluster's mean needs features, which a distance matrix does not provide"
            return "E551", note, "add `minimize medoids`, `minimize diameter` or `maximize split`"
        case Capability.FREE_K, _:
            help_text = "use method `auto`, `search`, `exact`, or a linkage such as `ward`"
            return "E700" if spec.learns_metric else "E660", "it needs the number of clusters", help_text
        case Capability.OUTLIERS | Capability.FREE_K_OUTLIERS, "hierarchical":
            note = "a dendrogram holds every row; the most distant rows join it last"
            return "E600", note, f"remove it, or {_USE_SEARCH}"
        case Capability.SOFT_LIMITS | Capability.FREE_K_LIMITS, "hierarchical":
            note = "a merge can only be checked against an upper limit on a size, a count or a non-negative sum"
            return "E601", note, f"make it hard and give the number of clusters, or {_USE_SEARCH}"
        case Capability.FREE_K_BALANCE, _:
            note = "balanced sizes follow from the number of clusters"
            return "E662", note, "write a range such as `size 4..5`, or give a number of clusters"
        case Capability.OUTLIERS, _:
            return "E581", "it assigns every row to a cluster", _USE_SEARCH
        case Capability.HARD_SEEDS, _:
            return "E580", "it lets seeds change cluster", "mark the seeds `soft`, or use `--method constrained`"
        case Capability.SOFT_SEEDS, _:
            return "E580", None, "make the seeds hard, or use `--method seeded`"
        case _:
            return "E580", None, _USE_SEARCH
