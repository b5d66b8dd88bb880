"""The result of `clp.ask`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from clp.diagnostics.errors import Diagnostic
from clp.numerics.array_types import Int32Array

AnswerKind = Literal["must", "cannot", "unknown"]


class QueryAnswer(NamedTuple):
    """The answer to a query about the rows with zero-based indices `a` and `b`."""

    a: int
    b: int
    link: AnswerKind


@dataclass(frozen=True, slots=True, eq=False)
class _AnswerRun[T]:
    """The answers of one `clp.ask` run, in query order."""

    entries: tuple[T, ...]
    previous_count: int  # answers in the file before this run
    is_exhausted: bool  # no informative query remained
    path: Path | None
    warnings: tuple[Diagnostic, ...]
    is_used_by_rules: bool = False  # the rules have a `links from` or `seeds from` statement for `path`

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(frozen=True, slots=True, eq=False)
class Answers(_AnswerRun[QueryAnswer]):
    """The answers of one `clp.ask` run of the kind `pair`."""

    @property
    def must_link(self) -> Int32Array:
        """The must-link row indices, shape (n_pairs, 2), as `clp.solve` accepts them."""
        return self._select_pairs("must")

    @property
    def cannot_link(self) -> Int32Array:
        """The cannot-link row indices, shape (n_pairs, 2), as `clp.solve` accepts them."""
        return self._select_pairs("cannot")

    def _select_pairs(self, kind: AnswerKind) -> Int32Array:
        pairs = [(answer.a, answer.b) for answer in self.entries if answer.link == kind]
        return np.array(pairs, np.int32).reshape(-1, 2)


class LabelAnswer(NamedTuple):
    """The answer to a query about the row with the zero-based index `row`."""

    row: int
    id: str
    cluster: str | None  # None for "don't know"


@dataclass(frozen=True, slots=True, eq=False)
class LabelAnswers(_AnswerRun[LabelAnswer]):
    """The answers of one `clp.ask` run of the kind `label`."""

    @property
    def seeds(self) -> dict[str, str]:
        """The cluster name of each labeled row by id, as `clp.solve` accepts them."""
        return {answer.id: answer.cluster for answer in self.entries if answer.cluster is not None}
