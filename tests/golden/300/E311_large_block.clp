clusters 4
same(x, y) if team(x) = team(y)
size <= 3
