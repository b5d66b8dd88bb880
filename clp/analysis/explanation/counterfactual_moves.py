"""Counterfactual evaluation: the change in cost and feasibility if rows moved to another cluster."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.evaluation.limits import compute_limit_excess
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.conflicts import Fact
from clp.problem.constraints import HARD, Statement
from clp.problem.definition import OUTLIER
from clp.problem.facts import build_label_facts, build_link_facts, describe_fact
from clp.problem.job import Job
from clp.problem.limits import Limit
from clp.report.text_layout import format_limit_value
from clp.results.explanation import CounterfactualMove, StatementEffect

_MAX_SHOWN_EFFECTS = 8

EffectGroup = tuple[list[StatementEffect], int]  # the largest effects of one kind, and the total count of that kind


def build_statement_effect(fact: Fact, cost: float | None = None) -> StatementEffect:
    """Return `fact` as an effect that changes the objective by `cost`, which is None for a hard constraint."""
    return StatementEffect(fact.place.file, fact.place.line, describe_fact(fact), cost)


@dataclass(frozen=True, slots=True, eq=False)
class MoveEvaluator:
    """Evaluates moves from `labels`, which use the cluster indices of the problem."""

    job: Job
    labels: Int32Array
    names: list[str]
    evaluation: Evaluation

    def evaluate_move(self, moved_rows: Int64Array, target: int | None, distance: float | None) -> CounterfactualMove:
        """Evaluate moving `moved_rows`, all of one cluster, to `target`, or to a new cluster if it is None."""
        problem = self.job.problem
        current_cluster = int(self.labels[moved_rows[0]])
        name = None if target is None else self.names[target]
        empties_cluster = current_cluster != OUTLIER and len(moved_rows) == self.evaluation.sizes[current_cluster]
        if empties_cluster and (problem.distance_threshold is None or current_cluster < len(problem.names)):
            return CounterfactualMove(name, distance, None, 0.0, False, (), 0)
        moved_labels = self.labels.copy()
        moved_labels[moved_rows] = len(self.names) if target is None else target
        effects, omitted_count, geometric_change, penalty_change = self.describe_change(moved_labels)
        is_allowed = all(effect.cost is not None for effect in effects)
        return CounterfactualMove(name, distance, geometric_change, penalty_change, is_allowed, effects, omitted_count)

    def evaluate_labels(self, labels: Int32Array) -> Evaluation:
        """Evaluate `labels`. If k is free, they may use one new cluster and leave unnamed clusters empty."""
        problem = self.job.problem
        if problem.distance_threshold is None:
            return evaluate_labels(problem, labels)
        is_retained = np.bincount(labels - OUTLIER, minlength=len(self.names) + 2)[1:] > 0
        is_retained[: len(problem.names)] = True
        compact_labels = np.append(np.cumsum(is_retained) - 1, OUTLIER)[labels]
        return evaluate_labels(replace(problem, k=int(is_retained.sum())), compact_labels)

    def describe_change(self, labels: Int32Array) -> tuple[tuple[StatementEffect, ...], int, float, float]:
        """Return the largest effects of changing to `labels`, the count of the others, and two costs.

        The costs are the objective's deterioration without penalties, and the change in penalty.
        """
        before, after = self.evaluation, self.evaluate_labels(labels)
        effect_groups = [
            *self._iterate_explicit_effects(after),
            *self._iterate_group_effects(after),
            *self._iterate_limit_effects(labels),
            *self._iterate_global_effects(after),
        ]
        effects = [effect for group_effects, _ in effect_groups for effect in group_effects]
        effects.sort(key=lambda effect: -math.inf if effect.cost is None else -abs(effect.cost))
        del effects[_MAX_SHOWN_EFFECTS:]
        omitted_count = sum(size for _, size in effect_groups) - len(effects)
        geometric_change = (after.geometric_cost - before.geometric_cost) * (-1 if after.is_maximized else 1)
        geometric_change += after.cluster_count_cost - before.cluster_count_cost
        return tuple(effects), omitted_count, geometric_change, after.penalty - before.penalty

    def _iterate_global_effects(self, after: Evaluation) -> Iterator[EffectGroup]:
        problem, before = self.job.problem, self.evaluation
        for index in dict.fromkeys(constraint.statement for constraint in problem.global_constraints):
            statement = problem.statements[index]
            cost = float(after.statement_penalties[index] - before.statement_penalties[index])
            is_newly_violated = after.hard_violation_counts[index] > before.hard_violation_counts[index]
            if is_newly_violated or cost:
                description = f"{'violates' if is_newly_violated else 'requires'} {_quote_statement(statement)}"
                span = statement.span
                yield [StatementEffect(span.file, span.line, description, None if is_newly_violated else cost)], 1

    def _iterate_explicit_effects(self, after: Evaluation) -> Iterator[EffectGroup]:
        job, problem, before = self.job, self.job.problem, self.evaluation
        kinds = (
            (problem.links, before.violated_links, after.violated_links),
            (problem.label_constraints, before.violated_label_constraints, after.violated_label_constraints),
        )
        for constraints, old, new in kinds:
            for sign, changed in ((1, np.setdiff1d(new, old, True)), (-1, np.setdiff1d(old, new, True))):
                changed = changed[constraints.weights[changed] > 0]
                changed = changed if sign > 0 else changed[constraints.weights[changed] != HARD]
                shown = changed[np.argsort(-constraints.weights[changed], kind="stable")[:_MAX_SHOWN_EFFECTS]]
                is_link = constraints is problem.links
                facts = (
                    build_link_facts(job, problem.links.select_constraints(shown))
                    if is_link
                    else build_label_facts(job, shown)
                )
                weights = constraints.weights[shown].tolist()
                costs = [None if weight == HARD else sign * weight * (problem.unit or 0.0) for weight in weights]
                yield list(map(build_statement_effect, facts, costs, strict=False)), len(changed)

    def _iterate_group_effects(self, after: Evaluation) -> Iterator[EffectGroup]:
        problem, before = self.job.problem, self.evaluation
        costs = self._compute_group_costs(after) - self._compute_group_costs(before)
        for index, groups in {groups.statement: groups for groups in problem.group_constraints}.items():
            statement, verb = problem.statements[index], "joins" if groups.is_must_link else "separates"
            counts = (
                (before.hard_violation_counts, after.hard_violation_counts)
                if groups.is_hard
                else (before.soft_violation_counts, after.soft_violation_counts)
            )
            violation_change = int(counts[1][index] - counts[0][index])
            if violation_change > 0 if groups.is_hard else abs(costs[index]) > 1e-9 * (problem.unit or 0.0):
                direction = "more" if violation_change >= 0 else "fewer"
                change_text = f"{format_count(abs(violation_change), 'pair')} {direction} violated"
                description = f"{verb} rows by {_quote_statement(statement)} ({change_text})"
                cost = None if groups.is_hard else float(costs[index])
                yield [StatementEffect(statement.span.file, statement.span.line, description, cost)], 1

    def _compute_group_costs(self, evaluation: Evaluation) -> Float64Array:
        """Return each statement's penalty, excluding that of its explicit links."""
        violated_links = self.job.problem.links.select_constraints(evaluation.violated_links)
        link_costs = np.where(violated_links.is_hard, 0.0, violated_links.weights) * (self.job.problem.unit or 0.0)
        return evaluation.statement_penalties - np.bincount(
            violated_links.statements, link_costs, len(evaluation.statement_penalties)
        )

    def _iterate_limit_effects(self, moved_labels: Int32Array) -> Iterator[EffectGroup]:
        problem, cluster_names = self.job.problem, [*(f"`{name}`" for name in self.names), "the new cluster"]
        for limit in problem.limits:
            old, new = (self._compute_excess(limit, labels) for labels in (self.labels, moved_labels))
            statement, growth = problem.statements[limit.statement], np.abs(new) - np.abs(old)
            changed = np.flatnonzero(growth > 0 if limit.is_hard else growth)
            effects = []
            for cluster in changed[:_MAX_SHOWN_EFFECTS]:
                side = "over" if (new[cluster] or old[cluster]) > 0 else "under"
                verb = "put" if not old[cluster] else "leave"
                degree = "" if not old[cluster] else "further " if growth[cluster] > 0 else "less far "
                phrase = f"would {verb} {cluster_names[cluster]} {degree if new[cluster] else 'no longer '}{side}"
                description = (
                    f"{phrase} {_quote_statement(statement)}, at {format_limit_value(limit, moved_labels == cluster)}"
                )
                cost = None if limit.is_hard else float(growth[cluster] * limit.weight * (problem.unit or 0.0))
                effects.append(StatementEffect(statement.span.file, statement.span.line, description, cost))
            yield effects, len(changed)

    def _compute_excess(self, limit: Limit, labels: Int32Array) -> Float64Array:
        """Return the excess per cluster, with a new cluster last. Empty clusters have none if the count is free."""
        cluster_count = len(self.names)
        if self.job.problem.distance_threshold is None:
            return np.append(compute_limit_excess(limit, labels, cluster_count), 0.0)
        return compute_limit_excess(limit, labels, cluster_count + 1) * (
            np.bincount(labels - OUTLIER, minlength=cluster_count + 2)[1:] > 0
        )


def _quote_statement(statement: Statement) -> str:
    return f"`{' '.join(statement.text.split())[:80]}`"
