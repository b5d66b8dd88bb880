"""Estimators for scikit-learn."""

from clp.estimators.agglomerative import ConstrainedAgglomerativeClustering
from clp.estimators.kmeans import ConstrainedKMeans

__all__ = ["ConstrainedAgglomerativeClustering", "ConstrainedKMeans"]
