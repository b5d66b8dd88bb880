"""Graphs for `connected by`: generators, and a connectivity check that shares no code with clp."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial import Delaunay


class PlantedMap(NamedTuple):
    table: pl.DataFrame  # the columns `east`, `north` and `load`
    edges: np.ndarray
    labels: np.ndarray  # connected regions whose loads are within 1% of their average


def count_components(edges, labels):
    """Return the number of connected components of each cluster of `labels`, by depth-first search."""
    labels = np.asarray(labels).tolist()
    neighbors = [[] for _ in labels]
    for first, second in np.asarray(edges).tolist():
        if labels[first] == labels[second]:
            neighbors[first].append(second)
            neighbors[second].append(first)
    counts, is_visited = [0] * (max(labels) + 1), [label < 0 for label in labels]
    for root, label in enumerate(labels):
        if is_visited[root]:
            continue
        counts[label] += 1
        stack, is_visited[root] = [root], True
        while stack:
            for neighbor in neighbors[stack.pop()]:
                if not is_visited[neighbor]:
                    is_visited[neighbor] = True
                    stack.append(neighbor)
    return counts


def list_delaunay_edges(points):
    triangles = Delaunay(points).simplices
    return np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)


def list_grid_edges(height, width):
    cells = np.arange(height * width).reshape(height, width)
    pairs = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    return np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in pairs])


def generate_planted_map(row_count, k, rng):
    """Return a Delaunay graph with `k` regions grown in turn from random rows, and loads scaled to balance them."""
    points = rng.random((row_count, 2))
    edges = list_delaunay_edges(points)
    neighbors = [[] for _ in range(row_count)]
    for first, second in edges.tolist():
        neighbors[first].append(second)
        neighbors[second].append(first)
    labels = np.full(row_count, -1)
    frontiers = [[row] for row in rng.choice(row_count, k, replace=False).tolist()]
    while any(frontiers):
        for cluster, frontier in enumerate(frontiers):
            while frontier:
                row = frontier.pop(rng.integers(len(frontier)))
                if labels[row] < 0:
                    labels[row] = cluster
                    frontier += neighbors[row]
                    break
    loads = rng.lognormal(0, 1, row_count)
    loads *= (rng.uniform(0.995, 1.005, k) * 100_000 / np.bincount(labels, loads))[labels]
    table = pl.DataFrame({"east": points[:, 0], "north": points[:, 1], "load": np.rint(loads).astype(np.int64)})
    return PlantedMap(table, edges, labels)


def write_edges(directory, edges, name="adjacent"):
    """Write `edges` as a relation between row numbers, and return the statement that declares it."""
    path = Path(directory) / f"{name}.csv"
    pl.DataFrame(np.asarray(edges, np.int64).reshape(-1, 2), schema=["a", "b"], orient="row").write_csv(path)
    return f'relation {name} from "{path}"\n'
