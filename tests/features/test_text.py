"""Text and sparse features."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array, csr_matrix, dok_array
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import clp
from clp.dataset.feature_encoding import FeatureRequest
from clp.features.encode import encode_table
from clp.features.fit import build_features
from clp.report.result_text import format_result
from clp.tables.readers import to_table
from tests.support.generators import generate_topic_matrix
from tests.support.metrics import compute_sse, count_violated_links

MATRIX, TRUTH = generate_topic_matrix(300, 3, width=1000, length=200)


def fit_text_features(texts, kind="words"):
    return build_features(to_table({"body": texts}), [FeatureRequest(("body",), kind)])


def test_words_are_tf_idf_of_unit_length():
    features = fit_text_features(["Red fish, red!", "blue FISH", "cafe\u0301 caf\u00e9", None])
    assert features.fitted_features[0].levels == ("blue", "caf\u00e9", "fish", "red")
    rare_idf, common_idf = np.log(5 / 1), np.log(5 / 2)
    rows = np.array([[0, 0, common_idf, (1 + np.log(2)) * rare_idf], [rare_idf, 0, common_idf, 0], [0, 1, 0, 0]])
    assert features.sparse.toarray()[:3] == pytest.approx(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    assert [warning.code for warning in features.warnings] == ["W741"]


def test_character_trigrams_tolerate_a_typo():
    features = fit_text_features(["Jon Smith", "John Smyth", "Al Wu"], "chars")
    assert {" al", "al ", " wu", "smi"} < set(features.fitted_features[0].levels)
    assert np.argmin(pdist(features.sparse.toarray())) == 0


@pytest.mark.parametrize("kind", ["words", "chars"])
def test_single_new_text_is_encoded_as_in_the_fit(kind):
    texts = ["red fish", "blue fish", "old boat"]
    features = fit_text_features(texts, kind)
    for row, text in enumerate(texts):
        encoded_row = encode_table(to_table({"body": [f"{text} zzz"]}), features.encoding)
        assert encoded_row.toarray() == pytest.approx(features.sparse[[row]].toarray())


def test_stop_words_are_removed_and_the_summary_names_the_topics():
    rng = np.random.default_rng(0)
    common_words = [f"word{number}" for number in range(60)]
    topic_words = [["orbit", "rocket"], ["pitcher", "inning"]]
    texts = [
        " ".join(["the", "of", f"once{row}", *topic_words[row % 2] * 9, *rng.choice(common_words, 30)])
        for row in range(60)
    ]
    result = clp.solve({"body": texts}, "clusters 2\nfeatures text(body)", method="search")
    assert not {"the", "once3"} & set(result.job.features.fitted_features[0].levels)
    assert result.labels.tolist() == [0, 1] * 30
    summary = format_result(result)
    assert "orbit, rocket" in summary and "inning, pitcher" in summary


@pytest.mark.parametrize("convert", [csr_matrix, coo_array, dok_array])
@pytest.mark.parametrize("setting", ["scale none", "scale standard", "distance cosine"])
def test_small_sparse_matrix_has_the_same_distances_as_dense(convert, setting):
    dense = MATRIX[:40].toarray() * np.arange(1, 41)[:, None]
    sparse_features, dense_features = (
        clp.check(data, f"clusters 2\n{setting}").job.features for data in (convert(dense), dense)
    )
    assert pdist(sparse_features.points) == pytest.approx(pdist(dense_features.points))


def test_objective_uses_all_columns_and_constraints_are_satisfied():
    must_links, cannot_links = np.array([[0, 1], [2, 3]]), np.array([[4, 5], [0, 6]])
    results = [
        clp.solve(MATRIX, "clusters 3\nsize 95..105", must_link=must_links, cannot_link=cannot_links, threads=threads)
        for threads in (1, 2)
    ]
    labels = results[0].labels
    assert np.array_equal(labels, results[1].labels)
    assert results[0].sse == pytest.approx(compute_sse(MATRIX.toarray(), labels))
    assert results[0].status == "feasible" and not count_violated_links(labels, must_links, cannot_links)
    assert 95 <= np.bincount(labels).min() <= np.bincount(labels).max() <= 105


@pytest.mark.parametrize("extra_statement", ["", "outliers 5", "cannot_link(0, 1, 2)", "size 80..120"])
@pytest.mark.parametrize("seeded_count", [2, 3])
def test_seeded_solve_recovers_the_topics(extra_statement, seeded_count):
    seed_rows = [np.flatnonzero(topic == TRUTH)[5:8].tolist() for topic in range(seeded_count)]
    seeds = [f'seed "t{topic}": {str(rows)[1:-1]}' for topic, rows in enumerate(seed_rows)]
    result = clp.solve(MATRIX, "\n".join(["clusters 3", extra_statement, *seeds]))
    assert adjusted_rand_score(TRUTH, result.labels) > 0.9
    assert all(result.names[result.labels[rows[0]]] == f"t{topic}" for topic, rows in enumerate(seed_rows))


def test_warm_start_never_increases_the_objective():
    assert clp.solve(MATRIX, k=3, start=TRUTH).sse <= compute_sse(MATRIX.toarray(), TRUTH) * (1 + 1e-12)


def test_wide_matrix_is_not_densified_or_modified(monkeypatch):
    wide = csr_array((MATRIX.data.copy(), MATRIX.indices * 20, MATRIX.indptr), (300, 20_000))
    toarray = csr_array.toarray

    def reject_dense_conversion(matrix, *arguments, **keywords):
        assert np.prod(matrix.shape) < 300 * 20_000 / 10
        return toarray(matrix, *arguments, **keywords)

    monkeypatch.setattr(csr_array, "toarray", reject_dense_conversion)
    model = clp.ConstrainedKMeans(3).fit(wide)
    assert adjusted_rand_score(TRUTH, model.predict(wide)) > 0.9
    assert np.array_equal(wide.data, MATRIX.data)
