"""`jaro_winkler` and `levenshtein` in conditions."""

import contextlib
import itertools

import numpy as np
import pytest
from rapidfuzz.distance import JaroWinkler, Levenshtein

import clp

RULES = "clusters any\nfeatures none\n"


def list_linked_pairs(data, condition):
    links = clp.check(data, RULES + f"same(x, y) if {condition} soft").job.problem.links
    return sorted(tuple(sorted(pair)) for pair in links.rows.tolist())


def generate_names(rng, count):
    return [
        None if rng.random() < 0.15 else "".join(rng.choice(list("abcéA"), rng.integers(3, 8))) for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("condition", "predicate"),
    [
        ("jaro_winkler(a(x), a(y)) >= 0.8", lambda x, y: JaroWinkler.similarity(x["a"], y["a"]) >= 0.8 - 1e-13),
        ("jaro_winkler(a(x), b(y)) > 0.81", lambda x, y: JaroWinkler.similarity(x["a"], y["b"]) > 0.81),
        ("not levenshtein(a(x), a(y)) > 2", lambda x, y: Levenshtein.distance(x["a"], y["a"]) <= 2),
        (
            "key(x) = key(y) and levenshtein(lower(a(x)), lower(a(y))) = 3",
            lambda x, y: x["key"] == y["key"] and Levenshtein.distance(x["a"].lower(), y["a"].lower()) == 3,
        ),
        (
            "levenshtein(a(x), a(y)) + levenshtein(b(y), b(x)) <= 5 + key(x)",
            lambda x, y: Levenshtein.distance(x["a"], y["a"]) + Levenshtein.distance(x["b"], y["b"]) <= 5 + x["key"],
        ),
        (
            'levenshtein(a(x), "abc") < levenshtein(a(y), b(y)) - 2',
            lambda x, y: Levenshtein.distance(x["a"], "abc") < Levenshtein.distance(y["a"], y["b"]) - 2,
        ),
    ],
)
def test_rule_matches_nested_loops(condition, predicate):
    rng = np.random.default_rng(0)
    data = {"a": generate_names(rng, 60), "b": generate_names(rng, 60), "key": rng.integers(3, size=60).tolist()}
    rows = [{name: cells[row] for name, cells in data.items() if cells[row] is not None} for row in range(60)]
    expected = set()
    for first, second in itertools.permutations(range(60), 2):
        with contextlib.suppress(KeyError):  # a missing cell
            if predicate(rows[first], rows[second]):
                expected.add((min(first, second), max(first, second)))
    assert expected and list_linked_pairs(data, condition) == sorted(expected)


def test_known_values_and_missing_markers():
    data = {"name": ["MARTHA", "MARHTA", "N/A", "N/A", "Zoe\u0308", "Zo\u00eb"]}
    assert list_linked_pairs(data, "0.961 < jaro_winkler(name(x), name(y)) < 0.962") == [(0, 1)]
    assert list_linked_pairs(data, "levenshtein(name(x), name(y)) = 0") == [(4, 5)]


def test_column_named_like_a_function_is_still_read():
    assert list_linked_pairs({"levenshtein": [1, 5, 2]}, "abs(levenshtein(x) - levenshtein(y)) < 2") == [(0, 2)]


def test_all_pairs_are_refused_but_a_blocking_key_is_accepted():
    data = {"name": [f"name {row // 2:05}" for row in range(12_000)], "zip": np.arange(12_000) // 10}
    condition = "levenshtein(name(x), name(y)) = 0"
    with pytest.raises(clp.InputError, match=r"E261[\s\S]*zip\(x\) = zip\(y\)"):
        list_linked_pairs(data, condition)
    assert len(list_linked_pairs(data, f"zip(x) = zip(y) and {condition}")) == 6_000
