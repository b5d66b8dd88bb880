"""The capabilities that a problem needs from a method."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import NamedTuple

from clp.diagnostics.errors import Span
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem
from clp.problem.limits import Limit, is_monotone_upper_limit
from clp.solvers.methods import Capability


class Requirement(NamedTuple):
    """A capability, and the index in `Problem.statements` of a statement that needs it, if there is one."""

    capability: Capability
    statement: int | None = None

    def get_span(self, problem: Problem) -> Span | None:
        return None if self.statement is None else problem.statements[self.statement].span


def list_requirements(problem: Problem) -> list[Requirement]:
    """Return the capabilities that `problem` needs: its settings first, then its statements in source order.

    Raises `KeyError` for a field of `Problem` that is missing from `_REQUIREMENTS_BY_FIELD`, so that no method can
    ignore a new field.
    """
    requirements = [item for field in fields(problem) for item in _REQUIREMENTS_BY_FIELD[field.name](problem)]
    return sorted(requirements, key=lambda item: -1 if item.statement is None else item.statement)


def _require_for_first(capability: Capability, statements: Int32Array, mask: BoolArray) -> Iterator[Requirement]:
    """Yield `capability` with the statement of the first constraint that `mask` selects, if it selects any."""
    if mask.any():
        yield Requirement(capability, int(statements[mask.argmax()]))


def _iterate_link_requirements(problem: Problem) -> Iterator[Requirement]:
    is_hard = problem.links.is_hard
    yield from _require_for_first(Capability.HARD_LINKS, problem.links.statements, is_hard)
    yield from _require_for_first(Capability.SOFT_LINKS, problem.links.statements, ~is_hard)


def _iterate_group_requirements(problem: Problem) -> Iterator[Requirement]:
    for groups in problem.group_constraints:
        yield Requirement(Capability.HARD_LINKS if groups.is_hard else Capability.SOFT_LINKS, groups.statement)


def _iterate_label_requirements(problem: Problem) -> Iterator[Requirement]:
    constraints = problem.label_constraints
    statements, is_hard, is_positive = constraints.statements, constraints.is_hard, constraints.is_positive
    yield from _require_for_first(Capability.HARD_SEEDS, statements, is_hard & is_positive)
    yield from _require_for_first(Capability.SOFT_SEEDS, statements, ~is_hard & is_positive)
    yield from _require_for_first(Capability.HARD_LABEL_EXCLUSIONS, statements, is_hard & ~is_positive)
    yield from _require_for_first(Capability.SOFT_LABEL_EXCLUSIONS, statements, ~is_hard & ~is_positive)


def _classify_limit(problem: Problem, limit: Limit) -> Capability:
    if is_monotone_upper_limit(limit):
        return Capability.UPPER_LIMITS
    if problem.distance_threshold is None:
        return Capability.HARD_LIMITS if limit.is_hard else Capability.SOFT_LIMITS
    return Capability.FREE_K_BALANCE if limit.kind == "balanced" else Capability.FREE_K_LIMITS


def _iterate_limit_requirements(problem: Problem) -> Iterator[Requirement]:
    for limit in problem.limits:
        yield Requirement(_classify_limit(problem, limit), limit.statement)


def _iterate_global_requirements(problem: Problem) -> Iterator[Requirement]:
    graphs = list_connectivity_constraints(problem)
    for constraint in problem.global_constraints:
        if constraint not in graphs:
            yield Requirement(Capability.GLOBAL_CONSTRAINTS, constraint.statement)
            continue
        yield Requirement(Capability.HARD_CONNECTIVITY, constraint.statement)
        if constraint is not graphs[0] or not constraint.is_hard:
            yield Requirement(Capability.MIXED_CONNECTIVITY, constraint.statement)


def _iterate_distance_requirements(problem: Problem) -> Iterator[Requirement]:
    if problem.distances is not None:
        if problem.objective in ("variance", "diversity"):
            yield Requirement(Capability.DISTANCE_MATRIX_VARIANCE)
        yield Requirement(Capability.DISTANCE_MATRIX)


def _iterate_free_k_requirements(problem: Problem) -> Iterator[Requirement]:
    if problem.distance_threshold is not None:
        yield Requirement(Capability.FREE_K)
        if problem.max_outliers:
            yield Requirement(Capability.FREE_K_OUTLIERS)


def _require_if(is_needed: bool, capability: Capability) -> Iterator[Requirement]:
    if is_needed:
        yield Requirement(capability)


def _require_nothing(problem: Problem) -> Iterator[Requirement]:
    return iter(())


_REQUIREMENTS_BY_FIELD: dict[str, Callable[[Problem], Iterator[Requirement]]] = {
    **dict.fromkeys(("points", "k", "statements", "names", "unit", "protected_rows"), _require_nothing),
    "objective": _require_nothing,  # checked against `MethodSpec.objectives`
    "links": _iterate_link_requirements,
    "group_constraints": _iterate_group_requirements,
    "label_constraints": _iterate_label_requirements,
    "limits": _iterate_limit_requirements,
    "global_constraints": _iterate_global_requirements,
    "distances": _iterate_distance_requirements,
    "distance_threshold": _iterate_free_k_requirements,
    "max_outliers": lambda problem: _require_if(problem.max_outliers > 0, Capability.OUTLIERS),
    "fixed_centers": lambda problem: _require_if(problem.fixed_centers is not None, Capability.FIXED_CENTERS),
    "row_weights": lambda problem: _require_if(problem.row_weights is not None, Capability.ROW_WEIGHTS),
    "sparse": lambda problem: _require_if(problem.sparse is not None, Capability.SPARSE_FEATURES),
}
