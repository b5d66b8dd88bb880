"""`scores from`, `scores=` and `skip unknown`."""

import polars as pl
import pytest

import clp

DATA = {"id": ["a1", "a2", "b1", "b2"], "src": ["A", "A", "B", "B"]}
RULES = "clusters any\nfeatures none\n"
SCORES = {"a": ["a1", "a1", "a2"], "b": ["b1", "b2", "b1"], "probability": [0.95, 0.94, 0.94]}


def list_clusters(result):
    return sorted(sorted(group["id"]) for _, group in result.to_frame().group_by("cluster"))


def test_one_row_per_source_prefers_two_good_matches_to_the_best_one():
    result = clp.solve(DATA, RULES + "size <= 1 per src", scores=pl.DataFrame(SCORES))
    assert list_clusters(result) == [["a1", "b2"], ["a2", "b1"]]


def test_unlisted_pair_never_causes_a_merge():
    result = clp.solve(DATA, RULES, scores={"a": ["a1"], "b": ["b1"], "probability": [0.8]})
    assert list_clusters(result) == [["a1", "b1"], ["a2"], ["b2"]]


def test_splink_columns_are_read_and_no_score_is_hard(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text(
        "match_probability,src_l,src_r,unique_id_l,unique_id_r\n1,A,B,a1,b1\n0,A,B,a1,b2\n0.1,A,B,a2,b1\n0.5,A,B,a2,b2\n"
    )
    links = clp.check(DATA, RULES + f'scores from "{path}"').job.problem.links
    assert links.rows.tolist() == [[0, 2], [0, 3], [1, 2]]
    assert links.is_must_link.tolist() == [True, False, False]
    assert not links.is_hard.any() and links.weights[2] == pytest.approx(1)


@pytest.mark.parametrize("statement", ['scores from "{}"', 'must_link from "{}" soft'])
def test_skip_unknown_counts_lines_with_unknown_ids(statement, tmp_path):
    path = tmp_path / "pairs.csv"
    column = "confidence" if "soft" in statement else "probability"
    path.write_text(f"a,b,{column}\na1,b1,0.9\nzz,b1,0.9\na2,yy,0.9\n")
    rules = RULES + statement.format(path)
    with pytest.raises(clp.InputError, match="zz"):
        clp.check(DATA, rules)
    check = clp.check(DATA, rules + " skip unknown")
    assert len(check.job.problem.links) == 1
    assert [warning.message for warning in check.warnings] == ["skipped 2 lines with an id that the data lacks"]


@pytest.mark.parametrize(
    ("option", "expected_k"), [("", 3), ("cannot_link weight 0.05", 2), ("cannot_link weight 0", 2)]
)
def test_light_cannot_links_do_not_split_a_chain(option, expected_k):
    scores = {"a": ["a1", "b1", "a1"], "b": ["b1", "a2", "a2"], "probability": [0.9, 0.8, 0.01]}
    result = clp.solve(DATA, RULES + f'scores from "<scores>" {option}', scores=scores)
    assert result.k == expected_k and len(result.job.problem.statements) == 1


@pytest.mark.parametrize(
    ("option", "low_score", "is_split"), [("", 0.01, False), ("", 1e-6, True), ("cannot_link weight 1", 0.01, True)]
)
def test_low_score_splits_a_chain_only_if_it_is_far_below_the_prior(option, low_score, is_split):
    """About 100 pairs of 1,000 rows match, so a random pair scores 0.0002, and 0.01 is no evidence against a match."""
    chain = [(0, 1, 0.9), (1, 2, 0.8), (0, 2, low_score)]
    matches = [(row, row + 1, 0.99) for row in range(4, 204, 2)]
    scores = pl.DataFrame(chain + matches, schema=["a", "b", "probability"], orient="row")
    labels = clp.solve({"id": range(1000)}, RULES + f'scores from "<scores>" {option}', scores=scores).labels
    assert labels[0] == labels[1] and (labels[1] != labels[2]) == is_split
