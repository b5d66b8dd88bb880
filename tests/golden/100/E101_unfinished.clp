clusters 3
same(x, y) if team(x) =
