"""Generated schools with three wishes per pupil, in which a planted assignment satisfies every hard statement."""

from typing import NamedTuple

import numpy as np
import polars as pl

CLASS_SIZE = 25
RULES = """features none
size balanced
count(x if girl(x)) 12..13
count(x if support(x)) <= 3
cannot_link from "apart.csv"
must_link from "wishes.csv" soft
relation wish from "wishes.csv"
for each x: count(y if wish(x, y) and same(x, y)) >= 1
"""


class School(NamedTuple):
    pupils: pl.DataFrame
    wishes: np.ndarray  # (pupils, 3)
    separated_pairs: np.ndarray  # (pairs, 2)
    planted_labels: np.ndarray


def generate_school(seed, class_count):
    """Return a school in which one wish of each pupil is for a planted classmate, and two are for any other pupils."""
    rng = np.random.default_rng(seed)
    pupil_count = class_count * CLASS_SIZE
    labels, seats = np.divmod(rng.permutation(pupil_count), CLASS_SIZE)
    wishes = np.empty((pupil_count, 3), int)
    for pupil in range(pupil_count):
        others = np.delete(np.arange(pupil_count), pupil)
        friend = rng.choice(others[labels[others] == labels[pupil]])
        wishes[pupil] = rng.permutation([friend, *rng.choice(others[others != friend], 2, replace=False)])
    pairs = rng.integers(pupil_count, size=(pupil_count // 6, 2))
    pupils = pl.DataFrame({"girl": seats < 12 + labels % 2, "support": seats % 9 == 0})
    return School(pupils, wishes, pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]], labels)


def write_school(school, directory):
    """Write the program of `school` and its tables to `directory`, and return the program's path."""
    wishes = {"a": np.arange(len(school.wishes)).repeat(3), "b": school.wishes.ravel()}
    pl.DataFrame(wishes).write_csv(directory / "wishes.csv")
    pl.DataFrame(school.separated_pairs, ["a", "b"], orient="row").write_csv(directory / "apart.csv")
    (directory / "rules.clp").write_text(f"clusters {len(school.wishes) // CLASS_SIZE}\n{RULES}")
    return directory / "rules.clp"


def find_school_errors(school, labels):
    """Return the names of the hard requirements that `labels` violate."""
    girl_counts, support_counts = (np.bincount(labels, school.pupils[name].to_numpy()) for name in ("girl", "support"))
    is_satisfied = {
        "size": (np.bincount(labels) == CLASS_SIZE).all(),
        "girls": np.isin(girl_counts, (12, 13)).all(),
        "support": support_counts.max() <= 3,
        "apart": np.diff(labels[school.separated_pairs]).all(),
        "friend": (labels[school.wishes] == labels[:, None]).any(axis=1).all(),
    }
    return [name for name, holds in is_satisfied.items() if not holds]
