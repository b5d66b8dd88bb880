"""A synthetic table with a column for each form of rule, and the rules. Pair counts are linear in the row count."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

lazy from clp.grounding.ground_program import ground_program
lazy from clp.syntax.program_loader import parse_text
lazy from clp.tables.readers import to_table

K = 20

_GROUP_RULES = {
    "hard `same` on households": "same(x, y) if household(x) = household(y)",
    "soft `same` on 100 regions": "same(x, y) if region(x) = region(y) soft",
    "hard `different` in groups of 10": "different(x, y) if team(x) = team(y)",
    "soft `different` on unequal categories": "different(x, y) if category(x) != category(y) soft",
}
GROUP_PROGRAMS = {
    name: f"clusters {K}\nfeatures `f*`\nscale none\n{rules}"
    for name, rules in (_GROUP_RULES | {"all four": "\n".join(_GROUP_RULES.values())}).items()
}
RULES_BY_FORM = _GROUP_RULES | {
    "two filters": "different(x, y) if f0(x) > 5 and f1(y) < -5 soft",
    "keys joined by `or`": "same(x, y) if household(x) = household(y) or region(x) = region(y) soft",
    "band": "same(x, y) if abs(start(x) - start(y)) < 5",
    "overlap": "different(x, y) if start(x) < end(y) and start(y) < end(x)",
    "radius": "features east, north\nsame(x, y) if distance(x, y) < 1 soft",
    "a shared witness": 'relation wrote from "FILE"\nsame(x, y) if wrote(x, p) and wrote(y, p) soft',
    "a label rule": 'label(x, "a") if household(x) = household(z) and f0(z) > 9',
    "limits": "size balanced\nsum(start) <= 6%\nshare(x if category(x) = 1) <= 50%",
}


def generate_people_table(row_count: int, seed: int = 0) -> pl.DataFrame:
    """Return 16-dimensional blobs that satisfy the hard rules, and the soft rules for 90% of rows.

    There are three households per ten rows. The band and overlap rules each match five pairs per row.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(row_count)
    truth, index_in_cluster = order % K, order // K
    centers = rng.uniform(-10, 10, (K, 16))
    noisy_labels = np.where(rng.random(row_count) < 0.9, truth, rng.integers(K, size=row_count))
    start = rng.integers(1024 * row_count, size=row_count) / 1024  # exact in binary, so that rounding affects no pair
    columns = {f"f{axis}": centers[truth, axis] + rng.normal(size=row_count) for axis in range(16)}
    columns |= {"household": index_in_cluster * 3 // 10 * K + truth, "team": order // 10}
    columns |= {"region": noisy_labels * 5 + rng.integers(5, size=row_count), "category": noisy_labels // 2}
    columns |= {"start": start, "end": start + rng.integers(1, 10 * 1024, size=row_count) / 1024}
    return pl.DataFrame(columns | {side: rng.uniform(0, row_count**0.5, row_count) for side in ("east", "north")})


def write_relation(row_count: int, directory: Path) -> Path:
    """Write an authorship relation with two papers per row and two authors per paper on average; return its path."""
    papers = np.random.default_rng(0).integers(row_count, size=2 * row_count)
    pl.DataFrame({"row": np.arange(2 * row_count) // 2, "paper": papers}).write_parquet(
        path := directory / f"{row_count}.parquet"
    )
    return path


def ground_rules(table: pl.DataFrame, rules: str) -> Any:
    """Return the grounded job. Uses one feature unless `rules` declares features, to isolate grounding time."""
    features = "" if "features" in rules else "features f0\n"
    return ground_program(parse_text(f"scale none\n{features}{rules}"), to_table(table), k=K)
