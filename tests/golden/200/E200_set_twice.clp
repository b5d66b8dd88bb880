clusters 3
clusters 4
