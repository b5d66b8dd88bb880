"""`order` statements."""

import itertools
import operator

import pytest

import clp
from clp.diagnostics.errors import InputError
from clp.grounding.ground_program import ground_program
from clp.grounding.saved_label_rules import ground_label_rules
from clp.prediction.serialization import serialize_model
from clp.report.result_text import format_feature_lines
from clp.syntax.program_loader import parse_text
from clp.tables.readers import to_table
from tests.support.small_problems import list_constrained_pairs

LEVELS = ["Bronze", "Silver", "Gold", "Platinum"]
ORDER = 'order tier: "Bronze", "Silver", "Gold", "Platinum"\n'
DATA = {"tier": [*LEVELS, None, "Silver"], "spend": [1, 2, 8, 9, 5, 3]}
OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_job(rules, data=DATA):
    return ground_program(parse_text(rules), to_table(data), k=2)


def get_matching_rows(condition, header=ORDER, data=DATA):
    return build_job(
        f'features spend\n{header}\nlabel(x, "vip") if {condition}', data
    ).problem.label_constraints.rows.tolist()


def get_error(function, *arguments):
    with pytest.raises(InputError) as raised:
        function(*arguments)
    return raised.value.diagnostic


@pytest.mark.parametrize("symbol", OPERATORS)
def test_comparisons_use_ranks(symbol):
    ranks = {row: LEVELS.index(tier) for row, tier in enumerate(DATA["tier"]) if tier}
    compare = OPERATORS[symbol]
    assert get_matching_rows(f'tier(x) {symbol} "Gold"') == [row for row in ranks if compare(ranks[row], 2)]
    assert get_matching_rows(f'not "Gold" {symbol} tier(x)') == [row for row in ranks if not compare(2, ranks[row])]
    job = build_job(f"{ORDER}same(x, y) if tier(x) {symbol} tier(y) and spend(x) < spend(y)")
    expected = {
        frozenset((a, b))
        for a, b in itertools.permutations(ranks, 2)
        if compare(ranks[a], ranks[b]) and DATA["spend"][a] < DATA["spend"][b]
    }
    assert {frozenset(pair[:2]) for pair in list_constrained_pairs(job.problem)} == expected


@pytest.mark.parametrize(
    "condition",
    ['tier(x) >= "Gold"', '"gold" < tier(x)', 'lower(tier(x)) >= "gold"', "tier(x) > tier(z)", "tier(x) > tier(1)"],
)
def test_text_ordered_against_its_own_value_requires_order(condition):
    error = get_error(get_matching_rows, condition, "")
    assert error.code == "E253"
    assert ORDER.strip() in error.help and "order tier alphabetical" in error.help


def test_alphabetical_order_compares_code_points():
    assert get_matching_rows('tier(x) >= "Gold"', "order TIER alphabetical") == [1, 2, 3, 5]
    assert get_matching_rows('tier(x) >= "P"', "") == [1, 3, 5]


def test_ids_and_fixed_width_times_need_no_order():
    data = {"id": ["b", "a", "c"], "start": ["09:30", "10:00", "08:15"], "spend": [1, 2, 3]}
    assert get_matching_rows("id(x) < id(z)", "", data) == [0, 1]
    assert get_matching_rows('start(x) >= "09:30"', "", data) == [0, 1]
    assert (
        get_error(get_matching_rows, 'start(x) >= "9:30"', "", data | {"start": ["9:30", "10:00", "8:15"]}).code
        == "E253"
    )


@pytest.mark.parametrize(
    ("cells", "levels", "threshold"),
    [(["None", "1", "2", "3+"], '"None", 1, 2, "3+"', "2"), ([4.0, 3.0, 2.0, 1.0], "4, 3, 2, 1", "2")],
)
def test_levels_can_be_numbers_or_missing_markers(cells, levels, threshold):
    data = {"tier": cells, "spend": [1, 2, 3, 4]}
    assert get_matching_rows(f"tier(x) < {threshold}", f"order tier: {levels}", data) == [0, 1]
    assert get_matching_rows(f"tier(x) not in ({threshold})", f"order tier: {levels}", data) == [0, 1, 3]


def test_order_applies_to_relation_columns(tmp_path):
    (tmp_path / "cards.csv").write_text("owner,card\n0,Silver\n1,Platinum\n3,Gold\n")
    relation = 'relation holds from "cards.csv"\n'
    assert get_error(get_matching_rows, 'holds(x, c) and c >= "Gold"', relation).code == "E253"
    assert get_matching_rows('holds(x, c) and c >= "Gold"', relation + ORDER.replace("tier", "card")) == [1, 3]
    assert get_matching_rows("holds(x, c) and c > tier(x)", relation + ORDER) == [0, 1]


@pytest.mark.parametrize(
    ("header", "condition", "expected_code"),
    [
        (ORDER + "order Tier alphabetical", "x = x", "E200"),
        ('order teir: "a"', "x = x", "E420"),
        ('order tier: "Gold", ""', "x = x", "E235"),
        ('order tier: "Bronze", "Gold"', "x = x", "E236"),
        (ORDER, 'tier(x) = "Iron"', "E254"),
        (ORDER, "tier(x) > 1", "E254"),
        (ORDER, 'lower(tier(x)) > "gold"', "E254"),
        (ORDER + "order spend alphabetical", "tier(x) > spend(x)", "E254"),
    ],
)
def test_invalid_orders_are_rejected(header, condition, expected_code):
    assert get_error(get_matching_rows, condition, header).code == expected_code


@pytest.mark.parametrize("name", ["order", "symmetric", "alphabetical"])
def test_keywords_remain_valid_names(name, tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b\n0,1\n")
    data = {name: ["b", "a", "b"], "spend": [1, 2, 3]}
    header = f"features {name},\n{name}_2\norder {name} alphabetical"
    assert get_matching_rows(f'spend(x) > 0 and\n{name}(x) > "a"', header, data | {f"{name}_2": [1, 2, 3]}) == [0, 2]
    assert get_matching_rows(f"{name}(x, _)", f'relation {name} from "pairs.csv"') == [0]


def test_saved_rules_keep_their_order():
    saved_rules = build_job(f'{ORDER}label(x, "vip") if tier(x) >= "Gold"').label_rules
    assert ground_label_rules(saved_rules, ["vip"], to_table({"tier": ["Silver", "Platinum"]})).rows.tolist() == [1]


def test_version_1_saved_rules_compare_code_points():
    saved_rules = 'label(x, "vip") if tier(x) >= "Gold"\n'
    assert ground_label_rules(saved_rules, ["vip"], to_table(DATA)).rows.tolist() == [1, 2, 3, 5]


@pytest.mark.parametrize("features", ["", "features tier, spend", "features `t*`, spend"])
def test_ordered_feature_is_its_standardized_rank(features):
    job = build_job(ORDER + features)
    expected = build_job("", DATA | {"tier": [0, 1, 2, 3, None, 1]}).problem.points
    assert job.problem.points[:, job.features.names.index("tier")] == pytest.approx(expected[:, 0])
    assert job.features.encoding.describe_center(job.problem.points[2])["tier"] == "Gold"


def test_ordered_column_with_unique_values_is_a_default_feature():
    assert build_job(ORDER, {"tier": LEVELS, "spend": [1, 2, 8, 9]}).features.names == ("tier", "spend")


@pytest.mark.parametrize("rules", [ORDER + "features category(tier)", "order tier alphabetical\nfeatures tier"])
def test_category_and_alphabetical_order_keep_the_feature_categorical(rules):
    assert build_job(rules).features.fitted_features[0].kind == "category"


def test_saved_model_predicts_with_ranks(tmp_path):
    data = {"tier": ["Bronze", "Bronze", "Platinum", "Platinum"]}
    result = clp.solve(data, ORDER + "clusters 2", method="search")
    (tmp_path / "model.json").write_text(serialize_model(result))
    assert clp.predict("model.json", {"tier": ["Gold", "Silver"]}).labels.tolist() == result.labels[[2, 0]].tolist()
    assert get_error(clp.predict, "model.json", {"tier": ["Iron"]}).code == "E236"
    assert "ordinals" in "\n".join(format_feature_lines(result.job))
