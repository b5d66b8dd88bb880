clusters 2
same(x, y) if touches(x, y)
