"""A short description and exemplar rows for each cluster of a clustering."""

import contextlib
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import Feature, FeatureSpace
from clp.diagnostics.errors import InputError
from clp.features.column_heuristics import is_free_text
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.report.text_layout import truncate_text
from clp.results.exemplars import find_central_rows, find_medoid_rows
lazy from clp.features.keywords import KeywordRanking
lazy from clp.numerics.group_means import build_averaging_matrix

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_TOP_FEATURES = 3
_MIN_RELATIVE_OFFSET = 0.1  # of a top feature's squared offset, as a fraction of the largest
_MIN_EMBEDDING_COLUMNS = 32  # so many numbers whose names differ only in their digits have no meaning one by one
_MAX_EXEMPLAR_TEXT_LENGTH = 70


@dataclass(frozen=True, eq=False)
class ClusterDescriber:
    """Describes the clusters of `clustering` by its `describe by` features, or else by its own. Evaluation is lazy."""

    clustering: Clustering
    _keyword_rankings: dict[int, Any] = field(default_factory=dict)  # by feature index

    def list_exemplars(self, cluster: int) -> tuple[str, ...]:
        """Return the ids of the most typical rows of `cluster`, best first; none if the rows have no geometry."""
        rows = () if self._exemplar_rows is None else self._exemplar_rows[cluster]
        return tuple(self.clustering.job.row_ids.get_id(row) for row in rows if row >= 0)

    def describe_cluster(self, cluster: int) -> str:
        """Return the features in which `cluster` differs most from all rows; empty if there are none."""
        if not self._space.fitted_features or self.clustering.k == 1:
            return ""
        squared_offsets = self._squared_offsets[cluster]
        min_offset = _MIN_RELATIVE_OFFSET * squared_offsets.max()
        top_features = np.argsort(-squared_offsets, kind="stable")[:_MAX_TOP_FEATURES].tolist()
        return ", ".join(
            self._describe_feature(cluster, index) for index in top_features if squared_offsets[index] > min_offset
        )

    @cached_property
    def _space(self) -> FeatureSpace:
        features = self.clustering.job.features
        return features.description_space or features

    @cached_property
    def _slices(self) -> tuple[slice, ...]:
        return self._space.encoding.slices

    @cached_property
    def _centers(self) -> Any:
        return self._compute_centers(self._space)

    @cached_property
    def _global_mean(self) -> Float64Array:
        sizes = self.clustering.evaluation.sizes
        return sizes @ self._centers / sizes.sum()

    def _compute_centers(self, space: FeatureSpace) -> Any:
        """Return the cluster means in `space`, shape (k, dimensions), as a CSR array if it is sparse."""
        clustering = self.clustering
        if space is clustering.job.features and space.sparse is None:
            return clustering.feature_centers
        averaging_matrix = build_averaging_matrix(clustering.labels, clustering.k, clustering.problem.row_weights)
        return averaging_matrix @ (space.points if space.sparse is None else space.sparse)

    @cached_property
    def _exemplar_rows(self) -> Int64Array | None:
        clustering = self.clustering
        if clustering.problem.distances is not None:
            return find_medoid_rows(clustering.problem.distances, clustering.labels, clustering.k)
        space = clustering.job.features if clustering.job.features.fitted_features else self._space
        if not space.points.shape[1]:  # `features none`, or points that Dask workers hold
            return None
        centers = self._centers if space is self._space else self._compute_centers(space)
        return find_central_rows(space.points if space.sparse is None else space.sparse, centers, clustering.labels)

    @cached_property
    def _is_embedding(self) -> BoolArray:
        """Whether each feature is a component of an embedding, for which an exemplar is shown."""
        features = self._space.fitted_features
        stems = [re.sub(r"\d+", "", feature.name) if feature.kind == "number" else None for feature in features]
        counts = Counter(stems)
        is_embedding = np.array([stem is not None and counts[stem] >= _MIN_EMBEDDING_COLUMNS for stem in stems])
        return is_embedding & (is_embedding.any() and self._exemplar_rows is not None)

    @cached_property
    def _squared_offsets(self) -> Float64Array:
        """The squared distance of each center from the global mean in each feature, shape (k, features).

        The first component of an embedding holds the sum for all of them.
        """
        centers, mean = self._centers, self._global_mean
        if isinstance(centers, np.ndarray):
            offsets = np.add.reduceat((centers - mean) ** 2, [columns.start for columns in self._slices], axis=1)
        else:
            offsets = np.column_stack(
                [
                    centers[:, part].power(2).sum(axis=1)
                    - 2 * (centers[:, part] @ mean[part])
                    + mean[part] @ mean[part]
                    for part in self._slices
                ]
            )
        if self._is_embedding.any():
            totals = offsets[:, self._is_embedding].sum(axis=1)
            offsets[:, self._is_embedding] = 0
            offsets[:, self._is_embedding.argmax()] = totals
        return offsets

    def _describe_feature(self, cluster: int, index: int) -> str:
        space, columns = self._space, self._slices[index]
        feature = space.fitted_features[index]
        if self._is_embedding[index]:
            return self._describe_exemplar(cluster)
        if feature.term_kind in ("words", "chars"):
            return self._describe_text(cluster, index)
        center = (
            self._centers[cluster, columns] if space.sparse is None else self._centers[[cluster], columns].toarray()[0]
        )
        return _format_feature_offset(feature, center, center - self._global_mean[columns], space)

    def _describe_text(self, cluster: int, index: int) -> str:
        clustering, space = self.clustering, self._space
        feature = space.fitted_features[index]
        if index not in self._keyword_rankings:
            coordinates = space.sparse[:, self._slices[index]]
            self._keyword_rankings[index] = KeywordRanking(
                clustering.job.table, feature, coordinates, clustering.labels, clustering.k
            )
        keywords = truncate_text(", ".join(self._keyword_rankings[index].list_keywords(cluster)), 80)
        name = truncate_text(feature.name, 30)
        if not keywords:
            return f"little {name}"
        return keywords if len(space.fitted_features) == 1 else f"{name}: {keywords}"

    def _describe_exemplar(self, cluster: int) -> str:
        assert self._exemplar_rows is not None
        row_ids, row = self.clustering.job.row_ids, int(self._exemplar_rows[cluster, 0])
        if self._text_column is not None and (text := self._text_column.get_text(row)):
            return f'like "{truncate_text(text, _MAX_EXEMPLAR_TEXT_LENGTH)}"'
        return f"like {truncate_text(row_ids.column_name, 30)} {truncate_text(row_ids.get_id(row), 30)}"

    @cached_property
    def _text_column(self) -> Column | None:
        """The first column of free text that is not a feature, which an embedding is likely to be made from."""
        job = self.clustering.job
        for exclusion in job.features.excluded_columns:
            with contextlib.suppress(InputError):  # an unused column may have an unsupported type
                if job.table.get_numeric_dtype(exclusion.column) is None:
                    column = job.table.get_column(exclusion.column)
                    if is_free_text(column):
                        return column
        return None


def _format_feature_offset(feature: Feature, center: Float64Array, offset: Float64Array, space: FeatureSpace) -> str:
    """Describe a center in one feature; `center` and `offset` hold only that feature's coordinates."""
    name = truncate_text(feature.name, 30)
    is_cosine = space.encoding.is_cosine
    if feature.kind == "text":
        return truncate_text(feature.describe_coordinates(offset), 80) or f"little {name}"
    if feature.kind == "location":
        return name if is_cosine else f"{name} near ({feature.describe_coordinates(center)})"
    if feature.kind in ("category", "tags"):
        # The tags of a row are independent, so the absence of one can be what distinguishes a cluster.
        level = int((np.abs(offset) if feature.kind == "tags" and offset.max() <= 0 else offset).argmax())
        description = f"{name} {'rarely ' * bool(offset[level] < 0)}{truncate_text(feature.levels[level], 30)}"
        value = f"{feature.unscale_coordinates(center)[level]:z.0%}"
    else:
        directions = ("early", "late") if feature.kind == "date" else ("low", "high")
        description = f"{directions[int(offset[0] > 0)]} {truncate_text(feature.columns[0], 30)}"
        value = feature.describe_coordinates(center, space.tolerance)
    return description if is_cosine else f"{description} ({value})"
