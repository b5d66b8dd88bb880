clusters 6
same(x, y) if team(x) = team(y)
