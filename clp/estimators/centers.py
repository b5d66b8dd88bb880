"""Cluster centers in the units and column order of an estimator's input."""

import numpy as np

from clp.dataset.feature_encoding import Feature
from clp.features.column_heuristics import CONSTANT_COLUMN, EMPTY_COLUMN
from clp.numerics.array_types import Float64Array
from clp.results.clustering import Result


def _restore_units(feature: Feature, coordinates: Float64Array) -> Float64Array:
    values = feature.unscale_coordinates(coordinates)
    return np.expm1(values) if feature.kind == "log" else values


def compute_centers(result: Result) -> Float64Array:
    """Return the cluster means, shape (k, dimensions). A constant column has its value, and an all-missing one NaN.

    Under cosine distance they are the means of the L2-normalized rows.
    """
    features = result.job.features
    table = result.job.table
    centers = result.feature_centers
    encoding = features.encoding
    column_centers = []  # pairs of a column name and an array of shape (k, feature width)
    for feature, dimensions in zip(encoding.features, encoding.slices, strict=True):
        values = centers[:, dimensions] if encoding.is_cosine else _restore_units(feature, centers[:, dimensions])
        column_centers.append((feature.columns[0], values))
    # These exclusions depend on the values, and so must not change the shape of `cluster_centers_`.
    for excluded in features.excluded_columns:
        if excluded.reason in (EMPTY_COLUMN, CONSTANT_COLUMN) and excluded.column in table.index_of_column:
            column = table.get_column(excluded.column)
            if excluded.reason == EMPTY_COLUMN:
                value = np.nan
            elif encoding.is_cosine:
                value = 0.0  # a standardized constant
            elif column.kind == "text":
                value = 1.0  # the frequency of the only level
            else:
                value = column.numbers[column.missing_mask.argmin()]
            column_centers.append((excluded.column, np.full((result.k, 1), value)))
    column_centers.sort(key=lambda pair: table.index_of_column[pair[0]])
    return np.hstack([values for _, values in column_centers])
