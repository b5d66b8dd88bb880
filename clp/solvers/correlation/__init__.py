"""Correlation clustering: a free number of clusters and no features, so that only the constraints have a cost."""
