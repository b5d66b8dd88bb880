"""Blank texts under `clusters any within`."""

import pytest

import clp


@pytest.mark.parametrize("method", ["auto", "search", "ward"])
def test_blank_text_is_not_a_match(method):
    data = {"name": ["Maria Lindqvist", "Maria Lindquist", None, None, "-", "Tomas Okafor"]}
    labels = clp.solve(data, "clusters any within 1.2\nfeatures text(name, chars)", method=method).labels
    assert labels.tolist() == [0, 0, 1, 2, 3, 4]


def test_other_features_decide_where_a_text_is_blank():
    data = {
        "name": ["Maria Lindqvist", "Maria Lindqvist", "Tomas Okafor", "Wu Ying", "Jo Beech", "Jo Beech", "Jo Beech"],
        "email": ["ml@post.se", None, None, None, None, None, None],
    }
    rules = "clusters any within 1.5\nfeatures text(name, chars), text(email, chars)"
    result = clp.solve(data, rules)
    assert result.labels.tolist() == [0, 0, 1, 2, 3, 3, 3]
    assert "together" in str(clp.why(data, rules, 0, 1))
