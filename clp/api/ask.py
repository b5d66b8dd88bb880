"""`clp.ask`: active learning of links or seeds."""

import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from threading import Event
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from clp.analysis.scoring.partition import TRUTH_COLUMN_NAMES, read_partition
from clp.api.command_context import CommandContext, validate_cluster_count
from clp.api.output_files import FilePath, OutputFiles
from clp.dataset.table import Table
from clp.diagnostics import format_name_list, raise_input_error, suggest_close_match
from clp.feedback.active_learning.label_loop import LabelQueryLoop
from clp.feedback.active_learning.pair_loop import PairQueryLoop
from clp.feedback.active_learning.previous_answers import (
    find_table_statements,
    open_links_file,
    open_seeds_file,
    parse_table_statement,
    remove_statements,
)
from clp.feedback.active_learning.query_selection import DEFAULT_QUERY_BUDGET, STRATEGIES
from clp.grounding.feature_space import build_row_ids
from clp.grounding.settings import read_settings
from clp.grounding.weights import parse_weight
from clp.pipeline.inputs import RulesSource
from clp.problem.cluster_count import validate_no_count_objective
from clp.problem.geometry_check import validate_geometric_objective
from clp.problem.job import Job
from clp.problem.partition import Partition
from clp.results.answers import AnswerKind
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.run_options import RunOptions, validate_integer
from clp.syntax.nodes import Program
from clp.syntax.program_loader import parse_text
from clp.tables.writers import validate_output_path

type Oracle = Callable[..., Any]
type QueryLoop = PairQueryLoop | LabelQueryLoop

_KEYWORD_BY_KIND = {"pair": "links", "label": "seeds"}  # of the statement that reads the answers
_ANSWER_KIND_BY_REPLY: dict[Any, AnswerKind] = {
    **dict.fromkeys((True, "same", "must"), "must"),
    **dict.fromkeys((False, "different", "cannot"), "cannot"),
    **dict.fromkeys((None, "unknown"), "unknown"),
}


@make_fork_safe
def ask(
    data: Any,
    rules: RulesSource = "",
    answer: Oracle | None = None,
    *,
    kind: str = "pair",
    truth: Any = None,
    output: FilePath | None = None,
    budget: int = DEFAULT_QUERY_BUDGET,
    strategy: str = "auto",
    k: int | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
    seed: int = 0,
    threads: int | None = None,
    stop: Event | None = None,
) -> Any:
    """Query an oracle about the most informative rows. Returns `Answers`, or `LabelAnswers` for the kind ``label``.

    Parameters
    ----------
    answer : for ``pair``, called with two zero-based row positions, and returns True for the same cluster or False;
        for ``label``, called with one position, and returns a cluster name, which may be new. Either may return None
        for "don't know", ``"undo"`` or ``"quit"``
    kind : ``pair`` or ``label``
    truth : ground-truth classes to answer from instead: a table of ids and classes, or a class per row
    output : a links or seeds table to which each answer is appended immediately; the run resumes from its answers
    budget : the maximum number of queries in this call
    strategy : ``auto``, or for pairs also ``explore`` (Basu et al.) or ``merges`` (Klein et al.)

    The other parameters are those of `solve`. An answer that conflicts with the hard constraints counts as "don't
    know" and produces a warning. Raises `InputError`, or `Contradiction` if the initial constraints are infeasible.
    """
    if (answer is None) == (truth is None) or not (answer is None or callable(answer)):
        raise_input_error("E722", "`ask` needs either a function as `answer`, or known classes as `truth`")
    if output is not None:
        inputs = [source for source in (truth, seeds, links) if isinstance(source, str | os.PathLike)]
        validate_output_path(output, inputs)
    budget = validate_integer("the budget", budget, 1)
    query_loop = create_query_loop(
        data, rules, output, kind, budget, strategy, k, seed, threads, stop, must_link, cannot_link, seeds, links
    )
    classes = None if truth is None else read_partition(query_loop.job, truth, TRUTH_COLUMN_NAMES)
    if classes is not None and np.count_nonzero(classes.labels >= 0) < 2:
        raise_input_error("E722", "`truth` labels fewer than two rows, so it cannot answer any query")
    query_loop.write_header()
    while (query := query_loop.get_next_query()) is not None:
        rows = query if kind == "pair" else query[:1]
        if classes is not None:
            reply = _look_up_classes(classes, *rows)
        else:
            assert answer is not None
            reply = answer(*rows)
            if isinstance(reply, str) and reply == "quit":
                break
            if isinstance(reply, str) and reply == "undo":
                query_loop.undo_answer()
                continue
        if isinstance(query_loop, PairQueryLoop):
            conflicts = query_loop.record_answer(_parse_pair_reply(reply))
        else:
            conflicts = query_loop.record_answer(_parse_label_reply(reply))
        if conflicts:
            query_loop.record_conflicting_answer(conflicts[0])
    return query_loop.answers


def _look_up_classes(classes: Partition, *rows: Any) -> str | bool | None:
    """Return the class name of one row, or whether two `rows` share a class; None if one has no class."""
    labels = classes.labels[list(rows)]
    if labels.min() < 0:
        return None
    return classes.names[labels[0]] if len(rows) == 1 else bool(labels[0] == labels[1])


def _parse_pair_reply(reply: Any) -> AnswerKind:
    if not isinstance(reply, bool | np.bool_ | int | str | None) or reply not in _ANSWER_KIND_BY_REPLY:
        _raise_reply_error(reply, "True, False")
    return _ANSWER_KIND_BY_REPLY[reply]


def _parse_label_reply(reply: Any) -> str | None:
    """Return `reply` as a cluster name, or None if it marks an unlabeled row as in the argument `seeds`."""
    if isinstance(reply, float | np.floating) and (np.isnan(reply) or float(reply).is_integer()):
        reply = None if np.isnan(reply) else int(reply)
    if not isinstance(reply, str | Integral | None) or isinstance(reply, bool):
        _raise_reply_error(reply, "a string, an integer")
    name = "" if reply is None else str(reply).strip()
    return None if name in ("", "-1") else name


def _raise_reply_error(reply: Any, valid_replies: str) -> NoReturn:
    help_text = f'return {valid_replies}, None, "undo" or "quit"'
    raise_input_error("E722", f"`answer` returned {reply!r:.60}", help=help_text)


def create_query_loop(
    data: Any,
    rules: RulesSource,
    output: FilePath | None,
    kind: str = "pair",
    budget: int | None = None,
    strategy: str = "auto",
    k: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    stop: Event | None = None,
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    seeds: Any = None,
    links: Any = None,
) -> QueryLoop:
    """Return the loop before its first query. The parameters are those of `ask`; a `budget` of None is unlimited."""
    _validate_query_options(kind, strategy)
    run_options = RunOptions.from_arguments(seed, threads, None, None, stop)
    budget = None if budget is None else validate_integer("the budget", budget, 1)
    k = validate_cluster_count(k)
    # `output` is also an input, so it is validated below.
    command = CommandContext(run_options, OutputFiles(()), argument_tables={"seeds": seeds, "links": links})
    program, table = command.read_inputs(data, rules)
    path = None if output is None else Path(output)
    statements = find_table_statements(program, _KEYWORD_BY_KIND[kind], path)
    answer_weight = parse_weight(statements[-1].weight_clause) if statements else None
    if kind == "pair":
        job = command.build_job(remove_statements(program, statements), table, k, must_link, cannot_link)
        _validate_objective(job)
        if path is not None:
            validate_output_path(path, job.input_paths)
        answer_file = None if path is None else open_links_file(path)
        return PairQueryLoop(job, answer_file, answer_weight, strategy, budget, run_options.context)
    answer_file = None
    if path is not None:
        validate_output_path(path, [table.source, *program.files])
        settings = read_settings(program, table)
        answer_file = open_seeds_file(
            path, build_row_ids(table.add_missing_markers(settings.missing_markers), settings)
        )
        if answer_file.previous_table is None:
            program = remove_statements(program, statements)
        elif not statements:
            program = replace(program, statements=(*program.statements, parse_table_statement("seeds", path)))
    job = command.build_job(_add_default_k_range(program, table, k), table, k, must_link, cannot_link)
    _validate_objective(job)
    return LabelQueryLoop(job, answer_file, answer_weight, budget, run_options.context)


def _validate_query_options(kind: str, strategy: str) -> None:
    if strategy not in STRATEGIES:
        notes = [f"the strategies are {format_name_list(STRATEGIES)}"]
        help_text = suggest_close_match(str(strategy), STRATEGIES)
        raise_input_error("E723", f"there is no strategy `{strategy}`", notes=notes, help=help_text)
    if kind not in tuple(_KEYWORD_BY_KIND):
        raise_input_error("E724", f"`kind` must be `pair` or `label`, got `{kind}`")
    if kind == "label" and strategy != "auto":
        raise_input_error(
            "E724", f"strategy `{strategy}` selects pairs, but `kind` is `label`", help="omit one of them"
        )


def _add_default_k_range(program: Program, table: Table, k: int | None) -> Program:
    """Return `program`, with any number of clusters allowed if neither it nor `k` states one."""
    if k is not None or "clusters" in read_settings(program, table).source_ranges:
        return program
    default = parse_text(f"clusters 1..{max(table.n_rows, 1)}")
    return replace(program, statements=program.statements + default.statements)


def _validate_objective(job: Job) -> None:
    validate_no_count_objective(job.count_objective, "`clp ask`")
    reason = "questions are chosen by how much an answer says about similar rows"
    if job.problem.objective != "penalty":
        validate_geometric_objective(job.problem, "`clp ask`", reason, "ask with rules that cluster by the features")
