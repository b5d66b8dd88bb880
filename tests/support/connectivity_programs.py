"""Tiny programs with `connected by` on a random graph, for the brute-force oracle."""

import itertools

import numpy as np

from tests.support.program_generator import generate_program
from tests.support.program_oracle import OracleStatement


def generate_connectivity(state):
    """Return `connected by` on a path, a path with a gap, or a random graph, which may have islands."""
    ids = state.data["id"]
    order = state.rng.permutation(len(ids)).tolist()
    path, density = list(itertools.pairwise(order)), state.choose(0.3, 0.5, 0.7)
    random_edges = [pair for pair in itertools.combinations(order, 2) if state.rng.random() < density] or path[:1]
    edges = state.choose(path, path[:1] + path[2:], random_edges, random_edges, random_edges)
    name = f"adjacent{len(state.files)}"
    state.files[f"{name}.csv"] = "a,b\n" + "".join(f"{ids[first]},{ids[second]}\n" for first, second in edges)
    state.settings.append(f'relation {name} from "{name}.csv"')
    is_adjacent = np.eye(len(ids), dtype=bool)
    is_adjacent[*np.transpose(edges)] = True
    labelings = state.labelings
    is_reachable = labelings.is_same & (is_adjacent | is_adjacent.T)
    for _ in range(3):
        is_reachable = is_reachable @ is_reachable
    is_first = (is_reachable.argmax(axis=2) == np.arange(len(ids))) & ~labelings.is_outlier
    return OracleStatement(f"connected by {name}(x, y)", 1.0 * (is_first.sum(axis=1) - labelings.is_used.sum(axis=1)))


def generate_connectivity_program(seed):
    """Return a program with one `connected by`, or two for every eighth seed, and up to three other constraints."""
    return generate_program(seed, [generate_connectivity] * (1 + (seed % 8 == 7)))
