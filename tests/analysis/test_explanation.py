"""`clp why`: implication paths against brute force, and move costs against reevaluation."""

import dataclasses
import json

import numpy as np
import pytest

import clp
from clp.analysis.explanation.implication_paths import find_implication_path
from clp.cli import main
from clp.graph.blocks import find_blocks
from tests.support.paths import PEOPLE_CSV
from tests.support.small_problems import enumerate_labelings, generate_random_problem, list_constrained_pairs

PEOPLE_FEATURES = "features age, income\n"
LINE_DATA = {
    "id": list("abcdefg"),
    "v": [0.0, 0.2, 0.5, 5, 5.3, 5.4, 30],
    "load": [4, 3, 2, 5, 1, 2, 1],
    "t": list("xxyyxyy"),
}
LINE_FEATURES = "features v\nscale none\n"


def explain_rows(rules, *rows, data=PEOPLE_CSV, **options):
    return clp.why(data, rules, *rows, **({} if "clusters" in options else {"method": "search"}), **options)


def test_implication_paths_hold_in_every_feasible_clustering():
    template_job = clp.check(np.arange(8.0)[:, None], "clusters 2").job
    path_count = 0
    for seed in range(150):
        problem = generate_random_problem(seed, row_range=(4, 6), soft_probability=0.2)
        labelings = enumerate_labelings(problem)
        for a, b, is_must_link, weight, _ in list_constrained_pairs(problem):
            labelings = (
                labelings[(labelings[:, a] == labelings[:, b]) == is_must_link] if weight == np.inf else labelings
            )
        constraints = problem.label_constraints.select_constraints(problem.label_constraints.is_hard)
        labelings = labelings[
            ((labelings[:, constraints.rows] == constraints.clusters) == constraints.is_positive).all(axis=1)
        ]
        path = find_implication_path(dataclasses.replace(template_job, problem=problem), find_blocks(problem), 0, 1)
        if len(labelings) and path.facts:
            path_count += 1
            assert ((labelings[:, 0] == labelings[:, 1]) == path.implies_must_link).all(), seed
    assert path_count > 20


def test_implication_path_includes_links_and_rules():
    rules = (
        PEOPLE_FEATURES
        + 'clusters 3\nsame(x, y) if household(x) = household(y)\nmust_link("bo", "cy")\ndifferent("di", "jo")'
    )
    joined = explain_rows(rules, "ann", "di")
    assert joined.is_same_cluster and joined.is_forced
    assert [step.line for step in joined.implication_path] == [3, 4, 3]
    assert "h1" in joined.implication_path[0].description
    separated = explain_rows(rules, "ann", "ida")
    assert separated.is_same_cluster is False and separated.is_forced
    assert [step.line for step in separated.implication_path] == [3, 4, 3, 5, 3]


def test_anchor_path_cites_the_label_rule():
    [row_explanation] = explain_rows(
        PEOPLE_FEATURES + 'clusters 3\nlabel(x, "old") if age(x) > 60', "jo"
    ).row_explanations
    assert (row_explanation.cluster, [effect.line for effect in row_explanation.anchor_path]) == ("old", [3])


@pytest.mark.parametrize(
    "statements",
    [
        'must_link("c", "d") weight 0.5\ncannot_link("c", "a") soft\nseed "0": "a", "b", "c" soft',
        "same(x, y) if t(x) = t(y) weight 2\ndifferent(x, y) if t(x) != t(y) soft",
        "sum(load) <= 7 soft\nshare(x if t(x) = 'x') 30%..60% soft",
        "rows weighted by load",
        "minimize medoids",
        "minimize diameter",
        "maximize split",
    ],
)
def test_move_cost_equals_the_change_in_objective(statements):
    rules, labels = f"clusters 3\n{LINE_FEATURES}{statements}", [0, 0, 0, 1, 1, 1, 2]
    before = clp.score(LINE_DATA, rules, labels)
    moves = explain_rows(rules, "c", data=LINE_DATA, clusters=labels).row_explanations[0].moves
    assert len(moves) == 2
    for move in moves:
        after = clp.score(LINE_DATA, rules, [0, 0, int(move.cluster), 1, 1, 1, 2])
        assert move.cost == pytest.approx((after.objective - before.objective) * (-1 if "split" in statements else 1))
        assert sum(effect.cost for effect in move.effects) == pytest.approx(after.penalty - before.penalty)


def test_hard_limit_forbids_a_move():
    explanation = explain_rows(
        f"clusters 3\n{LINE_FEATURES}sum(load) <= 9", "c", data=LINE_DATA, clusters=[0, 0, 0, 1, 1, 1, 2]
    )
    blocked = next(move for move in explanation.row_explanations[0].moves if move.cluster == "1")
    assert (blocked.is_allowed, blocked.cost) == (False, None)
    assert [(effect.line, effect.description) for effect in blocked.effects] == [
        (4, "would put `1` over `sum(load) <= 9`, at 10")
    ]


def test_external_clustering_may_violate_an_implication_path():
    explanation = explain_rows(
        f'clusters 3\n{LINE_FEATURES}must_link("a", "g")', "a", "g", data=LINE_DATA, clusters=[0, 0, 0, 1, 1, 1, 2]
    )
    assert (explanation.is_same_cluster, explanation.is_forced) == (False, False)
    assert "violates these hard constraints" in str(explanation)
    assert "would leave its cluster empty" in str(explanation)


def test_outlier_is_explained_by_the_cost_of_assigning_it():
    explanation = explain_rows(f"clusters 2\n{LINE_FEATURES}outliers 1", "g", "a", data=LINE_DATA)
    outlier, inlier = explanation.row_explanations
    assert (outlier.cluster, inlier.cluster, explanation.is_same_cluster) == (None, "0", False)
    assert outlier.moves[0].cost == pytest.approx(3 / 4 * (30 - 0.7 / 3) ** 2)
    assert "`g` is unassigned as an outlier" in str(explanation)


def test_moves_create_and_remove_clusters_when_the_count_is_free():
    rules = f"clusters any within 2\n{LINE_FEATURES}"
    singleton, member = explain_rows(rules, "g", "f", data=LINE_DATA).row_explanations
    assert singleton.moves[0].cost == pytest.approx(3 / 4 * (30 - 15.7 / 3) ** 2 - 2)
    assert member.moves[-1].cluster is None
    assert member.moves[-1].cost == pytest.approx(2 - 3 / 2 * (5.4 - 15.7 / 3) ** 2)


def test_text_feature_contribution_lists_the_discriminative_terms():
    notes = ["oak pine fir", "oak pine elm", "pine fir elm", "cod eel ray", "cod ray oak", "eel ray cod"]
    [row_explanation] = explain_rows("clusters 2\nfeatures text(note)", 4, data={"note": notes}).row_explanations
    [feature_contribution] = row_explanation.feature_contributions
    assert (set(feature_contribution.current_center.split(", ")), feature_contribution.other_center) == (
        {"cod", "ray"},
        "oak",
    )
    assert feature_contribution.contribution == pytest.approx(
        row_explanation.moves[0].distance ** 2 - row_explanation.distance**2, rel=1e-5
    )


def test_feature_contributions_add_up_under_a_learned_metric():
    rng, truth = np.random.default_rng(0), np.arange(60) % 2
    table = {"signal": 5 * truth + rng.normal(size=60), "noise": rng.normal(size=60)}
    rules = "clusters 2\ndistance diagonal"
    [row_explanation] = explain_rows(
        rules, 0, data=table, must_link=[(row, row + 2) for row in range(2, 50)]
    ).row_explanations
    assert row_explanation.feature_contributions[0].feature == "signal"
    margin = row_explanation.moves[0].distance ** 2 - row_explanation.distance**2
    assert sum(
        feature_contribution.contribution for feature_contribution in row_explanation.feature_contributions
    ) == pytest.approx(margin, rel=1e-5)


def test_why_command_output_and_exit_codes(tmp_path, capfd):
    rules, clusters, json_path = (tmp_path / name for name in ("rules.clp", "clusters.csv", "why.json"))
    rules.write_text(PEOPLE_FEATURES + 'clusters 3\ncannot_link("ann", "bo") weight 0.1')
    files = [str(PEOPLE_CSV), str(rules)]
    assert main(["solve", *files, "-o", str(clusters), "--method", "search"]) == 0
    assert main(["why", *files, "ann", "bo", "--method", "search"]) == 0
    solver_output = capfd.readouterr().out
    assert main(["why", *files, "ann", "bo", "--clusters", str(clusters), "--json", str(json_path)]) == 0
    assert capfd.readouterr().out == solver_output
    document = json.loads(json_path.read_text())
    assert (document["together"], document["forced"]) == (True, False)
    assert document["standings"][0]["moves"][0]["reasons"][0]["cost"] == pytest.approx(-0.1 * document["unit"])
    assert main(["why", *files, "ann", "--clusters", str(clusters), "--json", str(clusters)]) == 2
    rules.write_text(PEOPLE_FEATURES + 'clusters 3\ncannot_link("ann", "bo")\nmust_link("ann", "bo")')
    assert main(["why", *files, "ann"]) == 3
