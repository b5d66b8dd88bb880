"""Conversion of `soft`, `weight` and `confidence` clauses and columns to weights."""

import numpy as np

from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.grounding.link_columns import read_optional_numbers
from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.constraints import HARD, convert_confidence_to_weight
from clp.syntax.nodes import WeightNode

_MAX_WEIGHT = 1e12  # above this, the geometric cost is lost to rounding in sums of costs


def parse_weight(clause: WeightNode | None) -> float:
    """Return the weight of `clause`: `HARD` for None or `required`, 1 for `soft`. May raise `InputError`."""
    if clause is None or is_required(clause):
        return HARD
    if clause.number is None:
        return 1.0
    number = float(clause.number.value)
    if clause.keyword.type == "WEIGHT":
        if not 0 <= number <= _MAX_WEIGHT:
            _raise_weight_error(number, clause.number.span)
        return number
    if not 0.5 <= number <= 1:
        _raise_confidence_error(number, clause.number.span)
    return float(convert_confidence_to_weight(number))


def is_required(clause: WeightNode | None) -> bool:
    return clause is not None and clause.keyword.type == "REQUIRED"


def is_per_pair(clause: WeightNode | None) -> bool:
    """Return whether the weight of `clause` applies to each pair instead of being divided among a row's pairs."""
    return clause is not None and clause.is_per_pair


def read_link_weights(table: Table, default_weight: float, is_used: BoolArray) -> Float64Array:
    """Return the weight of each line of a links table: its `weight` or `confidence`, or else `default_weight`.

    Lines outside the mask `is_used` get `default_weight`, and their cells are not validated.
    """
    weights, confidences = (read_optional_numbers(table, name, is_used) for name in ("weight", "confidence"))
    if weights is not None:
        for row in np.flatnonzero((weights < 0) | (weights > _MAX_WEIGHT))[:1]:
            _raise_weight_error(weights[row], table.get_span(row))
    if confidences is not None:
        for row in np.flatnonzero((confidences < 0.5) | (confidences > 1))[:1]:
            _raise_confidence_error(confidences[row], table.get_span(row))
    if confidences is not None and weights is not None:
        for row in np.flatnonzero(~np.isnan(weights) & ~np.isnan(confidences))[:1]:
            raise_input_error(
                "E212", "this link has both a weight and a confidence", table.get_span(row), help="remove one of them"
            )
        weights = np.fmax(weights, convert_confidence_to_weight(confidences))
    elif confidences is not None:
        weights = convert_confidence_to_weight(confidences)
    if weights is None:
        return np.full(table.n_rows, default_weight)
    return np.where(np.isnan(weights), default_weight, weights)


def _raise_weight_error(weight: float, span: Span) -> None:
    help_text = "state the opposite with a positive weight" if weight < 0 else "omit the weight to make this hard"
    raise_input_error("E210", f"a weight must be from 0 to {_MAX_WEIGHT:g}, got {weight:g}", span, help=help_text)


def _raise_confidence_error(confidence: float, span: Span) -> None:
    notes = ["it is the probability that the statement is right: 0.5 has no effect, and 1 is hard"]
    help_text = None
    if 0 <= confidence < 0.5:
        help_text = f"this is more likely wrong than right, so state the opposite with confidence {1 - confidence:g}"
    elif 50 <= confidence <= 100:
        help_text = f"for {confidence:g}%, write {confidence / 100:g}"
    raise_input_error(
        "E211", f"a confidence must be from 0.5 to 1, got {confidence:g}", span, notes=notes, help=help_text
    )
