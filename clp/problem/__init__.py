"""The grounded problem, its constraints, and the records that solvers return."""
