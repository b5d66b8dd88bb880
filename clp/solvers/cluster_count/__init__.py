"""Bounds and candidates for the number of clusters, or for the subset of the named clusters to use."""
