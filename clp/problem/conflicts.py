"""Records of conflicts among hard constraints, and of feasibility checks and relaxations."""

from dataclasses import dataclass
from typing import Literal

from clp.diagnostics.errors import Diagnostic, Span
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem

FactRelation = Literal["together", "apart", "inside", "outside", "limit", "name", "statement"]
ConflictKind = Literal[
    "chain",
    "two_names",
    "names",
    "blocks",
    "group",
    "clique",
    "cycle",
    "overload",
    "total",
    "limits",
    "starved",
    "general",
    "global",
    "unlisted",
]


@dataclass(frozen=True, slots=True)
class Fact:
    """One constraint, described by its source location, row ids and cluster name."""

    place: Span
    relation: FactRelation
    rows: tuple[str, ...]  # ids; two for a link, one for a seed, more for a group, none for a limit
    cluster: str | None = None  # the name, for `inside` and `outside`, and for a limit on one cluster
    evidence: str | None = None  # the cells that made a rule fire
    limit_description: str | None = None  # a limit as text; each bound of a range is a separate fact


@dataclass(frozen=True, slots=True)
class BoundSuggestion:
    """A looser bound for one limit, under which all the hard constraints are proven feasible."""

    place: Span
    text: str  # the limit with its new bound, such as `size <= 31`
    value: float
    is_nearest: bool  # proven: the next tighter value is infeasible


@dataclass(frozen=True, slots=True)
class Conflict:
    """A set of facts that no clustering satisfies."""

    kind: ConflictKind
    minimal: bool  # proven: without any one of the facts, the others are satisfiable
    rows: tuple[str, ...]
    facts: tuple[Fact, ...]
    diagnostic: Diagnostic
    feasible_k: int | None = None  # a number of clusters for which these facts are satisfiable, if one is known
    suggestion: BoundSuggestion | None = None

    def __str__(self) -> str:
        return str(self.diagnostic)


@dataclass(frozen=True, slots=True, eq=False)
class CheckOutcome:
    """Whether the hard constraints are satisfiable. Both `feasible` and `infeasible` are proven."""

    status: Literal["feasible", "infeasible", "unknown"]
    conflicts: tuple[Conflict, ...] = ()  # no two share a fact, except for limits; shortest first
    labels: Int32Array | None = None  # when feasible, a witness, whose objective may be poor


@dataclass(frozen=True, slots=True, eq=False)
class RelaxedProblem:
    """A problem from which hard facts were removed to make it feasible."""

    problem: Problem
    removed_facts: tuple[Fact, ...]
    is_proven_minimum: bool
    labels: Int32Array | None = None  # feasible for `problem`; a good warm start if any fact was removed
