clusters 3
same(x, y) if km(x, y) < 5
