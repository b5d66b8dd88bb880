"""Feasibility checking and minimal unsatisfiable cores."""
