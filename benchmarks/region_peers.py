"""pygeoda and spopt on one map. Each function returns a label per row, by the name of the method."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pygeoda
from libpysal.weights import W
from spopt.region import MaxPHeuristic, Skater, WardSpatial

_MAX_SLOW_METHOD_ROWS = 500  # AZP and spopt's Python loops take many minutes beyond this


class PeerMap:
    def __init__(self, z_scores: np.ndarray, edges: np.ndarray) -> None:
        neighbors: dict[int, list[int]] = {row: [] for row in range(len(z_scores))}
        for first, second in edges.tolist():
            neighbors[first].append(second)
            neighbors[second].append(first)
        lines = [f"{row} {len(others)}\n{' '.join(map(str, others))}\n" for row, others in neighbors.items()]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "weights.gal")
            path.write_text(f"0 {len(lines)} map row\n{''.join(lines)}")
            self._geoda_weights = pygeoda.read_gal(str(path), list(map(str, neighbors)))
        self._columns, self._weights = z_scores.T.tolist(), W(neighbors)
        self._frame = pd.DataFrame(z_scores).rename(columns=str)
        self._is_small = len(z_scores) <= _MAX_SLOW_METHOD_ROWS

    def run_redcap(self, k: int, linkage: str = "ward") -> np.ndarray:
        method = f"fullorder-{linkage}linkage"
        return _get_labels(pygeoda.redcap(k, self._geoda_weights, self._columns, method, cpu_threads=1))

    def solve_fixed_k(self, k: int) -> dict[str, np.ndarray]:
        arguments, names = (k, self._geoda_weights, self._columns), list(self._frame)
        labels = {
            "pygeoda REDCAP": self.run_redcap(k),
            "pygeoda SKATER": _get_labels(pygeoda.skater(*arguments, cpu_threads=1)),
            "spopt Ward": _solve_model(WardSpatial(self._frame, self._weights, names, k)),
        }
        if self._is_small:
            labels["pygeoda REDCAP, complete"] = self.run_redcap(k, "complete")
            labels["pygeoda REDCAP, average"] = self.run_redcap(k, "average")
            labels["pygeoda AZP, greedy"] = _get_labels(pygeoda.azp_greedy(*arguments))
            labels["pygeoda AZP"] = _get_labels(pygeoda.azp_sa(*arguments))
            labels["pygeoda AZP, tabu"] = _get_labels(pygeoda.azp_tabu(*arguments, 10))
            labels["spopt SKATER"] = _solve_model(Skater(self._frame, self._weights, names, k))
        return labels

    def solve_max_p(self, loads: np.ndarray, min_load: float) -> dict[str, np.ndarray]:
        arguments = (self._geoda_weights, self._columns, loads.tolist(), min_load)
        labels = {"pygeoda max-p": _get_labels(pygeoda.maxp_greedy(*arguments, cpu_threads=1))}
        if self._is_small:
            labels["pygeoda max-p, annealed"] = _get_labels(pygeoda.maxp_sa(*arguments, cpu_threads=1))
            np.random.seed(0)
            model = MaxPHeuristic(self._frame.assign(load=loads), self._weights, list(self._frame), "load", min_load)
            labels["spopt max-p"] = _solve_model(model)
        return labels


def _get_labels(result: dict[str, Any]) -> np.ndarray:
    return np.unique(result["Clusters"], return_inverse=True)[1]


def _solve_model(model: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        model.solve()
    return np.unique(model.labels_, return_inverse=True)[1]
