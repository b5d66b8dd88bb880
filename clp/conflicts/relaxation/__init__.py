"""Removal of as few hard constraints as possible from an infeasible problem (`--relax`)."""
