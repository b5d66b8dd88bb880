"""The method table: what each `--method` supports. It imports only the standard library, so `--help` can list it."""

import enum
from dataclasses import dataclass
from typing import Literal


class Capability(enum.Flag):
    """A feature of a problem. A method rejects every problem that needs a capability it does not declare."""

    HARD_LINKS = enum.auto()
    SOFT_LINKS = enum.auto()
    HARD_SEEDS = enum.auto()
    SOFT_SEEDS = enum.auto()
    HARD_LABEL_EXCLUSIONS = enum.auto()  # `not label(...)`
    SOFT_LABEL_EXCLUSIONS = enum.auto()
    UPPER_LIMITS = enum.auto()  # hard or soft upper bounds on sums that never decrease as a cluster grows
    HARD_LIMITS = enum.auto()  # any other limit, at a fixed k
    SOFT_LIMITS = enum.auto()
    OUTLIERS = enum.auto()
    ROW_WEIGHTS = enum.auto()
    SPARSE_FEATURES = enum.auto()
    DISTANCE_MATRIX = enum.auto()
    DISTANCE_MATRIX_VARIANCE = enum.auto()  # `distances from` under `minimize variance`
    FREE_K = enum.auto()
    FREE_K_LIMITS = enum.auto()  # a limit other than `UPPER_LIMITS` while k is free
    FREE_K_OUTLIERS = enum.auto()
    FREE_K_BALANCE = enum.auto()  # `size balanced`, whose bounds depend on k
    GLOBAL_CONSTRAINTS = enum.auto()
    FIXED_CENTERS = enum.auto()
    HARD_CONNECTIVITY = enum.auto()  # one hard `connected by`
    MIXED_CONNECTIVITY = enum.auto()  # a soft or a further one


@dataclass(frozen=True, slots=True)
class MethodSpec:
    """One value of `--method`."""

    name: str
    family: Literal["general", "baseline", "hierarchical"]
    solver_path: str  # "module:function", called with the method's name, a problem, its contraction and the context
    objectives: frozenset[str]
    capabilities: Capability
    supports_warm_start: bool = False
    allows_local_search: bool = False  # the pipeline may replace this method's labels with better ones
    learns_metric: bool = False  # the learning stage returns this method's labels, so `solver_path` is not called


_HARD_PAIRS = Capability.HARD_LINKS | Capability.HARD_SEEDS | Capability.HARD_LABEL_EXCLUSIONS
_ALL_PAIRS = _HARD_PAIRS | Capability.SOFT_LINKS | Capability.SOFT_SEEDS | Capability.SOFT_LABEL_EXCLUSIONS
_FEATURES = Capability.ROW_WEIGHTS | Capability.SPARSE_FEATURES
_COMMON = (
    _ALL_PAIRS
    | _FEATURES
    | Capability.UPPER_LIMITS
    | Capability.HARD_LIMITS
    | Capability.DISTANCE_MATRIX
    | Capability.FREE_K
    | Capability.HARD_CONNECTIVITY
)
_GENERAL = (
    _COMMON
    | Capability.SOFT_LIMITS
    | Capability.OUTLIERS
    | Capability.FREE_K_LIMITS
    | Capability.FREE_K_OUTLIERS
    | Capability.FIXED_CENTERS
    | Capability.GLOBAL_CONSTRAINTS
    | Capability.MIXED_CONNECTIVITY
)
_GEOMETRIC_OBJECTIVES = frozenset({"variance", "medoids", "diameter", "split"})


def _define_general(name: str, capabilities: Capability, supports_warm_start: bool = False) -> MethodSpec:
    return MethodSpec(
        name,
        "general",
        "clp.solvers.dispatch:run_general_method",
        _GEOMETRIC_OBJECTIVES | {"diversity", "penalty"},
        capabilities,
        supports_warm_start=supports_warm_start,
        allows_local_search=True,
    )


def _define_baseline(name: str, constraints: Capability, learns_metric: bool = False) -> MethodSpec:
    solver_path = "clp.solvers.baselines.kmeans_variants:run_kmeans_variant"
    objectives = frozenset({"variance"})
    return MethodSpec(name, "baseline", solver_path, objectives, constraints | _FEATURES, learns_metric=learns_metric)


def _define_hierarchical(name: str) -> MethodSpec:
    solver_path = "clp.solvers.hierarchical.cut_tree:solve_hierarchical"
    capabilities = _COMMON | Capability.DISTANCE_MATRIX_VARIANCE
    return MethodSpec(name, "hierarchical", solver_path, _GEOMETRIC_OBJECTIVES, capabilities)


LINKAGES = ("single", "complete", "average", "centroid", "ward")
HIERARCHICAL_METHODS = (*LINKAGES, "ccl")

METHOD_SPECS = {
    spec.name: spec
    for spec in (
        _define_general("auto", _GENERAL, supports_warm_start=True),
        _define_general("search", _GENERAL, supports_warm_start=True),
        _define_general("exact", _GENERAL),
        _define_general("cpsat", _GENERAL),
        _define_baseline("cop", _HARD_PAIRS),
        _define_baseline("pck", _ALL_PAIRS),
        _define_baseline("mpck", _ALL_PAIRS, learns_metric=True),
        _define_baseline("seeded", Capability.SOFT_SEEDS),
        _define_baseline("constrained", Capability.HARD_SEEDS),
        *map(_define_hierarchical, HIERARCHICAL_METHODS),
    )
}
METHODS = tuple(METHOD_SPECS)
