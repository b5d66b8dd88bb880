"""DP-means: a free number of small clusters, optimized over a sparse neighbor graph."""
