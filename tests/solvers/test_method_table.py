"""Every method against every capability: a result that the evaluator accepts, or the documented error."""

from dataclasses import fields

import numpy as np
import polars as pl
import pytest

import clp
from clp.evaluation.evaluator import evaluate_labels
from clp.problem.definition import Problem
from clp.solvers.methods import METHOD_SPECS, Capability
from clp.solvers.requirements import _REQUIREMENTS_BY_FIELD
from tests.support.paths import REPOSITORY_ROOT

ROW_COUNT = 12
X_VALUES = np.repeat([0.0, 5.0, 10.0], 4) + np.arange(ROW_COUNT) % 4 / 7
DATA = pl.DataFrame({"x": X_VALUES, "load": 1 + np.arange(ROW_COUNT) % 3, "body": np.repeat(["ab", "cd", "ef"], 4)})
FIXED_K = "clusters 3\nfeatures x\n"
FREE_K = "clusters any within 0.5\nfeatures x\n"
MATRIX = 'clusters 3\ndistances from "{matrix}"\n'

# Per capability: a program that needs it, and the other capabilities that the program needs.
PROGRAMS = {
    Capability.HARD_LINKS: (FIXED_K + "must_link(0, 4)\ncannot_link(8, 9)", None),
    Capability.SOFT_LINKS: (FIXED_K + "must_link(0, 4) soft", None),
    Capability.HARD_SEEDS: (FIXED_K + 'seed "a": 0', None),
    Capability.SOFT_SEEDS: (FIXED_K + 'seed "a": 0 soft', None),
    Capability.HARD_LABEL_EXCLUSIONS: (FIXED_K + 'seed "a": 0\nnot label(11, "a")', Capability.HARD_SEEDS),
    Capability.SOFT_LABEL_EXCLUSIONS: (FIXED_K + 'seed "a": 0\nnot label(11, "a") soft', Capability.HARD_SEEDS),
    Capability.UPPER_LIMITS: (FIXED_K + "sum(load) <= 9", None),
    Capability.HARD_LIMITS: (FIXED_K + "size >= 3", None),
    Capability.SOFT_LIMITS: (FIXED_K + "size >= 5 soft", None),
    Capability.OUTLIERS: (FIXED_K + "outliers 1", None),
    Capability.ROW_WEIGHTS: (FIXED_K + "rows weighted by load", None),
    Capability.SPARSE_FEATURES: ("clusters 3\nfeatures text(body)", None),
    Capability.DISTANCE_MATRIX: (MATRIX + "minimize medoids", None),
    Capability.DISTANCE_MATRIX_VARIANCE: (MATRIX, Capability.DISTANCE_MATRIX),
    Capability.GLOBAL_CONSTRAINTS: (FIXED_K + "distinct(body) <= 1", None),
    Capability.FIXED_CENTERS: ('clusters from "{centers}"\nfeatures x\ncenters fixed', None),
    Capability.HARD_CONNECTIVITY: (FIXED_K + "connected by abs(x(x) - x(y)) < 5", None),
    Capability.MIXED_CONNECTIVITY: (FIXED_K + "connected by load(x) != load(y) soft", Capability.HARD_CONNECTIVITY),
    Capability.FREE_K: (FREE_K, None),
    Capability.FREE_K_LIMITS: (FREE_K + "size >= 3", Capability.FREE_K),
    Capability.FREE_K_BALANCE: (FREE_K + "size balanced", Capability.FREE_K),
    Capability.FREE_K_OUTLIERS: (FREE_K + "outliers 1", Capability.FREE_K | Capability.OUTLIERS),
}
OBJECTIVE_PROGRAMS = {
    "variance": FIXED_K,
    "medoids": FIXED_K + "minimize medoids",
    "diameter": FIXED_K + "minimize diameter",
    "split": FIXED_K + "maximize split",
    "diversity": FIXED_K + "maximize variance",
    "penalty": "clusters 3\nfeatures none\nmust_link(0, 4) soft",
}
DOCUMENTED_CODES = (REPOSITORY_ROOT / "docs/diagnostics.md").read_text(encoding="utf-8")


def assert_solves_or_rejects(rules, method, is_supported):
    if is_supported:
        result = clp.solve(DATA, rules, method=method)
        assert evaluate_labels(result.job.problem, result.problem_labels).is_valid
        return
    with pytest.raises(clp.InputError, match=f"method `{method}` does not support") as raised:
        clp.solve(DATA, rules, method=method)
    assert f"[{raised.value.diagnostic.code}]" in DOCUMENTED_CODES


@pytest.mark.parametrize("method", METHOD_SPECS)
@pytest.mark.parametrize("capability", Capability, ids=lambda capability: capability.name)
def test_method_solves_declared_capability_and_rejects_others(capability, method, tmp_path):
    rules, other_capabilities = PROGRAMS[capability]
    matrix_path = tmp_path / "matrix.npy"
    np.save(matrix_path, np.abs(X_VALUES[:, None] - X_VALUES))
    centers_path = tmp_path / "centers.csv"
    centers_path.write_text("name,x\na,0\nb,5\nc,\n")
    required = capability | (other_capabilities or capability)
    is_supported = required in METHOD_SPECS[method].capabilities
    assert_solves_or_rejects(rules.format(matrix=matrix_path, centers=centers_path), method, is_supported)


@pytest.mark.parametrize("method", METHOD_SPECS)
@pytest.mark.parametrize("objective", OBJECTIVE_PROGRAMS)
def test_method_solves_declared_objective_and_rejects_others(objective, method):
    assert_solves_or_rejects(OBJECTIVE_PROGRAMS[objective], method, objective in METHOD_SPECS[method].objectives)


def test_every_problem_field_declares_its_requirements():
    assert {field.name for field in fields(Problem)} == _REQUIREMENTS_BY_FIELD.keys()
