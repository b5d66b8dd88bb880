"""Seeded tiny programs that mix all kinds of statement. Each statement comes with its meaning, for the oracle."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from tests.support.program_oracle import Labelings, OracleStatement, TinyProgram

OBJECTIVE_SETTINGS = {
    "variance": [],
    "penalty": [],
    "medoids": ["minimize medoids"],
    "diversity": ["maximize variance"],
    "diameter": ["minimize diameter"],
    "split": ["maximize split"],
}


@dataclass
class GeneratorState:
    rng: np.random.Generator
    data: dict
    labelings: Labelings
    names: tuple
    is_k_free: bool
    objective: str
    table: dict  # the columns of `clusters from`; empty without it
    centers: np.ndarray  # per cluster; NaN if it is free
    files: dict = field(default_factory=dict)
    settings: list = field(default_factory=list)
    is_hard: bool = True  # of the statement that is being generated

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def sample_rows(self, count):
        """Return `count` different row indices and their quoted ids."""
        rows = self.rng.choice(len(self.data["id"]), count, replace=False).tolist()
        return rows, [f'"{self.data["id"][row]}"' for row in rows]

    def get_column(self, name):
        return np.array(self.data[name])

    @property
    def points(self):
        return np.column_stack([self.data["u"], self.data["v"]])

    def mark_protected_outliers(self, rows):
        """Return the labelings in which one of `rows` is an outlier, if a hard link or label forbids that."""
        return self.labelings.is_outlier[:, rows].any(axis=1) & self.is_hard


def generate_link(state):
    rows, ids = state.sample_rows(2)
    is_must_link = state.rng.random() < 0.4
    is_violated = state.labelings.is_same[:, rows[0], rows[1]] != is_must_link
    text = f"{'must' if is_must_link else 'cannot'}_link({', '.join(ids)})"
    return OracleStatement(text, 1.0 * (is_violated | state.mark_protected_outliers(rows)))


def generate_pair_rule(state):
    is_must_link = state.rng.random() < 0.4
    team = state.get_column("team")
    is_pair = (team[:, None] == team) & ~np.eye(len(team), dtype=bool)
    partner_counts = np.maximum(is_pair.sum(axis=1), 1)
    amounts = ((state.labelings.is_same != is_must_link) * is_pair / partner_counts).sum(axis=(1, 2)) / 2
    text = f"{'same' if is_must_link else 'different'}(x, y) if team(x) = team(y)"
    amounts += state.mark_protected_outliers(is_pair.any(axis=1)) & is_must_link
    return OracleStatement(text, amounts, is_protecting=is_must_link)


def generate_label(state, cluster=None):
    """Return a seed for `cluster` if it is given, and else a negative label."""
    is_positive = cluster is not None
    if not state.names:
        return generate_link(state)
    cluster = cluster if is_positive else state.rng.integers(len(state.names))
    rows, (row_id,) = state.sample_rows(1)
    name = state.names[cluster]
    is_violated = (state.labelings.labels[:, rows[0]] == cluster) != is_positive
    text = f'seed "{name}": {row_id}' if is_positive else f'not label({row_id}, "{name}")'
    return OracleStatement(text, 1.0 * (is_violated | state.mark_protected_outliers(rows)))


def compute_measure(state, row_mask, kind):
    """Return the text of a measure, and its totals, divisors and step per cluster among the rows `row_mask`."""
    membership = state.labelings.membership * row_mask
    load, is_flagged, team = state.get_column("load"), state.get_column("flag") == 1, state.get_column("team")
    sizes, ones = membership.sum(axis=2), np.ones(membership.shape[:2])
    step = load[row_mask].mean()
    distinct_counts = sum(membership[:, :, team == value].any(axis=2).astype(int) for value in set(team))
    return {
        "size": ("size", sizes, ones, 1),
        "count": ("count(x if flag(x) = 1)", membership @ is_flagged, ones, 1),
        "sum": ("sum(load)", membership @ load, ones, step),
        "mean": ("mean(load)", membership @ load, sizes, step),
        "share": ("share(x if flag(x) = 1)", membership @ is_flagged, sizes, 1),
        "distinct": ("distinct(team)", distinct_counts, ones, 1),
    }[kind]


def generate_clause(state):
    """Return the text of a one-sided limit, and a function from a row mask to each cluster's violation."""
    kind = state.choose("size", "size", "count", "sum", "mean", "share", "distinct")
    operator = state.choose("<=", ">=", *["!="] * (kind in ("size", "count", "distinct")))
    is_upper = operator == "<="
    bound = {
        "size": state.choose(2, 3, 4) if is_upper else state.choose(1, 2, 2, 3),
        "count": state.choose(1, 1, 2),
        "sum": state.choose(7, 9, 12) if is_upper else state.choose(3, 5, 7),
        "mean": state.choose(3, 3.5, 4) if is_upper else state.choose(2, 2.5, 3),
        "share": state.choose(0.5, 0.75) if is_upper else state.choose(0.25, 0.5),
        "distinct": state.choose(1, 2, 2),
    }[kind]

    def compute_violations(row_mask):
        _, totals, divisors, step = compute_measure(state, row_mask, kind)
        if operator == "!=":
            return 1.0 * (totals == bound)
        return np.maximum((totals - bound * divisors) * (1 if is_upper else -1), 0) / step

    subject = compute_measure(state, np.ones(len(state.data["id"]), bool), kind)[0]
    return f"{subject} {operator} {bound}", compute_violations


def generate_strata(state):
    """Return an optional `per` suffix and the row masks for which a limit then holds."""
    side = state.get_column("side")
    if state.rng.random() < 0.2:
        return " per side", [side == value for value in sorted(set(side))]
    return "", [np.ones(len(side), bool)]


def generate_limit(state):
    clauses = [generate_clause(state) for _ in range(state.choose(1, 1, 1, 2))]
    suffix, row_masks = generate_strata(state)
    cluster_mask = state.labelings.is_used
    if state.names and state.rng.random() < 0.4:
        cluster = state.rng.integers(len(state.names))
        suffix += f' in "{state.names[cluster]}"'
        cluster_mask = cluster_mask & (np.arange(cluster_mask.shape[1]) == cluster)
    violations = sum(np.min([compute(row_mask) for _, compute in clauses], axis=0) for row_mask in row_masks)
    text = " or ".join(text for text, _ in clauses) + suffix
    amounts = (violations * cluster_mask).sum(axis=1)
    return OracleStatement(text, amounts, is_single_fact=len(row_masks) == 1, is_protecting=False)


def generate_size_balance(state):
    sizes, ks = state.labelings.membership.sum(axis=2), state.labelings.ks[:, None]
    averages = sizes.sum(axis=1, keepdims=True) / ks
    violations = np.maximum(np.maximum(np.floor(averages) - sizes, sizes - np.ceil(averages)), 0)
    return OracleStatement("size balanced", (violations * state.labelings.is_used).sum(axis=1))


def generate_balance(state):
    kind = "mean" if state.is_k_free else state.choose("size", "sum", "mean")
    if kind == "size":
        return generate_size_balance(state)
    load, labelings = state.get_column("load"), state.labelings
    subject, totals, divisors, step = compute_measure(state, np.ones(len(load), bool), kind)
    tolerance = state.choose(0.5, 1, 2)
    centers = load.mean() if kind == "mean" else load.sum() / labelings.ks[:, None]
    violations = np.maximum(np.abs(totals - centers * divisors) - tolerance * divisors, 0) / step
    amounts = (violations * labelings.is_used).sum(axis=1)
    return OracleStatement(f"{subject} balanced within {tolerance}", amounts, is_single_fact=False)


def generate_spread(state):
    suffix, row_masks = generate_strata(state)
    is_upper, bound = state.choose((True, 1), (True, 2), (False, 2), (False, 3))
    is_flagged = state.get_column("flag") == 1
    counts = [((state.labelings.membership @ (is_flagged & row_mask)) > 0).sum(axis=1) for row_mask in row_masks]
    amounts = sum(np.maximum(count - bound if is_upper else bound - count, 0) for count in counts)
    return OracleStatement(f"clusters(x if flag(x) = 1) {'<=' if is_upper else '>='} {bound}{suffix}", 1.0 * amounts)


def generate_revision(state):
    """Return a limit on the moves from a previous assignment, or a price on each."""
    if not state.names or "previous.csv" in state.files:
        return generate_limit(state)
    rows, _ = state.sample_rows(len(state.data["id"]) - 1)
    clusters = np.arange(len(rows)) % len(state.names)
    lines = [f"{state.data['id'][row]},{state.names[cluster]}\n" for row, cluster in zip(rows, clusters, strict=True)]
    state.files["previous.csv"] = "id,cluster\n" + "".join(lines)
    move_counts = (state.labelings.labels[:, rows] != clusters).sum(axis=1)
    if not state.is_hard and state.rng.random() < 0.5:
        return OracleStatement('previous from "previous.csv"', 1.0 * move_counts)
    state.settings.append('previous from "previous.csv"')
    max_moves = state.choose(1, 2, 3)
    return OracleStatement(f"moves <= {max_moves}", 1.0 * np.maximum(move_counts - max_moves, 0))


def generate_scores(state):
    if state.is_hard or "scores.csv" in state.files:
        return generate_link(state)
    pairs = np.column_stack(np.triu_indices(len(state.data["id"]), 1))
    pairs = pairs[state.rng.permutation(len(pairs))[:6]]
    probabilities = state.rng.choice([0.05, 0.2, 0.4, 0.7, 0.9, 0.99], len(pairs))
    lines = [f"r{a},r{b},{probability}\n" for (a, b), probability in zip(pairs, probabilities, strict=True)]
    state.files["scores.csv"] = "a,b,probability\n" + "".join(lines)
    weights = np.log(probabilities / (1 - probabilities)) / math.log(9)
    amounts = (state.labelings.is_same[:, *pairs.T] != (weights > 0)) @ np.abs(weights)
    return OracleStatement('scores from "scores.csv"', amounts, weight=1, takes_weight=False)


def generate_row_count(state):
    """Return a `for each` over filters, keys or a comparison, whose subjects may depend on the clustering."""
    load, team, is_flagged = state.get_column("load"), state.get_column("team"), state.get_column("flag") == 1
    condition, is_match = state.choose(
        ("flag(y) = 1", is_flagged[None, :]),
        ("team(x) = team(y)", team[:, None] == team),
        ("team(x) != team(y)", team[:, None] != team),
        ("load(y) >= load(x)", load >= load[:, None]),
    )
    literal = state.choose("same", "same", "different")
    counts = ((state.labelings.is_same == (literal == "same")) & is_match & ~np.eye(len(load), dtype=bool)).sum(axis=2)
    subject_options = [("", True), (" if flag(x) = 0", ~is_flagged)]
    subject_options += [(f' if label(x, "{name}")', state.labelings.labels == 0) for name in state.names[:1]]
    subject_text, is_subject = state.choose(*subject_options)
    bounds, lower, upper = state.choose((">= 1", 1, math.inf), ("<= 1", 0, 1), ("1..2", 1, 2))
    amounts = 1.0 * np.maximum(np.maximum(lower - counts, counts - upper), 0) * is_subject
    text = f"for each x{subject_text}: count(y if {condition} and {literal}(x, y)) {bounds}"
    return OracleStatement(
        text, amounts.sum(axis=1), amounts_by_row=dict(zip(state.data["id"], amounts.T, strict=True))
    )


def generate_cluster_rule(state):
    """Return alternatives between named rows, or a rule whose condition reads the clustering."""
    (a, b, c), ids = state.sample_rows(3)
    is_same = state.labelings.is_same
    if state.names and state.rng.random() < 0.6:
        team, is_inside, name = state.get_column("team"), state.labelings.labels == 0, state.names[0]
        amounts = 1.0 * ((is_inside @ (team[:, None] == team)) & ~is_inside)
        text = f'label(y, "{name}") if label(x, "{name}") and team(x) = team(y)'
        amounts_by_row = dict(zip(state.data["id"], amounts.T, strict=True))
        return OracleStatement(text, amounts.sum(axis=1), amounts_by_row=amounts_by_row)
    first, second = f"({ids[0]}, {ids[1]})", f"({ids[0]}, {ids[2]})"
    text, is_violated = state.choose(
        (f"same{first} or same{second}", ~is_same[:, a, b] & ~is_same[:, a, c]),
        (f"different{first} or same{second}", is_same[:, a, b] & ~is_same[:, a, c]),
        (f"different{first} if same{second}", is_same[:, a, b] & is_same[:, a, c]),
    )
    return OracleStatement(text, 1.0 * is_violated)


def generate_extent(state):
    if state.objective == "penalty":
        return generate_limit(state)
    if state.rng.random() < 0.4:
        bound = state.choose(1.55, 2.55, 3.55)
        is_distant = np.linalg.norm(state.points[:, None] - state.points, axis=2) > bound
        return OracleStatement(f"diameter <= {bound}", (state.labelings.is_same & is_distant).sum(axis=(1, 2)) / 2)
    bound = state.choose(1.0371, 1.5371, 2.0371)
    counts = measure_clusters(state.labelings, state.points, state.centers, state.objective == "medoids", bound)[1]
    return OracleStatement(f"radius <= {bound}", 1.0 * counts)


def generate_attribute_rule(state):
    """Return a limit whose bound is a cluster attribute, or a `label` rule over all clusters."""
    if not state.table:
        return generate_extent(state)
    labelings, table = state.labelings, state.table
    if state.rng.random() < 0.3:
        is_warm = np.append(np.array(table["cold"]) == 0, False)
        is_flagged = state.get_column("flag") == 1
        amounts = is_warm[labelings.labels] @ (1.0 * is_flagged) + (
            state.mark_protected_outliers(is_flagged) & is_warm.any()
        )
        return OracleStatement("not label(x, c) if flag(x) = 1 and cold(c) = 0", amounts)
    kind, operator, attribute = state.choose(("size", "<=", "seats"), ("sum", "<=", "max_load"), ("size", ">=", "crew"))
    subject, totals, _, step = compute_measure(state, np.ones(len(state.data["id"]), bool), kind)
    violations = np.maximum((totals - table[attribute]) * (1 if operator == "<=" else -1), 0) / step
    amounts = (violations * labelings.is_used).sum(axis=1)
    return OracleStatement(f"{subject} {operator} {attribute}(cluster)", amounts, is_single_fact=False)


STATEMENT_GENERATORS = (
    generate_extent,
    generate_attribute_rule,
    generate_link,
    generate_link,
    generate_pair_rule,
    generate_label,
    generate_limit,
    generate_limit,
    generate_limit,
    generate_balance,
    generate_spread,
    generate_revision,
    generate_scores,
    generate_row_count,
    generate_row_count,
    generate_cluster_rule,
)


def measure_clusters(labelings, points, centers, has_medoids, radius=math.inf):
    """Return each labeling's cost around its centers, and its number of rows beyond `radius` of them."""
    row_count = len(points)
    costs, counts = np.zeros((2, len(centers), 2**row_count))
    for subset in range(1, 2**row_count):
        members = points[subset >> np.arange(row_count) & 1 == 1]
        for cluster, center in enumerate(centers):
            sites = center[None] if not np.isnan(center[0]) else members if has_medoids else members.mean(axis=0)[None]
            distances = np.linalg.norm(sites[:, None] - members, axis=2)
            sums = (distances if has_medoids else distances**2).sum(axis=1)
            costs[cluster, subset] = sums.min()
            counts[cluster, subset] = (distances[sums <= sums.min() + 1e-9] > radius).sum(axis=1).min()
    cells = np.arange(len(centers)), labelings.membership @ 2 ** np.arange(row_count)
    return costs[cells].sum(axis=1), counts[cells].sum(axis=1)


def compute_geometric_losses(objective, labelings, points, centers):
    """Return the objective of each labeling without penalties, negated if it is maximized."""
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    is_same = labelings.is_same
    if not np.isnan(centers).all():
        return measure_clusters(labelings, points, centers, objective == "medoids")[0]
    if objective in ("variance", "diversity"):
        sse = ((is_same * distances**2).sum(axis=2) / np.maximum(is_same.sum(axis=2), 1)).sum(axis=1) / 2
        return sse if objective == "variance" else -sse
    if objective == "medoids":
        sums = np.where(labelings.membership, (is_same * distances).sum(axis=2)[:, None], math.inf).min(axis=2)
        return np.where(labelings.is_used, sums, 0).sum(axis=1)
    if objective == "diameter":
        return (is_same * distances).max(axis=(1, 2))
    if objective == "split":
        is_excluded = is_same | labelings.is_outlier[:, :, None] | labelings.is_outlier[:, None, :]
        return -np.where(is_excluded, math.inf, distances).min(axis=(1, 2))
    return np.zeros(len(labelings))


def generate_data(rng, row_count):
    return {
        "id": [f"r{row}" for row in range(row_count)],
        "u": (rng.integers(40, size=row_count) / 10).tolist(),
        "v": (rng.permutation(40)[:row_count] / 10).tolist(),
        "load": rng.integers(1, 6, row_count).tolist(),
        "flag": rng.permutation(np.arange(row_count) < rng.integers(2, row_count)).astype(int).tolist(),
        "team": [f"t{value}" for value in rng.permutation([0, 0, 1, *rng.integers(4, size=row_count - 3)])],
        "side": [f"s{value}" for value in rng.permutation(np.arange(row_count) % 2)],
    }


def generate_cluster_table(rng, k):
    """Return the columns of a table of `k` clusters, in which the first has a center and the others may."""
    is_blank = (rng.random(k) < 0.25) & (np.arange(k) > 0)
    return {
        "name": list("abc"[:k]),
        "u": np.where(is_blank, np.nan, rng.integers(40, size=k) / 10).tolist(),
        "v": (rng.integers(40, size=k) / 10).tolist(),
        "seats": rng.integers(2, 6, k).tolist(),
        "crew": rng.integers(1, 4, k).tolist(),
        "max_load": rng.integers(6, 16, k).tolist(),
        "cold": rng.permutation(np.arange(k) % 2).tolist(),
        "cost": rng.choice([1, 1.5, 2, 4], k).tolist(),
    }


def generate_cluster_settings(rng, objective):
    """Return a way to state the clusters, and a count objective or None."""
    modes = {"fixed": 0.45, "table": 0.3, "free": 0.15, "range": 0.1}
    mode = str(rng.choice(list(modes), p=list(modes.values())))
    if objective not in ("variance", "penalty") and mode != "table":
        mode = "fixed"
    count_objectives = {
        "fixed": [None],
        "free": [None, None, None, "minimize clusters", "maximize clusters"],
        "range": [None, None, "minimize clusters", "maximize clusters"],
        "table": [None, None, None, "minimize clusters", "minimize clusters by cost", "maximize clusters"],
    }["fixed" if objective == "split" else mode]
    return mode, count_objectives[rng.integers(len(count_objectives))]


def generate_program(seed, required_generators=()):
    """Return a program of 4 to 7 rows and 1 to 5 constraints besides its seeds, which may be infeasible."""
    rng = np.random.default_rng(seed)
    objective = str(rng.choice(list(OBJECTIVE_SETTINGS), p=[0.35, 0.3, 0.13, 0.09, 0.08, 0.05]))
    mode, count_objective = generate_cluster_settings(rng, objective)
    row_count, k = int(rng.integers(4, 6 if mode == "free" else 8)), int(rng.integers(2, 4))
    data = generate_data(rng, row_count)
    table = generate_cluster_table(rng, k) if mode == "table" else {}
    seed_count = rng.choice([0, 0, 1, 2]) * (mode != "range")
    names = tuple(table["name"]) if table else ("a", "b")[:seed_count]
    max_outliers = int(rng.random() < 0.15)
    threshold = float(rng.choice([1, 2, 3])) * (mode == "free" and objective == "variance" and not count_objective)
    cluster_setting, cluster_counts = {
        "fixed": (f"clusters {k}", [k]),
        "table": ('clusters from "clusters.csv"', range(1 if count_objective else k, k + 1)),
        "range": ("clusters 2..3", [2, 3]),
        "free": (f"clusters any{f' within {threshold}' if threshold else ''}", range(1, row_count + 1)),
    }[mode]
    settings = [] if mode == "free" and count_objective else [cluster_setting]
    settings += [*filter(None, [count_objective]), *OBJECTIVE_SETTINGS[objective], *["outliers 1"] * max_outliers]
    settings += (
        ["features none"] if objective == "penalty" else ["features u, v", "scale none", "distance euclidean", "unit 1"]
    )
    centers = np.full((max(cluster_counts), 2), np.nan)
    if table and objective in ("variance", "medoids") and rng.random() < 0.6:
        centers = np.column_stack([table["u"], table["v"]])
        settings.append("centers fixed")
    labelings = Labelings(row_count, cluster_counts, len(names), max_outliers, bool(table and count_objective))
    is_k_free = mode == "free" and not count_objective
    state = GeneratorState(rng, data, labelings, names, is_k_free, objective, table, centers)
    if table:
        lines = [table, *zip(*table.values(), strict=True)]
        state.files["clusters.csv"] = "".join(",".join(map(str, line)) + "\n" for line in lines).replace("nan", "")

    generators = [functools.partial(generate_label, cluster=cluster) for cluster in range(seed_count)]
    generators += [generate_attribute_rule] * bool(table and rng.random() < 0.7)
    generators += required_generators
    generators += [state.choose(*STATEMENT_GENERATORS) for _ in range(rng.integers(1, 5) - len(required_generators))]
    statements = []
    for generate_statement in generators:
        state.is_hard = objective in ("diameter", "split") or rng.random() < 0.6
        statement = generate_statement(state)
        is_weighted = statement.takes_weight and not state.is_hard
        statements.append(replace(statement, weight=state.choose(0.5, 1, 3)) if is_weighted else statement)
    if objective == "diversity":  # overrides the default balance
        amounts = np.zeros(len(labelings))
        statements.append(state.choose(generate_size_balance(state), OracleStatement("size >= 1", amounts)))
    losses = compute_geometric_losses(objective, labelings, state.points, centers) + labelings.ks * threshold**2 / 2
    count_costs = {
        None: None,
        "minimize clusters": 1.0 * labelings.ks,
        "maximize clusters": -1.0 * labelings.ks,
        "minimize clusters by cost": labelings.is_used @ table["cost"] if table else None,
    }[count_objective]
    return TinyProgram(
        data,
        settings + state.settings,
        statements,
        labelings,
        names,
        losses,
        is_maximized=objective in ("diversity", "split"),
        files=state.files,
        count_costs=count_costs,
        is_k_selected=mode == "range" and objective != "penalty" and not count_objective,
    )
