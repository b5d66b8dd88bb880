"""`log()`, `tags()`, `text()` over several columns, and `scale l2`."""

import numpy as np
import pytest

import clp

HOURS = ["9AM;10AM", "10am; 9AM", "9AM", None, "1PM;2PM", "2PM", "1PM;2PM;1PM", "9AM;10AM;1PM", "10AM", "1PM"]
TABLE = {
    "spend": [0, 9, 99, 999, 1, 2, 3000, 4000, None, 5],
    "hours": HOURS,
    "first": ["Ann", "Anne", "Bo", "Bob", None, "Cy", "Cyd", "Di", "Dia", "Ed"],
    "last": ["Lee", "Lee", "Ray", "Ray", "Fox", "Fox", None, "Ito", "Ito", "Ray"],
}


def compute_points(data, rules):
    return clp.check(data, rules, k=2).job.features.points


def test_log_equals_precomputed_log1p():
    expected = compute_points({"x": np.log1p(np.array(TABLE["spend"], float))}, "")
    assert np.allclose(compute_points(TABLE, "features log(spend)"), expected)


@pytest.mark.parametrize("separator", [";", "|", ", "])
def test_squared_tag_distance_is_size_of_symmetric_difference(separator):
    points = compute_points(
        {"hours": [cell and cell.replace(";", separator) for cell in HOURS]}, "features tags(hours)"
    )
    sets = [set(cell.upper().replace(" ", "").split(";")) if cell else set() for cell in HOURS]
    expected = np.array([[len(first ^ second) for second in sets] for first in sets])
    assert np.allclose(((points[:, None] - points) ** 2).sum(axis=2), expected)


def test_many_tags_have_total_variance_of_one():
    cells = [";".join(map(str, np.flatnonzero(row))) for row in np.random.default_rng(0).random((50, 20)) < 0.5]
    assert compute_points({"x": cells}, "features tags(x)").var(axis=0).sum() == pytest.approx(1)


def test_init_suggests_tags_for_lists_only():
    program = clp.init({"hours": HOURS * 2, "city": ["Salem, OR", "Salem, MA", "Bend, OR", "Bend, MA"] * 5})
    assert "tags(hours)" in program and "tags(city)" not in program


@pytest.mark.parametrize("suffix", ["", ", chars"])
def test_text_of_several_columns_equals_text_of_their_concatenation(suffix):
    names = [f"{first or ''} {last or ''}" for first, last in zip(TABLE["first"], TABLE["last"], strict=True)]
    expected = compute_points({"name": names}, f"features text(name{suffix})")
    assert np.allclose(compute_points(TABLE, f"features text(first, last{suffix})"), expected)


def test_scale_l2_normalizes_rows_without_modifying_input():
    data = np.random.default_rng(0).normal(3, size=(20, 4))
    original = data.copy()
    assert np.allclose(
        compute_points(data, "scale l2\ndistance diagonal"), data / np.linalg.norm(data, axis=1)[:, None]
    )
    assert np.array_equal(data, original)


@pytest.mark.parametrize(
    "features", ["log(spend), spend", "tags(hours)", "text(first, last, chars)", "tags(hours), log(spend)\nscale l2"]
)
def test_saved_model_and_reports_support_feature(features, tmp_path):
    rules = f"clusters 2\nfeatures {features}"
    result = clp.solve(TABLE, rules, method="search", save=tmp_path / "model.json", report=tmp_path / "report.html")
    assert np.array_equal(clp.predict(tmp_path / "model.json", TABLE).labels, result.labels)
    assert clp.why(TABLE, rules, 3, clusters=result).clustering.job.features.names == result.job.features.names


def test_predict_uses_training_separator_and_warns_about_unseen_tags(tmp_path):
    clp.solve(TABLE, "clusters 2\nfeatures tags(hours)", method="search", save=tmp_path / "model.json")
    (warning,) = clp.predict(tmp_path / "model.json", {"hours": ["9AM", "noon, sharp"]}).warnings
    assert "`noon, sharp`" in warning.message
