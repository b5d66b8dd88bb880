"""Clustering methods and provers."""
