"""Metric learning and selection of the cluster count."""
