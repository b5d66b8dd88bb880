cluster 3
