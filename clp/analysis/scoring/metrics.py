"""External validation metrics: the agreement of a clustering with ground-truth classes."""

import numpy as np
lazy from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, pair_confusion_matrix
lazy from sklearn.metrics.cluster import contingency_matrix

from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER
from clp.results.score import ExternalMetrics


def compute_external_metrics(labels: Int32Array, classes: Int32Array) -> ExternalMetrics:
    """Compare `labels` with `classes`, both of shape (rows,), on the rows whose class is not negative.

    Each outlier counts as a singleton cluster. Precision, recall and F1 are over pairs of rows, and are 1 where
    their denominator is 0.
    """
    has_class = classes >= 0
    labels, classes = labels[has_class], classes[has_class]
    is_outlier = labels == OUTLIER
    labels = np.where(is_outlier, labels.max() + np.cumsum(is_outlier), labels)
    contingency = contingency_matrix(classes, labels, sparse=True)  # shape (classes, clusters)
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(classes, labels).tolist()
    same_cluster_count = true_positives + false_positives
    same_class_count = true_positives + false_negatives
    return ExternalMetrics(
        row_count=len(labels),
        class_count=contingency.shape[0],
        ari=float(adjusted_rand_score(classes, labels)),
        nmi=min(1.0, float(normalized_mutual_info_score(classes, labels))),  # rounding can exceed 1
        purity=int(contingency.max(axis=0).sum()) / len(labels),
        precision=_divide_or_one(true_positives, same_cluster_count),
        recall=_divide_or_one(true_positives, same_class_count),
        f1=_divide_or_one(2 * true_positives, same_cluster_count + same_class_count),
    )


def _divide_or_one(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else 1.0
