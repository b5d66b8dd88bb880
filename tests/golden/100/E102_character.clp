clusters 3
same(x, y) if team(x) = team(y) && age(x) > 30
