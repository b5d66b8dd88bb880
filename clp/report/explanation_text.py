"""The text summary and JSON document of `clp why`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from clp.diagnostics.errors import Span
from clp.diagnostics.formatting import format_count, format_name_list
from clp.report.json_documents import JsonDocument, build_clustering_document, serialize_row_move
from clp.report.result_text import format_move_lines
from clp.report.text_layout import align_columns, format_short_number, join_sections, truncate_text

if TYPE_CHECKING:
    from clp.results.explanation import CounterfactualMove, Explanation, PairChange, RowExplanation, StatementEffect

_MAX_SHOWN_EFFECTS = 40


def format_explanation(explanation: Explanation) -> str:
    """Return the assignment, followed by the implication path that forces it or else each row's move costs."""
    first, last = explanation.row_explanations[0], explanation.row_explanations[-1]
    has_distances = explanation.clustering.problem.objective != "penalty"
    if explanation.is_same_cluster is None:
        return join_sections(
            _format_row_lines(first, has_distances), _format_contribution_lines(first), explanation.notes
        )
    if explanation.is_same_cluster:
        relation = f"together in `{first.cluster}`"
    elif None in (first.cluster, last.cluster):
        relation = (
            f"apart: `{first.row}` is {_format_assignment(first)}, and `{last.row}` is {_format_assignment(last)}"
        )
    else:
        relation = f"apart, {_format_assignment(first)} and {_format_assignment(last)}"
    headline = f"{format_name_list([first.row, last.row])} are {relation}"
    condition = ", as there are only two clusters" if explanation.is_by_elimination else ""
    path_lines = _format_effect_lines(explanation.implication_path)
    if explanation.is_forced:
        return join_sections([f"{headline}, because hard constraints force it{condition}:", *path_lines])
    if explanation.distance is not None:
        headline += f", at a distance of {format_short_number(explanation.distance)} from each other"
    lines = [headline]
    if path_lines:
        lines += [f"that violates these hard constraints{condition}:", *path_lines]
    else:
        lines.append("no path of hard constraints forces that")
    sections = [lines, _format_change_lines(explanation)]
    for entry in (first, last):
        sections += [_format_row_lines(entry, has_distances), _format_contribution_lines(entry)]
    return join_sections(*sections, explanation.notes)


def _format_change_lines(explanation: Explanation) -> list[str]:
    """Return the cheapest feasible change that reverses the rows' relation: its cost, moves and effects."""
    change = explanation.change
    verb = "separates" if explanation.is_same_cluster else "joins"
    if change is None:
        is_searched = explanation.clustering.evaluation.is_valid
        return [f"found no feasible move, swap or short chain of moves that {verb} them"] if is_searched else []
    headline = f"the cheapest change found that {verb} them moves {format_count(len(change.moves), 'row')}"
    headline += f" and would {_format_cost_change(change.cost)}"
    if change.effects and explanation.clustering.problem.objective != "penalty":
        headline += f" ({_format_signed_cost(change.geometric_cost)} in distance"
        headline += f", {_format_signed_cost(change.penalty)} in penalty)"
    lines = [f"{headline}:"]
    lines += format_move_lines(change.moves, "a new cluster")
    lines += _format_effect_lines(change.effects)
    if change.omitted_effect_count:
        lines.append(f"  and {change.omitted_effect_count:,} more")
    return lines


def _format_assignment(entry: RowExplanation) -> str:
    return "unassigned" if entry.cluster is None else f"in `{entry.cluster}`"


def _format_row_lines(entry: RowExplanation, has_distances: bool) -> list[str]:
    """Return the row's assignment, followed by its anchor path or else its counterfactual moves."""
    lines = [f"`{entry.row}` is {_format_assignment(entry)}{_format_center_distance(entry)}"]
    if entry.anchor_path:
        return [*lines, "  hard constraints fix it there:", *_format_effect_lines(entry.anchor_path, "    ")]
    if entry.linked_row_count:
        linked_rows = format_name_list(entry.linked_rows)
        if entry.linked_row_count != len(entry.linked_rows):
            linked_rows = f"{entry.linked_row_count:,} rows, such as {linked_rows}"
        lines.append(f"  hard constraints link it to {linked_rows}, which would move with it")
    for move in entry.moves:
        target = "a new cluster" if move.cluster is None else f"`{move.cluster}`"
        if move.distance is not None:
            target += f" (distance {format_short_number(move.distance)})"
        lines.append(f"  moving to {target} {_format_move_result(move, has_distances)}")
        lines += _format_effect_lines(move.effects, "    ")
        if move.omitted_effect_count:
            lines.append(f"    and {move.omitted_effect_count:,} more")
    return lines


def _format_center_distance(entry: RowExplanation) -> str:
    if entry.cluster is None:
        return " as an outlier, so it adds nothing to the objective"
    if entry.cluster_size == 1:
        return ", alone"
    if entry.distance is None:
        return ""
    distance = format_short_number(entry.distance)
    if entry.rms_distance is None:
        return f", at a mean distance of {distance} from its other rows"
    return f", {distance} from its center (a typical row is {format_short_number(entry.rms_distance)})"


def _format_move_result(move: CounterfactualMove, has_distances: bool) -> str:
    if move.geometric_cost is None:
        return "would leave its cluster empty"
    if move.cost is None and not has_distances:
        return "would violate hard constraints"
    if move.cost is None:
        return f"would violate hard constraints; by distance alone it would {_format_cost_change(move.geometric_cost)}"
    text = f"would {_format_cost_change(move.cost)}"
    if move.effects and has_distances:
        text += (
            f": {_format_signed_cost(move.geometric_cost)} in distance, {_format_signed_cost(move.penalty)} in penalty"
        )
    return text


def _format_cost_change(cost: float) -> str:
    return f"cost {format_short_number(cost)}" if cost >= 0 else f"save {format_short_number(-cost)}"


def _format_signed_cost(cost: float) -> str:
    return f"{'-' if cost < 0 else '+'}{format_short_number(abs(cost))}"


def _format_effect_lines(effects: Sequence[StatementEffect], indent: str = "  ") -> list[str]:
    rows = []
    for file, line, description, cost in effects[:_MAX_SHOWN_EFFECTS]:
        change = "" if cost is None else f"; {'violated' if cost > 0 else 'repaired'}, {_format_signed_cost(cost)}"
        rows.append((str(Span(file, line)), truncate_text(description, 200) + change))
    lines = align_columns(rows, indent=indent)
    if omitted_count := len(effects) - len(rows):
        lines.append(f"{indent}and {omitted_count:,} more, which `--json` lists")
    return lines


def _format_contribution_lines(entry: RowExplanation) -> list[str]:
    """Return a table that compares the row's features with two cluster centers, omitting empty columns."""
    if not entry.feature_contributions:
        return []
    names = entry.row, entry.cluster, entry.moves[0].cluster
    row_name, current_cluster, other_cluster = (f"`{truncate_text(name or '', 24)}`" for name in names)
    if entry.cluster is None:
        current_cluster = "no cluster"
    rows = [("feature", row_name, f"center of {current_cluster}", f"center of {other_cluster}", "favors")]
    for *cells, contribution in entry.feature_contributions:
        preference = "neither"
        if contribution:
            nearer_cluster = current_cluster if contribution > 0 else other_cluster
            preference = f"{nearer_cluster} by {format_short_number(abs(contribution))}"
        feature, value, current_center, other_center = (truncate_text(str(cell), 28) for cell in cells)
        rows.append((feature, value, current_center, other_center, preference))
    nonempty_columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return align_columns(list(zip(*nonempty_columns, strict=True)))


def build_explanation_document(explanation: Explanation) -> JsonDocument:
    """Return the JSON document of `explanation`, which extends that of its clustering."""
    return build_clustering_document(explanation.clustering) | {
        "seconds": dict(explanation.seconds),
        "notes": explanation.notes,
        "together": explanation.is_same_cluster,
        "forced": explanation.is_forced,
        "chain": _serialize_effects(explanation.implication_path),
        "distance": explanation.distance,
        "change": None if explanation.change is None else _serialize_change(explanation.change),
        "standings": [_serialize_row_explanation(entry) for entry in explanation.row_explanations],
    }


def _serialize_change(change: PairChange) -> JsonDocument:
    return {
        "moves": [serialize_row_move(move) for move in change.moves],
        "geometry": change.geometric_cost,
        "penalty": change.penalty,
        "cost": change.cost,
        "reasons": _serialize_effects(change.effects),
        "more_reasons": change.omitted_effect_count,
    }


def _serialize_row_explanation(entry: RowExplanation) -> JsonDocument:
    return {
        "row": entry.row,
        "cluster": entry.cluster,
        "distance": entry.distance,
        "typical_distance": entry.rms_distance,
        "size": entry.cluster_size,
        "n_tied": entry.linked_row_count,
        "tied": entry.linked_rows,
        "anchoring": _serialize_effects(entry.anchor_path),
        "moves": [_serialize_move(move) for move in entry.moves],
        "contrasts": [
            {"feature": feature, "value": value, "own": current_center, "other": other_center, "pull": contribution}
            for feature, value, current_center, other_center, contribution in entry.feature_contributions
        ],
    }


def _serialize_move(move: CounterfactualMove) -> JsonDocument:
    return {
        "cluster": move.cluster,
        "distance": move.distance,
        "geometry": move.geometric_cost,
        "penalty": move.penalty,
        "allowed": move.is_allowed,
        "reasons": _serialize_effects(move.effects),
        "more_reasons": move.omitted_effect_count,
        "cost": move.cost,
    }


def _serialize_effects(effects: Sequence[StatementEffect]) -> list[JsonDocument]:
    return [
        {"file": file, "line": line, "says": description, "cost": cost} for file, line, description, cost in effects
    ]
