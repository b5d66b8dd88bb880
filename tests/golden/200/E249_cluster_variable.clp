clusters 3
same(x, y) if label(x, night) and team(x) = team(y)
