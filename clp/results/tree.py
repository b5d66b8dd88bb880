"""The result of `clp.tree`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.dendrogram import Dendrogram
lazy from clp.problem.job import Job
lazy from clp.report.dendrogram_svg import render_dendrogram
lazy from clp.report.notebook import render_notebook_html
lazy from clp.report.tree_text import format_tree
lazy from clp.results.clustering import Result


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """The dendrogram of a table, and its cut if one was requested."""

    job: Job
    method: str
    dendrogram: Dendrogram
    result: Result | None = None  # the evaluated cut, repaired if necessary
    notes: tuple[str, ...] = ()  # summary lines
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def linkage(self) -> Float64Array:
        """SciPy's linkage matrix; see `Dendrogram.linkage`."""
        return self.dendrogram.linkage

    @property
    def n_trees(self) -> int:
        return self.dendrogram.n_trees

    @property
    def labels(self) -> Int32Array | None:
        return None if self.result is None else self.result.labels

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.job.warnings

    def cut(self, k: int | None = None, *, height: float | None = None) -> Int32Array:
        """Return the labels of the unrepaired cut into `k` clusters or at `height`; see `Dendrogram.cut_tree`."""
        return self.dendrogram.cut_tree(k, height=height)

    def newick(self) -> str:
        """Return one Newick line per tree, with row ids as leaf names."""
        return self.dendrogram.to_newick(list(map(self.job.row_ids.get_id, range(self.dendrogram.n_rows))))

    def _repr_html_(self) -> str:
        return render_notebook_html(format_tree(self), self.warnings, render_dendrogram(self))

    def __repr__(self) -> str:
        size = f"{format_count(self.dendrogram.n_rows, 'row')} in {format_count(self.n_trees, 'tree')}"
        return f"<Tree {self.method}: {size}>"
