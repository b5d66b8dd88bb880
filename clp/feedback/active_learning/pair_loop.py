"""One run of pair queries: checking, recording and undoing answers."""

from dataclasses import replace

import numpy as np

from clp.diagnostics.errors import Diagnostic, Span
from clp.feedback.active_learning.answer_check import build_conflict_warning, find_answer_conflicts
from clp.feedback.active_learning.answer_file import AnswerFile
from clp.feedback.active_learning.candidate_pool import RowPair
from clp.feedback.active_learning.constraint_closure import add_hard_links
from clp.feedback.active_learning.previous_answers import read_previous_links
from clp.feedback.active_learning.query_selection import QuerySelector
from clp.problem.conflicts import Conflict
from clp.problem.constraints import HARD, Links, Statement
from clp.problem.errors import Contradiction
from clp.problem.job import Job
from clp.results.answers import AnswerKind, Answers, QueryAnswer
from clp.runtime.context import RunContext


class PairQueryLoop:
    """Asks whether two rows of `job` share a cluster, at most `budget` times.

    `job` lacks the previous answers in `answer_file`. `answer_weight` is the weight that the rules give them, or None
    if the rules do not read that file. Raises `Contradiction` if the hard constraints are infeasible.
    """

    def __init__(
        self,
        job: Job,
        answer_file: AnswerFile | None,
        answer_weight: float | None,
        strategy: str,
        budget: int | None,
        context: RunContext,
    ) -> None:
        self.budget = budget
        self._answer_file = answer_file
        self._is_used_by_rules = answer_weight is not None
        self._context = context
        source = "<answers>" if answer_file is None else str(answer_file.path)
        statements = (*job.problem.statements, Statement("link_table", Span(source), source, table_file=source))
        links, unknown_pairs, warnings = read_previous_links(answer_file, job)
        links = replace(links, statements=np.full(len(links), len(statements) - 1, np.int32))
        job = replace(job, problem=replace(job.problem, statements=statements), warnings=job.warnings + warnings)
        self.job = self._add_previous_links(job, links, HARD if answer_weight is None else answer_weight)
        self.previous_count = len(links) + len(unknown_pairs)
        self.new_answers: list[QueryAnswer] = []
        self._selector = QuerySelector(self.job, links.rows, unknown_pairs, strategy, budget, context)
        self._is_exhausted = False
        self._answer_lines: list[int] = []
        self._pending_pair: RowPair | None = None

    def write_header(self) -> None:
        """Create the answer file if it is new. Call it before the first query, once all inputs are validated."""
        if self._answer_file is not None:
            self._answer_file.write_header()

    @property
    def answers(self) -> Answers:
        path = None if self._answer_file is None else self._answer_file.path
        return Answers(
            tuple(self.new_answers),
            self.previous_count,
            self._is_exhausted,
            path,
            self.job.warnings,
            self._is_used_by_rules,
        )

    def get_next_query(self) -> RowPair | None:
        """Return the pending pair, which changes once it is answered; None if the budget or the pairs are exhausted."""
        if self._pending_pair is None and len(self.new_answers) != self.budget:
            self._pending_pair = self._selector.select_query(self.new_answers)
            self._is_exhausted = self._pending_pair is None and not self._context.is_expired
        return self._pending_pair

    def record_answer(self, link: AnswerKind) -> tuple[Conflict, ...]:
        """Record `link` for the pending pair, or else return its conflicts with the hard constraints."""
        assert self._pending_pair is not None
        answer = QueryAnswer(*self._pending_pair, link)
        line = len(self.new_answers) + 1 if self._answer_file is None else self._answer_file.next_line
        # The links imply no query's answer, so only a limit or a range of k can conflict with it.
        needs_check = link != "unknown" and not self._selector.is_either_answer_feasible
        if needs_check and (conflicts := self._check_answers([*self.new_answers, answer], [*self._answer_lines, line])):
            return conflicts
        if self._answer_file is not None:
            self._answer_file.append_answer([*map(self.job.row_ids.get_id, self._pending_pair), link])
        self.new_answers.append(answer)
        self._answer_lines.append(line)
        self._pending_pair = None
        return ()

    def record_conflicting_answer(self, conflict: Conflict) -> None:
        """Record "don't know" and a warning, for an answer that `record_answer` rejected and nobody can correct."""
        assert self._pending_pair is not None
        first_id, second_id = map(self.job.row_ids.get_id, self._pending_pair)
        warning = build_conflict_warning(f"`{first_id}` and `{second_id}`", conflict)
        self.job = replace(self.job, warnings=(*self.job.warnings, warning))
        self.record_answer("unknown")

    def undo_answer(self) -> QueryAnswer | None:
        """Remove and return the last answer of this run, if any. Its pair becomes the pending one."""
        if not self.new_answers:
            return None
        if self._answer_file is not None:
            self._answer_file.remove_last_answer()
        self._answer_lines.pop()
        self._selector.clear_inferences()
        answer = self.new_answers.pop()
        self._pending_pair = (answer.a, answer.b)
        self._is_exhausted = False
        return answer

    def _check_answers(self, answers: list[QueryAnswer], lines: list[int]) -> tuple[Conflict, ...]:
        entries = [
            ((answer.a, answer.b), answer.link == "must", line)
            for answer, line in zip(answers, lines, strict=True)
            if answer.link != "unknown"
        ]
        problem = add_hard_links(self.job.problem, *zip(*entries, strict=True))
        return find_answer_conflicts(replace(self.job, problem=problem), self._context)

    def _add_previous_links(self, job: Job, links: Links, weight: float) -> Job:
        """Return `job` with `links`. If they conflict, they get `weight`, unless that is `HARD` too."""
        combined = replace(job, problem=replace(job.problem, links=job.problem.links.concatenate_constraints(links)))
        if not (conflicts := find_answer_conflicts(combined, self._context)):
            return combined
        if weight == HARD or not links.is_hard.any():
            raise Contradiction(conflicts, job.warnings)
        cause = conflicts[0].diagnostic
        message = "the previous answers conflict, so nothing is inferred from them"
        warning = Diagnostic("W720", message, None, (cause.message, *cause.notes), "`clp audit` ranks suspect links")
        soft_links = replace(links, weights=np.where(links.is_hard, weight, links.weights))
        return self._add_previous_links(replace(job, warnings=(*job.warnings, warning)), soft_links, HARD)
