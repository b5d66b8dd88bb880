clusters 2
same(x, y) if x.team = y.team
