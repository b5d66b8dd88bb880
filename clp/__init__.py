"""Declarative constrained clustering: state constraints on a table's rows, and get clusters that satisfy them.

    result = clp.solve("customers.csv", "rules.clp")
    result.labels, result.status, result.objective, result.violations

All imports are lazy, so that `import clp` and `clp --help` load no solver.
"""

from typing import TYPE_CHECKING
lazy from importlib.metadata import version as _read_version

lazy from clp.api.ask import ask
lazy from clp.api.audit import audit
lazy from clp.api.check import check
lazy from clp.api.compile import compile
lazy from clp.api.init import init
lazy from clp.api.predict import predict
lazy from clp.api.refine import refine
lazy from clp.api.score import score
lazy from clp.api.solve import solve
lazy from clp.api.tree import tree
lazy from clp.api.why import why
lazy from clp.diagnostics import ClpError, InputError
lazy from clp.diagnostics.errors import NoSolution
lazy from clp.estimators import ConstrainedAgglomerativeClustering, ConstrainedKMeans
lazy from clp.prediction.serialization import load_model
lazy from clp.problem.errors import Contradiction
lazy from clp.results.clustering import Result
lazy from clp.results.fitted_model import Model
lazy from clp.results.prediction import Prediction

__all__ = [
    "ClpError",
    "ConstrainedAgglomerativeClustering",
    "ConstrainedKMeans",
    "Contradiction",
    "InputError",
    "Model",
    "NoSolution",
    "Prediction",
    "Result",
    "ask",
    "audit",
    "check",
    "compile",
    "init",
    "load_model",
    "predict",
    "refine",
    "score",
    "solve",
    "tree",
    "why",
]

if TYPE_CHECKING:
    __version__: str
else:  # hidden from type checkers, which would otherwise accept any misspelled name

    def __getattr__(name: str) -> str:
        if name == "__version__":
            return _read_version("clp-cluster")
        raise AttributeError(f"module 'clp' has no attribute {name!r}")
