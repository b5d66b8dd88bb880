"""Evaluation of `connected by`."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.connectivity import Connectivity
from clp.problem.definition import OUTLIER
from clp.problem.global_constraints import GlobalViolation


def count_cluster_components(constraint: Connectivity, labels: Int32Array) -> Int64Array:
    """Return the number of connected components of each cluster up to the highest of `labels`."""
    first, second = constraint.edges[labels[constraint.edges[:, 0]] == labels[constraint.edges[:, 1]]].T
    matrix = coo_array((np.ones(len(first), np.bool_), (first, second)), (len(labels), len(labels)))
    component_count, component_of_row = csgraph.connected_components(matrix, directed=False)
    component_labels = np.empty(component_count, np.int32)
    component_labels[component_of_row] = labels
    return np.bincount(component_labels[component_labels != OUTLIER])


def evaluate_connectivity(constraint: Connectivity, labels: Int32Array) -> GlobalViolation:
    """Count the clusters that are not connected, and their components beyond the first."""
    excess = np.maximum(count_cluster_components(constraint, labels) - 1, 0)
    return GlobalViolation(int(np.count_nonzero(excess)), float(excess.sum()))
