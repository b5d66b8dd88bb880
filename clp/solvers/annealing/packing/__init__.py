"""Satisfying limits that are nearly equalities, where annealing freezes. `repair` has the entry points."""
