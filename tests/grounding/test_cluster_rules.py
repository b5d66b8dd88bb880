"""Syntax, representation and conflicts of rules over the clustering."""

import numpy as np
import pytest

import clp
from clp.diagnostics.errors import InputError
from clp.distributed.validation import validate_distributed_statements
from clp.grounding.ground_program import ground_program
from clp.grounding.saved_label_rules import list_omitted_label_rules
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table

PEOPLE = {
    "id": ["ann", "bo", "cy", "di", "ed"],
    "age": [20, 21, 40, 41, 60],
    "pal": ["bo", "ann", "di", "cy", "ann"],
}
FRIEND_RULE = "for each x: count(y if pal(x) = y and same(x, y)) >= 1"


def ground_job(table, rules):
    return ground_program(parse_text(f"clusters 2\n{rules}"), to_table(table))


@pytest.mark.parametrize("name", ["for", "each", "same", "different", "label", "required"])
def test_new_keywords_remain_valid_names(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("a,b\nann,bo\n")
    table = PEOPLE | {name: [1, 1, 2, 3, 4]}
    programs = [
        f"features age, {name}\nsame(x, y) if {name}(x) = {name}(y)\nsum({name}) <= 9",
        f'relation {name} from "pairs.csv"\nsame(x, y) if {name}(x, y)',
        f"define {name}(x, y) if age(x) + 1 = age(y) and age(x) < 30\nsame(x, y) if {name}(x, y)",
        f"same({name}, y) if age({name}) + 1 = age(y) and age(y) < 30 and y != {name}",
    ]
    for rules in programs:
        job = ground_job(table, rules)
        assert not job.problem.global_constraints and job.rule_stats[0].pair_count == 1
        validate_distributed_statements(parse_text(f"clusters 2\n{rules.partition('\nsum')[0]}"), None)


@pytest.mark.parametrize(
    "condition", ["senior(y)", "team(x) = team(y)", "senior(x) != senior(y)", "y != x and (senior(y) or team(y) = 1)"]
)
@pytest.mark.parametrize("literal", ["same", "different"])
def test_filters_and_keys_list_no_pairs(condition, literal):
    rows = np.arange(20_000)
    table = {"senior": rows % 3 == 0, "team": rows % 7}
    rules = f"features none\nfor each x: count(y if {condition} and {literal}(x, y)) >= 1"
    (constraint,) = ground_job(table, rules).problem.global_constraints
    assert not len(constraint.formulas.nodes) and len(constraint.sets.indices) <= 2 * len(rows)


def test_statement_continues_after_colon_and_before_required():
    problem = ground_job(PEOPLE, FRIEND_RULE.replace(": ", ":\n    ") + "\n    required").problem
    assert problem.statements[0].is_required and problem.global_constraints[0].is_hard


def test_unreachable_count_names_its_row():
    (conflict,) = clp.check(PEOPLE | {"pal": ["bo", "ann", None, "cy", "ann"]}, f"clusters 2\n{FRIEND_RULE}").conflicts
    assert conflict.minimal and [fact.rows for fact in conflict.facts] == [("cy",)]


def test_conflict_cites_only_the_necessary_rows():
    (conflict,) = clp.check(PEOPLE, f'clusters 2\ncannot_link("ed", "ann")\n{FRIEND_RULE}').conflicts
    assert conflict.minimal and sorted(sorted(fact.rows) for fact in conflict.facts) == [["ann", "ed"], ["ed"]]


@pytest.mark.parametrize(
    "statement",
    [
        FRIEND_RULE,
        'same("ann", "bo") or same("ann", "cy")',
        "different(x, z) if pal(x) = y and same(y, z)",
        'define is_late(x) if label(x, "night")',
    ],
)
def test_dask_rejects_cluster_rules(statement):
    with pytest.raises(InputError, match="is not supported with `--scheduler`"):
        validate_distributed_statements(parse_text(f"clusters 2\n{statement}"), None)


@pytest.mark.parametrize(
    "rule",
    ['label(x, "a") if age(x) > 30 and same("ann", "bo")', 'label(x, "a") or label(x, "b") if age(x) > 30'],
)
def test_saved_model_lists_cluster_rules_as_omitted(rule):
    assert list_omitted_label_rules(ground_job(PEOPLE, rule).label_rules) == [rule]
