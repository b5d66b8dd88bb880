"""Explanation of the cluster of one row, or of why two rows do or do not share a cluster."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clp.analysis.explanation.cheapest_change import find_cheapest_change
from clp.analysis.explanation.counterfactual_moves import MoveEvaluator, build_statement_effect
from clp.analysis.explanation.feature_contributions import DistanceExplainer
from clp.analysis.explanation.implication_paths import find_implication_path
from clp.conflicts.path_cores import find_shortest_must_link_path
from clp.diagnostics.errors import raise_input_error
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import Blocks, find_blocks
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.results.clustering import Clustering
from clp.results.explanation import Explanation, RowExplanation

_MAX_SHOWN_MOVES = 3
_MAX_SHOWN_LINKED_ROWS = 5


def explain_rows(clustering: Clustering, rows: Sequence[int]) -> Explanation:
    """Explain one or two `rows`. For two, it also searches for the cheapest change that reverses their relation."""
    job, labels = clustering.job, clustering.problem_labels
    display_labels = np.zeros(job.problem.k + 1, np.int32)  # outliers write to the last
    display_labels[labels] = clustering.labels
    names = [clustering.names[cluster] for cluster in display_labels[:-1]]
    evaluation = evaluate_labels(job.problem, labels)
    blocks = find_blocks(job.problem)
    move_evaluator = MoveEvaluator(job, labels, names, evaluation)
    distance_explainer = DistanceExplainer(job, labels, evaluation)
    other_clusters = [int(labels[row]) for row in reversed(rows)]
    row_explanations = tuple(
        _explain_row(move_evaluator, distance_explainer, blocks, *pair)
        for pair in zip(rows, other_clusters, strict=True)
    )
    explanation = Explanation(clustering, row_explanations, notes=_list_notes(job), warnings=job.warnings)
    if len(rows) == 1:
        return explanation
    facts, implies_must_link, by_elimination = find_implication_path(job, blocks, *rows)
    path = tuple(map(build_statement_effect, facts))
    distance = distance_explainer.compute_row_distance(*rows)
    explanation = replace(
        explanation,
        implication_path=path,
        path_implies_must_link=implies_must_link,
        is_by_elimination=by_elimination,
        distance=distance,
    )
    if explanation.is_forced or not evaluation.is_valid:
        return explanation
    return replace(explanation, change=find_cheapest_change(move_evaluator, blocks, *rows))


def resolve_row_ids(job: Job, names: Sequence[str]) -> list[int]:
    """Return the row of each id in `names`. Call it before solving, so that an unknown id fails early."""
    rows: list[int] = []
    for name in names:
        row = job.row_ids.find_row(name)
        if row is None:
            raise_input_error("E593", f"{job.table.source} has no row `{name}`", help=job.row_ids.suggest_id(name))
        if row in rows:
            raise_input_error("E594", f"both rows are `{name}`", help="name it once to ask why it is in its cluster")
        rows.append(row)
    return rows


def _explain_row(
    move_evaluator: MoveEvaluator, distance_explainer: DistanceExplainer, blocks: Blocks, row: int, other_cluster: int
) -> RowExplanation:
    """Explain `row` by its move to `other_cluster` if that is not its own, else by moves to the nearest clusters."""
    job, labels = move_evaluator.job, move_evaluator.labels
    current_cluster, block = int(labels[row]), blocks.block_of_row[row]
    # An external clustering may split a block; then only the part in this row's cluster moves.
    moved_rows = np.flatnonzero((blocks.block_of_row == block) & (labels == current_cluster))
    targets = (
        distance_explainer.find_nearest_clusters(row, _MAX_SHOWN_MOVES)
        if other_cluster in (current_cluster, OUTLIER)
        else [other_cluster]
    )
    moves = {
        target: move_evaluator.evaluate_move(
            moved_rows, target, distance_explainer.compute_cluster_distance(row, target)
        )
        for target in targets
    }
    targets.sort(key=lambda target: math.inf if (cost := moves[target].cost) is None else cost)
    can_form_cluster = (
        job.problem.distance_threshold is not None
        and current_cluster != OUTLIER
        and len(moved_rows) < move_evaluator.evaluation.sizes[current_cluster]
    )
    new_cluster_moves = (move_evaluator.evaluate_move(moved_rows, None, None),) if can_form_cluster else ()
    is_anchored = 0 <= current_cluster < len(blocks.anchors) and blocks.anchors[current_cluster] == block
    anchor_path = (
        find_shortest_must_link_path(job, blocks, row, job.problem.n_rows + current_cluster) if is_anchored else None
    )
    return RowExplanation(
        job.row_ids.get_id(row),
        None if current_cluster == OUTLIER else move_evaluator.names[current_cluster],
        None if current_cluster == OUTLIER else distance_explainer.compute_cluster_distance(row, current_cluster),
        None if current_cluster == OUTLIER else distance_explainer.compute_rms_distance(current_cluster),
        0 if current_cluster == OUTLIER else int(move_evaluator.evaluation.sizes[current_cluster]),
        len(moved_rows) - 1,
        tuple(map(job.row_ids.get_id, moved_rows[moved_rows != row][:_MAX_SHOWN_LINKED_ROWS])),
        tuple(map(build_statement_effect, anchor_path or ())),
        (*(moves[target] for target in targets), *new_cluster_moves),
        distance_explainer.compute_feature_contributions(row, targets[0]) if targets else (),
    )


def _list_notes(job: Job) -> tuple[str, ...]:
    if job.learned is not None:
        return job.learned.notes
    return ("distances are in the scaled features, as none is learned for a given clustering",) * bool(
        job.metric_learner
    )
