"""Grounding of `scores from`: match probabilities as soft links."""

import numpy as np

from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.grounding.links import resolve_link_rows
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.weights import parse_weight
from clp.numerics.array_types import Float64Array
from clp.problem.constraints import Links, convert_confidence_to_weight
from clp.syntax import nodes

_MAX_CONFIDENCE = 1 - 1e-9  # so that a score of 0 or 1 is not hard
_MIN_SCORES_FOR_PRIOR = 100  # fewer are too few to estimate it
_PROBABILITY_COLUMNS = ("probability", "match_probability")


def add_score_table(builder: ProblemBuilder, node: nodes.ScoreTableNode) -> None:
    """Add a soft must-link for each probability above 0.5, and a soft cannot-link for each below."""
    table = builder.read_table(node.file)
    id_columns = _find_id_columns(table, builder.row_ids.column_name)
    probability_column = next(filter(None, map(table.find_column_name, _PROBABILITY_COLUMNS)), None)
    if id_columns is None or probability_column is None:
        message = f"{table.source} needs two id columns and a match probability"
        notes = [f"its columns are {format_name_list(table.names)}"]
        help_text = "name them `a`, `b` and `probability`, or `ID_l`, `ID_r` and `match_probability`"
        raise_input_error("E204", message, node.file.span, notes=notes, help=help_text)
    probabilities = _read_probabilities(table, probability_column)
    statement = builder.add_statement("link_table", node.source_range, 1.0, table.source)
    rows, is_used = resolve_link_rows(builder, table, id_columns, probabilities != 0.5, node.skips_unknown)
    is_used &= rows[:, 0] != rows[:, 1]
    confidences = np.minimum(np.maximum(probabilities, 1 - probabilities), _MAX_CONFIDENCE)
    is_must_link = probabilities > 0.5
    if node.cannot_link_weight is None and len(probabilities) >= _MIN_SCORES_FOR_PRIOR:
        prior_odds = _estimate_prior_odds(probabilities, builder.row_ids.n_rows)
        confidences[~is_must_link] = _discount_prior(confidences[~is_must_link], prior_odds)
    weights = convert_confidence_to_weight(confidences)
    if node.cannot_link_weight is not None:
        weights *= np.where(is_must_link, 1.0, parse_weight(node.cannot_link_weight))
    is_used &= weights > 0
    links = Links.from_arrays(rows, is_must_link, weights, statement, table.lines)
    builder.links.append(links if is_used.all() else links.select_constraints(is_used))


def _estimate_prior_odds(probabilities: Float64Array, row_count: int) -> float:
    """Return the odds, at most 1, that a random pair of rows matches. The pseudocount keeps them positive."""
    match_count = float(probabilities.sum()) + 1
    return match_count / max(row_count * (row_count - 1) / 2 - match_count, match_count)


def _discount_prior(confidences: Float64Array, prior_odds: float) -> Float64Array:
    """Return the `confidences` of cannot-links without the part that is only the prior against any match.

    Every score includes that prior, but a merge of two clusters should pay it once, and the must-link that proposes
    the merge already does. Large odds are multiplied by `prior_odds`; even odds stay even, so the order is kept.
    """
    odds = 1 + prior_odds * (confidences / (1 - confidences) - 1)
    return odds / (1 + odds)


def _find_id_columns(table: Table, id_name: str) -> tuple[str, str] | None:
    """Return `a` and `b`, or the `_l` and `_r` columns of the data's id, of Splink's id, or the only such pair."""
    stems = [name[:-2] for name in table.names if name.lower().endswith("_l")]
    candidate_stems = [id_name, "unique_id", "id", *(stems if len(stems) == 1 else ())]
    for first, second in [("a", "b"), *((f"{stem}_l", f"{stem}_r") for stem in candidate_stems)]:
        if table.find_column_name(first) and table.find_column_name(second):
            return first, second
    return None


def _read_probabilities(table: Table, name: str) -> Float64Array:
    probabilities = np.asarray(table.get_column(name).coerce_kind("number").numbers, np.float64)
    for row in np.flatnonzero(~((probabilities >= 0) & (probabilities <= 1)))[:1].tolist():
        value = "a missing value" if np.isnan(probabilities[row]) else f"{probabilities[row]:g}"
        message = f"`{name}` must be from 0 to 1, got {value}"
        help_text = "write a probability on every line; 0.5 has no effect"
        raise_input_error("E215", message, table.get_span(row), help=help_text)
    return probabilities
