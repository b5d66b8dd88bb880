clusters 3
same(x, y) if age(x) = team(y)
