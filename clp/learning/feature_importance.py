"""Each feature's importance in a learned metric."""

import numpy as np

from clp.dataset.feature_encoding import FeatureSpace
from clp.dataset.transforms import LinearTransform, Transform, apply_transforms
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray

_PERMUTED_ROWS = 100
_MAX_PERMUTED_FEATURES = 24  # each costs one pass through the transforms


def compute_feature_importances(
    features: FeatureSpace,
    transforms: tuple[Transform, ...],
    rows: Int64Array,
    learned_points: PointArray,
    labels: Int32Array | None,
) -> dict[str, float]:
    """Return each feature's fraction of the learned metric among `rows`, in decreasing order.

    That is the squared distance that `learned_points` move when the feature is permuted, which has a closed form for
    a linear transform. With many features, it is the feature's fraction of the variance between the clusters `labels`.
    """
    points, slices = features.points[rows].astype(np.float64), features.encoding.slices
    offsets = [dimensions.start for dimensions in slices]
    centered = points - points.mean(axis=0)
    if features.sparse is not None:
        # The transforms see only a projection of sparse features, so each is scored by its covariance with the result.
        covariances = features.sparse[rows].T @ (learned_points - learned_points.mean(axis=0))
        totals = np.add.reduceat((covariances**2).sum(axis=1), offsets)
    elif len(transforms) == 1 and isinstance(transforms[0], LinearTransform):
        factors = transforms[0].factors
        apply_factors = np.multiply if factors.ndim == 1 else np.matmul
        totals = np.array([(apply_factors(centered[:, part], factors[part]) ** 2).sum() for part in slices])
    elif labels is None or len(slices) <= _MAX_PERMUTED_FEATURES:
        totals = _compute_permutation_effects(points[:: 1 + len(points) // _PERMUTED_ROWS], transforms, slices)
    else:
        indicators = np.eye(labels.max() + 1)[labels]
        between = ((indicators.T @ centered) ** 2 / np.maximum(indicators.sum(axis=0), 1)[:, None]).sum(axis=0)
        totals = np.add.reduceat(between, offsets)
    fractions = totals / (totals.sum() or 1.0)
    names = features.names
    return {names[index]: float(fractions[index]) for index in np.argsort(-fractions, kind="stable")}


def _compute_permutation_effects(
    points: Float64Array, transforms: tuple[Transform, ...], slices: tuple[slice, ...]
) -> Float64Array:
    """Return, for each of `slices`, the summed squared movement of `points` when those dimensions are permuted."""
    transformed = apply_transforms(points, transforms)
    order = np.random.default_rng(0).permutation(len(points))
    effects = []
    for dimensions in slices:
        permuted = points.copy()
        permuted[:, dimensions] = points[order, dimensions]
        effects.append(((apply_transforms(permuted, transforms) - transformed) ** 2).sum())
    return np.array(effects)
