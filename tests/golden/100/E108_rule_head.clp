clusters 3
same(x, x) if age(x) > 30
