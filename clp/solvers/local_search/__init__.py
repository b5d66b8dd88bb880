"""Constrained k-means by iterated local search."""
