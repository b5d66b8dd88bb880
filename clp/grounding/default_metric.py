"""The conditions under which a program that names no `distance` gets a learned one."""

from clp.grounding.settings import Settings
from clp.problem.definition import Problem

_GEOMETRY_SETTINGS = ("distance", "distances from", "objective", "unit", "centers")
_TRAINING_STATEMENT_KINDS = ("link", "link_table", "seed")


def is_metric_default(settings: Settings, problem: Problem) -> bool:
    """Return whether the program has links or seeds, and no statement whose meaning depends on the geometry."""
    has_training_data = any(statement.kind in _TRAINING_STATEMENT_KINDS for statement in problem.statements)
    return has_training_data and allows_default_metric(settings, problem)


def allows_default_metric(settings: Settings, problem: Problem) -> bool:
    """Return whether no statement's meaning depends on the geometry."""
    return (
        not any(name in settings.source_ranges for name in _GEOMETRY_SETTINGS)
        and not any(feature.multiplier != 1 or feature.kind == "location" for feature in settings.features)
        and problem.objective == "variance"
        and problem.distance_threshold is None
        and not problem.limits
        and not problem.global_constraints
    )
