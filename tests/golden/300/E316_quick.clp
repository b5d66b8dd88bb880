clusters 2
clusters(x if age(x) > 30) >= 3
