clusters any within 0.5
minimize medoids
