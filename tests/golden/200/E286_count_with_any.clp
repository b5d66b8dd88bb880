clusters any within 1
minimize clusters
