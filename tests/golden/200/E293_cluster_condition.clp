clusters 2
connected by same(x, y)
