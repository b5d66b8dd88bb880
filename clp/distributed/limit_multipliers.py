"""Per-cluster multipliers under which greedy assignment satisfies the limits (the transportation dual)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from clp.distributed.resources import Resources
from clp.numerics.array_types import Float64Array, Int32Array, PointArray
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.local_search.nearest_center import find_cheapest_centers

_MAX_EVALUATIONS = 150


class WeightedSample(NamedTuple):
    points: PointArray
    classes: Int32Array
    weights: Float64Array


class LimitMultipliers:
    """One Lagrange multiplier per finite bound and cluster. Each optimization starts from the previous one."""

    def __init__(self, problem: Problem, resources: Resources, class_values: Float64Array) -> None:
        """`class_values`, shape (classes, resources), is the mean of each resource in each class of rows."""
        self._k = problem.k
        self._mean_size = problem.n_rows / problem.k
        # Dividing each resource by its mean magnitude conditions the dual.
        self._scales = np.array([np.abs(values).mean() or 1.0 for values in resources.values])
        self._class_values = class_values / self._scales
        terms = [
            (
                resource * problem.k + cluster,
                sign,
                bound / self._scales[resource],
                limit.weight * (problem.unit or 1.0) * self._scales[resource] / limit.step,
            )
            for limit, resource in zip(resources.limits, resources.resource_of_limit, strict=True)
            for sign, bound in ((-1, limit.lower_bound), (1, limit.upper_bound))
            for cluster in (range(problem.k) if limit.cluster is None else [limit.cluster])
            if np.isfinite(bound)
        ]
        cells, self._signs, self._bounds, self._max_multipliers = np.reshape(terms, (-1, 4)).T
        self._cells = cells.astype(np.int64)  # flat indices into the shape (resources, k)
        self._multipliers = np.zeros(len(terms))

    def estimate_loads(self, sample: WeightedSample, labels: Int32Array) -> Float64Array:
        """Return the total of each resource in each cluster, shape (resources, k), by the classes of `sample`."""
        cells = sample.classes.astype(np.int64) * self._k + labels
        weights = np.bincount(cells, sample.weights, len(self._class_values) * self._k).reshape(-1, self._k)
        return self._class_values.T @ weights * self._scales[:, None]

    def optimize_multipliers(
        self,
        sample: WeightedSample,
        centers: Float64Array,
        label_costs: Float64Array,
        fixed_loads: Float64Array,
        context: RunContext,
    ) -> Float64Array:
        """Maximize the dual on `sample`, and return `label_costs` plus each class's price in each cluster.

        `label_costs`, shape (classes, k), add to the squared distances. `fixed_loads`, shape (resources, k), is the
        part of each total that the sample does not account for.
        """
        scale = float(centers.var(axis=0).sum()) or 1.0
        capacities = self._bounds - self._select_terms(fixed_loads)

        def compute_loss_and_gradient(scaled_multipliers: Float64Array) -> tuple[float, Float64Array]:
            penalties = label_costs + self._compute_prices(scaled_multipliers * scale)
            labels, squared_distances, _ = find_cheapest_centers(
                sample.points, centers, penalties, sample.classes, context
            )
            cost = (sample.weights * (squared_distances + penalties[sample.classes, labels])).sum() / scale
            slack = capacities - self._select_terms(self.estimate_loads(sample, labels))
            loss = ((scaled_multipliers * self._signs * capacities).sum() - cost) / self._mean_size
            return loss, self._signs * slack / self._mean_size

        solution = minimize(
            compute_loss_and_gradient,
            self._multipliers / scale,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(0, self._max_multipliers / scale),
            options={"maxfun": _MAX_EVALUATIONS, "ftol": 1e-13, "gtol": sample.weights.max() / self._mean_size},
        )
        self._multipliers = solution.x * scale
        return label_costs + self._compute_prices(self._multipliers)

    def _select_terms(self, loads: Float64Array) -> Float64Array:
        return (loads / self._scales[:, None]).ravel()[self._cells]

    def _compute_prices(self, multipliers: Float64Array) -> Float64Array:
        net_multipliers = np.bincount(self._cells, self._signs * multipliers, len(self._scales) * self._k)
        return self._class_values @ net_multipliers.reshape(-1, self._k)
