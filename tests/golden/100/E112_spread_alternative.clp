clusters 3
clusters(x if age(x) > 30) <= 2 or size = 2
