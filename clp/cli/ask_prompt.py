"""Terminal prompt of `clp ask`: shows one row, or two side by side, and reads a reply."""

import contextlib
import itertools
import os
import re
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from clp.diagnostics.errors import InputError
from clp.diagnostics.formatting import format_count, replace_control_characters, suggest_close_match
from clp.feedback.active_learning.label_loop import LabelQueryLoop
from clp.feedback.active_learning.label_selection import LabelQuery
from clp.feedback.active_learning.pair_loop import PairQueryLoop
from clp.problem.conflicts import Conflict
from clp.problem.job import Job
from clp.report.text_layout import align_columns, truncate_text
from clp.results.answers import AnswerKind, Answers, LabelAnswers
from clp.syntax.tokens import quote_string

type MessagePrinter = Callable[[str], None]

_COMMAND_PROMPT = "[?] don't know, [u]ndo, [q]uit"
_PAIR_PROMPT = f"[s]ame, [d]ifferent, {_COMMAND_PROMPT}"
_UNDO_REPLIES = ("u", "undo")
_QUIT_REPLIES = ("q", "quit")
_MAX_SUGGESTIONS = 5
_LINK_OF_REPLY: dict[str, AnswerKind] = {
    **dict.fromkeys(("s", "same", "y", "yes"), "must"),
    **dict.fromkeys(("d", "different", "n", "no"), "cannot"),
    **dict.fromkeys(("?", "don't know", "dont know", "unknown", "skip"), "unknown"),
}
_TEXT_OF_LINK: dict[AnswerKind, str] = {"must": "same", "cannot": "different", "unknown": "don't know"}
_MAX_SHOWN_COLUMNS = 30
_MAX_CELL_LINES = 6
_MAX_NAME_WIDTH = 24


def run_prompt_loop(query_loop: PairQueryLoop | LabelQueryLoop, print_message: MessagePrinter) -> None:
    """Read answers from standard input until `query_loop` has no query left or the user enters q, Ctrl-D or Ctrl-C."""
    query_loop.write_header()
    if query_loop.previous_count:
        print_message(f"resuming after {format_count(query_loop.previous_count, 'earlier answer')}")
    budget_suffix = "" if query_loop.budget is None else f" of {query_loop.budget:,}"
    with contextlib.suppress(KeyboardInterrupt, EOFError):
        while (query := query_loop.get_next_query()) is not None:
            is_label = isinstance(query, LabelQuery)
            question = "which cluster does this row belong to?" if is_label else "do these rows belong together?"
            print_message(f"\nquestion {len(query_loop.new_answers) + 1:,}{budget_suffix}: {question}")
            rows = (query.row,) if isinstance(query, LabelQuery) else query
            print_message("\n".join(format_rows(query_loop.job, rows, shutil.get_terminal_size().columns)))
            if isinstance(query_loop, PairQueryLoop):
                conflicts = _prompt_for_link(query_loop, print_message)
            else:
                conflicts = _prompt_for_label(query_loop, print_message)
            if conflicts:
                print_message(f"that answer contradicts the hard constraints, and is not recorded:\n{conflicts[0]}")


def _prompt_for_link(query_loop: PairQueryLoop, print_message: MessagePrinter) -> tuple[Conflict, ...]:
    """Read and apply one valid reply. Returns the conflicts of a rejected answer."""
    while (reply := _read_reply(_PAIR_PROMPT, print_message).lower()) not in _LINK_OF_REPLY:
        if reply in _QUIT_REPLIES:
            raise EOFError
        if reply in _UNDO_REPLIES:
            answer = query_loop.undo_answer()
            print_message(_format_undo(answer and _TEXT_OF_LINK[answer.link]))
            return ()
    return query_loop.record_answer(_LINK_OF_REPLY[reply])


def _prompt_for_label(query_loop: LabelQueryLoop, print_message: MessagePrinter) -> tuple[Conflict, ...]:
    """Like `_prompt_for_link`. The reply is a command, the number of a suggestion, or a cluster name."""
    query, names = query_loop.get_next_query(), query_loop.cluster_names
    assert query is not None
    likely_names = dict.fromkeys([*(names[cluster] for cluster in query.likely_clusters), *names])
    suggestions = {f"#{number}": name for number, name in enumerate(list(likely_names)[:_MAX_SUGGESTIONS], 1)}
    for key, name in suggestions.items():
        print_message(replace_control_characters(f"{key} {truncate_text(name, 70)}"))
    prompt = f"a name, {'#1 for the first suggestion, ' if suggestions else ''}{_COMMAND_PROMPT}"
    while True:
        reply = _read_reply(prompt, print_message)
        if reply in _QUIT_REPLIES:
            raise EOFError
        if reply in _UNDO_REPLIES:
            answer = query_loop.undo_answer()
            print_message(_format_undo(answer and (answer.cluster or _TEXT_OF_LINK["unknown"])))
            return ()
        if reply == "?":
            return query_loop.record_answer(None)
        name = suggestions.get(reply, "") if re.fullmatch(r"#\d+", reply) else _resolve_name(reply, names)
        if not name:
            continue
        try:
            conflicts = query_loop.record_answer(name)
        except InputError as error:
            if error.diagnostic.code != "E725":
                raise
            print_message(replace_control_characters(error.diagnostic.message))
            continue
        if name not in names and not conflicts:
            hint = suggest_close_match(name, names)
            print_message(replace_control_characters(f"new cluster `{name}`" + (f"; {hint}" if hint else "")))
        return conflicts


def _resolve_name(reply: str, names: Sequence[str]) -> str:
    """Return `reply` without its quotes if it has any, and else as the one of `names` that it equals in any case."""
    if len(reply) > 1 and reply[0] == reply[-1] == '"':
        return reply[1:-1].strip()
    return reply if reply in names else next((name for name in names if name.casefold() == reply.casefold()), reply)


def _format_undo(answer_text: str | None) -> str:
    if answer_text is None:
        return "there is no answer of this run to undo"
    return replace_control_characters(f"undid `{answer_text}`")


def _read_reply(prompt: str, print_message: MessagePrinter) -> str:
    """Print `prompt` and return the next line, stripped; empty if it is not decodable. Raises `EOFError` at the end."""
    print_message(prompt)
    try:
        line = sys.stdin.readline() if sys.stdin else ""
        line.encode()  # fails for the surrogates that stand for undecodable bytes
    except UnicodeError:
        return ""
    if not line:
        raise EOFError
    return line.strip()


def format_rows(job: Job, rows: Sequence[int], width: int) -> list[str]:
    """Return one or two `rows` side by side in about `width` characters; `*` marks the columns that differ."""
    table, row_ids = job.table, job.row_ids
    cell_width = max((width - _MAX_NAME_WIDTH - 8) // len(rows), 12)
    names = [name for name in table.names if row_ids.ids is None or name != row_ids.column_name]
    if table.sparse_matrix is not None:
        names = [table.names[index] for index in np.unique(table.sparse_matrix[list(rows)].indices)]
    elif len(names) > _MAX_SHOWN_COLUMNS:  # so that an embedding does not hide the text that it was made from
        numeric_names = {feature.name for feature in job.features.fitted_features if feature.kind == "number"}
        names.sort(key=lambda name: name in numeric_names)
    ids = (truncate_text(row_ids.get_id(row), cell_width) for row in rows)
    table_rows = [("", truncate_text(row_ids.column_name, _MAX_NAME_WIDTH), *ids)]
    for name in names[:_MAX_SHOWN_COLUMNS]:
        texts = [table.get_column(name).get_text(row) for row in rows]
        cells = [
            textwrap.wrap(
                replace_control_characters(text[: 2 * cell_width * _MAX_CELL_LINES]),
                cell_width,
                max_lines=_MAX_CELL_LINES,
                placeholder=" ...",
            )
            for text in texts
        ]
        marker = "*" if texts[0] != texts[-1] else ""
        table_rows += itertools.zip_longest([marker], [truncate_text(name, _MAX_NAME_WIDTH)], *cells, fillvalue="")
    lines = [replace_control_characters(line) for line in align_columns(table_rows, indent="")]
    if len(names) > _MAX_SHOWN_COLUMNS:
        lines.append(f"  and {format_count(len(names) - _MAX_SHOWN_COLUMNS, 'more column')}")
    return lines


def format_answer_summary(answers: Answers | LabelAnswers, rules: Path) -> str:
    """Return the answer counts and, if the file `rules` does not load the answers, the statement that does."""
    assert answers.path is not None
    if isinstance(answers, LabelAnswers):
        keyword = "seeds"
        seeds = answers.seeds
        cluster_count_text = format_count(len(set(seeds.values())), "cluster")
        counts_text = f"{len(seeds):,} in {cluster_count_text}, {len(answers) - len(seeds):,} don't know"
    else:
        keyword = "links"
        counts = Counter(answer.link for answer in answers.entries)
        counts_text = ", ".join(f"{counts[link]:,} {text}" for link, text in _TEXT_OF_LINK.items())
    summary = f"{format_count(len(answers), 'answer')} added to {answers.path}"
    lines = [f"{summary}: {counts_text}" if answers.entries else summary]
    if answers.is_exhausted:
        lines.append("no informative question is left")
    if not answers.is_used_by_rules:
        relative_path = os.path.relpath(answers.path, rules.parent)
        lines.append(f"to use them, {rules} needs the line: {keyword} from {quote_string(relative_path)}")
    return "\n".join(map(replace_control_characters, lines))
