"""Write the synthetic tables of this example into the current directory."""

import numpy as np
import polars as pl
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

BASES = {
    "Ada": (52.5, 5.0),
    "Ben": (52.4, 7.4),
    "Cleo": (51.5, 4.6),
    "Dev": (51.4, 7.8),
    "Eva": (50.6, 5.3),
    "Finn": (50.5, 7.1),
}
LAKE = 51.6, 6.1  # districts on opposite shores are near each other, but not adjacent
KM_PER_DEGREE = np.array([111.0, 69.0])

rng = np.random.default_rng(7)
cells = np.indices((15, 15)).reshape(2, -1).T + rng.uniform(-0.3, 0.3, (225, 2))
locations = np.array([50.2, 4.1]) + cells * [0.19, 0.3]
locations = locations[np.linalg.norm((locations - LAKE) * KM_PER_DEGREE * [0.45, 1], axis=1) > 28].round(4)
points = locations * KM_PER_DEGREE
ids = np.array([f"D{index + 1:03}" for index in range(len(points))])

triangles = Delaunay(points).simplices
edges = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)
edges = edges[np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1) < 36]

names = np.array(list(BASES))
distances = cdist(points, np.array(list(BASES.values())) * KM_PER_DEGREE)
revenues = rng.lognormal(4.5, 0.5, len(points)) * (1 + 3 * np.exp(-((distances[:, 2] / 35) ** 2)))
homes = np.full(len(points), "", object)
homes[distances.argmin(axis=0)] = names
pl.DataFrame(
    {
        "district": ids,
        "lat": locations[:, 0],
        "lon": locations[:, 1],
        "revenue": revenues.round().astype(int),
        "home_of": [home or None for home in homes],
    }
).write_csv("data.csv")
pl.DataFrame({"a": ids[edges[:, 0]], "b": ids[edges[:, 1]]}).write_csv("adjacent.csv")
pl.DataFrame({"district": ids, "cluster": names[distances.argmin(axis=1)]}).write_csv("last_year.csv")
