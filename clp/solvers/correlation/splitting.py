"""Removal of the merges that no must-link supports, which cost nothing and so survive any solver."""

from collections import deque

import numpy as np

from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.graph.must_link_components import find_must_link_components
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.definition import OUTLIER, Problem
from clp.runtime.context import RunContext

_MAX_WORK = 2e8  # rows and links, summed over the evaluations
_WORK_PER_EVALUATION = 20_000
_LOSS_TOLERANCE = 1e-12  # relative


def split_disconnected_clusters(
    problem: Problem, labels: Int32Array, evaluation: Evaluation, context: RunContext
) -> tuple[Int32Array, Evaluation]:
    """Return the feasible `labels` with each cluster split into its must-link components, and their evaluation.

    A component stays if detaching it would violate a hard constraint or raise the objective. Such components are
    isolated by bisection, until the work limit is reached or `context` expires.
    """
    components = find_must_link_components(problem, labels)
    row_components, anchor_components = np.split(components, [problem.n_rows])
    pending = deque([_list_detachable_components(labels, row_components, anchor_components)])
    remaining_work = context.effort * _MAX_WORK
    while pending and len(batch := pending.popleft()):
        new_label_of_component = np.full(len(components), -1, np.int32)
        new_label_of_component[batch] = labels.max() + 1 + np.arange(len(batch))
        new_labels = new_label_of_component[row_components]
        new_labels = np.where(new_labels < 0, labels, new_labels)
        new_evaluation = evaluate_labels(problem, new_labels)
        if new_evaluation.is_valid and new_evaluation.loss <= evaluation.loss + _LOSS_TOLERANCE * abs(evaluation.loss):
            labels, evaluation = new_labels, new_evaluation
        elif len(batch) > 1:
            pending.extend(np.array_split(batch, 2))
        remaining_work -= _WORK_PER_EVALUATION + problem.n_rows + len(problem.links)
        if remaining_work < 0 or context.is_expired:
            break
    return labels, evaluation


def _list_detachable_components(
    labels: Int32Array, row_components: Int32Array, anchor_components: Int32Array
) -> Int64Array:
    """Return all components but one per cluster, ordered by cluster. The one that stays has the anchor or most rows."""
    sizes = np.bincount(row_components[labels != OUTLIER], minlength=len(labels) + len(anchor_components))
    components = np.flatnonzero(sizes)
    if len(components) == labels.max() + 1:
        return components[:0]
    cluster_of_component = np.empty(len(sizes), np.int32)
    cluster_of_component[row_components] = labels
    sizes[anchor_components] += len(labels)
    components = components[np.lexsort((-sizes[components], cluster_of_component[components]))]
    return components[np.diff(cluster_of_component[components], prepend=-1) == 0]
