"""The text summary of `clp tree`."""

from typing import TYPE_CHECKING

from clp.diagnostics.formatting import format_count
from clp.report.result_text import format_feature_lines, format_result
from clp.report.text_layout import format_short_number, join_sections

if TYPE_CHECKING:
    from clp.results.tree import Tree

_MAX_SHOWN_HEIGHTS = 8


def format_tree(tree: Tree) -> str:
    """Return the tree count and the last merge heights, followed by the cut's summary or else the features."""
    dendrogram = tree.dendrogram
    duration = f", {tree.seconds['total']:.2f} s" if tree.seconds else ""
    shape = "tree" if tree.n_trees == 1 else f"forest of {tree.n_trees:,} trees"
    lines = [f"{shape}: {format_count(dendrogram.n_rows, 'row')} (linkage {tree.method}{duration})"]
    if merge_count := dendrogram.must_link_merge_count:
        lines.append(f"  hard constraints force {format_count(merge_count, 'merge')} first, at height 0")
    if tree.n_trees > 1:
        lines.append("  hard constraints block every merge between the trees")
    last_heights = dendrogram.heights[merge_count:][::-1][:_MAX_SHOWN_HEIGHTS]
    if len(last_heights):
        merges = (
            f"{count:,} at {format_short_number(height)}" for count, height in enumerate(last_heights, tree.n_trees)
        )
        lines.append(f"  clusters left by the last merges: {', '.join(merges)}")
    lines += [f"  {note}" for note in tree.notes]
    if tree.result is not None:
        return f"{join_sections(lines)}\n\n{format_result(tree.result)}"
    if tree.job.learned:
        lines += [f"  {note}" for note in tree.job.learned.notes]
    return join_sections(lines, format_feature_lines(tree.job))
