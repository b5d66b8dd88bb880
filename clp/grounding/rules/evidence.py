"""Evidence: the cell values that made a rule match given rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clp.dataset.column import Column
from clp.dataset.row_ids import RowIds
from clp.grounding.rules import size_limits
from clp.grounding.rules.conditions import (
    CellProvenance,
    Conjunction,
    Disjunction,
    DistanceProvenance,
    RelationProvenance,
)
from clp.grounding.rules.join import join_predicates
from clp.grounding.rules.terms import Bindings, Variable, collect_variables
from clp.grounding.rules.values import is_decimal_text
from clp.syntax.tokens import quote_string

_MAX_PHRASES = 6
_MAX_VALUE_LENGTH = 40


@dataclass(frozen=True, slots=True, eq=False)
class EvidenceFormatter:
    """Formats the evidence for the rule with the condition `disjunction` and the variables `head`."""

    disjunction: Disjunction
    head: tuple[Variable, ...]
    row_ids: RowIds

    def __call__(self, rows: Sequence[int]) -> str:
        """Return why the rule matches `rows`, which are one row, a pair or a group; empty if there is no evidence."""
        row_array = np.asarray(rows, np.int64)
        if len(row_array) < len(self.head):
            return ""
        if len(self.head) == 1:
            orientations = [[row_array]]
        else:  # the first row is paired with each of the others
            endpoints = [np.full(len(row_array) - 1, row_array[0]), row_array[1:]]
            orientations = [endpoints, endpoints[::-1]]
        for predicates in self.disjunction:
            for orientation in orientations:
                witness = self._find_witness(predicates, dict(zip(self.head, orientation, strict=True)))
                if witness is not None:
                    phrases = list(dict.fromkeys(self._iterate_phrases(predicates, witness, row_array)))
                    return "; ".join(phrases[:_MAX_PHRASES])
        return ""

    def _find_witness(
        self, predicates: Conjunction, head_rows: dict[Variable, np.ndarray]
    ) -> dict[Variable, int] | None:
        """Return a value for every variable, such that the non-head values are valid for all `head_rows`, or None."""
        binding_count = len(head_rows[self.head[0]])
        body_variables = [variable for variable in collect_variables(predicates) if variable not in head_rows]
        initial_bindings = Bindings(binding_count, dict(head_rows))
        try:
            with np.errstate(all="ignore"):
                matches = join_predicates(predicates, [*self.head, *body_variables], initial_bindings)
        except size_limits.RuleSizeError:
            return None
        if matches.count < binding_count:
            return None
        # The zero column keeps the array non-empty when there are no body variables.
        columns = [np.zeros(matches.count, np.int64), *(matches[variable] for variable in body_variables)]
        witnesses, match_counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)
        if match_counts.max() < binding_count:
            return None
        witness = dict(zip(body_variables, witnesses[match_counts.argmax(), 1:].tolist(), strict=True))
        return witness | {variable: int(rows[0]) for variable, rows in head_rows.items()}

    def _iterate_phrases(
        self, predicates: Conjunction, witness: dict[Variable, int], rows: np.ndarray
    ) -> Iterator[str]:
        """Yield a phrase for each cell, relation tuple and distance that `predicates` read at `witness`."""
        provenance = [source for predicate in predicates for source in predicate.provenance]
        is_group = len(rows) > len(self.head)
        for source in provenance:
            if isinstance(source, CellProvenance):
                column = source.column
                row = witness[source.variable]
                is_head = source.variable in self.head
                is_read_for_all = is_head and all(
                    CellProvenance(column, variable) in provenance for variable in self.head
                )
                if is_read_for_all and len(rows) > 1 and (column.codes[rows] == column.codes[row]).all():
                    yield f"{'both' if len(rows) == 2 else 'all'} have {_format_cell(column, row)}"
                elif len(rows) == 1 and is_head:
                    yield f"it has {_format_cell(column, row)}"
                elif not (is_group and is_head):
                    yield f"`{self.row_ids.get_id(row)}` has {_format_cell(column, row)}"
            elif isinstance(source, RelationProvenance):
                arguments = (self._format_argument(argument, witness, is_group) for argument in source.arguments)
                yield f"{'' if source.is_positive else 'not '}{source.name}({', '.join(arguments)})"
            elif not is_group:
                yield self._format_distance(source, witness)

    def _format_distance(self, source: DistanceProvenance, witness: dict[Variable, int]) -> str:
        first, second = (witness[variable] for variable in source.variables)
        distance = source.metric.compute_distances(np.array([first]), np.array([second]))[0]
        unit = " km" if source.metric.name == "km" else ""
        if {*source.variables} == {*self.head}:
            subject = "they"
        else:
            subject = f"`{self.row_ids.get_id(first)}` and `{self.row_ids.get_id(second)}`"
        return f"{subject} are {distance:.4g}{unit} apart"

    def _format_argument(self, argument: Variable | str, witness: dict[Variable, int], is_group: bool) -> str:
        if isinstance(argument, str):
            return argument
        if is_group and argument in self.head:
            return "each"
        value = witness[argument]
        return _format_value(self.row_ids.get_id(value) if argument.is_row else argument.get_text(value))


def _format_cell(column: Column, row: int) -> str:
    return f"no {column.name}" if column.missing_mask[row] else f"{column.name} {_format_value(column.get_text(row))}"


def _format_value(text: str) -> str:
    if len(text) > _MAX_VALUE_LENGTH:
        return quote_string(text[:_MAX_VALUE_LENGTH] + "...")
    return text if is_decimal_text(text) else quote_string(text)
