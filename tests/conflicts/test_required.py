"""`--relax` never removes a statement that ends in `required`."""

import pytest

import clp

PEOPLE = {"id": ["ann", "bo", "cy", "di", "ed"], "age": [20, 21, 22, 60, 61], "home": ["h", "i", "j", "h", "k"]}
CONFLICT = ['must_link("ann", "bo")', "same(x, y) if home(x) = home(y)", 'cannot_link("bo", "di")']


def solve_relaxed(statements):
    return clp.solve(PEOPLE, "\n".join(["clusters 2", "features age", "distance euclidean", *statements]), relax=True)


@pytest.mark.parametrize("removable_index", range(3))
def test_only_the_unmarked_statement_is_violated(removable_index):
    statements = [text + " required" * (index != removable_index) for index, text in enumerate(CONFLICT)]
    ann, bo, _, di, _ = solve_relaxed(statements).labels
    assert [ann != bo, ann != di, bo == di] == [index == removable_index for index in range(3)]


def test_conflict_of_required_statements_is_reported():
    with pytest.raises(clp.Contradiction):
        solve_relaxed([f"{text} required" for text in CONFLICT])


def test_required_seed_retains_its_name():
    result = solve_relaxed(['seed "a": "ann", "bo"', 'seed "b": "di", "ed"', 'seed "c": "cy" required'])
    assert result.names[result.labels[2]] == "c"
