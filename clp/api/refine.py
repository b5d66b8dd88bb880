"""`clp.refine`: translate edits of a clustering into statements."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from clp.analysis.scoring.partition import CLUSTER_COLUMN_NAMES, read_partition
from clp.api.command_context import CommandContext
from clp.api.output_files import OutputFiles, OutputTarget, raise_failure
from clp.diagnostics import raise_input_error
from clp.feedback.refinement.cluster_count import ClusterCountEdit
from clp.feedback.refinement.edits import ClusterEdit, EditRequests, resolve_edits
from clp.feedback.refinement.statement_generation import attribute_conflict_to_options, generate_statements
from clp.grounding.ground_program import ground_program
from clp.grounding.settings import read_settings
from clp.pipeline.inputs import RulesSource
from clp.pipeline.solve import solve_job
from clp.results.check import Check
from clp.results.clustering import Result
from clp.results.refinement import Refinement
from clp.runtime.context import RunContext
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import ProgressCallback, RunOptions


@make_fork_safe
def refine(
    data: Any,
    rules: RulesSource,
    clusters: Any,
    *,
    keep: Any = (),
    split: Any = (),
    merge: Any = (),
    move: Any = (),
    finer: bool = False,
    coarser: bool = False,
    output: OutputTarget | None = None,
    method: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    stop: Event | None = None,
) -> Refinement:
    """Translate edits of a clustering into statements, and solve with them to verify their effect.

    Parameters
    ----------
    clusters : a table of ids and clusters, a label per row, or a `Result`
    keep, split : a cluster's name, or a list of names
    merge : a pair of names, or a list of pairs
    move : a row's id and a cluster's name, or a list of such pairs
    finer, coarser : one cluster more, or one fewer
    output : the target for the complete rules, including the new statements

    The other parameters and the exceptions are those of `solve`. `Contradiction` means that an edit conflicts with
    the hard constraints.
    """
    requests = EditRequests(
        _parse_names(keep),
        _parse_names(split),
        _parse_pairs("merge", merge),
        _parse_pairs("move", move),
        finer - coarser,
    )
    if finer and coarser:
        raise_input_error("E732", "the clusters cannot be made both finer and coarser")
    if requests == EditRequests((), (), (), (), 0):
        help_text = "use `--keep`, `--split`, `--merge`, `--move`, `--finer` or `--coarser`"
        raise_input_error("E730", "no edit is specified", help=help_text)
    run_options = RunOptions.from_arguments(seed, threads, None, progress, stop)
    command = CommandContext(run_options, OutputFiles((data, rules, clusters), rules=output))
    program, table = command.read_inputs(data, rules)
    job = command.build_job(
        program, table, None if "clusters" in read_settings(program).source_ranges else table.n_rows
    )
    partition = read_partition(job, clusters, CLUSTER_COLUMN_NAMES)
    if not partition.names:
        message = f"{partition.source} gives no row a cluster"
        raise_input_error("E525", message, help="name a table that `clp solve` wrote")
    needs_linkage = job.problem.distances is not None and job.problem.objective == "variance"
    solver_method = method or ("average" if needs_linkage else "search")

    def apply_edits(context: RunContext) -> tuple[list[ClusterEdit], ClusterCountEdit, str, Result | Check]:
        edits = resolve_edits(requests, job, partition, context)
        count_change = sum(1 if edit.kind == "split" else 1 - len(edit.clusters) for edit in edits)
        cluster_count = len(partition.names) + count_change
        count_edit = ClusterCountEdit.from_program(program, cluster_count, requests.granularity_step, table.n_rows)

        def solve_with_statements(statements: str) -> Result | Check:
            return solve_job(ground_program(count_edit.build_program(statements), table), context, solver_method)

        return edits, count_edit, *generate_statements(edits, job.row_ids, solve_with_statements)

    edits, count_edit, statements, result = command.run_task("refining", apply_edits)
    added_text = count_edit.setting_line + statements
    if isinstance(result, Check):
        conflicts = tuple(
            attribute_conflict_to_options(conflict, added_text, edits, job.row_ids) for conflict in result.conflicts
        )
        raise_failure(replace(result, conflicts=conflicts))
    new_rules = count_edit.rewrite_rules(rules, statements)
    if output is not None:
        _validate_rules_output(new_rules, program.files, job.input_paths, table.source, output)
        command.outputs.write_text("rules", lambda: str(new_rules))
    return Refinement(added_text, new_rules, result, result.warnings)


def _validate_rules_output(
    new_rules: str | None,
    program_paths: tuple[Path, ...],
    input_paths: tuple[Path, ...],
    data_path: str,
    output: OutputTarget,
) -> None:
    """Raise `InputError` if `new_rules` is None, or if its relative paths would not resolve from `output`."""
    if new_rules is None:
        message = "the number of clusters must change, but it is set in an included file"
        raise_input_error("E735", message, help="move `clusters` to the main file, or omit `-o` and edit it manually")
    rules_directory = program_paths[0].parent if program_paths else Path()
    other_paths = [path for path in input_paths if path not in (*program_paths[:1], Path(data_path))]
    if not other_paths or not isinstance(output, str | os.PathLike):
        return
    if not os.path.samefile(Path(output).parent, rules_directory):
        message = f"the rules name files, such as {other_paths[0]}, which would not be found from {os.fspath(output)}"
        raise_input_error("E735", message, help="write the new rules in the directory of the old ones")


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _parse_names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if _is_collection(value) else (str(value),)


def _parse_pairs(option: str, value: Any) -> tuple[tuple[str, ...], ...]:
    """Return `value`, one pair or a collection of pairs, as pairs of strings. `option` names it in the error."""
    items = list(value) if _is_collection(value) else [value]
    is_nested = all(map(_is_collection, items))
    pairs = tuple(map(_parse_names, items if is_nested else [items]))
    if any(len(pair) != 2 for pair in pairs):
        raise_input_error("E730", f"`{option}` takes a pair, or a list of pairs, got {value!r:.60}")
    return pairs
