"""`clp.tree`: constrained agglomerative clustering."""

import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clp.api.command_context import CommandContext, validate_cluster_count
from clp.api.output_files import OutputFiles, OutputTarget, raise_failure
from clp.diagnostics import format_name_list, raise_input_error, suggest_close_match
from clp.grounding.settings import read_settings
from clp.pipeline.inputs import RulesSource
from clp.pipeline.tree import build_tree_with_cut, build_uncut_tree
from clp.results.check import Check
from clp.results.tree import Tree
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions
from clp.solvers.methods import HIERARCHICAL_METHODS
from clp.tables.writers import write_file_atomically
lazy from clp.report.dendrogram_svg import render_dendrogram

_NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree")


@make_fork_safe
def tree(
    data: Any,
    rules: RulesSource = "",
    *,
    linkage: str | None = None,
    k: int | None = None,
    height: float | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    scores: Any = None,
    output: OutputTarget | None = None,
    clusters: OutputTarget | None = None,
    plot: OutputTarget | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Tree:
    """Build a dendrogram by agglomerative clustering under the constraints, and optionally cut it.

    Parameters
    ----------
    linkage : ``single``, ``complete``, ``average``, ``centroid``, ``ward`` or ``ccl``; by default ``ward``, or
        ``average`` under ``distances from``
    k, height : where to cut, overriding ``clusters`` in the rules; with none of the three the tree is not cut
    output : the target for the tree: Newick for ``.nwk``, else SciPy's linkage matrix, as ``.npy`` or as a table
    clusters : the target for the clusters of the cut
    plot : the target for the dendrogram, as SVG

    The other parameters and the exceptions are those of `solve`.
    """
    run_options = RunOptions.from_arguments(seed, threads, time_limit, progress, stop)
    k = validate_cluster_count(k)
    _validate_options(linkage, k, height, plot)
    is_tabular = _get_suffix(output) not in (*_NEWICK_SUFFIXES, ".npy")
    cut_outputs = OutputFiles((data, rules), output=clusters)
    outputs = OutputFiles((data, rules), clusters=clusters, plot=plot, **{"output" if is_tabular else "tree": output})
    command = CommandContext(run_options, outputs, argument_tables={"seeds": seeds, "links": links, "scores": scores})

    program, table = command.read_inputs(data, rules)
    settings = read_settings(program)
    has_cluster_count = k is not None or (height is None and "clusters" in settings.source_ranges)
    job = command.build_job(program, table, k if has_cluster_count else table.n_rows or 1, must_link, cannot_link)
    if height is not None:
        problem = replace(job.problem, distance_threshold=float(height), unit=settings.unit or height**2 / 2)
        job = replace(job, problem=problem)
    should_cut = has_cluster_count or height is not None
    if clusters is not None and not should_cut:
        message = "there are no clusters to write, since no cut is specified"
        raise_input_error("E603", message, help="pass `-k 3` or `--height 0.5`")

    cut_outputs.select_shapes(job.table, job.location_names)
    method = linkage or ("ward" if job.problem.distances is None else "average")
    build_tree = build_tree_with_cut if should_cut else build_uncut_tree
    result = command.run_task("merging", lambda context: build_tree(job, context, method))
    if isinstance(result, Check):
        raise_failure(result)

    if is_tabular and output is not None:
        outputs.write_table(_build_linkage_columns(result))
    elif isinstance(output, str | os.PathLike) and _get_suffix(output) == ".npy":
        write_file_atomically(output, lambda file: np.save(file, result.linkage), job.input_paths)
    else:
        outputs.write_text("tree", result.newick)
    notes: tuple[str, ...] = ()
    if clusters is not None and result.result is not None:
        notes = cut_outputs.write_table(result.result.to_frame())
    outputs.write_text("plot", lambda: render_dendrogram(result))
    return replace(result, notes=result.notes + notes, seconds=command.timer.seconds)


def _validate_options(linkage: str | None, k: int | None, height: float | None, plot: OutputTarget | None) -> None:
    if linkage is not None and linkage not in HIERARCHICAL_METHODS:
        notes = [f"the linkages are {format_name_list(HIERARCHICAL_METHODS)}"]
        help_text = suggest_close_match(str(linkage), HIERARCHICAL_METHODS)
        raise_input_error("E605", f"there is no linkage `{linkage}`", notes=notes, help=help_text)
    if height is not None:
        if isinstance(height, bool) or not isinstance(height, Real) or not height > 0:
            raise_input_error("E503", f"`height` must be a positive number, got {height!r}")
        if not 1e-100 < height < 1e100:
            raise_input_error("E503", f"`height` must be between 1e-100 and 1e100, got {height!r}")
        if k is not None:
            raise_input_error("E603", "a cut takes a number of clusters or a height, not both")
    if _get_suffix(plot) not in ("", ".svg"):
        raise_input_error("E606", f"cannot draw {plot}: the plot is written as SVG", help="end its name in .svg")


def _get_suffix(target: OutputTarget | None) -> str:
    """Return the lowercase suffix of `target`, or an empty string if it is not a path."""
    return Path(target).suffix.lower() if isinstance(target, str | os.PathLike) else ""


def _build_linkage_columns(result: Tree) -> dict[str, Any]:
    left, right, height, size = result.linkage.T
    return {"left": left.astype(int), "right": right.astype(int), "height": height, "size": size.astype(int)}
