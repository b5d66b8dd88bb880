"""Small generated jobs that reach the kernels of each method."""

from typing import Any

import numpy as np

from clp.api.audit import audit
from clp.api.check import check
from clp.api.solve import solve
from clp.api.tree import tree
from clp.api.why import why

_LINKS = "must_link(0, 3)\ncannot_link(0, 1)\nmust_link(1, 2) soft\n"
_RULES = (
    "same(x, y) if pair(x) = pair(y) soft\n"
    "different(x, y) if pair(x) = pair(y) and abs(a(x) - a(y)) > 50\n"
    "different(x, y) if triple(x) = triple(y) soft\n"
    "same(x, y) if distance(x, y) < 0.05 soft\n"
)


def _generate_table(row_count: int) -> dict[str, Any]:
    """Return three overlapping blobs in the features `a` and `b`, with a load and two keys."""
    rows = np.arange(row_count)
    points = np.random.default_rng(0).normal(size=(row_count, 2)) + 3.0 * (rows % 3)[:, None]
    return {"a": points[:, 0], "b": points[:, 1], "load": 1 + rows % 5, "pair": rows // 2, "triple": rows // 5}


def _solve_table(row_count: int, rules: str, method: str = "auto") -> None:
    solve(_generate_table(row_count), f"features a, b\n{rules}", method=method)


def run_annealing_jobs() -> None:
    table = _generate_table(60)
    solve(table, f"clusters 3\nfeatures none\nsize balanced\n{_LINKS}", method="search", effort=0.1)
    for objective in ("minimize variance", "minimize medoids", "maximize variance"):
        rules = f"clusters 10\nfeatures a, b\n{objective}\nsize = 6\nsum(load) <= 18\ndistinct(pair) >= 2"
        solve(table, rules, method="search", effort=0.1)
    loads = np.random.default_rng(0).integers(-50, 50, (2, 40, 3))
    loads[..., -1] -= loads.sum(axis=-1)
    for size in (3, 6):  # too narrow for annealing: an exact cover, and subset exchanges
        rules = f"clusters {120 // size}\nfeatures none\nsize = {size}\nsum(a) = 0\nsum(b) = 0"
        solve({"a": loads[0].ravel(), "b": loads[1].ravel()}, rules, method="search")
    table["time"] = np.arange(60)
    for distance, method in ((1, "search"), (2, "search"), (2, "ward")):
        rules = f"clusters 3\nfeatures a, b\nconnected by abs(time(x) - time(y)) <= {distance}\nsize <= 30"
        solve(table, rules, method=method, effort=0.1)


def run_search_jobs() -> None:
    _solve_table(300, f"clusters 3\n{_LINKS}{_RULES}", "search")
    _solve_table(300, f"clusters 3\n{_LINKS}size balanced\nsum(load) <= 320\noutliers 2", "search")
    _solve_table(300, "clusters 6\ndifferent(x, y) if triple(x) = triple(y)", "search")
    _solve_table(300, f"clusters 2..4\n{_LINKS}distance auto", "search")
    _solve_table(300, f"clusters 3\n{_LINKS}", "pck")
    _solve_table(30_000, f"clusters 3\n{_LINKS}distance graph", "search")
    solve(np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32), f"clusters 3\n{_LINKS}", method="search")
    for dtype in (np.float32, np.float64):
        solve(np.random.default_rng(0).random((20_000, 2)).astype(dtype), "clusters 64\nsize <= 400", effort=0.01)
    solve(np.random.default_rng(0).random((20_000, 64)), "clusters 64", effort=0.01)


def run_linkage_jobs() -> None:
    tree(_generate_table(2_000), "features a, b", linkage="single", must_link=[(0, 1)])
    for row_count, linkage in ((100, "average"), (100, "ccl"), (100, "ward"), (5_000, "ward"), (5_000, "single")):
        tree(_generate_table(row_count), "features a, b\nunit 1\n" + _LINKS, linkage=linkage)


def run_free_k_jobs() -> None:
    for row_count in (8, 300):
        _solve_table(row_count, f"clusters any within 0.5\n{_LINKS}size <= 50")
    table = _generate_table(300) | {"name": [f"row {row} of {row // 2}" for row in range(300)]}
    solve(table, "clusters any within 0.5\nfeatures text(name, chars)")
    scores = {"a": np.arange(299), "b": np.arange(1, 300), "probability": np.resize([0.9, 0.8, 0.7, 0.1], 299)}
    solve(table, "clusters any\nfeatures none\ndifferent(x, y) if pair(x) = pair(y)", scores=scores)


def run_proof_jobs() -> None:
    for objective in ("minimize variance", "minimize medoids", "minimize diameter", "maximize split"):
        _solve_table(40, f"clusters 3\n{objective}\nmust_link(0, 3)\ncannot_link(0, 1)")
    table = _generate_table(40)
    check(table, "clusters 2\nmust_link(0, 1, 2)\ncannot_link(0, 2)\ncannot_link(3, 4, 5)")
    audit(table, f"clusters 3\nfeatures a, b\n{_LINKS}")
    why(table, f"clusters 3\nfeatures a, b\n{_LINKS}", 0, 3, method="search")
