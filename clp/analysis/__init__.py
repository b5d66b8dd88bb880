"""Analyses of a given clustering: auditing, explanation and scoring."""
