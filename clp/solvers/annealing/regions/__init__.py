"""Annealing under `connected by`. `solve.anneal_regions` is the entry point.

The costs of all other constraints come from the annealer's `terms`. Only the moves differ: `operators` proposes them
along the graph, and `components` keeps the exact number of components of each cluster. A move that adds a component
costs the weight of a soft `connected by`, and is never accepted under a hard one.

`initial` builds the first labels by `agglomeration` and `repair`. A large graph is first coarsened, also by
`agglomeration`: a coarse level is the same problem with larger blocks.
"""
