"""Constrained agglomerative clustering: five linkages and constrained complete-link."""
