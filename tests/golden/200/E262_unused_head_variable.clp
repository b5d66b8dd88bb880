clusters 3
features age
same(x, y) if team(x) = team(x) soft
