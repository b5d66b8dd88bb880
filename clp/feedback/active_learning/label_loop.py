"""One run of label queries: checking, recording and undoing answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clp.diagnostics.errors import Diagnostic, InputError, Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.feedback.active_learning.answer_check import build_conflict_warning, find_answer_conflicts
from clp.feedback.active_learning.answer_file import AnswerFile
from clp.feedback.active_learning.label_selection import LabelQuery, LabelSelector
from clp.feedback.active_learning.previous_answers import read_previous_rows
from clp.grounding.seeds import UNLABELED_MARKERS
from clp.problem.conflicts import Conflict
from clp.problem.constraints import HARD, LabelConstraints, Statement
from clp.problem.errors import Contradiction
from clp.problem.job import Job
from clp.results.answers import LabelAnswer, LabelAnswers
from clp.runtime.context import RunContext
from clp.tables.keys import mask_key_markers
from clp.tables.readers import to_table


class LabelQueryLoop:
    """Asks for the cluster of one row of `job` at a time, at most `budget` times.

    `job` includes the previous answers in `answer_file` as seeds. `answer_weight` is the weight that the rules give
    them, or None if the rules do not read that file. Raises `Contradiction` if the hard constraints are infeasible.
    """

    def __init__(
        self,
        job: Job,
        answer_file: AnswerFile | None,
        answer_weight: float | None,
        budget: int | None,
        context: RunContext,
    ) -> None:
        if conflicts := find_answer_conflicts(job, context):
            raise Contradiction(conflicts, job.warnings)
        self.job = job
        self.budget = budget
        self.new_answers: list[LabelAnswer] = []
        self._answer_file = answer_file
        self._answer_weight = answer_weight
        self._context = context
        self._previous_rows = read_previous_rows(answer_file, job.row_ids)
        self.previous_count = len(self._previous_rows)
        self._selector = LabelSelector(job.problem, context)
        self._is_exhausted = False
        self._answer_lines: list[int] = []
        self._answered_queries: list[LabelQuery] = []
        self._pending_query: LabelQuery | None = None

    def write_header(self) -> None:
        """Create the answer file if it is new. Call it before the first query, once all inputs are validated."""
        if self._answer_file is not None:
            self._answer_file.write_header()

    @property
    def cluster_names(self) -> tuple[str, ...]:
        """The names that the rules and the answers give, indexed by cluster."""
        return self._list_names(self.new_answers)

    @property
    def answers(self) -> LabelAnswers:
        warnings = self.job.warnings
        if (name_count := len(self.cluster_names)) > self.job.problem.k:
            message = f"there are {name_count:,} cluster names, but only {format_count(self.job.problem.k, 'cluster')}"
            warnings += (Diagnostic("W726", message, help=f"write `clusters {name_count}` before the next command"),)
        path = None if self._answer_file is None else self._answer_file.path
        is_used_by_rules = self._answer_weight is not None
        return LabelAnswers(
            tuple(self.new_answers), self.previous_count, self._is_exhausted, path, warnings, is_used_by_rules
        )

    def get_next_query(self) -> LabelQuery | None:
        """Return the pending query, which changes once it is answered; None if the budget or the rows are exhausted."""
        if self._pending_query is None and len(self.new_answers) != self.budget and not self._context.is_expired:
            new_rows = np.array([answer.row for answer in self.new_answers], np.int32)
            label_constraints = self._build_job(self.new_answers, self._answer_lines).problem.label_constraints
            self._pending_query = self._selector.select_query(
                label_constraints, np.append(self._previous_rows, new_rows)
            )
            self._is_exhausted = self._pending_query is None
        return self._pending_query

    def record_answer(self, name: str | None) -> tuple[Conflict, ...]:
        """Record the cluster `name`, or None for "don't know", or else return its conflicts with the hard constraints.

        Raises `InputError` for a name that a seeds table cannot hold.
        """
        assert self._pending_query is not None
        row = self._pending_query.row
        answer = LabelAnswer(row, self.job.row_ids.get_id(row), name)
        line = len(self.new_answers) + 1 if self._answer_file is None else self._answer_file.next_line
        if name is not None and name not in self.cluster_names:
            self._validate_name(name)
        if name is not None and self._can_answers_conflict():
            job = self._build_job([*self.new_answers, answer], [*self._answer_lines, line])
            if conflicts := find_answer_conflicts(job, self._context):
                return conflicts
        if self._answer_file is not None:
            self._answer_file.append_answer([answer.id, name or ""])
        self.new_answers.append(answer)
        self._answer_lines.append(line)
        self._answered_queries.append(self._pending_query)
        self._pending_query = None
        return ()

    def record_conflicting_answer(self, conflict: Conflict) -> None:
        """Record "don't know" and a warning, for an answer that `record_answer` rejected and nobody can correct."""
        assert self._pending_query is not None
        warning = build_conflict_warning(f"`{self.job.row_ids.get_id(self._pending_query.row)}`", conflict)
        self.job = replace(self.job, warnings=(*self.job.warnings, warning))
        self.record_answer(None)

    def undo_answer(self) -> LabelAnswer | None:
        """Remove and return the last answer of this run, if any. Its query becomes the pending one."""
        if not self.new_answers:
            return None
        if self._answer_file is not None:
            self._answer_file.remove_last_answer()
        self._answer_lines.pop()
        self._pending_query = self._answered_queries.pop()
        self._is_exhausted = False
        return self.new_answers.pop()

    def _list_names(self, answers: Sequence[LabelAnswer]) -> tuple[str, ...]:
        new_names = (answer.cluster for answer in answers if answer.cluster is not None)
        return tuple(dict.fromkeys([*self.job.problem.names, *new_names]))

    def _can_answers_conflict(self) -> bool:
        """Return whether the answers are hard, and the problem has a constraint other than a seed."""
        problem = self.job.problem
        has_other_constraints = (
            problem.links.is_hard.any()
            or not problem.label_constraints.is_positive.all()
            or bool(problem.group_constraints or problem.limits or problem.global_constraints)
        )
        return bool(has_other_constraints) and self._answer_weight in (None, HARD)

    def _build_job(self, answers: Sequence[LabelAnswer], lines: Sequence[int]) -> Job:
        """Return the job with `answers` as hard seeds at `lines`, and with enough clusters for their names."""
        job, problem, names = self.job, self.job.problem, self._list_names(answers)
        cluster_of_name = {name: cluster for cluster, name in enumerate(names)}
        entries = [
            (answer.row, cluster_of_name[answer.cluster], line)
            for answer, line in zip(answers, lines, strict=True)
            if answer.cluster is not None
        ]
        rows, clusters, seed_lines = np.array(entries, np.int32).reshape(-1, 3).T
        seeds = LabelConstraints.from_arrays(rows, clusters, True, HARD, len(problem.statements), seed_lines)
        source = "<answers>" if self._answer_file is None else str(self._answer_file.path)
        problem = replace(
            problem,
            k=max(problem.k, len(names)),
            names=names,
            statements=(*problem.statements, Statement("seed", Span(source), source, table_file=source)),
            label_constraints=problem.label_constraints.concatenate_constraints(seeds),
        )
        min_clusters = max(job.k_range[0], len(names)) if job.k_range else problem.k
        k_range = (min_clusters, problem.k) if min_clusters < problem.k else None
        name_spans = job.name_spans + (Span(source),) * (len(names) - len(job.name_spans))
        return replace(job, problem=problem, k_range=k_range, name_spans=name_spans)

    def _validate_name(self, name: str) -> None:
        """Raise E725 unless `seeds from` would read the new cluster `name` as that name."""
        try:
            column = to_table({"cluster": [name]}).get_column("cluster")
            is_missing = bool(mask_key_markers(column, self.job.table.missing_markers).missing_mask[0])
        except InputError:
            is_missing = True
        if is_missing or name in UNLABELED_MARKERS:
            message = f"`{name}` cannot name a cluster, since a seeds table would read it as a missing value"
            raise_input_error("E725", message, help="choose another name")
