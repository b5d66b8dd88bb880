"""Coordinates that make a blank text neither a match nor a mismatch under a distance threshold."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from clp.dataset.feature_encoding import FeatureSpace

_TIE_MARGIN = 1e-4  # relative; rows that are blank in every feature stay just beyond the threshold


def append_blank_coordinates(features: FeatureSpace, distance_threshold: float) -> Any:
    """Return `features.sparse` with one more column for each row that has a blank text, nonzero only in that row.

    A blank text is the zero vector, so two would match exactly. With these columns, their squared distance is that
    feature's share of `distance_threshold` squared, which leaves the decision to the other features.
    """
    matrix, encoding = features.sparse, features.encoding
    total_weight = sum(feature.multiplier**2 for feature in encoding.features)
    shares = np.zeros(matrix.shape[0])
    for feature, dimensions in zip(encoding.features, encoding.slices, strict=True):
        if feature.term_kind in ("words", "chars"):
            shares[np.diff(matrix[:, dimensions].indptr) == 0] += feature.multiplier**2 / total_weight
    if not len(rows := np.flatnonzero(shares)):
        return matrix
    values = distance_threshold * np.sqrt(shares[rows] * (1 + _TIE_MARGIN) / 2)
    columns = csr_array((values, (rows, np.arange(len(rows)))), (len(shares), len(rows)), dtype=matrix.dtype)
    return hstack([matrix, columns], format="csr")
