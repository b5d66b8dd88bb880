"""The search box for a row's id. Its index is compressed JSON in base64, so no id can be read as markup or code."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.report.html.markup import Markup, render_note, render_tag

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_INDEXED_ROWS = 250_000
_MAX_INDEX_BYTES = 2_000_000  # compressed
_INPUT_TAG = Markup('<input type="search" placeholder="Find a row by its id" aria-label="Row id" autocomplete="off">')


@cache
def read_search_script() -> Markup:
    """Return the page's only script, which is the same for every report."""
    return Markup(files(__package__).joinpath("search.js").read_text(encoding="utf-8"))


def format_script_hash() -> str:
    """Return the source expression with which a content security policy allows `read_search_script` alone."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(read_search_script().encode()).digest()).decode()}'"


def render_search_box(
    clustering: Clustering, colors: Sequence[str], positions: Float64Array | None, source_by_row: Mapping[int, str]
) -> Markup:
    """Return the search box. `positions` has each row's pixel in the first plot, or NaN; None without a plot."""
    ids = clustering.job.row_ids.to_array()
    row_count = min(len(clustering.labels), _MAX_INDEXED_ROWS)
    while True:
        clusters, labels = np.unique(clustering.labels[:row_count], return_inverse=True)
        pixels = np.empty((0, 2)) if positions is None else np.nan_to_num(positions[:row_count], nan=-1)
        names = [*clustering.names, None]
        index = {
            "ids": [str(row_id) for row_id in ids[:row_count]],
            "labels": labels.tolist(),
            "clusters": [(names[cluster], colors[cluster]) for cluster in clusters.tolist()],
            "pixels": np.rint(pixels.T).astype(np.int64).tolist(),
            "sources": {row: source for row, source in source_by_row.items() if row < row_count},
        }
        if len(compressed := zlib.compress(json.dumps(index, separators=(",", ":")).encode())) <= _MAX_INDEX_BYTES:
            break
        row_count = int(0.9 * row_count * _MAX_INDEX_BYTES / len(compressed))
    note = None
    if row_count < len(clustering.labels):
        note = render_note(f"The search covers the first {row_count:,} of the {len(clustering.labels):,} rows.")
    matches = render_tag("div", class_="matches", aria_live="polite")
    return render_tag("search", _INPUT_TAG, matches, note, data_index=base64.b64encode(compressed).decode())
