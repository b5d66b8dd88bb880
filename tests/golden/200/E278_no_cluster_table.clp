clusters 2
size <= seats(cluster)
