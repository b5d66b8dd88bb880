"""Conflicts, suggested bounds and relaxation for programs with limits and global constraints."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import clp
from clp.conflicts.core_bisection import build_full_core, minimize_by_bisection
from clp.conflicts.messages import build_conflict
from clp.graph.blocks import find_blocks
from clp.problem.composition import SpreadLimit
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget

DATA = {
    "id": ["ann", "bo", "cy", "di", "ed", "flo", "gus"],
    "age": [23, 25, 27, 61, 64, 66, 40],
    "kg": [3.5, 2.25, 2, 2, 4, 1, 3],
    "team": ["a", "a", "b", "b", "c", "c", "c"],
}
SETTINGS = "\nclusters 2\nfeatures age"


def test_conflict_cites_only_the_statements_and_links_involved():
    rules = [
        'clusters(x if team(x) = "a") <= 1',
        'clusters(x if team(x) = "c") <= 2',
        'must_link("bo", "cy")',
        'cannot_link("ed", "flo")',
        'cannot_link("ann", "cy")',
        "size >= 2",
    ]
    (conflict,) = clp.check(DATA, "\n".join(rules) + SETTINGS).conflicts
    assert (conflict.kind, conflict.minimal) == ("global", True)
    assert [fact.place.line for fact in conflict.facts] == [3, 5, 1]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class SpreadPerGroup(SpreadLimit):
    """An upper bound on the spread that splits into one fact per group, named by the group's first row."""

    fact_groups: tuple[int, ...]

    @property
    def fact_count(self):
        return len(self.fact_groups)

    def select_facts(self, indices):
        fact_groups = tuple(self.fact_groups[index] for index in indices)
        return replace(
            self, fact_groups=fact_groups, groups=np.where(np.isin(self.groups, fact_groups), self.groups, -1)
        )

    def get_fact_rows(self, index):
        return (int(np.argmax(self.groups == self.fact_groups[index])),)


def test_constraint_with_several_facts_is_cited_by_row():
    job = clp.check(DATA, 'clusters(x if age(x) > 0) <= 2 per team\ncannot_link("cy", "di")' + SETTINGS).job
    groups = np.array([0, 0, 1, 1, 2, 2, 2], np.int32)
    statement = next(index for index, item in enumerate(job.problem.statements) if item.span.line == 1)
    constraint = SpreadPerGroup(statement=statement, groups=groups, group_count=3, upper_bound=1, fact_groups=(0, 1, 2))
    problem = replace(job.problem, global_constraints=(constraint,))
    core = minimize_by_bisection(
        problem, build_full_core(problem, find_blocks(problem)), range(2, 3), WorkBudget(RunContext(), 5)
    )
    conflict = build_conflict(replace(job, problem=problem), core)
    assert conflict.minimal
    assert [(fact.relation, fact.rows) for fact in conflict.facts] == [("apart", ("cy", "di")), ("statement", ("cy",))]


@pytest.mark.parametrize(
    ("limit", "other_rules", "expected", "next_tighter"),
    [
        ("size <= 2", "", "size <= 4", "size <= 3"),
        ("size 1..3", "same(x, y) if age(x) > 24 and age(y) > 24", "size 1..6", "size 1..5"),
        ("size >= 5", "", "size >= 3", "size >= 4"),
        ("sum(kg) <= 7", "", "sum(kg) <= 9", "sum(kg) <= 8.99"),
        ("mean(age) <= 40", "", "mean(age) <= 43.8", "mean(age) <= 43.7"),
        ("share(x if age(x) > 50) >= 50%", "", "share(x if age(x) > 50) >= 40%", "share(x if age(x) > 50) >= 40.1%"),
        ("size <= 4", "clusters(x if age(x) > 26) <= 1", "size <= 5", "size <= 4"),
    ],
)
def test_suggested_bound_is_the_nearest_feasible_one(limit, other_rules, expected, next_tighter):
    def check_limit(text):
        return clp.check(DATA, f"{text}\n{other_rules}{SETTINGS}")

    conflict = check_limit(limit).conflicts[0]
    assert (conflict.suggestion.text, conflict.suggestion.is_nearest) == (expected, True)
    assert f"`{expected}`" in conflict.diagnostic.help
    assert [check_limit(text).status for text in (expected, next_tighter)] == ["feasible", "infeasible"]


def test_no_bound_is_suggested_if_another_conflict_would_remain():
    check = clp.check(DATA, "size <= 3\ndistinct(team) <= 1" + SETTINGS)
    assert [conflict.suggestion for conflict in check.conflicts] == [None]


def test_relaxation_removes_links_and_keeps_global_constraints():
    rules = 'clusters(x if team(x) = "c") <= 1\ncannot_link("ed", "flo")\ncannot_link("ann", "bo")' + SETTINGS
    result = clp.solve(DATA, rules, relax=True)
    assert ([fact.rows for fact in result.relaxed], result.is_proven_minimum) == ([("ed", "flo")], True)
    assert len(set(result.labels[4:])) == 1


def test_relaxation_reports_a_conflict_among_global_constraints():
    with pytest.raises(clp.Contradiction) as error:
        clp.solve(DATA, 'distinct(team) <= 1\ncannot_link("ed", "flo")' + SETTINGS, relax=True)
    assert [fact.place.line for fact in error.value.conflicts[0].facts] == [1]


def test_one_of_many_global_constraints_is_isolated():
    rules = [f"size != {size}" for size in (1, 2, 5, 6)] + [
        'clusters(x if team(x) = "a") <= 1',
        'cannot_link("ann", "bo")',
    ]
    (conflict,) = clp.check(DATA, "\n".join(rules) + SETTINGS).conflicts
    assert ([fact.place.line for fact in conflict.facts], conflict.minimal) == ([6, 5], True)


def test_limit_of_one_row_per_value_lets_a_row_be_an_outlier():
    rules = "size <= 1 per team" + SETTINGS
    assert [clp.check(DATA, rules + suffix).status for suffix in ("", "\noutliers 1")] == ["infeasible", "feasible"]
