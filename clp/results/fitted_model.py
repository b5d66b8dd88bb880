"""The fitted model that assigns new rows to clusters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clp.dataset.column import ColumnKind
from clp.dataset.column_format import ColumnFormat
from clp.dataset.feature_encoding import FeatureEncoding, SparseProjection
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.dataset.transforms import LearningResult
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Int32Array


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Serializable model data. A row's distance to a cluster is its distance to the cluster's nearest prototype."""

    encoding: FeatureEncoding
    names: tuple[str, ...]
    prototypes: Any  # (n_prototypes, n_dimensions), dense or CSR, in the metric's coordinates
    cluster_of_prototype: Int32Array  # ascending; every cluster has at least one prototype
    columns: tuple[str, ...]  # the training table's column names, which also name the columns of an array
    column_kinds: Mapping[str, ColumnKind]  # for the columns in use
    id_column: str | None = None
    first_row: int = 0
    label_rules: str = ""
    unit: float | None = None  # the cost of weight 1 in a soft `label` rule
    uses_squared_distance: bool = True  # a row's cost is its squared distance instead of its distance
    max_distance: float | None = None  # training would not have assigned a row beyond this distance to the cluster
    projection: SparseProjection | None = None  # from sparse features to the input space of the learned metric
    learned: LearningResult | None = None
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)  # by column; resolve ambiguous new cells

    @property
    def k(self) -> int:
        return len(self.names)

    def build_row_ids(self, table: Table) -> RowIds:
        """Return the row ids of `table`, from the same id column or numbering as in training."""
        column_name = table.find_column_name(self.id_column or "id")
        if column_name is None:
            return RowIds(table.n_rows, first_number=self.first_row)
        return RowIds.from_column(table.get_column(column_name))

    def __repr__(self) -> str:
        return f"<Model: {format_count(self.k, 'cluster')}, {format_count(len(self.encoding.features), 'feature')}>"
